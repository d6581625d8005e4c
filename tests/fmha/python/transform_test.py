"""Whatever PyTorch does to the operators gives the right result, or an error that says why not."""

import io

import pytest
import torch
from conftest import to_gpu
from oracle import assert_matches, expect, ints, random
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

from tcgen05 import _operators, fmha


class InHalves(torch.nn.Module):
    def forward(self, q, k, v):
        first = fmha.attention(q, k[:, :10], v[:, :10], out_dtype=torch.float32)
        second = fmha.attention(q, k[:, 10:], v[:, 10:], mask="causal", out_dtype=torch.float32)
        return tuple(fmha.merge([first, second], out_dtype=torch.bfloat16))


def inputs(device, *leading, keys=30, dtype=torch.bfloat16):
    return tuple(random(*leading, 2, n, 2, 64, dtype=dtype).to(device) for n in (5, keys, keys))


def export(model, example):
    keys = {1: torch.export.Dim.DYNAMIC}
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, example, dynamic_shapes=({}, keys, keys)), file)
    return torch.export.load(file).run_decompositions().module()


def trace(model, example):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has dropped torch.jit.trace")
    return torch.jit.trace(model, example)


TRANSFORMS = {
    "export": export,
    "jit.trace": trace,
    "make_fx": lambda model, example: make_fx(model, tracing_mode="symbolic")(*example),
    "functionalize": lambda model, example: torch.func.functionalize(model),
    "inference_mode": lambda model, example: torch.inference_mode()(model.forward),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transformed_function_serves_other_inputs(name, device):
    transformed = TRANSFORMS[name](InHalves(), inputs(device))
    others = inputs(device, keys=41)
    assert_matches(transformed(*others), expect(*others, mask="causal"))


def test_vmap(device):
    (qs, ks, _), (_, _, v) = inputs(device, 3), inputs(device)
    outs, lses = torch.vmap(InHalves(), in_dims=(0, 1, None))(qs, ks.transpose(0, 1), v)
    for q, k, *result in zip(qs, ks, outs, lses, strict=True):
        assert_matches(result, expect(q, k, v, mask="causal"))


def with_tangent(function, x):
    with torch.no_grad(), forward_ad.dual_level():
        return function(forward_ad.make_dual(x, torch.ones_like(x)))


def by_autograd(function, x):
    return torch.autograd.grad(function(x.requires_grad_()), x)[0]


GRADIENTS = {
    "func.grad": lambda f, x: torch.func.grad(f)(x),
    "func.vjp": lambda f, x: torch.func.vjp(f, x)[1](x.new_ones((), dtype=torch.float32))[0],
    "func.jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "vmap of grad": lambda f, x: torch.vmap(torch.func.grad(f))(x[None])[0],
    "autograd of vmap": lambda f, x: by_autograd(lambda x: torch.vmap(f)(x[None])[0], x),
    "compile": lambda f, x: by_autograd(torch.compile(f, backend="aot_eager"), x),
}
REFUSED = {
    "forward AD": with_tangent,
    "func.jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "func.jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "jvp of vmap": lambda f, x: torch.func.jvp(torch.vmap(f), (x[None],), (x[None],)),
    "grad of vmap": lambda f, x: torch.func.grad(lambda x: torch.vmap(f)(x).sum())(x[None]),
}


def functions_of_one_tensor(device):
    x, y = (random(1, 2, 1, 8).to(device) for _ in range(2))
    sinks, lse = torch.zeros(1, device=device), torch.zeros(1, 1, 2, device=device)
    return (
        (lambda v: (fmha.attention(x, x, v).out * y).float().sum(), x),
        (lambda sinks: fmha.attention(x, x, x, sinks=sinks).out.float().sum(), sinks),
        (lambda own: fmha.merge([(x, own), (y, lse)]).out.float().sum(), lse),
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", GRADIENTS)
def test_transforms_give_autograds_gradient(name, device):
    for function, argument in functions_of_one_tensor(device):
        torch.compiler.reset()
        expected = by_autograd(function, argument.clone())
        assert expected.ne(0).any()
        assert GRADIENTS[name](function, argument.clone()).equal(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REFUSED)
def test_other_derivatives_are_refused(name, device):
    for function, argument in functions_of_one_tensor(device):
        with pytest.raises(RuntimeError, match=r"computes no (gradients within|forward-mode)"):
            REFUSED[name](function, argument.clone())


def test_a_constant_inside_a_derivative_is_served(device):
    q, k, v = inputs(device)
    out, lse = fmha.attention(q, k, v)
    gradient = torch.func.grad(lambda w: (w * fmha.attention(q, k, v).out).sum())(q)
    assert_matches((gradient, lse), expect(q, k, v))
    assert gradient.equal(out)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(dtype, compiled, device):
    q, k, v = inputs(device, dtype=torch.float32)
    sinks = torch.tensor([0.3, 2.7], device=device)
    attention = torch.compile(
        fmha.attention, fullgraph=True, backend="aot_eager", disable=not compiled
    )
    with torch.autocast(device, dtype):
        result = attention(q, k, v.to(dtype), sinks=sinks)
        assert fmha.merge([result]).lse.dtype == torch.float32
    assert result.out.dtype == dtype
    assert_matches(result, expect(q.to(dtype), k.to(dtype), v.to(dtype), sinks=sinks))


def test_a_negative_view_counts_as_negated(device):
    q, k, v = inputs(device)
    assert_matches(fmha.attention(q, torch._neg_view(k), v), expect(q, -k, v))
    out, lse = fmha.attention(q, k, v)
    assert_matches(fmha.merge([(torch._neg_view(out), lse)]), expect(q, k, -v))


def test_complex_sparse_and_nested_tensors_are_refused(gpu):
    x = random(1, 8, 2, 64)
    with pytest.raises(ValueError, match=r"v is torch\.complex64"):
        fmha.attention(to_gpu(x), to_gpu(x), to_gpu(x.cfloat()))
    for odd in (x.to_sparse(), torch.nested.nested_tensor(list(x), layout=torch.jagged)):
        with pytest.raises(ValueError, match="k is sparse or nested"):
            fmha.attention(x, odd, x)


def test_subclasses(device):
    class Tagged(torch.Tensor):
        pass

    (q, k, v), (other, _, _) = inputs(device), inputs(device)
    result = fmha.attention(q.as_subclass(Tagged), torch.nn.Parameter(k, False), v)
    assert_matches(result, expect(q, k, v))
    out, lse = fmha.attention(TwoTensor(q, other), k, v)
    assert_matches((out.a, lse.a), expect(q, k, v))
    assert_matches((out.b, lse.b), expect(other, k, v))


def test_meta_and_fake_tensors_get_the_results_shapes():
    def check(device):
        q, k, v = (torch.empty(2, *x, device=device) for x in ((5, 4, 64), (9, 2, 64), (9, 2, 32)))
        out, lse = fmha.merge([fmha.attention(q, k, v)], out_dtype=torch.float16)
        assert (out.shape, out.dtype, lse.shape) == ((2, 5, 4, 32), torch.float16, (2, 4, 5))
        assert out.device == lse.device == q.device

    check("meta")
    with FakeTensorMode():
        check("cpu")


def test_a_meta_tensor_among_real_ones_is_refused(device):
    q, k, v = inputs(device)
    with pytest.raises(ValueError, match="and meta but must share a device"):
        fmha.attention(q, k.to("meta"), v)


def test_pytorchs_own_checks_of_an_operator(gpu):
    q, k, v = inputs("cuda")
    arguments = q, k, v, None, None, None, ints(30, 7).cuda(), None, "causal", 9, *[None] * 5, False
    torch.library.opcheck(_operators.attention, arguments)
    torch.library.opcheck(_operators.attention_with_faults, (*arguments, ints(0).cuda()))
    out, lse = fmha.attention(q, k, v)
    torch.library.opcheck(_operators.merge, ([out, out], [lse, lse], None))
