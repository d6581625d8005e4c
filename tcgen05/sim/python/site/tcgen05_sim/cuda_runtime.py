"""`cuda.bindings.runtime` has the CUDA runtime linked in, so its functions are replaced.

`cuda.bindings.driver` loads the driver by name, and needs nothing.
"""

import ctypes
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any

from tcgen05_sim import runtime

# Each C function's parameters. "-" is an input, and any other word is the type of a result.
SIGNATURES = {
    "cudaDeviceGetAttribute": "int - -",
    "cudaDeviceSynchronize": "",
    "cudaDriverGetVersion": "int",
    "cudaEventCreate": "cudaEvent_t",
    "cudaEventCreateWithFlags": "cudaEvent_t -",
    "cudaEventDestroy": "-",
    "cudaEventElapsedTime": "float - -",
    "cudaEventRecord": "- -",
    "cudaEventSynchronize": "-",
    "cudaFree": "-",
    "cudaFreeHost": "-",
    "cudaGetDevice": "int",
    "cudaGetDeviceCount": "int",
    "cudaGetLastError": "",
    "cudaGraphDestroy": "-",
    "cudaGraphExecDestroy": "-",
    "cudaGraphInstantiate": "cudaGraphExec_t - -",
    "cudaGraphLaunch": "- -",
    "cudaLibraryLoadData": "cudaLibrary_t - - - - - - -",
    "cudaLibraryUnload": "-",
    "cudaMalloc": "address -",
    "cudaMallocHost": "address -",
    "cudaMemcpy": "- - - -",
    "cudaMemcpyAsync": "- - - - -",
    "cudaMemset": "- - -",
    "cudaMemsetAsync": "- - - -",
    "cudaPeekAtLastError": "",
    "cudaRuntimeGetVersion": "int",
    "cudaSetDevice": "-",
    "cudaStreamBeginCapture": "- -",
    "cudaStreamCreate": "cudaStream_t",
    "cudaStreamCreateWithFlags": "cudaStream_t -",
    "cudaStreamDestroy": "-",
    "cudaStreamEndCapture": "- cudaGraph_t",
    "cudaStreamSynchronize": "-",
    "cudaStreamWaitEvent": "- - -",
}
NUMBERS: dict[str, Any] = {"int": ctypes.c_int, "float": ctypes.c_float, "address": ctypes.c_size_t}


def as_argument(value: Any) -> object:
    """A handle, an enum or an integer goes by value, and a buffer by its address."""
    if value is None or isinstance(value, bytes):
        return value
    try:
        view = memoryview(value)
    except TypeError:
        return ctypes.c_void_p(int(value) if value != [] else 0)
    if view.ndim == 0:  # A NumPy integer.
        return ctypes.c_void_p(int(value))
    return bytes(view) if view.readonly else (ctypes.c_char * view.nbytes).from_buffer(view)


def forwarded(module: Any, name: str) -> Callable[..., tuple[object, ...]]:
    kinds = SIGNATURES[name].split()

    def call(*inputs: object) -> tuple[object, ...]:
        if len(inputs) != kinds.count("-"):
            raise TypeError(f"{name}() takes {kinds.count('-')} positional arguments")
        given = map(as_argument, inputs)
        results = {
            i: NUMBERS.get(kind, ctypes.c_size_t)() for i, kind in enumerate(kinds) if kind != "-"
        }
        arguments = [
            ctypes.byref(results[i]) if i in results else next(given) for i in range(len(kinds))
        ]
        error = getattr(runtime.library, name)(*arguments)
        values = [
            result.value if kinds[i] in NUMBERS else getattr(module, kinds[i])(result.value)
            for i, result in results.items()
        ]
        return module.cudaError_t(error), *(None if error else value for value in values)

    return call


def describing(module: Any, name: str) -> Callable[[Any], tuple[object, bytes]]:
    function = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)((name, runtime.library))
    return lambda error: (module.cudaError_t.cudaSuccess, function(int(error)))


def refused(name: str) -> Callable[..., None]:
    def call(*_arguments: object, **_options: object) -> None:
        raise runtime.refusal(
            f"cuda.bindings.runtime.{name} is not served; call its twin in cuda.bindings.driver"
        )

    return call


def after(module: ModuleType) -> None:
    function_types = (BuiltinFunctionType, type(module.cudaFree))
    for name, value in list(vars(module).items()):
        if name in SIGNATURES:
            setattr(module, name, forwarded(module, name))
        elif name in ("cudaGetErrorName", "cudaGetErrorString"):
            setattr(module, name, describing(module, name))
        elif name.startswith("cuda") and isinstance(value, function_types):
            setattr(module, name, refused(name))
