"""Turns Transformers' description of a mask into what the kernels take. No matrix is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils
from transformers.utils.import_utils import is_tracing

Window = tuple[int | None, int | None]

FULL: Window = (None, None)
CAUSAL: Window = (None, 0)

# A mask function is checked for this many pairs of a query and a key at a time, to bound memory.
_PAIRS_AT_ONCE = 2**26

_NOT_A_WINDOW = (
    "tcgen05 serves causal, bidirectional and sliding masks, but this one has chunks, "
    "packed position_ids, bidirectional spans or a pattern of the model's own"
)
_HOLES = "tcgen05 serves padding only at the ends of a sequence; pad on the left to generate"
_MISALIGNED = "tcgen05 serves a causal or sliding mask only if the last query is the last key"


@dataclass(frozen=True)
class VisibleKeys:
    """A window, within one run of keys for each batch entry. The tensors are int32, of (batch,)."""

    window: Window = FULL
    starts: Tensor | None = None
    """Where each run starts. None if no entry has padding."""
    lengths: Tensor | None = None
    """Negative for an entry that cannot be served, which makes the kernels write NaN for it."""
    query_counts: Tensor | None = None
    """Under a two-sided window, how many queries come before the padding on the right."""
    refusal: str | None = None
    """Raised only by a layer that uses the mask, since some models make masks that none uses."""


class Mask(Tensor):  # type: ignore[misc]
    """Stands for the tensor of (batch, 1, queries, keys) that eager attention would get.

    It is a tensor so that a model which edits only tensors cannot skip its edit unnoticed. It tells
    its shape and type, and refuses whatever needs its values.
    """

    visible: VisibleKeys

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", str(function))
        if name == "__get__":
            name = function.__self__.__name__
        if name in _METADATA or name.startswith(("is_", "_is_")):
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **(kwargs or {}))
        if name in _MOVES and isinstance(args[0], Mask) and _keeps_meaning(args, kwargs or {}):
            return args[0]
        raise NotImplementedError(
            f"tcgen05 builds no mask matrix, but this model applies `{name}` to the mask itself; "
            'give it attn_implementation="eager" or "sdpa"'
        )

    def __repr__(self) -> str:
        return f"tcgen05 mask of {tuple(self.shape)}"


# Models ask for the first line, and torch.compile for the others.
_METADATA = frozenset(
    {"shape", "size", "ndim", "dim", "numel", "__len__", "dtype", "device"}
    | {"layout", "stride", "storage_offset", "untyped_storage", "element_size", "_base", "_version"}
    | {"requires_grad", "grad", "grad_fn", "grad_dtype", "names", "has_names", "retains_grad"}
)
_MOVES = frozenset({"to", "contiguous", "clone", "detach"})


def _keeps_meaning(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """A cast of an additive mask to bool would invert it."""
    targets = [x.dtype if isinstance(x, Tensor) else x for x in (*args[1:], *kwargs.values())]
    return all(x.is_floating_point for x in targets if isinstance(x, torch.dtype))


def make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    mask_function: Callable[..., Tensor],
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    attention_mask: Tensor | None = None,
    local_size: int | None = None,
    use_vmap: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    allow_is_causal_skip: bool | None = None,
    allow_is_bidirectional_skip: bool | None = None,
    config: object = None,
    **unknown: object,
) -> Mask | None:
    """The function for AttentionMaskInterface."""
    for name, value in unknown.items():
        if value is not None:
            raise NotImplementedError(f"tcgen05 does not serve the mask argument `{name}`")
    if attention_mask is not None and attention_mask.dim() != 2:
        raise NotImplementedError("tcgen05 takes an attention_mask of (batch, seq), and no other")
    hides_nothing = mask_function is masking_utils.bidirectional_mask_function
    if hides_nothing and attention_mask is None and allow_is_bidirectional_skip:
        return None  # As eager attention gets. Some models have never been run with a mask here.

    request = _Request(batch_size, q_length, kv_length, q_offset, kv_offset, device)
    if mask_function is masking_utils.causal_mask_function:
        visible = request.visible_keys(CAUSAL, attention_mask)
    elif mask_function is masking_utils.bidirectional_mask_function:
        visible = request.visible_keys(FULL, attention_mask)
    else:
        # Only the makers of bidirectional masks pass this hint. A wrong guess is found and refused.
        window: Window = (local_size, local_size)
        if allow_is_bidirectional_skip is None:
            window = CAUSAL if local_size is None else (local_size - 1, 0)
        visible = request.visible_keys(window, attention_mask, mask_function, use_vmap)

    # Should anything read the values after all, it gets NaN.
    values = torch.full((), torch.nan, dtype=dtype, device=device)
    mask: Mask = values.expand(batch_size, 1, q_length, kv_length).as_subclass(Mask)
    mask.visible = visible
    return mask


@dataclass(frozen=True)
class _Request:
    """The sizes of a mask, and the positions of its first query and first key."""

    batch: int
    queries: int
    keys: int
    q_offset: int | Tensor
    kv_offset: int
    device: torch.device | str

    def visible_keys(
        self,
        window: Window,
        padding: Tensor | None,
        function: Callable[..., Tensor] | None = None,
        use_vmap: bool = False,
    ) -> VisibleKeys:
        """Checks that `function`, if given, is `window`, and that the padding has no holes."""
        if window[0] is not None and window[0] < 0:
            return VisibleKeys(refusal="tcgen05 serves no sliding window that hides every key")
        # The kernels line up the last query with the last key in use, so the run must end here.
        end = self.keys if window == FULL else self.q_offset + self.queries - self.kv_offset
        if padding is None and function is None and isinstance(end, int) and end == self.keys:
            return VisibleKeys(window)

        keys = torch.arange(self.keys, device=self.device)
        present = torch.ones_like(keys, dtype=torch.bool).expand(self.batch, self.keys)
        if padding is not None:
            padding = padding[:, self.kv_offset : self.kv_offset + self.keys].bool()
            present = present & torch.nn.functional.pad(padding, (0, self.keys - padding.shape[1]))
        is_causal = window[1] == 0
        used = present & (keys < end) if is_causal else present
        starts, counts = (used.cumsum(1) == 0).sum(1), used.sum(1)
        stops = starts + counts

        # Whether each batch entry keeps each rule.
        # PyTorch 2.11 cannot compile `==` between booleans, hence `^` here and below.
        rules = {
            _HOLES: ~(used ^ ((keys >= starts[:, None]) & (keys < stops[:, None]))).any(1),
            _MISALIGNED: ((counts == 0) | (stops <= end)) & (end <= self.keys),
        }
        if function is not None:
            rules[_NOT_A_WINDOW] = self._is_window(function, use_vmap, window, present)
        kept = torch.stack(list(rules.values()))

        # Under a causal mask, only padding sees the padding on its right, so the run may cover it.
        lengths = (end - starts).clamp(min=0) if is_causal else counts
        has_gap = window != FULL and not is_causal
        if is_tracing(kept) or kept.is_meta:
            lengths = torch.where(kept.all(0), lengths, -1)
        else:
            facts = torch.cat([kept.all(1), torch.stack([used.all(), (stops == end).all()])])
            *holds, uses_all_keys, reaches_the_end = facts.tolist()
            for refusal, does_hold in zip(rules, holds, strict=True):
                if not does_hold:
                    return VisibleKeys(refusal=refusal)
            if uses_all_keys:
                return VisibleKeys(window)
            has_gap = has_gap and not reaches_the_end
        query_counts = (
            (stops - end + self.queries).clamp(0, self.queries).int() if has_gap else None
        )
        return VisibleKeys(window, starts.int(), lengths.int(), query_counts)

    def _is_window(
        self, function: Callable[..., Tensor], use_vmap: bool, window: Window, present: Tensor
    ) -> Tensor:
        """For each batch entry, whether the function equals the window at every key present."""
        left, right = window
        keys = torch.arange(self.keys, device=self.device) + self.kv_offset

        def holds_for(first: int, count: int) -> Tensor:
            answers = masking_utils.sdpa_mask(
                batch_size=self.batch,
                q_length=count,
                kv_length=self.keys,
                q_offset=self.q_offset + first,
                kv_offset=self.kv_offset,
                mask_function=function,
                allow_is_causal_skip=False,
                use_vmap=use_vmap,
                device=self.device,
            )[:, 0]
            queries = torch.arange(count, device=self.device)[:, None] + self.q_offset + first
            expected = torch.ones_like(keys, dtype=torch.bool)
            if left is not None:
                expected = expected & (keys >= queries - left)
            if right is not None:
                expected = expected & (keys <= queries + right)
            return ~((answers ^ expected).any(1) & present).any(1)

        # A compiler fuses the comparison and keeps no matrix, and a loop would fix its shapes.
        if is_tracing(present):
            return holds_for(0, self.queries)
        step = max(_PAIRS_AT_ONCE // max(self.batch * self.keys, 1), 1)
        firsts = range(0, max(self.queries, 1), step)
        return torch.stack([holds_for(i, min(step, self.queries - i)) for i in firsts]).all(0)
