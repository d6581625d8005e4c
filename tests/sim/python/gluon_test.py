"""TMA's im2col mode, through Gluon, judged by PyTorch's unfold."""

import pytest
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia import hopper

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(
        not hasattr(hopper, "TensorDescriptorIm2Col"), reason="this Gluon has no im2col"
    ),
]


@gluon.jit
def gather_taps(images, taps, top, left):
    tile = gl.allocate_shared_memory(images.dtype, images.block_shape, images.layout)
    loaded = mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, count=1)
    mbarrier.expect(loaded, images.block_type.nbytes)
    tap = gl.program_id(0)
    offsets = [(tap // 3).to(gl.int16), (tap % 3).to(gl.int16)]
    tma.async_load_im2col(images, [0, top, left, 0], offsets, loaded, tile)
    mbarrier.wait(loaded, phase=0)
    tma.async_store(taps, [tap * 64, 0], tile)
    tma.store_wait(0, read_only=False)


def test_im2col_gathers_each_tap_of_a_padded_and_strided_filter():
    images = torch.randn(3, 7, 9, 32, device="cuda")  # N, H, W, C. The filter is 2 x 3.
    taps = torch.empty(6 * 64, 32, device="cuda")
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=32, rank=2)
    corners = {"pixel_box_lower_corner": [0, -2], "pixel_box_upper_corner": [-1, 0]}
    source = hopper.TensorDescriptorIm2Col(
        images,
        images.shape,
        images.stride(),
        [64, 32],
        layout,
        element_strides=[1, 2, 1, 1],
        **corners,
    )
    gather_taps[(6,)](source, hopper.TensorDescriptor.from_tensor(taps, [64, 32], layout), 2, 1)

    columns = torch.nn.functional.unfold(images.permute(0, 3, 1, 2), (2, 3), 1, (0, 2), (2, 1))
    expected = columns.view(3, 32, 6, -1).permute(2, 0, 3, 1).flatten(1, 2)
    first = 1 * 11 + 3  # Of 3 x 11 output pixels.
    assert taps.view(6, 64, 32).equal(expected[:, first : first + 64])
