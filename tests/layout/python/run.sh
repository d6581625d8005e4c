#!/bin/sh
# Tests tcgen05.layout with the libraries of an existing build. Usage: run.sh BUILD_FOLDER
# $PYTHON has NumPy, pytest, nanobind and the CuTe DSL, which compiles only under the simulator.
set -eu
source=$(cd "$(dirname "$0")/../../.." && pwd)
build=$(cd "$1" && pwd)

sh "$source/tests/support/python_module.sh" "$build" layout -I"$source/layout/include" \
  -I"$source/layout/cli" "$source"/layout/python/*.cpp "$build/lib/liblayout_tool.a" \
  "$build/lib/liblayout.a" -lfmt
PYTHONPATH="$build/python" exec "$build/bin/tcgen05-sim" -- \
  "${PYTHON:-python3}" -B -m pytest -q -rs -p no:cacheprovider "$source/tests/layout/python"
