"""Launches one backward pass, ours or FlashAttention-4's, for the profiler to model.

The inputs are zeros, which need no forward pass. The model's time does not depend on them.
"""

import argparse

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kernel", choices=["ours", "fa4"])
parser.add_argument("shape", type=int, nargs=4, help="batch, seq, heads and dim")
parser.add_argument("--causal", action="store_true")
options = parser.parse_args()

batch, seq, heads, _ = options.shape
q, k, v, out, dout = (torch.zeros(options.shape, dtype=torch.bfloat16).cuda() for _ in range(5))
lse = torch.zeros(batch, heads, seq).cuda()
if options.kernel == "ours":
    from tcgen05 import _gradients, _operators

    given = _operators.OPTIONS | {"mask": "causal" if options.causal else "none"}
    _gradients.run_backward(dout, None, out, lse, False, False, False, q, k, v, *given.values())
else:
    from flash_attn.cute.interface import _flash_attn_bwd

    _flash_attn_bwd(q, k, v, out, dout, lse, causal=options.causal)
torch.cuda.synchronize()
