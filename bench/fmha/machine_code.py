"""Holds the attention kernels' machine code to account. These are counts, never measured speeds.

A role's steady-state loop is the shortest cycle of the control-flow graph through its main work,
which leaves out masks, rescales and the ends of a tile. Needs cuobjdump and nvdisasm, but no GPU.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# For one 128 x 128 tile at head dim 128 on Blackwell, whose MMAs take 1024 cycles.
BOUNDS = {"issue slots": 768, "MUFU cycles": 900, "shared-memory cycles": 768}
MOST_VARLEN_E4M3_SPILLS = 24
MOST_BACKWARD_SPILLS = 8
# The groups of wgmmas in a step. Other kernels have two.
E4M3_GROUPS = {"128 e4m3": 3, "256 e4m3": 3}
# Latent attention, in instructions for one block of 64 keys, or for two panels that are widened.
LATENT_BOUNDS = {
    "sm90": {"softmax": 460, "output": 140, "widening": 220},
    "sm100": {"softmax": 280, "issuer": 170, "widening": 220},
}
# The eight warps that widen leave Blackwell's softmax 128 registers.
MOST_WIDENING_SOFTMAX_SPILLS = 2
QUERY_TILES = 2
PASSES = ("dq", "dk_dv", "dk", "dv", "out", "fused")
MUFU_CYCLES_PER_WARP = 8
SHARED_BYTES_PER_CYCLE = 128
OPERAND_BYTES = 128 * 16 * 2  # Of one MMA, behind one descriptor.

Loop = list[str]


def count(instructions: list[str], pattern: str) -> int:
    return sum(re.search(pattern, text) is not None for text in instructions)


@dataclass
class Kernel:
    name: str
    arch: str
    code: list[str]
    labels: dict[str, int]

    def successors(self, at: int) -> Iterator[int]:
        text = self.code[at]
        jump = re.search(r"\bBRA\b(.*)`\((\S+)\)", text)
        if jump:
            yield self.labels[jump[2]]
        is_guarded = text.startswith("@") or bool(jump and re.search(r"\bU?[PR]\d", jump[1]))
        if (is_guarded or not re.search(r"\b(BRA|EXIT|RET)\b", text)) and at + 1 < len(self.code):
            yield at + 1

    def cycle_through(self, start: int) -> set[int]:
        came_from: dict[int, int] = {}
        frontier = deque([start])
        while frontier and start not in came_from:
            at = frontier.popleft()
            for successor in self.successors(at):
                if successor not in came_from:
                    came_from[successor] = at
                    frontier.append(successor)
        cycle: set[int] = set()
        while start in came_from and start not in cycle:
            cycle.add(start)
            start = came_from[start]
        return cycle

    def cycles(self, marker: str) -> Iterator[set[int]]:
        places = [at for at, text in enumerate(self.code) if marker in text]
        # One of each eight neighbours is enough to find a stretch of them.
        return map(self.cycle_through, places[:: 8 if len(places) > 64 else 1])

    def loop(self, marker: str, is_wanted: Callable[[Loop], bool]) -> Loop:
        loops = ([self.code[at] for at in cycle] for cycle in self.cycles(marker))
        return min(filter(is_wanted, loops), key=len)

    def softmax_loop(self) -> Loop:
        def is_steady(loop: Loop) -> bool:
            # In e4m3, a masked block may skip some weights, and then counts the plain blocks ahead.
            if self.name.endswith("e4m3"):
                pairs = 64 if "128" in self.name else 32
                if count(loop, "BREV") or count(loop, "F2FP.*E4M3") < pairs:
                    return False
            # The soft cap has a loop of exponentials too, but waits for nothing.
            return count(loop, "MUFU.EX2") >= 16 and count(loop, "PHASECHK") > 0

        return self.loop("MUFU.EX2", is_steady)

    def correction_loop(self) -> Loop:
        return self.loop("VOTE.ANY", lambda loop: count(loop, "TRYWAIT") == 2)

    def issuer_loop(self) -> Loop:
        """One key block. Some of its MMAs can be skipped, so this joins the cycles through each."""
        return [self.code[at] for at in set().union(*self.cycles("UTCHMMA"))]

    def latent_loops(self) -> dict[str, Loop]:
        """Each codec has a loop that widens, and this takes the longest."""
        loops = {"softmax": self.softmax_loop()}
        if self.arch == "sm90":
            loops["output"] = self.loop("HGMMA", lambda loop: count(loop, "HGMMA") == 12)
        else:
            loops["issuer"] = self.loop("UTCHMMA", lambda loop: count(loop, "UTCHMMA") >= 16)
        if "widening" in self.name:
            longest = max(self.cycles("E4M3.UNPACK"), key=len)
            loops["widening"] = [self.code[at] for at in longest]
        return loops


def kernel_of(section: str) -> Kernel | None:
    """Reads the mangled name at its start. The kernel has no code yet."""
    if title := re.match(r"\w+?(sm90|sm100)9attentionINS1_\d+(\w+?)INS0_4(Bf16|Fp16)", section):
        return Kernel(f"{title[2]} {title[3].lower()}", title[1], [], {})
    if title := re.match(r"\w+?sm909attentionINS0_3fp86hopper\d+([DV][a-z]+\d+)E", section):
        return Kernel(f"{title[1]} e4m3", "sm90", [], {})
    # The pass for dropout's output is left out, since it has no plain steps.
    if title := re.match(
        r"\w+?backward\d(hopper|blackwell)4passI(\w+?)LNS1_4PassE([0-35])ELi(\d+)", section
    ):
        element = "fp16" if "half" in title[2] else "bf16"
        name = f"backward {PASSES[int(title[3])]} {title[4]} {element}"
        return Kernel(name, "sm90" if title[1] == "hopper" else "sm100", [], {})
    if title := re.match(r"\w+?mla\d(sm90|sm100)\w+?latent\w+?(Bf16|Fp16)ELi(\d)ELb(\d)", section):
        traits = " pair" * (title[3] == "2") + " widening" * (title[4] == "1")
        return Kernel(f"latent{traits} {title[2].lower()}", title[1], [], {})
    return None


def kernels_in(archive: Path) -> Iterator[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        extract = ["cuobjdump", "--extract-elf", "all", str(archive.resolve())]
        subprocess.run(extract, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        listings = [
            subprocess.check_output(["nvdisasm", "--print-code", cubin], text=True)
            for cubin in sorted(Path(folder).iterdir())
        ]
    for section in re.split(r"\n\.text\.", "".join(listings))[1:]:
        if kernel := kernel_of(section):
            for line in section.splitlines():
                if label := re.match(r"(\.L_\w+):", line):
                    kernel.labels[label[1]] = len(kernel.code)
                elif instruction := re.match(r"\s*/\*[0-9a-f]+\*/\s+(.*?)\s*;", line):
                    kernel.code.append(instruction[1])
            yield kernel


def latent_faults_of(kernel: Kernel) -> Iterator[str]:
    for role, loop in kernel.latent_loops().items():
        if len(loop) > (bound := LATENT_BOUNDS[kernel.arch][role]):
            yield f"its {role} loop has {len(loop)} instructions, over {bound}"
        is_cramped = kernel.arch == "sm100" and role == "softmax" and "widening" in kernel.name
        if count(loop, r"\b(LDL|STL)\b") > (MOST_WIDENING_SOFTMAX_SPILLS if is_cramped else 0):
            yield f"its {role} loop touches local memory"
        if 2 * count(loop, r"HGMMA.*gsb0") > count(loop, "HGMMA"):
            yield f"ptxas has serialised the wgmmas of its {role} loop"


def loop_faults_of(kernel: Kernel) -> Iterator[str]:
    loop = kernel.softmax_loop()
    if kernel.name.startswith("backward"):
        if 2 * count(loop, r"HGMMA.*gsb0") > count(loop, "HGMMA"):
            yield "ptxas has serialised its wgmmas"
    elif kernel.arch == "sm100":
        loop += kernel.correction_loop() + kernel.issuer_loop()
    elif count(loop, r"[HQ]GMMA.*gsb0") != E4M3_GROUPS.get(kernel.name[-8:], 2):
        yield "ptxas has serialised its wgmmas"
    # The warpgroup that transposes V takes registers that these kernels' consumers miss.
    spills = MOST_VARLEN_E4M3_SPILLS if re.fullmatch(r"Varlen\d+ e4m3", kernel.name) else 0
    if kernel.arch == "sm90" and re.match(r"backward d[qk] ", kernel.name):
        spills = MOST_BACKWARD_SPILLS  # S, dP and the sums alone take up to 192 registers.
    if count(loop, r"\b(LDL|STL)\b") > spills:
        yield "its steady-state loop touches local memory"


def faults_of(kernel: Kernel) -> Iterator[str]:
    is_latent = kernel.name.startswith("latent")
    yield from (latent_faults_of if is_latent else loop_faults_of)(kernel)
    keeps_its_registers = kernel.name.startswith("Decode") if kernel.arch == "sm90" else is_latent
    if not count(kernel.code, "USETMAXREG") and not keeps_its_registers:
        yield "ptxas has dropped its setmaxnreg"
    if count(kernel.code, r"\bLDG\S*\.CONSTANT"):
        yield "it takes global memory for constant, which the previous kernel may still write"


def costs_of(kernel: Kernel) -> dict[str, int]:
    """The busiest scheduler has a warp of the softmax, one of the correction, and the issuer."""
    softmax, issuer = kernel.softmax_loop(), kernel.issuer_loop()
    mmas = [text for text in issuer if "UTCHMMA" in text]
    # A descriptor's operand names both A and B, unless A is in TMEM.
    operands = sum(1 if "UTCHMMA tmem" in text else 2 for text in mmas)
    return {
        "MMAs": len(mmas) // QUERY_TILES,
        "issue slots": len(softmax) + len(kernel.correction_loop()) + len(issuer) // QUERY_TILES,
        "MUFU cycles": count(softmax, "MUFU") * MUFU_CYCLES_PER_WARP,
        "shared-memory cycles": operands * OPERAND_BYTES // QUERY_TILES // SHARED_BYTES_PER_CYCLE,
    }


def compare(kernels: list[Kernel], old_archive: Path) -> None:
    """A kernel that differs has to be timed again on Hopper, or recounted on Blackwell."""

    def without_addresses(kernel: Kernel) -> list[str]:
        return [re.sub(r"`\(\S+\)|c\[0x\w+\]\[\w+\]", "_", text) for text in kernel.code]

    old_kernels = {(kernel.arch, kernel.name): kernel for kernel in kernels_in(old_archive)}
    for new in kernels:
        old = old_kernels.get((new.arch, new.name))
        if old is None:
            verdict = "new"
        elif without_addresses(old) == without_addresses(new):
            verdict = "the same"
        else:
            verdict = (
                f"{len(old.code)} -> {len(new.code)} instructions, "
                f"{len(old.softmax_loop())} -> {len(new.softmax_loop())} in the softmax's loop"
            )
        print(f"{new.arch} {new.name}: {verdict}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="libfmha.a")
    parser.add_argument("--compare", type=Path, metavar="OLD.a", help="say which kernels differ")
    options = parser.parse_args()
    kernels = list(kernels_in(options.archive))
    if options.compare:
        compare(kernels, options.compare)
    faults = [f"{k.arch} {k.name}: {fault}" for k in kernels for fault in faults_of(k)]
    for kernel in kernels:
        # The carry between segments is indexed at run time. Only spills go by the stack pointer.
        if spills := count(kernel.code, r"\b(LDL|STL)\b.*\[R1[]+]"):
            print(f"{kernel.arch} {kernel.name}: {spills} spill instructions")
    bounded = [k for k in kernels if k.arch == "sm100" and k.name.startswith("Dense128")]
    for kernel in bounded:
        costs = costs_of(kernel)
        print(f"sm100 {kernel.name}, for each tile:", costs)
        faults += [
            f"{kernel.name}: over {n} {what}" for what, n in BOUNDS.items() if costs[what] > n
        ]
        if costs["MMAs"] != 16:
            faults.append(f"{kernel.name}: the loop that was found is not one tile's")
    if not bounded:
        faults.append("the archive has no dense Blackwell kernel for head dim 128")
    for arch in LATENT_BOUNDS:
        if not any(k.arch == arch and k.name.startswith("latent") for k in kernels):
            faults.append(f"the archive has no latent kernel for {arch}")
    print(f"{len(kernels)} kernels", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
