"""PyTorch's kernels come without PTX, so its operators run on the CPU, over the device's memory."""

import os
from pathlib import Path
from typing import Any

from tcgen05_sim import runtime


def before(_spec: object) -> None:
    runtime.use_own_cache("TORCHINDUCTOR_CACHE_DIR", "inductor")
    runtime.use_own_cache("TORCH_EXTENSIONS_DIR", "extensions")


def give_extensions_ptx() -> None:
    target = f"compute_{runtime.architecture()}a"
    flags = f"-gencode=arch={target},code={target} -lineinfo"
    if flags not in (given := os.environ.get("NVCC_APPEND_FLAGS", "")):
        os.environ["NVCC_APPEND_FLAGS"] = f"{given} {flags}".lstrip()


def use_own_allocator(torch: Any) -> None:
    library = Path(__file__).parents[2] / "libcudart.so.13"
    torch.cuda.memory.change_current_allocator(
        torch.cuda.memory.CUDAPluggableAllocator(
            str(library), "tcgen05_sim_allocate", "tcgen05_sim_free"
        )
    )

    # PyTorch keeps no statistics for such an allocator, and would raise when asked.
    def statistics(_device: object) -> dict[str, object]:
        now = {"all": dict.fromkeys(("current", "peak"), runtime.allocated_bytes())}
        return dict.fromkeys(("allocated_bytes", "reserved_bytes", "active_bytes"), now)

    torch._C._cuda_memoryStats = statistics
    torch._C._cuda_resetPeakMemoryStats = lambda _device: None
    torch._C._cuda_resetAccumulatedMemoryStats = lambda _device: None


def after(torch: Any) -> None:
    if torch.version.cuda is None:
        return  # A build for the CPU alone.
    if not torch.version.cuda.startswith("13."):
        return  # Its first use of the device is refused, with the reason.
    from tcgen05_sim import pytorch_operators

    use_own_allocator(torch)
    give_extensions_ptx()
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    pytorch_operators.replace_kernels()
