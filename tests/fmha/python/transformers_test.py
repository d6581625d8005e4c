"""Each model is judged by eager attention in fp32. Ours may err twice as much as eager in bf16."""

import copy

import pytest
import tcgen05.transformers
import torch
import transformers
from conftest import is_simulated

SMALL = {
    "vocab_size": 200,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "initializer_range": 0.08,  # Enough for attention to prefer some keys.
    "pad_token_id": 0,
    "eos_token_id": None,
}
MODELS = {
    "llama": {},
    "mistral": {"sliding_window": 24},
    "gemma2": {"sliding_window": 24, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 16},
    "gpt_oss": {"sliding_window": 24, "num_local_experts": 1, "num_experts_per_tok": 1},
    # It also makes a sliding mask of size 0, which no layer uses.
    "qwen2_moe": {"mlp_only_layers": [0, 1]},
}
ENCODERS = {
    "bert": {},
    "modernbert": {
        "head_dim": 32,
        "local_attention": 16,
        "bos_token_id": 1,
        "cls_token_id": 1,
        "sep_token_id": 2,
    },
}


class Models:
    def __init__(self, kind, device, factory=transformers.AutoModelForCausalLM):
        config = transformers.AutoConfig.for_model(kind, **SMALL | (MODELS | ENCODERS)[kind])

        def build(attention, dtype):
            torch.manual_seed(1)
            model = factory.from_config(
                copy.deepcopy(config), attn_implementation=attention, experts_implementation="eager"
            )
            for parameter in model.parameters():
                parameter.data = parameter.data.bfloat16().to(dtype)
            return model.to(device).eval().requires_grad_(False)

        self.exact = build("eager", torch.float32)
        self.eager = build("eager", torch.bfloat16)
        self.ours = build(tcgen05.transformers.register(), torch.bfloat16)

    def judge(self, ours, run):
        exact = run(self.exact)
        error, allowed = ((x - exact).norm() / exact.norm() for x in (ours, run(self.eager)))
        print(f"logits' error: {error:.2e}, eager bf16's: {allowed:.2e}")
        assert error < 2 * allowed < 0.1

    def judge_prefill(self, tokens, mask):
        def run(model):
            return model(tokens, attention_mask=mask)[0][mask.bool()]

        self.judge(run(self.ours), run)


def left_padded(device):
    mask = torch.arange(70) >= torch.tensor([0, 33, 67])[:, None]
    return (torch.randint(1, 200, mask.shape) * mask).to(device), mask.long().to(device)


@pytest.mark.parametrize("kind", MODELS)
def test_prefill(kind, device):
    models, (tokens, mask) = Models(kind, device), left_padded(device)
    for padding in (mask, mask.flip(1), torch.ones_like(mask)):
        models.judge_prefill(tokens, padding)


@pytest.mark.parametrize("kind", ENCODERS)
def test_encoder(kind, device):
    models, (tokens, mask) = Models(kind, device, transformers.AutoModel), left_padded(device)
    for padding in (mask, mask.flip(1), mask.roll(-2, 1) * torch.ones_like(mask).tril(66)):
        models.judge_prefill(tokens, padding)


@pytest.mark.parametrize("kind", ["llama", "gpt_oss"])
def test_autocast_over_fp32_weights(kind, device):
    models, (tokens, mask) = Models(kind, device), left_padded(device)
    model = copy.deepcopy(models.exact)
    model.set_attn_implementation("tcgen05")
    with torch.autocast(device, torch.bfloat16):
        logits = model(tokens, mask).logits[mask.bool()]
    models.judge(logits, lambda model: model(tokens, mask).logits[mask.bool()])


def judge_generation(models, tokens, mask, **options):
    steps = 5
    generated = models.ours.generate(
        tokens,
        attention_mask=mask,
        max_new_tokens=steps,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    mask = torch.nn.functional.pad(mask, (0, steps - 1), value=1)
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    models.judge(
        torch.stack(generated.logits, 1),
        lambda model: model(generated.sequences[:, :-1], **inputs).logits[:, -steps:],
    )


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("kind", ["llama", "mistral", "gemma2"])
def test_generation(kind, cache, device):
    models = Models(kind, device)
    judge_generation(models, *left_padded(device), cache_implementation=cache, disable_compile=True)


@pytest.mark.skipif(
    is_simulated(), reason="Inductor's counter of cached tokens gets a lane-race warning"
)
def test_compiled_generation(device):
    models = Models("llama", device)
    config = transformers.CompileConfig(fullgraph=True)
    judge_generation(
        models, *left_padded(device), cache_implementation="static", compile_config=config
    )
    assert hasattr(models.ours, "_compiled_call")


@pytest.mark.skipif(
    is_simulated(), reason="the simulator finds races between Transformers' own two streams"
)
@pytest.mark.parametrize("kind", ["llama", "gemma2"])
def test_continuous_batching(kind, device):
    models = Models(kind, device)
    prompts = [torch.randint(1, 200, [n]).tolist() for n in (70, 3, 37)]
    generation = transformers.GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=-1)
    config = transformers.ContinuousBatchingConfig(
        num_blocks=16, max_batch_tokens=64, return_logprobs=True, use_cuda_graph=True
    )
    results = models.ours.generate_batch(prompts, generation, config, progress_bar=False).values()
    assert [len(x.generated_tokens) for x in results] == [4] * len(prompts)

    def run(model):
        chosen = []
        for result in results:
            tokens = torch.tensor([result.prompt_ids + result.generated_tokens], device=device)
            weights = model(tokens[:, :-1]).logits[0, -4:].float().log_softmax(1)
            chosen.append(weights.gather(1, tokens[0, -4:, None]))
        return torch.cat(chosen).flatten()

    models.judge(torch.tensor([x.logprobs for x in results], device=device).flatten(), run)


def test_padded_keys_and_values_with_unlike_strides(device):
    models, (tokens, mask) = Models("llama", device), left_padded(device)
    attend = transformers.AttentionInterface()["tcgen05"]

    def with_other_values(module, q, k, v, *arguments, **options):
        v = v.transpose(1, 2).contiguous().transpose(1, 2)
        return attend(module, q, k.contiguous(), v, *arguments, **options)

    transformers.AttentionInterface.register("tcgen05", with_other_values)
    models.judge_prefill(tokens, mask)


def test_switches_a_loaded_model(device):
    models, (tokens, mask) = Models("llama", device), left_padded(device)
    model = copy.deepcopy(models.eager)
    model.set_attn_implementation(tcgen05.transformers.register())
    assert model(tokens, mask).logits.equal(models.ours(tokens, mask).logits)


def test_packed_positions_holes_and_a_callers_own_mask(device):
    models, (tokens, mask) = Models("llama", device), left_padded(device)
    positions = torch.arange(70, device=device)[None] % 40
    own = torch.randn(3, 1, 70, 70).bfloat16().to(device)
    for run in (
        lambda model: model(tokens, position_ids=positions, use_cache=False).logits,
        lambda model: model(tokens, attention_mask=own.to(model.dtype)).logits,
    ):
        models.judge(run(models.ours), run)
    mask[0, 5] = 0
    models.judge_prefill(tokens, mask)


@pytest.mark.parametrize("kind", ["mistral", "modernbert"])
def test_compiled_code_serves_a_sequence_with_a_hole(kind, device):
    models, (tokens, mask) = Models(kind, device, transformers.AutoModel), left_padded(device)
    mask = mask.flip(1)
    mask[0, 5] = 0
    backend = "aot_eager" if is_simulated() else "inductor"  # That takes minutes for each model.
    states = torch.compile(models.ours, fullgraph=True, backend=backend)(tokens, mask)[0]
    real = mask.bool()
    models.judge(states[real], lambda model: model(tokens, attention_mask=mask)[0][real])
