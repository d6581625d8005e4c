"""Holds the manual to the code. Usage: manual_test.py NVCC BUILD_FOLDER"""

import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).parents[2]
NVCC, BUILD = sys.argv[1], Path(sys.argv[2]).resolve()


def stripped(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


def build(folder, kernel):
    (folder / "one_tile.cu").write_text(kernel)
    flags = "-std=c++20 -gencode arch=compute_100a,code=compute_100a -cudart shared -lineinfo"
    paths = [f"-I{SOURCE}/tcgen05/include", f"-I{SOURCE}/layout/include", f"-L{BUILD}/lib"]
    command = [NVCC, *flags.split(), *paths, "one_tile.cu", "-llayout", "-ltcgen05", "-o=one-tile"]
    subprocess.run(command, cwd=folder, check=True)


def sides(diff):
    lines = diff.splitlines(keepends=True)
    return ("".join(x[1:] for x in lines if x[0] == sign) for sign in "-+")


class Manual(unittest.TestCase):
    def test_quotes_stand_in_their_files(self):
        pages = "".join(
            page.read_text() for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
        )
        quotes = re.findall(r"<!-- from (\S+) -->\n```\w+\n(.*?)```", pages, re.DOTALL)
        self.assertEqual(len(quotes), pages.count("<!-- from"))
        self.assertGreater(len(quotes), 5)
        for name, code in quotes:
            with self.subTest(name):
                self.assertTrue(stripped(code) in stripped((SOURCE / name).read_text()), code)

    def test_the_debugging_session_goes_as_told(self):
        """Each command runs on the kernel with the faults that the page has yet to mend."""
        page = (SOURCE / "docs/debugging.md").read_text()
        blocks = re.findall(r"```(console|diff)\n(.*?)```", page, re.DOTALL)
        self.assertGreater(len(blocks), 2)
        kernel = (SOURCE / "layout/examples/one_tile.cu").read_text()
        with tempfile.TemporaryDirectory() as name:
            folder, built = Path(name).resolve(), None
            for kind, text in reversed(blocks):
                if kind == "diff":
                    wrong, right = sides(text)
                    self.assertEqual(kernel.count(right), 1, right)
                    kernel = kernel.replace(right, wrong)
                    continue
                if built != kernel:
                    build(folder, built := kernel)
                self.check_transcript(folder, text)

    def check_transcript(self, folder, text):
        command, *shown = text.splitlines()
        program, *arguments = shlex.split(command.removeprefix("$ "))
        run = subprocess.run(
            [BUILD / "bin" / program, *arguments],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        printed = iter(run.stdout.replace(f"{folder}/", "").splitlines())
        for line in shown:
            self.assertTrue(line in printed, f"{line}\nis not next in\n{run.stdout}")
        self.assertEqual(run.returncode == 0, "tcgen05-sim:" not in text, run.stdout)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
