import pytest
import torch
from conftest import on_gpu, to_gpu
from oracle import assert_matches, expect, ints, random

from tcgen05 import fmha

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mask": "causal", "scale": 0.3, "softcap": 2.0},
        {"mask": "causal_top_left", "sinks": torch.tensor([0.0, 1, 2, 3])},
        {"window": (20, 3)},
    ],
)
def test_dense(options):
    q, k, v = random(2, 37, 4, 64), random(2, 150, 2, 64), random(2, 150, 2, 32)
    result = on_gpu(fmha.attention, q, k, v, **options)
    assert result.out.dtype == torch.bfloat16
    assert_matches(result, expect(q, k, v, **options))


def test_the_manuals_example():
    q = torch.randn(2, 100, 8, 128).bfloat16().cuda()  # (batch, seq, heads, dim)
    k, v = torch.randn(2, 2, 300, 2, 128).bfloat16().cuda()
    out, lse = fmha.attention(q, k, v, mask="causal")
    assert_matches((out, lse), expect(q, k, v, mask="causal"))


def test_takes_strided_tensors_and_allocates_only_results():
    q, k, v = to_gpu(random(3, 2, 2, 128, 64, dtype=torch.float16)).transpose(2, 3)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out, lse = fmha.attention(q, k, v, out_dtype=torch.float32, splits=1)
    assert torch.cuda.max_memory_allocated() - before < out.nbytes + q.nbytes
    assert out.dtype == torch.float32
    assert_matches(
        (out, lse), expect(*(x.transpose(1, 2).cpu().transpose(1, 2) for x in (q, k, v)))
    )


def test_key_lengths_and_splits():
    q, k, v = random(2, 1, 4, 64), random(2, 600, 1, 64), random(2, 600, 1, 64)
    k[0, 77:] = v[0, 77:] = torch.nan
    result = on_gpu(fmha.attention, q, k, v, key_lengths=ints(77, 600), splits=3)
    assert_matches(result, expect(q, [k[0, :77], k[1]], [v[0, :77], v[1]]))


def test_packed():
    q, k, v = random(50, 4, 64), random(200, 2, 64), random(200, 2, 64)
    result = on_gpu(
        fmha.packed_attention, q, k, v, ints(0, 9, 9, 50), ints(0, 5, 30, 200), mask="causal"
    )
    keys = [5, 25, 170]
    expected = expect(q.split([9, 0, 41]), k.split(keys), v.split(keys), True, mask="causal")
    assert_matches(result, expected)


@pytest.mark.parametrize("packed", [False, True])
def test_paged(packed):
    k, v = random(2, 12, 2, 16, 64).transpose(2, 3)
    table, lengths = torch.randperm(12).int().view(2, 6)[:, :5], ints(70, 19)
    used = [
        [x[row].flatten(0, 1)[:n] for row, n in zip(table, lengths, strict=True)] for x in (k, v)
    ]
    q = random(8, 4, 64) if packed else random(2, 1, 4, 64)
    offsets = ints(0, 1, 8) if packed else None
    result = on_gpu(
        fmha.paged_attention, q, k, v, table, lengths, query_offsets=offsets, mask="causal"
    )
    assert_matches(result, expect(q.split([1, 7]) if packed else q, *used, packed, mask="causal"))


def test_reports_a_bad_page():
    q, cache, faults = random(1, 1, 1, 64), random(2, 16, 1, 64), to_gpu(ints(0))
    arguments = map(to_gpu, (q, cache, cache, ints(1, 2)[None], ints(32)))
    fmha.paged_attention(*arguments, faults=faults)
    assert faults.item() == 8


@pytest.mark.parametrize("packed", [False, True])
def test_merge(packed):
    q, k, v = random(1, 20, 2, 64), random(1, 90, 2, 64), random(1, 90, 2, 64)
    parts = [
        on_gpu(fmha.attention, q, k[:, keys], v[:, keys], out_dtype=torch.float32)
        for keys in (slice(0, 70), slice(70, 70), slice(70, 90))
    ]
    result = fmha.merge([(x[0], y[0]) for x, y in parts] if packed else parts, out_dtype=q.dtype)
    assert result.out.dtype == q.dtype
    assert_matches(result, expect(q, k, v, packed))


def test_empty_tensors():
    k = random(1, 5, 1, 64)
    assert on_gpu(fmha.attention, k[:, :0], k, k).out.shape == (1, 0, 1, 64)
    assert on_gpu(fmha.packed_attention, k[0, :0], k[0], k[0], ints(0), ints(0)).lse.shape == (1, 0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dropout": 2}, ValueError, "from 0 to 1"),
        ({"causal": True}, TypeError, "causal is no option"),
        ({"mask": "up"}, ValueError, "mask is 'up'"),
        ({"mask": True}, ValueError, "mask is True but must be 'none', 'causal' or"),
        ({"mask": torch.ones(8, 8).bool()}, ValueError, "mask is a Tensor but must be 'none'"),
        ({"window": (-2, 0)}, ValueError, "window.left is -2"),
        ({"window": (0, 2**63)}, ValueError, r"window.right is \d+ but must be a 64-bit count"),
        ({"window": (1.5, 0)}, ValueError, "window.left is 1.5"),
        ({"window": 4}, ValueError, "window is 4 but must be a pair"),
        ({"window": (1, 2, 3)}, ValueError, "must be a pair"),
        ({"scale": "1"}, ValueError, "scale is '1' but must be a number"),
        ({"scale": torch.ones(1)}, ValueError, "scale is a Tensor but must be a number"),
        ({"scale": 1e300}, ValueError, "scale is inf but must be finite"),
        ({"softcap": -1}, ValueError, "softcap is -1"),
        ({"softcap": 1e-300}, ValueError, "softcap is"),
        ({"splits": 129}, ValueError, "splits is 129"),
        ({"splits": 2**40}, ValueError, r"splits is \d+ but must be"),
        ({"splits": True}, ValueError, "splits is True"),
        ({"batch_invariant": "no"}, ValueError, "must be True or False"),
        ({"out_dtype": "float32"}, ValueError, "out_dtype is 'float32'"),
        ({"out_dtype": torch.int32}, ValueError, "out_dtype is torch.int32"),
        ({"key_lengths": [8]}, ValueError, "key_lengths is a list but must be a tensor"),
        ({"sinks": 1.0}, ValueError, "sinks is 1.0 but must be a tensor"),
        ({"faults": 0}, ValueError, "faults is 0 but must be a tensor"),
        ({"q": None}, ValueError, "q is None but must be a tensor"),
        ({"v": random(1, 8, 2, 64).float().numpy()}, ValueError, "v is a ndarray but must be"),
        ({"splits": 2, "batch_invariant": True}, ValueError, "batch_invariant"),
        ({"k": random(1, 8, 2, 32)}, ValueError, "k.dim is 32 but q.dim is 64"),
        ({"k": random(8, 2, 64)}, ValueError, "k has 3 axes"),
        ({"k": random(1, 8, 2, 128)[..., ::2]}, ValueError, "k's last axis has the stride 2"),
        ({"v": random(1, 8, 2, 64).double()}, ValueError, "v is torch.float64"),
        ({"sinks": torch.zeros(3)}, ValueError, r"sinks has the shape \(3,\) but must have \(2,\)"),
        ({"key_lengths": torch.tensor([8])}, ValueError, "is torch.int64 but must be torch.int32"),
    ],
)
def test_names_a_bad_argument(change, error, message):
    x = random(1, 8, 2, 64)
    with pytest.raises(error, match=message):
        on_gpu(fmha.attention, **{"q": x, "k": x, "v": x, **change})


def test_names_a_missing_array_or_a_bad_part():
    x, lengths = to_gpu(random(1, 16, 2, 64)), to_gpu(ints(16))
    for call, message in (
        (lambda: fmha.paged_attention(x, x, x, None, lengths), "page_table is None"),
        (lambda: fmha.paged_attention(x, x, x, lengths[None], None), "key_lengths is None"),
        (lambda: fmha.packed_attention(x, x[0], x[0], None, None), "key_offsets is None"),
        (lambda: fmha.packed_attention(*[x[0]] * 3, [0, 16], lengths), "query_offsets is a list"),
        (lambda: fmha.merge([]), "at least one pair"),
        (lambda: fmha.merge(fmha.attention(x, x, x)), r"parts\[0\] must be a pair"),
        (lambda: fmha.merge([(x, None)]), r"parts\[0\].lse is None"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"softcap": 0, "splits": 0, "window": None, "mask": None, "dropout": 0.0}, {}),
        ({"softcap": 0.0, "window": (-1, -1)}, {}),
        ({"window": -1}, {}),
        ({"window": [-1, 0]}, {"mask": "causal"}),
        ({"window": (3, -1)}, {"window": (3, None)}),
        ({"window": (2**63 - 1, 2**63 - 1)}, {}),
    ],
)
def test_takes_other_libraries_spellings_of_off(theirs, ours):
    q, k, v = random(3, 1, 20, 2, 64)
    assert_matches(on_gpu(fmha.attention, q, k, v, **theirs), expect(q, k, v, **ours))


def test_refuses_host_tensors():
    x = random(1, 8, 2, 64)
    with pytest.raises(ValueError, match="q is on cpu"):
        fmha.attention(x, x, x)
    with pytest.raises(ValueError, match="k is on cpu"):
        fmha.attention(x.cuda(), x, x)


def test_runs_on_the_current_stream(real_gpu):
    x = random(1, 64, 2, 64)
    source, late = x.cuda(), torch.zeros_like(x).cuda()
    fmha.attention(late, late, late)  # Loading a kernel may wait for the device.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(source)
        assert_matches(fmha.attention(late, late, late), expect(x, x, x))
