"""The drop-ins for FlashAttention's functions."""

import pytest
import torch
from conftest import on_gpu, to_gpu
from oracle import assert_matches, expect, ints, random

from tcgen05 import flash_attn

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("dim", [64, 59])
def test_func(dim):
    q, kv, slopes = random(2, 30, 4, dim), random(2, 70, 2, 2, dim), torch.rand(2, 4) / 8
    positional = 0.0, None, True, torch.tensor([20, 5]), 4.0, slopes.cuda(), False, True
    out, lse, _ = flash_attn.flash_attn_kvpacked_func(q.cuda(), kv.cuda(), *positional)
    options = {"mask": "causal", "window": (20, None), "softcap": 4.0, "alibi_slopes": slopes}
    assert_matches((out, lse), expect(q, *kv.unbind(2), **options))
    assert out.is_contiguous()


def test_varlen_func():
    qkv, offsets = random(50, 3, 2, 40), ints(0, 9, 50)
    options = {"softmax_scale": 0.2, "window_size": (-1, 3), "return_attn_probs": True}
    result = on_gpu(flash_attn.flash_attn_varlen_qkvpacked_func, qkv, offsets, 41, **options)
    sequences = (x.split([9, 41]) for x in qkv.unbind(1))
    assert_matches(result[:2], expect(*sequences, True, scale=0.2, window=(None, 3)))


def test_varlen_func_over_pages():
    q, (k, v), table = random(7, 2, 32), random(2, 4, 24, 1, 32), ints(3, 0, 1, 2).view(2, 2)
    arguments = q, k, v, ints(0, 2, 7), ints(0, 40, 49), 5, 40
    options = {"block_table": table, "return_attn_probs": True}
    result = on_gpu(flash_attn.flash_attn_varlen_func, *arguments, **options)
    used = ([x[[3, 0]].flatten(0, 1)[:40], x[1, :9]] for x in (k, v))
    assert_matches(result[:2], expect(q.split([2, 5]), *used, True))


def rotated(x, angles, interleaved):
    """By complex multiplication. x is (seq, heads, dim), and `angles` (seq, pairs)."""
    pairs = torch.arange(angles.shape[1])
    first, second = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    turned = torch.complex(x[..., first].double(), x[..., second].double())
    turned = turned * torch.exp(1j * angles.double())[:, None]
    result = x.clone()
    result[..., first], result[..., second] = turned.real.to(x.dtype), turned.imag.to(x.dtype)
    return result


@pytest.mark.parametrize(
    ("cache", "dim", "causal", "interleaved", "compiled"),
    [
        ("dense", 32, True, True, False),
        ("dense", 27, False, False, False),
        ("indexed", 32, False, True, False),
        ("paged", 32, True, False, False),
        ("paged", 32, True, True, True),
    ],
)
def test_kvcache(cache, dim, causal, interleaved, compiled):
    q, (k, v) = random(2, 3, 4, dim), random(2, 2, 3, 2, dim)
    lengths, starts, angles = ints(34, 6), ints(11, 0), 6 * torch.rand(42, 8)
    table = {
        "dense": ints(0, 1)[:, None],
        "indexed": ints(2, 0)[:, None],
        "paged": torch.randperm(12).int().view(2, 6),
    }[cache]
    caches = random(2, 12, 7 if cache == "paged" else 41, 2, dim)
    where = {"indexed": {"cache_batch_idx": table[:, 0]}, "paged": {"block_table": table}}
    on_device = caches.cuda()
    function = torch.compile(
        flash_attn.flash_attn_with_kvcache,
        fullgraph=True,
        backend="aot_eager",
        disable=not compiled,
    )
    result = on_gpu(
        lambda q, *more, **options: function(q, on_device[0], on_device[1], *more, **options),
        *(q, k, v, angles.cos(), angles.sin(), lengths),
        **where.get(cache, {}),
        cache_leftpad=starts,
        causal=causal,
        rotary_interleaved=interleaved,
        return_softmax_lse=True,
    )

    qs, keys, page = [], [], caches.shape[2]
    for i, length in enumerate(lengths.tolist()):
        new = torch.arange(length, length + 3)
        qs.append(rotated(q[i], angles[new if causal else new[:1]], interleaved))
        caches[0, table[i, new // page], new % page] = rotated(k[i], angles[new], interleaved)
        caches[1, table[i, new // page], new % page] = v[i]
        keys.append(caches[:, table[i]].flatten(1, 2)[:, starts[i] : length + 3])
    torch.testing.assert_close(on_device.cpu(), caches, atol=1e-6, rtol=2**-7)
    assert_matches(
        result, expect(qs, *zip(*keys, strict=True), mask="causal" if causal else "none")
    )


def test_kvcache_with_one_length_or_none():
    q, (k, v) = random(2, 1, 2, 32), random(2, 2, 40, 2, 32)
    for length in (25, None):
        options = {"cache_seqlens": length, "num_splits": 2, "return_softmax_lse": True}
        result = on_gpu(flash_attn.flash_attn_with_kvcache, q, k, v, **options)
        assert_matches(result, expect(q, k[:, :length], v[:, :length]))


@pytest.mark.parametrize(("length", "page"), [(15, 1), (-1, 1), (2**31 - 1, 1), (9, 4), (9, -1)])
def test_a_sequence_without_room_is_nan_and_writes_nothing(length, page):
    new, caches = random(2, 2, 1, 32), random(2, 4, 8, 1, 32)
    on_device, table = caches.cuda(), ints(0, page, 2, 3).view(2, 2)
    tensors = new.cuda(), *on_device, new.cuda(), new.cuda()
    options = {"cache_seqlens": ints(length, 0).cuda(), "block_table": table.cuda()}
    out = flash_attn.flash_attn_with_kvcache(*tensors, **options)
    assert out[0].isnan().all()
    assert out[1].isfinite().all()
    caches[:, 2, :2] = new[1]
    assert on_device.cpu().equal(caches)


def test_pages_that_require_gradients_fail_only_in_the_backward_pass():
    q, k, v = random(1, 5, 2, 32), *random(2, 1, 16, 2, 32)
    learnt = [x.cuda().requires_grad_() for x in (q[0], k, v)]
    lengths = ints(0, 5).cuda(), ints(0, 16).cuda(), 5, 16
    out = flash_attn.flash_attn_varlen_func(*learnt, *lengths, block_table=ints(0)[None].cuda())
    torch.testing.assert_close(
        out.detach().cpu().double(), expect(q, k, v)[0][0], atol=0.02, rtol=0
    )
    with pytest.raises(NotImplementedError, match="through a paged cache"):
        out.sum().backward()


def test_names_what_it_refuses():
    x, angles = to_gpu(random(1, 8, 2, 32)), to_gpu(random(8, 17))
    with pytest.raises(ValueError, match=r"dropout .* from 0 to 1"):
        flash_attn.flash_attn_func(x, x, x, -0.1)
    for more, options, message in (
        ((x,), {}, "must each come together"),
        ((x, x), {}, "k needs cache_seqlens"),
        ((x, x, angles, angles), {"cache_seqlens": 0}, "has 17 pairs but k.dim is 32"),
        ((x[:, :, :1], x[:, :, :1]), {"cache_seqlens": 0}, "k_cache.heads is 2 but k.heads is 1"),
        ((x.half(), x.half()), {"cache_seqlens": 0}, "k_cache.type is bf16 but must be fp16"),
    ):
        with pytest.raises(ValueError, match=message):
            flash_attn.flash_attn_with_kvcache(x, x, x, *more, **options)
