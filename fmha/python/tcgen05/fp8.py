"""Attention on FP8 tensors, and their quantisers, for inference.

The calls behave as those of tcgen05.fmha do: they do not synchronise, and they work under
torch.compile and in CUDA graphs.
"""

from typing import Any, Literal, NamedTuple, Unpack

import torch
from torch import Tensor

from tcgen05 import _arguments, _attention, _fp8_operators, _operators
from tcgen05._attention import Options, Result

__all__ = ["Codes", "append", "attention", "quantize"]

_DENSE = ("batch", "seq", "heads", "dim")
_PACKED = ("tokens", "heads", "dim")


class Codes(NamedTuple):
    """A real value is its code times its descale, and times its block's scale if it has one."""

    values: Tensor
    """float8_e4m3fn, float8_e5m2 or float4_e2m1fn_x2. q may also be bfloat16 or float16."""
    descale: Tensor | None = None
    """float32 that broadcasts to (sequences, KV heads), for q too. It is read on the device."""
    block_scales: Tensor | None = None
    """As quantize() gives them. They hold only for this shape, so do not slice `values`."""


def _descale(name: str, value: Any) -> Tensor | None:
    descale = _arguments.optional_tensor(name, value)
    if descale is not None and (descale.dtype != torch.float32 or descale.dim() > 2):
        raise ValueError(f"{name} must be torch.float32, and broadcast to (sequences, KV heads)")
    return descale


def _codes(name: str, given: Tensor | Codes, axes: tuple[str, ...]) -> Codes:
    """Its values get four axes."""
    values, descale, block_scales = given if isinstance(given, Codes) else Codes(given)
    _arguments.tensor(name, values, axes)
    return Codes(
        values[None] if axes is _PACKED else values,
        _descale(f"{name}.descale", descale),
        _arguments.optional_tensor(f"{name}.block_scales", block_scales),
    )


def quantize(
    x: Tensor,
    format: Literal["e4m3", "e5m2", "mxfp8", "nvfp4"] = "e4m3",
    *,
    heads: int = 1,
    descale: Tensor | None = None,
) -> Codes:
    """Rounds a tensor of (batch, seq, heads, dim) or (tokens, heads, dim) to codes.

    It finds a descale for each of `heads` groups of x's heads, by which the group's largest value
    gets the largest code. Give k's number of heads, also for q. With a `descale` it uses that
    instead, and a value beyond the codes' range gets the nearest code.
    """
    is_packed = _arguments.tensor("x", x).dim() == len(_PACKED)
    rows = x[None] if is_packed else _arguments.tensor("x", x, _DENSE)
    if format not in _fp8_operators.FORMATS:
        raise ValueError(f"format is {format!r} but must be {', '.join(_fp8_operators.FORMATS)}")
    if not isinstance(heads, int) or heads < 1:
        raise ValueError(f"heads is {heads!r} but must be a positive count")
    descale = _descale("descale", descale)
    is_plain = _operators.is_plain(rows, descale)
    run = _fp8_operators.run_quantize if is_plain else _fp8_operators.quantize
    values, found, block_scales = run(rows, format, descale, heads)
    return Codes(
        values[0] if is_packed else values,
        found if descale is None else descale,
        block_scales if _fp8_operators.FORMATS[format][1] else None,
    )


def attention(
    q: Tensor | Codes,
    k: Tensor | Codes,
    v: Tensor | Codes,
    *,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
    **options: Unpack[Options],
) -> Result:
    """Attention over tensors of (batch, seq, heads, dim). A bare tensor has a descale of 1.

    q of 16 bits takes k and v in either FP8 type, and q in e4m3 takes them in e4m3. The output has
    q's type, or bfloat16, unless `out_dtype` says otherwise. With offsets, those tensors are packed
    as in tcgen05.fmha.packed_attention(). With `page_table`, k and v are paged caches.
    """
    q = _codes("q", q, _DENSE if query_offsets is None else _PACKED)
    k = _codes("k", k, _DENSE if key_offsets is None else _PACKED)
    v = _codes("v", v, _DENSE if key_offsets is None else _PACKED)
    if v.block_scales is not None:
        raise ValueError("v has block scales, but must be quantised as 'e4m3'")
    given, _ = _attention.checked(options, query_offsets, key_offsets, key_lengths, page_table)
    out, faults = given.pop("out", None), given.pop("faults", None)
    if out is not None:
        rows = q.values if query_offsets is None else q.values[0]
        _arguments.out(out, rows, v.values, given.setdefault("out_dtype", out.dtype))

    arguments = (
        *(q.descale, k.descale, v.descale, q.block_scales, k.block_scales),
        *(q.values, k.values, v.values),
        *(given.get(name, off) for name, off in _operators.OPTIONS.items()),
    )
    if _operators.is_plain(*(x for x in arguments if isinstance(x, Tensor))):
        result, lse = _fp8_operators.run_attention(*arguments, faults=faults)
    elif faults is None:
        result, lse = _fp8_operators.attention(*arguments)
    else:
        raise NotImplementedError("tcgen05.fp8 takes faults only outside PyTorch's transforms")
    if query_offsets is not None:
        result, lse = result[0], lse[0]
    return Result(result if out is None else out.copy_(result), lse)


def append(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor | Codes,
    v_cache: Tensor | Codes,
    key_lengths: Tensor,
    page_table: Tensor | None = None,
) -> Tensor:
    """Rounds new tokens of (batch, seq, heads, dim) into caches, under the caches' descales.

    Returns the new lengths. A sequence that has no room gets -1, for which attention() gives NaN.
    """
    keys, values = _codes("k_cache", k_cache, _DENSE), _codes("v_cache", v_cache, _DENSE)
    if keys.block_scales is not None or values.block_scales is not None:
        raise ValueError("a cache has no block scales")
    arguments = (
        *(_arguments.tensor("k", k, _DENSE), _arguments.tensor("v", v, _DENSE)),
        *(keys.values, values.values, keys.descale, values.descale),
        _arguments.tensor("key_lengths", key_lengths),
        _arguments.optional_tensor("page_table", page_table),
    )
    run = _fp8_operators.run_append if _operators.is_plain(*arguments) else _fp8_operators.append
    return run(*arguments)
