"""Runs a script whose calls of SDPA go straight to PyTorch's flash operator.

The simulator would otherwise run them on the CPU. Usage: through_flash.py SCRIPT ARGUMENT...
"""

import runpy
import sys

import torch


def scaled_dot_product_attention(q, k, v, is_causal):
    return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, 0.0, is_causal)[0]


if __name__ == "__main__":
    torch.nn.functional.scaled_dot_product_attention = scaled_dot_product_attention
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
