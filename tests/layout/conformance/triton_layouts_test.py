"""tcgen05-layout reads what Triton prints, and puts each element where Triton does."""

import json
import os
import subprocess

import numpy as np
import pytest
from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout

CONTEXT = ir.context()
ir.load_dialects(CONTEXT)
BUILDER = gluon_ir.GluonOpBuilder(CONTEXT)
TYPES = {8: BUILDER.get_int8_ty(), 16: BUILDER.get_half_ty(), 32: BUILDER.get_float_ty()}


def values(text, *options):
    command = [os.environ["TCGEN05_LAYOUT"], "eval", str(text), *options, "--values", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return np.array(json.loads(done.stdout)["values"])


def shape_option(shape):
    return "--shape", ",".join(map(str, shape))


def indices(bases, shape):
    """The column-major index at each value of the bits that `bases` stand for."""
    result = np.zeros(1, np.int64)
    for basis in bases:
        result = np.concatenate([result, result ^ np.ravel_multi_index(basis, shape, order="F")])
    return result


NVMMA = [
    (gl.NVMMASharedLayout(width, bits, transposed=transposed), shape, bits)
    for width in (0, 32, 64, 128)
    for bits, shape in ((8, [128, 128]), (16, [512, 512]), (32, [64, 32]))
    for transposed in (False, True)
]
SWIZZLED = [
    (gl.SwizzledSharedLayout(*phases, order), shape, 16)
    for phases in ((1, 1, 1), (8, 1, 8), (8, 2, 4), (2, 4, 16), (64, 1, 2))
    for order, shape in (([1, 0], [32, 64]), ([0, 1], [16, 4]), ([2, 1, 0], [4, 2, 32]))
]


@pytest.mark.parametrize(("layout", "shape", "bits"), NVMMA + SWIZZLED, ids=str)
def test_shared_memory(layout, shape, bits):
    encoding = layout._to_ir(BUILDER)
    linear = BUILDER.to_linear_layout(encoding, shape)
    offsets = np.argsort(indices(linear.offset_bases, shape))
    for form in (encoding, linear._to_ir(BUILDER)):
        text = BUILDER.get_shared_mem_desc_ty(TYPES[bits], shape, form, shape)
        np.testing.assert_array_equal(values(text), offsets)
    np.testing.assert_array_equal(values(layout, *shape_option(shape)), offsets)
    np.testing.assert_array_equal(values(linear), offsets)


TMEM = [
    (TensorMemoryLayout((m, 32), stride), shape, bits)
    for m in (64, 128)
    for stride, bits in ((1, 32), (1, 16), (2, 16), (1, 8))
    for shape in ([m, 32], [m, 128], [256, 64], [m, 16])
] + [(TensorMemoryLayout((m, 64), 1, [[1, 0]], True), [2 * m, 128], 32) for m in (64, 128)]


@pytest.mark.parametrize(("layout", "shape", "bits"), TMEM, ids=str)
def test_tensor_memory(layout, shape, bits):
    encoding = layout._to_ir(BUILDER)
    linear = BUILDER.to_linear_layout(encoding, shape)
    second_cta = [[shape[0] // 2, 0]] if layout.cga_layout else []
    offsets = values(BUILDER.get_tensor_mem_desc_ty(TYPES[bits], shape, encoding, shape))
    lanes, columns = np.divmod(offsets, 65536 * 32 // bits)
    found = indices(linear.rows + second_cta, shape)[lanes] ^ indices(linear.cols, shape)[columns]
    np.testing.assert_array_equal(found, np.arange(np.prod(shape)))
    # Triton marks the lanes and columns that it leaves empty with a basis of zeros.
    for bases, used in ((linear.rows, lanes), (linear.cols, columns)):
        assert not any((used >> bit & 1).any() for bit, basis in enumerate(bases) if not any(basis))
    np.testing.assert_array_equal(values(f"i{bits} {layout}", *shape_option(shape)), offsets)


BLOCKED = [
    gl.BlockedLayout([1, 4], [4, 8], [2, 2], [1, 0]),
    gl.BlockedLayout([8, 2], [16, 2], [1, 8], [0, 1]),
]
MMAS = [
    gl.NVMMADistributedLayout([2, 0], [2, 4], [16, 8]),
    gl.NVMMADistributedLayout([3, 0], [4, 2], [16, 32, 16]),
    gl.NVMMADistributedLayout([3, 0], [8, 1], [16, 128, 16]),
]
OPERANDS = [gl.DotOperandLayout(0, mma, 2) for mma in MMAS] + [gl.DotOperandLayout(1, MMAS[0], 4)]
DISTRIBUTED = [
    (layout, shape)
    for layout in BLOCKED + MMAS + OPERANDS
    for shape in ([256, 128], [64, 16], [4, 2])
] + [(gl.SliceLayout(dim, parent), [128]) for dim in (0, 1) for parent in BLOCKED + MMAS]


@pytest.mark.parametrize(("layout", "shape"), DISTRIBUTED, ids=str)
def test_registers(layout, shape):
    encoding = layout._to_ir(BUILDER)
    linear = BUILDER.to_linear_layout(encoding, shape)
    registers = [basis for basis in linear.reg_bases if any(basis)]
    expected = indices(linear.lane_bases + linear.warp_bases + registers, shape)
    for form in (encoding, linear._to_ir(BUILDER)):
        text = BUILDER.get_distributed_ty(TYPES[16], shape, form)
        np.testing.assert_array_equal(values(text), expected)
    np.testing.assert_array_equal(values(layout, *shape_option(shape)), expected)
    np.testing.assert_array_equal(values(linear), expected)
