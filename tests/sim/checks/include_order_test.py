"""Holds the simulator's includes to one direction: a folder includes only those before it."""

import graphlib
import re
import sys
from pathlib import Path

SIM = Path(__file__).resolve().parents[3] / "tcgen05/sim"
ORDER = [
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
    "runtime",
    "cli",
]


def rank(path):
    """The place in ORDER of the innermost listed folder that holds the file."""
    for folder in Path(path).parents:
        if str(folder) in ORDER:
            return ORDER.index(str(folder))
    sys.exit(f"{path}: add its folder to ORDER in {Path(__file__).name}")


def main():
    includes = {
        str(path.relative_to(SIM)): re.findall(r'#include "sim/([^"]+)"', path.read_text())
        for path in SIM.rglob("*.[ch]pp")
    }
    assert includes, f"{SIM} has no sources"
    backward = [
        f"{path} includes {header}, whose folder comes later"
        for path, headers in sorted(includes.items())
        for header in headers
        if rank(header) > rank(path)
    ]
    graphlib.TopologicalSorter(includes).prepare()  # Raises if headers include each other.
    return "\n".join(backward) or 0


if __name__ == "__main__":
    sys.exit(main())
