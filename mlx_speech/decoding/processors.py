"""A caller's own rules and sampler, and discouraged phrases. They run outside the compiled step."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import mlx.core as mx
import numpy as np

from mlx_speech.core.checks import check_range, check_sampling
from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import Options
from mlx_speech.decoding import samplers
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.text.scripts import starts_unspaced

Processor = Callable[[mx.array, mx.array], mx.array]
"""(rows, so far) tokens and (rows, vocab) logits, to new logits."""
Sampler = Callable[[mx.array], mx.array]
"""(rows, vocab) log-probabilities to (rows,) tokens."""

_LONGEST_PHRASE = 200  # In tokens.


@dataclass(frozen=True)
class Hooks:
    processors: Sequence[Processor]
    sampler: Sampler | None
    judges_endings: bool
    """Whether a text must be shown to them once more after its last token."""

    @classmethod
    def of(cls, options: Options, tokenizer: Tokenizer) -> "Hooks | None":
        unwanted = options.hotwords.unwanted
        own = [_discouraging(unwanted, tokenizer)] if unwanted else []
        processors = *own, *options.logits_processors
        return (
            cls(processors, options.sampler, bool(own)) if processors or options.sampler else None
        )

    def process(self, tokens: mx.array, logits: mx.array) -> mx.array:
        for processor in self.processors:
            # A copy, since it may write in place.
            logits = _called(
                processor, "A logits processor", logits.shape, tokens, mx.array(logits)
            )
        return logits.astype(mx.float32)

    def sample(self, logprobs: mx.array) -> mx.array:
        assert self.sampler
        tokens = _called(self.sampler, "The sampler", logprobs.shape[:1], mx.array(logprobs))
        # Metal checks no index.
        if (
            not mx.issubdtype(tokens.dtype, mx.integer)
            or not ((tokens >= 0) & (tokens < logprobs.shape[1])).all()
        ):
            raise OptionError(f"The sampler must give ids from 0 to {logprobs.shape[1] - 1}.")
        return tokens.astype(mx.int32)


def check_possible(logprob: float) -> None:
    if not logprob > -math.inf:
        raise OptionError(
            "The logits processors or the sampler left no token that the model may write. "
            "Allow its stops, and for Whisper its timestamps."
        )


def padded(rows: Sequence[Sequence[int]], first: int) -> mx.array:
    """(rows, 1 + longest), filled with `first` on the left."""
    longest = max(map(len, rows))
    return mx.array([[first] * (1 + longest - len(row)) + list(row) for row in rows], mx.int32)


def _called(function: Callable, title: str, shape: Sequence[int], *arrays: mx.array) -> mx.array:
    try:
        result = function(*arrays)
    except Exception as error:
        raise OptionError(f"{title} raised {' '.join(repr(error).split())}. Mend it.") from error
    if not isinstance(result, mx.array | np.ndarray) or tuple(result.shape) != tuple(shape):
        found = getattr(result, "shape", type(result).__name__)
        raise OptionError(f"{title} gave {found}. It must return an array of {tuple(shape)}.")
    return mx.array(result)


def make_sampler(
    temperature: float = 0.0, *, top_k: int = 0, top_p: float = 1.0, seed: int | None = None
) -> Sampler:
    """A function from (rows, vocabulary) log-probabilities or logits to (rows,) tokens."""
    check_range("temperature", temperature, 0, 10)
    check_sampling(top_k, top_p, seed)
    if not temperature and (top_k or top_p < 1):
        raise OptionError("top_k and top_p shape sampling. Set a temperature above 0.")
    random = np.random.default_rng(seed)

    def sampler(logprobs: mx.array) -> mx.array:
        if not temperature:
            return mx.argmax(logprobs, axis=-1).astype(mx.int32)
        draws = mx.array(random.random(len(logprobs), np.float32))
        return samplers.sample(
            logprobs.astype(mx.float32), draws, mx.array(temperature), top_k, top_p
        )

    return sampler


def make_timestamp_rules(tokenizer: Tokenizer) -> Processor:
    """Whisper's timestamp rules and suppressed tokens, as a logits processor."""
    if not (rules := getattr(tokenizer, "_timestamps", None)):
        raise OptionError("Only Whisper has timestamp rules. Give a Whisper's tokenizer.")
    return lambda tokens, logits: rules.apply(logits.astype(mx.float32), rules.memory_of(tokens))


@functools.lru_cache(4)
def _discouraging(phrases: tuple[tuple[str, float], ...], tokenizer: Tokenizer) -> Processor:
    """A phrase pays when its last word ends, so a longer word that begins alike pays nothing.

    Where a script has no spaces, the token that completes the phrase pays.
    """
    pieces = [tokenizer._piece(token) for token in range(tokenizer.size)]
    starts = (piece.decode(errors="replace")[:1] for piece in pieces)
    ends_a_word = np.array([not (first.isalnum() or first == "\ufffd") for first in starts])
    unspaced = [(text.encode(), boost) for text, boost in phrases if starts_unspaced(text[-1])]
    spaced = {_words(text): boost for text, boost in phrases if not starts_unspaced(text[-1])}
    lengths = set(map(len, spaced))

    @functools.cache
    def completing(rest: bytes, anywhere: bool) -> list[int]:
        return [n for n, p in enumerate(pieces) if (rest in p if anywhere else p.startswith(rest))]

    def penalties(tokens: list[int]) -> Iterator[tuple[Any, float]]:
        data = b"".join(pieces[each] for each in tokens[-_LONGEST_PHRASE:])
        if pieces[tokens[-1]] and (text := data.decode(errors="replace"))[-1].isalnum():
            tails = {_words(text)[-length:] for length in lengths}
            yield from ((ends_a_word, spaced[tail]) for tail in tails & spaced.keys())
        for phrase, boost in unspaced:
            for done in (n for n in range(len(phrase)) if data.endswith(phrase[:n])):
                yield completing(phrase[done:], not done), boost

    def processor(tokens: mx.array, logits: mx.array) -> mx.array:
        rows = enumerate(cast(list, tokens.tolist()))
        found = [(row, *each) for row, own in rows for each in penalties(own)]
        changes = np.zeros(logits.shape if found else 1, np.float32)
        for row, ids, boost in found:
            changes[row, ids] += boost
        return logits + mx.array(changes)

    return processor


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text.casefold()))
