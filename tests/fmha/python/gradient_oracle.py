"""Gradients by PyTorch's autograd through the definition of attention, in any type of float."""

import dataclasses
import itertools

import torch

from tcgen05 import fmha

LEARNT = ("q", "k", "v", "sinks", "bias")


@dataclasses.dataclass
class Case:
    """A call. q, k and v are (batch, seq, heads, dim), with a batch of 1 if they are packed."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    options: dict = dataclasses.field(default_factory=dict)
    query_offsets: list | None = None
    key_offsets: list | None = None
    key_lengths: list | None = None
    dout: torch.Tensor | None = None
    dlse: torch.Tensor | None = None

    def __post_init__(self):
        if self.dout is None:
            self.dout = torch.randn(*self.q.shape[:3], self.v.shape[3]).to(self.q)

    def sequences(self):
        """Each one's place in q and in k, as an index of their batch and seq."""

        def places(offsets, tensor):
            if offsets is None:
                return [(i, slice(0, tensor.shape[1])) for i in range(len(tensor))]
            return [(0, slice(*pair)) for pair in itertools.pairwise(offsets)]

        keys = places(self.key_offsets, self.k)
        if self.key_lengths is not None:
            pairs = zip(keys, self.key_lengths, strict=True)
            keys = [(i, slice(own.start, own.start + n)) for (i, own), n in pairs]
        return list(zip(places(self.query_offsets, self.q), keys, strict=True))

    def learnt(self, device, dtype=None):
        given = {"q": self.q, "k": self.k, "v": self.v, **self.options}
        given = {name: given.get(name) for name in LEARNT}
        return {
            name: x.detach().to(device, dtype).requires_grad_()
            for name, x in given.items()
            if x is not None and x.is_floating_point()
        }


def _rows(array, batch, queries):
    """One sequence's rows of an array of (batch, ..., queries, columns)."""
    array = array[batch if len(array) > 1 else 0]
    return array if array.shape[-2] == 1 else array[..., queries, :]


def _hidden(options, batch, queries, ahead):
    device, (count, length) = ahead.device, ahead.shape
    keys = torch.arange(length, device=device)
    left, right = (torch.inf if x is None else x for x in options.get("window", (None, None)))
    hidden = (ahead < -left) | (ahead > (right if options.get("mask", "none") == "none" else 0))
    if (ranges := options.get("key_ranges")) is not None:
        ranges = _rows(ranges, batch, queries)
        hidden = hidden | (keys < ranges[:, :1]) | (keys >= ranges[:, 1:])
    if (blocks := options.get("block_mask")) is not None:
        height, width = options["block_size"]
        tokens = torch.arange(queries.start, queries.stop, device=device)
        hidden = hidden | ~_rows(blocks, batch, tokens // height)[..., keys // width]
    if (tree := options.get("tree")) is not None:
        words, bits = _rows(tree, batch, queries), keys - (length - count)
        has_bit = (bits >= 0) & (bits < 32 * words.shape[1])
        hidden = hidden | (has_bit & (words[:, bits // 32 * has_bit] >> bits % 32 & 1 == 0))
    return hidden


def _one_sequence(options, index, batch, queries, q, k, v, kept):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scale = options.get("scale", q.shape[2] ** -0.5)
    scores = torch.einsum("qhd,khd->hqk", q, k) * scale
    if cap := options.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    shift = 0 if options.get("mask") == "causal_top_left" else len(k) - len(q)
    ahead = (torch.arange(len(k)) - torch.arange(len(q))[:, None] - shift).to(q.device)
    hidden = _hidden(options, batch, queries, ahead)
    if (bias := options.get("bias")) is not None:
        bias = _rows(bias, batch, queries)[..., : len(k)]
        hidden = hidden | (~bias if bias.dtype == torch.bool else bias == -torch.inf)
        if bias.dtype != torch.bool:
            scores = scores + bias.masked_fill(bias == -torch.inf, 0)
    if (slopes := options.get("alibi_slopes")) is not None:
        own = slopes[index if len(slopes) > 1 else 0]
        scores = scores - (own[:, None, None] * ahead.abs()).to(scores.dtype)
    sinks = options.get("sinks")
    # A row that sees no key gets a stand-in, which keeps NaN out of its gradients.
    is_empty = hidden.expand_as(scores).all(2, keepdim=True)
    extra = torch.where(is_empty, 0.0, -torch.inf) if sinks is None else sinks[:, None, None]
    extra = extra.to(scores.dtype).expand(*scores.shape[:2], 1)
    logits = torch.cat([scores.masked_fill(hidden, -torch.inf), extra], 2)
    weights = logits.softmax(2)[..., :-1]
    if kept is not None:
        weights = weights * kept[batch, :, queries, : len(k)].to(weights)
    return torch.einsum("hqk,khd->qhd", weights, v), logits.logsumexp(2)


def expected_gradients(case, dtype, device="cpu", kept=None):
    """`kept` multiplies the weights, as (batch, heads, queries, keys)."""
    learnt = case.learnt(device, dtype)
    options = {n: x.to(device) if torch.is_tensor(x) else x for n, x in case.options.items()}
    options |= learnt
    loss = sum(x.flatten()[:0].sum() for x in learnt.values())
    dlse = None if case.dlse is None else case.dlse.to(device, dtype)
    unowned = torch.ones(case.q.shape[:2], dtype=torch.bool, device=device)
    for index, ((batch, queries), keys) in enumerate(case.sequences()):
        inputs = learnt["q"][batch, queries], learnt["k"][keys], learnt["v"][keys]
        out, lse = _one_sequence(options, index, batch, queries, *inputs, kept)
        unowned[batch, queries] = False
        loss = loss + (out * case.dout[batch, queries].to(out)).sum()
        if dlse is not None:
            loss = loss + (lse * dlse[batch, :, queries]).sum()
    if dlse is not None and "sinks" in learnt:  # The LSE of a token of no sequence is its sink.
        loss = loss + (learnt["sinks"][:, None] * dlse * unowned[:, None]).sum()
    gradients = torch.autograd.grad(loss, list(learnt.values()))
    return dict(zip(learnt, gradients, strict=True))


def attend(case, inputs):
    """Calls tcgen05.fmha, and gives its results a batch axis."""

    def ints(values):
        return None if values is None else torch.tensor(values, dtype=torch.int32).cuda()

    options = {n: x.cuda() if torch.is_tensor(x) else x for n, x in case.options.items()}
    options |= inputs | {"key_lengths": ints(case.key_lengths)}
    q, k, v = (options.pop(name) for name in "qkv")
    if case.key_offsets is None:
        return fmha.attention(q, k, v, **options)
    offsets = ints(case.query_offsets), ints(case.key_offsets)
    if case.query_offsets is None:
        return fmha.packed_attention(q, k[0], v[0], *offsets, **options)
    return [x[None] for x in fmha.packed_attention(q[0], k[0], v[0], *offsets, **options)]


def our_gradients(case):
    learnt = case.learnt("cuda")
    out, lse = attend(case, learnt)
    results, given = [out], [case.dout.to(out)]
    if case.dlse is not None:
        results, given = [out, lse], [*given, case.dlse.cuda()]
    return dict(
        zip(learnt, torch.autograd.grad(results, list(learnt.values()), given), strict=True)
    )


def errors(gradients, exact):
    """Each one's L2 distance."""
    return {n: float((x.to(exact[n]) - exact[n]).norm()) for n, x in gradients.items()}


def assert_accurate(case, gradients, device="cpu", kept=None):
    """At most twice the error of plain PyTorch in q's type, or else that of a rounding or two."""
    exact = expected_gradients(case, torch.float64, device, kept)
    plain = errors(expected_gradients(case, case.q.dtype, device, kept), exact)
    rounding = torch.finfo(case.q.dtype).eps
    for name, error in errors(gradients, exact).items():
        size = float(exact[name].norm())
        # Where a row sees one key, dS is a difference of two equal sums, and only nearly 0.
        noise = 2e-5 * exact[name].numel() ** 0.5
        limit = max(2 * plain[name], rounding * size) + noise
        assert error <= limit, f"d{name}: {error:.3g}, PyTorch {plain[name]:.3g}, of {size:.3g}"
