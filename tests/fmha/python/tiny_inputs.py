"""Guesses inputs for any model of Transformers from the names of its parameters."""

import contextlib
import inspect

import torch
from tiny_configs import HIDDEN, pair, tree

BATCH, TOKENS, DECODER_TOKENS = 2, 24, 11


def _ones(*shape, dtype=torch.long):
    return torch.ones(BATCH, *shape, dtype=dtype)


class Guesses:
    def __init__(self, model):
        torch.manual_seed(0)
        self.model, self.parameters = model, inspect.signature(model.forward).parameters
        top = min(self.setting("vocab_size", default=99), 99)
        self.tokens = torch.randint(min(5, top - 1), top, (BATCH, TOKENS))
        self.width = self.setting(*HIDDEN, default=64)
        self.channels = self.setting("num_channels", "in_channels", "in_chans", default=3)
        self.size = pair(self.setting("image_size", "img_size", default=64))
        self.patch = pair(self.setting("patch_size", default=16))[0] or 16

    def setting(self, *names, default=None):
        values = (vars(part).get(name) for part in tree(self.model.config) for name in names)
        return next((x for x in values if x is not None), default)

    def first_layers_widths(self):
        kinds = torch.nn.Linear, torch.nn.Conv1d
        weights = [x.weight for x in self.model.modules() if isinstance(x, kinds)]
        return [x.shape[1] for x in weights[:1]]

    def shapes(self, name):
        """For a parameter that takes floats."""
        frames = self.setting("num_frames", "frames_per_clip", default=2)
        image, widths = (self.channels, *self.size), self.first_layers_widths()
        bins = (
            "num_mel_bins",
            "input_feat_size",
            "feature_size",
            "input_feat_per_channel",
            "input_size",
        )
        bins = self.setting(*bins, default=128)
        steps = 2 * self.setting("max_source_positions", default=32)
        features = [x for n in dict.fromkeys([bins, *widths]) for x in ((64, n), (n, steps))]
        history = self.setting("context_length", default=64)
        return {
            "pixel_values": [image, (frames, *image), *((36, n) for n in widths)],
            "pixel_values_videos": [(frames, *image)],
            "flattened_patches": [(16, 2 + self.setting("patch_embed_hidden_size", default=0))],
            "input_features": [*features, (1, 256, bins)],
            "input_values": [
                (3840,),
                (1, 3840),
                (2, 3840),
                (self.setting("max_length", default=64), bins),
            ],
            "past_values": [
                (history, self.setting("num_input_channels", default=1)),
                (history,),
                (history + 7,),
            ],
            "hidden_states": [(TOKENS, self.width), image, (64, bins)],
            **{
                name: [(TOKENS, n) for n in [self.width, *widths]]
                for name in ("inputs_embeds", "query_embeds", "latents", "context")
            },
        }.get(name, [])

    def companions(self, data):
        """What some models need beside their main input."""
        length = data.shape[1]
        places = torch.cartesian_prod(torch.arange(6), torch.arange(6)).expand(BATCH, 36, 2)
        grid = self.size[0] // self.patch
        return {
            "bbox": torch.randint(0, 99, (BATCH, TOKENS, 4)).sort().values,
            "qformer_input_ids": self.tokens[:, :5],
            "attention_mask": _ones(length),
            "pixel_attention_mask": _ones(length),
            "input_features_mask": _ones(
                data.shape[-1] if self.setting("max_source_positions") else length
            ),
            "encoder_hidden_states": torch.randn(
                BATCH,
                9,
                self.setting("encoder_hidden_size", "cross_hidden_size", default=self.width),
            ),
            "pixel_position_ids": places,
            "spatial_shapes": 6 * _ones(2),
            "target_sizes": grid * _ones(2, dtype=torch.int32),
            "image_sizes": torch.tensor([self.size] * BATCH),
            "is_longer": _ones(1, dtype=torch.bool),
            "num_patches": TOKENS // 2,
            "mask": None,
            "freq": 0 * _ones(),
            "past_time_features": torch.zeros(BATCH, length, 0),
            "past_observed_mask": torch.ones_like(data),
        }

    def main_inputs(self):
        """Text alone comes first."""
        text = {"input_ids": self.tokens} if "input_ids" in self.parameters else {}
        if text:
            yield text
        first = next(iter(self.parameters))
        for name in {"grid_thw", "image_grid_thw", "grid_thws"} & set(self.parameters):
            grid = {name: torch.tensor([[1, 4, 4], [1, 4, 8]])}
            patch = self.channels, self.patch, self.patch
            frames = self.setting("temporal_patch_size", default=1)
            yield {first: torch.randn(48, frames, *patch).flatten(1)} | grid
            yield {first: torch.randn(48, *patch)} | grid
            yield {first: torch.randn(1, 48, *patch)} | grid
            yield from ({first: torch.randn(48, n)} | grid for n in self.first_layers_widths())
        for name in self.parameters:
            for shape in self.shapes(name):
                with contextlib.suppress(TypeError):
                    # Each flattened patch starts with its row and column.
                    make = torch.rand if name == "flattened_patches" else torch.randn
                    data = {name: make(BATCH, *shape)}
                    yield data
                    if text:
                        yield data | text

    def __iter__(self):
        decoder = {"decoder_input_ids": self.tokens[:, :DECODER_TOKENS]}
        if self.model.config.model_type.startswith("musicgen"):
            decoder = {
                name: x.repeat(self.setting("num_codebooks"), 1) for name, x in decoder.items()
            }
        for inputs in self.main_inputs():
            companions = self.companions(next(iter(inputs.values())))
            known = [
                inputs | {name: x for name, x in more.items() if name in self.parameters}
                for more in (decoder, decoder | companions)
            ]
            yield from known[: 1 + (len(known[1]) > len(known[0]))]


def _pictures(guesses):
    """Ways in which a model of text may take one image for each sequence."""
    patch = guesses.channels, guesses.patch, guesses.patch
    if "image_grid_thw" in guesses.parameters:
        grid = {"image_grid_thw": torch.tensor([[1, 4, 4]] * BATCH)}
        frames = guesses.setting("temporal_patch_size", default=1)
        for pixels in (
            torch.randn(16 * BATCH, frames, *patch).flatten(1),
            torch.randn(16 * BATCH, *patch),
        ):
            yield {"pixel_values": pixels} | grid
    image = guesses.channels, *guesses.size
    sizes = {"image_sizes": torch.tensor([guesses.size] * BATCH)}
    for shape in image, (1, *image), (2, *image):
        pixels = {"pixel_values": torch.randn(BATCH, *shape)}
        yield pixels
        if "image_sizes" in guesses.parameters:
            yield pixels | sizes


def with_images(model, inputs):
    """Puts an image into the middle of each text, or gives None if the model takes none so."""
    guesses = Guesses(model)
    token = guesses.setting("image_token_id", "image_token_index")
    if token is None or set(inputs) != {"input_ids"} or not hasattr(model, "get_image_features"):
        return None
    width = model.get_input_embeddings().weight.shape[1]
    text = inputs["input_ids"].masked_fill(inputs["input_ids"] == token, token ^ 1)
    for picture in _pictures(guesses):
        with contextlib.suppress(Exception):
            features = model.get_image_features(**picture, return_dict=True).pooler_output
            count = sum(x.numel() for x in features) // width // BATCH
            ids = torch.cat([text[:, :5], token * _ones(count), text[:, 5:]], 1)
            kinds = {"token_type_ids", "mm_token_type_ids"} & set(guesses.parameters)
            guess = picture | {"input_ids": ids} | dict.fromkeys(kinds, (ids == token).long())
            model(**guess)
            return guess
    return None
