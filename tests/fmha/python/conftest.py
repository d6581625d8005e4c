"""These tests run on a GPU or under tcgen05-sim; run.sh starts them in either."""

import collections
import contextlib

import pytest
import torch


def is_simulated():
    return torch.cuda.is_available() and torch.cuda.get_device_name().startswith("tcgen05-sim")


def to_gpu(value):
    """Keeps the strides."""
    if not isinstance(value, torch.Tensor):
        return value
    storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).cuda()
    return storage.as_strided(value.shape, value.stride(), value.storage_offset())


def on_gpu(function, *arguments, **options):
    return function(*map(to_gpu, arguments), **{name: to_gpu(x) for name, x in options.items()})


@contextlib.contextmanager
def on_cpu_tensors(**operators):
    """Gives our operators an implementation for CPU tensors, which they otherwise refuse."""
    with torch.library._scoped_library("tcgen05", "IMPL") as library:
        for name, function in operators.items():
            library.impl(name, function, "CPU")
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("it needs a GPU, or tcgen05-sim")


@pytest.fixture
def real_gpu(gpu):
    if is_simulated():
        pytest.skip("it needs a real GPU's speed or timing")


@pytest.fixture
def device(gpu):
    return "cuda"


def pytest_addoption(parser):
    parser.addoption("--all-models", action="store_true", help="sweep every model type")


def pytest_terminal_summary(terminalreporter):
    """Counts the outcomes of the sweep over model types."""
    outcomes = collections.Counter(
        outcome
        for status in ("passed", "skipped", "failed")
        for report in terminalreporter.getreports(status)
        for name, outcome in report.user_properties
        if name == "sweep"
    )
    for outcome, count in outcomes.most_common():
        terminalreporter.write_line(f"{count:4} model types: {outcome}")
