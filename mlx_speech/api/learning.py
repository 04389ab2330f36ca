"""`learn`: hotwords from corrected transcripts and from documents."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, check_apart, expanded, read_text, write_file
from mlx_speech.core.hotwords import hotwords_in
from mlx_speech.core.results import Transcript
from mlx_speech.formats.reader import read_script
from mlx_speech.text import terms
from mlx_speech.text.identify import language_of
from mlx_speech.text.markdown import prose_of
from mlx_speech.text.words import compared, spelling

logger = logging.getLogger(__name__)


def learn(sources: Iterable[StrPath] | StrPath, hotwords: StrPath) -> list[str]:
    """Add names and terms to a file of hotwords, and return those that are new to it.

    sources: JSON transcripts give their corrections, and any other text its rare terms.
    """
    paths = list(map(expanded, [sources] if isinstance(sources, str | os.PathLike) else sources))
    check_apart([target := expanded(hotwords)], paths)
    text = read_text(target) if target.exists() else ""
    known = {spelling(phrase) for phrase, _ in hotwords_in(text, target)}
    found: dict[str, str] = {}
    for term in (term for path in paths for term in _terms(path)):
        if (key := spelling(term)) not in found or term.islower():  # It only opened a sentence.
            found[key] = term
    if new := [t for key, t in found.items() if known.isdisjoint({key, key.removesuffix("s")})]:
        text += "\n" * (text[-1:] not in ("", "\n")) + "".join(f"{term}\n" for term in new)
        if not set(new) <= dict(hotwords_in(text, target)).keys():
            raise OptionError(
                f"{target} is a table that a line cannot be added to. Use a text file."
            )
        write_file(target, text)
    return new


def _terms(path: Path) -> Iterator[str]:
    content = read_script(path)
    if isinstance(content, Transcript) and (stored := read_text(path)).lstrip().startswith("{"):
        if not (corrections := list(_corrections(content, json.loads(stored)))):
            logger.warning("%s has no corrections. Make them with `mlx-speech edit`.", path)
        usual = content.language or language_of(content.text)
        for typed, around, language in corrections:
            yield from terms.in_correction(typed, around, language or usual)
        return
    text = content.text if isinstance(content, Transcript) else content
    text = prose_of(text) if path.suffix.lower() in (".md", ".markdown") else text
    yield from terms.in_document(text, language_of(text))


def _corrections(transcript: Transcript, stored: dict) -> Iterator[tuple[str, str, str | None]]:
    """What was typed, the text around it, and its language.

    After a change in a text editor, the words or the whole text still have what was heard.
    """
    whole = _changes(str(stored.get("text") or transcript.text), transcript.text)
    for segment, record in zip(transcript.segments, stored["segments"], strict=True):
        words = "".join(each["word"] for each in record.get("words") or () if "word" in each)
        heard = words or "".join(token.text for token in segment.timed_tokens)
        by_hand = _changes(heard, segment.text) if heard else whole
        for typed in dict.fromkeys([*(text for _, text in segment.corrections), *by_hand]):
            if typed in segment.text:
                yield typed, segment.text, segment.language


def _changes(heard: str, text: str) -> list[str]:
    def bare(words: str) -> list[str]:
        return re.findall(r"\w+", words)

    pairs = compared(heard, text) if heard.split() != text.split() else ()
    return [new for old, new in pairs if bare(old) != bare(new) and terms.is_short(new)]
