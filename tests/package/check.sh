#!/bin/sh
# Installs the build, moves the installed tree, and uses it from another project.
set -eu
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install build --prefix "$scratch/first" >/dev/null
prefix="$scratch/moved here"
mv "$scratch/first" "$prefix"
cmake -S tests/package -B "$scratch/build" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$scratch/build"

"$prefix/bin/tcgen05-sim" -- "$scratch/build/one-tile"
"$prefix/bin/tcgen05-sim" -- "$scratch/build/attend"
"$prefix/bin/tcgen05-fmha" --device sim --p tmem
