"""Attention by its definition, in fp64 on the CPU."""

import torch


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def one_sequence(q, k, v, mask="none", window=(None, None), scale=None, softcap=None, sinks=None):
    """Takes (seq, heads, dim), and gives that and (heads, seq)."""
    q, k, v = (x.cpu().double() for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) * (q.shape[2] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    shift = 0 if mask == "causal_top_left" else len(k) - len(q)
    ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None] - shift
    left, right = (torch.inf if end is None else end for end in window)
    hidden = (ahead < -left) | (ahead > (right if mask == "none" else 0))
    scores = scores.masked_fill(hidden, -torch.inf)
    lse = scores.logsumexp(2)
    if sinks is not None:
        lse = lse.logaddexp(sinks.cpu().double()[:, None])
    weights = (scores - lse[..., None]).exp().masked_fill(lse[..., None] == -torch.inf, 0)
    return torch.einsum("hqk,khd->qhd", weights, v), lse


def expect(qs, ks, vs, packed=False, **options):
    outs, lses = zip(
        *(one_sequence(*x, **options) for x in zip(qs, ks, vs, strict=True)), strict=True
    )
    return (
        (torch.cat(outs), torch.cat(lses, 1)) if packed else (torch.stack(outs), torch.stack(lses))
    )


def assert_matches(result, expected):
    out, lse = (x.cpu().double() for x in result)
    assert out.shape == expected[0].shape
    assert (out - expected[0]).norm() <= 5e-3 * expected[0].norm()
    torch.testing.assert_close(lse, expected[1], atol=2e-3, rtol=0)


def operator(
    q, k, v, out_dtype, query_offsets, key_offsets, key_lengths, page_table,
    mask, left, right, scale, softcap, sinks, splits, batch_invariant,
):  # fmt: skip
    """The contract of torch.ops.tcgen05.attention without pages, for any type of float."""
    assert page_table is None
    for name, x in (("q", q), ("k", k), ("v", v)):
        if x.shape[3] % 8 != 0 or not 0 < x.shape[3] <= 512:
            raise ValueError(
                f"{name}.dim is {x.shape[3]} but must be a multiple of 8 from 8 to 512"
            )
    out = torch.zeros(*q.shape[:3], v.shape[3], dtype=out_dtype or q.dtype)
    lse = torch.full((q.shape[0], q.shape[2], q.shape[1]), -torch.inf)
    options = {"window": (left, right), "scale": scale, "softcap": softcap, "sinks": sinks}

    def sequence(x, offsets, i):
        if offsets is None:
            return x[i]
        assert 0 <= offsets[i] <= offsets[i + 1] <= x.shape[1]
        return x[0, offsets[i] : offsets[i + 1]]

    for i in range(len(q) if query_offsets is None else len(query_offsets) - 1):
        keys, values = sequence(k, key_offsets, i), sequence(v, key_offsets, i)
        length = len(keys) if key_lengths is None else int(key_lengths[i])
        rows, sums = one_sequence(
            sequence(q, query_offsets, i), keys[:length], values[:length], mask, **options
        )
        poison = 0 if 0 <= length <= len(keys) else torch.nan
        sequence(out, query_offsets, i).copy_(rows + poison)
        sequence(lse.transpose(1, 2), query_offsets, i).copy_(sums.T + poison)
    return out, lse
