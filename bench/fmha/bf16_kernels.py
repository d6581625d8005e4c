"""The attention kernels that peers.py times, behind one interface."""

import ctypes
import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass
class Problem:
    """bf16 tensors of (batch, seq, heads, dim). With `lengths`, several sequences are packed."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    causal: bool = False
    window: int = -1
    lengths: tuple[int, ...] = ()
    page_tokens: int = 0


# Prepares a problem, and returns the call to be timed.
Kernel = Callable[[Problem], Callable[[], torch.Tensor]]


class Job(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.c_void_p * 5),
        ("q_shape", ctypes.c_int64 * 4),
        ("k_shape", ctypes.c_int64 * 4),
        ("count", ctypes.c_int64),
        ("query_offsets", ctypes.c_void_p),
        ("key_offsets", ctypes.c_void_p),
        ("key_lengths", ctypes.c_void_p),
        ("page_table", ctypes.c_void_p),
        ("page_columns", ctypes.c_int64),
        ("page_stride", ctypes.c_int64),
        ("faults", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
        ("causal", ctypes.c_int64),
        ("window", ctypes.c_int64),
    )


class OurCall:
    """Owns all that its job points to."""

    def __init__(self, library: ctypes.CDLL, problem: Problem) -> None:
        self.library = library
        self.kept: list[torch.Tensor] = []
        self.job = job = Job(causal=problem.causal, window=problem.window)
        q, k, v = problem.q, problem.k, problem.v
        if problem.lengths:
            offsets = torch.tensor([0, *itertools.accumulate(problem.lengths)], dtype=torch.int32)
            job.count = len(problem.lengths)
            job.query_offsets = job.key_offsets = self.keep(offsets)
        if problem.page_tokens:
            job.key_lengths = self.keep(torch.full(k.shape[:1], k.shape[1], dtype=torch.int32))
            job.page_columns = k.shape[1] // problem.page_tokens
            order = torch.randperm(k.shape[0] * job.page_columns, device="cuda")
            job.page_table = self.keep(order.argsort().int())
            k, v = (cache.view(-1, problem.page_tokens, *k.shape[2:])[order] for cache in (k, v))
        self.out = torch.empty_like(q)
        lse = torch.empty(q.shape[:3], device="cuda")
        job.tensors[:] = [self.keep(tensor) for tensor in (q, k, v, self.out, lse)]
        job.q_shape[:], job.k_shape[:] = q.shape, k.shape
        job.workspace_bytes = library.job_workspace_bytes(ctypes.byref(job))
        job.workspace = self.keep(torch.empty(job.workspace_bytes, dtype=torch.uint8))

    def keep(self, tensor: torch.Tensor) -> int:
        self.kept.append(tensor.cuda())
        return int(self.kept[-1].data_ptr())

    def arguments(self) -> tuple[object, object]:
        return ctypes.byref(self.job), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

    def __call__(self) -> torch.Tensor:
        if self.library.run_job(*self.arguments()) != 0:
            raise RuntimeError("fmha::forward failed")
        return self.out

    def host_seconds(self) -> float:
        return float(self.library.host_seconds_per_job(*self.arguments()))


def ours(path: Path) -> Callable[[Problem], OurCall]:
    library = ctypes.CDLL(str(path.resolve()))
    library.job_workspace_bytes.restype = ctypes.c_size_t
    library.host_seconds_per_job.restype = ctypes.c_double
    return lambda problem: OurCall(library, problem)


def from_pytorch(backend: SDPBackend) -> Kernel:
    def run(problem: Problem) -> torch.Tensor:
        q, k, v = (tensor.transpose(1, 2) for tensor in (problem.q, problem.k, problem.v))
        with sdpa_kernel(backend):
            out = torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=problem.causal, enable_gqa=q.shape[1] != k.shape[1]
            )
        return out.transpose(1, 2)

    return lambda problem: lambda: run(problem)


def peers() -> dict[str, Kernel]:
    """They are given only dense problems without a window."""
    found = {
        "cuDNN": from_pytorch(SDPBackend.CUDNN_ATTENTION),
        "FA2": from_pytorch(SDPBackend.FLASH_ATTENTION),
    }
    try:
        fa3 = importlib.import_module("flash_attn_interface").flash_attn_func
    except ImportError:
        return found
    return found | {"FA3": lambda p: lambda: fa3(p.q, p.k, p.v, causal=p.causal, num_splits=0)}
