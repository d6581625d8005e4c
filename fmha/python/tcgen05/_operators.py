"""The operators under torch.ops.tcgen05.

Each tells PyTorch's transforms how to trace it, map it and differentiate it. A call that no
transform watches skips them, since the dispatcher costs more than the launch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tcgen05 import _masks, _native

_Results = tuple[Tensor, Tensor]

MASKS = {"none": 0, "causal": 1, "causal_top_left": 2}

_is_compiling = torch.compiler.is_compiling
_function_modes = torch._C._is_torch_function_mode_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transforming = torch._C._are_functorch_transforms_active
_is_tracing = torch._C._is_tracing


def is_plain(*tensors: Any) -> bool:
    """Whether each is None or an ordinary CUDA tensor, and no transform watches the call."""
    if _is_compiling() or _function_modes() or _dispatch_modes() or _is_transforming():
        return False
    for x in tensors:
        if x is not None and (
            type(x) is not Tensor
            or not x.is_cuda
            or (x.requires_grad and torch.is_grad_enabled())
            or x.is_neg()
            or x.is_nested
        ):
            return False
    return forward_ad._current_level < 0 and not _is_tracing()


def _results(rows: Tensor, dim: int, dtype: torch.dtype | None) -> _Results:
    batch, seq, heads, _ = rows.shape
    return (
        rows.new_empty((batch, seq, heads, dim), dtype=dtype or rows.dtype),
        rows.new_empty((batch, heads, seq), dtype=torch.float32),
    )


def usual_options(mask: int, scale: float | None, masks: Any = None) -> Any:
    """What native_options() gives when nothing else is asked for, in less time."""
    return mask, scale, None, None, None, None, None, False, None, masks


def native_options(q: Tensor, k: Tensor, given: dict[str, Any]) -> "_native.Options":
    """`given` has any of OPTIONS, and perhaps `faults`."""
    get = given.get
    sequences = masks = None
    if not given.keys().isdisjoint(_ARRAYS):
        sequences = (
            get("query_offsets"), get("key_offsets"), get("key_lengths"), get("page_table"),
            get("faults"),
        )  # fmt: skip
        if any(get(name) is not None for name in _MASK_ARRAYS):
            arrays = [given.get(name, OPTIONS[name]) for name in (*SEQUENCES, *_MASK_OPTIONS)]
            masks = _masks.readable_masks(q, k, *cast(Any, arrays))
    return (
        MASKS[get("mask", "none")], get("scale"), get("left"), get("right"), get("softcap"),
        get("sinks"), get("splits"), get("batch_invariant", False), sequences, masks,
    )  # fmt: skip


def run_attention(
    q: Tensor, k: Tensor, v: Tensor, given: dict[str, Any], out: Tensor | None = None
) -> _Results:
    """The operator's work."""
    batch, seq, heads, _ = q.shape
    # PyTorch parses separate extents faster than a tuple.
    if out is None:
        out = q.new_empty(batch, seq, heads, v.shape[3], dtype=given.get("out_dtype"))
    lse = q.new_empty(batch, heads, seq, dtype=torch.float32)
    dropout = (given["dropout"], given["seed"]) if "seed" in given else None
    _native.forward(q, k, v, out, lse, native_options(q, k, given), dropout, False)
    return out, lse


def _attention(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> _Results:
    return run_attention(q, k, v, by_name(options))


def _attention_with_faults(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> _Results:
    at = len(_OPTIONS)
    given = by_name(options[:at] + options[at + 1 :])
    return run_attention(q, k, v, given | {"faults": options[at]})


def _merge(outs: list[Tensor], lses: list[Tensor], out_dtype: torch.dtype | None) -> _Results:
    out, lse = _results(outs[0], outs[0].shape[3], out_dtype)
    _native.merge(list(zip(outs, lses, strict=True)), out, lse)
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


def needs_gradients(tensors: Iterable[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def has_tangents(tensors: Iterable[Tensor]) -> bool:
    return any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


# The operators that have a derivative, each as a call that records it. _gradients.py fills it in.
DIFFERENTIABLE: dict[str, Callable[..., _Results]] = {}


def call(name: str, *arguments: Any) -> Any:
    """torch.func can record a derivative only outside the dispatcher."""
    if not _is_compiling() and name in DIFFERENTIABLE and needs_gradients(_tensors(arguments)):
        return DIFFERENTIABLE[name](*arguments)
    return getattr(torch.ops.tcgen05, name).default(*arguments)


def _select(argument: Any, axis: Any, index: int) -> Any:
    if isinstance(argument, list):
        return [_select(*pair, index) for pair in zip(argument, axis, strict=True)]
    return argument if axis is None else argument.select(axis, index)


_LIBRARY = torch.library.Library("tcgen05", "DEF")


def define(
    name: str, parameters: str, run: Callable[..., Any], empty: Callable[..., Any], results: int = 2
) -> Any:
    """Does the work of torch.library.custom_op, which would silently drop a forward tangent."""
    schema = f"{name}({parameters}) -> ({', '.join(['Tensor'] * results)})"
    _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
    operator = getattr(torch.ops.tcgen05, name).default

    def autograd(keys: Any, *arguments: Any) -> Any:
        if has_tangents(_tensors(arguments)):
            raise NotImplementedError(
                "tcgen05.fmha computes no forward-mode derivatives, but an input has a tangent"
            )
        if needs_gradients(_tensors(arguments)):
            if name in DIFFERENTIABLE and not _is_transforming():
                return DIFFERENTIABLE[name](*arguments)
            where = "within this transform" if name in DIFFERENTIABLE else f"for {name}"
            raise NotImplementedError(
                f"tcgen05.fmha computes no gradients {where}, but an input requires them; "
                "call it under torch.no_grad() or torch.inference_mode()"
            )
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def fake(*arguments: Any) -> Any:
        # One meta tensor among real ones leads here too, and must not get uninitialised results.
        devices = sorted({str(tensor.device) for tensor in _tensors(arguments)})
        if len(devices) > 1:
            raise ValueError(f"the tensors are on {' and '.join(devices)} but must share a device")
        return empty(*arguments)

    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> Any:
        calls = [
            operator(*(_select(*pair, index) for pair in zip(arguments, axes, strict=True)))
            for index in range(info.batch_size)
        ]
        return tuple(torch.stack(x) for x in zip(*calls, strict=True)), (0,) * results

    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    _LIBRARY.impl(name, autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)
    return operator


# The parameters after q, k and v, with their types and the values that leave them out.
_OPTIONS = {
    "out_dtype": ("ScalarType?", None),
    "query_offsets": ("Tensor?", None),
    "key_offsets": ("Tensor?", None),
    "key_lengths": ("Tensor?", None),
    "page_table": ("Tensor?", None),
    "mask": ("str", "none"),
    "left": ("SymInt?", None),
    "right": ("SymInt?", None),
    "scale": ("float?", None),
    "softcap": ("float?", None),
    "sinks": ("Tensor?", None),
    "splits": ("SymInt?", None),
    "batch_invariant": ("bool", False),
}
# These have defaults in the schema, so that a program exported without them still loads.
_LATER_OPTIONS = {
    "key_ranges": ("Tensor?", None),
    "bias": ("Tensor?", None),
    "block_mask": ("Tensor?", None),
    "block_queries": ("int", 128),
    "block_keys": ("int", 128),
    "tree": ("Tensor?", None),
    "alibi_slopes": ("Tensor?", None),
    "dropout": ("float", 0.0),
    "seed": ("Tensor?", None),
}
OPTIONS = {name: off for name, (_, off) in (_OPTIONS | _LATER_OPTIONS).items()}
_MASK_OPTIONS = (
    "key_ranges", "bias", "block_mask", "block_queries", "block_keys", "tree", "alibi_slopes",
)  # fmt: skip
_MASK_ARRAYS = tuple(name for name in _MASK_OPTIONS if OPTIONS[name] is None)
SEQUENCES = ("query_offsets", "key_offsets", "key_lengths", "page_table")
_ARRAYS = frozenset({*SEQUENCES, "faults", *_MASK_ARRAYS})
_FIRST = "Tensor q, Tensor k, Tensor v, " + ", ".join(f"{x[0]} {n}" for n, x in _OPTIONS.items())
_LAST = ", ".join(f"{kind} {name}={off}" for name, (kind, off) in _LATER_OPTIONS.items())
ATTENTION_PARAMETERS = f"{_FIRST}, {_LAST}"

attention = define("attention", ATTENTION_PARAMETERS, _attention, empty_attention)
# This one stands apart because several transforms refuse any operator that may write to an input.
attention_with_faults = define(
    "attention_with_faults",
    f"{_FIRST}, Tensor(a!) faults, {_LAST}",
    _attention_with_faults,
    empty_attention,
)
merge = define("merge", "Tensor[] outs, Tensor[] lses, ScalarType? out_dtype", _merge, _empty_merge)


def dispatch_attention(q: Tensor, k: Tensor, v: Tensor, given: dict[str, Any]) -> _Results:
    """run_attention() by way of PyTorch's dispatcher."""
    options = [given.get(name, off) for name, off in OPTIONS.items()]
    if "faults" in given:
        options.insert(len(_OPTIONS), given["faults"])
    out, lse = call(
        "attention_with_faults" if "faults" in given else "attention", q, k, v, *options
    )
    return out, lse


def by_name(options: Sequence[Any]) -> dict[str, Any]:
    """The dispatcher leaves out the last of OPTIONS if they have their defaults."""
    return OPTIONS | dict(zip(OPTIONS, options, strict=False))
