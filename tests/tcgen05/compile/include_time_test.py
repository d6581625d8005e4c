"""The whole library must add little to the time of the headers that it needs, which stay few."""

import os
import re
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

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
# A share holds on any machine. This one is half a second where those headers take four.
LIMIT = 1 / 8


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

    # A shared machine's speed changes by more than the limit from one second to the next. So the
    # two compiles run at once on one core, where every change slows both alike.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    shares = []
    with ProcessPoolExecutor(2) as pool:
        for _ in range(3):
            needed, library = pool.map(seconds_to_compile, [NEEDED, {"tcgen05/tcgen05.cuh"}])
            shares.append(library / needed - 1)
            print(f"CPU seconds: those needed {needed:.2f}, the library {library:.2f}")
    print(f"The library adds {statistics.median(shares):.1%}")
    return 0 if statistics.median(shares) < LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
