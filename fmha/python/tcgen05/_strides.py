"""Attention for the drop-ins, whose callers may bring any head dim and any strides."""

from typing import Any

import torch
from torch import Tensor

from tcgen05 import _arguments, _operators

MAX_DIM = 512


def readable(tensor: Tensor) -> Tensor:
    """Pads the dim with zeros to a multiple of 8, and copies only what the kernels cannot read."""
    if gap := -tensor.shape[-1] % 8:
        return torch.nn.functional.pad(tensor, (0, gap)).contiguous()
    strides = tensor.stride()
    fits = strides[-1] == 1 and all(stride % 8 == 0 for stride in strides[:-1])
    # A compiler's tensors have no address, and it aligns its own.
    if fits and (not _operators.is_plain(tensor) or tensor.data_ptr() % 16 == 0):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def attend(function: Any, q: Tensor, k: Tensor, v: Tensor, *arrays: Any, **options: Any) -> Any:
    """Calls one of tcgen05.fmha's functions. The output is contiguous."""
    if _operators.is_plain(q, k, v):
        try:
            return function(q, k, v, *arrays, **options)
        except ValueError:
            pass  # The library's own checks are quicker than those below, and it enqueued nothing.
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        if _arguments.tensor(name, tensor).dim() == 0:
            raise ValueError(f"{name} has no axes")
    dim, value_dim = q.shape[-1], v.shape[-1]
    if k.shape[-1] != dim:
        raise ValueError(f"k.dim is {k.shape[-1]} but q.dim is {dim}")
    if options.get("scale") is None and dim % 8 != 0:
        options["scale"] = dim**-0.5
    out, lse = function(*(readable(_arguments.autocast(x)) for x in (q, k, v)), *arrays, **options)
    return (out if value_dim % 8 == 0 else out[..., :value_dim].contiguous()), lse
