"""The back end of torch.compile."""

from typing import Any


def after(config: Any) -> None:
    config.compile_threads = 1  # A fork of the simulator would lack its threads.
    # Its CUDA graphs need PyTorch's own allocator. With no size to capture, it makes none.
    config.triton.cudagraph_capture_sizes = ()
