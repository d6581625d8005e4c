"""Trains on a context that is split across ranks, by PyTorch's context parallelism.

torchrun --nproc-per-node 2 context_parallel.py
"""

import argparse
import copy
import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.experimental._attention import set_rotate_method
from torch.nn.attention import SDPBackend, activate_flash_attention_impl, sdpa_kernel

from tcgen05 import fmha

HEADS, DIM, STEPS = 2, 64, 3


def loss_of(layer: torch.nn.Linear, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    q, k, v = layer(x).bfloat16().unflatten(2, (3, HEADS, DIM)).permute(2, 0, 3, 1, 4).contiguous()
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return (out.transpose(1, 2).flatten(2).float() - target).square().sum()


def train(layer: torch.nn.Linear, data: list[torch.Tensor], mesh: DeviceMesh | None) -> None:
    optimiser = torch.optim.SGD(layer.parameters(), lr=1e-2 / data[0].shape[1])
    for _ in range(STEPS):
        optimiser.zero_grad()
        if mesh is None:
            torch.autograd.backward(loss_of(layer, *data))
        else:
            # Within this, each of the buffers holds only this rank's tokens.
            with context_parallel(mesh, buffers=data, buffer_seq_dims=[1, 1]):
                torch.autograd.backward(loss_of(layer, *data))
            dist.all_reduce(layer.weight.grad)
        optimiser.step()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens-per-rank", type=int, default=16384)
    share = parser.parse_args().tokens_per_rank
    gpus = torch.cuda.device_count()
    if gpus == 0:
        parser.error("this needs a Hopper or Blackwell GPU")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # NCCL needs a GPU for each rank.
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    mesh = DeviceMesh.from_group(dist.distributed_c10d._get_default_group(), "cuda")
    set_rotate_method("alltoall")  # A ring, in which no rank holds all the keys.
    activate_flash_attention_impl(fmha.register_flash_attention())

    torch.manual_seed(0)
    tokens = share * dist.get_world_size()
    data = [torch.randn(1, tokens, HEADS * DIM).cuda() for _ in range(2)]
    start = torch.nn.Linear(HEADS * DIM, 3 * HEADS * DIM, bias=False).cuda()
    together, alone = copy.deepcopy(start), copy.deepcopy(start)
    train(together, data, mesh)
    train(alone, data, None)

    error = (together.weight - alone.weight).norm() / (alone.weight - start.weight).norm()
    print(f"rank {dist.get_rank()}: over {tokens} tokens, the updates differ by {error:.1e}")
    dist.destroy_process_group()
    return 0 if error < 1e-2 else 1


if __name__ == "__main__":
    sys.exit(main())
