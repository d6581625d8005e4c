"""Triton's code for sm_100 in the simulator, judged element by element against float64."""

import os

import numpy as np
import pytest
import triton_kernels as kernels
from ml_dtypes import bfloat16, finfo, float8_e4m3fn
from triton_sim import Descriptor, Launch

TMA = "cp.async.bulk.tensor"


def random(shape, dtype, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def misses(result, exact, bound):
    return np.count_nonzero(~(np.abs(result.astype(np.float64) - exact) <= bound))


def judge(launch, result, exact, bound, instructions):
    """Returns the wrong elements of each of two schedules."""
    for instruction in ("tcgen05.mma", "tcgen05.ld", *instructions):
        assert instruction in launch.ptx
    counts = []
    for seed in (0, 1):
        result[...] = np.nan
        launch.run("--sms=3", f"--seed={seed}", simulator=os.environ["TCGEN05_SIM"])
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
