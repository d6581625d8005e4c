"""Takes the place of each of PyTorch's CUDA kernels, below autograd and autocast."""

import contextlib
import functools
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch

from tcgen05_sim import pytorch_host, runtime
from tcgen05_sim.pytorch_tensors import (
    CPU,
    device_tensor_like,
    map_values,
    on_host,
    rows_of,
    tensors_in,
)

# These launch no kernel.
KEPT = {
    *("empty", "empty_strided", "_efficientzerotensor", "resize_", "set_", "is_set_to"),
    *("as_strided", "view", "view_as_real", "view_as_complex", "_reshape_alias", "unfold"),
    *("record_stream", "_local_scalar_dense", "_fused_sdp_choice", "_use_cudnn_ctc_loss"),
}
# These are written once for all devices, and go to a CUDA kernel without the dispatcher.
ADDED = ("convolution", "convolution_backward")

LIBRARY_FOLDERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
Keys = torch._C.DispatchKey
_library = torch.library.Library("aten", "IMPL")


def script_line() -> str:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
            return f" at {frame.f_code.co_filename}:{line}"
    return ""


@functools.cache
def operator_named(name: str) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


class Call:
    """One call of an operator, with CPU tensors over its arguments' memory."""

    def __init__(self, operator: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.operator = operator
        self.what = f"PyTorch's {operator.overloadpacket.__name__}{script_line()}"
        self.generator = torch.cuda.default_generators[0]
        self.aliases: dict[int, torch.Tensor] = {}
        self.arguments, self.options = map_values(self.for_host, (arguments, options))

        parameters = operator._schema.arguments
        given = dict(zip((each.name for each in parameters), arguments, strict=False)) | options
        self.inputs = [x for x in tensors_in([*given.values()]) if x.is_cuda]
        outputs = [each for each in parameters if each.alias_info and each.alias_info.is_write]
        self.outputs = [x for each in outputs for x in tensors_in(given.get(each.name))]
        # By the name of its alias set, what the operator returns of its own arguments.
        self.returned = {
            frozenset(each.alias_info.before_set): given.get(each.name) for each in outputs
        }
        if operator.overloadpacket is torch.ops.aten.native_batch_norm:  # Its schema hides these.
            self.outputs += tensors_in(arguments[3:5] if arguments[5] else [])
        self.written = [self.aliases.get(id(x), x) for x in self.outputs]
        self.resizable = [
            x for each in outputs if each.kwarg_only for x in tensors_in(given[each.name])
        ]

    def for_host(self, value: Any) -> Any:
        if isinstance(value, torch.Generator) and value.device.type == "cuda":
            self.generator = value
            return None
        if isinstance(value, torch.device) and value.type == "cuda":
            return CPU
        if not isinstance(value, torch.Tensor) or not value.is_cuda:
            return value
        if id(value) not in self.aliases:
            self.aliases[id(value)] = on_host(value)
        return self.aliases[id(value)]

    def compute(self) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in self.operator.tags
        draws = pytorch_host.drawing_from(self.generator) if is_random else contextlib.nullcontext()
        with draws, torch.no_grad(), torch.autocast("cpu", enabled=False):
            return pytorch_host.compute(self.operator, self.arguments, self.options, self.written)

    def substitute(self, replacements: dict[int, torch.Tensor]) -> None:
        self.arguments, self.options, self.written = map_values(
            lambda x: replacements.get(id(x), x), (self.arguments, self.options, self.written)
        )

    def shapes(self) -> Any:
        """The results as meta tensors. An `out` is given its size."""
        metas = {
            id(x): x.new_empty_strided(x.shape, x.stride(), device="meta")
            for x in self.aliases.values()
        }
        arguments, options = map_values(
            lambda x: torch.device("meta") if x is CPU else metas.get(id(x), x),
            (self.arguments, self.options),
        )
        results = pytorch_host.call_overload(self.operator, arguments, options)
        for out in self.resizable:
            alias = self.aliases[id(out)]
            if (shape := metas[id(alias)].shape) != out.shape:
                self.substitute({id(alias): on_host(out.resize_(shape))})
        return results

    def with_own_arguments(self, results: Any) -> Any:
        """Gives new results memory on the device, and returns the others as they were passed."""
        returns = self.operator._schema.returns
        if not returns:
            return None
        values = [
            self.returned[frozenset(each.alias_info.before_set)]
            if each.alias_info
            else map_values(
                lambda x: device_tensor_like(x) if isinstance(x, torch.Tensor) else x, value
            )
            for each, value in zip(
                returns, [results] if len(returns) == 1 else results, strict=True
            )
        ]
        return values[0] if len(returns) == 1 else tuple(values)

    def pairs_to_copy(self, results: Any) -> list[tuple[int, torch.Tensor]]:
        """The new tensors among the results, each with its position there."""
        passed = {id(x) for x in self.outputs}
        return [(i, x) for i, x in enumerate(tensors_in(results)) if id(x) not in passed]

    def enqueue(
        self, stream: int, new: list[tuple[int, torch.Tensor]], at_replay: Any = None
    ) -> None:
        reads = [rows for x in self.inputs for rows in rows_of(x)]
        writes = [
            rows for x in [*self.outputs, *(x for _, x in new)] if x.is_cuda for rows in rows_of(x)
        ]
        runtime.enqueue(stream, self.what, reads, writes, at_replay)

    def run_now(self, stream: int) -> Any:
        # The CPU cannot grow memory that it does not own, so an empty `out` is computed apart.
        apart = {
            id(out): torch.empty_like(out, device=CPU) for out in self.resizable if out.numel() == 0
        }
        self.substitute(
            {id(self.aliases[key]): x for key, x in apart.items() if key in self.aliases}
        )
        computed = self.compute()
        for out in self.resizable:
            result = apart.get(id(out), self.aliases.get(id(out), out))
            if result.shape != out.shape:
                out.resize_(result.shape)
            if id(out) in apart:
                on_host(out).copy_(result)
        results = self.with_own_arguments(computed)
        new = self.pairs_to_copy(results)
        values = list(tensors_in(computed))
        for i, tensor in new:
            on_host(tensor).copy_(values[i])
        self.enqueue(stream, new)
        if self.waits_for_result():
            runtime.synchronize(stream)
        return results

    def capture(self, stream: int) -> Any:
        results = self.with_own_arguments(self.shapes())
        new = self.pairs_to_copy(results)
        targets = [(i, on_host(tensor)) for i, tensor in new]

        def replay() -> bool:
            try:
                values = list(tensors_in(self.compute()))
                for i, target in targets:
                    target.copy_(values[i])
            except Exception:
                traceback.print_exc()
                return False
            return True

        self.enqueue(stream, new, replay)
        self.inputs, self.outputs, self.resizable, self.returned = [], [], [], {}
        return results

    def waits_for_result(self) -> bool:
        """Whether the host must see the result on a GPU too, to learn a value or a size."""
        if self.operator.overloadpacket is torch.ops.aten.index:
            return any(x.dtype in (torch.bool, torch.uint8) for x in tensors_in(self.arguments[1]))
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        return not tags.isdisjoint(self.operator.tags)


def require_one_device(operator: Any, arguments: Any, options: dict[str, Any]) -> None:
    """A GPU takes only scalars and indices from the host."""
    if "index" not in operator.name() and "ctc_loss" not in operator.name():
        for tensor in tensors_in([arguments, [*options.values()]]):
            if (
                not tensor.is_cuda
                and tensor.dim() > 0
                and not operator.name().startswith("aten::_foreach")
            ):
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, cuda:0 and {tensor.device}!"
                )


def run(name: str, /, *arguments: Any, **options: Any) -> Any:
    operator = operator_named(name)
    require_one_device(operator, arguments, options)
    call = Call(operator, arguments, options)
    stream = torch._C._cuda_getCurrentRawStream(0)
    try:
        if not torch.cuda.is_current_stream_capturing():
            return call.run_now(stream)
        if call.waits_for_result():
            runtime.synchronize(stream)  # It fails, as on a GPU.
        return call.capture(stream)
    except NotImplementedError as problem:
        raise runtime.refusal(
            f"{call.what} cannot run on the CPU ({str(problem).splitlines()[0]}); "
            "compute it in another type, or from other operators"
        ) from problem


def copy(to: torch.Tensor, source: Any, non_blocking: bool = False) -> Any:
    """PyTorch's own code serves a copy to or from the host, with cudaMemcpyAsync."""
    if not isinstance(source, torch.Tensor):
        return to.fill_(source)
    if to.is_cuda and source.is_cuda:
        return run("aten::copy_", to, source)
    keys = torch._C.DispatchKeySet(Keys.CPU)
    return torch.ops.aten.copy_.default.redispatch(keys, to, source, non_blocking)


def attention(
    query: Any, key: Any, value: Any, mask: Any = None, *rest: Any, **options: Any
) -> Any:
    """Whichever fused kernel a script asks for, it gets the plain formula."""
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -torch.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(
        query, key, value, mask, *rest, **options
    )[0]


def replace_kernels() -> None:
    names = [
        name
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
        if name.startswith("aten::") and name.removeprefix("aten::").partition(".")[0] not in KEPT
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is replaced.
        for name in {*names, *(f"aten::{name}" for name in ADDED)}:
            _library.impl(name, functools.partial(run, name), "CUDA")
        _library.impl("copy_", copy, "CUDA")
        for key in ("CUDA", "AutogradCUDA"):
            _library.impl("scaled_dot_product_attention", attention, key)
