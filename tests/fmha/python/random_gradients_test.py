"""Seeded random combinations of every feature. FMHA_CASES says how many."""

import itertools
import os
import random

import pytest
import torch
from conftest import is_simulated
from gradient_oracle import Case, assert_accurate, our_gradients

CASES = int(os.environ.get("FMHA_CASES", 12 if is_simulated() else 300))


def roll_lengths(dice, most):
    """Gives the arguments of a Case that say where its sequences lie, and q's and k's extents."""

    def length():
        return dice.choice([1, 64, 128, dice.randrange(20), *(dice.randrange(most) for _ in "abc")])

    def offsets(lengths):
        return list(itertools.accumulate(lengths, initial=dice.choice([0, 0, 0, 5])))

    count = dice.randint(1, 3)
    form = dice.choice(["dense", "dense", "packed", "packed", "packed keys"])
    queries = [length() for _ in range(count)] if form == "packed" else [length()] * count
    keys = [dice.choice([n, length()]) for n in queries]
    places, q_extents, k_extents = {}, (count, queries[0]), (count, keys[0])
    if form == "dense":
        keys = [keys[0]] * count
    else:
        places["key_offsets"] = offsets(keys)
        k_extents = 1, places["key_offsets"][-1] + dice.choice([0, 0, 3])
    if form == "packed":
        places["query_offsets"] = offsets(queries)
        q_extents = 1, places["query_offsets"][-1] + dice.choice([0, 0, 2])
    if dice.random() < 0.3:
        places["key_lengths"] = [dice.randint(0, n) for n in keys]
    return places, q_extents, k_extents, count, max(keys)


def roll_arrays(dice, batch, heads, queries, keys, count, dtype):
    def shape(*extents):
        return [1 if dice.random() < 0.3 else extent for extent in extents]

    arrays = {}
    if dice.random() < 0.3:
        run = dice.choice([1, 30, 1000])
        ends = torch.randint(-4, keys + 5, (*shape(batch), queries // run + 1, 2)).sort().values
        ends[..., dice.randrange(2)] = dice.choice([0, keys]) if dice.random() < 0.3 else ends[..., 0]
        ends[..., 1] += dice.choice([0, keys // 2, keys])
        arrays["key_ranges"] = ends.repeat_interleave(run, 1)[:, :queries].int()
    if dice.random() < 0.4:
        bias = torch.randn(*shape(batch, heads, queries), keys)
        # In stripes of keys, it varies, changes nothing, or hides all.
        stripe = (torch.arange(keys) // dice.choice([50, 200, 10_000])) % 3
        bias = bias.masked_fill((bias < -1) | (stripe == 2), -torch.inf).masked_fill(stripe == 1, 0)
        kind = dice.choice([torch.bool, torch.float32, dtype])
        arrays["bias"] = bias > -torch.inf if kind == torch.bool else bias.to(kind)
    if dice.random() < 0.25:
        size = dice.choice([1, 20, 64, 128]), dice.choice([32, 96, 128])
        extents = *shape(batch, heads, -(-queries // size[0])), -(-keys // size[1])
        arrays |= {"block_mask": torch.rand(extents) < 0.7, "block_size": size}
    if dice.random() < 0.15:
        extents = *shape(batch, queries), dice.choice([1, 2, 5])
        arrays["tree"] = torch.randint(-(2**31), 2**31, extents, dtype=torch.int32)
    if dice.random() < 0.2:
        arrays["alibi_slopes"] = torch.rand(*shape(count), heads) / 8
    return arrays


def roll_case(seed):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    dtype = dice.choice([torch.bfloat16, torch.float16])
    kv_heads = dice.choice([1, 1, 2])
    heads = kv_heads * dice.choice([1, 1, 2, 3] if is_simulated() else [1, 1, 2, 3, 8])
    dim, value_dim = dice.choice([(64, 64), (128, 128), (192, 128), (256, 256)])
    if dice.random() < 0.3:
        dim, value_dim = dim - 8 * dice.randrange(8), 8 * dice.randint(1, value_dim // 8)
    places, q_extents, k_extents, count, keys = roll_lengths(dice, 300 if is_simulated() else 900)

    def tensor(extents, heads, dim):
        if dice.random() < 0.5:
            return torch.randn(*extents, heads, dim).to(dtype)
        return torch.randn(extents[0], heads, extents[1], dim).to(dtype).transpose(1, 2)

    options = {"mask": dice.choice(["none", "causal", "causal", "causal_top_left"])}
    if dice.random() < 0.3:
        options["window"] = dice.choice([None, 7, dice.randrange(400)]), dice.choice([None, 30])
    rolls = {
        "scale": dice.choice([0.0, -0.1, 0.3]),
        "softcap": dice.uniform(2, 50),
        "sinks": torch.randn(heads) * 3,
        "out_dtype": torch.float32,
        "batch_invariant": True,
    }
    options |= {name: value for name, value in rolls.items() if dice.random() < 0.2}
    if dice.random() < 0.5 and q_extents[1] * keys > 0:
        options |= roll_arrays(dice, q_extents[0], heads, q_extents[1], keys, count, dtype)
    q, k = tensor(q_extents, heads, dim), tensor(k_extents, kv_heads, dim)
    case = Case(q, k, tensor(k_extents, kv_heads, value_dim), options, **places)
    if dice.random() < 0.3:
        case.dlse = torch.randn(q_extents[0], heads, q_extents[1])
    return case


def fill_padding(case, value):
    """Overwrites each token of no sequence."""
    sequences = case.sequences()
    for side, tensors in enumerate([(case.q, case.dout), (case.k, case.v)]):
        is_padding = torch.ones(tensors[0].shape[:2], dtype=torch.bool)
        for places in sequences:
            is_padding[places[side]] = False
        for tensor in tensors:
            tensor[is_padding] = value


@pytest.mark.parametrize("seed", range(CASES))
def test_agrees_with_fp64(gpu, seed):
    case = roll_case(seed)
    fill_padding(case, (torch.nan, torch.nan, torch.inf, 6e4)[seed % 4])
    assert_accurate(case, our_gradients(case), "cpu" if is_simulated() else "cuda")
