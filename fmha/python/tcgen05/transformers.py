"""tcgen05.fmha as an attention implementation of Hugging Face Transformers 5.

A model gets the values of eager attention, or a NotImplementedError that says what is not served.
Any argument or use of the mask that is not known here is refused.
"""

import functools
import sys
import warnings
from typing import Any, NoReturn

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from tcgen05 import _arguments, fmha
from tcgen05._padded_attention import attend_padded
from tcgen05._transformers_mask import CAUSAL, FULL, Mask, VisibleKeys, make_mask

__all__ = ["register"]

# Models hand all their keywords down to attention. These are known to have no bearing on it, or
# none beyond the mask, which was made from them.
_IGNORED = frozenset(
    {
        "cache_position",
        "deterministic",
        "labels",
        "logits_to_keep",
        "num_items_in_batch",
        "output_hidden_states",
        "output_router_logits",
        "position_ids",
        "return_dict",
        "token_type_ids",
        "use_cache",
    }
)


def register(name: str = "tcgen05") -> str:
    """Makes `name` a value for `attn_implementation`, and returns it."""
    AttentionInterface.register(name, _attend)
    AttentionMaskInterface.register(name, make_mask)
    _check_models_as_they_are_built()
    return name


@functools.cache
def _check_models_as_they_are_built() -> None:
    """Transformers accepts a registered name for any model, and has no hook to say otherwise."""
    choose = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(choose)
    def choose_and_check(model: PreTrainedModel, *args: Any, **kwargs: Any) -> Any:
        name = choose(model, *args, **kwargs)
        if AttentionMaskInterface().get(name) is make_mask:
            _check_model(type(model), name)
        return name

    PreTrainedModel.get_correct_attn_implementation = choose_and_check


def _check_model(model: type[PreTrainedModel], name: str) -> None:
    advice = 'give it, or its sub-config, attn_implementation="eager" or "sdpa"'

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"tcgen05 cannot serve {model.__name__}, which has attention classes of its own "
            f"instead of using AttentionInterface; {advice}"
        )

    # Older models look their attention class up by the name, and would raise a bare KeyError.
    for label, table in getattr(sys.modules.get(model.__module__), "__dict__", {}).items():
        if label.endswith("ATTENTION_CLASSES") and isinstance(table, dict):
            table.setdefault(name, refuse)
    if not model._can_set_attn_implementation():
        warnings.warn(
            f"{model.__name__} does not use AttentionInterface, so its own layers do not run "
            f"tcgen05; {advice}",
            stacklevel=1,
        )


def _keys_without_mask(
    module: object, queries: int, keys: int, is_causal: bool | None, sliding_window: object
) -> VisibleKeys:
    """Eager attention then sees every key, while other back ends follow hints, and may differ."""
    covers_all = isinstance(sliding_window, int) and sliding_window >= max(queries, keys)
    if sliding_window is not None and not covers_all:
        raise NotImplementedError("tcgen05 serves a sliding_window only with its mask")
    if is_causal and queries == keys:
        return VisibleKeys(CAUSAL)
    if queries > 1 and (getattr(module, "is_causal", False) if is_causal is None else is_causal):
        raise NotImplementedError("tcgen05 serves a layer that is_causal only with its mask")
    return VisibleKeys(FULL)


def _keys_of_mask(mask: object, batch: int, queries: int, keys: int) -> VisibleKeys:
    if not isinstance(mask, Mask):
        raise NotImplementedError(
            "tcgen05 takes an attention_mask of (batch, seq), and no other, but its caller or "
            "the model has made a mask or bias of its own"
        )
    visible = mask.visible
    if visible.refusal is not None:
        raise NotImplementedError(visible.refusal)
    made_batch, _, made_queries, made_keys = mask.shape
    fits_queries = made_queries == queries or (made_queries == 1 and visible.window == FULL)
    if made_batch not in (1, batch) or not fits_queries or made_keys != keys:
        raise NotImplementedError(
            f"tcgen05 got a mask for {made_batch} x {made_queries} queries and {made_keys} keys, "
            f"but the model attends with {batch} x {queries} queries and {keys} keys"
        )
    return visible


def _tokens_first(name: str, tensor: Tensor) -> Tensor:
    """Copies only a tensor whose strides the kernels cannot follow."""
    if tensor.dim() != 4:
        raise NotImplementedError(f"tcgen05 serves only a {name} of (batch, heads, seq, dim)")
    tensor = tensor.transpose(1, 2)
    fits = tensor.stride(3) == 1 and all(stride % 8 == 0 for stride in tensor.stride()[:3])
    return tensor if fits else tensor.contiguous()


def _attend(
    module: object,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    is_causal: bool | None = None,
    sliding_window: object = None,
    output_attentions: bool | None = None,
    **others: object,
) -> tuple[Tensor, None]:
    """The function for AttentionInterface."""
    for name, other in others.items():
        if other is not None and name not in _IGNORED:
            raise NotImplementedError(f"tcgen05 does not serve the attention argument `{name}`")
    _arguments.refuse_dropout(dropout)
    if output_attentions:
        raise NotImplementedError("tcgen05 keeps no attention weights for output_attentions")

    q, k, v = (
        _tokens_first("query", query),
        _tokens_first("key", key),
        _tokens_first("value", value),
    )
    (batch, queries), keys = q.shape[:2], k.shape[1]
    if attention_mask is None:
        visible = _keys_without_mask(module, queries, keys, is_causal, sliding_window)
    else:
        visible = _keys_of_mask(attention_mask, batch, queries, keys)
    sinks = None if s_aux is None else s_aux.float()
    if visible.starts is not None:
        return attend_padded(q, k, v, visible, scaling, softcap, sinks), None
    out, _ = fmha.attention(
        q, k, v, window=visible.window, scale=scaling, softcap=softcap, sinks=sinks
    )
    return out, None
