"""Flash attention on PyTorch's CUDA tensors, with gradients, on Hopper and Blackwell.

A call runs on its tensors' device and that device's current stream. It does not synchronise, and
works under torch.compile and in CUDA graphs. Under torch.autocast, q, k and v are first cast to its
type. Only the drop-in for PyTorch's function ever copies them. For the others, any strides that are
multiples of 16 bytes serve, so give heads-first tensors as `q.transpose(1, 2)`.

A bad argument raises ValueError. Offsets, lengths and pages are read on the device, so a bad one
cannot raise: it makes its sequence's rows NaN.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("tcgen05.fmha needs PyTorch: pip install torch")
    raise

from tcgen05._attention import Options, Result, attention, merge, packed_attention, paged_attention
from tcgen05._flash_operators import register_flash_attention
from tcgen05._latent import (
    CacheFormat,
    Pool,
    latent_attention,
    sparse_attention,
    write_latent_cache,
)
from tcgen05._sdpa import SdpaOverride, override_sdpa, scaled_dot_product_attention

__all__ = [
    "CacheFormat",
    "Options",
    "Pool",
    "Result",
    "SdpaOverride",
    "attention",
    "latent_attention",
    "merge",
    "override_sdpa",
    "packed_attention",
    "paged_attention",
    "register_flash_attention",
    "scaled_dot_product_attention",
    "sparse_attention",
    "write_latent_cache",
]
