"""Device tensors as the host and the checks see them."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tcgen05_sim.runtime import Rows

CPU = torch.device("cpu")


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor over the same memory, which it does not own."""
    storage = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), CPU, storage.nbytes()
    )
    alias = torch.empty(0, dtype=tensor.dtype, device=CPU)
    alias.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(alias, tensor.is_conj())
    torch._C._set_neg(alias, tensor.is_neg())
    return alias


def device_tensor_like(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        raise NotImplementedError("its result is sparse")
    strides = torch.empty_like(tensor, device="meta").stride()
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device="cuda")


def rows_of(tensor: torch.Tensor) -> list[Rows]:
    """Exactly the bytes of its elements, so that two streams may share the gaps between them."""
    if tensor.numel() == 0:
        return []
    width = tensor.element_size()
    axes: list[tuple[int, int]] = []
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        pitch = stride * tensor.element_size()
        if size == 1 or pitch == 0:
            continue
        if not axes and pitch <= width:
            width += (size - 1) * pitch
        elif axes and pitch == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0], axes[-1][1] * size)
        else:
            axes.append((pitch, size))
    (pitch, height), *outer = axes or [(width, 1)]
    offsets = itertools.product(*(range(0, step * size, step) for step, size in outer))
    return [(tensor.data_ptr() + sum(parts), pitch, width, height) for parts in offsets]


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to each leaf of an operator's arguments or results."""
    if isinstance(value, dict):
        return {name: map_values(function, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_values(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)
