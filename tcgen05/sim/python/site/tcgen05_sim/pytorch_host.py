"""Computes an operator on CPU tensors as its CUDA kernel would, where the two differ."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tcgen05_sim import pytorch_products
from tcgen05_sim.pytorch_tensors import map_values, tensors_in

aten = torch.ops.aten
HALVES = (torch.float16, torch.bfloat16)

# In 16 bits the CPU does these slowly, or rounds more often than a GPU, which sums in fp32.
WIDENED = {
    *("addbmm", "addmm", "_addmm_activation", "addmv", "baddbmm", "bmm", "dot", "vdot"),
    *("convolution", "convolution_backward", "cumsum", "cumprod", "_softmax", "_log_softmax"),
    *("_softmax_backward_data", "_log_softmax_backward_data", "embedding_dense_backward"),
    *("native_layer_norm", "native_layer_norm_backward", "native_batch_norm"),
    *("native_batch_norm_backward", "native_group_norm", "native_group_norm_backward"),
}
# Their results after the first are statistics, which a GPU keeps in fp32.
WITH_STATISTICS = {"native_layer_norm", "native_batch_norm"}


@contextlib.contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Seeds the CPU's generator from a device's for one call, and moves the device's on."""
    saved = torch.default_generator.get_state()
    offset = generator.get_offset()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)))
    generator.set_offset(offset + 4)
    try:
        yield
    finally:
        torch.default_generator.set_state(saved)


def call_overload(operator: Any, arguments: Any, options: dict[str, Any]) -> Any:
    # A Python number that PyTorch had wrapped as a tensor arrives unwrapped.
    has_number = any(
        str(parameter.type) == "Tensor" and isinstance(value, int | float | complex)
        for parameter, value in zip(operator._schema.arguments, arguments, strict=False)
    )
    return (operator.overloadpacket if has_number else operator)(*arguments, **options)


def in_fp32(operator: Any, arguments: Any, options: dict[str, Any], written: list[Any]) -> Any:
    name = operator.overloadpacket.__name__.removesuffix("_")
    inputs = list(tensors_in([arguments, [*options.values()]]))
    dtype = next(tensor.dtype for tensor in inputs if tensor.dtype in HALVES)
    if name in ("_softmax", "_log_softmax") and arguments[2]:
        arguments, dtype = (*arguments[:2], False), torch.float32
    elif name.endswith("softmax_backward_data"):
        arguments, dtype = (*arguments[:3], torch.float32), arguments[3]
    elif options.get("dtype"):
        options, dtype = options | {"dtype": None}, options["dtype"]
    wide = {id(tensor): tensor.float() for tensor in inputs if tensor.dtype in HALVES}
    result = call_overload(
        operator, *map_values(lambda x: wide.get(id(x), x), (arguments, options))
    )
    for tensor in written:
        if (twin := wide.get(id(tensor))) is not None:
            (tensor if tensor.shape == twin.shape else tensor.resize_(twin.shape)).copy_(twin)
    if name in WITH_STATISTICS:
        return result[0].to(dtype), *result[1:]
    if name.endswith("norm_backward"):  # Weights in fp32 have gradients in fp32.
        weight = arguments[
            {"native_layer_norm_backward": 5, "native_group_norm_backward": 4}.get(name, 2)
        ]
        types = [dtype, *[dtype if weight is None else weight.dtype] * 2]
        return tuple(x if x is None else x.to(to) for x, to in zip(result, types, strict=True))
    return map_values(lambda x: x if x is None else x.to(dtype), result)


def has_cpu_kernel(operator: Any) -> bool:
    return any(
        torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key)
        for key in (
            "CPU",
            "CompositeExplicitAutograd",
            "CompositeExplicitAutogradNonFunctional",
            "CompositeImplicitAutograd",
        )
    )


def stand_in(operator: Any) -> Callable[..., Any] | None:
    """For an operator that PyTorch has only for GPUs."""
    if own := pytorch_products.STAND_INS.get(operator.name()):
        return own
    if has_cpu_kernel(operator):
        return None
    from torch._decomp import decomposition_table

    if operator not in decomposition_table:
        raise NotImplementedError("PyTorch has it only for GPUs")
    decomposition: Callable[..., Any] = decomposition_table[operator]
    return decomposition


def compute(operator: Any, arguments: Any, options: dict[str, Any], written: list[Any]) -> Any:
    if function := stand_in(operator):
        return function(*arguments, **options)
    name = operator.overloadpacket.__name__.removesuffix("_")
    floats = [tensor.dtype for tensor in tensors_in(arguments) if tensor.is_floating_point()]
    # A product of mixed types is an error, which widening would hide.
    is_mixed_product = name.endswith(("mm", "mv", "dot")) and len(set(floats)) > 1
    if name in WIDENED and any(dtype in HALVES for dtype in floats) and not is_mixed_product:
        return in_fp32(operator, arguments, options, written)
    return call_overload(operator, arguments, options)
