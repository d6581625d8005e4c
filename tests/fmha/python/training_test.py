"""Autograd among PyTorch's other machinery, and a model that learns."""

import copy
import itertools

import pytest
import torch
import transformers
from conftest import is_simulated
from gradient_oracle import Case, assert_accurate
from oracle import random
from torch.nn import attention as backends
from torch.utils.checkpoint import checkpoint

import tcgen05.transformers
from tcgen05 import flash_attn, fmha

pytestmark = pytest.mark.usefixtures("gpu")
pytorchs = torch.nn.functional.scaled_dot_product_attention


def small_case(dim=64, keys=90, **options):
    return Case(random(2, 90, 2, dim), random(2, keys, 1, dim), random(2, keys, 1, dim), options)


def gradients_of(function, case):
    learnt = case.learnt("cuda")
    out = function(**learnt)
    found = torch.autograd.grad(out, list(learnt.values()), case.dout.to(out))
    return dict(zip(learnt, found, strict=True))


def causal(q, k, v, **options):
    return fmha.attention(q, k, v, mask="causal", **options).out


def in_halves(q, k, v, **options):
    """The second part hides every key from the first queries."""
    first = fmha.attention(q, k[:, :40], v[:, :40], mask="causal_top_left", **options)
    second = fmha.attention(q, k[:, 40:], v[:, 40:], mask="causal", out_dtype=torch.float32)
    return fmha.merge([first, second]).out


def under_autocast(q, k, v, **options):
    with torch.autocast("cuda", torch.bfloat16):
        return causal(q.float(), k.float(), v.float(), **options)


WAYS = {
    "merge": lambda: in_halves,
    "autocast": lambda: under_autocast,
    "checkpoint": lambda: lambda **x: checkpoint(causal, **x, use_reentrant=False),
    "compile": lambda: torch.compile(
        in_halves, fullgraph=True, backend="aot_eager" if is_simulated() else "inductor"
    ),
    "out": lambda: lambda **x: causal(**x, out=torch.empty_like(x["q"])),
}


@pytest.mark.parametrize("way", WAYS)
def test_gradients_pass_through(way):
    case = small_case(mask="causal", sinks=torch.randn(2))
    assert_accurate(case, gradients_of(WAYS[way](), case))


def test_checkpointing_repeats_the_dropout():
    case, found = small_case(), []
    for run in (causal, lambda *x, **options: checkpoint(causal, *x, **options, use_reentrant=False)):
        torch.manual_seed(3)
        found.append(gradients_of(lambda q, k, v, run=run: run(q, k, v, dropout=0.3), case))
    assert all(found[0][name].equal(found[1][name]) for name in "qkv")


def heads_first(attend):
    def function(q, k, v, bias=None):
        inputs = (x.transpose(1, 2) for x in (q, k, v))
        return attend(*inputs, bias, is_causal=bias is None, enable_gqa=True).transpose(1, 2)

    return function


def test_the_drop_ins_differentiate_any_dim():
    case = small_case(dim=35, mask="causal")
    assert_accurate(case, gradients_of(heads_first(fmha.scaled_dot_product_attention), case))
    assert_accurate(case, gradients_of(lambda **x: flash_attn.flash_attn_func(**x, causal=True), case))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float16])
def test_a_bias_of_any_form_gets_its_gradient(dtype):
    attend = heads_first(fmha.scaled_dot_product_attention)
    case = small_case(keys=77, bias=random(1, 2, 90, 77, dtype=dtype))
    for form in (lambda x: x[0], lambda x: x.expand(2, -1, -1, -1), lambda x: x.mT.contiguous().mT):
        found = gradients_of(lambda bias, form=form, **x: attend(**x, bias=form(bias)), case)
        assert_accurate(case, found)


def test_pytorchs_flash_operators_run_our_kernels(monkeypatch):
    calls, backward = [], tcgen05._native.backward
    monkeypatch.setattr(tcgen05._native, "backward", lambda *x: calls.append(backward(*x)))
    case = small_case(mask="causal")
    backends.activate_flash_attention_impl(fmha.register_flash_attention())

    def flash(q, k, v, *options, **keywords):
        return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0]

    try:
        assert_accurate(case, gradients_of(heads_first(flash), case))
    finally:
        backends.restore_flash_attention_impl()
    assert len(calls) == 1


def test_names_the_gradients_that_it_lacks():
    x, wide = (random(1, 16, 1, dim).cuda().requires_grad_() for dim in (64, 512))
    one = torch.ones(1, dtype=torch.int32).cuda()
    with pytest.raises(NotImplementedError, match="no gradients for a dim above 256"):
        fmha.attention(wide, wide, wide)
    with pytest.raises(NotImplementedError, match="no gradients through a paged cache"):
        fmha.paged_attention(x, x, x, one[None] * 0, one)
    with pytest.raises(NotImplementedError, match="no gradients for alibi_slopes"):
        fmha.attention(x, x, x, alibi_slopes=torch.ones(1).cuda().requires_grad_())
    (first,) = torch.autograd.grad(causal(x, x, x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        first.sum().backward()


def test_a_graph_replays_with_other_inputs(real_gpu):
    case = Case(*(random(2, 600, 2, 128) for _ in "qkv"), {"mask": "causal"})
    learnt, dout, graph = case.learnt("cuda"), case.dout.cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = torch.autograd.grad(causal(**learnt), list(learnt.values()), dout)
    for offset in (0, 16, 0):  # An offset makes the device repeat its passes.
        case.v = random(2, 600, 2, 128) + offset
        learnt["v"].detach().copy_(case.v)
        graph.replay()
        assert_accurate(case, dict(zip(learnt, found, strict=True)))


def batches(form, tokens, steps):
    """Each document draws on a few tokens of its own, which only attention can find out."""
    dice = torch.Generator().manual_seed(0)

    def document(length):
        return torch.randint(1, 64, (6,), generator=dice)[torch.randint(6, (length,), generator=dice)]

    for _ in range(steps):
        lengths = torch.randint(tokens // 4, tokens, (4,), generator=dice).tolist()
        documents = [document(n) for n in lengths]
        if form == "packed":
            ids = torch.cat(documents)[None]
            positions = torch.cat([torch.arange(n) for n in lengths])[None]
            yield {"input_ids": ids, "position_ids": positions, "labels": ids.where(positions > 0, -100)}
        else:
            ids = torch.nn.utils.rnn.pad_sequence(documents, batch_first=True)
            yield {"input_ids": ids, "attention_mask": ids > 0, "labels": ids.where(ids > 0, -100)}


def losses(attention, form, tokens, steps):
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        use_cache=False,
    )
    torch.manual_seed(0)
    factory = transformers.AutoModelForCausalLM
    model = factory.from_config(copy.deepcopy(config), attn_implementation=attention).cuda().train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=not is_simulated())
    found = []
    for batch in batches(form, tokens, steps):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**{name: x.cuda() for name, x in batch.items()}).loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        found.append(loss.detach())
    return torch.stack(found).cpu()


@pytest.mark.parametrize("form", ["padded", "packed"])
def test_a_model_learns_as_it_does_with_sdpa(form):
    tokens, steps = (40, 3) if is_simulated() else (600, 300)
    ours = losses(tcgen05.transformers.register(), form, tokens, steps)
    # Other back ends plan anew for every length.
    with backends.sdpa_kernel([backends.SDPBackend.EFFICIENT_ATTENTION, backends.SDPBackend.MATH]):
        theirs = losses("sdpa", form, tokens, steps)
    torch.testing.assert_close(ours[:20], theirs[:20], rtol=5e-3, atol=0)
    for first, end in itertools.pairwise(range(0, steps + 1, 50)):
        means = ours[first:end].mean(), theirs[first:end].mean()
        print(f"{form}, steps {first} to {end}: {means[0]:.3f}, and {means[1]:.3f} with SDPA")
        assert means[0] == pytest.approx(means[1], rel=0.05)
    assert is_simulated() or ours[-50:].mean() < 0.7 * ours[0]
