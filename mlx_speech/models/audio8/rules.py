"""The vendor's decoding rules for Audio8: blocked ids, hotword boosts and text clean-up."""

import re
from collections.abc import Iterable, Sequence

import mlx.core as mx

from mlx_speech.core.languages import NAMES
from mlx_speech.decoding.rules import Rules, ban
from mlx_speech.decoding.samplers import top_k

START_BOOST = 6.0
_CONTINUATION_RATIO = 8.0 / 6.0
_BOOSTABLE_RANKS = 50
_ANY = -1
_CJK = re.compile("[\u4e00-\u9fff\u3040-\u30ff\uac00-\ud7af]")


class Audio8Rules(Rules):
    """Remembers each row's last tokens, as many as the longest phrase needs."""

    def __init__(
        self,
        vocab_size: int,
        blocked: Iterable[int],
        phrases: Iterable[tuple[Sequence[int], float]] = (),
    ) -> None:
        self._penalty = ban(blocked, vocab_size)
        steps = [
            (tokens[:i], token, boost * (_CONTINUATION_RATIO if i else 1.0))
            for tokens, boost in phrases
            for i, token in enumerate(tokens)
        ]
        self._history = history = max([1, *(len(prefix) for prefix, _, _ in steps)])
        self._prefixes = mx.array([[_ANY] * (history - len(p)) + list(p) for p, _, _ in steps])
        self._targets = mx.array([token for _, token, _ in steps])
        self._boosts = mx.array([float(boost) for _, _, boost in steps])

    def start(self, rows: int) -> mx.array:
        return mx.full((rows, self._history), _ANY, mx.int32)

    def advance(self, memory: mx.array, tokens: mx.array, logprobs: mx.array) -> mx.array:
        return mx.concatenate([memory[:, 1:], tokens[:, None]], axis=1)

    def apply(self, logits: mx.array, memory: mx.array) -> mx.array:
        logits = logits + self._penalty
        if not self._targets.size:
            return logits
        follows = ((self._prefixes == memory[:, None]) | (self._prefixes == _ANY)).all(axis=-1)
        plausible = logits[:, self._targets] >= top_k(logits, _BOOSTABLE_RANKS)[0][:, -1:]
        earned = mx.where(follows & plausible, self._boosts, 0.0)
        rows = mx.arange(len(logits))[:, None]
        return logits + mx.zeros_like(logits).at[rows, self._targets].maximum(earned)


def spellings(phrase: str) -> list[str]:
    after_space = re.search(r"\w", phrase, re.ASCII) and not _CJK.search(phrase)
    return [phrase, " " + phrase] if after_space else [phrase]


def clean_up(text: str, *, as_vendor: bool = True) -> str:
    """The vendor strips any opening "language X". Otherwise X has to name a language."""
    text = re.split(r"<\|(?:user|assistant|im_end)\|>", text)[0].strip()
    for marker in ("<|text|>", "<asr_text>"):
        text = text.split(marker, 1)[-1]
    label = re.match(r"\s*language\s+([A-Za-z]+)\s+", text)
    if label and (as_vendor or label[1].lower() in NAMES.values()):
        text = text[label.end() :]
    return " ".join(re.sub(r"<\|.*?\|>", "", text).split()).lstrip(" ,.;:!?-")
