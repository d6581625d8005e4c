#!/bin/sh
# Builds a wheel from the last commit's git URL, and tests it with the oldest PyTorch that it allows.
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

python -B "$source/tests/package/wheel_test.py"
mypy --strict "$source/fmha/python/examples"
tcgen05-sim --prefer-gpu --strict --arch "${ARCH:-sm_100a}" --sms 4 -- \
  python -B -m pytest -q -rs -p no:cacheprovider "$source/tests/fmha/python"
