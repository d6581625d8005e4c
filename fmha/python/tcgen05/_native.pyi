from collections.abc import Sequence
from typing import Any, TypeAlias

from torch import Tensor

_Array: TypeAlias = Tensor | None

# query_offsets, key_offsets, key_lengths, page_table and faults.
_Sequences: TypeAlias = tuple[_Array, _Array, _Array, _Array, _Array]
# key_ranges, bias, block_mask, a block's queries and keys, tree and alibi_slopes. Each tensor has
# four axes, with heads before queries.
Masks: TypeAlias = tuple[_Array, _Array, _Array, int, int, _Array, _Array]
# mask, scale, the window's left and right, softcap, sinks, splits, batch_invariant, and those two.
Options: TypeAlias = tuple[
    int, float | None, int | None, int | None, float | None, _Array, int | None, bool,
    _Sequences | None, Masks | None,
]  # fmt: skip
# The probability and the seed.
_Dropout: TypeAlias = tuple[float, _Array]

def forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: _Array,
    options: Options,
    dropout: _Dropout | None,
    heads_first: bool,
) -> None: ...
def backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    options: Options,
    dropout: _Dropout | None,
    # dout, dlse, dq, dk, dv, dsinks, dbias and are_keys_partial.
    gradients: tuple[Tensor, _Array, Tensor, Tensor, Tensor, _Array, _Array, bool],
) -> None: ...
def merge(parts: Sequence[tuple[Tensor, Tensor]], out: Tensor, lse: Tensor) -> None: ...
def append(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    key_lengths: Tensor,
    new_key_lengths: Tensor,
    page_table: _Array,
    # cos, sin, interleaved, q, rotated_q and queries_advance.
    rotary: tuple[Tensor, Tensor, bool, Tensor, Tensor, bool] | None,
) -> None: ...

# The cache, its format, the indices and the lengths.
_Pool = tuple[Any, ...]

def attend_latent(
    q: Tensor,
    out: Tensor,
    statistics: Tensor,
    pool: _Pool,
    extra: _Pool | None,
    page_table: _Array,
    key_lengths: _Array,
    causal: bool,
    scale: float | None,
    sinks: _Array,
    as_flash_mla: bool,
) -> None: ...
def write_latent_cache(tokens: Tensor, slots: Tensor, cache: Tensor, format: int) -> None: ...

# The codes, the descales as (batch, 1, heads, 1), and the block scales.
_Codes: TypeAlias = tuple[Tensor, _Array, _Array]

def attend_fp8(
    q: _Codes, k: _Codes, v: _Codes, out: Tensor, lse: Tensor, options: Options
) -> None: ...
def quantize(x: Tensor, codes: _Codes, calibrates: bool) -> None: ...
def append_fp8(
    k: Tensor,
    v: Tensor,
    k_cache: _Codes,
    v_cache: _Codes,
    key_lengths: Tensor,
    new_key_lengths: Tensor,
    page_table: _Array,
) -> None: ...
