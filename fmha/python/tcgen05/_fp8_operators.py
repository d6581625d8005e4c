"""The operators of tcgen05.fp8. Their tensors have four axes, but a descale up to two."""

from typing import Any

import torch
from torch import Tensor

from tcgen05 import _native, _operators

# Each format's codes, and the channels that share a block scale.
FORMATS = {
    "e4m3": (torch.float8_e4m3fn, None),
    "e5m2": (torch.float8_e5m2, None),
    "mxfp8": (torch.float8_e4m3fn, 32),
    "nvfp4": (torch.float4_e2m1fn_x2, 16),
}
_SCALED_TILE = 128
_CODE_PARAMETERS = ("q_descale", "k_descale", "v_descale", "q_blocks", "k_blocks")


def _readable(descale: Tensor | None) -> Tensor | None:
    if descale is None:
        return None
    return descale[(None,) * (2 - descale.dim())][:, None, :, None]


def _attention_results(q: Tensor, v: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
    batch, seq, heads, _ = q.shape
    dtype = dtype or (q.dtype if q.element_size() == 2 else torch.bfloat16)
    return (
        q.new_empty((batch, seq, heads, v.shape[3]), dtype=dtype),
        q.new_empty((batch, heads, seq), dtype=torch.float32),
    )


def run_attention(*arguments: Any, faults: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Takes the descales and block scales, and then what torch.ops.tcgen05.attention does."""
    q_descale, k_descale, v_descale, q_blocks, k_blocks, q, k, v, *rest = arguments
    options = _operators.by_name(rest)
    if options["dropout"]:
        raise NotImplementedError("tcgen05.fp8 is for inference, and has no dropout")
    out, lse = _attention_results(q, v, options["out_dtype"])
    _native.attend_fp8(
        (q, _readable(q_descale), q_blocks), (k, _readable(k_descale), k_blocks),
        (v, _readable(v_descale), None), out, lse,
        _operators.native_options(q, k, options | {"faults": faults}),
    )  # fmt: skip
    return out, lse


def _empty_attention(*arguments: Any) -> tuple[Tensor, Tensor]:
    q, _, v, out_dtype = arguments[len(_CODE_PARAMETERS) :][:4]
    return _attention_results(q, v, out_dtype)


def _empty_codes(x: Tensor, format: str, descale: Tensor | None, heads: int) -> tuple[Tensor, ...]:
    dtype, group = FORMATS[format]
    batch, seq, all_heads, dim = x.shape
    tiles = batch * all_heads * ((seq + _SCALED_TILE - 1) // _SCALED_TILE)
    return (
        x.new_empty((batch, seq, all_heads, dim // 2 if format == "nvfp4" else dim), dtype=dtype),
        x.new_empty((1, heads) if descale is None else 0, dtype=torch.float32),
        x.new_empty(tiles * _SCALED_TILE**2 // group if group else 0, dtype=torch.uint8),
    )


def run_quantize(x: Tensor, format: str, descale: Tensor | None, heads: int) -> tuple[Tensor, ...]:
    """The codes, the descales if none were given, and the block scales if the format has any."""
    codes, found, block_scales = _empty_codes(x, format, descale, heads)
    used = _readable(found if descale is None else descale)
    _native.quantize(
        x, (codes, used, block_scales if FORMATS[format][1] else None), descale is None
    )
    return codes, found, block_scales


def run_append(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k_descale: Tensor | None,
    v_descale: Tensor | None,
    lengths: Tensor,
    table: Tensor | None,
) -> Tensor:
    new_lengths = torch.empty_like(lengths)
    caches = (k_cache, _readable(k_descale), None), (v_cache, _readable(v_descale), None)
    _native.append_fp8(k, v, *caches, lengths, new_lengths, table)
    return new_lengths


attention = _operators.define(
    "fp8_attention",
    "".join(f"Tensor? {name}, " for name in _CODE_PARAMETERS) + _operators.ATTENTION_PARAMETERS,
    run_attention,
    _empty_attention,
)
quantize = _operators.define(
    "quantize", "Tensor x, str format, Tensor? descale, int heads", run_quantize, _empty_codes, 3
)
append = _operators.define(
    "fp8_append",
    "Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor? k_descale, "
    "Tensor? v_descale, Tensor lengths, Tensor? table",
    run_append,
    lambda *arguments: torch.empty_like(arguments[6]),
    1,
)
