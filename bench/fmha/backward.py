"""Times the backward pass beside cuDNN's and FlashAttention-2's, and prints the manual's tables.

Needs the installed package, and a Hopper or Blackwell GPU. Each result is checked first.
"""

import argparse
import functools
import itertools
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import torch
from bf16_kernels import Problem
from peers import (
    LAUNCHES_PER_SAMPLE,
    PACKED_LENGTHS,
    flop_of,
    heading,
    prefill,
    random,
    row,
    seconds_per_launch,
)
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tcgen05 import fmha

Forward = Callable[[Problem], Tensor]
ERROR_LIMIT = 5e-3


def ours(problem: Problem, **options: Any) -> Tensor:
    q, k, v = problem.q, problem.k, problem.v
    mask: Literal["causal", "none"] = "causal" if problem.causal else "none"
    if not problem.lengths:
        return fmha.attention(q, k, v, mask=mask, **options).out
    offsets = torch.tensor([0, *itertools.accumulate(problem.lengths)], dtype=torch.int32).cuda()
    q, k, v = (x.squeeze(0) for x in (q, k, v))
    return fmha.packed_attention(q, k, v, offsets, offsets, mask=mask).out.unsqueeze(0)


def pytorchs(backend: SDPBackend) -> Forward:
    def forward(problem: Problem) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in (problem.q, problem.k, problem.v))
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=problem.causal, enable_gqa=q.shape[1] != k.shape[1]
            ).transpose(1, 2)

    return forward


PEERS = {"cuDNN": pytorchs(SDPBackend.CUDNN_ATTENTION), "FA2": pytorchs(SDPBackend.FLASH_ATTENTION)}


def check(name: str, problem: Problem, dout: Tensor, gradients: tuple[Tensor, ...]) -> None:
    """Compares the last KV head of the last sequence with fp32."""
    tail = slice(-problem.lengths[-1], None) if problem.lengths else slice(None)
    group = problem.q.shape[2] // problem.k.shape[2]

    def last(x: Tensor, heads: int) -> Tensor:
        return x.detach()[-1, tail, -heads:].transpose(0, 1).float()

    heads = group, 1, 1
    given = zip((problem.q, problem.k, problem.v), heads, strict=True)
    q, k, v = (last(*pair).requires_grad_() for pair in given)
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if problem.causal:
        scores = scores.masked_fill(
            torch.ones_like(scores[0], dtype=torch.bool).triu(1), -torch.inf
        )
    expected = torch.autograd.grad(scores.softmax(-1) @ v, (q, k, v), last(dout, group))
    for got, count, wanted in zip(gradients, heads, expected, strict=True):
        if not (error := (last(got, count) - wanted).norm() / wanted.norm()) < ERROR_LIMIT:
            raise RuntimeError(
                f"{name} is wrong at {problem.k.shape}: relative L2 error {error:.1e}"
            )


def capture(name: str, forward: Forward, problem: Problem) -> torch.cuda.CUDAGraph:
    """A backward pass runs on the stream of its forward pass, so both use that of the capture."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    dout = random(*problem.q.shape)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        q, k, v = (x.detach().requires_grad_() for x in (problem.q, problem.k, problem.v))
        out = forward(replace(problem, q=q, k=k, v=v))
        check(name, problem, dout, torch.autograd.grad(out, (q, k, v), dout, retain_graph=True))
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(LAUNCHES_PER_SAMPLE):
            torch.autograd.grad(out, (q, k, v), dout, retain_graph=True)
    graph.replay()  # The first replay also uploads the graph.
    graph.inputs = out, dout  # A graph does not keep its inputs alive.
    return graph


def rates(cases: dict[str, tuple[Forward, Problem]], samples: int) -> list[float]:
    """In TFLOP/s, counting 2.5 times the forward pass's. The cases' order rotates."""
    graphs = [capture(name, *case) for name, case in cases.items()]
    taken: list[list[float]] = [[] for _ in graphs]
    for sample, position in itertools.product(range(samples), range(len(graphs))):
        index = (sample + position) % len(graphs)
        taken[index].append(seconds_per_launch(graphs[index]))
    flop = (2.5 * flop_of(problem) for _, problem in cases.values())
    return [x / statistics.median(seconds) / 1e12 for x, seconds in zip(flop, taken, strict=True)]


def grid(samples: int, lengths: list[int]) -> None:
    heading("Backward, in TFLOP/s:", "dim", "seq", "mask", "ours", *PEERS, "ours / cuDNN")
    ratios = []
    for dim, causal, seq in itertools.product((64, 128, 256), (False, True), lengths):
        problem = prefill(dim, seq, causal)
        own = rates({name: (x, problem) for name, x in {"ours": ours, **PEERS}.items()}, samples)
        ratios.append(own[0] / own[1])
        row(dim, seq, "causal" if causal else "none", *own, f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}, worst {min(ratios):.3f}")


def forms(samples: int) -> None:
    names = ("packed", "4 heads to a KV head", "one KV head")
    heading("Against our dense rate at 4k:", "dim", "mask", "dense", *names)
    for dim, causal in itertools.product((64, 128, 256), (False, True)):
        dense = prefill(dim, 4096, causal)
        q, k, v = (x.flatten(0, 1)[None] for x in (dense.q, dense.k, dense.v))
        problems = [dense, Problem(q, k, v, causal, lengths=PACKED_LENGTHS)]
        for kv_heads in (q.shape[2] // 4, 1):
            k, v = (x[:, :, :kv_heads].contiguous() for x in (dense.k, dense.v))
            problems.append(replace(dense, k=k, v=v))
        cases = {name: (ours, x) for name, x in zip(("dense", *names), problems, strict=True)}
        first, *others = rates(dict(cases), samples)
        row(dim, "causal" if causal else "none", first, *(f"{x / first:.2f}" for x in others))


def options(samples: int) -> None:
    """Each is given a value that changes next to nothing, so that the same check holds."""
    problem = prefill(128, 4096, True)
    sinks = torch.full([problem.q.shape[2]], -20.0, device="cuda", requires_grad=True)
    cases: dict[str, dict[str, Any]] = {
        "none": {},
        "learnt sinks": {"sinks": sinks},
        "a soft cap": {"softcap": 1000.0},
        "dropout": {"dropout": 1e-9},
        "a dense bias": {"bias": random(1, 1, 4096, 4096) / 1000},
    }
    heading("With options, at dim 128, 4k, causal:", *cases)
    row(*rates({n: (functools.partial(ours, **x), problem) for n, x in cases.items()}, samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--lengths", type=int, nargs="+", default=[4096, 16384])
    given = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}")
    grid(given.samples, given.lengths)
    forms(given.samples)
    options(given.samples)


if __name__ == "__main__":
    main()
