"""Brings masks and biases into the form that the kernels read, with a copy only where they must."""

import torch
from torch import Tensor

from tcgen05 import _native

_PIECE_BYTES = 16


def _broadcast(name: str, tensor: Tensor, axes: str, full: tuple[int | None, ...]) -> Tensor:
    """Puts axes in front as NumPy does. None in `full` stands for any extent."""
    missing = len(full) - tensor.dim()
    if missing < 0 or any(
        wanted is not None and extent not in (1, wanted)
        for extent, wanted in zip(tensor.shape, full[missing:], strict=True)
    ):
        wanted = ", ".join("any" if x is None else str(x) for x in full)
        raise ValueError(
            f"{name} has the shape {tuple(tensor.shape)} but must broadcast to ({axes}), "
            f"which is ({wanted})"
        )
    return tensor[(None,) * missing] if missing else tensor


def _require_type(name: str, tensor: Tensor, *dtypes: torch.dtype) -> None:
    if tensor.dtype not in dtypes:
        raise ValueError(f"{name} is {tensor.dtype} but must be {' or '.join(map(str, dtypes))}")


def _without_repeats(tensor: Tensor) -> Tensor:
    """Undoes expand() on all axes but the last, so that a copy stays small."""
    return tensor[tuple(slice(0, 1) if x == 0 else slice(None) for x in tensor.stride()[:-1])]


def _is_readable(tensor: Tensor, alignment: int) -> bool:
    """Whether each row is contiguous, starts aligned, and can be read up to an aligned end."""
    size, shape, strides = tensor.element_size(), tensor.shape, tensor.stride()
    if (strides[3] != 1 and shape[3] > 1) or tensor.data_ptr() % alignment != 0:
        return False
    last_row = tensor.storage_offset()
    for extent, stride in zip(shape[:3], strides[:3], strict=True):
        if extent > 1 and stride * size % alignment != 0:
            return False
        last_row += (extent - 1) * stride
    gap = -shape[3] * size % alignment
    return gap == 0 or bool((last_row + shape[3]) * size + gap <= tensor.untyped_storage().nbytes())


def with_aligned_rows(tensor: Tensor, alignment: int = _PIECE_BYTES) -> Tensor:
    """A copy of the same shape."""
    columns = tensor.shape[-1]
    gap = -columns % (alignment // tensor.element_size())
    if gap == 0:
        return tensor.clone(memory_format=torch.contiguous_format)
    return torch.nn.functional.pad(tensor, (0, gap)).contiguous()[..., :columns]


def _readable(tensor: Tensor, alignment: int) -> Tensor:
    if _is_readable(tensor, alignment):
        return tensor
    return with_aligned_rows(_without_repeats(tensor), alignment)


def readable_bias(
    bias: Tensor, dtype: torch.dtype, rows: tuple[int, int, int], keys: int, knows_keys: bool = True
) -> Tensor:
    """`rows` is (batch, heads, queries). Without `knows_keys`, `keys` is only an upper bound."""
    full = (*rows, keys if knows_keys else None)
    bias = _broadcast("bias", bias, "batch, heads, queries, keys", full)
    if bias.dtype not in (torch.bool, dtype, torch.float32):
        if not bias.is_floating_point():
            raise ValueError(f"bias is {bias.dtype} but must be torch.bool or a float")
        bias = _without_repeats(bias).float()
    if bias.shape[3] == 1:
        bias = bias.expand(-1, -1, -1, keys)
    return _readable(bias, _PIECE_BYTES)


def readable_masks(
    q: Tensor,
    k: Tensor,
    query_offsets: Tensor | None,
    key_offsets: Tensor | None,
    key_lengths: Tensor | None,
    page_table: Tensor | None,
    key_ranges: Tensor | None,
    bias: Tensor | None,
    block_mask: Tensor | None,
    block_queries: int,
    block_keys: int,
    tree: Tensor | None,
    alibi_slopes: Tensor | None,
) -> "_native.Masks":
    """The arguments are those of torch.ops.tcgen05.attention."""
    batch, queries, heads, _ = q.shape
    count = batch if query_offsets is None else max(query_offsets.numel() - 1, 0)
    keys = k.shape[1] * (1 if page_table is None else page_table.shape[-1])
    knows_keys = key_offsets is None and key_lengths is None
    if key_ranges is not None:
        _require_type("key_ranges", key_ranges, torch.int32)
        key_ranges = _broadcast("key_ranges", key_ranges, "batch, queries, 2", (batch, queries, 2))
        key_ranges = _readable(key_ranges[:, None], 8)
    if bias is not None:
        bias = readable_bias(bias, q.dtype, (batch, heads, queries), keys, knows_keys)
    if block_mask is not None:
        _require_type("block_mask", block_mask, torch.bool, torch.uint8)
        columns = -(-keys // block_keys)
        full = (batch, heads, -(-queries // block_queries), columns if knows_keys else None)
        axes = "batch, heads, blocks of queries, blocks of keys"
        block_mask = _broadcast("block_mask", block_mask, axes, full)
        if block_mask.shape[3] == 1 and knows_keys:
            block_mask = block_mask.expand(-1, -1, -1, columns)
        block_mask = _readable(block_mask, 1)
    if tree is not None:
        _require_type("tree", tree, torch.int32)
        tree = _broadcast("tree", tree, "batch, queries, words", (batch, queries, None))
        tree = _readable(tree[:, None], 4)
    if alibi_slopes is not None:
        _require_type("alibi_slopes", alibi_slopes, torch.float32)
        alibi_slopes = _broadcast("alibi_slopes", alibi_slopes, "sequences, heads", (count, heads))
        alibi_slopes = alibi_slopes[:, :, None, None]
    return key_ranges, bias, block_mask, block_queries, block_keys, tree, alibi_slopes
