"""Saves the Q, K and V that a causal language model sees on a text, for fp8.py's --captures.

It takes one head from each of some layers, evenly spread, and stacks them as the heads of one
sequence. Needs PyTorch and Transformers.
"""

import argparse
from pathlib import Path

import numpy
import torch
from transformers import AttentionInterface, AutoModel, AutoTokenizer


def capture(model_name: str, text: str, tokens: int) -> list[torch.Tensor]:
    """For each layer, (3, seq, dim). Q is scaled so that the usual softmax scale is right."""
    layers: list[torch.Tensor] = []

    def attend(
        _module: object,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        _mask: object,
        scaling: float,
        **_options: object,
    ) -> tuple[torch.Tensor, None]:
        head = (5 * len(layers) + 3) % q.shape[1]
        kv_head = head * k.shape[1] // q.shape[1]
        scaled = q[0, head] * (scaling * q.shape[-1] ** 0.5)
        layers.append(torch.stack((scaled, k[0, kv_head], v[0, kv_head])))
        out = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scaling, enable_gqa=True
        )
        return out.transpose(1, 2), None

    AttentionInterface.register("capture", attend)
    model = AutoModel.from_pretrained(
        model_name, dtype=torch.float32, attn_implementation="capture"
    )
    ids = AutoTokenizer.from_pretrained(model_name)(text, return_tensors="pt").input_ids
    if ids.shape[1] < tokens:
        raise SystemExit(f"the text has only {ids.shape[1]} tokens; lower --tokens")
    with torch.no_grad():
        model(ids[:, :tokens], use_cache=False)
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets q.npy, k.npy and v.npy")
    parser.add_argument("texts", nargs="+", type=Path, help="in UTF-8; they are joined")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--layers", type=int, default=8)
    options = parser.parse_args()

    text = "".join(path.read_text(encoding="utf-8-sig") for path in options.texts)
    layers = capture(options.model, text, options.tokens)
    chosen = [
        layers[(2 * i + 1) * len(layers) // (2 * options.layers)] for i in range(options.layers)
    ]
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in zip("qkv", torch.stack(chosen, 2), strict=True):
        numpy.save(options.folder / f"{name}.npy", tensor[None].half().numpy())


if __name__ == "__main__":
    main()
