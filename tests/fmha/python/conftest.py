"""These tests use an installed package, on a GPU or under tcgen05-sim.

PyTorch's own kernels have no PTX for the simulator. There, tensors are made and judged on the CPU.
"""

import pytest
import torch

from tcgen05 import _operators


def is_simulated():
    return torch.cuda.get_device_name().startswith("tcgen05-sim")


def to_gpu(value):
    """Keeps the strides, and copies with no kernel."""
    if not isinstance(value, torch.Tensor):
        return value
    storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).cuda()
    return storage.as_strided(value.shape, value.stride(), value.storage_offset())


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def model_device():
    """Under the simulator, a model stays on the CPU and only its attention goes to the GPU."""
    if not is_simulated():
        yield "cuda"
        return

    def on_cpu(*arguments):
        return tuple(x.cpu() for x in _operators.attention(*map(to_gpu, arguments)))

    with torch.library._scoped_library("tcgen05", "IMPL") as library:
        library.impl("attention", on_cpu, "CPU")
        yield "cpu"


@pytest.fixture
def real_gpu():
    if is_simulated():
        pytest.skip("it needs PyTorch's own kernels, and so a real GPU")
