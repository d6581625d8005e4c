"""Times the Python package beside stock PyTorch in one run, and prints Markdown tables.

Needs the package, PyTorch, Transformers and a GPU. Each of our results is checked against a peer's.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from peers import LAUNCHES_PER_SAMPLE, heading, random, row, seconds_per_launch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as stock

from tcgen05 import flash_attn, fmha

Call = Callable[[], Tensor]

SAMPLES = 7
# Two right results in bf16 differ by less than this.
ERROR_LIMIT = 1e-2
# Batch, queries, keys, heads, KV heads, dim, and whether it is causal.
SHORT_WORK = (
    (512, 32, 32, 12, 12, 64, False),
    (1024, 49, 49, 8, 8, 32, False),
    (128, 128, 128, 12, 12, 64, False),
    (64, 197, 197, 12, 12, 64, False),
    (64, 256, 256, 12, 12, 64, True),
    (128, 64, 64, 16, 16, 128, False),
    (64, 128, 128, 32, 8, 128, True),
    (32, 256, 256, 16, 16, 128, True),
    (8, 4096, 77, 10, 10, 64, False),
    (2, 4096, 77, 8, 8, 40, False),
    (4, 4096, 77, 16, 16, 128, False),
    (1, 1, 1024, 32, 8, 128, False),
    (1, 1, 2048, 32, 8, 128, False),
    (1, 1, 8192, 32, 8, 128, False),
    (512, 1, 200, 32, 8, 128, False),
    (512, 1, 200, 32, 8, 64, False),
    (1, 1, 8192, 8, 1, 128, False),
    (1, 1, 131072, 32, 8, 128, False),
    (8, 1, 32768, 32, 8, 128, False),
    (64, 1, 8192, 32, 8, 128, False),
    (256, 1, 1024, 32, 8, 128, False),
    (16, 1, 4096, 32, 32, 128, False),
    (16, 1, 8192, 32, 32, 64, False),
    (1, 1, 4096, 64, 4, 128, False),
    (1, 1, 4096, 8, 1, 128, False),
    (1, 1, 4096, 8, 4, 256, False),
    (200, 1, 500, 16, 16, 64, False),
    (128, 1, 1000, 16, 16, 64, False),
    (20, 1, 8192, 32, 8, 128, False),
    (1, 1, 16384, 8, 1, 128, False),
)


def require_agreement(results: dict[str, Tensor], limit: float = ERROR_LIMIT) -> None:
    ours = results["ours"].float()
    for name, theirs in results.items():
        if not (error := (ours - theirs).norm() / ours.norm()) < limit:
            raise RuntimeError(f"ours differs from {name} by {error:.1e}")


def microseconds(calls: dict[str, Call]) -> dict[str, float]:
    """The median of graphs' replays, in rotating order."""
    require_agreement({name: call() for name, call in calls.items()})
    graphs = {name: torch.cuda.CUDAGraph() for name in calls}
    for name, graph in graphs.items():
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            for _ in range(LAUNCHES_PER_SAMPLE):
                calls[name]()
            graph.capture_end()
        graph.replay()
    names = list(calls)
    taken: dict[str, list[float]] = {name: [] for name in names}
    seconds = 0.0
    for sample in range(SAMPLES):
        for name in names[sample % len(names) :] + names[: sample % len(names)]:
            # These graphs are short, so a rest of thrice the last one stays below the power limit.
            seconds = seconds_per_launch(graphs[name], 3 * seconds * LAUNCHES_PER_SAMPLE)
            taken[name].append(seconds * 1e6)
    return {name: statistics.median(x) for name, x in taken.items()}


def with_backend(backend: SDPBackend, *tensors: Tensor, **options: Any) -> Tensor:
    with sdpa_kernel(backend):
        return stock(*tensors, **options)


def heads_first(batch: int, seq: int, heads: int, dim: int) -> Tensor:
    return random(batch, seq, heads, dim).transpose(1, 2)


def compare(labels: tuple[object, ...], calls: dict[str, Call]) -> None:
    times = microseconds(calls)
    best = min(x for name, x in times.items() if name != "ours")
    row(*labels, *(f"{x:.1f}" for x in times.values()), f"{best / times['ours']:.2f}")


def short_work() -> None:
    axes = "batch", "queries x keys", "heads", "dim", "mask"
    heading("Short work, in us:", *axes, "ours", "cuDNN", "FA2", "best peer / ours")
    for batch, queries, keys, heads, kv_heads, dim, causal in SHORT_WORK:
        q = heads_first(batch, queries, heads, dim)
        k, v = (heads_first(batch, keys, kv_heads, dim) for _ in range(2))
        functions: dict[str, Callable[..., Tensor]] = {
            "ours": fmha.scaled_dot_product_attention,
            "cuDNN": functools.partial(with_backend, SDPBackend.CUDNN_ATTENTION),
            "FA2": functools.partial(with_backend, SDPBackend.FLASH_ATTENTION),
        }
        options = {"is_causal": causal, "enable_gqa": heads != kv_heads}
        compare(
            (
                batch,
                f"{queries} x {keys}",
                f"{heads} / {kv_heads}",
                dim,
                "causal" if causal else "",
            ),
            {name: functools.partial(f, q, k, v, **options) for name, f in functions.items()},
        )


def our_masked(q: Tensor, k: Tensor, v: Tensor, options: fmha.Options) -> Tensor:
    out, _ = fmha.attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), **options)
    return out.transpose(1, 2)


def masks() -> None:
    tokens, block = 16384, 128
    lengths = torch.tensor([300, 2800, 5000, 1560, 700, 90, 4000, 1934], device="cuda")
    document = torch.repeat_interleave(lengths)
    ends = lengths.cumsum(0)[document]
    ranges = torch.stack([ends - lengths[document], ends], -1).int()
    blocks = torch.rand(tokens // block, tokens // block, device="cuda") < 0.2
    blocks.fill_diagonal_(True)
    cases: dict[str, tuple[Callable[..., Tensor], fmha.Options]] = {
        "Causal documents": (
            lambda b, h, i, j: (document[i] == document[j]) & (j <= i),
            {"mask": "causal", "key_ranges": ranges},
        ),
        "A fifth of the blocks": (
            lambda b, h, i, j: blocks[i // block, j // block],
            {"block_mask": blocks},
        ),
    }
    flex = torch.compile(flex_attention, dynamic=False)
    heading("Masks over 16k tokens, in us:", "mask", "dim", "ours", "FlexAttention", "Flex / ours")
    for name, (function, options) in cases.items():
        block_mask = create_block_mask(function, None, None, tokens, tokens)
        for dim in (64, 128):
            q, k, v = (heads_first(1, tokens, 2048 // dim, dim) for _ in range(3))
            ours = functools.partial(our_masked, q, k, v, options)
            theirs = functools.partial(flex, q, k, v, block_mask=block_mask)
            compare((name, dim), {"ours": ours, "Flex": theirs})


def biases() -> None:
    batch, tokens = 4, 2048
    is_real = (
        torch.arange(tokens, device="cuda") < tokens - 300 * torch.arange(batch).cuda()[:, None]
    )
    padding = is_real[:, None, None]
    heading("attn_mask over 4 x 2k tokens, in us:", "mask", "dim", "ours", "stock", "stock / ours")
    for dim in (64, 128):
        q, k, v = (heads_first(batch, tokens, 2048 // dim, dim) for _ in range(3))
        for name, mask in {
            "Padding, bool": padding,
            "Causal and padding, bool": padding.expand(-1, -1, tokens, -1).tril(),
            "A bias for each head": random(1, 2048 // dim, tokens, tokens),
        }.items():
            functions = {"ours": fmha.scaled_dot_product_attention, "stock": stock}
            calls: dict[str, Call] = {
                x: functools.partial(f, q, k, v, mask) for x, f in functions.items()
            }
            compare((name, dim), calls)


def host_microseconds(call: Callable[[], object]) -> float:
    """The best mean over bursts that are too short to fill the driver's queue."""
    bursts = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(50):
            call()
        bursts.append((time.perf_counter() - start) / 50 * 1e6)
    return min(bursts)


def host_time() -> None:
    names = "stock", "our SDPA", "fmha.attention", "flash_attn_func", "overridden"
    heading("Host time for an eager call, in us:", "call", *names)
    for name, queries, keys in (("Prefill", 256, 256), ("Decode, split", 1, 4096)):
        tensors = [random(1, seq, 8, 128) for seq in (queries, keys, keys)]
        swapped = [x.transpose(1, 2) for x in tensors]
        calls = [
            *(functools.partial(f, *swapped) for f in (stock, fmha.scaled_dot_product_attention)),
            *(functools.partial(f, *tensors) for f in (fmha.attention, flash_attn.flash_attn_func)),
        ]
        rounds = []  # A virtual machine's speed drifts, so the calls take turns.
        for _ in range(20):
            rounds.append([host_microseconds(call) for call in calls])
            with fmha.override_sdpa():
                rounds[-1].append(host_microseconds(calls[0]))
        row(name, *(f"{min(x):.1f}" for x in zip(*rounds, strict=True)))


class DiffusionBlock(torch.nn.Module):  # type: ignore[misc]
    """Self-attention, cross-attention to a caption, and an MLP, as in PixArt."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = torch.nn.LayerNorm(width)
        self.maps = torch.nn.ModuleList(torch.nn.Linear(width, width) for _ in range(8))
        wide = torch.nn.Linear(width, 4 * width), torch.nn.GELU(), torch.nn.Linear(4 * width, width)
        self.mlp = torch.nn.Sequential(*wide)

    def forward(self, x: Tensor, caption: Tensor) -> Tensor:
        for is_cross in (False, True):
            *inputs, output = list(self.maps)[4 * is_cross : 4 * is_cross + 4]
            own = self.norm(x)
            sources = own, *[caption if is_cross else own] * 2
            qkv = (
                f(y).unflatten(2, (self.heads, -1)) for f, y in zip(inputs, sources, strict=True)
            )
            x = x + output(stock(*(y.transpose(1, 2) for y in qkv)).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm(x))


def models() -> dict[str, Call]:
    """With random weights, and half of their layers."""
    import transformers

    def build(kind: str, **sizes: int) -> Any:
        config = transformers.AutoConfig.for_model(kind, **sizes)
        return transformers.AutoModel.from_config(config, dtype=torch.bfloat16).eval()

    with torch.device("cuda"):
        llama = build("llama", num_hidden_layers=16, num_key_value_heads=8, intermediate_size=14336)
        sizes = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
        vit = build("vit", num_hidden_layers=12, **sizes)
        blocks = [DiffusionBlock(1152, 16).bfloat16() for _ in range(14)]
        prompt = torch.randint(1000, (1, 8192))
    images, latents, caption = random(64, 3, 224, 224), random(2, 4096, 1152), random(2, 120, 1152)
    cache = transformers.DynamicCache()
    llama(prompt[:, :2048], past_key_values=cache)

    def decode() -> Tensor:
        steps = [llama(token, past_key_values=cache)[0] for token in prompt[:, :8].split(1, 1)]
        cache.crop(-len(steps))
        return steps[-1]

    return {
        "Llama, prefill of 8k": lambda: llama(prompt, use_cache=False)[0],
        "Llama, 8 eager steps after 2k": decode,
        "ViT-L, 64 images": lambda: vit(images)[0],
        "Diffusion transformer, 2 x 4k": lambda: functools.reduce(
            lambda x, block: block(x, caption), blocks, latents
        ),
    }


def end_to_end() -> None:
    def timed(call: Call) -> tuple[float, Tensor]:
        time.sleep(0.1)
        start = time.perf_counter()
        result = call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3, result

    heading("End to end, in ms:", "model", "stock", "overridden", "stock / overridden")
    for name, call in models().items():
        stocks, ours = [], []
        for _ in range(SAMPLES):
            stocks.append(timed(call))
            with fmha.override_sdpa():
                ours.append(timed(call))
        # Each layer's rounding moves the next one's inputs.
        require_agreement({"ours": ours[0][1], "stock": stocks[0][1]}, limit=0.1)
        before, after = (statistics.median(x for x, _ in runs[1:]) for runs in (stocks, ours))
        row(name, f"{before:.1f}", f"{after:.1f}", f"{before / after:.2f}")


def main() -> None:
    tables = {x.__name__: x for x in (short_work, masks, biases, host_time, end_to_end)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(tables), default=list(tables))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "drop_in.py needs a GPU\n")
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}; {versions}")
    with torch.no_grad():
        for name in options.only:
            tables[name]()


if __name__ == "__main__":
    main()
