"""A Gluon kernel with one tcgen05 MMA: threads write A to shared memory, and TMA brings B."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

M, N, K = gl.constexpr(128), gl.constexpr(64), gl.constexpr(64)
TILE = gl.constexpr(gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2))


@gluon.jit
def offsets(columns: gl.constexpr, layout: gl.constexpr) -> gl.tensor:
    row = gl.arange(0, M, gl.SliceLayout(1, layout))
    return row[:, None] * columns + gl.arange(0, columns, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def multiply(a: gl.tensor, b: tma.tensor_descriptor, c: gl.tensor) -> None:
    a_tile = gl.allocate_shared_memory(gl.float16, [M, K], TILE)
    b_tile = gl.allocate_shared_memory(gl.float16, [K, N], TILE)
    sums = blackwell.allocate_tensor_memory(
        gl.float32, [M, N], blackwell.TensorMemoryLayout([M, N], col_stride=1)
    )
    loaded, done = mbarrier.allocate_mbarrier(), mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, count=1)
    mbarrier.init(done, count=1)

    mbarrier.expect(loaded, b.block_type.nbytes)
    tma.async_load(b, [0, 0], loaded, b_tile)
    a_tile.store(gl.load(a + offsets(K, gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]))))
    blackwell.fence_async_shared()
    mbarrier.wait(loaded, phase=0)

    blackwell.tcgen05_mma(a_tile, b_tile, sums, use_acc=False)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, phase=0)
    result = sums.load()
    gl.store(c + offsets(N, result.type.layout), result)
    mbarrier.invalidate(loaded)
    mbarrier.invalidate(done)


a = torch.randn(M.value, K.value, device="cuda").half()
b = torch.randn(K.value, N.value, device="cuda").half()
c = torch.empty(M.value, N.value, device="cuda")
multiply[(1,)](a, TensorDescriptor.from_tensor(b, [K.value, N.value], TILE.value), c)
torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-4, rtol=1e-5)
print("Every element is right")
