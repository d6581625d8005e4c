"""Matrix products that PyTorch has only through cuBLAS, computed on CPU tensors."""

from collections.abc import Callable
from typing import Any

import torch

from tcgen05_sim import runtime

E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def deliver(result: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
    return result if out is None else out.resize_(result.shape).copy_(result)


def product(a: Any, b: Any, out: Any = None) -> torch.Tensor:
    """In 16 bits, a test may expect cuBLAS's very bits, which are those of the tensor cores."""
    if a.dtype not in (torch.float16, torch.bfloat16) or a.dtype != b.dtype:
        return torch.mm(a, b, out=out)
    fits = a.dim() == b.dim() == 2 and a.shape[1] == b.shape[0]
    if not fits or 0 in (a.numel(), b.numel()) or runtime.samples():
        return deliver(torch.mm(a.float(), b.float()).to(a.dtype), out)
    a, b = (x.resolve_neg().contiguous() for x in (a, b))
    sums = a.new_empty(len(a), b.shape[1], dtype=torch.float32)
    addresses = [x.data_ptr() for x in (a, b, sums)]
    runtime.multiply(addresses, [*sums.shape, len(b)], a.dtype == torch.bfloat16)
    return deliver(sums.to(a.dtype), out)


def product_as(a: Any, b: Any, out_dtype: torch.dtype, out: Any = None) -> torch.Tensor:
    return deliver((a.float() @ b.float()).to(out_dtype), out)


def add_product_as(
    c: Any,
    a: Any,
    b: Any,
    out_dtype: torch.dtype,
    beta: float = 1,
    alpha: float = 1,
    out: Any = None,
) -> torch.Tensor:
    function = torch.addmm if a.dim() == 2 else torch.baddbmm
    result = function(c.float(), a.float(), b.float(), beta=beta, alpha=alpha)
    return deliver(result.to(out_dtype), out)


def values_of(rows: torch.Tensor) -> torch.Tensor:
    if rows.dtype != torch.float4_e2m1fn_x2:
        return rows.float()
    codes = rows.view(torch.uint8).long()
    table = torch.tensor([*E2M1, *(-value for value in E2M1)], device=rows.device)
    return table[torch.stack([codes & 15, codes >> 4], -1).flatten(1)]


def scaled(rows: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """An operand with K last, times scales for the tensor, for each row, or for each block."""
    values = values_of(rows)
    height, depth = values.shape
    if scales.dtype == torch.float32:
        if scales.numel() not in (1, height):
            raise NotImplementedError("fp32 scales for blocks are not served")
        return values * scales.reshape(-1, 1)
    # Block scales come in tiles of 128 rows by 4 blocks, as the tensor cores take them.
    block = 32 if scales.dtype == torch.float8_e8m0fnu else 16
    tiles = scales.float().reshape(-(-height // 128), -1, 32, 4, 4).permute(0, 3, 2, 1, 4)
    matrix = tiles.flatten(0, 2).flatten(1).repeat_interleave(block, 1)
    return values * matrix[:height, :depth]


def scaled_product(
    a: Any,
    b: Any,
    a_scales: Any,
    b_scales: Any,
    bias: Any = None,
    _result_scale: Any = None,
    out_dtype: torch.dtype | None = None,
    _is_fast: bool = False,
    out: Any = None,
) -> torch.Tensor:
    result = scaled(a, a_scales) @ scaled(b.T, b_scales).T
    dtype = out_dtype or (a.dtype if out is None else out.dtype)
    return deliver((result if bias is None else result + bias).to(dtype), out)


STAND_INS: dict[str, Callable[..., torch.Tensor]] = {
    **{f"aten::{name}.dtype{out}": product_as for name in ("mm", "bmm") for out in ("", "_out")},
    **{
        f"aten::{name}.dtype{out}": add_product_as
        for name in ("addmm", "baddbmm")
        for out in ("", "_out")
    },
    "aten::mm": product,
    "aten::mm.out": product,
    "aten::_scaled_mm": scaled_product,
    "aten::_scaled_mm.out": scaled_product,
}
