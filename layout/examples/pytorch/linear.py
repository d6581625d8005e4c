"""Makes linear.cu a PyTorch operator, and checks it. Usage: linear.py PATH/liblinear.so"""

import ctypes
import sys

import torch

library = ctypes.CDLL(sys.argv[1])
library.linear.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int] * 3 + [ctypes.c_void_p]
library.linear.restype = ctypes.c_char_p


@torch.library.custom_op("example::linear", mutates_args=(), device_types="cuda")
def linear(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    y = empty_result(x, w)
    if y.numel() == 0:
        return y
    x, w = x.contiguous(), w.contiguous()
    with torch.cuda.device(x.device):
        stream = torch.cuda.current_stream().cuda_stream
        error = library.linear(
            x.data_ptr(), w.data_ptr(), y.data_ptr(), *y.shape, x.shape[1], stream
        )
    if error:
        raise RuntimeError(error.decode())
    return y


def empty_result(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    if x.dim() != 2 or w.dim() != 2 or x.shape[1] != w.shape[1]:
        raise ValueError("x must be (m, k) and w must be (n, k)")
    if x.dtype != torch.bfloat16 or w.dtype != torch.bfloat16 or x.device != w.device:
        raise ValueError("x and w must be bfloat16, on one device")
    return x.new_empty(x.shape[0], w.shape[0])


linear.register_fake(empty_result)  # torch.compile learns the result's shape from it.


def main() -> int:
    torch.manual_seed(0)
    x, w = torch.randn(200, 136).bfloat16(), torch.randn(152, 136).bfloat16()
    expected = x.double() @ w.double().T
    wrong = 0
    for name, function in (
        ("eager", linear),
        ("compiled", torch.compile(linear, fullgraph=True, backend="aot_eager")),
    ):
        y = function(x.cuda(), w.cuda()).cpu().double()
        # Rounding to bf16 moves a value by at most 2^-8 of itself.
        count = int((~torch.isclose(y, expected, rtol=2**-8, atol=1e-4)).sum())
        print(f"{name}: {count} of {y.numel()} elements are wrong")
        wrong += count
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
