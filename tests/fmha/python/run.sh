#!/bin/sh
# Runs the Python tests on a GPU or in the simulator, with the kernels of an existing build.
# Only the native module is compiled. Usage: run.sh BUILD_FOLDER [pytest's arguments]
# $PYTHON has PyTorch, Transformers, pytest and nanobind. $ARCH is what the simulator plays.
set -eu
tests=$(cd "$(dirname "$0")" && pwd)
source=$(cd "$tests/../../.." && pwd)
build=$(cd "$1" && pwd)
shift
python=${PYTHON:-python3}
package="$build/python/tcgen05"
toolkit=$(dirname "$(dirname "$(realpath "$(command -v "${CUDACXX:-nvcc}")")")")
nanobind=$("$python" -c 'import nanobind; print(nanobind.__path__[0])')
headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
suffix=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
module="$package/_native$suffix"

mkdir -p "$package"
ln -sf "$source"/fmha/python/tcgen05/*.py "$package"
if [ ! -e "$module" ] || [ -n "$(find "$build/lib/libfmha.a" "$source/fmha/python/native.cpp" -newer "$module")" ]; then
  ${CXX:-c++} -std=c++20 -shared -fPIC -fvisibility=hidden -o "$module" \
    -I"$source/fmha/include" -I"$source/tcgen05/include" \
    -I"$headers" -I"$nanobind/include" -I"$nanobind/ext/robin_map/include" \
    "$source/fmha/python/native.cpp" "$nanobind/src/nb_combined.cpp" \
    -L"$build/lib" -lfmha -llayout -ltcgen05 -L"$toolkit/lib64" -Wl,-rpath,"$toolkit/lib64" -lcudart
fi

cd "$tests"
PYTHONPATH="$build/python${PYTHONPATH:+:$PYTHONPATH}" \
  exec "$build/bin/tcgen05-sim" --prefer-gpu --strict --arch "${ARCH:-sm_100a}" --sms 4 -- \
  "$python" -m pytest -q -rs -p no:cacheprovider "$@"
