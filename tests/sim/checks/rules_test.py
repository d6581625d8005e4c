"""Compiles the wrong and the right snippet of each rule in the manual, and runs both.

Usage: rules_test.py NVCC TCGEN05_SIM LIBTCGEN05
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PAGE = ROOT / "docs/rules.md"
SEEDS = (0, 1, 2, 3)

KERNEL = """
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(kThreads, 2)
{name}(const __grid_constant__ Arguments arguments) {{
#if __CUDA_ARCH__ == {arch}0
  __shared__ Shared shared;
  auto& [a, b, words, full, empty, tmem] = shared;
  const int thread = threadIdx.x, warp = warp_index(), rank = cluster_rank();
  uint32_t* const global = arguments.global;
  const CUtensorMap& map = arguments.maps[rank];
  {set_up}
#line {line} "{page}"
{body}
#line 1 "frame"
  {tear_down}
#endif
}}
"""
HOST_FUNCTION = """
int {name}() {{
  auto [data, pinned, first, second, event] = Host{{}};
#line {line} "{page}"
{body}
#line 1 "frame"
  return cudaDeviceSynchronize();
}}
"""
SET_UP = "set_up(shared); const Accumulator d{tmem}; const Packed p{tmem};"
PROGRAM = """
#include <string_view>
#include "host_stage.cuh"
#include "stage.cuh"
using namespace stage;
__global__ void write(Arguments arguments) {{ arguments.global[threadIdx.x] = threadIdx.x; }}
{kernels}
int main(int, char** argv) {{
  const std::string_view name = argv[1];
  {choices}
  return 3;
}}
"""


@dataclass
class Rule:
    name: str
    severity: str
    first_line: int
    lines: list

    @property
    def arch(self):
        return 90 if any("wgmma" in line for line in self.lines) else 100

    @property
    def is_on_host(self):
        return "On the host" in self.lines[0]

    def kernel_name(self, sign):
        return self.name.replace("-", "_") + ("_wrong" if sign == "-" else "_right")

    def kernel(self, sign):
        is_whole = "The whole kernel" in self.lines[0]
        return (HOST_FUNCTION if self.is_on_host else KERNEL).format(
            name=self.kernel_name(sign),
            arch=self.arch,
            set_up="" if is_whole else SET_UP,
            tear_down="" if is_whole else "tear_down(shared);",
            line=self.first_line,
            page=PAGE,
            body="\n".join(line[1:] if line[0] in (" ", sign) else "" for line in self.lines),
        )

    def choice(self, sign):
        name, is_dependent = self.kernel_name(sign), int("a dependent" in self.lines[0])
        if self.is_on_host:
            return f'if (name == "{name}") return {name}();'
        return f'if (name == "{name}") return run({name}, write, {is_dependent});'

    def is_at(self, location):
        return location["file"] == str(PAGE) and (
            0 <= location["line"] - self.first_line < len(self.lines)
        )


def read_rules():
    text = PAGE.read_text()
    return [
        Rule(
            found[1],
            found[2].lower(),
            text.count("\n", 0, found.start(3)) + 1,
            found[3].splitlines(),
        )
        for found in re.finditer(r"### (\S+)\n\n(\w+)\..*?```diff\n(.*?)```", text, re.DOTALL)
    ]


def build(rules, nvcc, library, folder):
    twins = [(rule, sign) for rule in rules for sign in "-+"]
    source = folder / "rules.cu"
    source.write_text(
        PROGRAM.format(
            kernels="".join(rule.kernel(sign) for rule, sign in twins),
            choices="\n".join(rule.choice(sign) for rule, sign in twins),
        )
    )
    includes = [f"-I{path}" for path in (HERE, ROOT / "tcgen05/include", ROOT / "layout/include")]
    targets = [f"-gencode=arch=compute_{arch}a,code=compute_{arch}a" for arch in (90, 100)]
    flags = ["-std=c++20", "-lineinfo", "-cudart=shared", "-w", "-o", folder / "rules"]
    subprocess.run([nvcc, *flags, *includes, *targets, source, library], check=True)


def problems_of(rule, simulator, folder):
    def run(sign, seed):
        options = ["--arch", f"sm_{rule.arch}a", "--seed", str(seed), "--json", folder / "report"]
        options += ["--pedantic"] if rule.severity == "note" else []
        command = [simulator, *options, "--", folder / "rules", rule.kernel_name(sign)]
        result = subprocess.run(command, capture_output=True, text=True)
        return result, json.loads((folder / "report").read_text())["findings"]

    for seed in SEEDS:
        result, findings = run("+", seed)
        if result.returncode != 0 or findings:
            yield f"the right version exits {result.returncode} at seed {seed}:\n{result.stderr}"
        result, findings = run("-", seed)
        is_named = any(
            (finding["rule"], finding["severity"]) == (rule.name, rule.severity)
            and (rule.is_on_host or any(map(rule.is_at, finding["locations"])))
            for finding in findings
        )
        # Under an unlucky schedule, the harm itself may come first.
        if not is_named and (seed == 0 or result.returncode != 86):
            yield f"the wrong version is not reported at seed {seed}:\n{result.stderr}"
        elif seed == 0 and result.returncode != (86 if rule.severity == "error" else 0):
            yield f"the wrong version exits {result.returncode}:\n{result.stderr}"


def main():
    nvcc, simulator, library = sys.argv[1:]
    rules = read_rules()
    known = re.findall(r'"([a-z0-9-]+)"', (ROOT / "tcgen05/sim/findings/rules.hpp").read_text())
    assert sorted(rule.name for rule in rules) == sorted(known), "the page and kRules differ"
    with tempfile.TemporaryDirectory() as scratch:
        build(rules, nvcc, library, Path(scratch))
        problems = [
            f"{rule.name}: {problem}"
            for rule in rules
            if (problem := next(problems_of(rule, simulator, Path(scratch)), None))
        ]
    print(*problems, f"{len(rules) - len(problems)} of {len(rules)} rules hold", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
