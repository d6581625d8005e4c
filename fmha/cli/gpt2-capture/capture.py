"""Saves the Q, K and V that GPT-2's layer 6 sees on the Gettysburg Address, beside this file.

Needs numpy, safetensors, huggingface_hub and tokenizers<1. The model is openai-community/gpt2
(124M parameters, MIT licence); the text is in the public domain.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "openai-community/gpt2"
LAYERS = 12
HEADS = 12
CAPTURED_LAYER = 6
CAPTURED_HEADS = 6  # Keeps the three files under 1 MB together.
FOLDER = Path(__file__).parent

Array = NDArray[np.float32]


class Gpt2:
    """The forward pass in NumPy, which spares a download of PyTorch."""

    def __init__(self) -> None:
        self.weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    def linear(self, name: str, x: Array) -> Array:
        return np.asarray(x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Array) -> Array:
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return np.asarray(unit * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])

    def run(self, tokens: list[int]) -> tuple[list[Array], Array]:
        """Returns each layer's Q, K and V as (3, seq, heads, dim), and the logits."""
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][: len(tokens)]
        captures = []
        for layer in (f"h.{index}" for index in range(LAYERS)):
            qkv = self.linear(f"{layer}.attn.c_attn", self.norm(f"{layer}.ln_1", x))
            captures.append(qkv.reshape(len(tokens), 3, HEADS, -1).swapaxes(0, 1))
            x = x + self.linear(f"{layer}.attn.c_proj", causal_attention(*captures[-1]))
            hidden = self.linear(f"{layer}.mlp.c_fc", self.norm(f"{layer}.ln_2", x))
            x = x + self.linear(f"{layer}.mlp.c_proj", gelu(hidden))
        return captures, self.norm("ln_f", x) @ self.weights["wte.weight"].T


def gelu(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    scores = np.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
    weights = softmax(np.where(np.tri(len(q), dtype=bool), scores, -np.inf))
    return np.asarray(np.einsum("hqk,khd->qhd", weights, v).reshape(len(q), -1))


def main() -> None:
    text = " ".join((FOLDER / "text.txt").read_text().split())
    tokens = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).encode(text).ids
    captures, logits = Gpt2().run(tokens)
    for name, tensor in zip("qkv", captures[CAPTURED_LAYER], strict=True):
        np.save(FOLDER / f"{name}.npy", tensor[None, :, :CAPTURED_HEADS].astype(np.float16))

    # A mistake in the forward pass would put this in the thousands.
    likelihoods = softmax(logits)[np.arange(len(tokens) - 1), tokens[1:]]
    print(f"{len(tokens)} tokens, perplexity {np.exp(-np.log(likelihoods).mean()):.1f}")


if __name__ == "__main__":
    main()
