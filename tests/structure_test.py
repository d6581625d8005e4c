"""Holds the sources to the architecture that docs/contributing.md draws."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A folder includes only those before it.
FMHA_FOLDERS = [
    "problem",
    "schedule",
    "softmax",
    "load",
    "epilogue",
    "kernel",
    "portable",
    "sm90",
    "sm100",
    "api",
    "backward",
    "mla",
    "fp8",
]
SIM_FOLDERS = [
    "io",
    "findings",
    "session",
    "ptx",
    "numerics",
    "program",
    "memory",
    "events",
    "machine",
    "units",
    "decode",
    "instructions",
    "trace",
    "check/order",
    "check/global",
    "check/rules",
    "check/inspect",
    "check/streams",
    "check",
    "profile",
    "runtime",
    "cli",
]


def sources(top):
    texts = {
        str(path.relative_to(ROOT / top)): path.read_text()
        for path in sorted((ROOT / top).rglob("*"))
        if path.suffix in (".cpp", ".hpp", ".cu", ".cuh")
    }
    assert texts, f"{top} has no sources"
    return texts


def rank(path, folders):
    """The place of the innermost listed folder that holds the file."""
    for folder in Path(path).parents:
        if str(folder) in folders:
            return folders.index(str(folder))
    sys.exit(f"{path}: add its folder to {Path(__file__).name}")


def backward_includes(top, prefix, folders):
    includes = {
        path: re.findall(rf'#include "{prefix}([^"]+)"', text)
        for path, text in sources(top).items()
    }
    graphlib.TopologicalSorter(includes).prepare()  # Raises if headers include each other.
    for path, headers in includes.items():
        for header in headers:
            if rank(header, folders) > rank(path, folders):
                yield f"{top}/{path} includes {header}, whose folder comes later"


def faults():
    yield from backward_includes("tcgen05/sim", "sim/", SIM_FOLDERS)
    yield from backward_includes("fmha/src", "", FMHA_FOLDERS)
    for path, text in sources("fmha/src").items():
        if path.startswith("sm100/") and '#include "sm90/' in text:
            yield f"fmha/src/{path} includes Hopper's code"
        if not path.endswith("sm90/wgmma.cuh") and re.search(r"\basm\b", text):
            yield f"fmha/src/{path} has asm, which belongs in a wrapper of tcgen05"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
