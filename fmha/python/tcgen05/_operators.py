"""The operators under torch.ops.tcgen05.

They check what the C++ library cannot know: each tensor's device, type and size. Each tells
PyTorch's transforms how to trace it and map it, and that it has no derivative.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tcgen05 import _native

_Results = tuple[Tensor, Tensor]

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


def _results(rows: Tensor, dim: int, dtype: torch.dtype | None) -> _Results:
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
    mask: str,
    left: int | None,
    right: int | None,
    scale: float | None,
    softcap: float | None,
    sinks: Tensor | None,
    splits: int | None,
    batch_invariant: bool,
    faults: Tensor | None = None,
) -> _Results:
    device = _require_gpu("q", q)
    views = _view("q", q, device), _view("k", k, device), _view("v", v, device)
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
            # The workspace may be freed at once: PyTorch reuses it only later on the same stream.
            allocate=lambda size: q.new_empty(size, dtype=torch.uint8),
            stream=torch.cuda.current_stream(device).cuda_stream,
        )
    return out, lse


def _merge(outs: list[Tensor], lses: list[Tensor], out_dtype: torch.dtype | None) -> _Results:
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


def empty_attention(
    q: Tensor, k: Tensor, v: Tensor, out_dtype: torch.dtype | None, *options: object
) -> _Results:
    return _results(q, v.shape[3], out_dtype)


def _empty_merge(outs: list[Tensor], lses: list[Tensor], out_dtype: torch.dtype | None) -> _Results:
    return _results(outs[0], outs[0].shape[3], out_dtype)


def _tensors(arguments: tuple[Any, ...]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list):
            yield from argument


def _refuse_derivatives(arguments: tuple[Any, ...]) -> None:
    for tensor in _tensors(arguments):
        if tensor.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(
                "tcgen05.fmha computes no gradients, but an input requires them; "
                "call it under torch.no_grad() or torch.inference_mode()"
            )
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(
                "tcgen05.fmha computes no forward-mode derivatives, but an input has a tangent"
            )


def _select(argument: Any, axis: Any, index: int) -> Any:
    if isinstance(argument, list):
        return [_select(*pair, index) for pair in zip(argument, axis, strict=True)]
    return argument if axis is None else argument.select(axis, index)


_LIBRARY = torch.library.Library("tcgen05", "DEF")


def define(
    name: str, parameters: str, run: Callable[..., _Results], empty: Callable[..., _Results]
) -> Any:
    """Does the work of torch.library.custom_op, which would silently drop a forward tangent."""
    schema = f"{name}({parameters}) -> (Tensor, Tensor)"
    _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
    operator = getattr(torch.ops.tcgen05, name).default

    def autograd(keys: Any, *arguments: Any) -> Any:
        _refuse_derivatives(arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def fake(*arguments: Any) -> _Results:
        # One meta tensor among real ones leads here too, and must not get uninitialised results.
        devices = sorted({str(tensor.device) for tensor in _tensors(arguments)})
        if len(devices) > 1:
            raise ValueError(f"the tensors are on {' and '.join(devices)} but must share a device")
        return empty(*arguments)

    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[_Results, tuple[int, int]]:
        calls = [
            operator(*(_select(*pair, index) for pair in zip(arguments, axes, strict=True)))
            for index in range(info.batch_size)
        ]
        return (torch.stack([x for x, _ in calls]), torch.stack([x for _, x in calls])), (0, 0)

    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    _LIBRARY.impl(name, autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)
    return operator


_ATTENTION = (
    "Tensor q, Tensor k, Tensor v, ScalarType? out_dtype, Tensor? query_offsets, "
    "Tensor? key_offsets, Tensor? key_lengths, Tensor? page_table, str mask, SymInt? left, "
    "SymInt? right, float? scale, float? softcap, Tensor? sinks, SymInt? splits, "
    "bool batch_invariant"
)

attention = define("attention", _ATTENTION, _attention, empty_attention)
# This one stands apart because several transforms refuse any operator that may write to an input.
attention_with_faults = define(
    "attention_with_faults", f"{_ATTENTION}, Tensor(a!) faults", _attention, empty_attention
)
merge = define("merge", "Tensor[] outs, Tensor[] lses, ScalarType? out_dtype", _merge, _empty_merge)
