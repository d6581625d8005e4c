"""The derivatives of the operators in _operators.py."""

from typing import Any

import torch
from torch import Tensor

from tcgen05 import _native, _operators, _strides

MAX_DIM = 256
_NAMES = ("q", "k", "v", *_operators.OPTIONS)
_LEARNT = ("q", "k", "v", "sinks", "bias")


def run_backward(
    dout: Tensor,
    dlse: Tensor | None,
    out: Tensor,
    lse: Tensor,
    wants_dsinks: bool,
    wants_dbias: bool,
    are_keys_partial: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *options: Any,
) -> tuple[Tensor, ...]:
    """Gives the gradients of _LEARNT. One that is not wanted is empty."""
    given = _operators.by_name(options)
    dq, dk, dv, dsinks, dbias = _empty_backward(
        dout, dlse, out, lse, wants_dsinks, wants_dbias, are_keys_partial, q, k, v, *options
    )
    native = _operators.native_options(q, k, given | {"splits": None})
    masks = native[-1]
    summed = None
    if wants_dbias and masks is not None and (read := masks[1]) is not None:
        # The kernels may read a smaller copy, or a wider view, than the caller's bias.
        shape = (*dbias[(None,) * (4 - dbias.dim())].shape[:3], read.shape[3])
        masks = (masks[0], read.expand(shape), *masks[2:])
        fits = dbias.dtype in (q.dtype, torch.float32) and dbias.shape[-1:] == shape[3:]
        summed = dbias.view(shape) if fits else lse.new_empty(shape)
    gradients = (
        _strides.readable(dout.to(q.dtype)),
        None if dlse is None else dlse.contiguous(),
        *(dq, dk, dv, dsinks if wants_dsinks else None, summed, are_keys_partial),
    )
    dropout = given["dropout"], given["seed"]
    _native.backward(q, k, v, out, lse, (*native[:-1], masks), dropout, gradients)
    if summed is not None and summed.data_ptr() != dbias.data_ptr():
        dbias.copy_(summed.sum_to_size(dbias.shape))
    return dq, dk, dv, dsinks, dbias


def _empty_backward(*arguments: Any) -> tuple[Tensor, ...]:
    _, _, _, lse, wants_dsinks, wants_dbias, _, q, k, v, *options = arguments
    bias = _operators.by_name(options)["bias"]
    return (
        *(_empty_like(x) for x in (q, k, v)),
        lse.new_empty(q.shape[2] if wants_dsinks else 0),
        bias.new_empty(bias.shape) if wants_dbias else lse.new_empty(0),
    )


def _empty_like(x: Tensor) -> Tensor:
    """Keeps heads before tokens if they are, which spares autograd a copy."""
    if x.transpose(1, 2).is_contiguous():
        return x.new_empty(x.transpose(1, 2).shape).transpose(1, 2)
    return x.new_empty(x.shape)


backward = _operators.define(
    "attention_backward",
    "Tensor dout, Tensor? dlse, Tensor out, Tensor lse, bool wants_dsinks, bool wants_dbias, "
    f"bool are_keys_partial, {_operators.ATTENTION_PARAMETERS}",
    run_backward,
    _empty_backward,
    results=len(_LEARNT),
)


def _refuse_unserved(given: dict[str, Any]) -> None:
    if given["page_table"] is not None:
        lack = "through a paged cache"
    elif max(given["q"].shape[3], given["v"].shape[3]) > MAX_DIM:
        lack = f"for a dim above {MAX_DIM}"
    elif given["alibi_slopes"] is not None and given["alibi_slopes"].requires_grad:
        lack = "for alibi_slopes"
    else:
        return
    raise NotImplementedError(
        f"tcgen05.fmha computes no gradients {lack}, but an input requires them; "
        "call it under torch.no_grad() or torch.inference_mode()"
    )


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _operators.attention(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output, *(x if isinstance(x, Tensor) else None for x in inputs))
        ctx.values = [None if isinstance(x, Tensor) else x for x in inputs]

    @staticmethod
    def backward(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> Any:
        out, lse, *tensors = ctx.saved_tensors
        inputs = [value if x is None else x for x, value in zip(tensors, ctx.values, strict=True)]
        wanted = dict(zip(_NAMES, ctx.needs_input_grad, strict=True))
        dout = torch.zeros_like(out) if dout is None else dout
        gradients = _Backward.apply(
            dout, dlse, out, lse, wanted["sinks"], wanted["bias"], False, *inputs
        )
        by_name = dict(zip(_LEARNT, gradients, strict=True))
        return tuple(by_name[name] if wanted[name] else None for name in _NAMES)


class _Backward(torch.autograd.Function):  # type: ignore[misc]
    """With create_graph, a first derivative works, and only a second one is refused."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise NotImplementedError("tcgen05.fmha computes no second derivatives")


def attention(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> Any:
    """_operators.attention, with its derivative."""
    given = {"q": q, "k": k, "v": v, **_operators.by_name(options)}
    _refuse_unserved(given)
    return _Attention.apply(*given.values())


class _Merge(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(out_dtype: torch.dtype | None, *parts: Tensor) -> Any:
        count = len(parts) // 2
        return _operators.merge(list(parts[:count]), list(parts[count:]), out_dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, dout: Tensor, dlse: Tensor) -> Any:
        parts = ctx.saved_tensors
        outs, lses = parts[: len(parts) // 2], torch.stack(parts[len(parts) // 2 :])
        is_ignored = lses.isinf()
        weights = lses.masked_fill(is_ignored, -torch.inf).softmax(0).masked_fill(is_ignored, 0)
        # The merged output was rounded, so its product with dout comes from the parts' instead.
        products = torch.stack([(dout.float() * x.float()).sum(3).transpose(1, 2) for x in outs])
        products = products.masked_fill(is_ignored, 0)
        dlses = weights * (products - (weights * products).sum(0) + dlse)
        douts = (
            (dout * weight.transpose(1, 2)[..., None]).to(x.dtype)
            for weight, x in zip(weights, outs, strict=True)
        )
        return None, *douts, *dlses.masked_fill(is_ignored, 0)


def merge(outs: list[Tensor], lses: list[Tensor], out_dtype: torch.dtype | None) -> Any:
    """_operators.merge, with its derivative."""
    return _Merge.apply(out_dtype, *outs, *lses)


_operators.DIFFERENTIABLE.update(attention=attention, merge=merge)
