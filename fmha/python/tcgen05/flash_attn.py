"""FlashAttention-2's Python functions on our kernels: `from tcgen05 import flash_attn`.

They take its arguments, with any head dim up to 512 and any strides. Gradients and dropout serve
dims up to 256. A query that sees no key gets an LSE of minus infinity, as in FlashAttention-3.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tcgen05 import _arguments, _attention, _cache, _operators, _strides, fmha

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]

_MAX_SPLITS = 128


def _integer(value: Any) -> int:
    """A compiler's symbolic int stays one."""
    return value if isinstance(value, int) else operator.index(value)


def _options(
    scale: float | None,
    causal: bool,
    window_size: Sequence[int],
    softcap: float,
    alibi_slopes: Tensor | None,
    dropout: float = 0.0,
) -> dict[str, Any]:
    """Leaves out those that are off, which then cost the host nothing."""
    left, right = window_size
    options: dict[str, Any] = {}
    if left >= 0 or right >= 0:
        options["window"] = tuple(max(_integer(x), -1) for x in (left, right))
    if causal:
        options["mask"] = "causal"
    if scale is not None:
        options["scale"] = scale
    if softcap:
        options["softcap"] = softcap
    if alibi_slopes is not None:
        options["alibi_slopes"] = alibi_slopes
    if dropout:
        options["dropout"] = dropout
    return options


def _result(out: Tensor, lse: Tensor, return_attn_probs: bool) -> Any:
    """FlashAttention's third result, its weights after dropout, is empty here."""
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, out: Tensor, *inputs: Tensor) -> Tensor:
        return out.view_as(out)

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> Any:
        raise NotImplementedError("tcgen05 computes no gradients through a paged cache")


def _attend_to_pages(q: Tensor, k: Tensor, v: Tensor, *arrays: Any, **options: Any) -> Any:
    """FlashAttention takes inputs that require gradients here, so only a backward pass fails."""
    if not _operators.needs_gradients(x for x in (q, k, v) if isinstance(x, Tensor)):
        return _strides.attend(fmha.paged_attention, q, k, v, *arrays, **options)
    with torch.no_grad():
        out, lse = _strides.attend(fmha.paged_attention, q, k, v, *arrays, **options)
    return _WithoutGradient.apply(out, q, k, v), lse


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention over tensors of (batch, seq, heads, dim). It is always deterministic."""
    options = _options(softmax_scale, causal, window_size, softcap, alibi_slopes, dropout_p)
    result = _attention.attend_at_once(q, k, v, options, return_attn_probs)
    out, lse = result or _strides.attend(fmha.attention, q, k, v, **options)
    return _result(out, lse, return_attn_probs)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """Attention over packed sequences. The kernels read the lengths, and need no maxima."""
    options = _options(softmax_scale, causal, window_size, softcap, alibi_slopes, dropout_p)
    _arguments.tensor("cu_seqlens_q", cu_seqlens_q, ("sequences + 1",))
    _arguments.tensor("cu_seqlens_k", cu_seqlens_k, ("sequences + 1",))
    if block_table is None:
        arrays = cu_seqlens_q, cu_seqlens_k
        out, lse = _strides.attend(fmha.packed_attention, q, k, v, *arrays, **options)
    else:
        arrays, options["query_offsets"] = (block_table, cu_seqlens_k.diff()), cu_seqlens_q
        out, lse = _attend_to_pages(q, k, v, *arrays, **options)
    return _result(out, lse, return_attn_probs)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes k and v into the cache at `cache_seqlens`, and attends to the longer sequences.

    The rotary embedding turns the new keys from that position on. It turns the queries likewise
    under a causal mask or a window, and otherwise all by that one position. A sequence that has no
    room for its new keys is left as it is, and its rows become NaN.
    """
    options = _options(softmax_scale, causal, window_size, softcap, alibi_slopes)
    batch = _arguments.tensor("q", q, ("batch", "seq", "heads", "dim")).shape[0]
    for name, cache in (("k_cache", k_cache), ("v_cache", v_cache)):
        _arguments.tensor(name, cache, ("batch or pages", "seq", "heads", "dim"))
    if (k is None) != (v is None) or (rotary_cos is None) != (rotary_sin is None):
        raise ValueError("k and v, and rotary_cos and rotary_sin, must each come together")
    if k is None and rotary_cos is not None:
        raise ValueError("rotary_cos needs new keys in k")
    if k is not None and cache_seqlens is None:
        raise ValueError("k needs cache_seqlens, which says where to write it")

    table = _arguments.optional_tensor("block_table", block_table)
    if cache_batch_idx is not None:
        if table is not None:
            raise ValueError("cache_batch_idx and block_table exclude each other")
        # Each entry of the cache is then one long page.
        table = _arguments.tensor("cache_batch_idx", cache_batch_idx, ("batch",))[:, None]
    elif table is None and k_cache.shape[0] > batch:
        k_cache, v_cache = k_cache[:batch], v_cache[:batch]
    if cache_seqlens is None and table is not None:
        cache_seqlens = table.shape[-1] * k_cache.shape[1]
    if isinstance(cache_seqlens, int):
        cache_seqlens = q.new_full((batch,), cache_seqlens, dtype=torch.int32)
    lengths = _arguments.optional_tensor("cache_seqlens", cache_seqlens)
    lengths = None if lengths is None else lengths.contiguous()

    if cache_leftpad is not None:
        starts = _arguments.tensor("cache_leftpad", cache_leftpad, ("batch",))[:, None, None]
        options["key_ranges"] = torch.nn.functional.pad(starts, (0, 1), value=2**31 - 1)
    if num_splits:
        options["splits"] = min(num_splits, _MAX_SPLITS)
    if k is not None and v is not None and lengths is not None:
        queries_advance = causal or "window" in options
        rotary = rotary_cos, rotary_sin, rotary_interleaved, queries_advance
        lengths, q = _cache.append(q, k, v, k_cache, v_cache, lengths, table, *rotary)

    inputs = q, k_cache, v_cache
    if table is None:
        out, lse = _strides.attend(fmha.attention, *inputs, key_lengths=lengths, **options)
    else:
        out, lse = _attend_to_pages(*inputs, table, lengths, **options)
    return (out, lse) if return_softmax_lse else out


def flash_attn_qkvpacked_func(qkv: Tensor, *options: Any, **keywords: Any) -> Any:
    """flash_attn_func() for one tensor of (batch, seq, 3, heads, dim)."""
    return flash_attn_func(*qkv.unbind(2), *options, **keywords)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **keywords: Any) -> Any:
    """flash_attn_func() for k and v in one tensor of (batch, seq, 2, heads, dim)."""
    return flash_attn_func(q, *kv.unbind(2), *options, **keywords)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *options: Any, **keywords: Any
) -> Any:
    """flash_attn_varlen_func() for one tensor of (tokens, 3, heads, dim)."""
    q, k, v = qkv.unbind(1)
    lengths = cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    return flash_attn_varlen_func(q, k, v, *lengths, *options, **keywords)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *options: Any, **keywords: Any) -> Any:
    """flash_attn_varlen_func() for k and v in one tensor of (tokens, 2, heads, dim)."""
    return flash_attn_varlen_func(q, *kv.unbind(1), *options, **keywords)
