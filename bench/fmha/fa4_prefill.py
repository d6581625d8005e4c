"""Launches FlashAttention-4 once for each case of the prefill grid, for modelled.py to profile.

Usage: fa4_prefill.py DIM,SEQ,CAUSAL...
"""

import sys

import torch
from flash_attn.cute import flash_attn_func

TOKENS = 16384
WIDTH = 2048

values = torch.randn(3, TOKENS, WIDTH).bfloat16()
for case in sys.argv[1:]:
    dim, seq, causal = map(int, case.split(","))
    q, k, v = (each.view(-1, seq, WIDTH // dim, dim).cuda() for each in values)
    flash_attn_func(q, k, v, causal=bool(causal), return_lse=True)
    torch.cuda.synchronize()
