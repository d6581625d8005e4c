"""The library's own calls. tcgen05.fmha exports them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import torch
from torch import Tensor

from tcgen05 import _arguments, _gradients, _native, _operators  # noqa: F401 (for the derivatives)


class Result(NamedTuple):
    """A query that sees no key gets zeros, and an LSE of minus infinity."""

    out: Tensor
    """With q's axes and v's dim, and contiguous, or else the caller's `out`."""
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
    key_ranges: Tensor | None
    """int32 (batch, queries, 2): the first key that a query sees, and one past its last.

    This and the next four broadcast. If q is packed, it counts as a batch of 1 with all the tokens.
    Keys are counted within each sequence.
    """
    bias: Tensor | None
    """(batch, heads, queries, keys). A float is added after the cap, and False hides a key."""
    block_mask: Tensor | None
    """bool (batch, heads, blocks of queries, blocks of keys). A False block is skipped."""
    tree: Tensor | None
    """int32 (batch, queries, words). Bit j says whether a query sees its sequence's query j."""
    alibi_slopes: Tensor | None
    """float32 (sequences, heads). A score loses the slope times its distance from the diagonal."""
    block_size: tuple[int, int] | int
    """The queries and keys of block_mask's blocks: by default 128. Keys are a multiple of 32."""
    out: Tensor | None
    """Receives the output, and is returned. It has q's type, or is float32."""
    out_dtype: torch.dtype | None
    """torch.float32, or by default q's."""
    splits: int | None
    """Into how many parts the keys are split among SMs. None or 0 lets the library choose."""
    batch_invariant: bool
    """Makes a row's bits independent of the batch, of paging, and of prefill or decode."""
    faults: Tensor | None
    """One int32, in which a bad offset, length or page also sets a bit of C++'s fmha::Fault."""
    dropout: float
    """The odds that a weight is zeroed after the softmax. PyTorch's generator gives the seed."""


_OPTIONS = tuple(Options.__annotations__)
_USUAL_OPTIONS = frozenset({"mask", "scale"})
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
    result: Result | None = attend_at_once(q, k, v, options) if key_lengths is None else None
    if result is not None:
        return result
    _arguments.tensor("q", q, _DENSE)
    _arguments.tensor("k", k, _DENSE)
    _arguments.tensor("v", v, _DENSE)
    return _attend(q, k, v, options, None, None, key_lengths)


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

    Pages of a multiple of 16 tokens are fastest. `page_table` has a row of pages for each
    sequence, and `key_lengths` its keys; both are int32. q is (batch, seq, heads, dim), or with
    `query_offsets` is packed as in packed_attention().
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
        return Result(*_operators.call("merge", outs, lses, out_dtype))
    outs, lses = [x[None] for x in outs], [x[None] for x in lses]
    out, lse = _operators.call("merge", outs, lses, out_dtype)
    return Result(out[0], lse[0])


def _require_axes(axes: tuple[str, ...], **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        _arguments.tensor(name, tensor, axes)


# Each option's check. Its value goes to the operator under the same name, or else as a dict says.
_CHECKS: dict[str, Any] = {
    "mask": _arguments.mask,
    "window": lambda x: dict(zip(("left", "right"), _arguments.window(x), strict=True)),
    "scale": lambda x: _arguments.number("scale", x),
    "softcap": _arguments.softcap,
    "block_size": lambda x: dict(
        zip(("block_queries", "block_keys"), _arguments.block_size(x), strict=True)
    ),
    "out_dtype": _arguments.out_dtype,
    "splits": _arguments.splits,
    "batch_invariant": lambda x: _arguments.flag("batch_invariant", x),
    "dropout": _arguments.dropout,
}


def checked(options: Options, *sequences: Tensor | None) -> tuple[dict[str, Any], list[Tensor]]:
    """Gives them under the operator's names, and the tensors among them.

    Only those that are given cost the host any time.
    """
    given: dict[str, Any] = {}
    tensors = []
    for index, array in enumerate(sequences):
        if array is not None:
            name = _operators.SEQUENCES[index]
            given[name] = _arguments.tensor(name, array)
            tensors.append(array)
    for name, value in options.items():
        if name in _CHECKS:
            value = _CHECKS[name](value)
            if isinstance(value, dict):
                given.update(value)
            else:
                given[name] = value
        elif name not in _OPTIONS:
            raise TypeError(f"{name} is no option; the options are {', '.join(_OPTIONS)}")
        elif value is not None:
            given[name] = _arguments.tensor(name, value)
            tensors.append(value)
    return given, tensors


def attend_at_once(q: Tensor, k: Tensor, v: Tensor, options: Any, has_lse: bool = True) -> Any:
    """The Result of the usual call, at the least cost to the host. None for any other call.

    The library's own checks are the only ones. A refusal enqueues nothing, and is left for the
    general way to explain.
    """
    scale = options.get("scale")
    if (
        not options.keys() <= _USUAL_OPTIONS
        or not (scale is None or type(scale) is float)
        or not _operators.is_plain(q, k, v)
        or torch.is_autocast_enabled("cuda")
    ):
        return None
    try:
        batch, seq, heads, _ = q.shape
        mask = _operators.MASKS[options.get("mask", "none")]
        out = q.new_empty(batch, seq, heads, v.shape[3])
        lse = q.new_empty(batch, heads, seq, dtype=torch.float32) if has_lse else None
        _native.forward(q, k, v, out, lse, _operators.usual_options(mask, scale), None, False)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return None
    return Result(out, lse)


def _attend(q: Tensor, k: Tensor, v: Tensor, options: Options, *sequences: Tensor | None) -> Result:
    """`sequences` are the first of _operators.SEQUENCES."""
    given, tensors = checked(options, *sequences)
    tensors += q, k, v
    if torch.is_autocast_enabled("cuda") or not q.is_cuda:
        q, k, v = _arguments.autocast(q), _arguments.autocast(k), _arguments.autocast(v)
    if given.get("dropout"):
        given["seed"] = torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device=q.device)

    out = given.pop("out", None)
    if out is not None:
        _arguments.out(out, q, v, given.get("out_dtype"))
        given["out_dtype"] = out.dtype
    is_packed = "query_offsets" in given
    if is_packed:
        q = q[None]
    if "faults" in given or not _operators.is_plain(*tensors):
        result, lse = _operators.dispatch_attention(q, k, v, given)
    elif out is None or _arguments.shares_storage(out, tensors):
        result, lse = _operators.run_attention(q, k, v, given)
    else:
        _, lse = _operators.run_attention(q, k, v, given, out[None] if is_packed else out)
        torch.autograd.graph.increment_version(out)
        return Result(out, lse[0] if is_packed else lse)
    if is_packed:
        result, lse = result[0], lse[0]
    return Result(result if out is None else out.copy_(result), lse)
