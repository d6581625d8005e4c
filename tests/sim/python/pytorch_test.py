"""PyTorch's operators on the simulated device, judged by the same operators on the CPU."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close


def written_to(x):
    x = x.clone()
    x[1:, ::2] += 1
    x[x > 1] = 7
    return x


def into_empty_out(x):
    out = x.new_empty(0)
    assert torch.cat([x, x * 2], out=out) is out
    return out


OPERATIONS = {
    "arithmetic": lambda x: 3 - (x + 2) * x / 5,
    "product": lambda x: x @ x.T,
    "softmax": lambda x: x.T.softmax(-1),
    "casts": lambda x: x.bfloat16().to(torch.float8_e4m3fn).float(),
    "indices": lambda x: x[[2, 0], 1::3][:, torch.tensor([1, 0])],
    "mask": lambda x: x[x > 0],
    "in place": written_to,
    "out": into_empty_out,
    "several results": lambda x: tuple(x.sort(1)),
    "factory": lambda x: torch.arange(1, 17, device=x.device) * torch.ones_like(x).tril(),
    "numbers": lambda x: (x.sum().item(), x.equal(x), x.tolist()),
    "convolution": lambda x: functional.conv1d(x[None], x[:, None, :3], groups=8),
    "rms norm": lambda x: functional.rms_norm(x, [16], x[0]),
    "complex": lambda x: torch.fft.fft(x).conj() * 2,
    "lists": lambda x: torch._foreach_add([x, x[0]], 1.5),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operator_gives_the_cpus_result(name):
    x = torch.randn(8, 16)
    assert_close(OPERATIONS[name](x.cuda()), OPERATIONS[name](x), check_device=False)


def test_copies_keep_strides_and_convert_types():
    x = torch.randn(6, 10)
    on_device = torch.zeros(10, 12, device="cuda", dtype=torch.float64)
    on_device[:, ::2].copy_(x.pin_memory().T, non_blocking=True)
    assert_close(on_device[:, ::2].T.to("cpu", torch.float32), x)
    assert on_device.T.contiguous().T.exp().stride() == (1, 10)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (300, 261, 37), (5, 0, 3), (2, 3, 0)])
def test_a_16_bit_product_of_any_shape(m, n, k):
    a, b = torch.randint(-4, 5, (k, m)).half().T, torch.randint(-4, 5, (k, n)).half()
    assert (a.cuda() @ b.cuda()).cpu().double().equal(a.double() @ b.double())


def test_16_bit_operators_sum_in_fp32():
    x = (torch.randn(4, 4096) + 50).half()
    out, mean, _ = torch.native_layer_norm(x.cuda(), [4096], None, None, 1e-5)
    assert mean.dtype == torch.float32
    assert_close(out.cpu(), functional.layer_norm(x.double(), [4096]).half())
    # These sums stay below 2^24, so fp32 holds them exactly in whatever order a CPU adds.
    whole = x.round()
    wide = torch.mm(whole.cuda(), whole.cuda().T, out_dtype=torch.float32)
    assert wide.cpu().double().equal(whole.double() @ whole.double().T)


def test_a_seed_repeats_its_draws_and_leaves_the_cpus_alone():
    def draws():
        torch.manual_seed(3)
        return torch.randn(2, 1000, device="cuda"), torch.randn(1000, device="cuda"), torch.rand(9)

    first, second, on_cpu = draws()
    assert_close(draws(), (first, second, on_cpu))
    assert not first[0].equal(second)
    assert 0.9 < first.std() < 1.1
    assert_close(torch.rand(9, generator=torch.Generator().manual_seed(3)), on_cpu)


def test_attention_and_its_gradients():
    def gradients(device):
        leaves = [x.detach().to(device).requires_grad_() for x in inputs]
        out = functional.scaled_dot_product_attention(*leaves, mask.to(device), enable_gqa=True)
        return out, torch.autograd.grad(out.square().sum(), leaves)

    inputs = [torch.randn(2, heads, 9, 16) for heads in (4, 2, 2)]
    mask = torch.ones(9, 9, dtype=torch.bool).tril()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        on_device = gradients("cuda")
    assert_close(on_device, gradients("cpu"), check_device=False)


def test_a_model_trains_under_autocast():
    model = torch.nn.TransformerEncoderLayer(16, 2, 32).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    x, losses = torch.randn(5, 3, 16, device="cuda"), []
    for _ in range(10):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.8 * losses[0]


def test_a_graph_computes_at_each_replay_and_not_at_its_capture():
    x, count = torch.zeros(4, 4, device="cuda"), torch.zeros((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
        y = (x @ x).relu() + count
    for replays in (1, 2):
        x.normal_()
        graph.replay()
        assert_close(y.cpu(), (x.cpu() @ x.cpu()).relu() + replays)


def test_streams_that_an_event_orders_or_that_share_no_byte_are_clean():
    x, side = torch.zeros(8, 8, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x[:, :4] += 1
    x[:, 4:] += 2
    torch.cuda.current_stream().wait_event(side.record_event())
    assert x.sum() == 96


def test_dlpack_shares_the_memory():
    x = torch.zeros(5, device="cuda")
    torch.from_dlpack(x)[2] = 1
    assert x.tolist() == [0, 0, 1, 0, 0]


def test_mixed_devices_are_an_error_as_on_a_gpu():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(3, device="cuda") + torch.ones(3)


def test_memory_is_counted_and_starts_as_nan():
    before = torch.cuda.memory_allocated()
    x = torch.empty(1000, device="cuda")
    assert torch.cuda.memory_allocated() - before == 4000
    assert x.isnan().all()
