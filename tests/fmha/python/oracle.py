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
    scores = torch.einsum("qhd,khd->hqk", q, k) * (scale or q.shape[2] ** -0.5)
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
    return torch.einsum("hqk,khd->qhd", (scores - lse[..., None]).exp().nan_to_num(), v), lse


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
