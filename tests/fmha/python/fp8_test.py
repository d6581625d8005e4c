"""FP8 attention and its quantisers from Python, against fp64 and PyTorch's own rounding."""

import pytest
import torch
from oracle import assert_matches, expect, ints, random

from tcgen05 import fp8

pytestmark = pytest.mark.usefixtures("gpu")


def real(codes):
    """For (..., heads, dim), with descales for heads alone."""
    values, descale = codes.values.cpu().double(), codes.descale.cpu().double().flatten()
    return values * descale.repeat_interleave(values.shape[-2] // len(descale))[:, None]


def uneven(*shape):
    """Each head has a size of its own."""
    return random(*shape) * (1 + torch.arange(shape[-2])[:, None]).bfloat16() / shape[-2]


def error_of(out, expected):
    return (out.cpu().double() - expected).norm() / expected.norm()


@pytest.mark.parametrize(
    "name, dtype", [("e4m3", torch.float8_e4m3fn), ("e5m2", torch.float8_e5m2)]
)
def test_quantize_rounds_as_pytorch_does(name, dtype):
    x = uneven(2, 4, 9, 32).transpose(1, 2)
    codes = fp8.quantize(x.transpose(1, 2).cuda().transpose(1, 2), name, heads=2)
    descale = x.float().abs().view(2, 9, 2, 2, 32).amax((0, 1, 3, 4)) / torch.finfo(dtype).max
    assert torch.equal(codes.descale.cpu(), descale[None])
    expected = (x.float() / descale.repeat_interleave(2)[:, None]).to(dtype)
    assert torch.equal(codes.values.cpu().float(), expected.float())


def test_e4m3_with_options():
    q, k, v = (fp8.quantize(uneven(2, 70, h, 64).cuda(), heads=2) for h in (4, 2, 2))
    options = {"mask": "causal", "softcap": 5.0, "bias": random(70, 70).cuda()}
    out, lse = fp8.attention(q, k, v, out_dtype=torch.float16, **options)
    expected, expected_lse = expect(real(q), real(k), real(v), **options)
    assert out.dtype == torch.float16
    assert error_of(out, expected) < 0.035
    torch.testing.assert_close(lse.cpu().double(), expected_lse, atol=5e-3, rtol=0)


def test_packed_sequences_from_a_cache():
    q = random(5, 2, 32)
    k, v = (fp8.quantize(uneven(50, 2, 32).cuda(), "e5m2", heads=2) for _ in range(2))
    offsets = {"query_offsets": ints(0, 2, 5).cuda(), "key_offsets": ints(0, 20, 50).cuda()}
    result = fp8.attention(q.cuda(), k, v, **offsets)
    keys, values = (real(x).split([20, 30]) for x in (k, v))
    assert_matches(result, expect(q.split([2, 3]), keys, values, packed=True))


def decode_step(q, k, v, k_cache, v_cache, lengths, table):
    lengths = fp8.append(k, v, k_cache, v_cache, lengths, table)
    return fp8.attention(q, k_cache, v_cache, key_lengths=lengths, page_table=table)


def test_append_and_decode_from_pages_also_when_compiled():
    compiled = torch.compile(decode_step, fullgraph=True, backend="aot_eager")
    descale = torch.tensor([0.01, 0.03])
    q, k, v = random(1, 1, 4, 64), random(1, 20, 2, 64), random(1, 20, 2, 64)
    rounded = [
        (x.float() / descale[:, None]).to(torch.float8_e4m3fn).double() * descale[:, None]
        for x in (k, v)
    ]
    for step in (decode_step, compiled):
        nans = torch.full((2, 3, 16, 2, 64), 255, dtype=torch.uint8).view(torch.float8_e4m3fn)
        caches = [fp8.Codes(x.cuda(), descale.cuda()) for x in nans]
        new = (x.cuda() for x in (q, k, v))
        result = step(*new, *caches, ints(0).cuda(), ints(2, 0)[None].cuda())
        assert_matches(result, expect(q, *rounded))


@pytest.mark.parametrize("name, limit", [("mxfp8", 0.07), ("nvfp4", 0.2)])
def test_block_scales(name, limit):
    q, k, v = (random(1, 130, 2, 64) for _ in range(3))

    def attend(q, k, v):
        return fp8.attention(fp8.quantize(q, name), fp8.quantize(k, name), fp8.quantize(v)).out

    if torch.cuda.get_device_capability()[0] == 9:
        with pytest.raises(ValueError, match="block scales need Blackwell"):
            attend(q.cuda(), k.cuda(), v.cuda())
    else:
        compiled = torch.compile(attend, fullgraph=True, backend="aot_eager")
        assert error_of(compiled(q.cuda(), k.cuda(), v.cuda()), expect(q, k, v)[0]) < limit


def test_refusals():
    x = random(1, 130, 2, 64).cuda()
    codes, scaled = fp8.quantize(x), fp8.quantize(x, "mxfp8")
    sliced = scaled._replace(values=scaled.values[:, :100])
    for arguments, message in [
        ((x, x, x), "k.type is bf16 but must be e4m3 or e5m2"),
        ((x, codes._replace(descale=torch.ones(3).cuda()), codes), "descales.k.heads is 3"),
        ((x, codes._replace(descale=torch.ones(1)), codes), "k.descale is on cpu"),
        ((x, codes._replace(descale=1.0), codes), "k.descale is 1.0 but must be a tensor"),
        ((scaled, codes, codes), "the same kind of block scales"),
        ((sliced, scaled, codes), "q.block_scales must be 1024 of torch.uint8"),
    ]:
        with pytest.raises(ValueError, match=message):
            fp8.attention(*arguments)
    with pytest.raises(ValueError, match="format is 'int8'"):
        fp8.quantize(x, "int8")
    with pytest.raises(NotImplementedError, match="no dropout"):
        fp8.attention(x, codes, codes, dropout=0.1)
