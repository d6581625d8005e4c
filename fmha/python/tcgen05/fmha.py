"""Flash attention on PyTorch's CUDA tensors, for inference on Hopper and Blackwell.

A call runs on its tensors' device and that device's current stream. It copies no input and does not
synchronise, and works under torch.compile and in CUDA graphs. Any strides that are multiples of 16
bytes serve, so give heads-first tensors as `q.transpose(1, 2)`. A bad argument raises ValueError.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("tcgen05.fmha needs PyTorch: pip install torch")
    raise
from torch import Tensor

from tcgen05 import _operators

__all__ = ["Options", "Result", "attention", "merge", "packed_attention", "paged_attention"]


class Result(NamedTuple):
    """A query that sees no key gets zeros, and an LSE of minus infinity."""

    out: Tensor
    """With q's axes and v's dim, and contiguous."""
    lse: Tensor
    """Each row's natural log-sum-exp in float32: (batch, heads, seq), or (heads, tokens)."""


class Options(TypedDict, total=False):
    """The keywords that all three kinds of attention take."""

    mask: Literal["none", "causal", "causal_top_left"]
    """With "causal", a sequence's last query owns its last key."""
    window: tuple[int | None, int | None]
    """How many earlier and later keys a query sees besides its own; None is all."""
    scale: float | None
    """Multiplies Q K^T. The default is 1 / sqrt(dim)."""
    softcap: float | None
    """Turns each scaled score s into softcap * tanh(s / softcap)."""
    sinks: Tensor | None
    """A float32 logit for each head, which joins each row's softmax but has no value."""
    out_dtype: torch.dtype | None
    """torch.float32, or by default q's."""
    splits: int | None
    """Into how many parts the keys are split among SMs. By default, as many as keep them busy."""
    batch_invariant: bool
    """Makes a row's bits independent of the batch, of paging, and of prefill or decode."""
    faults: Tensor | None
    """One int32, in which a bad offset, length or page sets a bit of C++'s fmha::Fault."""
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
    return _attend(q, k_cache, v_cache, options, query_offsets, None, key_lengths, page_table)


def merge(
    parts: Sequence[tuple[Tensor, Tensor]], *, out_dtype: torch.dtype | None = None
) -> Result:
    """Joins 1 to 64 results over different keys into the result over all of them.

    Parts in float32 lose least. Give `sinks` to only one of them. `out_dtype` is by default the
    first part's.
    """
    if len(parts) == 0:
        raise ValueError("merge needs at least one part")
    outs, lses = [out for out, _ in parts], [lse for _, lse in parts]
    _refuse_gradients(*outs, *lses)
    if outs[0].dim() != len(_PACKED):
        _require_axes(_DENSE, out=outs[0])
        return Result(*_operators.merge(outs, lses, out_dtype))
    out, lse = _operators.merge([x[None] for x in outs], [x[None] for x in lses], out_dtype)
    return Result(out[0], lse[0])


def _require_axes(axes: tuple[str, ...], **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.dim() != len(axes):
            raise ValueError(f"{name} has {tensor.dim()} axes but must be ({', '.join(axes)})")


def _refuse_gradients(*tensors: Tensor | None) -> None:
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors):
        raise NotImplementedError(
            "tcgen05.fmha computes no gradients, but an input requires them; "
            "call it under torch.no_grad() or torch.inference_mode()"
        )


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
    if options.get("dropout", 0) != 0:
        raise NotImplementedError("tcgen05.fmha is for inference, and has no dropout")
    _refuse_gradients(q, k, v, options.get("sinks"))
    left, right = options.get("window", (None, None))
    out, lse = _operators.attention(
        q if query_offsets is None else q[None],
        k,
        v,
        options.get("out_dtype"),
        query_offsets,
        key_offsets,
        key_lengths,
        page_table,
        options.get("faults"),
        options.get("mask", "none"),
        left,
        right,
        options.get("scale"),
        options.get("softcap"),
        options.get("sinks"),
        options.get("splits"),
        options.get("batch_invariant", False),
    )
    return Result(out, lse) if query_offsets is None else Result(out[0], lse[0])
