"""Prepares Python's GPU packages for tcgen05-sim, as a script imports them.

Each package has an adapter here, which does only what the simulated CUDA runtime cannot.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every process's start.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any, SupportsIndex

# A module, the package that has it, and the adapter whose `before` and `after` surround its import.
_ADAPTERS = {
    "cuda.bindings.runtime": ("cuda-bindings", "cuda_runtime"),
    "cutlass": ("nvidia-cutlass-dsl", "cute_dsl"),
    "torch": ("torch", "pytorch"),
    "torch._inductor.config": ("torch", "inductor"),
    "triton": ("triton", "triton_adapter"),
    "_pytest.config": ("pytest", "pytest_plugin"),
}


def _adapt(name: str, step: str, subject: object) -> None:
    from tcgen05_sim import runtime

    package, adapter = _ADAPTERS[name]
    if not runtime.is_loaded():
        return
    try:
        if function := getattr(importlib.import_module(f"{__name__}.{adapter}"), step, None):
            function(subject)
    except (AttributeError, ImportError, KeyError, TypeError) as problem:
        from importlib.metadata import version

        raise runtime.refusal(
            f"{package} {version(package)} is not a release that the simulator understands "
            f"({problem!r}); the manual's page on Python kernels lists those that were tried"
        ) from problem


class _Loader:
    def __init__(self, spec: importlib.machinery.ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        _adapt(self._spec.name, "before", self._spec)
        self._loader.exec_module(module)
        _adapt(self._spec.name, "after", module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec and spec.origin:  # A namespace package is only some folder of that name.
                spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Finders(list["Any"]):
    """Keeps the first finder first. One that got ahead of it, as pytest's does, could import a
    package without its adapter."""

    def insert(self, index: SupportsIndex, finder: object) -> None:
        super().insert(index or 1, finder)


def start() -> None:
    if "TCGEN05_SIM_SESSION" in os.environ:
        sys.meta_path = _Finders([_Finder(), *sys.meta_path])
