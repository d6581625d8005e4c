"""The FP8 attention kernels that fp8.py compares, behind one interface."""

import ctypes
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

E4M3 = torch.float8_e4m3fn
LARGEST_E4M3 = 448


@dataclass
class Coded:
    """Codes of (batch, seq, heads, dim), with one descale for each tensor. q may be bf16."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    descales: torch.Tensor
    causal: bool = False
    page_tokens: int = 0

    @staticmethod
    def of(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, keeps_q: bool = False) -> "Coded":
        descales = torch.stack([x.abs().max().float() / LARGEST_E4M3 for x in (q, k, v)])
        codes = [(x.float() / each).to(E4M3) for x, each in zip((q, k, v), descales, strict=True)]
        if keeps_q:
            codes[0], descales[0] = q.bfloat16(), 1
        return Coded(codes[0], codes[1], codes[2], descales)


# A call to be timed, and what turns its result into real values.
Call = tuple[Callable[[], torch.Tensor], float]
Kernel = Callable[[Coded], Call]


class Job(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.c_void_p * 5),
        ("q_shape", ctypes.c_int64 * 4),
        ("k_shape", ctypes.c_int64 * 4),
        ("value_dim", ctypes.c_int64),
        ("key_lengths", ctypes.c_void_p),
        ("page_table", ctypes.c_void_p),
        ("page_columns", ctypes.c_int64),
        ("page_stride", ctypes.c_int64),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
        ("causal", ctypes.c_int64),
        ("q_is_e4m3", ctypes.c_int64),
    )


def ours(path: Path) -> Kernel:
    library = ctypes.CDLL(str(path.resolve()))
    library.fp8_workspace_bytes.restype = ctypes.c_size_t

    def prepare(problem: Coded) -> Call:
        kept: list[torch.Tensor] = []

        def keep(tensor: torch.Tensor) -> int:
            kept.append(tensor.cuda())
            return int(kept[-1].data_ptr())

        q, k, v = problem.q, problem.k.view(torch.uint8), problem.v.view(torch.uint8)
        job = Job(causal=problem.causal, q_is_e4m3=q.dtype == E4M3, value_dim=v.shape[3])
        if tokens := problem.page_tokens:
            job.key_lengths = keep(torch.full(k.shape[:1], k.shape[1], dtype=torch.int32))
            job.page_columns = k.shape[1] // tokens
            order = torch.randperm(k.shape[0] * job.page_columns, device="cuda")
            job.page_table = keep(order.argsort().int())
            k, v = (cache.view(-1, tokens, *cache.shape[2:])[order] for cache in (k, v))
        out = torch.empty((*q.shape[:3], v.shape[3]), dtype=torch.bfloat16, device="cuda")
        job.tensors[:] = [keep(tensor) for tensor in (q, k, v, out, problem.descales)]
        job.q_shape[:], job.k_shape[:] = q.shape, k.shape
        job.workspace_bytes = library.fp8_workspace_bytes(ctypes.byref(job))
        job.workspace = keep(torch.empty(job.workspace_bytes, dtype=torch.uint8))

        def call(_owned: list[torch.Tensor] = kept) -> torch.Tensor:
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            if library.run_fp8_job(ctypes.byref(job), stream) != 0:
                raise RuntimeError("fmha::fp8::forward failed")
            return out

        return call, 1

    return prepare


def flash_attention_3(module: str) -> Kernel:
    attend = importlib.import_module(module).flash_attn_func

    def prepare(p: Coded) -> Call:
        shape = (p.k.shape[0], p.k.shape[2])
        descales = {
            f"{name}_descale": each.expand(shape).contiguous()
            for name, each in zip("qkv", p.descales, strict=True)
        }
        return lambda: attend(p.q, p.k, p.v, causal=p.causal, **descales), 1

    return prepare


def cudnn_frontend() -> Kernel:
    """On Hopper its output is e4m3 too. That gets the best scale, which a first call finds."""
    cudnn = importlib.import_module("cudnn")
    handle = cudnn.create_handle()
    kinds = cudnn.data_type

    def prepare(p: Coded) -> Call:
        graph = cudnn.pygraph(
            io_data_type=kinds.FP8_E4M3,
            intermediate_data_type=kinds.FLOAT,
            compute_data_type=kinds.FLOAT,
            handle=handle,
        )
        scale_p = 256.0
        scales = torch.tensor([*p.descales.tolist(), 1 / scale_p, scale_p, 1, 0, 0], device="cuda")
        scalars = [each.view(1, 1, 1, 1) for each in scales]
        out = torch.empty((*p.q.shape[:3], p.v.shape[3]), dtype=E4M3, device="cuda")
        inputs = [x.transpose(1, 2) for x in (p.q, p.k, p.v)] + scalars[:6]
        given = [
            graph.tensor(x.shape, x.stride(), kinds.FP8_E4M3 if x.dtype == E4M3 else kinds.FLOAT)
            for x in inputs
        ]
        result, _, *maxima = graph.sdpa_fp8(
            *given,
            generate_stats=False,
            attn_scale=p.q.shape[3] ** -0.5,
            use_causal_mask=p.causal,
        )
        outputs = dict(zip([result, *maxima], [out.transpose(1, 2), *scalars[6:]], strict=True))
        for symbol, x in outputs.items():
            symbol.set_output(True).set_dim(x.shape).set_stride(x.stride())
            symbol.set_data_type(kinds.FP8_E4M3 if x.dtype == E4M3 else kinds.FLOAT)
        graph.build([cudnn.heur_mode.A])
        workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device="cuda")
        tensors = dict(zip(given, inputs, strict=True)) | outputs

        def call() -> torch.Tensor:
            cudnn.set_stream(handle, torch.cuda.current_stream().cuda_stream)
            graph.execute(tensors, workspace, handle=handle)
            return out

        call()
        scales[5] = LARGEST_E4M3 / scales[7]
        return call, 1 / float(scales[5])

    return prepare
