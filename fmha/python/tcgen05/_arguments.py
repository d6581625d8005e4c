"""Checks the Python types of arguments, which PyTorch's dispatcher would refuse less clearly.

The C++ library checks their values.
"""

from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

_MASKS = ("none", "causal", "causal_top_left")
_OUT_DTYPES = (torch.bfloat16, torch.float16, torch.float32)


def _refusal(name: str, value: object, rule: str) -> ValueError:
    is_short = value is None or isinstance(value, (Real, str, torch.dtype))
    shown = repr(value) if is_short else f"a {type(value).__name__}"
    return ValueError(f"{name} is {shown} but must be {rule}")


def _is_integer(value: object, low: int, high: int) -> bool:
    if isinstance(value, bool) or not isinstance(value, (int, Integral, torch.SymInt)):
        return False
    return bool(low <= value <= high)  # type: ignore[operator]


def tensor(name: str, value: Any, axes: tuple[str, ...] | None = None) -> Tensor:
    if not isinstance(value, Tensor):
        raise _refusal(name, value, "a tensor")
    if value.layout != torch.strided or value.is_nested:
        raise ValueError(f"{name} is sparse or nested but must be a strided tensor")
    if axes is not None and value.dim() != len(axes):
        raise ValueError(f"{name} has {value.dim()} axes but must be ({', '.join(axes)})")
    return value


def optional_tensor(name: str, value: Any) -> Tensor | None:
    return None if value is None else tensor(name, value)


def mask(value: Any) -> str:
    if value is None:
        return "none"
    if not isinstance(value, str) or value not in _MASKS:
        raise _refusal("mask", value, "'none', 'causal' or 'causal_top_left'")
    return value


def window(value: Any) -> tuple[int | None, int | None]:
    if value is None or _is_integer(value, -1, -1):
        return None, None
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise _refusal("window", value, "a pair (left, right), or None")
    return _reach("window.left", value[0]), _reach("window.right", value[1])


def _reach(name: str, value: Any) -> Any:
    if value is not None and not _is_integer(value, -1, 2**63 - 1):
        raise _refusal(name, value, "a 64-bit count of keys, or None or -1 for no limit")
    return None if value == -1 else value


def number(name: str, value: Any) -> Any:
    is_real = isinstance(value, (float, int, Real, torch.SymFloat, torch.SymInt))
    if value is not None and (not is_real or isinstance(value, bool)):
        raise _refusal(name, value, "a number, or None")
    return value


def softcap(value: Any) -> Any:
    return None if number("softcap", value) == 0 else value


def splits(value: Any) -> Any:
    if value is not None and not _is_integer(value, 0, 2**31 - 1):
        raise _refusal("splits", value, "a small count, or None or 0 to let the library choose")
    return None if value == 0 else value


def block_size(value: Any) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, (tuple, list)) else (value, value)
    if len(pair) != 2 or not all(_is_integer(x, 1, 2**30) for x in pair):
        raise _refusal("block_size", value, "a positive count, or a pair (queries, keys)")
    return pair[0], pair[1]


def out(tensor: Tensor, q: Tensor, v: Tensor, dtype: torch.dtype | None) -> None:
    shape = (*q.shape[:-1], v.shape[-1])
    if tensor.shape != shape:
        raise ValueError(f"out has the shape {tuple(tensor.shape)} but must have {shape}")
    if tensor.device != q.device:
        raise ValueError(f"out is on {tensor.device} but must be on {q.device}")
    if tensor.dtype not in ((q.dtype, torch.float32) if dtype is None else (dtype,)):
        rule = f"{q.dtype} or torch.float32" if dtype is None else f"out_dtype, which is {dtype}"
        raise ValueError(f"out is {tensor.dtype} but must be {rule}")


def shares_storage(tensor: Tensor, tensors: list[Tensor]) -> bool:
    """Whether another of `tensors`, which has this one once, lies in its storage."""
    storage = tensor.untyped_storage().data_ptr()
    return sum(x.untyped_storage().data_ptr() == storage for x in tensors) > 1


def flag(name: str, value: Any) -> bool:
    if hasattr(value, "__len__") or value not in (False, True):
        raise _refusal(name, value, "True or False")
    return bool(value)


def out_dtype(value: Any) -> torch.dtype | None:
    if value is not None and (not isinstance(value, torch.dtype) or value not in _OUT_DTYPES):
        raise _refusal("out_dtype", value, "torch.bfloat16, torch.float16, torch.float32 or None")
    return value


def autocast(tensor: Tensor) -> Tensor:
    """Follows PyTorch's own attention, for which autocast leaves only float64 as it is."""
    kind = tensor.device.type
    if tensor.is_meta or not torch.is_autocast_enabled(kind):
        return tensor
    is_cast = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(kind)) if is_cast else tensor


def dropout(value: Any) -> float:
    if not 0 <= (number("dropout", value) or 0) <= 1:
        raise _refusal("dropout", value, "a number from 0 to 1")
    return float(value or 0)
