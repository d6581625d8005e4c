"""Compiles cost_job.cu by hand, with this library and with CuTe, and compares what each costs.

Fails unless the library needs no more SASS instructions than the shifts written by hand, and
compiles at least five times faster than CuTe.
"""

import argparse
import resource
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPELLINGS = {"by hand": "BY_HAND", "layout": "WITH_LAYOUT", "CuTe": "WITH_CUTE"}
NOP = 0x918  # The opcode, in an instruction's low 12 bits, that pads a kernel.
EXECUTABLE = 4  # The flag of an ELF section that holds code.


def instruction_count(cubin: bytes) -> int:
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_bytes, entries = struct.unpack_from("<HH", cubin, 0x3A)
    count = 0
    for index in range(entries):
        flags, _, start, size = struct.unpack_from("<4Q", cubin, table + index * entry_bytes + 8)
        if flags & EXECUTABLE:
            words = struct.iter_unpack("<2Q", cubin[start : start + size])
            count += sum(low & 0xFFF != NOP for low, _ in words)
    return count


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_job(nvcc: str, cutlass: str, macro: str) -> tuple[int, float]:
    """Returns the instructions, and the CPU seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "job.cubin"
        command = [nvcc, "-std=c++20", "-arch=sm_100", "-cubin", "-w", f"-D{macro}", f"-I{cutlass}"]
        command += [f"-I{ROOT / library / 'include'}" for library in ("tcgen05", "layout")]
        before = cpu_seconds_of_children()
        subprocess.run([*command, ROOT / "bench/layout/cost_job.cu", "-o", cubin], check=True)
        return instruction_count(cubin.read_bytes()), cpu_seconds_of_children() - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--cutlass", default=str(ROOT / ".cache/cutlass/include"))
    options = parser.parse_args()
    # The spellings take turns, so that a busy spell on the machine slows them all.
    rounds = [
        {name: compile_job(options.nvcc, options.cutlass, flag) for name, flag in SPELLINGS.items()}
        for _ in range(3)
    ]
    instructions, seconds = {}, {}
    print("| Spelling | SASS instructions | Seconds to compile |\n|---|---|---|")
    for name in SPELLINGS:
        instructions[name], seconds[name] = min(results[name] for results in rounds)
        print(f"| {name} | {instructions[name]} | {seconds[name]:.2f} |")
    is_free = 0 < instructions["layout"] <= instructions["by hand"]
    return 0 if is_free and 5 * seconds["layout"] <= seconds["CuTe"] else 1


if __name__ == "__main__":
    sys.exit(main())
