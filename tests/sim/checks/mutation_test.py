"""Breaks our own kernels, and expects tcgen05-sim to report each mutant.

One that it does not report must give right results under several schedules, and have its reason in
redundant.toml.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from mutants import mutants_of

SEEDS = (0, 1, 2, 3)
DENSE = "--gtest_filter=*SeveralTilesForEachCta/"
VARLEN = "--gtest_filter=*SeveralWorkTilesForEachCta/"
LATENT = "--gtest_filter=*SeveralTiles.*/"
# The architecture, a part of the kernel's name, and the command.
SUBJECTS = {
    "dense-tmem": ("sm_100a", "Dense128", "test-attention", DENSE + "bf16_128_tmem"),
    "dense-smem": ("sm_100a", "Smem128", "test-attention", DENSE + "bf16_128_smem"),
    "dense-pair": ("sm_100a", "Dense256", "test-attention", DENSE + "bf16_256_tmem"),
    "dense-ping-pong": ("sm_90a", "Dense128", "test-attention", DENSE + "bf16_128"),
    "dense-interleaved": ("sm_90a", "Dense64Interleaved", "test-attention", DENSE + "bf16_64"),
    "dense-split-dim": ("sm_90a", "Dense512", "test-attention", DENSE + "bf16_512"),
    "varlen-tmem": ("sm_100a", "Varlen128", "test-batches", VARLEN + "128"),
    "varlen-ping-pong": ("sm_90a", "Varlen128", "test-batches", VARLEN + "128"),
    "latent-tma-pair": ("sm_90a", "Bf16ELi2ELb0", "test-mla", LATENT + "plain_pair"),
    "latent-fp8": ("sm_90a", "Bf16ELi1ELb1", "test-mla", LATENT + "fp8_single"),
    "latent-tmem": ("sm_100a", "Bf16ELi1ELb0", "test-mla", LATENT + "plain_single"),
    "latent-tmem-fp8-pair": ("sm_100a", "Bf16ELi2ELb1", "test-mla", LATENT + "fp8_pair"),
} | {
    f"gemm-{step}": ("sm_100a", "", f"example-gemm-{step}")
    for step in ("tile", "tma", "pipeline", "persistent", "pair", "nvfp4", "stream_k")
}


class Subject:
    """A program, with its PTX in a folder where it can be changed."""

    def __init__(self, name, programs, scratch):
        self.name = name
        arch, kernel, program, *arguments = SUBJECTS[name]
        self.folder = scratch / name
        self.options = [programs / "tcgen05-sim", "--arch", arch, "--sms", "3", "--pedantic"]
        self.program = [programs / program, *arguments]
        exit_code, self.known = self.run(seed=0)
        assert exit_code == 0, f"{name} fails as it stands"
        self.ptx = max(self.folder.glob("*.ptx"), key=lambda path: path.stat().st_size)
        self.lines = self.ptx.read_text().splitlines()
        self.mutants = mutants_of(self.lines, kernel)
        assert self.mutants, f"{name} has no kernel named like {kernel}"

    def run(self, seed):
        """Returns the exit code, and the findings as (severity, rule, lines)."""
        report = self.folder.with_suffix(".json")
        options = ["--seed", str(seed), "--ptx-folder", self.folder, "--json", report]
        result = subprocess.run([*self.options, *options, "--", *self.program], capture_output=True)
        assert result.returncode not in (2, 87), result.stderr.decode()
        return result.returncode, {
            (finding["severity"], finding["rule"], str(finding["locations"]))
            for finding in json.loads(report.read_text())["findings"]
        }

    def reaches(self, mutant):
        self.ptx.write_text(mutant.tripwire(self.lines))
        return any(rule == "trap" for _, rule, _ in self.run(seed=0)[1])

    def fate(self, mutant):
        self.ptx.write_text(mutant.apply(self.lines))
        for seed in SEEDS:
            exit_code, findings = self.run(seed)
            for severity in ("error", "warning", "note"):
                if rules := {f[1] for f in findings - self.known if f[0] == severity}:
                    return severity, ", ".join(sorted(rules))
            if exit_code != 0:
                return "missed", "the results are wrong, and nothing is reported"
        return ("silent", "") if self.reaches(mutant) else ("unreached", "")


def applies(excuse, subject, mutant):
    source = mutant.source()
    return (
        subject.name in excuse["kernels"]
        and mutant.action in excuse["actions"]
        and (source in excuse["line"] if "line" in excuse else excuse["source"] in source)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built programs")
    parser.add_argument("--sample", type=int, help="try only so many mutants")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample")
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--source", help="try only mutants whose source lines match this pattern")
    options = parser.parse_args()
    excuses = tomllib.loads(Path(__file__).with_name("redundant.toml").read_text())["redundant"]

    tally, used = Counter(), set()
    with tempfile.TemporaryDirectory() as scratch:
        subjects = [Subject(name, options.programs, Path(scratch)) for name in options.only]
        cases = [(subject, mutant) for subject in subjects for mutant in subject.mutants]
        if options.source:
            cases = [case for case in cases if re.search(options.source, case[1].source())]
        if options.sample:
            cases = random.Random(options.seed).sample(cases, options.sample)
        for subject, mutant in cases:
            fate, detail = subject.fate(mutant)
            for index, excuse in enumerate(excuses):
                if fate == "silent" and applies(excuse, subject, mutant):
                    used.add(index)
                    fate, detail = "redundant", excuse["reason"]
            if fate == "silent":
                fate, detail = "missed", f"nothing is reported for: {mutant.source()}"
            tally[fate] += 1
            print(
                f"{fate}: {subject.name}, {mutant.action} at {mutant.place()}: {detail}", flush=True
            )

    print(", ".join(f"{count} {fate}" for fate, count in tally.most_common()))
    is_whole = not options.sample and not options.source and options.only == list(SUBJECTS)
    stale = [excuse for index, excuse in enumerate(excuses) if is_whole and index not in used]
    for excuse in stale:
        print("No mutant needs this entry of redundant.toml:", excuse)
    return 1 if tally["missed"] or stale or not tally["error"] else 0


if __name__ == "__main__":
    sys.exit(main())
