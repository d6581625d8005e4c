"""Models the GEMM and attention benchmarks on a B200, and prints their rates as Markdown.

No figure is measured. docs/profiler.md gives the model's error. It needs nvdisasm, but no GPU.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SUITES = {
    "tcgen05": "gemm/(bf16/(p|s)|nvfp4/p).*/4096|moe/256",
    "fmha": "prefill|decode|latent_prompt|latent_fp8.*batch:74",
}
UNITS = {"FLOP": (1e12, "TFLOP/s"), "bytes": (1e9, "GB/s")}
# In cycles: what CUDA 13.0 gives, and 3% more.
BOUNDS = {
    "tcgen05": {"gemm/bf16/pair/4096": 154_000},
    "fmha": {
        "prefill/dim:64/seq:1024/causal:0": 267_000,
        "prefill/dim:128/seq:1024/causal:1": 131_000,
        "prefill/dim:256/seq:1024/causal:0": 186_000,
        "e4m3_prefill/dim:128/seq:4096/causal:0": 423_000,
    },
}


@dataclass
class Launch:
    cycles: int
    seconds: float
    bound: str


@dataclass
class Case:
    name: str
    rate: str
    launch: Launch


def profile(programs: Path, *command: str | Path) -> tuple[list[Launch], str]:
    """A program's launches, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "profile.json"
        simulator = [str(programs / "tcgen05-sim"), "--profile", str(file), "--sample", "--"]
        environment = os.environ | {"TCGEN05_BENCH_MODELLED": "1"}
        run = subprocess.run(
            [*simulator, *command], env=environment, capture_output=True, text=True
        )
        if run.returncode != 0:
            sys.exit(run.stderr)
        launches = json.loads(file.read_text())["launches"]
    return [Launch(x["cycles"], x["microseconds"] / 1e6, x["bound"]) for x in launches], run.stdout


def cases_of(programs: Path, suite: str, pattern: str) -> Iterator[Case]:
    """Each case makes one launch, and gives its work in place of a time."""
    options = [f"--benchmark_filter={pattern}", "--benchmark_format=json"]
    launches, output = profile(programs, programs / f"bench-{suite}", *options)
    for case, launch in zip(json.loads(output)["benchmarks"], launches, strict=True):
        amount, counter = case["error_message"].split()
        scale, unit = UNITS[counter]
        rate = f"{float(amount) / launch.seconds / scale:.0f} {unit}"
        yield Case(case["name"].partition("/iterations")[0], rate, launch)


def print_rates(cases: list[Case]) -> None:
    print("\nModelled for a B200 at 1965 MHz, not measured:\n")
    print("| Case | Cycles | Rate | Bound by |\n|---|---|---|---|")
    for case in cases:
        print(f"| {case.name} | {case.launch.cycles:,} | {case.rate} | {case.launch.bound} |")


def print_comparison(programs: Path, python: Path, cases: list[Case]) -> None:
    shapes = {
        ",".join(re.findall(r"\d+", case.name)): case
        for case in cases
        if case.name.startswith("prefill") and "dim:512" not in case.name  # The peer lacks it.
    }
    theirs, _ = profile(programs, python, HERE / "fmha/fa4_prefill.py", *shapes)
    print("\n| Dim, tokens, causal | Ours, in cycles | FlashAttention-4 | Our speed |")
    print("|---|---|---|---|")
    ratios = []
    for (shape, ours), peer in zip(shapes.items(), theirs, strict=True):
        ratios.append(peer.cycles / ours.launch.cycles)
        print(f"| {shape} | {ours.launch.cycles:,} | {peer.cycles:,} | {ratios[-1]:.2f} |")
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}, worst {min(ratios):.3f}")


def faults(programs: Path) -> Iterator[str]:
    for suite, bounds in BOUNDS.items():
        pattern = "|".join(f"^{name}/" for name in bounds)
        cycles = {case.name: case.launch.cycles for case in cases_of(programs, suite, pattern)}
        for name, bound in bounds.items():
            if cycles[name] > bound:
                yield f"{name} takes {cycles[name]} modelled cycles, over its bound of {bound}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built programs")
    parser.add_argument("--bounds", action="store_true", help="only hold a few cases to bounds")
    parser.add_argument("--peer", type=Path, metavar="PYTHON", help="one that has flash-attn-4")
    options = parser.parse_args()
    if shutil.which("nvdisasm") is None:
        print("Skipped: the model needs nvdisasm on the PATH")
    elif options.bounds:
        sys.exit("\n".join(faults(options.programs)) or 0)
    else:
        cases = [case for suite in SUITES.items() for case in cases_of(options.programs, *suite)]
        print_rates(cases)
        if options.peer:
            print_comparison(options.programs, options.peer, cases)


if __name__ == "__main__":
    main()
