"""tcgen05.fmha as an attention implementation of Hugging Face Transformers 5.

A model gets the values of eager attention, or a NotImplementedError that says what is not served.
Any argument that is not known here is refused.
"""

import functools
import sys
import warnings
from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from tcgen05 import _continuous_batching, _strides, fmha
from tcgen05._transformers_mask import CAUSAL, FULL, Mask, VisibleKeys, make_mask

__all__ = ["register"]

# Models hand all their keywords down to attention. These are known to have no bearing on it, or
# none beyond the mask, which was made from them.
_IGNORED = frozenset(
    {
        "cache_position",
        "deterministic",
        "grid_thw",
        "input_ids",
        "labels",
        "logits_to_keep",
        "max_length_k",
        "max_length_q",
        "num_items_in_batch",
        "output_hidden_states",
        "output_router_logits",
        "position_ids",
        "return_dict",
        "seq_idx",
        "token_type_ids",
        "use_cache",
    }
)


def register(name: str = "tcgen05") -> str:
    """Makes `name` a value for `attn_implementation`, and returns it."""
    AttentionInterface.register(name, _attend)
    AttentionMaskInterface.register(name, make_mask)
    _check_models_as_they_are_built()
    _continuous_batching.admit(_is_ours)
    return name


def _is_ours(name: str) -> bool:
    return AttentionMaskInterface().get(name) is make_mask


@functools.cache
def _check_models_as_they_are_built() -> None:
    """Transformers accepts a registered name for any model, and has no hook to say otherwise."""
    choose = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(choose)
    def choose_and_check(model: PreTrainedModel, *args: Any, **kwargs: Any) -> Any:
        name = choose(model, *args, **kwargs)
        if _is_ours(name):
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


def _keys_of_mask(mask: Mask, batch: int, queries: int, keys: int) -> VisibleKeys | None:
    """None if the matrix must serve: the model has read it, or relies on its broadcasting."""
    made_batch, _, made_queries, made_keys = mask.shape
    fits_queries = made_queries == queries or (made_queries == 1 and mask.visible.window == FULL)
    fits = made_batch in (1, batch) and fits_queries and made_keys == keys
    return mask.visible if fits and mask.built is None else None


def _joined(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """One bias for two, each of which is additive or says which keys to keep."""
    if first is None or second is None:
        return second if first is None else first
    if first.dtype == torch.bool:
        first, second = second, first
    if first.dtype == torch.bool:
        return first & second
    if second.dtype != torch.bool:
        return first + second
    # With the lowest number, as in eager attention, a row that sees no key gets V's mean.
    return torch.where(second, first, torch.finfo(first.dtype).min)


def _chosen_keys(indices: Tensor, keys: int) -> Tensor:
    """For (batch, queries, top-k), perhaps with heads. An index outside the keys is a hole."""
    places = torch.where((indices >= 0) & (indices < keys), indices, keys).long()
    chosen = indices.new_zeros((*indices.shape[:-1], keys + 1), dtype=torch.bool)
    chosen = chosen.scatter(-1, places, True)[..., :keys]
    return chosen[:, None] if chosen.dim() == 3 else chosen


def _within_sequences(
    ranges: Tensor | None, q: Tensor, query_offsets: Tensor, key_offsets: Tensor
) -> Tensor:
    """Narrows each query's range to its own of the sequences that are packed into a batch of 1."""
    tokens = torch.arange(q.shape[1], device=q.device)
    index = torch.searchsorted(query_offsets[1:-1].contiguous(), tokens, right=True)
    begins, ends = key_offsets[index], key_offsets[index + 1]
    if ranges is not None:
        begins, ends = begins.maximum(ranges[..., 0]), ends.minimum(ranges[..., 1])
    return torch.stack([begins, ends], -1).int()


def _tokens_first(**tensors: Tensor) -> list[Tensor]:
    """Learned queries come in a batch of 1, which eager attention broadcasts."""
    for name, tensor in tensors.items():
        if tensor.dim() != 4:
            raise NotImplementedError(f"tcgen05 serves only a {name} of (batch, heads, seq, dim)")
    batch = max(x.shape[0] for x in tensors.values())
    whole = (x if x.shape[0] == batch else x.expand(batch, -1, -1, -1) for x in tensors.values())
    return [x.transpose(1, 2) for x in whole]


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
    position_bias: Tensor | None = None,
    indices: Tensor | None = None,
    sinks: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """The function for AttentionInterface. `s_aux` has a sink a head, and `sinks` one a row."""
    is_batched = "read_index" in others
    for name, other in others.items():
        is_known = name in _IGNORED or (is_batched and name in _continuous_batching.ARGUMENTS)
        if other is not None and not is_known:
            raise NotImplementedError(f"tcgen05 does not serve the attention argument `{name}`")
    if output_attentions:
        raise NotImplementedError("tcgen05 keeps no attention weights for output_attentions")

    options: dict[str, Any] = {"scale": scaling, "softcap": softcap, "dropout": dropout}
    options["sinks"] = None if s_aux is None else s_aux.float()
    if is_batched:
        has_mask = isinstance(attention_mask, Tensor) and not isinstance(attention_mask, Mask)
        if has_mask or any(x is not None for x in (position_bias, indices, sinks)):
            raise NotImplementedError(
                "tcgen05 serves continuous batching only with no mask or bias"
            )
        requests = cu_seq_lens_q, cu_seq_lens_k, sliding_window, others
        return _continuous_batching.attend(module, query, key, value, *requests, options), None

    q, k, v = _tokens_first(query=query, key=key, value=value)
    (batch, queries), keys = q.shape[:2], k.shape[1]
    if attention_mask is None:
        visible = _keys_without_mask(module, queries, keys, is_causal, sliding_window)
    elif isinstance(attention_mask, Mask):
        known = _keys_of_mask(attention_mask, batch, queries, keys)
        visible = known or VisibleKeys(allowed=attention_mask.matrix())
    elif isinstance(attention_mask, Tensor):
        is_bias = attention_mask.is_floating_point() or attention_mask.dtype == torch.bool
        visible = VisibleKeys(allowed=attention_mask if is_bias else attention_mask.float())
    else:
        raise NotImplementedError(f"tcgen05 serves no {type(attention_mask).__name__} as a mask")

    ranges, bias = (
        None if x is None else x.to(q.device) for x in (visible.ranges, visible.allowed)
    )
    if indices is not None:
        bias = _joined(bias, _chosen_keys(indices, keys))
    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        if cu_seq_lens_q is None or cu_seq_lens_k is None or batch != 1 or queries != keys:
            raise NotImplementedError(
                "tcgen05 serves cu_seq_lens_q only with cu_seq_lens_k, in a batch of 1 with no past"
            )
        ranges = _within_sequences(ranges, q, cu_seq_lens_q, cu_seq_lens_k)
    out, lse = _strides.attend(
        fmha.attention,
        q,
        k,
        v,
        window=visible.window,
        key_ranges=ranges,
        bias=_joined(bias, position_bias),
        **options,
    )
    if sinks is not None:
        share = (lse[..., None] - sinks).sigmoid().transpose(1, 2)
        out = (out * share).to(out.dtype)
    return out, None
