"""What the Transformers back end cannot serve, it refuses by name. None of this needs a GPU."""

import oracle
import pytest
import tcgen05.transformers
import torch
import transformers
from conftest import on_cpu_tensors
from transformers import masking_utils

from tcgen05 import _transformers_mask

NAME = tcgen05.transformers.register()
SMALL = {"vocab_size": 256, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
TOKENS = torch.arange(5, 53)[None]


@pytest.fixture(autouse=True)
def _oracle():
    with on_cpu_tensors(attention=oracle.operator), torch.no_grad():
        yield


def build(kind, **settings):
    config = transformers.AutoConfig.for_model(kind, **SMALL, **settings)
    return transformers.AutoModel.from_config(config, attn_implementation=NAME).eval()


def make_mask(queries=12, keys=12, **changes):
    arguments = {"batch_size": 1, "q_length": queries, "kv_length": keys}
    arguments["mask_function"] = masking_utils.causal_mask_function
    return transformers.AttentionMaskInterface()[NAME](**arguments | changes)


def attend(mask, queries=12, keys=12, **options):
    q, k = torch.randn(1, 1, queries, 8), torch.randn(1, 1, keys, 8)
    return transformers.AttentionInterface()[NAME](None, q, k, k, mask, **options)


def test_deepseek_v4_whose_mask_is_widened_for_compressed_keys():
    layers = {"layer_types": ["compressed_sparse_attention"], "o_groups": 2, "head_dim": 32}
    model = build("deepseek_v4", moe_intermediate_size=64, n_routed_experts=8, **layers)
    with pytest.raises(NotImplementedError, match=r"applies `\w+` to the mask"):
        model(TOKENS)


def test_minimax_m3_which_chooses_blocks_of_keys():
    index = {"index_block_size": 8, "index_topk_blocks": 2, "index_head_dim": 32, "rotary_dim": 16}
    experts = {"num_local_experts": 4, "intermediate_size": 64, "head_dim": 32}
    model = build("minimax_m3_vl_text", layer_types=["minimax_m3_sparse"], **index, **experts)
    with pytest.raises(NotImplementedError, match="`block_indices`"):
        model(TOKENS)


def test_a_model_with_attention_classes_of_its_own():
    with pytest.raises(
        NotImplementedError, match=r"cannot serve Sam\w+, which has attention classes"
    ):
        transformers.SamVisionModel._from_config(
            transformers.SamVisionConfig(), attn_implementation=NAME
        )


def test_a_model_that_never_asks_for_an_attention_function():
    with pytest.warns(UserWarning, match="DebertaModel does not use AttentionInterface"):
        build("deberta")


def test_an_unknown_argument():
    attend(make_mask(), novelty=None)
    with pytest.raises(NotImplementedError, match="attention argument `novelty`"):
        attend(make_mask(), novelty=0)
    with pytest.raises(NotImplementedError, match="mask argument `novelty`"):
        make_mask(novelty=0)


@pytest.mark.parametrize(
    "use",
    [
        lambda mask: mask[:, 0],
        lambda mask: torch.zeros(12) + mask,
        lambda mask: torch.cat([mask, mask], -1),
        lambda mask: mask.masked_fill_(torch.ones(12).bool(), 0),
        lambda mask: mask.to(torch.bool),
        lambda mask: torch.zeros(1).to(mask),
        lambda mask: mask.data,
        lambda mask: mask.mT,
        lambda mask: mask == 0,
        lambda mask: mask.tolist(),
    ],
)
def test_a_use_of_the_masks_values(use):
    mask = make_mask()
    assert isinstance(mask, torch.Tensor)
    assert mask.to("cpu", torch.float16).contiguous().shape == (1, 1, 12, 12)
    with pytest.raises(NotImplementedError, match=r"applies `\w+` to the mask"):
        use(mask)


def test_keys_or_queries_that_the_mask_was_not_made_for():
    for sizes in ({"keys": 15}, {"queries": 3}):
        with pytest.raises(NotImplementedError, match="got a mask for 1 x 12 queries and 12 keys"):
            attend(make_mask(), **sizes)


@pytest.mark.parametrize("use_vmap", [False, True])
@pytest.mark.parametrize("pair", [(0, 11), (7, 3), (11, 11), (3, 9)])
def test_a_mask_function_that_differs_at_one_pair(pair, use_vmap, monkeypatch):
    monkeypatch.setattr(_transformers_mask, "_PAIRS_AT_ONCE", 60)

    def function(pair):
        return lambda batch, head, q, k: (k <= q) ^ ((q == pair[0]) & (k == pair[1]))

    attend(make_mask(mask_function=function((-1, -1)), use_vmap=use_vmap))
    with pytest.raises(NotImplementedError, match="a pattern of the model's own"):
        attend(make_mask(mask_function=function(pair), use_vmap=use_vmap))


@pytest.mark.parametrize(("queries", "keys"), [(8, 12), (12, 8)])
def test_a_two_sided_window_over_other_keys_than_its_queries(queries, keys):
    function = masking_utils.sliding_window_bidirectional_mask_function(2)
    hints = {"mask_function": function, "local_size": 2, "allow_is_bidirectional_skip": True}
    with pytest.raises(NotImplementedError, match="only if the last query is the last key"):
        attend(make_mask(queries, keys, **hints), queries, keys)


@pytest.mark.parametrize(
    "hint", [{"sliding_window": 4}, {"sliding_window": (4, 4)}, {"is_causal": True}]
)
def test_a_hint_without_its_mask(hint):
    with pytest.raises(NotImplementedError, match=f"{next(iter(hint))} only with its mask"):
        attend(None, queries=5, **hint)
