"""Triton's binding of cuBLASLt, from which its tutorials take their references.

It opens NVIDIA's library by name, and so would pass the simulator's by. B is always (N, K).
"""

from typing import Any


class CublasLt:
    def __init__(self, workspace: object) -> None:
        self.workspace = workspace

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a @ b.T if a.element_size() > 1 else a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(c.float().addmm(a.float(), b.float().T, alpha=alpha, beta=beta))

    def block_scaled_matmul_mxfp8(self, *tensors: Any) -> None:
        _scaled_product("float8_e4m3fn", "float8_e8m0fnu", *tensors)

    def block_scaled_matmul_nvfp4(self, *tensors: Any) -> None:
        _scaled_product("float4_e2m1fn_x2", "float8_e4m3fn", *tensors)


def _scaled_product(
    value_type: str, scale_type: str, a: Any, b: Any, out: Any, *scales: Any
) -> None:
    import torch

    a, b = (x.view(getattr(torch, value_type)) for x in (a, b))
    scales = tuple(x.view(getattr(torch, scale_type)) for x in scales)
    out.copy_(torch._scaled_mm(a, b.T, *scales, out_dtype=torch.float32))
