"""Triton's code for sm_100 in the simulator, judged element by element against float64."""

import os

import numpy as np
import pytest
import triton_kernels as kernels
from ml_dtypes import bfloat16, finfo, float4_e2m1fn, float8_e4m3fn
from triton_sim import Descriptor, Launch

TMA = "cp.async.bulk.tensor"


def random(shape, dtype, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def misses(result, exact, bound):
    return np.count_nonzero(~(np.abs(result.astype(np.float64) - exact) <= bound))


def run(launch, seed=1):
    launch.run("--sms=3", f"--seed={seed}", simulator=os.environ["TCGEN05_SIM"])


def judge(launch, result, exact, bound, instructions):
    """Returns the wrong elements of each of two schedules."""
    for instruction in ("tcgen05.mma", "tcgen05.ld", *instructions):
        assert instruction in launch.ptx
    counts = []
    for seed in (0, 1):
        result[...] = np.nan
        run(launch, seed)
        counts.append(misses(result, exact, bound))
    return counts


class Product:
    """No extent is a multiple of a tile's, and K wraps the pipelines."""

    def __init__(self, dtype):
        self.sizes = m, n, k = 300, 272, 400
        self.a, self.b = random((m, k), dtype, 1), random((k, n), dtype, 2)
        if dtype == np.float32:  # Values that tf32 holds exactly.
            self.a, self.b = (x.astype(np.float16).astype(dtype) for x in (self.a, self.b))
        self.b_transposed = self.b.T.copy()
        self.c = np.empty((m, n), np.float32)

    def judge(self, launch, *instructions):
        a, b = self.a.astype(np.float64), self.b.astype(np.float64)
        # Products are exact, and each addition in float32 is off by less than its last place.
        bound = self.sizes[2] * 2.0**-23 * (np.abs(a) @ np.abs(b))
        return judge(launch, self.c, a @ b, bound, instructions)

    def by_pointers(self, **options):
        arrays = self.a, self.b, self.c
        return Launch(kernels.matmul_by_pointers, (3, 3), *arrays, *self.sizes, 128, 64, **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_matmul_by_pointers(dtype):
    product = Product(dtype)
    assert product.judge(product.by_pointers(), "cp.async.cg") == [0, 0]


@pytest.mark.parametrize(
    ("dtype", "height", "specialize"),
    [
        (bfloat16, 128, False),
        (np.float16, 64, False),
        (float8_e4m3fn, 128, False),
        (np.float16, 128, True),
    ],
)
def test_matmul_by_descriptors(dtype, height, specialize):
    product = Product(dtype)
    a, b = Descriptor(product.a, [height, 64]), Descriptor(product.b_transposed, [128, 64])
    c = Descriptor(product.c, [height, 128])
    launch = Launch(kernels.matmul_by_descriptors, (2,), a, b, c, *product.sizes, specialize)
    assert product.judge(launch, TMA, *(["setmaxnreg"] if specialize else [])) == [0, 0]


def test_matmul_by_descriptors_that_the_kernel_makes():
    product = Product(np.float16)
    arrays = product.a, product.b_transposed, product.c
    launch = Launch(kernels.matmul_by_own_descriptors, (4,), *arrays, *product.sizes, 128)
    assert product.judge(launch, TMA, "tensormap.replace") == [0, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8])
def test_matmul_in_tiles_too_small_for_tcgen05(dtype):
    m, n, k = 40, 48, 80
    a, b = (
        np.round(30 * random(shape, np.float32, 6)).clip(-127, 127) for shape in ((m, k), (k, n))
    )
    c = np.empty((m, n), {np.float64: np.float64, np.int8: np.int32}.get(dtype, np.float32))
    launch = Launch(
        kernels.matmul_by_pointers, (2, 2), a.astype(dtype), b.astype(dtype), c, m, n, k, 32, 32
    )
    assert "mma.sync" in launch.ptx
    run(launch)
    assert misses(c, a @ b, 0) == 0  # Every sum is a whole number below 2^24.


@pytest.mark.parametrize(
    ("dtype", "kind", "packing"), [(float8_e4m3fn, "e4m3", 1), (float4_e2m1fn, "e2m1", 2)]
)
def test_matmul_with_block_scales(dtype, kind, packing):
    k = 384
    arrays, factors = [], []
    for seed in (7, 8):
        values = (2 * random((128, k), np.float32, seed)).astype(dtype)
        exponents = np.random.default_rng(seed).integers(-3, 4, (128, k // 32))
        factors.append(values.astype(np.float64) * 2.0 ** exponents.repeat(32, axis=1))
        codes = values.view(np.uint8)
        arrays.append(codes if packing == 1 else codes[:, ::2] | codes[:, 1::2] << 4)
        arrays.append((127 + exponents).astype(np.uint8))
    c = np.empty((128, 128), np.float32)
    launch = Launch(kernels.matmul_with_scales, (1,), *arrays, c, k, kind, packing)
    a, b = factors
    bound = k * 2.0**-23 * (np.abs(a) @ np.abs(b).T)
    assert judge(launch, c, a @ b.T, bound, ["block_scale"]) == [0, 0]


def test_the_judge_fails_a_kernel_that_skips_its_last_16_products():
    product = Product(np.float16)
    m, n, k = product.sizes
    arrays = product.a[:, : k - 16].copy(), product.b, product.c
    launch = Launch(kernels.matmul_by_pointers, (3, 3), *arrays, m, n, k - 16, 128, 64)
    assert min(product.judge(launch)) > 0.99 * product.c.size


class Attention:
    def __init__(self, dtype, dim):
        self.length, self.scale = 300, dim**-0.5
        self.q, self.k, self.v = (random((2, self.length, dim), dtype, seed) for seed in (3, 4, 5))
        self.out = np.empty(self.q.shape, np.float32)

    def judge(self, launch, *instructions):
        q, k, v = (x.astype(np.float64) for x in (self.q, self.k, self.v))
        shares = np.tril(np.exp(q @ k.transpose(0, 2, 1) * self.scale))
        shares /= shares.sum(axis=2, keepdims=True)
        # Rounding the shares to V's type costs half of this, which leaves the rest for float32.
        bound = float(finfo(self.v.dtype).eps) * (shares @ np.abs(v))
        return judge(launch, self.out, shares @ v, bound, instructions)


def test_attention_by_pointers():
    job = Attention(np.float16, 64)
    arrays = job.q, job.k, job.v, job.out
    launch = Launch(kernels.attention_by_pointers, (3, 2), *arrays, job.length, job.scale, 128, 64)
    assert job.judge(launch, "tcgen05.st") == [0, 0]


@pytest.mark.parametrize(
    ("dtype", "dim", "specialize"), [(bfloat16, 128, False), (np.float16, 64, True)]
)
def test_attention_by_descriptors(dtype, dim, specialize):
    job = Attention(dtype, dim)
    q, out = (Descriptor(array, [1, 128, dim]) for array in (job.q, job.out))
    k, v = (Descriptor(array, [1, 64, dim]) for array in (job.k, job.v))
    launch = Launch(
        kernels.attention_by_descriptors, (3, 2), q, k, v, out, job.scale, specialize, num_stages=2
    )
    assert job.judge(launch, TMA, *(["setmaxnreg"] if specialize else [])) == [0, 0]


def test_the_judge_fails_attention_whose_scale_is_a_tenth_off():
    job = Attention(np.float16, 64)
    arrays = job.q, job.k, job.v, job.out
    scale = 1.1 * job.scale
    launch = Launch(kernels.attention_by_pointers, (3, 2), *arrays, job.length, scale, 128, 64)
    assert min(job.judge(launch)) > 0.9 * job.out.size


def test_gather_scatter_and_reduce_by_tma():
    source, summed = random((100, 64), np.float32, 9), random((32, 64), np.float32, 10)
    picks, places = np.random.default_rng(11).permutation(100)[:64].astype(np.int32).reshape(2, 32)
    scattered = np.zeros_like(source)
    expected_scattered, expected_summed = scattered.copy(), summed + source[picks]
    expected_scattered[places] = source[picks]
    arguments = Descriptor(source, [1, 64]), picks, Descriptor(scattered, [1, 64]), places
    launch = Launch(kernels.move_rows, (1,), *arguments, Descriptor(summed, [32, 64]))
    for instruction in ("gather4", "scatter4", "cp.reduce.async.bulk.tensor"):
        assert instruction in launch.ptx
    run(launch)
    np.testing.assert_array_equal(scattered, expected_scattered)
    np.testing.assert_array_equal(summed, expected_summed)


def test_sort_scan_reduce_and_histogram():
    values = np.random.default_rng(12).integers(0, 1000, (5, 512), np.int32)
    sums, largest, counts = np.empty_like(values), np.empty(5, np.int32), np.zeros(32, np.int32)
    run(Launch(kernels.summarize, (5,), values, sums, largest, counts, 512, 32))
    np.testing.assert_array_equal(sums, np.sort(values).cumsum(axis=1))
    np.testing.assert_array_equal(largest, values.argmax(axis=1))
    np.testing.assert_array_equal(counts, np.bincount(values.ravel() % 32))
