"""Attention by its definition, in fp64 on the CPU."""

import torch

from tcgen05 import _masks


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def one_sequence(
    q, k, v, mask="none", window=(None, None), scale=None, softcap=None, sinks=None, bias=None,
    key_ranges=None, alibi_slopes=None,
):  # fmt: skip
    """Takes (seq, heads, dim), and gives that and (heads, seq). The arrays are one sequence's."""
    q, k, v = (x.cpu().double() for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) * (q.shape[2] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    keys = torch.arange(len(k))
    shift = 0 if mask == "causal_top_left" else len(k) - len(q)
    ahead = keys - torch.arange(len(q))[:, None] - shift
    left, right = (torch.inf if end is None else end for end in window)
    hidden = (ahead < -left) | (ahead > (right if mask == "none" else 0))
    if key_ranges is not None:
        hidden = hidden | (keys < key_ranges[:, :1]) | (keys >= key_ranges[:, 1:])
    if bias is not None and bias.dtype == torch.bool:
        hidden = hidden | ~bias
    elif bias is not None:
        scores = scores + bias.double()
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None].double() * ahead.abs()
    scores = scores.masked_fill(hidden, -torch.inf)
    lse = scores.logsumexp(2)
    if sinks is not None:
        lse = lse.logaddexp(sinks.cpu().double()[:, None])
    # Not exp(scores - lse): beside a bias of -3e38, the LSE cannot hold the log of the sum.
    sink = torch.full((q.shape[1],), -torch.inf) if sinks is None else sinks.cpu()
    logits = torch.cat([scores, sink.double()[:, None, None].expand(-1, len(q), 1)], 2)
    weights = logits.softmax(2)[..., :-1].masked_fill(lse[..., None] == -torch.inf, 0)
    return torch.einsum("hqk,khd->qhd", weights, v), lse


def expect(qs, ks, vs, packed=False, **options):
    """The arrays broadcast to a batch of the sequences."""

    def own(index):
        arrays = {"bias": 4, "key_ranges": 3, "alibi_slopes": 2}
        given = {name: x.cpu() for name, x in options.items() if name in arrays and x is not None}
        given = {name: x[(None,) * (arrays[name] - x.dim())] for name, x in given.items()}
        return options | {name: x[index if len(x) > 1 else 0] for name, x in given.items()}

    sequences = enumerate(zip(qs, ks, vs, strict=True))
    outs, lses = zip(*(one_sequence(*x, **own(i)) for i, x in sequences), strict=True)
    return (
        (torch.cat(outs), torch.cat(lses, 1)) if packed else (torch.stack(outs), torch.stack(lses))
    )


def assert_matches(result, expected):
    out, lse = (x.cpu().double() for x in result)
    assert out.shape == expected[0].shape
    assert (out - expected[0]).norm() <= 5e-3 * expected[0].norm()
    torch.testing.assert_close(lse, expected[1], atol=2e-3, rtol=2**-22)


def operator(
    q, k, v, out_dtype, query_offsets, key_offsets, key_lengths, page_table,
    mask, left, right, scale, softcap, sinks, splits, batch_invariant, key_ranges=None, bias=None,
):  # fmt: skip
    """The contract of torch.ops.tcgen05.attention without pages, in any type of float."""
    assert key_lengths is page_table is None
    for name, x in (("q", q), ("k", k), ("v", v)):
        if x.shape[3] % 8 != 0 or not 0 < x.shape[3] <= 512:
            raise ValueError(
                f"{name}.dim is {x.shape[3]} but must be a multiple of 8 from 8 to 512"
            )
    _masks.readable_masks(q, k, None, None, None, None, key_ranges, bias, None, 1, 1, None, None)
    options = {"mask": mask, "window": (left, right), "scale": scale, "softcap": softcap}
    if query_offsets is None:
        out, lse = expect(q, k, v, sinks=sinks, key_ranges=key_ranges, bias=bias, **options)
    else:
        assert key_ranges is bias is None
        pairs = (q, query_offsets), (k, key_offsets), (v, key_offsets)
        sequences = (x[0].split(offsets.diff().tolist()) for x, offsets in pairs)
        out, lse = (x[None] for x in expect(*sequences, packed=True, sinks=sinks, **options))
    return out.to(out_dtype or q.dtype).contiguous(), lse.float()
