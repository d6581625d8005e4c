"""Checks the wheel that is installed for this Python. wheel.sh builds and installs it first."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import unittest
from pathlib import Path

from tcgen05 import PREFIX

SOURCE = Path(__file__).parents[2]
COMMANDS = Path(sysconfig.get_path("scripts"))
FILES = [x for x in PREFIX.rglob("*") if x.is_file()]
# libcuda.so.1 is the driver, or the simulator in its place.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda)\.so\.\d+")


def run(*command):
    environment = {name: x for name, x in os.environ.items() if name != "LD_LIBRARY_PATH"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def starting_with(*magics):
    return [x for x in FILES if x.read_bytes().startswith(magics)]


class Wheel(unittest.TestCase):
    def test_holds_the_kernels_once(self):
        binaries = starting_with(b"\x7fELF", b"!<arch>")
        holders = [x.name for x in binaries if ".nv_fatbin" in run("readelf", "--wide", "-S", x)]
        self.assertEqual(holders, ["libfmha.so"])

    def test_needs_only_the_c_and_cpp_runtimes_of_the_system(self):
        # A bundled library finds the others through the program that loads it. The stand-in for
        # the driver needs only the simulator, which is preloaded.
        loaded = [
            x
            for x in starting_with(b"\x7fELF")
            if x.parent.name != "bundled" and x.name != "libcuda.so.1"
        ]
        self.assertGreaterEqual(len(loaded), 7)
        for binary in loaded:
            for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x\w+\))?\n", run("ldd", binary)):
                if not SYSTEM.fullmatch(name):
                    with self.subTest(binary=binary.name, needs=name, at=path):
                        self.assertTrue(
                            Path(path).resolve().is_relative_to(PREFIX.resolve().parent)
                        )

    def test_the_commands_run(self):
        self.assertIn("4:2", run(COMMANDS / "tcgen05-layout", "eval", "4:2"))
        run(COMMANDS / "tcgen05-fmha", "--device", "sim", "--p", "tmem")

    def test_layouts_need_neither_cuda_nor_pytorch(self):
        script = (
            "import sys; from tcgen05 import layout; print(layout.parse('4:2').to_numpy());"
            "assert 'torch' not in sys.modules and 'libcud' not in open('/proc/self/maps').read()"
        )
        self.assertEqual(run(COMMANDS / "python", "-c", script), "[0 2 4 6]\n")
        self.assertIn("def p_fragment(", (PREFIX / "layout.pyi").read_text())

    def test_a_cmake_project_links_attention_from_it(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copy(SOURCE / "tests/package/engine/CMakeLists.txt", folder)
            shutil.copy(SOURCE / "fmha/examples/attend.cpp", folder)
            run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={PREFIX}")
            run("cmake", "--build", folder / "build")
            run(COMMANDS / "tcgen05-sim", "--", folder / "build/attend")


if __name__ == "__main__":
    unittest.main()
