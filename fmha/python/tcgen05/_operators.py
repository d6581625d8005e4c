"""The operators torch.ops.tcgen05.attention and torch.ops.tcgen05.merge.

They check what the C++ library cannot know: each tensor's device, type and size.
"""

import torch
from torch import Tensor

from tcgen05 import _native

_TYPES = {
    torch.bfloat16: _native.Type.bf16,
    torch.float16: _native.Type.fp16,
    torch.float32: _native.Type.fp32,
}


def _require_gpu(name: str, tensor: Tensor) -> torch.device:
    if not tensor.is_cuda:
        raise ValueError(f"{name} is on {tensor.device} but must be on a CUDA device")
    return tensor.device


def _require_rows(name: str, tensor: Tensor, device: torch.device, axes: int) -> None:
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device} but must be on {device}")
    if tensor.dim() != axes:
        raise ValueError(f"{name} has {tensor.dim()} axes but must have {axes}")
    if tensor.stride(-1) != 1 and tensor.shape[-1] > 1 and tensor.numel() != 0:
        raise ValueError(f"{name}'s last axis has the stride {tensor.stride(-1)} but must have 1")


def _view(name: str, tensor: Tensor, device: torch.device) -> "_native.View":
    _require_rows(name, tensor, device, 4)
    if tensor.dtype not in _TYPES:
        raise ValueError(f"{name} is {tensor.dtype} but must be torch.bfloat16 or torch.float16")
    return tensor.data_ptr(), _TYPES[tensor.dtype], tuple(tensor.shape), tensor.stride()[:3]


def _address(
    name: str, tensor: Tensor | None, device: torch.device, dtype: torch.dtype, *shape: int
) -> int:
    if tensor is None:
        return 0
    _require_rows(name, tensor, device, len(shape))
    if tensor.dtype != dtype:
        raise ValueError(f"{name} is {tensor.dtype} but must be {dtype}")
    if tensor.shape != shape:
        raise ValueError(f"{name} has the shape {tuple(tensor.shape)} but must have {shape}")
    return int(tensor.data_ptr())


def _pages(table: Tensor | None, device: torch.device, count: int) -> tuple[int, int, int]:
    if table is None:
        return 0, 0, 0
    columns = table.shape[-1] if table.dim() != 0 else 0
    address = _address("page_table", table, device, torch.int32, count, columns)
    if count != 0 and columns == 0:
        raise ValueError("page_table has no columns")
    if count > 1 and table.stride(0) < columns:
        raise ValueError("page_table's rows overlap; make it contiguous")
    return address, columns, table.stride(0) if count > 1 else 0


def _results(rows: Tensor, dim: int, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
    batch, seq, heads, _ = rows.shape
    return (
        rows.new_empty((batch, seq, heads, dim), dtype=dtype or rows.dtype),
        rows.new_empty((batch, heads, seq), dtype=torch.float32),
    )


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out_dtype: torch.dtype | None,
    query_offsets: Tensor | None,
    key_offsets: Tensor | None,
    key_lengths: Tensor | None,
    page_table: Tensor | None,
    faults: Tensor | None,
    mask: str,
    left: int | None,
    right: int | None,
    scale: float | None,
    softcap: float | None,
    sinks: Tensor | None,
    splits: int | None,
    batch_invariant: bool,
) -> tuple[Tensor, Tensor]:
    device = _require_gpu("q", q)
    views = _view("q", q, device), _view("k", k, device), _view("v", v, device)
    if mask not in _native.Mask.__members__:
        raise ValueError(f"mask is {mask!r} but must be one of {list(_native.Mask.__members__)}")
    count = q.shape[0] if query_offsets is None else max(query_offsets.numel() - 1, 0)
    out, lse = _results(q, v.shape[3], out_dtype)
    with torch.cuda.device(device):
        _native.forward(
            q=views[0],
            k=views[1],
            v=views[2],
            out=_view("out", out, device),
            lse=lse.data_ptr(),
            count=0 if query_offsets is None else count,
            query_offsets=_address("query_offsets", query_offsets, device, torch.int32, count + 1),
            key_offsets=_address("key_offsets", key_offsets, device, torch.int32, count + 1),
            key_lengths=_address("key_lengths", key_lengths, device, torch.int32, count),
            pages=_pages(page_table, device, count),
            faults=_address("faults", faults, device, torch.int32, 1),
            mask=_native.Mask[mask],
            left=left,
            right=right,
            scale=scale,
            softcap=softcap,
            sinks=_address("sinks", sinks, device, torch.float32, q.shape[2]),
            splits=splits,
            batch_invariant=batch_invariant,
            # PyTorch gives freed memory only to later work on the same stream.
            allocate=lambda size: q.new_empty(size, dtype=torch.uint8),
            stream=torch.cuda.current_stream(device).cuda_stream,
        )
    return out, lse


def _merge(
    outs: list[Tensor], lses: list[Tensor], out_dtype: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    device = _require_gpu("parts[0].out", outs[0])
    parts = []
    for i, (part, part_lse) in enumerate(zip(outs, lses, strict=True)):
        view = _view(f"parts[{i}].out", part, device)
        batch, seq, heads, _ = part.shape
        address = _address(f"parts[{i}].lse", part_lse, device, torch.float32, batch, heads, seq)
        if not part_lse.is_contiguous():
            raise ValueError(f"parts[{i}].lse must be contiguous")
        parts.append((view, address))
    out, lse = _results(outs[0], outs[0].shape[3], out_dtype)
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream(device).cuda_stream
        _native.merge(parts, _view("out", out, device), lse.data_ptr(), stream)
    return out, lse


attention = torch.library.custom_op("tcgen05::attention", _attention, mutates_args=["faults"])
attention.register_fake(lambda q, k, v, out_dtype, *_: _results(q, v.shape[3], out_dtype))

merge = torch.library.custom_op("tcgen05::merge", _merge, mutates_args=[])
merge.register_fake(lambda outs, lses, out_dtype: _results(outs[0], outs[0].shape[3], out_dtype))
