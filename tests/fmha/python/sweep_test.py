"""Every model type of Transformers matches its eager attention, or is refused with a reason.

The models run in fp32 on the CPU, with the oracle in the kernels' place, so that the comparison is
sharp and needs no GPU. On a real GPU, the kernels also repeat each call and must match the oracle.
"""

import inspect
import re

import oracle
import pytest
import tcgen05.transformers
import tiny_models
import torch
import transformers
from conftest import is_simulated, on_cpu_tensors, on_gpu
from tcgen05._continuous_batching import uses_interface
from tiny_inputs import BATCH, TOKENS, with_images

from tcgen05 import _operators

TOLERANCE = 1e-4
COUNTED_USES = ("images", "continuous batching")
NEVER_CALLS = "matches, but never calls tcgen05"

# What runs without --all-models: one type for each way in which models use attention.
SAMPLE = {
    "llama": "matches",
    "gemma2": "matches",  # A window and a soft cap.
    "gpt_oss": "matches",  # Sinks.
    "deepseek_v3": "matches",  # V has a dim of its own.
    "modernbert": "matches",  # A window on both sides.
    "qwen2_moe": "matches",
    "bart": "matches",  # Cross attention.
    "vit": "matches",
    "autoformer": NEVER_CALLS,  # Its own attention fails on any mask.
    "bloom": NEVER_CALLS,  # Its own attention reads our mask's values.
    "deepseek_v4": "matches",  # It adds keys and their mask itself.
    "gemma3": "matches",  # An image's tokens see each other.
    "t5": "matches",  # A position bias.
}

pytestmark = pytest.mark.filterwarnings("ignore")


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        kinds = tiny_models.model_types()
        whole = metafunc.config.getoption("--all-models")
        metafunc.parametrize("kind", kinds if whole else [x for x in SAMPLE if x in kinds])


class Operator:
    def __init__(self):
        self.calls, self.fault = 0, 0
        self.has_card = torch.cuda.is_available() and not is_simulated()

    def __call__(self, q, k, v, *options):
        self.calls += 1
        out, lse = oracle.operator(q, k, v, *options)
        if self.has_card:
            rounded = [round_in_place_of(x) for x in (q, k, v)]
            result = on_gpu(_operators.attention, *rounded, *options)
            oracle.assert_matches(
                result, [x.double() for x in oracle.operator(*rounded, torch.float32, *options[1:])]
            )
        return out + self.fault * torch.arange(out.numel()).view(out.shape).mul(
            self.calls
        ).sin(), lse


def round_in_place_of(x):
    """The same view of a bf16 copy of the whole storage."""
    storage = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()).bfloat16()
    return storage.as_strided(x.shape, x.stride(), x.storage_offset())


@pytest.fixture
def operator():
    with on_cpu_tensors(attention=(operator := Operator())), torch.no_grad():
        yield operator


def floats(output, but="attentions"):
    if isinstance(output, dict):
        output = [x for name, x in output.items() if not re.search(but, str(name))]
    if isinstance(output, list | tuple):
        return [x for item in output for x in floats(item, but)]
    return [output] if isinstance(output, torch.Tensor) and output.is_floating_point() else []


def forward(inputs, mask=None):
    def run(model):
        if mask is None:
            return floats(model(**inputs))
        # The outputs at padding are not promised, nor those pooled from it.
        outputs = floats(model(**inputs | {"attention_mask": mask}), but="attentions|text_embeds")
        outputs = [x for x in outputs if x.dim() > 2] or outputs
        # CSM's depth decoder drops its first token, and VideoPrism adds a last one.
        masks = mask, mask[:, 1:], torch.nn.functional.pad(mask, (0, 1), value=1)
        real = {x.shape: x.bool() for x in masks}
        return [x[real.get(x.shape[:2], ...)] for x in outputs]

    return run


def forward_signal(inputs):
    """Audio, whose outputs are fewer than its samples. The first third is clear of the padding."""
    length = next(iter(inputs.values())).shape[1]
    mask = (torch.arange(length) < torch.tensor([length, 3 * length // 4])[:, None]).long()

    def run(model):
        outputs = floats(model(**inputs | {"attention_mask": mask}))
        return [x[:, : x.shape[1] // 3] for x in outputs if x.dim() > 2]

    return run


def generate(inputs, cache):
    options = {"max_new_tokens": 3, "min_new_tokens": 3, "do_sample": False, "num_beams": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    inputs = {name: x for name, x in inputs.items() if name != "decoder_input_ids"}
    return lambda model: floats(
        model.generate(**inputs, **options, cache_implementation=cache).logits
    )


def batch_continuously(tokens):
    """Gives the generated tokens' log-probabilities. Batches are small, so they mix prefill, in
    chunks, with decoding."""
    prompts = [tokens[0].tolist(), tokens[1, :5].tolist(), tokens[1, 6:].tolist()]
    generation = transformers.GenerationConfig(max_new_tokens=3, do_sample=False, eos_token_id=-1)

    def by_manager(model):
        config = transformers.ContinuousBatchingConfig(
            num_blocks=16, max_batch_tokens=16, return_logprobs=True, use_cuda_graph=False
        )
        results = model.generate_batch(prompts, generation, config, progress_bar=False).values()
        for error in (x.error for x in results if x.error):
            raise (NotImplementedError if error.startswith("tcgen05") else RuntimeError)(error)
        return sorted(results, key=lambda x: prompts.index(x.prompt_ids))

    def run(model):
        results = by_manager(model)
        assert len(results) == len(prompts)
        if model.config._attn_implementation != "eager":
            return [torch.tensor(x.logprobs) for x in results]
        # The manager's own eager attention lacks soft caps, so it only shows that the use exists.
        return [alone(model, x.prompt_ids) for x in results]

    def alone(model, prompt):
        picks = []
        for _ in range(generation.max_new_tokens):
            ids = torch.tensor([prompt + [x.indices.item() for x in picks]])
            picks.append(model(input_ids=ids).logits[0, -1].log_softmax(0).max(0))
        return torch.stack([x.values for x in picks])

    return run


def uses(model, inputs):
    yield "no padding", forward(inputs)
    if "input_ids" in inputs:
        left = (torch.arange(TOKENS) >= torch.tensor([0, 11])[:BATCH, None]).long()
        yield "left padding", forward(inputs, left)
        yield "right padding", forward(inputs, left.flip(1))
        yield "a hole", forward(inputs, left * (torch.arange(TOKENS) != 15))
        if "position_ids" in inspect.signature(model.forward).parameters:
            positions = (torch.arange(TOKENS) % 14).expand(BATCH, -1)
            yield "packed", forward(inputs | {"position_ids": positions, "use_cache": False})
        if (pictured := with_images(model, inputs)) is not None:
            present = torch.ones_like(pictured["input_ids"])
            yield "images", forward(pictured)
            yield "images and left padding", forward(pictured, present.triu())
            if model.can_generate():
                yield "images and a cache", generate(pictured | {"attention_mask": present}, None)
        inputs = inputs | {"attention_mask": left}
    elif "attention_mask" in inspect.signature(model.forward).parameters:
        yield "right padding", forward_signal(inputs)
    if model.can_generate():
        yield "a dynamic cache", generate(inputs, None)
        yield "a static cache", generate(inputs, "static")
        # It comes last, since a manager that fails leaves the model with another attention.
        # Some releases' managers accept a model that ignores their cache, and give wrong tokens.
        is_decoder = "input_ids" in inputs and not model.config.is_encoder_decoder
        if is_decoder and uses_interface(model):
            yield "continuous batching", batch_continuously(inputs["input_ids"])


def seeded(run, model):
    torch.manual_seed(0)
    return run(model)


def error(ours, exact):
    assert [x.shape for x in ours] == [x.shape for x in exact]
    errors = [0.0]
    for x, y in zip(ours, exact, strict=True):
        finite = y.abs() < 1e30
        errors.append(((x - y)[finite].norm() / (y[finite].norm() + 1e-30)).nan_to_num(1).item())
    return max(errors)


def is_refusal(problem):
    if isinstance(problem, NotImplementedError):
        return str(problem).startswith("tcgen05")
    return isinstance(problem, ValueError) and "must be a multiple of 8 from 8 to 512" in str(
        problem
    )


def judge(eager, config, inputs, operator, record):
    try:
        ours = tiny_models.build(type(eager), config, tcgen05.transformers.register())
    except NotImplementedError as problem:
        assert is_refusal(problem)
        print(problem)
        return "refused"
    ours.load_state_dict(eager.state_dict(), assign=True)
    matched, refused = [], []
    for name, run in uses(eager, inputs):
        try:
            exact = seeded(run, eager)
        except Exception:
            continue  # The model has no such use.
        try:
            result = seeded(run, ours)
        except Exception as problem:
            if not is_refusal(problem):
                raise
            print(f"{name}: {problem}")
            refused.append(name)
            continue
        assert error(result, exact) < TOLERANCE, f"with {name}"
        matched.append((run, exact))
        if name in COUNTED_USES:
            record("sweep", f"match with {name}")
    if refused:
        return "matches in some uses, and is refused in others" if matched else "refused"
    if operator.calls == 0:
        return NEVER_CALLS
    run, exact = matched[0]
    operator.fault = 1
    assert error(seeded(run, ours), exact) > TOLERANCE, "a wrong attention would not have shown"
    return "matches"


def why_not_run(kind, reason):
    if isinstance(reason, tiny_models.NoModelError):
        return "not run: only the configuration of a part of another type"
    if not tiny_models.may_reach_a_back_end(kind):
        return "not run, and its own code never asks for a back end"
    return "not run: no small configuration and inputs were found"


def test_matches_eager_attention_or_is_refused(kind, operator, record_property):
    try:
        model = tiny_models.tiny_model(kind)
    except tiny_models.UnbuildableError as reason:
        assert kind not in SAMPLE, reason
        record_property("sweep", why_not_run(kind, reason))
        pytest.skip(f"{kind}: {reason}")
    eager, _, inputs = model
    if kind == "efficientloftr":
        # Its backbone's features would otherwise grow so large that attention is lost beside them.
        tiny_models.calibrate_batch_norms(eager, inputs)
    if kind in ("grounding-dino", "mm-grounding-dino"):
        # These give BERT a boolean mask, which only SDPA takes for one. Eager attention adds it.
        eager.text_backbone.set_attn_implementation("sdpa")
    outcome = judge(*model, operator, record_property)
    record_property("sweep", outcome)
    print(outcome)
    assert outcome == SAMPLE.get(kind, outcome)
