"""The drop-in for scaled_dot_product_attention, against PyTorch's own in fp64 on the CPU."""

import pytest
import torch
from conftest import on_gpu, to_gpu
from oracle import random
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention as pytorchs

from tcgen05 import _native, fmha

pytestmark = pytest.mark.usefixtures("gpu")


def assert_is_sdpa(out, *tensors, **options):
    def exact(x):
        if not isinstance(x, torch.Tensor):
            return x
        return x.cpu().double() if x.is_floating_point() else x.cpu()

    expected = pytorchs(*map(exact, tensors), **{name: exact(x) for name, x in options.items()})
    assert out.shape == expected.shape
    assert (out.cpu() - expected).norm() <= 5e-3 * expected.norm()


def qkv(q=(2, 4), kv=(2, 4), dim=32, value_dim=32):
    return random(*q, 19, dim), random(*kv, 45, dim), random(*kv, 45, value_dim)


CALLS = {
    "plain": lambda: (qkv(), {}),
    "causal, from the top left": lambda: (qkv(), {"is_causal": True, "scale": 0.3}),
    "grouped": lambda: (qkv(kv=(2, 2), value_dim=64), {"enable_gqa": True}),
    "a boolean mask": lambda: (qkv(), {"attn_mask": torch.rand(2, 1, 19, 45) > 0.4}),
    "a step with padding": lambda: (
        (random(2, 4, 1, 32), *qkv()[1:]),
        {"attn_mask": torch.rand(2, 1, 1, 45) > 0.4},
    ),
    "a long mask": lambda: (
        (qkv()[0], *random(2, 2, 4, 512, 32)),
        {"attn_mask": torch.rand(19, 512) > 0.4},
    ),
    "an empty row": lambda: (qkv(), {"attn_mask": torch.ones(19, 45).tril(-1).bool()}),
    "a bias": lambda: (qkv(), {"attn_mask": random(4, 1, 45)}),
    "odd dims": lambda: (qkv(dim=59, value_dim=3), {}),
    "no batch": lambda: (qkv((4,), (4,)), {"attn_mask": random(4, 19, 45)}),
    "no heads": lambda: (qkv((), ()), {}),
    "five axes": lambda: (qkv((2, 3, 2), (2, 3, 2)), {"attn_mask": random(3, 1, 19, 45)}),
    "broadcast keys": lambda: (qkv(kv=(1, 1)), {}),
    "broadcast queries": lambda: (qkv(q=(1, 1)), {}),
    "dims that are not contiguous": lambda: ([x.mT.contiguous().mT for x in qkv()], {}),
    "an unaligned start": lambda: ([x[..., 1:33] for x in qkv(dim=40, value_dim=40)], {}),
    "packed projections": lambda: (random(2, 19, 3, 4, 32).permute(2, 0, 3, 1, 4), {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_takes_pytorchs_arguments(name):
    tensors, options = CALLS[name]()
    out = on_gpu(fmha.scaled_dot_product_attention, *tensors, **options)
    assert_is_sdpa(out, *tensors, **options)


def test_a_causal_bias():
    tensors = qkv()
    out = fmha.scaled_dot_product_attention(*map(to_gpu, tensors), causal_lower_right(19, 45))
    assert_is_sdpa(out, *tensors, attn_mask=torch.ones(19, 45).tril(26).bool())


def test_copies_nothing_that_the_kernels_can_read():
    tensors = [to_gpu(x) for x in CALLS["packed projections"]()[0]]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = fmha.scaled_dot_product_attention(*tensors)
    assert torch.cuda.max_memory_allocated() - before < 2 * out.nbytes
    assert out.transpose(1, 2).is_contiguous()


def test_names_what_it_refuses():
    attend, (q, k, v) = fmha.scaled_dot_product_attention, map(to_gpu, qkv())
    with pytest.raises(ValueError, match=r"key has 2 heads, which must .* without enable_gqa"):
        attend(q, k[:, :2], v[:, :2])
    with pytest.raises(ValueError, match=r"k\.dim is 30 but q\.dim is 31"):
        attend(q[..., :31], k[..., :30], v)
    with pytest.raises(ValueError, match="must be bf16 or fp16"):
        attend(q.float(), k.float(), v.float())
    with pytest.raises(ValueError, match=r"dropout .* from 0 to 1"):
        attend(q, k, v, dropout_p=1.1)


@pytest.fixture
def launches(monkeypatch):
    """Counts our kernels' launches while PyTorch's function is overridden."""
    calls, forward = [], _native.forward
    monkeypatch.setattr(_native, "forward", lambda *x, **y: calls.append(forward(*x, **y)))
    with fmha.override_sdpa():
        yield calls


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["grouped", "a step with padding", "a long mask", "odd dims"])
def test_the_override_runs_our_kernels(name, mode, launches):
    tensors, options = CALLS[name]()
    with mode():
        assert_is_sdpa(on_gpu(pytorchs, *tensors, **options), *tensors, **options)
    assert len(launches) == 1


def test_the_override_serves_modules_autocast_and_compiled_code(launches):
    layer = torch.nn.MultiheadAttention(64, 2).eval().requires_grad_(False)
    x = torch.randn(9, 2, 64)
    expected = layer(x, x, x, need_weights=False)[0]
    with torch.autocast("cuda", torch.float16):
        out = on_gpu(layer.cuda(), x, x, x, need_weights=False)[0]
    torch.testing.assert_close(out.cpu().float(), expected, atol=2e-3, rtol=0)
    assert len(launches) == 1
    tensors = qkv()
    compiled = torch.compile(lambda *x: pytorchs(*x), fullgraph=True, backend="aot_eager")
    assert_is_sdpa(on_gpu(compiled, *tensors), *tensors)
    assert len(launches) == 2


def test_the_override_trains_long_sequences(launches):
    q, k, v = (random(1, 1, 4096, 8).cuda().requires_grad_() for _ in "qkv")
    pytorchs(q, k, v, is_causal=True).sum().backward()
    assert v.grad.float().sum().item() == pytest.approx(q.numel(), rel=0.002)
    assert len(launches) == 1


def test_the_override_leaves_the_rest_to_pytorch(launches):
    tensors = q, k, v = [to_gpu(x) for x in qkv()]
    assert_is_sdpa(pytorchs(q.float(), k.float(), v.float()), *tensors)
    assert not pytorchs(q, k, v, dropout_p=0.5).equal(pytorchs(q, k, v, dropout_p=0.5))
    for keys, bias in ((45, torch.rand(19, 45) > 0.4), (512, random(4, 19, 512))):
        masked = q.cpu(), *random(2, 2, 4, keys, 32), bias
        assert_is_sdpa(on_gpu(pytorchs, *masked), *masked)
    learnt = v.clone().requires_grad_()
    pytorchs(q, k, learnt).sum().backward()
    assert learnt.grad.sum().item() == pytest.approx(q.numel(), rel=0.02)
    fmha.override_sdpa().remove()
    assert_is_sdpa(pytorchs(q, k, v), *tensors)
    assert not launches
