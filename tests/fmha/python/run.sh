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
toolkit=$(dirname "$(dirname "$(realpath "$(command -v "${CUDACXX:-nvcc}")")")")

sh "$source/tests/support/python_module.sh" "$build" _native -I"$source/fmha/include" \
  "$source/fmha/python/native.cpp" "$build/lib/libfmha.a" "$build/lib/liblayout.a" \
  "$build/lib/libtcgen05.a" -L"$toolkit/lib64" -Wl,-rpath,"$toolkit/lib64" -lcudart

cd "$tests"
PYTHONPATH="$build/python${PYTHONPATH:+:$PYTHONPATH}" \
  exec "$build/bin/tcgen05-sim" --prefer-gpu --strict --arch "${ARCH:-sm_100a}" --sms 4 -- \
  "$python" -m pytest -q -rs -p no:cacheprovider "$@"
