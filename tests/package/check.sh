#!/bin/sh
# Uses the SDK from other CMake projects, each in an empty folder, with the cmake and $CXX at hand.
# Usage: check.sh BUILD_FOLDER [CASE...]. What is fetched is the last commit.
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "$1" && pwd)
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix="$scratch/moved here"
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$prefix"

without_cuda="-DCMAKE_CUDA_COMPILER=NOTFOUND -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"

# configure PROJECT [OPTION...]
configure() {
  project=$(mktemp -d "$scratch/$1.XXXX")
  cp "$source/tests/package/$1"/* "$source"/layout/examples/one_tile.cu \
    "$source"/layout/examples/questions.cpp "$source"/fmha/examples/attend.cpp "$project"
  shift
  cmake -S "$project" -B "$project/build" -G Ninja --log-level=WARNING --no-warn-unused-cli "$@" >/dev/null
}

build_installed() {
  configure "$@" -DCMAKE_PREFIX_PATH="$prefix"
  cmake --build "$project/build"
}

build_fetched() {
  for package in GTest benchmark CLI11 fmt nlohmann_json; do
    set -- "$@" "-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON"
  done
  configure "$@" -DCMAKE_PROJECT_user_INCLUDE="$source/tests/package/fetch.cmake" \
    -DSDK_URL="file://$source" -DSDK_COMMIT="$(git -C "$source" rev-parse HEAD)"
  cmake --build "$project/build"
}

# fails_with TEXT COMMAND...
fails_with() {
  text=$1
  shift
  if "$@" >"$scratch/log" 2>&1 || ! tr -s '\n ' ' ' <"$scratch/log" | grep -q "$text"; then
    cat "$scratch/log"
    echo "Expected a failure with: $text"
    return 1
  fi
}

run_tests() {
  ctest --test-dir "$project/build" --output-on-failure --no-tests=error
}

case_installed() {
  "$prefix/bin/tcgen05-layout" eval '4:2'
  "$prefix/bin/tcgen05-fmha" --device sim --p tmem
  build_installed engine -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags
  "$prefix/bin/tcgen05-sim" -- "$project/build/attend"
  build_installed kernel
  run_tests
  sed -i '/dealloc/d' "$project/one_tile.cu"
  cmake --build "$project/build"
  fails_with tmem-leak run_tests
}

# shellcheck disable=SC2086
case_without_cuda() {
  build_installed plain $without_cuda
  "$project/build/plain"
  fails_with "CUDA Toolkit 13 was not found" configure engine $without_cuda -DCMAKE_PREFIX_PATH="$prefix"
  build_fetched plain $without_cuda
  "$project/build/plain"
}

case_fetched_kernel() {
  build_fetched kernel -DCMAKE_PROGRAM_PATH="$prefix/bin"
  run_tests
  [ -z "$(find "$project/build" -name libfmha.a)" ] || { echo "It built a library that it does not link."; return 1; }
}

case_fetched_engine() {
  build_fetched engine
  "$prefix/bin/tcgen05-sim" -- "$project/build/attend"
}

[ $# -gt 0 ] || set -- installed without_cuda fetched_kernel fetched_engine
for name; do
  echo "== $name, with $(cmake --version | head -n 1) and $(${CXX:-c++} --version | head -n 1)"
  "case_$name"
done
