"""Other people's compilers and launchers, unchanged, judged against PyTorch in float64."""

import inspect

import pytest
import torch
import triton
import triton.language as tl
from torch._inductor.utils import run_and_get_code
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close
from torch.utils import cpp_extension
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.filterwarnings("ignore")


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


@triton.autotune([triton.Config({"step": step}, num_stages=3) for step in (32, 64)], key=["depth"])
@triton.jit
def tuned_product(operands, c, depth, step: tl.constexpr):
    index, along = tl.arange(0, 128), tl.arange(0, step)
    sums = tl.zeros((128, 128), tl.float32)
    for k in range(0, depth, step):
        a = tl.load(operands[0] + index[:, None] * depth + k + along)
        sums = tl.dot(a, tl.load(operands[1] + (k + along)[:, None] * 128 + index), sums)
    tl.store(c + index[:, None] * 128 + index, sums)


def test_triton_tunes_a_kernel_that_takes_a_tuple():
    a, b, c = random(128, 256), random(256, 128), random(128, 128, dtype=torch.float32)
    kernel = tuned_product[(1,)]((a, b), c, 256)
    assert "tcgen05.mma" in kernel.asm["ptx"]
    assert 0 < kernel.n_regs < 255
    assert_close(c.double(), a.double() @ b.double(), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pytorchs_product_has_the_bits_of_a_kernels(dtype):
    a, b = random(128, 4096, dtype=dtype), random(4096, 128, dtype=dtype)
    c = random(128, 128, dtype=torch.float32)
    tuned_product[(1,)]((a, b), c, 4096)
    assert (a @ b).equal(c.to(dtype))
    assert not (a.float() @ b.float()).to(dtype).equal(c.to(dtype))


def test_tritons_binding_of_cublas():
    cublas = triton._C.libtriton.nvidia.cublas.CublasLt(random(16))
    a, b, c, out = (
        random(*x, dtype=torch.half) for x in [(128, 128), (256, 128), *[(128, 256)] * 2]
    )
    cublas.gemm(a, b, c, out, 2, 3)
    assert_close(out, (2 * a.double() @ b.double().T + 3 * c.double()).half())
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
    cublas.matmul(a, b, out)
    assert_close(out, (exact := a.double() @ b.double().T).half())
    twos = torch.full([1024], 128, device="cuda", dtype=torch.uint8)
    cublas.block_scaled_matmul_mxfp8(a, b, out, twos[:512], twos)
    assert_close(out, (4 * exact).half())


@triton.jit
def transpose(source, target, rows, columns):
    made_here = tl.make_tensor_descriptor(target, [columns, rows], [rows, 1], [32, 32])
    row, column = 32 * tl.program_id(0), 32 * tl.program_id(1)
    made_here.store([column, row], source.load([row, column]).T)


def test_triton_takes_descriptors_from_the_host_and_makes_them_on_the_device():
    triton.set_allocator(lambda size, *_: torch.empty(size, device="cuda", dtype=torch.int8))
    x, y = random(72, 40), random(40, 72)
    transpose[(3, 2)](TensorDescriptor.from_tensor(x, [32, 32]), y, 72, 40)
    assert y.equal(x.T)


def test_a_benchmark_runs_its_subject_once():
    calls = []
    assert len(triton.testing.do_bench(lambda: calls.append(1), quantiles=[0.5, 0.2, 0.8])) == 3
    assert calls == [1]


def test_torch_compile_runs_its_triton_kernels():
    def function(x):
        return (x.sin() * 2).softmax(-1) + x

    x = random(9, 300, dtype=torch.float32)
    result, (code,) = run_and_get_code(torch.compile(function), x)
    assert "@triton.jit" in code
    assert_close(result.cpu(), function(x.cpu()))


def test_a_compiled_function_changes_its_input_once_for_each_call():
    counts = torch.arange(256, device="cuda")
    torch._dynamo.mark_static_address(counts)
    step = torch.compile(lambda x: x.add_(1), mode="reduce-overhead")
    for calls in (1, 2, 3):
        step(counts)
        assert_close(counts.cpu(), torch.arange(256) + calls)


@pytest.mark.slow
def test_an_extension_runs():
    source = """
    __global__ void count_up(float* x) { x[threadIdx.x] += threadIdx.x; }
    void run(torch::Tensor x) { count_up<<<1, x.numel()>>>(x.data_ptr<float>()); }"""
    module = cpp_extension.load_inline(
        "count_up",
        "void run(torch::Tensor x);",
        source,
        functions=["run"],
        extra_cuda_cflags=["-gencode=arch=compute_100a,code=sm_100a"],
    )
    x = random(40, dtype=torch.float32)
    expected = x + torch.arange(40, device="cuda")
    module.run(x)
    assert_close(x, expected)


def attention_error(results, exact):
    return max(((x - y).norm() / y.norm()).item() for x, y in zip(results, exact, strict=True))


def exact_attention(*inputs, causal=False):
    inputs = (x.transpose(1, 2).double() for x in inputs)
    return scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True).transpose(1, 2)


def test_flash_attention_4_prefills():
    from flash_attn.cute import flash_attn_func

    inputs = [random(1, 400, 2, 128) for _ in range(3)]
    out, _ = flash_attn_func(*inputs, causal=True)
    assert attention_error([out], [exact_attention(*inputs, causal=True)]) < 4e-3


@pytest.mark.slow
def test_flash_attention_4_decodes_in_splits():
    from flash_attn.cute import flash_attn_func

    inputs = random(2, 1, 8, 128), random(2, 1500, 2, 128), random(2, 1500, 2, 128)
    out, _ = flash_attn_func(*inputs, num_splits=3)
    assert attention_error([out], [exact_attention(*inputs)]) < 4e-3


@pytest.mark.slow
def test_flash_attention_4_gives_gradients():
    from flash_attn.cute import flash_attn_func

    # At dim 128 it runs on pairs, whose finding the manual lists.
    inputs, gradient = (
        [random(1, 300, 2, 64).requires_grad_() for _ in range(3)],
        random(1, 300, 2, 64),
    )
    ours = torch.autograd.grad(flash_attn_func(*inputs)[0], inputs, gradient)
    exact = torch.autograd.grad(exact_attention(*inputs), inputs, gradient.double())
    assert attention_error(ours, exact) < 5e-3


@pytest.mark.slow
def test_flash_attention_4_keeps_64_rows_of_q_in_tensor_memory():
    from flash_attn.cute import flash_attn_func

    if "config" not in inspect.signature(flash_attn_func).parameters:
        pytest.skip("this release has no MLA on one CTA")
    q, qv, k, v = (
        random(1, 1, 64, 64),
        random(1, 1, 64, 512),
        random(1, 500, 1, 64),
        random(1, 500, 1, 512),
    )
    out, _ = flash_attn_func(q, k, v, qv, num_splits=2)
    exact = exact_attention(torch.cat([q, qv], 3), torch.cat([k, v], 3), v)
    assert attention_error([out], [exact]) < 4e-3


def test_the_runtimes_bindings_reach_the_same_device():
    from cuda.bindings import runtime

    x, host = random(8, dtype=torch.float32), bytearray(32)
    error, stream = runtime.cudaStreamCreate()
    to_host = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
    assert runtime.cudaMemcpyAsync(host, x.data_ptr(), 32, to_host, stream) == (error,)
    assert torch.frombuffer(host, dtype=torch.float32).equal(x.cpu())
    (error,) = runtime.cudaSetDevice(5)
    assert runtime.cudaGetErrorName(error)[1] == b"cudaErrorInvalidDevice"
    assert runtime.cudaGetLastError() == (error,)
