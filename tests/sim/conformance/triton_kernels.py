"""Matmul and attention in Triton, by each of its ways to reach memory."""

import triton
import triton.language as tl


@triton.jit
def matmul_by_pointers(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr):
    """C = A B, for row-major matrices of any size."""
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), c.dtype.element_ty)
    for start in range(0, k, depth):
        inner = start + tl.arange(0, depth)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        right = tl.load(b + down * n + columns, (down < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def matmul_by_descriptors(a, b_transposed, c, m, n, k, specialize: tl.constexpr):
    """The same, persistent, with the tiles that the descriptors have."""
    height: tl.constexpr = c.block_shape[0]
    width: tl.constexpr = c.block_shape[1]
    across = tl.cdiv(n, width)
    tiles = tl.cdiv(m, height) * across
    for tile in tl.range(
        tl.program_id(0), tiles, tl.num_programs(0), flatten=specialize, warp_specialize=specialize
    ):
        row, column = tile // across * height, tile % across * width
        total = tl.zeros((height, width), tl.float32)
        for step in range(tl.cdiv(k, a.block_shape[1])):
            start = step * a.block_shape[1]
            total = tl.dot(a.load([row, start]), b_transposed.load([column, start]).T, total)
        c.store([row, column], total)


@triton.jit
def matmul_by_own_descriptors(a, b_transposed, c, m, n, k, tile: tl.constexpr):
    """The same, with descriptors that the kernel makes."""
    matmul_by_descriptors(
        tl.make_tensor_descriptor(a, [m, k], [k, 1], [tile, 64]),
        tl.make_tensor_descriptor(b_transposed, [n, k], [k, 1], [tile, 64]),
        tl.make_tensor_descriptor(c, [m, n], [n, 1], [tile, tile]),
        m,
        n,
        k,
        False,
    )


@triton.jit
def fold_keys(state, queries, keys, values, visible, scale):
    """One step of the online softmax."""
    peak, weight, total = state
    scores = tl.where(
        visible, tl.dot(queries, keys.T) * (scale * 1.4426950408889634), -float("inf")
    )
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    shares = tl.exp2(scores - new_peak[:, None])
    shrink = tl.exp2(peak - new_peak)
    total = tl.dot(shares.to(values.dtype), values, total * shrink[:, None])
    return new_peak, weight * shrink + tl.sum(shares, 1), total


@triton.jit
def empty_state(tile: tl.constexpr, dim: tl.constexpr):
    peak = tl.full((tile,), -float("inf"), tl.float32)
    return peak, tl.zeros((tile,), tl.float32), tl.zeros((tile, dim), tl.float32)


@triton.jit
def attention_by_pointers(q, k, v, out, length, scale, tile: tl.constexpr, dim: tl.constexpr):
    """Causal attention on (heads, length, dim)."""
    first = tl.program_id(0) * tile
    head = tl.program_id(1) * length * dim + tl.arange(0, dim)[None, :]
    rows = first + tl.arange(0, tile)[:, None]
    queries = tl.load(q + head + rows * dim, rows < length, 0.0)
    state = empty_state(tile, dim)
    for start in range(0, first + tile, 64):
        at = start + tl.arange(0, 64)
        keys = tl.load(k + head + at[:, None] * dim, at[:, None] < length, 0.0)
        values = tl.load(v + head + at[:, None] * dim, at[:, None] < length, 0.0)
        state = fold_keys(state, queries, keys, values, at[None, :] <= rows, scale)
    tl.store(out + head + rows * dim, state[2] / state[1][:, None], rows < length)


@triton.jit
def attention_by_descriptors(q, k, v, out, scale, specialize: tl.constexpr):
    """The same, with the tiles that the descriptors have."""
    tile: tl.constexpr = q.block_shape[1]
    step: tl.constexpr = k.block_shape[1]
    dim: tl.constexpr = q.block_shape[2]
    first, head = tl.program_id(0) * tile, tl.program_id(1)
    rows = first + tl.arange(0, tile)[:, None]
    queries = q.load([head, first, 0]).reshape(tile, dim)
    state = empty_state(tile, dim)
    for start in tl.range(0, first + tile, step, warp_specialize=specialize):
        keys = k.load([head, start, 0]).reshape(step, dim)
        values = v.load([head, start, 0]).reshape(step, dim)
        visible = start + tl.arange(0, step)[None, :] <= rows
        state = fold_keys(state, queries, keys, values, visible, scale)
    out.store([head, first, 0], (state[2] / state[1][:, None]).reshape(1, tile, dim))


@triton.jit
def matmul_with_scales(a, a_scales, b, b_scales, c, k, kind: tl.constexpr, packing: tl.constexpr):
    """C = A B^T for 128 rows of each, which have a scale for every 32 elements."""
    rows = tl.arange(0, 128)[:, None]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, k, 128):
        codes = (rows * k + start) // packing + tl.arange(0, 128 // packing)[None, :]
        scales = (rows * k + start) // 32 + tl.arange(0, 4)[None, :]
        left, left_scales = tl.load(a + codes), tl.load(a_scales + scales)
        right, right_scales = tl.load(b + codes), tl.load(b_scales + scales)
        total = tl.dot_scaled(left, left_scales, kind, right.T, right_scales, kind, total)
    tl.store(c + rows * 128 + rows.T, total)


@triton.jit
def move_rows(source, picks, scattered, places, summed):
    """Gathers 32 rows by TMA, scatters them, and adds them to a tile."""
    index = tl.arange(0, 32)
    rows = source.gather(tl.load(picks + index), 0)
    scattered.scatter(rows, tl.load(places + index), 0)
    summed.atomic_add([0, 0], rows)


@triton.jit
def summarize(values, sums, largest, counts, width: tl.constexpr, bins: tl.constexpr):
    """For each row: the running sums of its sorted values, and where its largest one is."""
    at = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(values + at)
    tl.store(sums + at, tl.cumsum(tl.sort(row), 0))
    tl.store(largest + tl.program_id(0), tl.argmax(row, 0))
    tl.atomic_add(counts + tl.arange(0, bins), tl.histogram(row % bins, bins))
