"""Runs clang-tidy on C++ and CUDA sources; headers are checked through them.

clang cannot read nvcc's command lines, so every file gets the flags below. A CUDA file is parsed
for the device, which covers its host code too, except what __CUDA_ARCH__ hides. So some are also
parsed for the host: those that name the macro, and the first in each folder, for their headers.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

INCLUDES = [
    "tcgen05/include",
    "layout/include",
    "layout/cli",
    "layout/examples/gemm",
    "layout/examples/moe",
    "fmha/include",
    "fmha/src",
    "fmha/cli",
    "tcgen05",
    "tests",
    "bench",
    "build/tcgen05/sim",
]
PYTHON_INCLUDES = [sysconfig.get_path("include"), nanobind.include_dir()]
# What the build defines for single tests.
MACROS = ["CASE=OneCta"] + [
    f'{name}=""'
    for name in (
        *("ATTENTION_JOB", "B200_WORDS", "CAPTURE_FOLDER", "DOCS_FOLDER", "EXAMINED_SOURCE"),
        *("ARCHIVE_FOLDER", "FMHA_COMMAND", "PROGRAM_FOLDER", "PTXAS", "SIMULATOR"),
        "BASIC_COMMAND",
    )
]
HOPPER_ONLY = ("sm90", "wgmma", "matrix_test")


def differs_on_host(source: Path) -> bool:
    return source == min(source.parent.glob("*.cu")) or "__CUDA_ARCH" in source.read_text()


def commands(source: str, toolkit: Path, cutlass: str) -> list[list[str]]:
    command = ["clang-tidy-22", "--quiet", source, "--", "-std=c++20"]
    command += [f"-I{folder}" for folder in INCLUDES] + [f"-D{macro}" for macro in MACROS]
    for folder in (toolkit / "include", toolkit / "include/cccl", cutlass, *PYTHON_INCLUDES):
        command += ["-isystem", str(folder)]
    if source.endswith(".cpp"):
        return [command]
    arch = "sm_90a" if any(word in source for word in HOPPER_ONLY) else "sm_100a"
    command += ["-xcuda", f"--cuda-path={toolkit}", f"--cuda-gpu-arch={arch}"]
    command += ["-Wno-unknown-cuda-version"]
    sides = ("device", "host") if differs_on_host(Path(source)) else ("device",)
    return [[*command, f"--cuda-{side}-only"] for side in sides]


def passes(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cutlass", required=True, help="CUTLASS's include folder")
    parser.add_argument("sources", nargs="+")
    options = parser.parse_args()
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    jobs = [
        command
        for source in options.sources
        if source.endswith((".cpp", ".cu"))
        for command in commands(source, toolkit, options.cutlass)
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(passes, jobs)).count(False)
    print(f"clang-tidy: {len(jobs)} runs, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
