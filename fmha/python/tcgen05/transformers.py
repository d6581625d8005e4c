"""tcgen05.fmha as an attention implementation of Hugging Face Transformers 5."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from tcgen05 import fmha

__all__ = ["register"]

_Window = tuple[int | None, int | None]
_MaskFunction = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

# What some models pass, and would change the result.
_UNSERVED = ("position_bias", "head_mask", "cu_seq_lens_q", "cache")


def register(name: str = "tcgen05") -> str:
    """Makes `name` a value for `attn_implementation`, and returns it."""
    AttentionInterface.register(name, _attend)
    AttentionMaskInterface.register(name, _make_mask)
    return name


@dataclass(frozen=True)
class _Mask:
    """A band, within a run of keys for each batch entry. No matrix is ever built."""

    window: _Window
    starts: Tensor | None = None
    lengths: Tensor | None = None
    ndim: ClassVar[int] = 4  # Transformers takes a mask of two axes for padding.


def _can_read_on_host(tensor: Tensor) -> bool:
    return not torch.compiler.is_compiling() and not (
        tensor.is_cuda and torch.cuda.is_current_stream_capturing()
    )


def _require(holds: Tensor, message: str) -> None:
    if not _can_read_on_host(holds):
        torch._assert_async(holds.all(), message)
    elif not holds.all():
        raise NotImplementedError(message)


def _require_band(
    function: _MaskFunction, window: _Window, queries: Tensor, keys: range, batch: int
) -> None:
    """Asks a mask function about the keys on both sides of each end of each query's band."""
    left, right = window
    first = queries - left if left is not None else torch.full_like(queries, keys.start)
    last = queries + right if right is not None else torch.full_like(queries, keys.stop)
    first, last = first[:, None], last[:, None]
    probes = torch.cat([first - 1, first, last, last + 1], 1).clamp(keys.start, keys.stop - 1)
    entries = torch.arange(batch, device=queries.device)[:, None, None]
    answers = function(entries, torch.zeros_like(entries), queries[:, None], probes)
    _require(
        answers == ((probes >= first) & (probes <= last)),
        "tcgen05 serves causal, bidirectional and sliding masks; no chunks or packed position_ids",
    )


def _make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor,
    kv_offset: int,
    mask_function: _MaskFunction,
    attention_mask: Tensor | _Mask | None,
    device: torch.device,
    local_size: int | None = None,
    use_vmap: bool = False,
    **hints: object,
) -> _Mask:
    if isinstance(attention_mask, _Mask):  # generate() has made it ahead, for a static cache.
        return attention_mask
    if use_vmap:
        raise NotImplementedError("tcgen05 serves no or_mask_function or and_mask_function")
    causal = "allow_is_bidirectional_skip" not in hints
    window = (local_size and local_size - 1, 0) if causal else (local_size, local_size)
    queries = torch.arange(q_length, device=device) + q_offset
    _require_band(
        mask_function, window, queries, range(kv_offset, kv_offset + kv_length), batch_size
    )

    # A band is aligned to the last key, so that must be the last query's own.
    is_aligned = window != (None, None)
    end = q_offset + q_length - kv_offset if is_aligned else kv_length
    keys = torch.arange(kv_length, device=device)
    used = (keys < end).expand(batch_size, kv_length)
    if attention_mask is not None:
        padding = attention_mask[:, kv_offset : kv_offset + kv_length]
        used = used & torch.nn.functional.pad(padding, (0, kv_length - padding.shape[1]))
    if _can_read_on_host(used) and used.all():
        return _Mask(window)

    starts, counts = (used.cumsum(1) == 0).sum(1), used.sum(1)
    _require(
        used == ((keys >= starts[:, None]) & (keys < (starts + counts)[:, None])),
        "tcgen05 serves padding only at the ends of a sequence; pad on the left to generate",
    )
    # Under a causal mask, only padding sees the padding on its right.
    lengths = (end - starts).clamp(min=0) if is_aligned else counts
    if is_aligned and not causal:
        _require(lengths == counts, "under a two-sided window, tcgen05 serves only left padding")
    return _Mask(window, starts.int(), lengths.int())


def _tokens_per_entry(tensor: Tensor) -> int | None:
    """How many steps along `seq` lead from one batch entry to the next."""
    batch_stride, token_stride = tensor.stride()[:2]
    fits = token_stride > 0 and batch_stride % token_stride == 0
    return (
        batch_stride // token_stride
        if fits and batch_stride >= tensor.shape[1] * token_stride
        else None
    )


def _pack(k: Tensor, v: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Views padded keys and values as packed ones, with gaps, so that no cache is copied."""
    batch, seq = k.shape[:2]
    step = _tokens_per_entry(k)
    if step is None or step != _tokens_per_entry(v):
        k, v, step = k.flatten(0, 1)[None], v.flatten(0, 1)[None], seq
    tokens = (batch - 1) * step + seq
    k, v = (x.as_strided((tokens, *x.shape[2:]), x.stride()[1:]) for x in (k, v))
    firsts = torch.arange(batch, dtype=torch.int32, device=starts.device) * step + starts
    return k, v, torch.nn.functional.pad(firsts, (0, 1), value=tokens)


def _default_mask(module: object, arguments: dict[str, Any]) -> _Mask:
    causal, size = arguments.get("is_causal"), arguments.get("sliding_window")
    if causal is None:
        causal = getattr(module, "is_causal", True)
    reach = None if size is None else size - 1
    return _Mask((reach, 0 if causal else reach))


def _attend(
    module: object,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | _Mask | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **arguments: Any,
) -> tuple[Tensor, None]:
    for name in _UNSERVED:
        if arguments.get(name) is not None:
            raise NotImplementedError(f"tcgen05 serves no {name}")
    if arguments.get("output_attentions"):
        raise NotImplementedError("tcgen05 keeps no attention weights to output")
    mask = _default_mask(module, arguments) if attention_mask is None else attention_mask
    if not isinstance(mask, _Mask):
        raise NotImplementedError("tcgen05 takes an attention_mask of (batch, seq), and no other")

    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    options: fmha.Options = {
        "window": mask.window,
        "scale": scaling,
        "softcap": softcap,
        "sinks": None if s_aux is None else s_aux.float(),
        "dropout": dropout,
    }
    if mask.starts is None or mask.lengths is None:
        return fmha.attention(q, k, v, **options).out, None
    k, v, offsets = _pack(k, v, mask.starts.to(q.device))
    lengths = mask.lengths.to(q.device)
    return fmha.packed_attention(q, k, v, None, offsets, key_lengths=lengths, **options).out, None
