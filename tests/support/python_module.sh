#!/bin/sh
# Puts the package's Python files and one native module into BUILD_FOLDER/python, with no wheel.
# Usage: python_module.sh BUILD_FOLDER NAME COMPILER_ARGUMENT... $PYTHON has nanobind.
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
package="$1/python/tcgen05"
python=${PYTHON:-python3}
nanobind=$("$python" -c 'import nanobind; print(nanobind.__path__[0])')
headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
module="$package/$2$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')"
shift 2

mkdir -p "$package"
ln -sf "$source"/fmha/python/tcgen05/*.py "$package"
for argument in "$source"/fmha/python/*.hpp "$@"; do
  if [ ! -e "$module" ] || [ "$argument" -nt "$module" ]; then
    exec ${CXX:-c++} -std=c++20 -shared -fPIC -fvisibility=hidden -o "$module" \
      -I"$source/tcgen05/include" -I"$headers" -I"$nanobind/include" \
      -I"$nanobind/ext/robin_map/include" "$nanobind/src/nb_combined.cpp" "$@"
  fi
done
