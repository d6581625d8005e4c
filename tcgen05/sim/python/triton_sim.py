"""Runs a Triton kernel on NumPy arrays through `tcgen05-sim --launch`, with no GPU or PyTorch."""

import json
import math
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import triton
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget

# By NumPy's names. Those from bfloat16 on are the types of ml_dtypes.
TRITON_TYPES = {
    "bool": "i1",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}
SCALAR_TYPES = {"i1": "u8", "i32": "s32", "i64": "s64", "fp32": "f32"}
# Triton numbers these as `tensormap.replace` does.
MAP_TYPES = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32_ftz", "f64", "bf16"]
MAP_TYPES += ["tf32", "tf32_ftz", "b4x16", "b4x16_p64", "b6x16_p32"]
SWIZZLES = [0, 32, 64, 128]

Json = dict[str, Any]


@dataclass(frozen=True)
class Descriptor:
    """What Triton's host-side TensorDescriptor is to a PyTorch tensor."""

    array: NDArray[Any]
    block_shape: Sequence[int]


def type_of(value: object) -> str:
    if isinstance(value, Descriptor):
        return f"tensordesc<{TRITON_TYPES[value.array.dtype.name]}{list(value.block_shape)}>"
    if isinstance(value, np.ndarray):
        return "*" + TRITON_TYPES[value.dtype.name]
    if isinstance(value, bool):
        return "i1"
    if isinstance(value, int | np.integer):
        return "i32" if -(2**31) <= int(value) < 2**31 else "i64"
    if isinstance(value, float | np.floating):
        return "fp32"
    raise TypeError(f"a kernel cannot take {type(value).__name__}")


class Launch:
    """A kernel compiled for `arch`. Keywords are its arguments by name, and Triton's options."""

    def __init__(
        self, kernel: Any, grid: Sequence[int], *args: Any, arch: int = 100, **kwargs: Any
    ):
        options = {name: value for name, value in kwargs.items() if name not in kernel.arg_names}
        named = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
        bound = kernel.signature.bind(*args, **named)
        bound.apply_defaults()
        signature, constants, attributes = {}, {}, {}
        self.values: dict[str, Any] = {}
        for parameter, (name, value) in zip(kernel.params, bound.arguments.items(), strict=True):
            if parameter.is_constexpr or value is None:
                signature[name], constants[name] = "constexpr", value
                continue
            signature[name], self.values[name] = type_of(value), value
            # As Triton's launcher does. Without it, loads are neither wide nor pipelined.
            if signature[name][0] == "*" or (signature[name] in ("i32", "i64") and value % 16 == 0):
                attributes[parameter.num,] = [["tt.divisibility", 16]]
        source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
        compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)
        self.ptx: str = compiled.asm["ptx"]
        self.metadata = compiled.metadata
        self.grid = list(grid)
        self.arch = arch

    def save(self, folder: Path) -> dict[str, NDArray[Any]]:
        """Writes launch.json and the files that it names. Returns the buffers' arrays."""
        metadata = self.metadata
        arrays: dict[str, NDArray[Any]] = {}
        arguments = self._arguments(arrays)
        buffers: Json = {}
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array.view(f"u{array.itemsize}"))
            buffers[name] = {"in": f"{name}.npy", "out": f"{name}.out.npy"}
        # Every Triton kernel ends with these two parameters.
        for name in ("global_scratch", "profile_scratch"):
            size = getattr(metadata, f"{name}_size") * metadata.num_ctas * math.prod(self.grid)
            buffers[f"({name})"] = {"dtype": "uint8", "shape": [size]}
            arguments.append({"buffer": f"({name})"})
        description = {
            "version": 1,
            "ptx": "kernel.ptx",
            "kernel": metadata.name,
            "grid": [self.grid[0] * metadata.num_ctas, *self.grid[1:]],
            "block": 32 * metadata.num_warps,
            "cluster": metadata.num_ctas,
            "shared_bytes": metadata.shared,
            "buffers": buffers,
            "arguments": arguments,
        }
        (folder / "kernel.ptx").write_text(self.ptx)
        (folder / "launch.json").write_text(json.dumps(description, indent=1))
        return arrays

    def run(self, *options: str, simulator: str = "tcgen05-sim") -> None:
        """Updates the arrays. Raises CalledProcessError unless the simulator exits 0."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            arrays = self.save(folder)
            command = [simulator, f"--arch=sm_{self.arch}a", *options]
            subprocess.run([*command, "--launch", folder / "launch.json"], check=True)
            for buffer, array in arrays.items():
                if array.flags.writeable:
                    array[...] = np.load(folder / f"{buffer}.out.npy").view(array.dtype)

    def _arguments(self, arrays: dict[str, NDArray[Any]]) -> list[Json]:
        arguments: list[Json] = []
        maps = iter(getattr(self.metadata, "tensordesc_meta", None) or [])
        for name, value in self.values.items():
            if isinstance(value, Descriptor):
                arguments += descriptor_arguments(
                    buffer_for(name, value.array, arrays), value, next(maps)
                )
            elif isinstance(value, np.ndarray):
                arguments.append({"buffer": buffer_for(name, value, arrays)})
            elif (kind := SCALAR_TYPES[type_of(value)]) == "f32":
                arguments.append({kind: float(value) if math.isfinite(value) else str(value)})
            else:
                arguments.append({kind: int(value)})
        return arguments


def buffer_for(name: str, array: NDArray[Any], arrays: dict[str, NDArray[Any]]) -> str:
    """An array that is passed twice is one buffer."""
    if not array.flags.c_contiguous:
        raise ValueError(f"{name} must be C-contiguous")
    for other_name, other in arrays.items():
        if other is array:
            return other_name
        if np.may_share_memory(other, array):
            raise ValueError(f"{name} overlaps {other_name}; pass the same array, or a copy")
    arrays[name] = array
    return name


def descriptor_arguments(buffer: str, descriptor: Descriptor, layout: Json) -> list[Json]:
    """A descriptor becomes a tensor map, its extents and its strides."""
    array = descriptor.array
    if layout["fp4_padded"]:
        raise ValueError(f"{buffer}: descriptors of padded 4-bit elements are not supported")
    tensor_map = {
        "tensor_map": buffer,
        "type": MAP_TYPES[layout["elem_type"]],
        "box": layout["block_size"],
        "swizzle": SWIZZLES[layout["swizzle"]],
    }
    extents = [{"s32": extent} for extent in array.shape]
    return [tensor_map, *extents, *({"s64": stride // array.itemsize} for stride in array.strides)]
