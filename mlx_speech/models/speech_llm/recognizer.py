"""A speech LLM as a `Recognizer`. It has no timestamps, so each chunk is one segment."""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import mlx.core as mx

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment
from mlx_speech.decoding import search
from mlx_speech.decoding.hotwords import HotwordTrie, spelled_trie
from mlx_speech.decoding.loop import Stops
from mlx_speech.decoding.processors import Hooks
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.decoding.repetition import without_loop
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models.family import Loader
from mlx_speech.models.protocols import CutOff, Heard, Traits
from mlx_speech.models.scorers import Autoregressive
from mlx_speech.models.source import Source
from mlx_speech.text.scripts import starts_unspaced

_NO_RULES = Rules()
_USUAL_SLOTS, _LONGEST_TEXT = 768, 1024
Opening = tuple[mx.array, DecodeState]
"""The (rows, vocab) logits after the prompts, and the state to go on from."""


@dataclass
class Encoded:
    embeddings: list[mx.array]
    """Per clip: (slots, width)."""
    seconds: list[float]
    begun: DecodeState | None = None
    """Where a family has read the prompts to detect their language."""
    silence: Sequence[float] = ()
    """Per clip, from that: the probability that nothing is said."""


class SpeechLlm(abc.ABC):
    """A family brings its encoder and projector, its prompt, and a parser for its reply."""

    token_limit = 448  # Speech that needs more is heard again in halves.
    upstream_token_limit = token_limit

    def __init__(
        self,
        decoder: RotaryDecoder,
        stops: tuple[int, ...],
        *,
        name: str,
        languages: tuple[str, ...],
        refusals: Mapping[str, str],
        window_seconds: float = 30.0,
    ) -> None:
        self.decoder, self.stops, self.stepper = decoder, stops, Stepper(decoder)
        self._after_head = functools.lru_cache(2)(self._read_head)
        self._trie = functools.lru_cache(4)(
            lambda hotwords: spelled_trie(hotwords, self.spell, decoder.config.vocab_size)
        )
        layers, heads, head_dim = decoder.cache_shape
        self.traits = Traits(
            name=name,
            languages=languages,
            window_seconds=window_seconds,
            # Twice the keys and values: rows are copied when others leave the batch.
            bytes_per_chunk=4 * _USUAL_SLOTS * layers * heads * head_dim * decoder.dtype.size,
            times_words=False,
            refusals={"task": "it only transcribes. Use Whisper", **refusals},
        )

    @abc.abstractmethod
    def embeddings(self, clip: Samples) -> mx.array:
        """(slots, width), from the encoder and the projector."""

    @abc.abstractmethod
    def head(self, prompt: str | None) -> list[int]:
        """The tokens before the audio."""

    @abc.abstractmethod
    def tail(self, language: str | None) -> list[int]:
        """The tokens after it."""

    @abc.abstractmethod
    def text(self, tokens: Sequence[int], *, as_upstream: bool) -> str:
        """What a reply says was said."""

    @abc.abstractmethod
    def spell(self, text: str) -> list[int]:
        """Users' text, with no control token."""

    @abc.abstractmethod
    def piece(self, token: int) -> bytes:
        """Its text, which may be part of a character. Empty for a control token."""

    @functools.cached_property
    def scorer(self) -> Autoregressive:
        def features(heard: Heard) -> mx.array:
            return heard.encoded.embeddings[heard.row]

        def prefill(heard: Heard, tokens: list[int]) -> tuple[mx.array, DecodeState]:
            row = mx.concatenate([features(heard), self.decoder.embed(mx.array(tokens))])
            hidden, state = self.stepper.prefill(
                [row], after=self._after_head(heard.options.prompt)
            )
            return hidden[:, -len(tokens) :], state

        size, languages = self.decoder.config.vocab_size, self.traits.languages
        return Autoregressive(
            Tokenizer(
                size, self.spell, self.piece, self.stops, self.tail, languages, self.head(None)
            ),
            self.stepper,
            features,
            prefill,
            lambda heard: self.tail(heard.language),
            longest=_LONGEST_TEXT,
            opens_with_space=False,
        )

    def biased(self, options: Options) -> tuple[Rules, HotwordTrie | None]:
        return _NO_RULES, self._trie(options.boosted) if options.boosted else None

    def check(self, options: Options) -> None:
        if len(options.temperature) > 1:
            raise OptionError(f"{self.traits.name} has no temperature fallback. Give one value.")
        searches = self.biased(options)[1] is not None
        if searches and options.samples_first:
            raise OptionError("A boost works inside the beam search. Leave temperature at 0.")
        if options.beams(for_hotwords=searches) == 1:
            options.refuse_search_options()
        search.check_sampling(options, options.temperature)

    def encode(self, clips: Sequence[Samples]) -> Encoded:
        embeddings = []
        for clip in clips:
            embeddings.append(self.embeddings(clip))
            mx.async_eval(embeddings[-1])
        return Encoded(embeddings, [len(clip) / SAMPLE_RATE for clip in clips])

    def opening(self, encoded: Encoded, prompt: str | None, tails: Sequence[list[int]]) -> Opening:
        pairs = zip(encoded.embeddings, tails, strict=True)
        rows = [
            mx.concatenate([audio, self.decoder.embed(mx.array(tail))]) for audio, tail in pairs
        ]
        hidden, state = self.stepper.prefill(rows, after=self._after_head(prompt))
        return self.stepper.logits(hidden[:, -1]), state

    def decode(
        self,
        encoded: Encoded,
        languages: Sequence[str | None],
        options: Options,
        lm: TextScorer | None,
    ) -> list[list[Segment]]:
        # Upstream detects the language as it writes, unless the caller gave one.
        held = [options.language] * len(languages) if options.single_pass else languages
        logits, state = self.opening(encoded, options.prompt, list(map(self.tail, held)))
        text_of: Callable[..., str] = functools.partial(self.text, as_upstream=options.single_pass)
        usual = self.upstream_token_limit if options.single_pass else self.token_limit
        stops = Stops(self.stops, [options.max_tokens or usual] * len(languages))
        rules, trie = self.biased(options)
        hooks, lasts = (
            Hooks.of(options, self.scorer.tokenizer),
            [self.tail(each)[-1] for each in held],
        )
        temperature = max(options.temperature, default=0.0)
        plan = search.Plan(options, temperature, text_of, lm, trie, None, hooks, lasts)
        results: list[list[Segment]] = []
        for row, choice in enumerate(
            search.transcribe(self.stepper, state, logits, rules, stops, plan)
        ):
            best = choice.best
            tokens = best.tokens if options.single_pass else without_loop(best.tokens)
            text = text_of(tokens)
            segment = Segment(
                start=0.0,
                end=encoded.seconds[row],
                text=text if starts_unspaced(text) else " " + text,
                tokens=tokens,
                token_logprobs=tuple(best.trail[: len(tokens)]),
                alternatives=choice.alternatives,
                language=languages[row],
                temperature=plan.temperature,
                avg_logprob=best.logprob / (len(best.tokens) + 1),
                no_speech_prob=encoded.silence[row] if encoded.silence else 0.0,
            )
            # Held to a language, it may write what it would have called no speech.
            silent = segment.no_speech_prob > 0.5 and not options.single_pass
            own = [segment] if tokens and not silent else []
            results.append(own if best.ended else CutOff(own))
        return results

    def _read_head(self, prompt: str | None) -> DecodeState:
        _, state = self.stepper.prefill([self.decoder.embed(mx.array(self.head(prompt)))])
        kept = slice(state.used_slots)
        cache = [
            (mx.contiguous(k[:, :, kept]), mx.contiguous(v[:, :, kept])) for k, v in state.cache
        ]
        state = replace(state, cache=cache, visible=state.visible[..., kept])
        mx.eval(state.cache, state.visible, state.positions)
        return state


def decoder_of(load: Loader[SpeechLlm]) -> Loader[RotaryDecoder]:
    def decoder(source: Source, precision: Precision) -> RotaryDecoder:
        model = load(source, precision.or_default())
        return model.decoder.with_rope_base(source.overrides.rope_theta)

    return decoder
