from collections.abc import Callable, Sequence
from enum import Enum
from typing import Protocol, TypeAlias

class Type(Enum):
    fp32 = 0
    fp16 = 2
    bf16 = 3

class Mask(Enum):
    none = 0
    causal = 1
    causal_top_left = 2

class _Memory(Protocol):
    def data_ptr(self) -> int: ...

# An address, a type, the extents of (batch, seq, heads, dim), and the first three's strides.
View: TypeAlias = tuple[int, Type, Sequence[int], Sequence[int]]

def forward(
    *,
    q: View,
    k: View,
    v: View,
    out: View,
    lse: int,
    count: int,
    query_offsets: int,
    key_offsets: int,
    key_lengths: int,
    pages: tuple[int, int, int],
    faults: int,
    mask: Mask,
    left: int | None,
    right: int | None,
    scale: float | None,
    softcap: float | None,
    sinks: int,
    splits: int | None,
    batch_invariant: bool,
    allocate: Callable[[int], _Memory],
    stream: int,
) -> None: ...
def merge(parts: Sequence[tuple[View, int]], out: View, lse: int, stream: int) -> None: ...
