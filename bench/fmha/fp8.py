"""Times and checks fmha::fp8::forward beside its peers in one run, and prints the manual's tables.

Needs PyTorch and a Hopper GPU, and for the peers nvidia-cudnn-frontend and FlashAttention-3.
"""

import argparse
import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import fp8_kernels
import numpy
import peers
import torch
from bf16_kernels import OurCall, Problem, ours
from fp8_kernels import Call, Coded, Kernel
from peers import heading, random, row

ROOT = Path(__file__).resolve().parents[2]
CHECKED_ROWS = 256
# A peer that is further off than this is computing something else.
ERROR_LIMIT = 0.08
Tensors = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def exact(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    """In fp64, for (seq, heads, dim)."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
    if causal:
        scores.masked_fill_(torch.ones_like(scores).triu(len(k) - len(q) + 1) > 0, -torch.inf)
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)


def relative_error(got: torch.Tensor, expected: torch.Tensor) -> float:
    return float((got - expected).norm() / expected.norm())


def error_of(problem: Coded, call: Call, everywhere: bool = False) -> float:
    """Against fp64 on the same codes, in the last sequence: by default, in its last head's end."""
    rows, heads = (
        (slice(None),) * 2 if everywhere else (slice(-CHECKED_ROWS, None), slice(-1, None))
    )
    q, k, v = (
        x[-1, :, heads].double() * descale
        for x, descale in zip((problem.q, problem.k, problem.v), problem.descales, strict=True)
    )
    got = call[0]()[-1, rows, heads].double() * call[1]
    return relative_error(got, exact(q[rows], k, v, problem.causal))


def hard_cases(keys: int) -> Iterator[tuple[str, Tensors]]:
    def fresh() -> Tensors:
        return random(1, 256, 2, 128), random(1, keys, 2, 128), random(1, keys, 2, 128)

    q, k, v = fresh()
    yield "Normal", (q, k, v)
    yield "Logits of deviation 3", (3 * q, k, v)
    yield "V of mean 1", (q, k, v + 1)
    for name, key, lead in (("first", 0, 12), ("last", -1, 12), ("first", 0, 20)):
        q, k, v = fresh()
        q[..., 0], k[..., 0] = 8, 0
        k[:, key] = 0
        k[:, key, :, 0] = lead * 128**0.5 / 8
        v += 1
        v[:, key] = 0
        yield f"The {name} key leads by {lead}", (q, k, v)


def prefill_grid() -> Iterator[Problem]:
    for causal in (False, True):  # The shape for which cuDNN publishes its rate.
        k, v = (random(2, 8192, 8, 128) for _ in "kv")
        yield Problem(random(2, 8192, 64, 128), k, v, causal)
    for dim, causal, seq in itertools.product((128, 256), (False, True), (8, 16)):
        yield peers.prefill(dim, seq * 1024, causal)


def load(folder: Path) -> Tensors:
    q, k, v = (torch.from_numpy(numpy.load(folder / f"{x}.npy")).cuda() for x in "qkv")
    return q, k, v


def with_logits_of(folder: Path, plain: Problem) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Repeats a capture's heads and channels to the problem's shape, if it is long enough."""
    batch, seq, heads, dim = plain.q.shape
    q, k, _ = load(folder)
    if q.shape[1] < seq or dim % q.shape[3] != 0:
        return
    # Without the shuffle, a CTA would get the same few heads again and again.
    chosen = torch.randperm(batch * heads, generator=torch.Generator().manual_seed(0)) % q.shape[2]
    copies = dim // q.shape[3]
    q, k = (
        x[0, :seq, chosen.view(batch, heads)].transpose(0, 1).repeat(1, 1, 1, copies).bfloat16()
        for x in (q / copies**0.5, k)
    )
    yield q.contiguous(), k.contiguous()


@dataclasses.dataclass
class Run:
    kernels: dict[str, Kernel]  # Ours comes first.
    bf16: Callable[[Problem], OurCall]
    samples: int

    def seconds(self, calls: dict[str, Callable[[], torch.Tensor]]) -> dict[str, float]:
        """Each call's median. Their order rotates from sample to sample."""
        graphs = {name: torch.cuda.CUDAGraph() for name in calls}
        for name, call in calls.items():
            call()
            with torch.cuda.graph(graphs[name]):
                for _ in range(peers.LAUNCHES_PER_SAMPLE):
                    call()
            graphs[name].replay()
        names = list(calls)
        taken: dict[str, list[float]] = {name: [] for name in names}
        for sample, position in itertools.product(range(self.samples), range(len(names))):
            name = names[(sample + position) % len(names)]
            taken[name].append(peers.seconds_per_launch(graphs[name]))
        return {name: statistics.median(taken[name]) for name in names}

    def checked(self, problem: Coded, name: str = "ours") -> Callable[[], torch.Tensor]:
        call = self.kernels[name](problem)
        if not (error := error_of(problem, call)) < ERROR_LIMIT:
            raise RuntimeError(f"{name} is wrong at {problem.k.shape}: relative L2 {error:.1e}")
        return call[0]

    def prefill(self) -> None:
        columns = ("dim", "heads", "seq", "mask")
        heading("Prefill, in TFLOP/s:", *columns, *self.kernels, "bf16", "ours / best")
        for plain in prefill_grid():
            problem = dataclasses.replace(Coded.of(plain.q, plain.k, plain.v), causal=plain.causal)
            calls = {name: self.checked(problem, name) for name in self.kernels}
            seconds = self.seconds(calls | {"bf16": self.bf16(plain)})
            rates = [peers.flop_of(plain) / each / 1e12 for each in seconds.values()]
            lead = rates[0] / max(rates[1:-1], default=rates[0])
            _, seq, heads, dim = plain.q.shape
            shape = (dim, f"{heads}/{plain.k.shape[2]}", f"{seq // 1024}k")
            row(*shape, "causal" if plain.causal else "none", *rates, f"{lead:.2f}")

    def forms(self) -> None:
        names = ("e4m3", "e4m3, paged", "bf16 q, paged cache", "bf16, paged")
        heading("Causal prefill of 8k, in TFLOP/s:", "dim", *names)
        for dim in (64, 128, 256):
            plain = dataclasses.replace(peers.prefill(dim, 8192, True), page_tokens=16)
            problems = [
                dataclasses.replace(
                    Coded.of(plain.q, plain.k, plain.v, keeps_q), causal=True, page_tokens=tokens
                )
                for keeps_q, tokens in ((False, 0), (False, 16), (True, 16))
            ]
            calls: list[Callable[[], object]] = [*map(self.checked, problems), self.bf16(plain)]
            seconds = self.seconds(dict(zip(names, calls, strict=True)))
            row(dim, *(peers.flop_of(plain) / each / 1e12 for each in seconds.values()))

    def spreads(self, captures: list[Path]) -> None:
        """A key that dominates its block costs time, so ours depends on the data."""
        heading("Causal prefill of 8k at dim 128, in TFLOP/s:", "logits", *self.kernels, "bf16")
        plain = peers.prefill(128, 8192, True)
        sink_q, sink_k = plain.q.clone(), plain.k.clone()
        sink_q[..., 0], sink_k[..., 0] = 8, 0
        sink_k[:, 0, :, 0] = 12 * 128**0.5 / 8
        inputs = {f"Deviation {each}": (each * plain.q, plain.k) for each in (2, 3, 5)}
        inputs["The first key leads by 12"] = (sink_q, sink_k)
        inputs |= {
            folder.name: each for folder in captures for each in with_logits_of(folder, plain)
        }
        for name, (q, k) in inputs.items():
            problem = dataclasses.replace(Coded.of(q, k, plain.v), causal=True)
            calls = {each: self.checked(problem, each) for each in self.kernels}
            seconds = self.seconds(
                calls | {"bf16": self.bf16(dataclasses.replace(plain, q=q, k=k))}
            )
            row(name, *(peers.flop_of(plain) / each / 1e12 for each in seconds.values()))

    def decode(self) -> None:
        names = ("bf16", "FP8", "bf16, paged", "FP8, paged")
        heading("Decode, in microseconds:", "batch x keys", *names, "gain", "gain, paged")
        for batch, keys in ((1, 128), (8, 32), (64, 8), (256, 1)):
            plain = peers.decode(batch, keys * 1024)
            problem = Coded.of(plain.q, plain.k, plain.v, keeps_q=True)
            calls: list[Callable[[], torch.Tensor]] = []
            for tokens in (0, 16):
                calls.append(self.bf16(dataclasses.replace(plain, page_tokens=tokens)))
                calls.append(self.checked(dataclasses.replace(problem, page_tokens=tokens)))
            times = list(self.seconds(dict(zip(names, calls, strict=True))).values())
            gains = (f"{times[i] / times[i + 1]:.2f}" for i in (0, 2))
            row(f"{batch} x {keys}k", *(f"{each * 1e6:.1f}" for each in times), *gains)

    def errors(self, name: str, tensors: Tensors, causal: bool = False) -> None:
        problem = dataclasses.replace(Coded.of(*tensors), causal=causal)
        errors = [error_of(problem, kernel(problem), True) for kernel in self.kernels.values()]
        row(name, problem.k.shape[1], *(f"{100 * error:.2f}" for error in errors))

    def accuracy(self, captures: list[Path]) -> None:
        heading("Relative L2 error on the same codes, in %:", "input", "keys", *self.kernels)
        for keys in (1 << 10, 1 << 14, 1 << 18):
            for name, tensors in hard_cases(keys):
                self.errors(name, tensors)
        for folder in captures:
            self.errors(folder.name, load(folder), causal=True)


def main() -> None:
    tables = ("prefill", "forms", "spreads", "decode", "accuracy")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libfp8-for-peers.so")
    parser.add_argument("--bf16", type=Path, default=ROOT / "build/lib/libfmha-for-peers.so")
    parser.add_argument("--fa3", default="flash_attn_interface", help="FlashAttention-3's module")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument(
        "--captures",
        nargs="*",
        type=Path,
        default=[ROOT / "fmha/cli/gpt2-capture"],
        help="folders with a causal model's q.npy, k.npy and v.npy; see capture_layers.py",
    )
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "fp8.py needs a GPU\n")

    everyone = {"ours": fp8_kernels.ours(options.library)}
    if not options.alone:
        everyone["cuDNN"] = fp8_kernels.cudnn_frontend()
        everyone["FA3"] = fp8_kernels.flash_attention_3(options.fa3)
    run = Run(everyone, ours(options.bf16), options.samples)
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}; {versions}; the median of {options.samples} samples")
    printers = (
        run.prefill,
        run.forms,
        lambda: run.spreads(options.captures),
        run.decode,
        lambda: run.accuracy(options.captures),
    )
    for table in options.only:
        printers[tables.index(table)]()


if __name__ == "__main__":
    main()
