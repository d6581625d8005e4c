"""torch.compile and CUDA graphs."""

import pytest
import torch
from conftest import to_gpu
from oracle import assert_matches, expect, ints, random

from tcgen05 import fmha

pytestmark = pytest.mark.usefixtures("gpu")


def in_halves(q, k, v):
    half = k.shape[1] // 2
    first = fmha.attention(q, k[:, :half], v[:, :half], out_dtype=torch.float32)
    second = fmha.attention(q, k[:, half:], v[:, half:], mask="causal", out_dtype=torch.float32)
    return fmha.merge([first, second], out_dtype=q.dtype)


def test_compiles_whole_with_dynamic_shapes():
    compiled = torch.compile(in_halves, fullgraph=True, dynamic=True)
    for keys, stance in ((80, "default"), (150, "fail_on_recompile")):
        inputs = random(2, 9, 4, 64), random(2, keys, 4, 64), random(2, keys, 4, 64)
        with torch.compiler.set_stance(stance):
            assert_matches(compiled(*map(to_gpu, inputs)), expect(*inputs, mask="causal"))


class Decode:
    def __init__(self):
        self.host = random(2, 1, 4, 64), random(8, 64, 2, 64), random(8, 64, 2, 64)
        self.lengths = ints(1, 1).cuda()
        table = torch.arange(8).int().view(2, 4)
        self.arguments = *map(to_gpu, (*self.host, table)), self.lengths

    def check(self, run):
        q, *caches = self.host
        for first, second in ((256, 3), (17, 200), (0, 129), (64, 65)):
            self.lengths.copy_(ints(first, second))
            keys = (x.view(2, 256, 2, 64) for x in caches)
            assert_matches(run(), expect(q, *([x[0, :first], x[1, :second]] for x in keys)))


def test_a_cuda_graph_replays_with_other_lengths():
    decode, graph = Decode(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = fmha.paged_attention(*decode.arguments)
    decode.check(lambda: graph.replay() or result)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_decoding(mode):
    decode = Decode()
    compiled = torch.compile(fmha.paged_attention, fullgraph=True, mode=mode)
    decode.check(lambda: compiled(*decode.arguments))


def test_compiled_code_reports_faults():
    decode, faults = Decode(), ints(0).cuda()
    decode.lengths.copy_(ints(5, 999))
    torch.compile(fmha.paged_attention, fullgraph=True)(*decode.arguments, faults=faults)
    assert faults.item() == 4
