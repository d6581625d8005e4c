"""Inputs on which attention is apt to give a plausible wrong number."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import on_gpu, to_gpu
from oracle import assert_matches, expect, ints, random

from tcgen05 import fmha

pytestmark = pytest.mark.usefixtures("gpu")


def assert_only_the_first_is_nan(result, expected_second):
    out, lse = (x.cpu() for x in result)
    assert out[0].isnan().all()
    assert lse[0].isnan().all()
    assert_matches((out[1:], lse[1:]), expected_second)


@pytest.mark.parametrize(
    ("pages", "length"), [((1, 4), 32), ((1, -1), 32), ((1, 2), 33), ((1, 2), 10**6), ((1, 2), -5)]
)
def test_a_bad_page_or_length_makes_its_sequence_nan(pages, length):
    q, (k, v) = random(2, 3, 2, 64), random(2, 4, 16, 1, 64)
    table = torch.stack([ints(*pages), ints(3, 99)])
    result = on_gpu(fmha.paged_attention, q, k, v, table, ints(length, 16))
    assert_only_the_first_is_nan(result, expect(q[1:], k[3:], v[3:]))


@pytest.mark.parametrize(("offsets", "length"), [((-1, 20, 50), 5), ((0, 20, 50), -1)])
def test_a_bad_key_offset_or_length_makes_its_sequence_nan(offsets, length):
    q, (k, v) = random(2, 3, 2, 64), random(2, 50, 1, 64)
    lengths = ints(length, 30)
    result = on_gpu(fmha.packed_attention, q, k, v, None, ints(*offsets), key_lengths=lengths)
    assert_only_the_first_is_nan(result, expect(q[1:], [k[20:]], [v[20:]]))


def test_a_falling_key_offset_makes_both_of_its_sequences_nan():
    q, (k, v) = random(2, 3, 2, 64), random(2, 50, 1, 64)
    out, _ = on_gpu(fmha.packed_attention, q, k, v, None, ints(30, 20, 50), key_lengths=ints(0, 30))
    assert out.isnan().all()


def test_a_bad_query_offset_makes_its_rows_nan():
    q, k, v = random(3, 8, 2, 64)
    out, _ = on_gpu(fmha.packed_attention, q, k, v, ints(0, 3, 9), ints(0, 3, 8))
    assert out.cpu()[3:].isnan().all()


def test_a_window_aligns_as_its_mask_does():
    q, k, v = random(1, 2, 1, 64), random(1, 5, 1, 64), random(1, 5, 1, 64)
    options = {"mask": "causal_top_left", "window": (1, 0)}
    result = on_gpu(fmha.attention, q, k, v, **options)
    assert_matches(result, expect(q, k, v, **options))
    assert result.out.cpu()[0, 0].equal(v[0, 0])


def attend_to_scores(scores, values, queries=1, **options):
    """Attention in fp16 in which each query has these scores, and each key's values are equal."""
    q, k = torch.zeros(1, queries, 1, 64).half(), torch.zeros(1, len(scores), 1, 64).half()
    q[..., 0], k[0, :, 0, 0] = 1, scores
    v = values.half()[None, :, None, None].expand_as(k).contiguous()
    out, _ = on_gpu(fmha.attention, q, k, v, scale=1, out_dtype=torch.float32, **options)
    return out.cpu().double()


@pytest.mark.parametrize("softcap", [3e4, 1e6, 1e8, 1e30])
def test_a_large_soft_cap_leaves_small_scores_alone(softcap):
    out = attend_to_scores(torch.tensor([0.0, 1]), torch.tensor([0.0, 1]), softcap=softcap)
    assert (out / torch.tensor(1.0).sigmoid() - 1).abs().max() < 1e-3


@pytest.mark.parametrize("queries", [1, 128])
@pytest.mark.parametrize("position", [0, -1])
@pytest.mark.parametrize("score", [16, 17, 18])
def test_fp16_keeps_the_small_weights_beside_a_dominant_key(score, position, queries):
    scores, values = torch.zeros(4096), torch.ones(4096)
    scores[position], values[position] = score, 0
    out = attend_to_scores(scores, values, queries, splits=1)
    assert (out / (scores.double().softmax(0) @ values.double()) - 1).abs().max() < 2e-3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_row_of_a_million_keys_sums_to_one(dtype, real_gpu):
    q, k = (torch.randn(1, n, 1, 128, dtype=dtype, device="cuda") for n in (1024, 2**20))
    out, _ = fmha.attention(q, k, torch.ones_like(k), splits=1, out_dtype=torch.float32)
    assert (out - 1).square().mean().sqrt() < (1e-3 if dtype == torch.float16 else 5e-3)


def test_a_new_threads_first_call():
    host = random(3, 1, 256, 2, 64)
    q, k, v = to_gpu(host)
    fmha.attention(q, k, v)  # PyTorch then has the results' memory at hand, and calls no CUDA.
    with ThreadPoolExecutor(1) as thread:
        assert_matches(thread.submit(fmha.attention, q, k, v).result(), expect(*host))


def test_a_paged_batch_of_no_sequences():
    q, cache, table = random(0, 1, 4, 64), random(3, 16, 2, 64), torch.zeros(0, 4).int()
    out, lse = on_gpu(fmha.paged_attention, q, cache, cache, table, ints())
    assert (out.shape, lse.shape) == ((0, 1, 4, 64), (0, 4, 1))


@pytest.mark.parametrize("empty", [-torch.inf, torch.inf])
def test_merge_ignores_an_empty_part(empty):
    q, k, v = random(3, 1, 8, 2, 64)
    nothing = to_gpu(torch.full_like(q, torch.nan)), to_gpu(torch.full((1, 2, 8), empty))
    assert_matches(fmha.merge([nothing, on_gpu(fmha.attention, q, k, v)]), expect(q, k, v))
