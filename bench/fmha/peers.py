"""Times fmha::forward beside its peers in one run, and prints the manual's tables as Markdown.

Needs PyTorch and a Hopper or Blackwell GPU. Each result is checked against fp64 first.
"""

import argparse
import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from bf16_kernels import Kernel, OurCall, Problem, ours, peers
from chart import draw_bars

TOKENS = 16384
WIDTH = 2048
PACKED_LENGTHS = (1024, 2800, 7000, 1560, 4000)  # They add up to TOKENS.
LAUNCHES_PER_SAMPLE = 10
# A card that has reached its power limit is slower, which would favour the first.
REST_SECONDS = 0.2
# The GPU spins for this long while the host launches a graph, so that only its kernels are timed.
LAUNCH_CYCLES = 1_000_000
ERROR_LIMIT = 5e-3


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def prefill(dim: int, seq: int, causal: bool) -> Problem:
    q, k, v = (random(TOKENS // seq, seq, WIDTH // dim, dim) for _ in range(3))
    return Problem(q, k, v, causal)


def decode(batch: int, keys: int) -> Problem:
    return Problem(random(batch, 1, 32, 128), *(random(batch, keys, 8, 128) for _ in range(2)))


def flop_of(problem: Problem) -> float:
    """Counts only the pairs that are seen."""
    batch, seq, heads, dim = problem.q.shape
    pairs = sum(n * n for n in problem.lengths or [seq]) / (2 if problem.causal else 1)
    if problem.window >= 0:
        pairs -= (seq - problem.window) ** 2 / 2
    return float(4 * batch * heads * dim * pairs)


def check(name: str, problem: Problem, out: torch.Tensor) -> None:
    """Compares the last head of the last sequence."""
    tail = slice(-problem.lengths[-1], None) if problem.lengths else slice(None)
    q, k, v, got = (x[-1, tail, -1].double() for x in (problem.q, problem.k, problem.v, out))
    scores = q @ k.T / q.shape[-1] ** 0.5
    everything = torch.ones_like(scores, dtype=torch.bool)
    if problem.causal:
        scores.masked_fill_(everything.triu(1), -torch.inf)
    if problem.window >= 0:
        scores.masked_fill_(everything.tril(-problem.window - 1), -torch.inf)
    expected = scores.softmax(-1) @ v
    if not (error := (got - expected).norm() / expected.norm()) < ERROR_LIMIT:
        raise RuntimeError(f"{name} is wrong at {problem.k.shape}: relative L2 error {error:.1e}")


def seconds_per_launch(graph: torch.cuda.CUDAGraph, rest_seconds: float = REST_SECONDS) -> float:
    time.sleep(rest_seconds)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(LAUNCH_CYCLES)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / LAUNCHES_PER_SAMPLE


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.0f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def heading(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    row(*cells)
    print("|---" * len(cells) + "|")


@dataclasses.dataclass
class Run:
    ours: Callable[[Problem], OurCall]
    peers: dict[str, Kernel]
    samples: int

    def seconds(self, cases: dict[str, tuple[Kernel, Problem]]) -> dict[str, float]:
        """Each case's median. Their order rotates from sample to sample."""
        calls = {name: kernel(problem) for name, (kernel, problem) in cases.items()}
        graphs = {name: torch.cuda.CUDAGraph() for name in cases}
        for name, call in calls.items():
            check(name, cases[name][1], call())
            with torch.cuda.graph(graphs[name]):
                for _ in range(LAUNCHES_PER_SAMPLE):
                    call()
            graphs[name].replay()  # The first replay also uploads the graph.
        names = list(cases)
        taken: dict[str, list[float]] = {name: [] for name in names}
        for sample, position in itertools.product(range(self.samples), range(len(names))):
            name = names[(sample + position) % len(names)]
            taken[name].append(seconds_per_launch(graphs[name]))
        return {name: statistics.median(taken[name]) for name in names}

    def everyone_on(self, problem: Problem) -> dict[str, tuple[Kernel, Problem]]:
        kernels: dict[str, Kernel] = {"ours": self.ours, **self.peers}
        return {name: (kernel, problem) for name, kernel in kernels.items()}

    def our_rates(self, problems: dict[str, Problem]) -> list[float]:
        seconds = self.seconds({name: (self.ours, problem) for name, problem in problems.items()})
        return [flop_of(problem) / seconds[name] / 1e12 for name, problem in problems.items()]

    def prefill_grid(self, chart: Path | None) -> None:
        ratios = ("ours / cuDNN", "ours / best peer")
        heading("Prefill, in TFLOP/s:", "dim", "seq", "mask", "ours", *self.peers, *ratios)
        grid = {}
        leads = []
        for dim, causal, seq in itertools.product((64, 128, 256), (False, True), (1, 4, 16)):
            problem = prefill(dim, seq * 1024, causal)
            seconds = self.seconds(self.everyone_on(problem))
            rates = {name: flop_of(problem) / each / 1e12 for name, each in seconds.items()}
            label = (str(dim), f"{seq}k", "causal" if causal else "none")
            grid[" ".join(label)] = rates
            best = max(rates[name] for name in self.peers)
            leads.append((rates["ours"] / rates["cuDNN"], rates["ours"] / best))
            row(*label, *rates.values(), *(f"{lead:.2f}" for lead in leads[-1]))
        for name, column in zip(ratios, zip(*leads, strict=True), strict=True):
            mean = statistics.geometric_mean(column)
            print(f"\n{name}: geometric mean {mean:.3f}, worst {min(column):.3f}")
        if chart:
            title = f"TFLOP/s on {torch.cuda.get_device_name()}, by head dim, tokens and mask"
            draw_bars(chart, title, grid)

    def decode_grid(self) -> None:
        heading(
            "Decode, in GB/s:", "batch x keys", "ours", *self.peers, "paged", "ours / best peer"
        )
        for batch, keys in ((1, 128), (8, 32), (64, 8), (256, 1)):
            problem = decode(batch, keys * 1024)
            paged = dataclasses.replace(problem, page_tokens=16)
            seconds = self.seconds(self.everyone_on(problem) | {"paged": (self.ours, paged)})
            ratio = min(seconds[name] for name in self.peers) / seconds["ours"]
            rates = (2 * problem.k.nbytes / each / 1e9 for each in seconds.values())
            row(f"{batch} x {keys}k", *rates, f"{ratio:.3f}")

    def features(self) -> None:
        ratios = ("paged / dense", "packed / dense")
        heading("Batches, in TFLOP/s:", "dim", "mask", "dense", "paged", "packed", *ratios)
        for dim, causal in itertools.product((64, 128, 256, 512), (False, True)):
            dense, long = prefill(dim, 4096, causal), prefill(dim, TOKENS, causal)
            rates = self.our_rates(
                {
                    "dense": dense,
                    "paged": dataclasses.replace(dense, page_tokens=16),
                    "packed": dataclasses.replace(long, lengths=PACKED_LENGTHS),
                }
            )
            shares = (f"{rate / rates[0]:.2f}" for rate in rates[1:])
            row(dim, "causal" if causal else "none", *rates, *shares)
        heading("A window of 4096 in 16k at dim 128, in TFLOP/s:", "window", "causal", "ratio")
        long = prefill(128, TOKENS, causal=True)
        rate, base = self.our_rates({"window": dataclasses.replace(long, window=4095), "all": long})
        row(rate, base, f"{rate / base:.2f}")

    def wide_heads(self) -> None:
        heading("Head dim 512, in TFLOP/s:", "seq", "no mask", "causal")
        for seq in (4, 16):
            problems = {str(causal): prefill(512, seq * 1024, causal) for causal in (False, True)}
            row(f"{seq}k", *self.our_rates(problems))

    def host_time(self) -> None:
        heading("Host time for one call:", "call", "microseconds")
        short = decode(8, 4096)
        cases = {
            "Dense prefill": Problem(*(random(1, 256, 8, 128) for _ in range(3))),
            "Decode, split": short,
            "Decode, paged and split": dataclasses.replace(short, page_tokens=16),
        }
        for name, problem in cases.items():
            with torch.cuda.stream(torch.cuda.Stream()):
                row(name, f"{self.ours(problem).host_seconds() * 1e6:.1f}")


def main() -> None:
    tables = ("prefill", "decode", "features", "wide", "host")
    parser = argparse.ArgumentParser(description=__doc__)
    default_library = Path(__file__).parents[2] / "build/lib/libfmha-for-peers.so"
    parser.add_argument("--library", type=Path, default=default_library)
    parser.add_argument("--baseline", type=Path, help="an older build of that library, as a peer")
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument("--chart", type=Path, help="draw the prefill table into this SVG file")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "peers.py needs a GPU\n")

    others = peers() | ({"baseline": ours(options.baseline)} if options.baseline else {})
    run = Run(ours(options.library), others, options.samples)
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}; {versions}; the median of {options.samples} samples")
    printers: list[Callable[[], None]] = [
        lambda: run.prefill_grid(options.chart),
        run.decode_grid,
        run.features,
        run.wide_heads,
        run.host_time,
    ]
    for table in options.only:
        printers[tables.index(table)]()


if __name__ == "__main__":
    main()
