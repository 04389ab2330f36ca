"""Parakeet as a `Recognizer`: batches of like length, a search, and sentences with word times."""

import functools
import itertools
import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.chunks import Chunk
from mlx_speech.backend import device, ops
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import ALIASES
from mlx_speech.core.hotwords import Boosts, Hotlist
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment, Token, Word
from mlx_speech.decoding import ranking, scoring
from mlx_speech.decoding.confidence import calibrated
from mlx_speech.decoding.hotwords import HotwordTrie
from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.decoding.processors import Hooks
from mlx_speech.decoding.ranking import Choice, TextScorer
from mlx_speech.decoding.rules import ban
from mlx_speech.decoding.transducer import GreedySearch
from mlx_speech.decoding.transducer_beam import BeamSearch
from mlx_speech.models.parakeet import framing
from mlx_speech.models.parakeet.encoder import Features
from mlx_speech.models.parakeet.network import ParakeetTransducer, load_network
from mlx_speech.models.parakeet.steering import Steering
from mlx_speech.models.parakeet.vocabulary import Vocabulary
from mlx_speech.models.protocols import Excerpt, Traits
from mlx_speech.models.scorers import Transducing
from mlx_speech.models.source import Source
from mlx_speech.text.identify import language_of
from mlx_speech.text.scripts import script_of, scripts_in
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import group_tokens

logger = logging.getLogger(__name__)

_FRAME_BUCKET = 8
_LEAST_FILL = 0.95
_BLANK_PENALTY = 0.5  # For a voice that twice got no text. Anywhere else it adds errors.
_KEPT_SECONDS = 5, 30 + 2 * framing.CONTEXT_SECONDS  # The long table costs as much as a sentence.
_HOTWORD_BOOST, _STEERED_BEAM = 1.5, 4
_ENGLISH_VOCABULARY_SIZE = 1024
_SEGMENT_PAUSE_SECONDS = 1.5

V3 = Traits(
    name=ALIASES["parakeet"],
    languages=(
        *("bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it"),
        *("lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk"),
    ),
    bytes_per_chunk=2**24,
    window_seconds=120.0,
    times_tokens=True,
    keeps_to_languages=True,
    least_odds=7.0,
    refusals={
        "task": "it only transcribes. Use Whisper",
        "prompt": "it takes no prompt. Give hotwords instead",
        **dict.fromkeys(("patience", "max_tokens"), "its search ends with the audio. Leave it out"),
        **dict.fromkeys(("temperature", "top_k", "top_p"), "it does not sample. Use Whisper"),
    },
)


@dataclass(frozen=True)
class Encoded:
    frames: mx.array
    """(rows, time, joint width), valid up to `lengths`."""
    lengths: list[int]


class ParakeetRecognizer:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = checkpoint = source.checkpoint
        # Other checkpoints' activations have not been measured, and could overflow float16.
        narrow = checkpoint.name == ALIASES["parakeet"] and device.emulates_bfloat16()
        half = mx.float16 if narrow else mx.bfloat16
        self.network = load_network(checkpoint, precision.or_default(half))
        self._config = config = self.network.config
        self.vocabulary = Vocabulary(checkpoint, config.blank)
        self.features = Features(config)
        self._transducer = ParakeetTransducer(self.network)
        self._keys: dict[float, list[mx.array]] = {}
        self._greedy = GreedySearch(self._transducer)
        self._beam = BeamSearch(self._transducer)
        self._hotwords = functools.lru_cache(4)(functools.partial(_hotword_trie, self.vocabulary))
        self._warn_of = functools.lru_cache(4)(_warn_of_other_scripts)
        self._bans = functools.cache(functools.partial(_other_scripts, self.vocabulary))
        languages = ("en",) if config.blank == _ENGLISH_VOCABULARY_SIZE else V3.languages
        self.traits = replace(V3, name=checkpoint.name, languages=languages)
        self._steering = Steering(self.vocabulary, languages)
        self._frame_seconds = config.hop * config.subsampling / SAMPLE_RATE
        tokenizer = self.vocabulary.tokenizer(languages)
        self.scorer = Transducing(tokenizer, self._transducer, self._frame_seconds)

    def save(self, folder: Path) -> None:
        write_converted(folder, self._checkpoint, weights.parameters(self.network))

    def check(self, options: Options) -> None:
        if script := script_of(options.language):
            self._warn_of(options.hotwords, script)

    def _distance_keys(self, samples: int) -> list[mx.array]:
        """Those for a sentence and for a chunk are kept. Only a single pass needs more."""
        room = next((s for s in _KEPT_SECONDS if samples <= s * SAMPLE_RATE), None)
        if room is None:
            return self.network.encoder.distance_keys(self._bucket(samples))
        if room not in self._keys:
            keys = self.network.encoder.distance_keys(self._bucket(round(room * SAMPLE_RATE)))
            mx.eval(keys)
            self._keys[room] = keys
        return self._keys[room]

    def _length(self, samples: int) -> int:
        return -(-(samples // self._config.hop) // self._config.subsampling)

    def _bucket(self, samples: int) -> int:
        return ops.round_up(max(1, self._length(samples)), _FRAME_BUCKET)

    def encode(self, clips: Sequence[Samples]) -> Encoded:
        config, keys = self._config, self._distance_keys(max(map(len, clips)))

        def encode_group(group: list[int]) -> mx.array:
            frames = self._bucket(len(clips[group[0]])) * config.subsampling
            features = mx.stack([self.features(clips[i], frames) for i in group])
            lengths = mx.array([len(clips[i]) // config.hop for i in group])
            return self.network.encoder_projector(self.network.encoder(features, lengths, keys))

        per_frame = 8 * config.inner_width  # About what a layer holds at once, with its scores.
        most = ops.bytes_per_pass() // (per_frame * self.network.encoder.dtype.size)
        groups = list(_like_lengths([self._bucket(len(clip)) for clip in clips], most))
        outputs = ops.each(encode_group, groups)
        order = mx.array(np.argsort(list(itertools.chain(*groups))), mx.int32)
        frames = _stacked(outputs)[order]
        mx.async_eval(frames)
        return Encoded(frames, [self._length(len(clip)) for clip in clips])

    def join(self, parts: Sequence[Encoded]) -> Encoded:
        lengths = [length for each in parts for length in each.lengths]
        return Encoded(_stacked([each.frames for each in parts]), lengths)

    def excerpts(self, chunk: Chunk, options: Options) -> list[Excerpt]:
        return framing.excerpts(chunk, options)

    def decode(
        self,
        encoded: Encoded,
        languages: Sequence[str | None],
        options: Options,
        lm: TextScorer | None,
    ) -> list[list[Segment]]:
        width = options.beams(for_hotwords=True)
        # Upstream takes no language, so a single pass is held only to one that the caller gave.
        held = [options.language] * len(languages) if options.single_pass else languages
        scripts = set(map(script_of, options.languages))
        shared = scripts.pop() if len(scripts) == 1 else None
        bans = mx.stack([self._bans(script_of(language) or shared) for language in held])
        hooks = Hooks.of(options, self.scorer.tokenizer)
        if width > 1 or options.boosted:
            hotwords = self._hotwords(options.boosted) if options.boosted else None
            searches = self._beam(encoded.frames, encoded.lengths, width, hotwords, bans, hooks)
            choices = ranking.choose(searches, self._text, options, lm)
        else:
            search = functools.partial(
                self._greedy, encoded.frames, encoded.lengths, with_entropy=options.word_timestamps
            )
            found = search(bans, hooks)
            if options.again and not all(each.tokens for each in found):
                bans = bans - _BLANK_PENALTY * (mx.arange(bans.shape[1]) == self._config.blank)
                urged = search(bans, hooks)
                found = [own if own.tokens else new for own, new in zip(found, urged, strict=True)]
            choices = list(map(Choice, found))
        pairs = zip(choices, languages, strict=True)
        results = [self._segments(choice, language, options) for choice, language in pairs]
        allowed = [options.language] if options.language else options.languages
        if not allowed or options.stands_as_searched or hooks or not self.traits.languages[1:]:
            return results
        for row, (first, _) in enumerate(choices):
            if self._steering.has_strayed(first, allowed):
                best = self._steered(first, encoded, row, allowed, bans[row])
                # The first reading's confidence still tells the guard whether anyone spoke.
                sure = max(each.avg_logprob for each in results[row])
                segments = self._segments(Choice(best), languages[row], options)
                results[row] = [replace(each, avg_logprob=sure) for each in segments]
        return results

    def _steered(
        self, first: Hypothesis, encoded: Encoded, row: int, allowed: Sequence[str], bans: mx.array
    ) -> Hypothesis:
        frames, length = encoded.frames[row], encoded.lengths[row]

        def search(priors: mx.array) -> list[Hypothesis]:
            copies = mx.broadcast_to(frames, (len(priors), *frames.shape))
            found = self._beam(copies, [length] * len(priors), _STEERED_BEAM, None, priors + bans)
            return list(itertools.chain(*found))

        def score(texts: list[list[int]]) -> list[float]:
            found = scoring.over_alignments(self._transducer, frames[:length], texts)
            return [sum(each.logprobs) for each in found]

        return self._steering.steered(first, allowed, search, score)

    def time_words(
        self, clip: Samples, segments: Sequence[Segment], language: str | None
    ) -> list[Segment]:
        """Their text is forced through the model, and comes back cut into sentences."""
        tokens, encoded = (
            self.scorer.tokenizer.encode("".join(s.text for s in segments)),
            self.encode([clip]),
        )
        frames = encoded.frames[0, : max(1, encoded.lengths[0])]
        (forced,) = scoring.over_alignments(self._transducer, frames, [tokens])
        choice = Choice(Hypothesis(tuple(tokens), trail=forced.emissions))
        return self._segments(choice, language, Options())

    def _text(self, tokens: Sequence[int]) -> str:
        return "".join(self.vocabulary.texts[token] for token in tokens)

    def _timed_tokens(self, choice: Choice) -> list[Token]:
        seconds = self._frame_seconds
        tokens: list[Token] = []
        for token, (frame, duration, logprob, _) in zip(
            choice.best.tokens, choice.best.trail, strict=True
        ):
            text, start, end = (
                self.vocabulary.texts[token],
                frame * seconds,
                (frame + duration) * seconds,
            )
            if tokens and text.strip() and not any(character.isalnum() for character in text):
                start = end = tokens[-1].end  # Punctuation takes no time.
            if not tokens and not text.startswith(" "):
                text = " " + text
            tokens.append(Token(token, text, start, end, math.exp(logprob)))
        return tokens

    def _segments(self, choice: Choice, language: str | None, options: Options) -> list[Segment]:
        tokens = self._timed_tokens(choice)
        groups = group_tokens([token.text.encode() for token in tokens], spaced=True)
        words = [
            Word(
                text,
                tokens[spoken[0]].start,
                tokens[spoken[-1]].end,
                statistics.fmean(tokens[i].probability for i in spoken),
            )
            for text, _, spoken in groups
        ]
        if not words:
            return []
        if options.word_timestamps and not options.single_pass:
            doubts = [[choice.best.trail[i][2:] for i in spoken] for _, _, spoken in groups]
            written = language or language_of("".join(word.word for word in words))
            words = calibrated(self.scorer.kind, words, doubts, written)
        # Alternatives are readings of the whole chunk.
        cuts = [] if options.n_best > 1 else _sentence_starts(words)
        segments = []
        for first, stop in itertools.pairwise([0, *cuts, len(words)]):
            own = tokens[groups[first][1].start : groups[stop - 1][1].stop]
            segment = Segment(
                start=words[first].start,
                end=words[stop - 1].end,
                text="".join(word.word for word in words[first:stop]),
                tokens=tuple(token.id for token in own),
                token_logprobs=(logprobs := tuple(math.log(t.probability + 1e-30) for t in own)),
                words=tuple(words[first:stop]),  # Always, since context is cut off between them.
                timed_tokens=tuple(own),
                alternatives=choice.alternatives,
                language=language,
                avg_logprob=statistics.fmean(logprobs),
            )
            segments.append(segment)
        return segments


def _stacked(parts: Sequence[mx.array]) -> mx.array:
    """Arrays of (rows, time, width) as one. The search is traced for each length."""
    longest = ops.round_up(max(x.shape[1] for x in parts), 64)
    return mx.concatenate([mx.pad(x, [(0, 0), (0, longest - x.shape[1]), (0, 0)]) for x in parts])


def _sentence_starts(words: list[Word]) -> list[int]:
    return [
        index
        for index, (before, after) in enumerate(itertools.pairwise(words), 1)
        if ends_sentence(before.word) or after.start - before.end >= _SEGMENT_PAUSE_SECONDS
    ]


def _like_lengths(lengths: list[int], most_frames: int) -> Iterator[list[int]]:
    """Groups of indices, longest first, that pad no row by both a twentieth and a bucket."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        longest = lengths[group[0]] if group else 0
        short = lengths[index] < min(_LEAST_FILL * longest, longest - _FRAME_BUCKET)
        if group and (short or longest * (len(group) + 1) > most_frames):
            yield group
            group = []
        group.append(index)
    yield group


def _other_scripts(vocabulary: Vocabulary, script: str | None) -> mx.array:
    """(tokens + 1,) minus infinity for each token with a letter of another script."""
    texts = enumerate(vocabulary.texts if script else ())
    return ban((i for i, text in texts if scripts_in(text) - {script}), len(vocabulary.texts) + 1)


def _warn_of_other_scripts(hotwords: Hotlist, script: str) -> None:
    if odd := [phrase for phrase, _ in hotwords.wanted if scripts_in(phrase) - {script}]:
        more = f" and {len(odd) - 1} more" * (len(odd) > 1)
        logger.warning(
            "The hotword %r%s: not in the given language's script, so ignored.", odd[0], more
        )


def _hotword_trie(vocabulary: Vocabulary, hotwords: Boosts) -> HotwordTrie:
    phrases = []
    for phrase, boost in hotwords:
        if tokens := vocabulary.encode(phrase):
            phrases.append((tokens, _HOTWORD_BOOST if boost is None else boost))
        else:
            logger.warning("Parakeet cannot write the hotword %r, so it is ignored.", phrase)
    return HotwordTrie(phrases, len(vocabulary.texts))
