"""Noticing text that a Danish voice was given by mistake."""

import functools
import logging
import re

logger = logging.getLogger(__name__)

# Common words that the other language lacks.
_DANISH = {
    "og", "er", "det", "en", "et", "til", "ikke", "jeg", "du", "vi", "har", "af", "med", "som",
    "der", "han", "hun", "fra", "kan", "skal", "vil", "hej", "tak", "hvad", "hvor", "dig", "mig",
    "sig", "om", "var",
}  # fmt: skip
_ENGLISH = {
    "the", "and", "of", "you", "are", "this", "that", "with", "it", "was", "what", "hello", "hi",
    "world", "thanks", "thank", "good", "morning", "my", "your", "how", "not", "from", "we", "he",
    "she", "they", "please", "welcome",
}  # fmt: skip
_WORDS_WITHOUT_DANISH = 8


def is_plainly_not_danish(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:10_000].lower())
    danish = sum(word in _DANISH or not set(word).isdisjoint("æøå") for word in words)
    english = sum(word in _ENGLISH for word in words)
    return english > 3 * danish or (not danish and len(words) >= _WORDS_WITHOUT_DANISH)


@functools.lru_cache(1)  # The command warns before it loads the model, and only once.
def warn_unless_danish(text: str) -> None:
    if is_plainly_not_danish(text):
        logger.warning("Plapre speaks only Danish. For English, use Kokoro: --model kokoro.")
