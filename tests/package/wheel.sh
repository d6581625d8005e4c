#!/bin/sh
# Builds a wheel from the last commit's git URL, installs it with PyTorch, and tests it there.
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
environment="$source/.cache/wheel-venv"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

[ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
PATH="$environment/bin:$PATH"
pip install --quiet torch==2.11.0 transformers==5.17.0 pytest==9.2.0 mypy==2.5.0
pip wheel --quiet --no-deps --no-cache-dir "git+file://$source@$(git -C "$source" rev-parse HEAD)"
pip install --quiet --force-reinstall --no-deps ./tcgen05-*.whl
pip check

tcgen05-layout eval '4:2'
tcgen05-fmha --device sim --p tmem
mypy --strict "$source/fmha/python/examples"
tcgen05-sim --prefer-gpu --arch "${ARCH:-sm_100a}" --sms 4 -- \
  python -B -m pytest -q -rs -p no:cacheprovider "$source/tests/fmha/python"
