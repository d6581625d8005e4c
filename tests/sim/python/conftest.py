"""These tests run under tcgen05-sim, whose path is in $TCGEN05_SIM."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: only `make release-check` runs it")
