"""Triton and Gluon need only the simulator's driver, and benchmarks that end soon."""

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tcgen05_sim import runtime, triton_cublas

# Every configuration gets the same time, so an autotuner checks them all and keeps the first.
MILLISECONDS = 1.0


def before(_spec: object) -> None:
    runtime.use_own_cache("TRITON_CACHE_DIR", "triton")
    # With line info, a cubin has a copy of its PTX.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "0"
    os.environ["TRITON_LIBCUDA_PATH"] = str(Path(__file__).parents[2])


def run_once(
    subject: Callable[[], object],
    *_options: object,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **_others: object,
) -> float | list[float]:
    runtime.note_once(
        f"a benchmark runs its subject once, and its {MILLISECONDS} ms is no GPU time"
    )
    subject()
    runtime.check(runtime.library.cudaDeviceSynchronize())
    if quantiles is not None and len(quantiles) > 1:
        return [MILLISECONDS] * len(quantiles)
    return [MILLISECONDS] if return_mode == "all" else MILLISECONDS


def skip_report(*_arguments: object, **_options: object) -> None:
    runtime.note_once("triton.testing.perf_report is skipped, with all the kernels that it times")


def after(_triton: ModuleType) -> None:
    testing: Any = importlib.import_module("triton.testing")
    testing.do_bench = testing.do_bench_cudagraph = run_once
    testing.Mark.run = skip_report
    native: Any = importlib.import_module("triton._C.libtriton")
    native.nvidia.cublas.CublasLt = triton_cublas.CublasLt
