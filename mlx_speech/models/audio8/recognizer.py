"""Audio8 as a `Recognizer`. It has no timestamps, so each chunk is one segment."""

import functools
from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.mel import LogMel
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment
from mlx_speech.decoding import search
from mlx_speech.decoding.loop import Stops
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.decoding.repetition import without_loop
from mlx_speech.decoding.stepper import Stepper
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models.audio8.assembly import Assembly
from mlx_speech.models.audio8.rules import START_BOOST, Audio8Rules, clean_up, spellings
from mlx_speech.models.protocols import Traits
from mlx_speech.models.source import Source
from mlx_speech.text.scripts import starts_unspaced

VENDOR_TOKEN_LIMIT = 128
_TOKEN_LIMIT = 384  # 30 s of fast speech can pass the vendor's limit.

Encoded = list[tuple[mx.array, float]]
"""Per clip: its audio embeddings, and its length in seconds."""


class Audio8Recognizer:
    def __init__(self, source: Source, precision: Precision) -> None:
        checkpoint, bundle = source.checkpoint, source.bundle
        self.assembly = assembly = Assembly(source, precision.or_default(mx.bfloat16))
        self.mel = LogMel(assembly.window, assembly.filters, assembly.hop)
        self.stepper = Stepper(assembly.decoder)
        self.rules = functools.lru_cache(4)(functools.partial(_rules, assembly))
        layers, heads, head_dim = assembly.decoder.cache_shape
        self.traits = Traits(
            name=str(bundle.folder) if bundle else checkpoint.name,
            languages=("en", "zh", "yue", "fr", "de", "ja", "ko"),
            bytes_per_chunk=4 * 1024 * layers * heads * head_dim * assembly.decoder.dtype.size,
            refusals={
                "word_timestamps": "it predicts no times. Use Whisper or Parakeet",
                "task": "it only transcribes. Use Whisper",
                "prompt": "its prompt is fixed. Give hotwords instead",
            },
        )

    def save(self, folder: Path) -> None:
        self.assembly.save(folder)

    def check(self, options: Options) -> None:
        if len(options.temperature) > 1:
            raise OptionError("Audio8 has no temperature fallback. Give one temperature.")
        if options.beams(for_hotwords=False) == 1:  # Its hotwords need no search.
            options.refuse_search_options()
        search.check_sampling(options, options.temperature)

    def encode(self, clips: Sequence[Samples]) -> Encoded:
        encoded = []
        for clip in clips:
            # Reflecting the ends takes more than half a window of samples.
            shortfall = max(0, len(self.assembly.window) // 2 + 1 - len(clip))
            embeddings = self.assembly.audio(self.mel(np.pad(clip, (0, shortfall))))
            mx.async_eval(embeddings)
            encoded.append((embeddings, len(clip) / SAMPLE_RATE))
        return encoded

    def prompt(self, audio: mx.array) -> mx.array:
        """(slots, width) audio embeddings, set between those of the prompt's tokens."""
        (before, after), embed = self.assembly.ids.around_audio, self.assembly.decoder.embed
        return mx.concatenate([embed(mx.array(before)), audio, embed(mx.array(after))])

    def decode(
        self,
        encoded: Encoded,
        languages: Sequence[str | None],
        options: Options,
        lm: TextScorer | None,
    ) -> list[list[Segment]]:
        def text_of(tokens: Sequence[int]) -> str:
            return clean_up(self.assembly.decode(tokens), as_vendor=options.single_pass)

        hidden, state = self.stepper.prefill([self.prompt(audio) for audio, _ in encoded])
        limit = options.max_tokens or (VENDOR_TOKEN_LIMIT if options.single_pass else _TOKEN_LIMIT)
        temperature = max(options.temperature, default=0.0)
        choices = search.transcribe(
            self.stepper,
            state,
            self.stepper.logits(hidden[:, -1]),
            self.rules(options.hotwords),
            Stops(self.assembly.ids.stops, [limit] * len(encoded)),
            search.Plan(options, temperature, text_of, lm),
        )
        results = []
        for (best, alternatives), (_, seconds), language in zip(
            choices, encoded, languages, strict=True
        ):
            tokens = best.tokens if options.single_pass else without_loop(best.tokens)
            text = text_of(tokens)
            segment = Segment(
                start=0.0,
                end=seconds,
                text=text if starts_unspaced(text) else " " + text,
                tokens=tokens,
                alternatives=alternatives,
                language=language,
                temperature=temperature,
                avg_logprob=best.logprob / (len(best.tokens) + 1),
            )
            results.append([segment] if tokens else [])
        return results


def load_audio8_decoder(source: Source, precision: Precision) -> RotaryDecoder:
    decoder = Assembly(source, precision.or_default()).decoder
    return decoder.with_rope_base(source.overrides.rope_theta)


def _rules(assembly: Assembly, hotwords: tuple[tuple[str, float | None], ...]) -> Audio8Rules:
    phrases = [
        (assembly.tokenizer.encode(spelling), START_BOOST if boost is None else boost)
        for phrase, boost in hotwords
        for spelling in spellings(phrase)
    ]
    return Audio8Rules(
        assembly.decoder.config.vocab_size, assembly.ids.extra_block_token_ids, phrases
    )
