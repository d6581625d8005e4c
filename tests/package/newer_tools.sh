#!/bin/sh
# Builds the libraries and commands with CMake 4 and g++ 13, and repeats check.sh with those.
# Usage: newer_tools.sh CONDA_PREFIX [CASE...]
set -eu
tools=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/../.."
export PATH="$tools/bin:$PATH" CXX="$tools/bin/x86_64-conda-linux-gnu-g++"
export CUDAHOSTCXX="$CXX" LDFLAGS="-Wl,-rpath,$tools/lib"

cmake -S . -B build/newer-tools -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$tools" \
  -DTCGEN05_BUILD_TESTS=OFF -DTCGEN05_WARNINGS_AS_ERRORS=ON
cmake --build build/newer-tools
sh tests/package/check.sh build/newer-tools "$@"
