"""Decoders in PyTorch as other people port them: with their own names, layouts and caches."""

import json
from dataclasses import dataclass

from tests.coreml.networks import converted, ct, functional, torch
from tests.support import COREML

LLAMA, SLOTS = COREML / "llama", 24


def llama_tensors(folder=LLAMA):
    from safetensors.torch import load_file

    tensors = load_file(folder / "model.safetensors")
    return {name.removeprefix("model."): each.float() for name, each in tensors.items()}


@dataclass
class Llama:
    """From the definition. Its fields are the mistakes that a port can make."""

    tensors: dict
    base: float = 100_000
    epsilon: float = 1e-5
    interleaved: bool = False
    mask: object = staticmethod(lambda mask: mask)

    def __post_init__(self):
        config = json.loads((LLAMA / "config.json").read_text())
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.dim, self.layers = config["head_dim"], config["num_hidden_layers"]

    def embed(self, ids):
        return functional.embedding(ids, self.tensors["embed_tokens.weight"])

    def rope(self, positions):
        """(n,) to cos and sin, each (n, dim)."""
        turns = self.base ** -(torch.arange(0, self.dim, 2) / self.dim)
        angles = positions.float()[:, None] * turns
        angles = angles.repeat_interleave(2, 1) if self.interleaved else torch.cat([angles] * 2, 1)
        return angles.cos(), angles.sin()

    def hidden(self, x, cos, sin, mask, remember, fused=True):
        """remember: takes a layer, 0 for keys or 1 for values, and the new ones. Gives all."""
        for index in range(self.layers):
            at = f"layers.{index}."
            normed = self._norm(x, f"{at}input_layernorm")
            q, k, v = (
                self._linear(normed, f"{at}self_attn.{p}_proj")
                .reshape(1, -1, heads, self.dim)
                .transpose(1, 2)
                for p, heads in zip("qkv", (self.heads, *[self.kv_heads] * 2), strict=True)
            )
            q, k = self._turned(q, cos, sin), self._turned(k, cos, sin)
            k, v = (
                torch.stack(
                    [remember(index, kind, new)] * (self.heads // self.kv_heads), 2
                ).flatten(1, 2)
                for kind, new in enumerate((k, v))
            )
            if fused:
                mixed = functional.scaled_dot_product_attention(q, k, v, self.mask(mask))
            else:
                mixed = (q @ k.transpose(2, 3) / self.dim**0.5 + self.mask(mask)).softmax(-1) @ v
            x = x + self._linear(mixed.transpose(1, 2).flatten(2), f"{at}self_attn.o_proj")
            normed = self._norm(x, f"{at}post_attention_layernorm")
            gate, up = (self._linear(normed, f"{at}mlp.{p}_proj") for p in ("gate", "up"))
            x = x + self._linear(functional.silu(gate) * up, f"{at}mlp.down_proj")
        return self._norm(x, "norm")

    def logits(self, hidden):
        return self._linear(hidden, "embed_tokens")

    def _turned(self, x, cos, sin):
        half = self.dim // 2
        if cos.shape[-1] == half:
            a, b = x[..., :half], x[..., half:]
            return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
        if self.interleaved:
            return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(3) * sin
        return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin

    def _linear(self, x, name):
        return functional.linear(x, self.tensors[f"{name}.weight"])

    def _norm(self, x, name):
        gain = (x.pow(2).mean(-1, keepdim=True) + self.epsilon).rsqrt()
        return x * gain * self.tensors[f"{name}.weight"]


def _states(**shapes):
    module = torch.nn.Module()
    for name, shape in shapes.items():
        module.register_buffer(name, torch.zeros(shape))
    return module


def _ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def with_tables(model, path):
    """The seven-input step under other names, without its speaker, and with half tables."""
    names = [f"{kind}{n}" for n in range(model.layers) for kind in "ab"]
    module = _states(**dict.fromkeys(names, (1, model.kv_heads, SLOTS, model.dim)))

    def forward(m, first, slot, word, second, hidden):
        def remember(layer, kind, new):
            cache = getattr(m, names[2 * layer + kind])
            cache[:] = cache * (1 - slot) + new * slot
            return cache

        return model.logits(model.hidden(model.embed(word), second, first, hidden, remember, False))

    inputs = {"first": torch.zeros(1, model.dim // 2), "slot": torch.zeros(1, 1, SLOTS, 1)}
    inputs |= {"word": _ints(1, 1), "second": torch.zeros(1, model.dim // 2)}
    return converted(module, forward, path, **inputs, hidden=torch.zeros(1, 1, 1, SLOTS))


def as_apple_does(model, path):
    """Any number of tokens, two states for all layers, and the position from the mask's shape."""
    module = _states(
        **dict.fromkeys(("K", "V"), (model.layers, 1, model.kv_heads, SLOTS, model.dim))
    )

    def forward(m, ids, mask):
        end = mask.shape[-1]
        begin = end - ids.shape[-1]

        def remember(layer, kind, new):
            cache = m.V if kind else m.K
            cache[layer, :, : new.shape[1], begin:end, :] = new
            return cache[layer, :, :, :end, :]

        rope = model.rope(torch.arange(begin, end))
        return model.logits(model.hidden(model.embed(ids), *rope, mask, remember))

    count, end = ct.RangeDim(1, SLOTS, default=1), ct.RangeDim(1, SLOTS, default=1)
    shapes = {"inputIds": (1, count), "causalMask": (1, 1, count, end)}
    inputs = {"inputIds": _ints(1, 2), "causalMask": torch.zeros(1, 1, 2, 5)}
    return converted(module, forward, path, shapes, **inputs)


def for_the_neural_engine(model, path):
    """Embeddings in, whole caches in and out, a position, and the logits in four outputs."""
    cos, sin = model.rope(torch.arange(SLOTS))

    def forward(_, x, at, seen, *caches):
        new_caches, slot = list(caches), (torch.arange(SLOTS) == at).float()[:, None]

        def remember(layer, kind, new):
            index = 2 * layer + kind
            new_caches[index] = caches[index] * (1 - slot) + new * slot
            return new_caches[index]

        mask = (1 - seen.float())[:, None, None] * -1e4
        hidden = model.hidden(x[:, :, 0].transpose(1, 2), cos[at], sin[at], mask, remember, False)
        slices = model.tensors["embed_tokens.weight"].chunk(4)
        logits = [
            functional.conv2d(hidden.transpose(1, 2)[..., None], w[..., None, None]) for w in slices
        ]
        return *new_caches[::-1], *logits

    caches = {f"m{n}": torch.zeros(1, model.kv_heads, SLOTS, model.dim) for n in range(4)}
    inputs = {"x": torch.zeros(1, 64, 1, 1), "at": _ints(1), "seen": _ints(1, SLOTS)}
    return converted(torch.nn.Module(), forward, path, **inputs, **caches)


def _appending(model, path, count, past, shapes=None):
    def forward(_, ids, where, mask, keys, values):
        fresh = [], []

        def remember(layer, kind, new):
            fresh[kind].append(new)
            return torch.cat([(keys, values)[kind][layer : layer + 1], new], 2)

        logits = model.logits(model.hidden(model.embed(ids), *model.rope(where[0]), mask, remember))
        return torch.cat(fresh[1]), logits.log_softmax(-1), torch.cat(fresh[0])

    inputs = {"ids": _ints(1, count), "where": _ints(1, count)}
    inputs["mask"] = torch.zeros(1, 1, count, past + count)
    caches = {n: torch.zeros(model.layers, model.kv_heads, past, model.dim) for n in ("p", "q")}
    return converted(torch.nn.Module(), forward, path, shapes, **inputs, **caches)


def in_blocks(model, path):
    """Three tokens a call. It returns the new entries, which attention has after the cache."""
    return _appending(model, path, 3, SLOTS)


def with_a_growing_cache(model, path):
    cache = (model.layers, model.kv_heads, ct.RangeDim(1, SLOTS), model.dim)
    shapes = {"p": cache, "q": cache, "mask": (1, 1, 1, ct.RangeDim(2, SLOTS + 1))}
    return _appending(model, path, 1, 5, shapes)


def with_no_cache(model, path):
    causal = torch.full((SLOTS, SLOTS), -1e4).triu(1)[None, None]

    def forward(_, ids):
        rope = model.rope(torch.arange(SLOTS))
        return model.logits(model.hidden(model.embed(ids), *rope, causal, lambda n, k, new: new))

    return converted(torch.nn.Module(), forward, path, text=_ints(1, SLOTS))


FORMS = [
    with_tables,
    as_apple_does,
    for_the_neural_engine,
    in_blocks,
    with_a_growing_cache,
    with_no_cache,
]


def as_whisperkit_decoder(decoder, path, slots=64, split_outliers=False):
    """All layers' caches in two inputs, channels first, and the new entries as outputs."""
    width = decoder.config.d_model

    def pointwise(layer, x):
        weight = layer.weight[..., None, None]
        if not split_outliers:
            return functional.conv2d(x, weight, layer.bias)
        outliers = weight * ((weight - weight.mean()).abs() > 3 * weight.std())
        return functional.conv2d(x, weight - outliers, layer.bias) + functional.conv2d(x, outliers)

    def norm(layer, x):
        return layer(x.transpose(1, 3)).transpose(1, 3)

    def attention(layer, x, keys, values, mask=0):
        q, k, v = (
            each.reshape(1, width // 64, 64, -1)
            for each in (pointwise(layer.q_proj, x), keys, values)
        )
        weights = ((q / 8).transpose(2, 3) @ k + mask).softmax(3)
        return pointwise(
            layer.out_proj, (v @ weights.transpose(2, 3)).reshape(1, -1, 1, 1)
        ), weights

    def forward(d, ids, length, keys, values, update, audio, padding):
        x = d.embed_tokens(ids) + functional.embedding(length, d.embed_positions.weight)
        x, slot, fresh = x[:, :, None, None], update[:, None, None], ([], [])
        for layer, *caches in zip(
            d.layers, keys.split(width, 1), values.split(width, 1), strict=True
        ):
            own, cross = layer.self_attn, layer.encoder_attn
            normed = norm(layer.self_attn_layer_norm, x)
            for kind, projection in enumerate((own.k_proj, own.v_proj)):
                fresh[kind].append(pointwise(projection, normed))
                caches[kind] = caches[kind] * (1 - slot) + fresh[kind][-1] * slot
            x = x + attention(own, normed, *caches, padding[:, None, None])[0]
            memory = pointwise(cross.k_proj, audio), pointwise(cross.v_proj, audio)
            mixed, weights = attention(cross, norm(layer.encoder_attn_layer_norm, x), *memory)
            x = x + mixed
            x = x + pointwise(
                layer.fc2, functional.gelu(pointwise(layer.fc1, norm(layer.final_layer_norm, x)))
            )
        hidden = norm(d.layer_norm, x).squeeze(2).transpose(1, 2)
        logits = functional.linear(hidden, d.embed_tokens.weight)
        return logits, torch.cat(fresh[0], 1), torch.cat(fresh[1], 1), weights[:, :, 0].mean(1)

    cache = torch.zeros(1, width * len(decoder.layers), 1, slots)
    return converted(
        decoder,
        forward,
        path,
        input_ids=_ints(1),
        cache_length=_ints(1),
        key_cache=cache,
        value_cache=cache.clone(),
        kv_cache_update_mask=torch.zeros(1, slots),
        encoder_output_embeds=torch.zeros(1, width, 1, decoder.config.max_source_positions),
        decoder_key_padding_mask=torch.zeros(1, slots),
    )


def as_whisperkit_front_end(path, floor=8):
    from transformers.audio_utils import mel_filter_bank

    bank = torch.tensor(mel_filter_bank(201, 80, 0, 8000, 16000, "slaney", "slaney")).float()
    waves = torch.fft.rfft(torch.eye(400)).T * torch.hann_window(400)

    def forward(_, audio):
        padded = functional.pad(audio[None, None], (200, 200), "reflect")
        parts = (torch.conv1d(padded, w[:, None], None, 160) for w in (waves.real, waves.imag))
        levels = (bank.T @ sum(p * p for p in parts)[..., :-1]).clamp(min=1e-10).log10()
        return ((torch.maximum(levels, levels.max() - floor) + 4) / 4)[:, :, None]

    return converted(torch.nn.Module(), forward, path, half=False, audio=torch.zeros(480_000))


def as_fluidaudio_predictor(model, path):
    def forward(d, targets, length, cells, outputs):
        output, (outputs, cells) = d.lstm(d.embedding(targets), (outputs, cells))
        return output.transpose(1, 2), cells, outputs

    state = torch.zeros(model.decoder.lstm.num_layers, 1, model.decoder.lstm.hidden_size)
    inputs = {"targets": _ints(1, 1), "target_length": _ints(1), "c_in": state, "h_in": state + 0}
    return converted(model.decoder, forward, path, target="iOS17", **inputs)


def as_fluidaudio_joint(model, path, decide=lambda tokens, durations: (tokens, durations)):
    """decide: from the logits of tokens and of durations to the outputs."""

    def forward(m, frame, output):
        frame, output = frame.transpose(1, 2), output.transpose(1, 2)
        hidden = (
            m.encoder_projector(frame)[:, :, None] + m.decoder.decoder_projector(output)[:, None]
        )
        logits, count = m.joint.head(hidden.relu()), len(m.config.durations)
        return decide(logits[..., :-count], logits[..., -count:])

    widths = model.encoder_projector.in_features, model.decoder.lstm.hidden_size
    inputs = {
        n: torch.zeros(1, w, 1)
        for n, w in zip(("encoder_step", "decoder_step"), widths, strict=True)
    }
    return converted(model, forward, path, target="iOS17", **inputs)


def as_fluidaudio_qwen(model, folder, slots=64):
    """A second through encoder and projector, and a decoder that gives only the last logits."""
    tower, text = model.model.audio_tower, model.model.language_model
    heads, kv_heads = text.config.num_attention_heads, text.config.num_key_value_heads
    dim, width = text.config.head_dim, text.config.hidden_size

    def hear(m, mel):
        x = mel[:, None]
        for convolution in (tower.conv2d1, tower.conv2d2, tower.conv2d3):
            x = functional.gelu(convolution(x))
        x = tower.conv_out(x.permute(0, 3, 1, 2).flatten(2))[0] + tower.positional_embedding(13)
        for layer in tower.layers:
            x = layer(x, torch.tensor([0, 13]))[0]
        return m.multi_modal_projector(tower.ln_post(x))[None]

    def step(m, x, cos, sin, mask):
        end = mask.shape[-1]
        begin = end - x.shape[1]
        for index, layer in enumerate(text.layers):
            own, normed = layer.self_attn, layer.input_layernorm(x)
            q, k, v = (
                projection(normed).reshape(1, -1, count, dim).transpose(1, 2)
                for projection, count in (
                    (own.q_proj, heads),
                    (own.k_proj, kv_heads),
                    (own.v_proj, kv_heads),
                )
            )
            q, k = (
                y * cos[:, None]
                + torch.cat([-y[..., dim // 2 :], y[..., : dim // 2]], -1) * sin[:, None]
                for y in (own.q_norm(q), own.k_norm(k))
            )
            past = []
            for kind, new in (("k", k), ("v", v)):
                cache = getattr(m, f"{kind}{index}")
                cache[:, :, begin:end, :] = new
                past.append(torch.stack([cache[:, :, :end]] * (heads // kv_heads), 2).flatten(1, 2))
            mixed = (q @ past[0].transpose(2, 3) * dim**-0.5 + mask).softmax(-1) @ past[1]
            x = x + own.o_proj(mixed.transpose(1, 2).flatten(2))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        return model.lm_head(text.norm(x[:, -1:]))

    model.requires_grad_(False)
    mel = torch.zeros(1, tower.config.num_mel_bins, 100)
    converted(model.model, hear, folder / "encoder.mlpackage", mel_input=mel)
    count, end = ct.RangeDim(1, slots, default=1), ct.RangeDim(1, slots, default=1)
    shapes = {"hidden_states": (1, count, width), "position_cos": (1, count, dim)}
    shapes |= {"position_sin": (1, count, dim), "attention_mask": (1, 1, count, end)}
    sizes = (1, 1, width), (1, 1, dim), (1, 1, dim), (1, 1, 1, 5)
    names = [f"{kind}{n}" for n in range(len(text.layers)) for kind in "kv"]
    states = _states(**dict.fromkeys(names, (1, kv_heads, slots, dim)))
    inputs = {name: torch.zeros(size) for name, size in zip(shapes, sizes, strict=True)}
    converted(states, step, folder / "decoder.mlpackage", shapes, **inputs)


def decisions(tokens, durations):
    token = tokens.argmax(-1)
    probability = tokens.softmax(-1).gather(-1, token[..., None])[..., 0]
    return token.int(), probability, durations.argmax(-1).int()


def compressed_forms():
    """By what the report calls each."""
    tools = ct.optimize.coreml
    return {
        "int8": tools.OpLinearQuantizerConfig(weight_threshold=1024),
        "int4 in blocks of 32": tools.OpLinearQuantizerConfig(
            dtype="int4", granularity="per_block", weight_threshold=1024
        ),
        "6-bit palettes": tools.OpPalettizerConfig("kmeans", 6, weight_threshold=1024),
    }
