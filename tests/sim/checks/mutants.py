"""Ways to break a kernel's synchronisation, one source line at a time."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

GUARD = r"(?:@!?%?\w+ )?"
WAIT = r"mbarrier\.(?:try|test)_wait\.parity(\S*) (\S+), (\[[^]]+\]), ([^;]+);"
GROUP_WAIT = r"((?:wgmma|cp\.async(?:\.bulk)?)\.wait_group\S*) (\d+);"
BARRIER = r"(?:bar|barrier)\.(?:sync|arrive|cluster\.arrive|cluster\.wait|warp\.sync)[^;]*;"

# A name, the instruction, and what takes its place.
MUTATIONS = [
    ("remove wait", WAIT, r"setp.eq.u32 \2, 0, 0;"),
    (
        "shift wait",
        WAIT,
        r"{ .reg .b32 other; xor.b32 other, \4, 1; mbarrier.try_wait.parity\1 \2, \3, other; }",
    ),
    ("remove wait", r"tcgen05\.wait::(?:ld|st)[^;]*;", ""),
    ("remove wait", GROUP_WAIT, ""),
    ("shift wait", GROUP_WAIT, lambda found: f"{found[1]} {int(found[2]) + 1};"),
    ("remove commit", GUARD + r"(?:tcgen05|wgmma|cp\.async(?:\.bulk)?)\.commit[^;]*;", ""),
    # The barrier is told when the MMAs are issued, and not when they are done.
    (
        "shift commit",
        r"tcgen05\.commit\S*cluster\.b64 (\[[^]]+\]);",
        r"mbarrier.arrive.release.cluster.shared::cluster.b64 _, \1;",
    ),
    (
        "shift commit",
        r"tcgen05\.commit\S*multicast\S* \[([^]]+)\], [^;]+;",
        "{ .reg .b32 peer;"
        + "".join(
            rf" mapa.shared::cluster.u32 peer, \1, {rank};"
            " mbarrier.arrive.release.cluster.shared::cluster.b64 _, [peer];"
            for rank in (0, 1)
        )
        + " }",
    ),
    ("remove proxy fence", GUARD + r"fence\.proxy\.async[^;]*;", ""),
    ("remove barrier", GUARD + r"(?<![\w.])" + BARRIER, ""),
    ("remove arrival", GUARD + r"(?:cp\.async\.)?mbarrier\.arrive[^;]*;", ""),
]
PLACE = re.compile(r"\s*\.loc\s+(\d+ \d+ \d+)(?:.*inlined_at (\d+ \d+ \d+))?")
ANY_TARGET = re.compile(r"wait|commit|fence|bar")


@dataclass(frozen=True)
class Mutant:
    action: str
    stack: tuple  # Of (file, line), innermost first.
    edits: tuple  # Of (index of a PTX line, its new text).

    def apply(self, lines):
        changed = list(lines)
        for index, text in self.edits:
            changed[index] = text
        return "\n".join(changed)

    def tripwire(self, lines):
        """The same PTX, but it traps where this mutant would differ."""
        edits = tuple((index, "trap; " + lines[index]) for index, _ in self.edits)
        return Mutant(self.action, self.stack, edits).apply(lines)

    def source(self):
        """The kernel's own lines, as text, which outlasts edits above them."""
        own = [(file, line) for file, line in self.stack if "/include/" not in file]
        return " < ".join(
            Path(file).read_text().splitlines()[line - 1].split("//")[0].strip()
            for file, line in own
        )

    def place(self):
        return " < ".join(f"{Path(file).name}:{line}" for file, line in self.stack)


def mutants_of(lines, kernel):
    """Of the kernels with this in their names. An instruction's copies change together."""
    files = dict(re.findall(r'\.file\s+(\d+) "([^"]+)"', "\n".join(lines)))
    stacks, stack, edits = {}, (), defaultdict(list)
    is_wanted = True
    for index, text in enumerate(lines):
        if ".entry " in text:
            is_wanted = kernel in text
        elif place := PLACE.match(text):
            file, line, _ = place[1].split()
            own = ((files[file], int(line)),) if line != "0" else ()
            stack = stacks[place[1]] = own + stacks.get(place[2], ())
        elif is_wanted and ANY_TARGET.search(text):
            for action, pattern, replacement in MUTATIONS:
                changed, count = re.subn(pattern, replacement, text)
                if count:
                    edits[action, stack].append((index, changed))
    return [Mutant(action, stack, tuple(each)) for (action, stack), each in edits.items()]
