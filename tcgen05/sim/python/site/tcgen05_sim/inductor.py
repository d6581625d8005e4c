"""The back end of torch.compile."""

from typing import Any


def after(config: Any) -> None:
    config.compile_threads = 1  # A fork of the simulator would lack its threads.
    config.triton.cudagraph_trees = False  # They need PyTorch's own allocator. Plain graphs do not.
