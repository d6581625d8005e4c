"""The gradients' accuracy on hard inputs, and their manners."""

import dataclasses

import pytest
import torch
from conftest import is_simulated
from gradient_oracle import Case, assert_accurate, attend, errors, expected_gradients, our_gradients
from oracle import random

DEVICE = "cpu" if is_simulated() else "cuda"
TOKENS = 320 if is_simulated() else 4000

# On Hopper the default takes the fused pass, and batch_invariant the two separate ones.
both_ways = pytest.mark.parametrize(
    "way", [{}, {"batch_invariant": True}], ids=["default", "apart"]
)


def case_of(tokens=TOKENS, heads=1, dim=64, dtype=torch.bfloat16, **options):
    q = random(1, tokens, heads, dim, dtype=dtype)
    return Case(q, *(random(1, tokens, 1, dim, dtype=dtype) for _ in "kv"), options)


def relative_errors(case):
    exact = expected_gradients(case, torch.float64, DEVICE)
    distances = errors(our_gradients(case), exact)
    return {name: x / float(exact[name].norm()) for name, x in distances.items()}


def offset(tensor, size):
    return tensor + (size * torch.randn(tensor.shape[-1]).sign()).to(tensor)


@both_ways
@pytest.mark.parametrize(("keys", "values"), [(16, 0), (0, 16), (16, 16), (16, 2), (0, 4)])
def test_shared_offsets_cost_no_accuracy(gpu, way, keys, values):
    case = case_of(dim=128, mask="causal", **way)
    case.k, case.v = offset(case.k, keys), offset(case.v, values)
    assert max(relative_errors(case).values()) < 0.007


@pytest.mark.parametrize(
    "options",
    [{"sinks": torch.tensor([4.0])}, {"softcap": 30.0}, {"out_dtype": torch.float32}],
    ids=["sinks", "cap", "fp32"],
)
def test_offsets_beside_options_and_a_gradient_of_the_lse(gpu, options):
    case = case_of(**options)
    case.q = case.q / 8  # The offset must leave the sink and the cap something to do.
    case.k, case.v, case.dlse = offset(case.k, 16), offset(case.v, 16), torch.randn(1, 1, TOKENS)
    assert max(relative_errors(case).values()) < 0.007


def test_a_sinks_gradient_carries_no_rounding(gpu):
    """Its terms cancel, so one rounding of each could be any share of it."""
    assert relative_errors(case_of(heads=2, sinks=torch.tensor([3.0, 1.0])))["sinks"] < 2e-4


def test_documents_with_opposite_offsets(gpu):
    tokens, middle = torch.arange(2 * TOKENS), TOKENS - 30
    ranges = torch.stack([(tokens >= middle) * middle, tokens * 0 + 2 * TOKENS], 1).int()[None]
    case = case_of(2 * TOKENS, mask="causal", key_ranges=ranges)
    shift = offset(torch.zeros(64).to(case.k), 16)
    case.k = case.k + torch.where(tokens[:, None, None] < middle, shift, -shift)
    assert max(relative_errors(case).values()) < 0.01


@both_ways
def test_sharp_rows(gpu, way):
    case = case_of(dim=128, mask="causal", **way)
    case.q = case.q + case.k
    assert max(relative_errors(case).values()) < 0.007


@pytest.mark.parametrize("scale", [10.0, 300.0, 1e6, 1e20])
def test_huge_scores(gpu, scale):
    """Pairs of equal keys keep the gradients from vanishing."""
    case = case_of(scale=scale)
    case.k[:, 1::2] = case.k[:, ::2]
    found = relative_errors(case)
    assert found["k"] < 0.01
    assert found["v"] < 0.005


def test_a_row_that_a_finite_bias_hides_whole(gpu):
    """It weighs all keys alike, though its LSE cannot hold the log of their number."""
    bias = torch.zeros(1, 1, 70, 70)
    bias[0, 0, ::3] = torch.finfo(torch.float32).min
    assert max(relative_errors(case_of(70, bias=bias)).values()) < 0.005


@both_ways
@pytest.mark.parametrize("filler", [torch.nan, 1e30])
@pytest.mark.parametrize("mechanism", ["key_ranges", "bias"])
def test_padding_that_a_mask_hides_reaches_no_gradient(gpu, way, filler, mechanism):
    is_real = (torch.arange(TOKENS) >= 37) & (torch.arange(TOKENS) < 290)
    arrays = {
        "key_ranges": (is_real[None, :, None] * torch.tensor([37, 290])).int(),
        "bias": (is_real & is_real[:, None])[None, None],
    }
    case = case_of(**{mechanism: arrays[mechanism]}, **way)
    padded = dataclasses.replace(case, q=case.q.clone(), k=case.k.clone(), dout=case.dout.clone())
    for tensor in (padded.q, padded.k, padded.dout):
        tensor[:, ~is_real] = filler
    gradients = our_gradients(padded)
    assert_accurate(case, gradients, DEVICE)
    assert all(x.cpu()[:, ~is_real].eq(0).all() for x in gradients.values())


@pytest.mark.parametrize("name", ["q", "k", "v", "dout"])
def test_a_nan_that_is_no_padding_shows(gpu, name):
    case = case_of()
    case.key_lengths = [TOKENS - 10]
    case.k[:, -1] = torch.nan  # So its block is scrubbed.
    getattr(case, name)[0, -20, 0, 3] = torch.nan
    gradients = our_gradients(case)
    assert gradients["q"][0, -20].isnan().all()
    assert gradients["k"][0, -20].isnan().all()


@pytest.mark.parametrize("offsets", [[0, 90, 80], [0, 50, 301], [-1, 50, 300]])
def test_a_bad_offset_makes_the_gradients_nan(gpu, offsets):
    case = dataclasses.replace(case_of(300), query_offsets=[0, 50, 300], key_offsets=offsets)
    assert all(x.isnan().all() for x in our_gradients(case).values())


@both_ways
def test_equal_calls_give_equal_bits(gpu, way):
    sinks = {"sinks": torch.randn(4)} if way else {}  # They would rule the fused pass out.
    case = case_of(heads=4, mask="causal", **sinks, **way)
    first = our_gradients(case)
    assert_accurate(case, first, DEVICE)
    for _ in range(1 if is_simulated() else 50):
        assert all(x.equal(first[name]) for name, x in our_gradients(case).items())


def kept_weights(case, probability):
    """With equal scores, and the identity for V, the output shows which weights were kept."""
    keys = case.k.shape[1]
    identity = torch.eye(keys)[None, :, None].to(case.v)
    torch.manual_seed(1)
    probe = Case(case.q * 0, case.k, identity, {"dropout": probability})
    out, _ = attend(probe, probe.learnt("cuda"))
    return (out.detach().cpu() != 0).transpose(1, 2)


@pytest.mark.parametrize("dim", [64, 128, 256])
def test_dropout_drops_the_same_weights_in_every_pass(gpu, dim):
    bias = torch.randn(1, 2, 1, 200)
    case = case_of(200, 2, dim, mask="causal", dropout=0.25, bias=bias)
    kept = kept_weights(case, 0.25) / 0.75
    torch.manual_seed(1)
    assert_accurate(case, our_gradients(case), DEVICE, kept)


def test_dropout_weighs_a_row_that_a_finite_bias_hides_whole(gpu):
    bias = torch.full((1, 1, 1, 70), torch.finfo(torch.float32).min)
    case = case_of(70, bias=bias, dropout=1e-9)
    out, _ = attend(case, case.learnt("cuda"))
    mean = case.v.float().mean(1, keepdim=True).expand_as(out)
    torch.testing.assert_close(out.detach().cpu().float(), mean, atol=5e-3, rtol=0)


def test_dropout_is_fair_and_follows_the_generator(gpu):
    case = case_of(256, 2)
    kept = kept_weights(case, 0.1)
    assert kept.equal(kept_weights(case, 0.1))
    centred = (kept.double() - 0.9) / 0.3
    four_sigmas = 4 / kept.numel() ** 0.5
    assert centred.mean().abs() < four_sigmas
    for axis, step in [(1, 1), (2, 1), (2, 8), (3, 1), (3, 2), (3, 64)]:
        assert (centred * centred.roll(step, axis)).mean().abs() < 2 * four_sigmas

    case.options["dropout"] = 0.1
    first, second = (attend(case, case.learnt("cuda"))[0] for _ in range(2))
    assert not first.equal(second)
    case.options["dropout"] = 1.0
    assert all(x.eq(0).all() for x in our_gradients(case).values())
