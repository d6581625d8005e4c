"""Times fmha::forward beside cuDNN and FlashAttention-2 in one run, and prints a Markdown table.

Needs PyTorch and a Hopper or Blackwell GPU. The cases are bf16, with 16,384 tokens a batch and
heads x dim = 2048. Every result is checked against fp64 before it is timed.
"""

import argparse
import ctypes
import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS = 16384
WIDTH = 2048
LAUNCHES_PER_SAMPLE = 10
REST_SECONDS = (
    0.2  # A card that has reached its power limit is slower, which would favour the first.
)
ERROR_LIMIT = 5e-3

# Takes Q, K and V as (batch, seq, heads, dim), and whether the mask is causal.
Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, bool], torch.Tensor]


def ours(library: Path) -> Attention:
    attend = ctypes.CDLL(str(library.resolve())).attend

    def run(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
        out = torch.empty_like(q)
        lse = torch.empty(q.shape[0], q.shape[2], q.shape[1], device=q.device)
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (q, k, v, out, lse)]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if attend(*pointers, (ctypes.c_int64 * 4)(*q.shape), ctypes.c_bool(causal), stream) != 0:
            raise RuntimeError("fmha::forward failed")
        return out

    return run


def from_pytorch(backend: SDPBackend) -> Attention:
    def run(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
        with sdpa_kernel(backend):
            heads_first = (tensor.transpose(1, 2) for tensor in (q, k, v))
            out = torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal)
        return out.transpose(1, 2)

    return run


def last_head_in_fp64(inputs: list[torch.Tensor], causal: bool) -> torch.Tensor:
    q, k, v = (tensor[-1, :, -1].double() for tensor in inputs)
    scores = q @ k.T / q.shape[-1] ** 0.5
    if causal:
        scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v


def seconds_per_launch(graph: torch.cuda.CUDAGraph) -> float:
    time.sleep(REST_SECONDS)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / LAUNCHES_PER_SAMPLE


def measure(
    kernels: dict[str, Attention], dim: int, seq: int, causal: bool, samples: int
) -> dict[str, float]:
    """Returns each kernel's median TFLOP/s. Their order rotates from sample to sample."""
    shape = (TOKENS // seq, seq, WIDTH // dim, dim)
    q, k, v = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    expected = last_head_in_fp64([q, k, v], causal)
    graphs = {name: torch.cuda.CUDAGraph() for name in kernels}
    for name, kernel in kernels.items():
        error = (kernel(q, k, v, causal)[-1, :, -1] - expected).norm() / expected.norm()
        if not error < ERROR_LIMIT:
            raise RuntimeError(f"{name} is wrong at {shape}: relative L2 error {error:.1e}")
        with torch.cuda.graph(graphs[name]):
            for _ in range(LAUNCHES_PER_SAMPLE):
                kernel(q, k, v, causal)
        graphs[name].replay()  # The first replay also uploads the graph.

    names = list(kernels)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for sample, position in itertools.product(range(samples), range(len(names))):
        name = names[(sample + position) % len(names)]
        seconds[name].append(seconds_per_launch(graphs[name]))
    flop = (2 if causal else 4) * TOKENS * seq * WIDTH
    return {name: flop / statistics.median(seconds[name]) / 1e12 for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_library = Path(__file__).parents[2] / "build/lib/libfmha-for-peers.so"
    parser.add_argument("--library", type=Path, default=default_library)
    parser.add_argument("--samples", type=int, default=6)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "peers.py needs a GPU\n")
    kernels = {
        "ours": ours(options.library),
        "cuDNN": from_pytorch(SDPBackend.CUDNN_ATTENTION),
        "FA2": from_pytorch(SDPBackend.FLASH_ATTENTION),
    }

    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"TFLOP/s on {torch.cuda.get_device_name()}; {versions}\n")
    print(f"| dim | seq | mask | {' | '.join(kernels)} | ours / cuDNN |")
    print("|---" * (4 + len(kernels)) + "|")
    ratios = []
    for dim, causal, seq in itertools.product((64, 128, 256), (False, True), (1024, 4096, 16384)):
        rates = measure(kernels, dim, seq, causal, options.samples)
        ratios.append(rates["ours"] / rates["cuDNN"])
        cells = " | ".join(f"{rate:.0f}" for rate in rates.values())
        mask = "causal" if causal else "none"
        print(f"| {dim} | {seq // 1024}k | {mask} | {cells} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}, worst {min(ratios):.3f}")


if __name__ == "__main__":
    main()
