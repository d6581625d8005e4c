"""Our kernels under PyTorch's flash attention operators, which its context parallelism calls."""

import warnings
from typing import Any

import torch
from torch import Tensor

from tcgen05 import _gradients, _operators, _strides

_FORWARD = "_scaled_dot_product_flash_attention"


def _tokens_first(*tensors: Tensor) -> list[Tensor]:
    return [_strides.readable(x.transpose(1, 2)) for x in tensors]


def _options(dropout: float, is_causal: bool, scale: float | None, state: Tensor) -> dict[str, Any]:
    """These operators align a causal mask with the last key. `state` has the seed's bits."""
    seed = state.view(torch.int32)[:2] if dropout else None
    return {
        "mask": "causal" if is_causal else "none",
        "scale": scale,
        "dropout": dropout,
        "seed": seed,
    }


def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    if return_debug_mask:
        raise NotImplementedError("tcgen05 keeps no attention weights for return_debug_mask")
    state = q.new_empty(2, dtype=torch.int64)
    if dropout_p:
        state.random_()
    # PyTorch's tracing expects the output to have the strides of q.
    out = torch.empty_like(q)
    options = _options(dropout_p, is_causal, scale, state)
    q, k, v = _tokens_first(q, k, v)
    _, lse = _operators.run_attention(q, k, v, options, out.transpose(1, 2))
    state = state.view(torch.uint64)
    return out, lse, None, None, q.shape[1], k.shape[1], state, state.new_empty(()), q.new_empty(0)


def _backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    query_offsets: Tensor | None,
    key_offsets: Tensor | None,
    max_queries: int,
    max_keys: int,
    dropout_p: float,
    is_causal: bool,
    state: Tensor,
    unused: Tensor,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    options = _operators.OPTIONS | _options(dropout_p, is_causal, scale, state)
    dout, out, *inputs = _tokens_first(dout, out, q, k, v)
    # A ring gives each rank's keys with the output and the LSE of all.
    are_keys_partial = True
    gradients = _gradients.run_backward(
        dout, None, out, lse.contiguous(), False, False, are_keys_partial, inputs[0], inputs[1],
        inputs[2], *options.values(),
    )  # fmt: skip
    return tuple(x.transpose(1, 2) for x in gradients[:3])


class _Handle:
    def __init__(self) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That a kernel is replaced.
            self._library.impl(_FORWARD, _forward, "CUDA", allow_override=True)
            self._library.impl(f"{_FORWARD}_backward", _backward, "CUDA", allow_override=True)

    def remove(self) -> None:
        self._library._destroy()


def register_flash_attention(name: str = "tcgen05") -> str:
    """Makes `name` a value for torch.nn.attention.activate_flash_attention_impl, and returns it.

    It serves PyTorch's context parallelism, under sdpa_kernel(SDPBackend.FLASH_ATTENTION).
    """
    torch.nn.attention.register_flash_attention_impl(name, register_fn=_Handle)
    return name
