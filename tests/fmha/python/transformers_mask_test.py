"""The Transformers back end serves any mask, and refuses the rest by name. This needs no GPU."""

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


def assert_is_eager(mask, eager_mask, queries=12, keys=12, **options):
    q, k = torch.randn(1, 1, queries, 8), torch.randn(1, 1, keys, 8)
    out, _ = transformers.AttentionInterface()[NAME](None, q, k, k, mask, **options)
    expected = (q @ k.mT / 8**0.5 + eager_mask).softmax(-1) @ k
    is_real = (eager_mask > -1e30).any(-1).expand(1, 1, queries)
    torch.testing.assert_close(out.transpose(1, 2)[is_real], expected[is_real])


def both_masks(queries=12, keys=12, **changes):
    arguments = {"batch_size": 1, "q_length": queries, "kv_length": keys}
    return make_mask(queries, keys, **changes), masking_utils.eager_mask(**arguments | changes)


def test_deepseek_v4_whose_mask_is_widened_for_compressed_keys():
    layers = {"layer_types": ["compressed_sparse_attention"], "o_groups": 2, "head_dim": 32}
    model = build("deepseek_v4", moe_intermediate_size=64, n_routed_experts=8, **layers)
    ours = model(TOKENS).last_hidden_state
    model.set_attn_implementation("eager")
    torch.testing.assert_close(ours, model(TOKENS).last_hidden_state, atol=1e-4, rtol=0)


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


def test_continuous_batching_of_such_a_model():
    config = transformers.AutoConfig.for_model("bloom", **SMALL)
    with pytest.warns(UserWarning, match="does not use AttentionInterface"):
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=NAME)
    with pytest.raises(NotImplementedError, match="cannot batch BloomForCausalLM continuously"):
        model.generate_batch([[5, 6]], transformers.GenerationConfig(max_new_tokens=1))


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
        lambda mask: mask.masked_fill_(torch.arange(12) == 9, 0),
        lambda mask: mask.clone().fill_(1),
        lambda mask: mask.detach()[..., 3].fill_(2),
        lambda mask: mask.to(torch.bool),
        lambda mask: torch.zeros(1).to(mask),
        lambda mask: mask.data,
        lambda mask: mask.mT,
        lambda mask: mask == 0,
        lambda mask: mask.tolist(),
    ],
)
def test_a_use_of_the_masks_values(use):
    mask, eager = both_masks()
    moved = mask.to("cpu", torch.float16).contiguous()
    assert (moved.shape, moved.dtype) == ((1, 1, 12, 12), torch.float16)
    assert mask.built is moved.built is None
    torch.testing.assert_close(use(mask), use(eager), atol=0, rtol=0)
    assert_is_eager(mask, eager)


def test_a_model_that_takes_the_mask_for_a_boolean_one():
    with pytest.raises(NotImplementedError, match="applies `logical_not` to it"):
        make_mask().logical_not()


def test_keys_or_queries_that_the_mask_was_not_made_for():
    for sizes in ({"keys": 15}, {"queries": 3}):
        with pytest.raises(ValueError, match=r"\(1, 1, 12, 12\) but must broadcast"):
            attend(make_mask(), **sizes)


@pytest.mark.parametrize("use_vmap", [False, True])
@pytest.mark.parametrize("pair", [(0, 11), (7, 3), (11, 11), (3, 9)])
def test_a_mask_function_that_differs_at_one_pair(pair, use_vmap, monkeypatch):
    monkeypatch.setattr(_transformers_mask, "_PAIRS_AT_ONCE", 60)

    def function(pair):
        return lambda batch, head, q, k: (k <= q) ^ ((q == pair[0]) & (k == pair[1]))

    plain = make_mask(mask_function=function((-1, -1)), use_vmap=use_vmap)
    assert plain.visible == _transformers_mask.VisibleKeys(_transformers_mask.CAUSAL)
    assert_is_eager(*both_masks(mask_function=function(pair), use_vmap=use_vmap))


def test_chunks_and_a_static_cache_need_no_matrix():
    chunks = masking_utils.chunked_causal_mask_function(5, torch.zeros(1).long())
    padding = torch.arange(9)[None] >= 2
    for sizes, options in (
        ((12, 12), {"mask_function": chunks, "local_size": 5}),
        ((3, 12), {"q_offset": torch.tensor(6), "attention_mask": padding}),
    ):
        mask, eager = both_masks(*sizes, **options)
        assert_is_eager(mask, eager, *sizes)
        assert mask.built is mask.visible.allowed is None


def test_packed_sequences_and_chosen_keys():
    offsets, documents = oracle.ints(0, 5, 12), torch.arange(12) >= 5
    mask, eager = both_masks()
    apart = eager.masked_fill(documents[:, None] != documents, -torch.inf)
    assert_is_eager(mask, apart, cu_seq_lens_q=offsets, cu_seq_lens_k=offsets)
    chosen = torch.stack([torch.arange(12) // 2, torch.arange(12), torch.full((12,), -1)], 1)
    is_chosen = (chosen[:, :, None] == torch.arange(12)).any(1)
    assert_is_eager(mask, eager.masked_fill(~is_chosen, -torch.inf), indices=chosen[None])


@pytest.mark.parametrize(("queries", "keys"), [(8, 12), (12, 8)])
def test_a_two_sided_window_over_other_keys_than_its_queries(queries, keys):
    function = masking_utils.sliding_window_bidirectional_mask_function(2)
    hints = {"mask_function": function, "local_size": 2, "allow_is_bidirectional_skip": True}
    assert_is_eager(*both_masks(queries, keys, **hints), queries, keys)


@pytest.mark.parametrize(
    "hint", [{"sliding_window": 4}, {"sliding_window": (4, 4)}, {"is_causal": True}]
)
def test_a_hint_without_its_mask(hint):
    with pytest.raises(NotImplementedError, match=f"{next(iter(hint))} only with its mask"):
        attend(None, queries=5, **hint)
