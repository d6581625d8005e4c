#!/bin/sh
# Names what a Makefile target lacks, and installs it with apt where it may.
# Usage: setup.sh build | disassembler DIR | docs | fuzz | lint CUTLASS_DIR | conformance CUTLASS_DIR
#                 | newest-cuda DIR | pytorch DIR newest|older | python-kernels DIR newest|older
#                 | release TOOLS_DIR
set -eu

# Targets that run side by side must not install at once. NFS locks only files open for writing.
exec 9>>"${TMPDIR:-/tmp}/tcgen05-setup-$(id -u).lock"
flock 9
trap 'flock --unlock 9' EXIT  # A process that an installer leaves behind would keep the lock.

missing=""

need_program() {
  command -v "$1" >/dev/null || missing="$missing $2"
}

need_header() {
  echo "#if !__has_include(<$1>)
#error
#endif" | ${CXX:-c++} -x c++ -E - >/dev/null 2>&1 || missing="$missing $2"
}

install_missing() {
  [ -n "$missing" ] || return 0
  echo "Missing packages:$missing"
  as_root=""
  if [ "$(id -u)" -ne 0 ]; then
    as_root="sudo -n"
  fi
  if ! command -v apt-get >/dev/null || ! $as_root true 2>/dev/null; then
    echo "Install them, or their equivalents, and try again:"
    echo "  sudo apt-get install$missing"
    exit 1
  fi
  $as_root apt-get update -qq || true  # One stale source must not stop the rest.
  # shellcheck disable=SC2086
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
  missing=""
}

set_up_build() {
  if ! command -v "${CUDACXX:-nvcc}" >/dev/null; then
    echo "nvcc is missing. Install the CUDA Toolkit 13 (no GPU or driver is needed):"
    echo "  https://developer.nvidia.com/cuda-downloads"
    exit 1
  fi
  need_program "${CXX:-c++}" g++
  need_program cmake cmake
  need_program ninja ninja-build
  need_program python3 python3
  need_header gtest/gtest.h libgtest-dev
  need_header gmock/gmock.h libgmock-dev
  need_header benchmark/benchmark.h libbenchmark-dev
  need_header openblas_config.h libopenblas-dev
  need_header CLI/CLI.hpp libcli11-dev
  need_header fmt/format.h libfmt-dev
  need_header nlohmann/json.hpp nlohmann-json3-dev
  need_header zstd.h libzstd-dev
  need_header lz4.h liblz4-dev
  need_header gelf.h libelf-dev
  need_header zip.h libzip-dev
  install_missing
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  prefix=$PWD/$1
  shift
  for installer in micromamba mamba conda; do
    if command -v $installer >/dev/null; then
      $installer create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
      return
    fi
  done
  echo "Missing: $*. Install micromamba or conda, and try again."
  exit 1
}

set_up_cutlass() {
  [ -e "$1/include/cutlass/cutlass.h" ] || from_conda_forge "$1" cutlass=4.3.5
}

set_up_disassembler() {
  { command -v nvdisasm && command -v cuobjdump; } >/dev/null ||
    from_conda_forge "$1" cuda-nvdisasm=13.2.51 cuda-cuobjdump=13.2.51
}

# pip does nothing, and asks no index, if they are there.
need_python_packages() {
  python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
  install_missing
  [ -x .venv/bin/pip ] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check numpy==2.4.6 "$@"
}

need_python_headers() {
  [ -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] ||
    missing="$missing python3-dev"
}

set_up_lint() {
  need_program clang-format-22 clang-format-22
  need_program clang-tidy-22 clang-tidy-22
  need_python_headers
  need_python_packages ruff==0.17.8 mypy==2.5.0 nanobind==3.1.0
  set_up_cutlass "$1"
}

set_up_conformance() {
  need_program ccache ccache
  need_python_packages triton==3.9.0 ml_dtypes==0.7.0 pytest==9.2.0
  set_up_cutlass "$1"
}

set_up_fuzz() {
  need_program clang++-22 clang-22
  [ -e "$(clang++-22 --print-resource-dir 2>/dev/null)/include/fuzzer" ] || missing="$missing libclang-rt-22-dev"
  set_up_build
}

# The newest CUDA 13 from PyPI, as DIR/toolkit. Its wheels lack two links that CMake looks for.
set_up_newest_cuda() {
  python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
  install_missing
  [ -x "$1/bin/pip" ] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --upgrade 'cuda-toolkit[nvcc,cccl,cudart]<14'
  (cd "$1" && ln -sfn lib/python3*/site-packages/nvidia/cu13 toolkit)
  ln -sfn lib "$1/toolkit/lib64"
  ln -sfn libcudart.so.13 "$1/toolkit/lib/libcudart.so"
  "$1/toolkit/bin/nvcc" --version | grep release
}

# An environment of its own, since PyTorch pins a Triton, and mypy would read all its sources.
set_up_pytorch() {
  need_python_headers
  python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
  install_missing
  flock --unlock 9  # The rest takes minutes, and touches only its own folder.
  [ -x "$1/bin/pip" ] || python3 -m venv "$1"
  case $2 in
    newest) releases="torch==2.16.0 transformers==5.27.1" ;;
    older) releases="torch==2.11.0 transformers==5.17.0" ;;
  esac
  # shellcheck disable=SC2086
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile $releases pytest==9.2.0 nanobind==3.1.0
}

set_up_python_kernels() {
  set_up_pytorch "$1" "$2"
  case $2 in
    newest) releases="nvidia-cutlass-dsl==4.9.0 flash-attn-4==4.0.0b43" ;;
    older) releases="nvidia-cutlass-dsl==4.5.0 flash-attn-4==4.0.0b13" ;;
  esac
  # shellcheck disable=SC2086
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile $releases
}

set_up_release() {
  need_program git git
  need_python_headers
  need_python_packages
  [ -e "$1/bin/cmake" ] ||
    from_conda_forge "$1" cmake=4 gxx_linux-64=13 cli11 fmt nlohmann_json zstd lz4-c elfutils libzip
}

case "$1" in
  build) set_up_build ;;
  docs) need_program doxygen doxygen && install_missing ;;
  fuzz) set_up_fuzz ;;
  disassembler) set_up_disassembler "$2" ;;
  lint) set_up_lint "$2" ;;
  conformance) set_up_conformance "$2" ;;
  newest-cuda) set_up_newest_cuda "$2" ;;
  pytorch) set_up_pytorch "$2" "$3" ;;
  python-kernels) set_up_python_kernels "$2" "$3" ;;
  release) set_up_release "$2" ;;
  *) echo "setup.sh: unknown part $1" >&2 && exit 2 ;;
esac
