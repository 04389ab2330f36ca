"""Whisper as a `Recognizer`: prompts, language detection, temperature fallback and segments."""

import functools
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.chunks import SHORT_CLIP_SECONDS
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment, Word
from mlx_speech.decoding import search
from mlx_speech.decoding.confidence import calibrated
from mlx_speech.decoding.hotwords import spelled_trie
from mlx_speech.decoding.loop import Stops, read
from mlx_speech.decoding.processors import Hooks
from mlx_speech.decoding.ranking import Choice, TextScorer
from mlx_speech.decoding.repetition import is_repetitive, without_loop
from mlx_speech.decoding.stepper import Stepper
from mlx_speech.decoding.timestamps import TimestampRules
from mlx_speech.layers.cache import Memory
from mlx_speech.models.protocols import CutOff, Traits
from mlx_speech.models.source import Source
from mlx_speech.models.whisper import alignment
from mlx_speech.models.whisper.encoding import Encoded, Encoder, joined
from mlx_speech.models.whisper.grouping import Groups, groups_for
from mlx_speech.models.whisper.languages import Languages, no_speech
from mlx_speech.models.whisper.network import load_network
from mlx_speech.models.whisper.scorer import scorer_for
from mlx_speech.models.whisper.vocabulary import SECONDS_PER_FRAME, Vocabulary
from mlx_speech.text.scripts import uses_spaces
from mlx_speech.text.words import group_tokens

logger = logging.getLogger(__name__)

_TURBO = (51866, 4)  # Vocabulary and decoder layers.
_DISTILLED = (51866, 2)
_TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_POOR_LOGPROB, _GUESSING_LOGPROB = -1.0, -0.6
_TOKENS_OF_A_WORD = 6
_LIKELY_SILENCE = 0.6
_USUAL_WINDOW_SECONDS, _GUESS_SECONDS = 30.0, 8.0
_SHORTEST_ENDING_SECONDS = 1.0
_ATTENTION_LEAD_FRAMES = 2  # Its attention reaches a word before a forced aligner or Parakeet does.
_LENT_LEAD_FRAMES = 4  # Base, which lends its times, is earlier than tiny.


@dataclass(frozen=True)
class _Attempt:
    choice: Choice
    temperature: float
    no_speech_prob: float
    looped: bool

    @property
    def avg_logprob(self) -> float:
        return self.choice.best.logprob / (len(self.choice.best.tokens) + 1)

    @property
    def merit(self) -> float:
        """With the hotwords' bonus: a name that was asked for is no sign of a poor reading."""
        return self.choice.best.score() / (len(self.choice.best.tokens) + 1)

    @property
    def needs_retry(self) -> bool:
        if self.merit < _POOR_LOGPROB:
            return self.no_speech_prob <= _LIKELY_SILENCE
        return self.looped


class WhisperRecognizer:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = checkpoint = source.checkpoint
        self.network = load_network(checkpoint, precision.or_default(mx.float16))
        config = self.network.config
        self.vocabulary = vocabulary = Vocabulary.load(checkpoint, config.vocab_size)
        self.encoder = Encoder(self.network)
        self._languages = Languages(self.network.decoder, vocabulary)
        self._fingerprint = f"{source.fingerprint()}{precision}"
        self._stepper = Stepper(self.network.decoder)
        self.rules = TimestampRules(
            vocabulary.size,
            vocabulary.end_of_text,
            vocabulary.first_timestamp,
            vocabulary.suppressed(),
        )
        self._hotwords = functools.lru_cache(4)(
            lambda words: spelled_trie(
                words, vocabulary.tokenizer.encode, vocabulary.size, opening=False
            )
        )
        self.scorer = scorer_for(self._stepper, vocabulary, self.rules, config.max_target_positions)
        refusals, shape = {}, (config.vocab_size, config.decoder_layers)
        self._warn_of_translation = shape == _TURBO
        if not vocabulary.multilingual or shape == _DISTILLED:
            refusals["task"] = "it was trained on English alone. Use large-v3 or small"
        per_slot = 2 * config.decoder_layers * config.d_model * self._dtype.size
        self.traits = Traits(
            name=checkpoint.name,
            languages=self._languages.codes,
            # With a cut-down decoder, its probability of silence is near 0 whatever it hears.
            least_odds=None if shape in (_TURBO, _DISTILLED) else 1.0,
            window_seconds=config.max_source_positions * SECONDS_PER_FRAME,
            # Twice the keys and values: rows are copied when others leave the batch.
            bytes_per_chunk=2 * per_slot * (config.max_source_positions + 256),
            refusals=refusals,
        )

    @property
    def _dtype(self) -> mx.Dtype:
        return self.network.encoder.conv1.weight.dtype

    def save(self, folder: Path) -> None:
        write_converted(folder, self._checkpoint, weights.parameters(self.network))

    def check(self, options: Options) -> None:
        if options.boosted and options.samples_first:
            raise OptionError("A boost works inside the beam search. Leave temperature at 0.")
        search.check_sampling(options, self._temperatures(replace(options, again=True)))
        if options.task == "translate" and self._warn_of_translation:
            self._warn_of_translation = False
            logger.warning(
                "Whisper turbo was not trained to translate, and often answers in the spoken "
                "language. Use the model large-v3 or small."
            )

    def encode(self, clips: Sequence[Samples]) -> Encoded:
        return joined([self.encoder(clip) for clip in clips])

    def encode_quickly(self, clips: Sequence[Samples]) -> Encoded:
        return self._folded(clips) if self._groups and self._groups.sound else self.encode(clips)

    def deserves_exactness(self, segments: Sequence[Segment]) -> bool:
        if not (self._groups and self._groups.sound):
            return False
        # A lone word is unsure only of its times, and a noise is left to the detector.
        return sum(len(each.tokens) for each in segments) > _TOKENS_OF_A_WORD and all(
            each.avg_logprob < _GUESSING_LOGPROB and each.no_speech_prob <= _LIKELY_SILENCE
            for each in segments
        )

    def join(self, parts: Sequence[Encoded]) -> Encoded:
        return joined(parts)

    def _folded(self, clips: Sequence[Samples]) -> Encoded:
        leaders = self._groups.leaders if self._groups else None
        return joined([self.encoder(clip, leaders) for clip in clips])

    @functools.cached_property
    def _groups(self) -> Groups | None:
        if self.traits.window_seconds != _USUAL_WINDOW_SECONDS:
            return None
        return groups_for(self.traits.name, self._fingerprint, self.encoder, self.own_reading)

    def own_reading(self, encoded: Encoded) -> list[int]:
        """The start tokens and the first tokens that the model writes for one clip of English."""
        (segments,) = self.decode(encoded, ["en"], Options(single_pass=True, max_tokens=32), None)
        return self.vocabulary.start("en", "transcribe") + [t for s in segments for t in s.tokens]

    def guess_language(self, clips: Sequence[Samples]) -> list[dict[str, float]]:
        size = round(_GUESS_SECONDS * SAMPLE_RATE)
        middles = [clip[max(0, len(clip) - size) // 2 :][:size] for clip in clips]
        return self.detect_language(self._folded(middles))

    def detect_language(self, encoded: Encoded) -> list[dict[str, float]]:
        return self._languages.of_clips(encoded.memory)

    def languages_between(
        self, encoded: Encoded, edges: Sequence[Sequence[float]]
    ) -> list[list[dict[str, float]]]:
        return self._languages.between(encoded.memory, edges)

    def decode(
        self,
        encoded: Encoded,
        languages: Sequence[str | None],
        options: Options,
        lm: TextScorer | None,
    ) -> list[list[Segment]]:
        starts = [self.vocabulary.start(language, options.task) for language in languages]
        attempts: list[list[_Attempt]] = [[] for _ in starts]
        rows = list(range(len(starts)))
        for round_, temperature in enumerate(self._temperatures(options)):
            left = encoded.rows(rows)
            seeded = replace(options, seed=options.seed ^ round_)
            tried = self._attempt(left, [starts[row] for row in rows], temperature, seeded, lm)
            for row, attempt in zip(rows, tried, strict=True):
                attempts[row].append(attempt)
            if not (rows := [row for row in rows if attempts[row][-1].needs_retry]):
                break

        results = []
        for row, tried in enumerate(attempts):
            best = max(tried, key=lambda a: (not a.needs_retry, not a.looped, a.merit))
            segments = self._segments(best, encoded.seconds[row], languages[row], options)
            if options.word_timestamps:
                memory = encoded.rows([row]).memory
                lead = 0 if options.single_pass else _ATTENTION_LEAD_FRAMES
                segments = self._with_words(
                    segments,
                    memory,
                    starts[row],
                    encoded.seconds[row],
                    lead,
                    not options.single_pass,
                )
            results.append(segments if best.choice.best.ended else CutOff(segments))
        return results

    def time_words(
        self, clip: Samples, segments: Sequence[Segment], language: str | None
    ) -> list[Segment]:
        encoded, vocabulary = self.encode_quickly([clip]), self.vocabulary
        if language not in self.traits.languages:
            (heard,) = self.detect_language(encoded)
            language = max(heard, key=heard.__getitem__)
        spelled = [
            replace(
                each,
                tokens=tuple(vocabulary.tokenizer.encode(each.text)),
                language=each.language or language,
            )
            for each in segments
        ]
        start = vocabulary.start(language, "transcribe")
        timed = self._with_words(
            spelled, encoded.memory, start, encoded.seconds[0], _LENT_LEAD_FRAMES, False
        )
        return [replace(own, words=each.words) for own, each in zip(segments, timed, strict=True)]

    @staticmethod
    def _temperatures(options: Options) -> tuple[float, ...]:
        ladder = options.temperature or (_TEMPERATURES if options.again else _TEMPERATURES[:1])
        return ladder[:1] if options.single_pass or options.sampler else ladder

    def _attempt(
        self,
        encoded: Encoded,
        starts: list[list[int]],
        temperature: float,
        options: Options,
        lm: TextScorer | None,
    ) -> list[_Attempt]:
        vocabulary, context = self.vocabulary, self.network.config.max_target_positions
        previous = vocabulary.previous(options.prompt, context)
        prompts = self.network.decoder.embed(mx.array([previous + start for start in starts]))
        hidden, state = self._stepper.prefill(list(prompts), encoded.take_memory())
        opening = self._stepper.logits(hidden[:, [len(previous), hidden.shape[1] - 1]])
        silences, logits = no_speech(opening[:, 0], vocabulary), opening[:, 1]

        # Upstream stops at half the context, which cuts off fast speech in many scripts.
        wanted = options.max_tokens or (context // 2 if options.single_pass else context)
        stops = Stops(
            (vocabulary.end_of_text,), [min(wanted, context - hidden.shape[1])] * len(starts)
        )
        hotwords = self._hotwords(options.boosted) if options.boosted else None
        # Only the chunks of long recordings and of second readings hold sound from end to end.
        ends = [
            vocabulary.timestamp(each - _SHORTEST_ENDING_SECONDS)
            if options.again or each > SHORT_CLIP_SECONDS
            else None
            for each in encoded.seconds
        ]
        known = None if options.single_pass else self.rules.start_with_ends(ends)
        hooks, lasts = Hooks.of(options, self.scorer.tokenizer), [start[-1] for start in starts]
        plan = search.Plan(options, temperature, vocabulary.text, lm, hotwords, known, hooks, lasts)
        choices = search.transcribe(self._stepper, state, logits, self.rules, stops, plan)

        # Repetition that ends by itself may be real. The pipeline checks it against the audio.
        return [
            _Attempt(
                choice,
                temperature,
                silence,
                looped=not choice.best.ended and is_repetitive(vocabulary.text(choice.best.tokens)),
            )
            for choice, (silence,) in zip(choices, read(silences)[0], strict=True)
        ]

    def _segments(
        self, attempt: _Attempt, seconds: float, language: str | None, options: Options
    ) -> list[Segment]:
        """Split between adjacent timestamps. The segments' tokens join to the whole output."""
        vocabulary, tokens = self.vocabulary, attempt.choice.best.tokens
        if not options.single_pass:
            tokens = without_loop(tokens)
        timed = [token >= vocabulary.first_timestamp for token in tokens]
        cuts = [i for i in range(1, len(tokens) - 1) if timed[i - 1] and timed[i]]
        if options.n_best > 1:
            cuts = []  # Alternatives are readings of the whole chunk.
        segments = []
        for first, stop in itertools.pairwise([0, *cuts, len(tokens)]):
            if not (text := vocabulary.text(tokens[first:stop])).strip():
                continue
            closing = stop - 2 if timed[stop - 2] and timed[stop - 1] else stop - 1
            end = vocabulary.seconds(tokens[closing]) if timed[closing] else seconds
            segments.append(
                Segment(
                    start=min(vocabulary.seconds(tokens[first]), seconds),
                    end=min(end, seconds),
                    text=text,
                    tokens=tokens[first:stop],
                    token_logprobs=tuple(attempt.choice.best.trail[first:stop]),
                    alternatives=attempt.choice.alternatives,
                    language="en" if options.task == "translate" else language,
                    temperature=attempt.temperature,
                    avg_logprob=attempt.avg_logprob,
                    no_speech_prob=attempt.no_speech_prob,
                )
            )
        return segments

    def _with_words(
        self,
        segments: list[Segment],
        memory: Memory,
        start: list[int],
        seconds: float,
        lead: int,
        calibrate: bool,
    ) -> list[Segment]:
        vocabulary = self.vocabulary
        texts = [vocabulary.text_tokens(segment.tokens) for segment in segments]
        if not (text := list(itertools.chain(*texts))):
            return segments
        frames = max(1, int(seconds / SECONDS_PER_FRAME))
        entered, doubts = alignment.align(self.network, vocabulary, memory, start, text, frames)
        times = np.minimum(entered + lead * (entered > 0), frames) * SECONDS_PER_FRAME
        found, counts, of_words = [], [], []
        for segment, tokens in zip(segments, texts, strict=True):
            pieces = [vocabulary.tokenizer.bytes_of(token) for token in tokens]
            groups = group_tokens(pieces, spaced=uses_spaces(segment.language))
            for word, _, spoken in groups:
                probability = float(np.exp(doubts[spoken, 0]).mean())
                of_words.append(doubts[spoken].tolist())
                found.append(
                    Word(word, float(times[spoken.start]), float(times[spoken.stop]), probability)
                )
            counts.append(len(groups))
            times, doubts = times[len(tokens) :], doubts[len(tokens) :]
        if calibrate:
            found = calibrated(self.scorer.kind, found, of_words, segments[0].language)
        trimmed = iter(alignment.trim_pauses(found))
        return [
            replace(segment, words=tuple(itertools.islice(trimmed, count)))
            for segment, count in zip(segments, counts, strict=True)
        ]
