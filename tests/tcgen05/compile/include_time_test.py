"""The whole library must add under half a second to the headers that it needs, which stay few."""

import re
import resource
import sys

from toolchain import INCLUDE, nvcc

NEEDED = {
    "cuda.h",
    "cuda_runtime_api.h",
    "cstddef",
    "cstdint",
    "stdexcept",
    "string",
    "string_view",
}
NEEDED |= {"type_traits", "utility"}
DEBUG_ONLY = {"cstdio"}
LIMIT_SECONDS = 0.5


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_compile(headers):
    source = "".join(f"#include <{header}>\n" for header in sorted(headers))
    before = cpu_seconds_of_children()
    nvcc(source + "__global__ void kernel() {}\n", "-arch=sm_100a", "-c")
    return cpu_seconds_of_children() - before


def main():
    text = "".join(path.read_text() for path in INCLUDE.rglob("*.*"))
    included = set(re.findall(r"#include <(?!tcgen05/)(\S*)>", text))
    assert included == NEEDED | DEBUG_ONLY, included

    # The files take turns, so that a busy spell on the machine slows them all.
    files = [set(), NEEDED, {"tcgen05/tcgen05.cuh"}]
    rounds = [[seconds_to_compile(headers) for headers in files] for _ in range(3)]
    empty, needed, library = map(min, zip(*rounds, strict=True))
    print(
        f"CPU seconds: no header {empty:.2f}, those needed {needed:.2f}, the library {library:.2f}"
    )
    return 0 if library - needed < LIMIT_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
