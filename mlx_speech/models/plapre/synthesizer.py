"""Plapre's three stages: sentences to codec indices, indices to mel, and mel to samples."""

import functools
import json
import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import FORMAT_VERSION, Checkpoint, read_json
from mlx_speech.assets.converted import write_converted, write_tensors
from mlx_speech.assets.tokenizer import TextTokenizer
from mlx_speech.audio import Samples
from mlx_speech.audio.speech import Speech
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.languages import language_code
from mlx_speech.core.speaking import WORD_MARKUP, Delivery
from mlx_speech.decoding.loop import Stops, generate
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.decoding.stepper import Stepper
from mlx_speech.layers.speaker import speaker_dim
from mlx_speech.layers.step import DEFAULT_CONTEXT
from mlx_speech.models.plapre import hift
from mlx_speech.models.plapre import text as danish
from mlx_speech.models.plapre.decoder import load_decoder
from mlx_speech.models.plapre.kanade import load_kanade
from mlx_speech.models.plapre.voices import DEFAULTS, OPTIONS, is_name, named_voice, voice_vector
from mlx_speech.models.protocols import VoiceTraits
from mlx_speech.models.source import Source
from mlx_speech.text.identify import is_plainly_english

logger = logging.getLogger(__name__)

_HUB_CODEC, _HUB_VOCODER = "frothywater/kanade-25hz-clean", "FunAudioLLM/CosyVoice2-0.5B"
_TOKEN_LIMIT = 500
_LONGEST_SILENT_RUN = 10
# Danish is read at about 14 characters a second, which is 1.8 tokens each.
_TOKENS_PER_CHARACTER = 2.5
_SLOWEST_TOKENS_PER_CHARACTER = 5
_NO_RULES = Rules()


class Utterance(NamedTuple):
    indices: tuple[int, ...]
    cut_off: bool


class Plapre:
    def __init__(self, source: Source, precision: Precision) -> None:
        files = source.checkpoint
        if source.lifted:
            decoder, self._context = source.lifted
        else:
            decoder = load_decoder(source, precision)
            self._context = min(DEFAULT_CONTEXT, decoder.config.trained_context)
        self.decoder = decoder
        codec = _part(files, source.overrides.codec, "codec", _HUB_CODEC)
        vocoder = _part(files, source.overrides.vocoder, "vocoder", _HUB_VOCODER)
        self._files, self._codec_files, self._vocoder_files = files, codec, vocoder
        self._stepper = Stepper(decoder)
        self.tokenizer = TextTokenizer(files.require("tokenizer.json"))
        self.codec = load_kanade(codec, precision.or_default(mx.bfloat16))
        self.sample_rate: int = self.codec.sample_rate
        self.traits = VoiceTraits(name=files.name, sample_rate=self.sample_rate, options=OPTIONS)
        self.vocoder = hift.load_hift(vocoder, self.sample_rate)

        self._text_id, self._audio_id = self._id("<text>"), self._id("<audio>")
        ends = (self._id("<eos>"), self.tokenizer.id_of("</audio>"))
        self._stop_ids = tuple(token for token in ends if token is not None)
        codes = sum(n.startswith("<audio_") and n[7:-1].isdigit() for n in self.tokenizer.added)
        self._audio_ids = range(self._id("<audio_0>"), self._id("<audio_0>") + codes)
        if (codes, speaker_dim(decoder)) != (
            math.prod(self.codec.levels),
            self.codec.voice_dim,
        ):
            raise ModelError(
                f"{files.name} and the codec {codec.name} differ in their number of codes or the "
                "size of a voice. Give the codec that the model was trained with."
            )

    def _id(self, token: str) -> int:
        if (found := self.tokenizer.id_of(token)) is None:
            raise ModelError(
                f"The tokenizer of {self.traits.name} has no {token}. Use a Plapre model."
            )
        return found

    @functools.cached_property
    def named_voices(self) -> dict[str, Any]:
        # Nano shares Pico's voices and has no copy of them.
        path = self._files.find("speakers.json") or Checkpoint("plapre").require("speakers.json")
        return read_json(path)

    @property
    def voices(self) -> tuple[str, ...]:
        return tuple(self.named_voices)

    def preload(self) -> None:
        self.voice(Delivery(seed=0), "")

    def voice(self, delivery: Delivery, text: str) -> mx.array:
        if delivery.language and language_code(delivery.language) != "da":
            raise OptionError("Plapre speaks only Danish. Leave out the language, or use Kokoro.")
        if not delivery.language and is_plainly_english(text):
            logger.warning("Plapre speaks only Danish. For English, use Kokoro: --model kokoro.")
        voice: Any = delivery.voice
        if is_name(voice):
            voice = named_voice(voice, self.named_voices)
        return voice_vector(voice, self.codec.voice_dim)

    def sentences(self, text: str, voice: mx.array, *, opening: bool) -> list[str]:
        """Normalised sentences, each short enough to be said within the context."""
        sentences = danish.sentences(WORD_MARKUP.sub(r"\1", text))
        tokenizer = self.tokenizer
        lost = {c for c in set("".join(sentences)) if tokenizer.decode(tokenizer.encode(c)) != c}
        if lost:
            listing = " ".join(c if c.isprintable() else ascii(c) for c in sorted(lost))
            logger.warning(
                "The model cannot read these characters, so they are left out: %s", listing
            )
        blanks = {ord(c): "" if c.isalpha() else " " for c in lost}
        readable = (" ".join(sentence.translate(blanks).split()) for sentence in sentences)
        return [part for sentence in readable for part in self._fitted(sentence)]

    def _fitted(self, sentence: str) -> Iterator[str]:
        needed = _TOKENS_PER_CHARACTER * len(sentence)
        if len(sentence) > 1 and (needed > _TOKEN_LIMIT or needed > self._room(sentence)):
            for half in danish.halves(sentence):
                yield from self._fitted(half)
        elif any(character.isalnum() for character in sentence):
            yield sentence

    def _shorter(self, sentence: str) -> tuple[str, ...]:
        """Halves of a sentence that ran out of room; none if it had plenty, and looped instead."""
        room = min(_TOKEN_LIMIT, self._room(sentence))
        crowded = " " in sentence and _SLOWEST_TOKENS_PER_CHARACTER * len(sentence) > room
        return danish.halves(sentence) if crowded else ()

    def prompt_ids(self, sentence: str) -> list[int]:
        return [self._text_id, *self.tokenizer.encode(sentence), self._audio_id]

    def _room(self, sentence: str) -> int:
        """Positions left after the speaker and the prompt, as the Core ML port counts them."""
        return self._context - 2 - len(self.prompt_ids(sentence))

    def synthesize(
        self, batch: Sequence[tuple[str, int]], voice: mx.array, delivery: Delivery
    ) -> Iterator[list[Speech]]:
        """A sentence that runs out of room is said again in halves."""
        chosen = DEFAULTS | {name: getattr(delivery, name) for name in delivery.changed()}
        sampling = Sampling(chosen["temperature"], chosen["top_k"], chosen["top_p"])
        sentences, seeds = [each for each, _ in batch], [seed for _, seed in batch]
        said = self.utter(sentences, voice, sampling, seeds, delivery.max_tokens)
        for (sentence, seed), (indices, cut_off) in zip(batch, said, strict=True):
            if cut_off and not delivery.max_tokens and (halves := self._shorter(sentence)):
                again = [(half, seed + i) for i, half in enumerate(halves, 1)]
                yield [each for own in self.synthesize(again, voice, delivery) for each in own]
                continue
            if cut_off:
                logger.warning("%r reached the token limit and may be cut short.", sentence)
            samples = self.render(indices, voice, chosen["noise_scale"], seed)
            yield [Speech(samples, self.sample_rate, indices, sentence)]

    def utter(
        self,
        sentences: Sequence[str],
        voice: mx.array,
        sampling: Sampling,
        seeds: list[int],
        max_tokens: int | None,
    ) -> list[Utterance]:
        """Generate all the sentences as one batch."""
        speaker = self.decoder.speaker_proj(voice[None])
        prompts = [
            mx.concatenate([speaker, self.decoder.embed(mx.array(self.prompt_ids(sentence)))])
            for sentence in sentences
        ]
        hidden, state = self._stepper.prefill(prompts)
        limits = [max(1, min(max_tokens or _TOKEN_LIMIT, self._room(each))) for each in sentences]
        stops = Stops(self._stop_ids, limits, self._fell_silent)
        logits = self._stepper.logits(hidden[:, -1])
        return [
            Utterance(
                tuple(t - self._audio_ids.start for t in reading.tokens if t in self._audio_ids),
                cut_off=not reading.ended and not self._fell_silent(reading.tokens),
            )
            for reading in generate(self._stepper, state, logits, _NO_RULES, stops, sampling, seeds)
        ]

    def _fell_silent(self, tokens: Sequence[int]) -> bool:
        last = tokens[-_LONGEST_SILENT_RUN:]
        return len(last) == _LONGEST_SILENT_RUN and not any(t in self._audio_ids for t in last)

    def render(
        self, indices: Sequence[int], voice: mx.array, noise_scale: float, seed: int
    ) -> Samples:
        if not indices:
            return np.zeros(0, np.float32)
        mel = self.codec(mx.array(list(indices)), voice)
        shape = (len(mel) * hift.SAMPLES_PER_FRAME, self.vocoder.harmonics)
        key = mx.random.split(mx.random.key(seed))[1]
        return np.array(self.vocoder(mel, noise_scale * mx.random.normal(shape, key=key)))

    def save(self, folder: Path) -> None:
        """Write the three models and the voices as one folder."""
        codec, vocoder = folder / "codec", folder / "vocoder"
        codec.mkdir()
        vocoder.mkdir()
        (folder / "speakers.json").write_text(json.dumps(self.named_voices))
        write_converted(folder, self._files, weights.parameters(self.decoder), speaks=True)
        shutil.copyfile(self._codec_files.require("config.yaml"), codec / "config.yaml")
        version = {"mlx_speech": {"format_version": FORMAT_VERSION}}
        (codec / "config.json").write_text(json.dumps(version))
        write_tensors(codec / "model.safetensors", weights.parameters(self.codec))
        shutil.copyfile(self._vocoder_files.require("hift.pt"), vocoder / "hift.pt")


def _part(files: Checkpoint, given: StrPath | None, name: str, default: str) -> Checkpoint:
    """The codec or the vocoder: as given, else a converted folder's own, else the hub's."""
    own = files.folder and (files.folder / name).is_dir() and files.folder / name
    return Checkpoint(given or own or default)
