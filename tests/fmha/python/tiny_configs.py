"""Shrinks the default configuration of any model type of Transformers, by its fields' names."""

import copy
import re

import transformers

DEPTH = re.compile(
    r"((en|de)coder_|n_|num_(hidden_|encoder_|decoder_|text_)?)layers?|depth|num_blocks"
)
HEADS = re.compile(r"(\w+_)?(attention_heads|n_heads?|num_heads)")
KV_HEADS = re.compile(r"\w*(key_value|kv)_heads")
HIDDEN = ("embed_dim", "hidden_size", "d_model", "n_embd", "dim", "hidden_dim")
WIDTH = re.compile(r".*(hidden|embed|embd|d_model|width|dim|(out|output|input|projection)_size).*")
NOT_WIDTH = re.compile(r".*(head_dim|position|vocab|rope|rotary).*")
# Upper limits. Windows and the like are shorter than the input, so that ignoring one shows.
LIMITS = {
    r".*(intermediate(_size|_dim).*|ffn_dim|ffn_hidden_size|d_ff|dff|n_inner|mlp_dim|ff_dim)": 64,
    r"(moe_num|num|num_local|n_routed|zero)_experts?(_num)?": 4,
    r"num_experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts": 2,
    r"n_group|topk_group|first_k_dense_replace": 1,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
    r"sliding_window(_size)?|local_attention|attention_window_size": 8,
    r"attention_chunk_size": 16,
    r"index_topk|index_block_size": 4,
    r"index_topk_blocks": 2,
    r"mm_tokens_per_image": 4,
    r".*lora_rank|max_source_positions": 64,
    r"(mamba_)?chunk_size|num_queries": 16,
    r"linear_(num_(key|value)_heads|num_heads)": 2,
}
VOCABULARY = 512
# Some defaults leave these out, though the model needs them.
MISSING = {
    "vocab_size": VOCABULARY,
    "vocabulary_map": {"<image>": 3, "<|extra_200|>": 4},
    "moe_intermediate_size": 64,
    "n_shared_experts": 1,
    **dict.fromkeys(["num_experts", "n_routed_experts"], 4),
    **dict.fromkeys(["num_experts_per_tok", "top_k_experts"], 2),
    **dict.fromkeys(["prediction_length", "context_length"], 8),
}


def _layers(*kinds, **others):
    return {"num_hidden_layers": len(kinds), "layer_types": list(kinds), **others}


def _rope(**parameters):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, **parameters}}


_MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 32, "mamba_d_state": 16, "hidden_size": 128}
_GLM = {"head_dim": 64, "hidden_size": 256, **_rope(mrope_section=[8, 12, 12])}
# What the rules miss: defaults that do not run, or that have no attention layer. These are set
# last, wherever the type occurs.
SETTINGS = {
    "bamba": {"attn_layer_indices": [1], **_MAMBA},
    "blt": {"encoder_hash_byte_group_vocab": 64},
    "cohere_compass_text": {
        "rope_parameters": dict.fromkeys(
            ["full_attention", "sliding_attention"], _rope()["rope_parameters"]
        )
    },
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"]},
    "falcon_h1": {"mamba_d_ssm": 256, **_MAMBA},
    # Random weights would give each token a duration of thousands of frames.
    "fastspeech2_conformer": {"speaking_speed": 0.01},
    "glm4v_text": _GLM,
    "glm4v_moe_text": _GLM,
    "glm_image_text": _GLM,
    "granitemoehybrid": _layers("linear_attention", "full_attention", **_MAMBA),
    "hrm_text": {"num_layers_per_stack": 1, "num_hidden_layers": 8},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2_moe": _layers("conv", "full_attention", num_dense_layers=1),
    "llama4_vision_model": {"intermediate_size": 768, "projector_input_dim": 4096},
    # Its masks ignore the window, which continuous batching's cache applies.
    "moshi": {"sliding_window": 64},
    "owlv2_text_model": {"max_position_embeddings": 32},
    "owlvit_text_model": {"max_position_embeddings": 32},
    "mamba2": {"hidden_size": 256, "num_heads": 8},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "step3p5": {"sliding_window": 8},
    "xmod": {"default_language": "en_XX"},
    "vibevoice_acoustic_tokenizer_decoder": {"downsampling_ratios": [2, 2], "depths": [1, 1, 1]},
    "vjepa2": {"crop_size": 64, "frames_per_clip": 2, "pred_num_hidden_layers": 2},
}


def tree(config):
    yield config
    for value in list(vars(config).values()):
        if isinstance(value, transformers.PreTrainedConfig):
            yield from tree(value)


def pair(value):
    if isinstance(value, dict):
        return value["height"], value["width"]
    return tuple(value[-2:]) if isinstance(value, list | tuple) else (value, value)


def _integers(config, pattern):
    return {
        name: value
        for name, value in vars(config).items()
        if type(value) is int and re.fullmatch(pattern, name)
    }


def _make_shallow(config):
    """Keeps one layer of each kind, and at least two."""
    fields = vars(config)
    if fields.get("_out_indices"):
        return  # A backbone's users name its stages.
    for name in {"depths", "num_block_repeats"} & set(fields):
        if isinstance(fields[name], list | tuple):
            fields[name] = [min(x, 2) if type(x) is int else x for x in fields[name]]
    for name, depth in _integers(config, DEPTH).items():
        lists = {
            key: x for key, x in fields.items() if isinstance(x, list | tuple) and len(x) == depth
        }
        kinds = [str([x[i] for key, x in lists.items() if "type" in key]) for i in range(depth)]
        kept = sorted({kinds.index(x) for x in kinds} | set(range(min(depth, 2))))
        if depth > 4:
            fields[name] = len(kept)
            fields.update({key: [x[i] for i in kept] for key, x in lists.items()})


def _make_narrow(configs):
    """Drops heads and keeps their dim, on which rotary sections and the like depend."""
    widths = {}
    for config in configs:
        fields, heads = vars(config), _integers(config, HEADS)
        hidden = next((fields[x] for x in HIDDEN if type(fields.get(x)) is int), None)
        count = fields.get("num_attention_heads") or max(heads.values(), default=0)
        if hidden is None or type(count) is not int or count <= 4:
            continue
        width = widths.setdefault(hidden, 4 * hidden // count if hidden % count == 0 else 256)
        few = count * width // hidden if hidden % count == 0 else 4
        few = few if few and width % few == 0 else 1
        for name, value in _integers(config, KV_HEADS).items():
            fields[name] = few if value == count or few % 2 else min(value, 2)
        fields.update({x: few for x in heads if heads[x] == count})
    for config in configs:
        for name, value in _integers(config, WIDTH).items():
            if not NOT_WIDTH.fullmatch(name):
                vars(config)[name] = widths.get(value, value)


def _shrink_vocabulary(config):
    for name, value in _integers(config, r"vocab_size(_per_layer_input)?").items():
        vars(config)[name] = min(value, VOCABULARY)
    for name, value in _integers(config, r"\w+_token_(id|index)").items():
        vars(config)[name] = value if value < VOCABULARY else VOCABULARY - 1 - value % 200


def _fill_in(config):
    fields = vars(config)
    fields.update({name: x for name, x in MISSING.items() if fields.get(name, x) is None})
    if fields.get("num_key_value_heads", 0) is None:
        fields["num_key_value_heads"] = config.num_attention_heads
    if fields.get("head_dim", 0) is None:
        fields["head_dim"] = config.hidden_size // config.num_attention_heads


def _apply_limits(config):
    for pattern, limit in LIMITS.items():
        for name, value in _integers(config, pattern).items():
            vars(config)[name] = min(value, limit)


def _shrink_images(config):
    fields = vars(config)
    patch = pair(fields.get("patch_size") or 16)[0]
    side = 4 * patch if patch > 8 else 64
    for name in {"image_size", "img_size"} & set(fields):
        if type(fields[name]) is int:
            fields[name] = min(fields[name], side)
        elif isinstance(fields[name], list | tuple):
            fields[name] = type(fields[name])(min(x, side) for x in fields[name])


def tiny_configs(default):
    """The smallest first. Sizes depend on each other in many ways, so later ones change fewer."""
    steps = [_apply_limits, _make_shallow, _shrink_vocabulary, _shrink_images]
    for narrow, count in ((True, 4), (False, 4), (True, 2), (False, 2), (False, 0)):
        config = copy.deepcopy(default)
        configs = list(tree(config))
        for step in [_fill_in, *steps[:count]]:
            for part in configs:
                step(part)
        if narrow:
            _make_narrow(configs)
        for part in configs:
            vars(part).update(copy.deepcopy(SETTINGS.get(part.model_type, {})))
        yield config
