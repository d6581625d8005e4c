"""Splits a long context across ranks, and combines their attention with merge.

torchrun --nproc-per-node 2 split_context.py
"""

import argparse
import os
import sys

import torch
import torch.distributed as dist

from tcgen05 import fmha

QUERIES, HEADS, DIM = 16, 4, 128


def gather(tensor: torch.Tensor) -> list[torch.Tensor]:
    sent = tensor if dist.get_backend() == "nccl" else tensor.cpu()
    received = [torch.empty_like(sent) for _ in range(dist.get_world_size())]
    dist.all_gather(received, sent)
    return [part.to(tensor.device) for part in received]


def attend(q: torch.Tensor, my_k: torch.Tensor, my_v: torch.Tensor) -> torch.Tensor:
    """The queries are the context's last tokens, so only the last rank needs the mask."""
    is_last = dist.get_rank() == dist.get_world_size() - 1
    out, lse = fmha.attention(
        q, my_k, my_v, mask="causal" if is_last else "none", out_dtype=torch.float32
    )
    return fmha.merge(list(zip(gather(out), gather(lse), strict=True)), out_dtype=q.dtype).out


def error_against_fp64(out: torch.Tensor, *inputs: torch.Tensor) -> float:
    q, k, v = (x.double().transpose(1, 2) for x in inputs)
    visible = torch.ones(QUERIES, k.shape[2], dtype=torch.bool).tril(k.shape[2] - QUERIES)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, visible).transpose(1, 2)
    return float((out.cpu() - expected).norm() / expected.norm())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys-per-rank", type=int, default=16384)
    share = parser.parse_args().keys_per_rank
    if share < QUERIES:
        parser.error(f"the last rank must hold the keys of all {QUERIES} queries")

    gpus = torch.cuda.device_count()
    if gpus == 0:
        parser.error("this needs a Hopper or Blackwell GPU")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # NCCL needs a GPU for each rank.
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    rank, keys = dist.get_rank(), share * dist.get_world_size()

    torch.manual_seed(0)  # Each rank makes the same context, and puts only its share on its GPU.
    q, k, v = (torch.randn(1, seq, HEADS, DIM).bfloat16() for seq in (QUERIES, keys, keys))
    mine = slice(rank * share, (rank + 1) * share)
    out = attend(q.cuda(), k[:, mine].cuda(), v[:, mine].cuda())

    error = error_against_fp64(out, q, k, v)
    print(f"rank {rank}: relative error over {keys} keys is {error:.1e}")
    dist.destroy_process_group()
    return 0 if error < 5e-3 else 1


if __name__ == "__main__":
    sys.exit(main())
