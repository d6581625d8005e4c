"""Transformers' continuous batching, which packs its requests end to end and makes no mask."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import ContinuousBatchingManager, PreTrainedModel

from tcgen05 import _strides, fmha

# What it hands down beside the usual arguments.
ARGUMENTS = frozenset(
    {"cache", "read_index", "write_index", "logits_indices", "logits_processor_args"}
    | {"max_seqlen_q", "max_seqlen_k"}
)


def uses_interface(model: Any) -> bool:
    """Of a model in several parts, only the language model need use AttentionInterface."""
    parts = (x for x in model.modules() if isinstance(x, PreTrainedModel))
    return any(part._can_set_attn_implementation() for part in parts)


@functools.cache
def admit(is_ours: Callable[[str], bool]) -> None:
    """The manager would refuse or replace any implementation but Transformers' own."""
    switch = ContinuousBatchingManager.switch_to_cb_friendly_attn

    @functools.wraps(switch)
    def switch_unless_ours(manager: object, model: Any, *args: Any, **kwargs: Any) -> None:
        if not is_ours(model.config._attn_implementation):
            switch(manager, model, *args, **kwargs)
        elif not uses_interface(model):
            # Its layers would ignore the cache and the requests' bounds, with no error.
            raise NotImplementedError(
                f"tcgen05 cannot batch {type(model).__name__} continuously, since it does not use "
                "AttentionInterface; call generate instead"
            )

    ContinuousBatchingManager.switch_to_cb_friendly_attn = switch_unless_ours


def _window_of(module: Any) -> int | None:
    """Some layers leave their window to the mask. The cache follows this rule too."""
    kinds = getattr(module.config, "layer_types", None)
    is_sliding = kinds is None or kinds[module.layer_idx] == "sliding_attention"
    return getattr(module.config, "sliding_window", None) if is_sliding else None


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_offsets: Any,
    key_offsets: Any,
    sliding_window: Any,
    batch: dict[str, Any],
    options: dict[str, Any],
) -> Tensor:
    """The tensors are (1, heads, tokens, dim), and the result is (1, tokens, heads, dim)."""
    window = sliding_window or _window_of(module)
    q, k, v = (x[0].transpose(0, 1) for x in (query, key, value))
    if batch.get("cache") is not None:  # The layer has left its cache to attention.
        indices = {name: batch[name] for name in ("read_index", "write_index")}
        k, v = batch["cache"].update(key, value, module.layer_idx, **indices)
    if isinstance(key_offsets, dict):
        key_offsets = key_offsets["sliding_attention" if window else "full_attention"]
    options |= {"mask": "causal", "window": (window - 1, 0) if window else None}
    offsets = query_offsets.int(), key_offsets.int()
    out: Tensor = _strides.attend(fmha.packed_attention, q, k, v, *offsets, **options)[0]
    return out[None]
