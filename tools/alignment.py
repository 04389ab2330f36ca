"""How well a script is aligned: against known utterances, and against a forced aligner's words."""

import itertools
import statistics
from collections.abc import Callable
from pathlib import Path

from mlx_speech import Transcript, Word
from tools import corpus

INVENTED = "Purple elephants negotiate quietly with seventeen reluctant violinists."
SLACK_SECONDS = 0.3

Align = Callable[[Path, str], Transcript]


def misplaced(speech: Path, align: Align, *, cut: int = 8, added: int = 17) -> list[Word]:
    """The words outside their utterance, in a script that lacks one and has one that is not said.

    An invented word is misplaced if it counts as heard.
    """
    said = corpus.utterances(speech)
    said.insert(added, {"text": INVENTED})
    del said[cut]
    words = iter(align(speech / "long/read.flac", "\n".join(u["text"] for u in said)).words)
    return [
        word
        for utterance in said
        for word in itertools.islice(words, len(utterance["text"].split()))
        if not _belongs(word, utterance)
    ]


def _belongs(word: Word, utterance: dict) -> bool:
    if "start" not in utterance:
        return not word.heard
    return max(utterance["start"] - word.start, word.end - utterance["end"]) <= SLACK_SECONDS


def median_error(speech: Path, align: Align) -> float:
    """In seconds, over the starts and ends of words.tsv."""
    rows = corpus.rows(speech, "words.tsv")
    words = align(speech / rows[0]["file"], " ".join(row["word"] for row in rows)).words
    return statistics.median(
        abs(getattr(word, edge) - float(row[edge]))
        for word, row in zip(words, rows, strict=True)
        for edge in ("start", "end")
    )
