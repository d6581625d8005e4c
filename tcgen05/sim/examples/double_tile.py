"""A CuTe DSL kernel that doubles a matrix in place, through TMA and shared memory."""

import cutlass
import torch
from cutlass import cute
from cutlass.cute.nvgpu import cpasync
from cutlass.cute.runtime import from_dlpack

ROWS, COLUMNS = 32, 64  # Of a tile. Each column has a thread.


@cute.kernel
def double(
    load: cute.CopyAtom, source: cute.Tensor, store: cute.CopyAtom, target: cute.Tensor
) -> None:
    column, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    is_first_warp = cute.arch.make_warp_uniform(cute.arch.warp_idx()) == 0
    loaded = cute.arch.alloc_smem(cutlass.Int64, 1)
    memory = cute.arch.alloc_smem(cutlass.Float32, ROWS * COLUMNS, alignment=128)
    tile = cute.make_tensor(memory, tile_layout())
    if column == 0:
        cute.arch.mbarrier_init(loaded, 1)
        cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    in_shared, in_source = partition(load, tile, source, block)
    if is_first_warp:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(loaded, 4 * ROWS * COLUMNS)
        cute.copy(load, in_source, in_shared, tma_bar_ptr=loaded)
    cute.arch.mbarrier_wait(loaded, 0)

    for row in range(ROWS):
        tile[row, column] = 2 * tile[row, column]
    cute.arch.fence_view_async_shared()
    cute.arch.sync_threads()

    in_shared, in_target = partition(store, tile, target, block)
    if is_first_warp:
        cute.copy(store, in_shared, in_target)
        cute.arch.cp_async_bulk_commit_group()
        cute.arch.cp_async_bulk_wait_group(0)


def tile_layout() -> cute.Layout:
    return cute.make_layout((ROWS, COLUMNS), stride=(COLUMNS, 1))


def partition(
    atom: cute.CopyAtom, tile: cute.Tensor, matrix: cute.Tensor, block: cutlass.Int32
) -> tuple[cute.Tensor, cute.Tensor]:
    part = cute.local_tile(matrix, (ROWS, COLUMNS), (block, 0))
    tile, part = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(tile, 0, 2), cute.group_modes(part, 0, 2)
    )
    return tile, part


@cute.jit
def launch(matrix: cute.Tensor) -> None:
    box = matrix, tile_layout(), (ROWS, COLUMNS)
    load, source = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), *box)
    store, target = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileS2GOp(), *box)
    double(load, source, store, target).launch(
        grid=(matrix.shape[0] // ROWS, 1, 1), block=(COLUMNS, 1, 1)
    )


x = torch.randn(4 * ROWS, COLUMNS, device="cuda")
expected = 2 * x
launch(from_dlpack(x, assumed_align=16))
torch.testing.assert_close(x, expected)
print("Every element is right")
