"""Makes moe.cu a PyTorch operator, and checks it. Usage: moe.py PATH/libmoe.so"""

import ctypes
import sys

import torch
from torch import Tensor


class Problem(ctypes.Structure):
    """The struct of moe.hpp: five extents, then seven arrays."""

    _fields_ = (("extents", ctypes.c_int * 5), ("arrays", ctypes.c_void_p * 7))


library = ctypes.CDLL(sys.argv[1])
library.grouped_gemm.argtypes = [ctypes.POINTER(Problem), ctypes.c_void_p]
library.grouped_gemm.restype = ctypes.c_char_p


@torch.library.custom_op("example::moe", mutates_args=(), device_types="cuda")
def moe(x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor, routing: Tensor) -> Tensor:
    """`routing` names each token's experts. One that `w` lacks, such as -1, gives zeros."""
    y = zero_result(x, x_scales, w, w_scales, routing)
    if y.numel() == 0:
        return y
    experts, choices = routing.flatten().sort(stable=True)
    offsets = torch.searchsorted(experts, torch.arange(len(w) + 1, device=x.device))
    arrays = [t.contiguous() for t in (x, x_scales, w, w_scales, choices.int(), offsets.int(), y)]
    problem = Problem((*routing.shape, *w.shape), tuple(t.data_ptr() for t in arrays))
    with torch.cuda.device(x.device):
        error = library.grouped_gemm(problem, torch.cuda.current_stream().cuda_stream)
    if error:
        raise RuntimeError(error.decode())
    return y


def zero_result(
    x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor, routing: Tensor
) -> Tensor:
    if (x.dim(), w.dim(), routing.dim()) != (2, 3, 2) or x.shape != (routing.shape[0], w.shape[2]):
        raise ValueError("x must be (tokens, k), w (experts, n, k) and routing (tokens, top_k)")
    if (x_scales.shape, w_scales.shape) != (x.shape[:1], w.shape[:2]):
        raise ValueError("there must be a scale for each row of x and of w")
    if {x.dtype, w.dtype} != {torch.float8_e4m3fn} or routing.is_floating_point():
        raise ValueError("x and w must be float8_e4m3fn, and routing integers")
    if {x_scales.dtype, w_scales.dtype} != {torch.float32}:
        raise ValueError("the scales must be float32")
    if any(t.device != x.device for t in (x_scales, w, w_scales, routing)):
        raise ValueError("all tensors must be on one device")
    return x.new_zeros(*routing.shape, w.shape[1], dtype=torch.bfloat16)


moe.register_fake(zero_result)  # torch.compile learns the result's shape from it.


def main() -> int:
    torch.manual_seed(0)
    tokens, experts, n, k = 300, 5, 328, 144
    x, w = (torch.randn(s).to(torch.float8_e4m3fn) for s in ((tokens, k), (experts, n, k)))
    x_scales, w_scales = torch.rand(tokens), torch.rand(experts, n)
    routing = torch.randint(-1, experts - 1, (tokens, 3))  # The last expert gets no token.
    scaled_x, scaled_w = x.double() * x_scales[:, None], w.double() * w_scales[..., None]
    by_expert = torch.einsum("tk,enk->ten", scaled_x, scaled_w)
    expected = by_expert[torch.arange(tokens)[:, None], routing] * (routing >= 0)[..., None]
    wrong = 0
    for name, function in (
        ("eager", moe),
        ("compiled", torch.compile(moe, fullgraph=True, backend="aot_eager")),
    ):
        y = function(*(t.cuda() for t in (x, x_scales, w, w_scales, routing))).cpu().double()
        # Rounding to bf16 moves a value by at most 2^-8 of itself.
        count = int((~torch.isclose(y, expected, rtol=2**-8, atol=1e-4)).sum())
        print(f"{name}: {count} of {y.numel()} elements are wrong")
        wrong += count
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
