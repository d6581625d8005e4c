"""Runs nvcc as a user would. CTest names it in the environment variable NVCC."""

import os
import struct
import subprocess
import tempfile
from pathlib import Path

NVCC = os.environ.get("NVCC", "nvcc")
INCLUDE = Path(__file__).parents[3] / "tcgen05/include"
LAYOUT = Path(__file__).parents[3] / "layout/include"
EXECUTABLE = 4  # The flag of an ELF section that holds code.


class CompileError(Exception):
    def errors(self):
        return [line for line in str(self).splitlines() if "error" in line or "fatal" in line]

    def first_line(self):
        return self.errors()[0]


def has_target(sm):
    listed = subprocess.run([NVCC, "--list-gpu-code"], capture_output=True, text=True, check=True)
    return f"sm_{sm}" in listed.stdout.split()


def nvcc(source, *flags, suffix=".cu", standard=20):
    """Returns the output file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder) / f"source{suffix}", Path(folder) / "output"
        path.write_text(source)
        command = [
            NVCC,
            f"-std=c++{standard}",
            "-Werror=all-warnings",
            f"-I{INCLUDE},{LAYOUT}",
            *flags,
        ]
        result = subprocess.run([*command, path, "-o", output], capture_output=True, text=True)
        if result.returncode != 0:
            raise CompileError(result.stdout + result.stderr)
        return output.read_bytes()


def kernels_of(cubin):
    """Maps each kernel's name to its machine code."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_bytes, count, names_index = struct.unpack_from("<3H", cubin, 0x3A)
    sections = [struct.unpack_from("<2I4Q", cubin, table + i * entry_bytes) for i in range(count)]
    names = cubin[sections[names_index][4] :]
    kernels = {}
    for name, _, flags, _, start, size in sections:
        if flags & EXECUTABLE:
            section = names[name : names.index(0, name)].decode()
            kernels[section.removeprefix(".text.")] = cubin[start : start + size]
    return kernels
