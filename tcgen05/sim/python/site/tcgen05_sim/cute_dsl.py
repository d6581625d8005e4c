"""The CuTe DSL launches through a library that has the CUDA runtime linked in.

Its wheel also has that library's own code as an archive. Linked alone, it calls the simulator.
"""

import hashlib
import os
import subprocess
import tempfile
from importlib.machinery import ModuleSpec
from pathlib import Path

from tcgen05_sim import runtime

ARCHIVE = "libcuda_dialect_runtime_static.a"
LIBRARY = "libcute_dsl_runtime.so"


def relink(archive: Path) -> Path:
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()[:16]
    library = runtime.cache_folder(f"cute-dsl/{digest}") / LIBRARY
    if library.exists():
        return library
    # Another process may be doing the same, so the file appears only when it is whole.
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        linked = Path(scratch, LIBRARY)
        whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
        try:
            subprocess.run(["cc", "-shared", "-o", str(linked), *whole], check=True)
        except (OSError, subprocess.CalledProcessError) as problem:
            raise runtime.refusal(
                f"the CuTe DSL's runtime must be linked anew, and `cc` failed ({problem}); "
                "install gcc"
            ) from problem
        linked.replace(library)
    return library


def before(spec: ModuleSpec) -> None:
    roots = [
        folder for folder in Path(spec.origin or "").parents if folder.name == "nvidia_cutlass_dsl"
    ]
    if not roots:
        return  # CUTLASS's older Python interface has the same name.
    archives = sorted([*roots[0].glob(f"lib/{ARCHIVE}"), *roots[0].glob(f"cu*/lib/{ARCHIVE}")])
    if not archives:
        raise ImportError(f"it has no {ARCHIVE}")
    given = os.environ.get("CUTE_DSL_LIBS", "").split(os.pathsep)
    others = [path for path in given if path and Path(path).name != LIBRARY]
    os.environ["CUTE_DSL_LIBS"] = os.pathsep.join([str(relink(archives[-1])), *others])
    # With line info, a cubin has a copy of its PTX.
    os.environ["CUTE_DSL_LINEINFO"] = "1"
