"""Sets the timing model beside a card. docs/profiler.md gives the method.

measure PROGRAM...  times each launch on this machine's card, with Nsight Compute
probes BIN PREFIX...  models the probes, beside what an H200 gave
launches BIN PREFIX...  the same for the probes of whole launches
score [CHART]  sums up pairs.csv, and draws it
"""

import argparse
import csv
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CYCLES, NANOSECONDS = "gpc__cycles_elapsed.max", "gpu__time_duration.sum"


@dataclass
class Pair:
    group: str
    job: str  # Pairs with the same job are versions of one kernel.
    name: str
    measured: int
    modelled: int

    @property
    def error(self) -> float:
        return self.modelled / self.measured - 1


def output_of(*command: str | Path) -> list[str]:
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(run.stdout + run.stderr)
    return run.stdout.splitlines()


def measure(program: list[str]) -> None:
    ncu = ["ncu", "--clock-control=none", "--csv", "--page=raw"]
    lines = output_of(*ncu, f"--metrics={CYCLES},{NANOSECONDS}", *program)
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))
    for row in rows[1:]:  # The first has the units.
        cycles, time = (float(row[name].replace(",", "")) for name in (CYCLES, NANOSECONDS))
        print(f"{cycles:.0f} cycles at {1000 * cycles / time:.0f} MHz: {row['Kernel Name']}")


def recorded(name: str) -> list[dict[str, str]]:
    with (HERE / name).open() as file:
        return list(csv.DictReader(file))


def modelled(programs: Path, megahertz: str, *command: str | Path) -> tuple[list[str], list[int]]:
    """What a program prints, and the cycles of its launches on an H200."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile.json"
        options = ["--card=h200", f"--clock={megahertz}", "--sample", f"--profile={profile}"]
        lines = output_of(programs / "tcgen05-sim", *options, "--", *command)
        return lines, [launch["cycles"] for launch in json.loads(profile.read_text())["launches"]]


def probes(programs: Path, prefixes: list[str]) -> None:
    measured = {row["probe"]: float(row["cycles"]) for row in recorded("h200-probes.csv")}
    lines, cycles = modelled(programs, "1980", programs / "model-probes", *prefixes)
    print("| Probe | Measured | Modelled |\n|---|---|---|")
    for (name, laps), once, twice in zip(
        csv.reader(lines), cycles[1::3], cycles[2::3], strict=True
    ):
        print(f"| {name} | {measured[name]:.0f} | {(twice - once) / int(laps):.0f} |")


def launches(programs: Path, prefixes: list[str]) -> None:
    print("| Probe | Measured | Modelled |\n|---|---|---|")
    for row in recorded("h200-launches.csv"):
        if row["probe"].startswith(tuple(prefixes) or ""):
            program = programs / "model-launch-probes"
            _, cycles = modelled(programs, row["megahertz"], program, row["probe"])
            print(f"| {row['probe']} | {row['cycles']} | {cycles[0]} |")


def chart_of(groups: dict[str, list[Pair]]) -> str:
    """A row of dots for each group, on an axis of the error."""

    def x(error: float) -> int:
        return round(470 + 650 * error)

    bottom = 20 + 44 * len(groups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 46}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for percent in range(-40, 41, 10):
        at, colour = x(percent / 100), "#ddd" if percent else "#555"
        parts.append(f'<path d="M{at} 10V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{at}" y="{bottom + 16}" text-anchor="middle">{percent:+}%</text>')
    for row, (group, pairs) in enumerate(groups.items()):
        y = 36 + 44 * row
        parts.append(f'<text x="10" y="{y + 4}">{group}</text>')
        parts += [
            f'<circle cx="{x(pair.error)}" cy="{y + index % 5 * 5 - 10}" r="4" fill="#2a6fb0" '
            'fill-opacity="0.7"/>'
            for index, pair in enumerate(pairs)
        ]
    label = "Modelled cycles against measured ones"
    parts.append(f'<text x="{x(0)}" y="{bottom + 38}" text-anchor="middle">{label}</text>')
    return "\n".join([*parts, "</svg>\n"])


def score(chart: Path | None) -> None:
    groups: dict[str, list[Pair]] = {}
    for row in recorded("pairs.csv"):
        cycles = int(row["measured"]), int(row["modelled"])
        pair = Pair(row["group"], row["job"], row["kernel"], *cycles)
        groups.setdefault(pair.group, []).append(pair)
    print("| Pairs | Count | Median error | Worst | Which is faster |\n|---|---|---|---|---|")
    for group, pairs in groups.items():
        errors = [abs(pair.error) for pair in pairs]
        verdicts = [
            faster.modelled < slower.modelled
            for faster, slower in itertools.permutations(pairs, 2)
            if faster.job == slower.job and slower.measured > 1.05 * faster.measured
        ]
        print(
            f"| {group} | {len(pairs)} | {statistics.median(errors):.1%} | {max(errors):.0%} "
            f"| {sum(verdicts)} of {len(verdicts)} |"
        )
    if chart:
        chart.write_text(chart_of(groups))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("measure").add_argument("program", nargs=argparse.REMAINDER)
    for name in ("probes", "launches"):
        of_probes = commands.add_parser(name)
        of_probes.add_argument("programs", type=Path)
        of_probes.add_argument("prefixes", nargs="*")
    commands.add_parser("score").add_argument("chart", type=Path, nargs="?")
    options = parser.parse_args()
    if options.command == "measure":
        measure(options.program)
    elif options.command == "probes":
        probes(options.programs, options.prefixes)
    elif options.command == "launches":
        launches(options.programs, options.prefixes)
    else:
        score(options.chart)


if __name__ == "__main__":
    main()
