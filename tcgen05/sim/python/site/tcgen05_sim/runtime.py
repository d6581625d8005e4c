"""The simulator's side of the adapters: runtime/api/python_api.cpp, through ctypes."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

library = ctypes.CDLL(None)  # The simulator is preloaded.

# Its first byte, the distance between rows, their width in bytes, and their number.
Rows = tuple[int, int, int, int]

_Work = ctypes.CFUNCTYPE(ctypes.c_bool)
_captured_work: list[object] = []  # A graph may call these until the program ends.
_notes: set[str] = set()


def is_loaded() -> bool:
    return hasattr(library, "tcgen05_sim_refuse")


def refusal(message: str) -> NotImplementedError:
    """Makes the run exit 87, even if the script catches the exception that this returns."""
    library.tcgen05_sim_refuse(os.fsencode(message))
    return NotImplementedError(f"tcgen05-sim: {message}")


def note_once(message: str) -> None:
    if message not in _notes:
        _notes.add(message)
        print(f"tcgen05-sim: note: {message}", file=sys.stderr)


def take_errors() -> str:
    library.tcgen05_sim_take_errors.restype = ctypes.c_char_p
    return os.fsdecode(library.tcgen05_sim_take_errors())


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tcgen05-sim", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def use_own_cache(variable: str, name: str) -> None:
    """What is built or tuned for the simulator must not reach a GPU through a shared cache."""
    given = os.environ.get(variable)
    if not given:
        os.environ[variable] = str(cache_folder(name))
    elif "tcgen05-sim" not in Path(given).parts:
        os.environ[variable] = str(Path(given, "tcgen05-sim"))


def check(error: int) -> None:
    if error != 0:
        library.cudaGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(f"CUDA error: {library.cudaGetErrorString(error).decode()}")


def enqueue(
    stream: int,
    what: str,
    reads: Sequence[Rows],
    writes: Sequence[Rows],
    at_replay: Callable[[], bool] | None = None,
) -> None:
    """Tells the checks of work that is done, or gives a captured stream work for each replay."""
    fields = [field for rows in (*reads, *writes) for field in rows]
    work = _Work(at_replay) if at_replay else None
    if work:
        _captured_work.append(work)
    check(
        library.tcgen05_sim_enqueue(
            ctypes.c_void_p(stream),
            os.fsencode(what),
            (ctypes.c_size_t * len(fields))(*fields),
            ctypes.c_size_t(len(reads)),
            ctypes.c_size_t(len(writes)),
            work,
        )
    )


@functools.cache
def samples() -> bool:
    library.tcgen05_sim_samples.restype = ctypes.c_bool
    return bool(library.tcgen05_sim_samples())


def multiply(addresses: Sequence[int], sizes: Sequence[int], is_bf16: bool) -> None:
    """Takes the addresses of A, B and D, and M, N and K, none of which is 0."""
    library.tcgen05_sim_multiply(
        *map(ctypes.c_void_p, addresses), *map(ctypes.c_size_t, sizes), is_bf16
    )


def synchronize(stream: int) -> None:
    check(library.cudaStreamSynchronize(ctypes.c_void_p(stream)))


def architecture() -> int:
    """Such as 100."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    for part, attribute in ((major, 75), (minor, 76)):  # cudaDevAttrComputeCapability...
        check(library.cudaDeviceGetAttribute(ctypes.byref(part), attribute, 0))
    return 10 * major.value + minor.value


def allocated_bytes() -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    check(library.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total)))
    return total.value - free.value
