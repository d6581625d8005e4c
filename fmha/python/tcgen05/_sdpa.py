"""PyTorch's scaled_dot_product_attention on our kernels. tcgen05.fmha exports it."""

import warnings
from typing import Any

import torch
from torch import Tensor

from tcgen05 import _arguments, _attention, _gradients, _masks, _native, _operators, _strides

_HALVES = (torch.bfloat16, torch.float16)
# Below this, the backward pass's launches cost more than its kernels gain.
_FEWEST_TRAINING_TOKENS = 4096
_FEWEST_MASKED_KEYS = 512
_NARROW_DIM = 64
_TOP_LEFT = _operators.MASKS["causal_top_left"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Takes the arguments of torch.nn.functional.scaled_dot_product_attention.

    The tensors are (..., heads, seq, dim), in 16 bits or under autocast, with any strides and any
    dim up to 512. Gradients and dropout serve dims up to 256.
    """
    if not dropout_p and _operators.is_plain(query, key, value, attn_mask):
        out = _launch(query, key, value, attn_mask, is_causal, scale, enable_gqa)
        if out is not None:
            return out
    return _adapt_and_attend(query, key, value, attn_mask, is_causal, scale, enable_gqa, dropout_p)


def _launch(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor | None:
    """The usual call, at the least cost to the host. None if the tensors need more work first."""
    try:
        batch, heads, queries, dim = q.shape
        _, kv_heads, keys, value_dim = v.shape
        if (kv_heads != heads and not enable_gqa) or torch.is_autocast_enabled("cuda"):
            return None
        if dim == value_dim:
            out = torch.empty_like(q)
        else:
            out = q.new_empty((batch, queries, heads, value_dim)).transpose(1, 2)
        masks = None
        if bias is not None:
            bias = _masks.readable_bias(bias, q.dtype, (batch, heads, queries), keys)
            masks = None, bias, None, 0, 0, None, None
        options = _operators.usual_options(_TOP_LEFT if is_causal else 0, scale, masks)
        _native.forward(q, k, v, out, None, options, None, True)
    except (ValueError, TypeError):
        return None  # A refusal has enqueued nothing.
    return out


def _adapt_and_attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    dropout: float = 0.0,
) -> Tensor:
    for name, tensor in (("query", q), ("key", k), ("value", v)):
        if _arguments.tensor(name, tensor).dim() < 2:
            raise ValueError(f"{name} has {tensor.dim()} axes but must be (..., seq, dim)")
    mask = "causal_top_left" if is_causal else "none"
    # torch.nn.attention.bias has these two masks without values, and is slow to import.
    if type(bias).__name__ == "CausalBias" and bias is not None:
        if is_causal:
            raise ValueError("attn_mask is a CausalBias, so is_causal must be False")
        mask = "causal" if bias.variant.name == "LOWER_RIGHT" else "causal_top_left"
        bias = None
    bias = _arguments.optional_tensor("attn_mask", bias)

    axes = max(q.dim(), k.dim(), v.dim())
    q, k, v = (x[(None,) * (max(axes, 4) - x.dim())] for x in (q, k, v))
    heads = max(x.shape[-3] for x in (q, k, v)) if q.shape[-3] == 1 else q.shape[-3]
    for name, x in (("key", k), ("value", v)):
        own = x.shape[-3]
        if own not in (1, heads) and (not enable_gqa or own == 0 or heads % own != 0):
            rule = "divide" if enable_gqa else "be 1 or, without enable_gqa, equal"
            raise ValueError(f"{name} has {own} heads, which must {rule} the query's {heads}")
    if k.shape[-3] != v.shape[-3]:
        k, v = (x.repeat_interleave(heads // x.shape[-3], -3) for x in (k, v))
    try:
        batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
        if bias is not None and len(batch) > 1 and bias.dim() > 3:
            bias = bias.expand(*batch, -1, -1, -1).flatten(0, -4)
    except RuntimeError as error:
        raise ValueError(f"the tensors' leading axes do not broadcast: {error}") from None

    def tokens_first(x: Tensor, heads: int = -1) -> Tensor:
        return x.expand(*batch, heads, -1, -1).flatten(0, -4).transpose(1, 2)

    inputs = tokens_first(q, heads), tokens_first(k), tokens_first(v)
    options = {"mask": mask, "scale": scale, "bias": bias, "dropout": dropout}
    out: Tensor = _strides.attend(_attention.attention, *inputs, **options)[0]
    return out.transpose(1, 2).unflatten(0, batch)[(0,) * max(4 - axes, 0)]


def _trains_faster(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    """Whether our backward pass serves the call, and is the faster. With a mask it is not."""
    return (
        bias is None
        and max(q.shape[-1], v.shape[-1]) <= _gradients.MAX_DIM
        and min(q.shape[-2], k.shape[-2]) >= _FEWEST_TRAINING_TOKENS
        # Within torch.func, a kernel of the dispatcher cannot record a derivative.
        and not torch._C._are_functorch_transforms_active()
    )


def _has_slow_mask(q: Tensor, bias: Tensor | None) -> bool:
    """Whether PyTorch's kernels are the faster for it.

    Our kernels for short prefill take no mask. And with narrow heads, reading a value for each
    score is slow. A mask that heads or queries share needs little reading, as whole blocks agree.
    """
    if bias is None or min(q.dim(), bias.dim()) < 2:
        return False
    if q.shape[-2] > 1 and 1 < bias.shape[-1] < _FEWEST_MASKED_KEYS:
        return True
    varies = bias.dim() > 2 and all(bias.shape[i] > 1 and bias.stride(i) != 0 for i in (-3, -2))
    return varies and q.shape[-1] <= _NARROW_DIM


def _is_served(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    """For a call that _launch() has not taken."""
    tensors = (q, k, v) if bias is None else (q, k, v, bias)
    return (
        q.dtype in _HALVES
        and q.dtype == k.dtype == v.dtype
        and min(q.dim(), k.dim(), v.dim()) >= 2
        and max(q.shape[-1], v.shape[-1]) <= _strides.MAX_DIM
        and all(x.device == q.device and not x.is_nested and x.numel() != 0 for x in tensors)
        and not any(type(x).__name__ == "DTensor" for x in tensors)
        and (not _operators.needs_gradients(tensors) or _trains_faster(q, k, v, bias))
        and not _operators.has_tangents(tensors)
    )


class SdpaOverride:
    """While it lasts, PyTorch's own scaled_dot_product_attention runs our kernels.

    Calls that they do not serve, or serve more slowly, go to PyTorch's: those with dropout, fp32, a
    dim above 512 or another GPU, short prefill with a mask, a full bias for each narrow head, and
    short or masked ones that need gradients. It lasts until remove(), or its `with` block's end.
    """

    def __init__(self) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        self._devices = frozenset(
            index
            for index in range(torch.cuda.device_count())
            if torch.cuda.get_device_capability(index) in ((9, 0), (10, 0), (10, 3))
        )
        name = "scaled_dot_product_attention"
        # Without autograd, as under inference_mode, a call starts at the second key.
        keys = ("AutogradCUDA", "CUDA")
        stocks = [torch.library.get_kernel(f"aten::{name}", key) for key in keys]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That a kernel is replaced.
            for key, stock in zip(keys, stocks, strict=True):
                kernel = self._kernel(stock)
                self._library.impl(name, kernel, key, with_keyset=True, allow_override=True)
        # torch.compile's cache does not know which kernel an operator had when it was traced.
        self._cache_tag = torch.compiler.config.cache_key_tag
        torch.compiler.config.cache_key_tag = f"{self._cache_tag}+tcgen05"
        _active.append(self)

    def _kernel(self, stock: Any) -> Any:
        devices = self._devices

        def kernel(
            keys: Any,
            q: Tensor,
            k: Tensor,
            v: Tensor,
            bias: Tensor | None = None,
            dropout_p: float = 0.0,
            is_causal: bool = False,
            *,
            scale: float | None = None,
            enable_gqa: bool = False,
        ) -> Tensor:
            out: Tensor | None = None
            is_ours = not dropout_p and q.dtype in _HALVES and q.get_device() in devices
            if is_ours and not _has_slow_mask(q, bias):
                if _operators.is_plain(q, k, v, bias):
                    out = _launch(q, k, v, bias, is_causal, scale, enable_gqa)
                if out is None and _is_served(q, k, v, bias):
                    out = _adapt_and_attend(q, k, v, bias, is_causal, scale, enable_gqa)
            if out is None:
                options = {"scale": scale, "enable_gqa": enable_gqa}
                out = stock.call_boxed(keys, q, k, v, bias, dropout_p, is_causal, **options)
            return out

        return kernel

    def remove(self) -> None:
        """Gives PyTorch its own kernels back."""
        if self in _active:
            _active.remove(self)
            self._library._destroy()
            torch.compiler.config.cache_key_tag = self._cache_tag

    def __enter__(self) -> "SdpaOverride":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


# A library's kernels go when it is collected, and the caller need not keep it.
_active: list[SdpaOverride] = []


def override_sdpa() -> SdpaOverride:
    """Makes PyTorch's own scaled_dot_product_attention run our kernels, wherever it is called."""
    return _active[0] if _active else SdpaOverride()
