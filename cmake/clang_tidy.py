"""Runs clang-tidy on C++ and CUDA sources; headers are checked through them.

clang cannot read nvcc's command lines, so every file gets the flags below. A CUDA file is parsed
for the device, which covers its host code too, except what __CUDA_ARCH__ hides. So some are also
parsed for the host: those that name the macro, and the first in each folder, for their headers.

Files that the build compiles as one unit are checked as one, to parse their headers once. Only if
that finds something is each checked alone, so that the findings name its own lines.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
HOPPER_ONLY = ("sm90", "wgmma", "matrix_test")


def differs_on_host(source: Path) -> bool:
    return source == min(source.parent.glob("*.cu")) or "__CUDA_ARCH" in source.read_text()


def commands(source: Path, flags: list[str], *options: str) -> list[list[str]]:
    command = ["clang-tidy-22", "--quiet", *options, str(source), "--"]
    command += ["-std=c++20", *(f"-I{folder}" for folder in INCLUDES)]
    command += [f"-D{macro}" for macro in MACROS] + flags
    if source.suffix == ".cpp":
        return [command]
    arch = "sm_90a" if any(word in str(source) for word in HOPPER_ONLY) else "sm_100a"
    command += ["-xcuda", f"--cuda-path={TOOLKIT}", f"--cuda-gpu-arch={arch}"]
    command += ["-Wno-unknown-cuda-version"]
    sides = ("device", "host") if differs_on_host(source) else ("device",)
    return [[*command, f"--cuda-{side}-only"] for side in sides]


def findings(source: Path, flags: list[str], *options: str) -> str:
    """What clang-tidy says against a file, which is nothing if it passes."""
    for command in commands(source, flags, *options):
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            return f"{source}: exit {result.returncode}\n{result.stdout}{result.stderr}"
    return ""


def units(sources: list[Path]) -> list[list[Path]]:
    """Groups the sources as the build does. The files of a group are in one folder."""
    groups, left = [], set(sources)
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        if "/Unity/" in entry["file"]:
            names = re.findall(r'#include "(.*)"', Path(entry["file"]).read_text())
            groups.append([path for name in names if (path := Path(os.path.relpath(name))) in left])
            left -= set(groups[-1])
    return [group for group in groups if group] + [[source] for source in sorted(left)]


def joined(sources: list[Path]) -> str:
    """The files' own text, since some checks ignore what is only included."""
    lines: list[str] = []
    for source in sources:
        included = {line for line in lines if line.startswith("#include")}
        lines += [line for line in source.read_text().splitlines() if line not in included]
    return "\n".join(lines) + "\n"


def pass_together(sources: list[Path], flags: list[str]) -> bool:
    """The unit stands in for its first file, so that it gets that folder's settings and headers."""
    with tempfile.TemporaryDirectory() as folder:
        unit, overlay = Path(folder) / "unit.cpp", Path(folder) / "overlay.json"
        unit.write_text(joined(sources))
        swap = {"type": "file", "name": str(sources[0].absolute()), "external-contents": str(unit)}
        overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [swap]}))
        return not findings(sources[0], flags, f"--vfsoverlay={overlay}")


def count_failures(sources: list[Path], flags: list[str]) -> int:
    if len(sources) > 1 and pass_together(sources, flags):
        return 0
    failures = [text for source in sources if (text := findings(source, flags))]
    print(*failures, sep="", end="", flush=True)
    return len(failures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cutlass", required=True, help="CUTLASS's include folder")
    parser.add_argument("sources", nargs="+", type=Path)
    options = parser.parse_args()
    folders = (TOOLKIT / "include", TOOLKIT / "include/cccl", options.cutlass, *PYTHON_INCLUDES)
    check = partial(count_failures, flags=[f"-isystem{folder}" for folder in folders])
    sources = [path for path in options.sources if path.suffix in (".cpp", ".cu")]
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = sum(pool.map(check, units(sources)))
    print(f"clang-tidy: {len(sources)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
