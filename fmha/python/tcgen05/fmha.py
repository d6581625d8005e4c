"""Flash attention on PyTorch's CUDA tensors, for inference on Hopper and Blackwell.

A call runs on its tensors' device and that device's current stream. It copies no input and does not
synchronise, and works under torch.compile and in CUDA graphs. Any strides that are multiples of 16
bytes serve, so give heads-first tensors as `q.transpose(1, 2)`. Under torch.autocast, q, k and v
are first cast to its type.

A bad argument raises ValueError. Offsets, lengths and pages are read on the device, so a bad one
cannot raise: it makes its sequence's rows NaN.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("tcgen05.fmha needs PyTorch: pip install torch")
    raise
from torch import Tensor

from tcgen05 import _arguments, _operators

__all__ = ["Options", "Result", "attention", "merge", "packed_attention", "paged_attention"]


class Result(NamedTuple):
    """A query that sees no key gets zeros, and an LSE of minus infinity."""

    out: Tensor
    """With q's axes and v's dim, and contiguous."""
    lse: Tensor
    """Each row's natural log-sum-exp in float32: (batch, heads, seq), or (heads, tokens)."""


class Options(TypedDict, total=False):
    """The keywords that all three kinds of attention take."""

    mask: Literal["none", "causal", "causal_top_left"] | None
    """The last query lines up with the last key; with "causal_top_left", the first ones do."""
    window: tuple[int | None, int | None] | None
    """How many keys a query sees before and after the one in line with it. None or -1 is all."""
    scale: float | None
    """Multiplies Q K^T. The default is 1 / sqrt(dim)."""
    softcap: float | None
    """Turns each scaled score s into softcap * tanh(s / softcap). None or 0 is no cap."""
    sinks: Tensor | None
    """A float32 logit for each head, which joins each row's softmax but has no value."""
    out_dtype: torch.dtype | None
    """torch.float32, or by default q's."""
    splits: int | None
    """Into how many parts the keys are split among SMs. None or 0 lets the library choose."""
    batch_invariant: bool
    """Makes a row's bits independent of the batch, of paging, and of prefill or decode."""
    faults: Tensor | None
    """One int32, in which a bad offset, length or page also sets a bit of C++'s fmha::Fault."""
    dropout: float
    """Must be 0."""


_OPTIONS = tuple(Options.__annotations__)
_DENSE = ("batch", "seq", "heads", "dim")
_PACKED = ("tokens", "heads", "dim")
_PAGED = ("pages", "tokens of a page", "heads", "dim")


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    key_lengths: Tensor | None = None,
    **options: Unpack[Options],
) -> Result:
    """Attention over tensors of (batch, seq, heads, dim), in bfloat16 or float16.

    k's and v's heads divide q's. `key_lengths`, an int32 for each batch entry, says how many of
    its first keys are in use.
    """
    _require_axes(_DENSE, q=q, k=k, v=v)
    return _attend(q, k, v, options, key_lengths=key_lengths)


def packed_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_offsets: Tensor | None,
    key_offsets: Tensor,
    *,
    key_lengths: Tensor | None = None,
    **options: Unpack[Options],
) -> Result:
    """Attention over sequences that lie end to end, in tensors of (tokens, heads, dim).

    Sequence i has the tokens from `offsets[i]` up to `offsets[i + 1]`, or with `key_lengths` only
    the first of those keys. These are int32, and are read on the device. Without `query_offsets`,
    q is (batch, seq, heads, dim), with a batch entry for each sequence.
    """
    _require_axes(_DENSE if query_offsets is None else _PACKED, q=q)
    _require_axes(_PACKED, k=k, v=v)
    _arguments.tensor("key_offsets", key_offsets)
    return _attend(q, k[None], v[None], options, query_offsets, key_offsets, key_lengths)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    page_table: Tensor,
    key_lengths: Tensor,
    *,
    query_offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Result:
    """Attention over caches of (pages, tokens of a page, heads, dim).

    A page has a multiple of 16 tokens. `page_table` has a row of pages for each sequence, and
    `key_lengths` its keys; both are int32. q is (batch, seq, heads, dim), or with `query_offsets`
    is packed as in packed_attention().
    """
    _require_axes(_DENSE if query_offsets is None else _PACKED, q=q)
    _require_axes(_PAGED, k_cache=k_cache, v_cache=v_cache)
    _arguments.tensor("page_table", page_table)
    _arguments.tensor("key_lengths", key_lengths)
    return _attend(q, k_cache, v_cache, options, query_offsets, None, key_lengths, page_table)


def merge(
    parts: Sequence[tuple[Tensor, Tensor]], *, out_dtype: torch.dtype | None = None
) -> Result:
    """Combines 1 to 64 results over different keys into the result over all of them.

    Parts in float32 lose least. Give `sinks` to only one of them. `out_dtype` is by default the
    first part's.
    """
    if not isinstance(parts, (list, tuple)) or len(parts) == 0:
        raise ValueError("parts must be a list of at least one pair (out, lse)")
    outs, lses = [], []
    for i, part in enumerate(parts):
        if not isinstance(part, (list, tuple)) or len(part) != 2:
            raise ValueError(f"parts[{i}] must be a pair (out, lse)")
        outs.append(_arguments.tensor(f"parts[{i}].out", part[0]))
        lses.append(_arguments.tensor(f"parts[{i}].lse", part[1]))
    out_dtype = _arguments.out_dtype(out_dtype)
    if outs[0].dim() != len(_PACKED):
        _require_axes(_DENSE, out=outs[0])
        return Result(*_operators.merge(outs, lses, out_dtype))
    out, lse = _operators.merge([x[None] for x in outs], [x[None] for x in lses], out_dtype)
    return Result(out[0], lse[0])


def _require_axes(axes: tuple[str, ...], **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        _arguments.tensor(name, tensor, axes)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    options: Options,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
) -> Result:
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"{name} is no option; the options are {', '.join(_OPTIONS)}")
    _arguments.refuse_dropout(options.get("dropout"))
    arguments = (
        _arguments.autocast(q if query_offsets is None else q[None]),
        _arguments.autocast(k),
        _arguments.autocast(v),
        _arguments.out_dtype(options.get("out_dtype")),
        _arguments.optional_tensor("query_offsets", query_offsets),
        key_offsets,
        _arguments.optional_tensor("key_lengths", key_lengths),
        page_table,
        _arguments.mask(options.get("mask")),
        *_arguments.window(options.get("window")),
        _arguments.number("scale", options.get("scale")),
        _arguments.softcap(options.get("softcap")),
        _arguments.optional_tensor("sinks", options.get("sinks")),
        _arguments.splits(options.get("splits")),
        _arguments.flag("batch_invariant", options.get("batch_invariant", False)),
    )
    faults = _arguments.optional_tensor("faults", options.get("faults"))
    if faults is None:
        out, lse = _operators.attention(*arguments)
    else:
        out, lse = _operators.attention_with_faults(*arguments, faults)
    return Result(out, lse) if query_offsets is None else Result(out[0], lse[0])
