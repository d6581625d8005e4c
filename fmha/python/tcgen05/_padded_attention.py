"""Attention over a padded batch, whose keys and values stay where they are."""

import torch
from torch import Tensor

from tcgen05 import _arguments, _operators, fmha
from tcgen05._transformers_mask import VisibleKeys


def _tokens_per_entry(tensor: Tensor) -> int | None:
    """How many steps along `seq` lead from one batch entry to the next."""
    batch_stride, token_stride = tensor.stride()[:2]
    fits = token_stride > 0 and batch_stride % token_stride == 0
    return (
        batch_stride // token_stride
        if fits and batch_stride >= tensor.shape[1] * token_stride
        else None
    )


def _pack(k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, int]:
    """Views padded keys and values as packed ones with gaps, so that no cache is copied.

    Also returns how many tokens apart the batch entries start.
    """
    batch, seq = k.shape[:2]
    step = _tokens_per_entry(k)
    if step is None or step != _tokens_per_entry(v):
        return k.flatten(0, 1), v.flatten(0, 1), seq
    tokens = (batch - 1) * step + seq
    k, v = (x.as_strided((tokens, *x.shape[2:]), x.stride()[1:]) for x in (k, v))
    return k, v, step


def _run(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts: Tensor,
    lengths: Tensor,
    query_counts: Tensor | None,
    left: int | None,
    right: int | None,
    scale: float | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> tuple[Tensor, Tensor]:
    options: fmha.Options = {
        "window": (left, right),
        "scale": scale,
        "softcap": softcap,
        "sinks": sinks,
    }
    batch, queries = q.shape[:2]
    entries = torch.arange(batch, dtype=torch.int32, device=q.device)
    k, v, step = _pack(k, v)
    starts = entries * step + starts
    lengths = lengths.expand(batch).contiguous()

    def offsets(firsts: Tensor, tokens: int) -> Tensor:
        return torch.nn.functional.pad(firsts, (0, 1), value=tokens)

    if query_counts is None:
        key_offsets = offsets(starts, k.shape[0])
        out, lse = fmha.packed_attention(q, k, v, None, key_offsets, key_lengths=lengths, **options)
        return out, lse

    # Padding on the right would shift the window. So each batch entry becomes two sequences: its
    # queries up to the last key, and the padding after them, which gets no keys.
    def interleave(tokens: Tensor, padding: Tensor) -> Tensor:
        return torch.stack([tokens, padding], 1).flatten()

    firsts = entries * queries
    out, lse = fmha.packed_attention(
        q.flatten(0, 1),
        k,
        v,
        offsets(interleave(firsts, firsts + query_counts), batch * queries),
        offsets(interleave(starts, starts + lengths.clamp(min=0)), k.shape[0]),
        key_lengths=interleave(lengths, lengths.clamp(max=0)),
        **options,
    )
    lse = lse.unflatten(1, (batch, queries)).transpose(0, 1).contiguous()
    return out.unflatten(0, (batch, queries)), lse


# This is an operator so that _pack() sees the real strides. While torch.compile traces, it would
# see strides that the compiler may still change, and its view would then hold other elements.
_operator = _operators.define(
    "padded_attention",
    "Tensor q, Tensor k, Tensor v, Tensor starts, Tensor lengths, Tensor? query_counts, "
    "SymInt? left, SymInt? right, float? scale, float? softcap, Tensor? sinks",
    _run,
    lambda q, k, v, *_: _operators.empty_attention(q, k, v, None),
)


def attend_padded(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visible: VisibleKeys,
    scale: float | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    runs = visible.starts, visible.lengths, visible.query_counts
    out: Tensor = _operator(
        *(_arguments.autocast(x) for x in (q, k, v)),
        *(None if x is None else x.to(q.device) for x in runs),
        *visible.window,
        _arguments.number("scale", scale),
        _arguments.softcap(softcap),
        sinks,
    )[0]
    return out
