"""Where a transcript's sentences end."""

import re

_TITLES = ("Mr.", "Mrs.", "Ms.", "Dr.", "St.", "Prof.")
_END = r"[.!?…。！？؟।][\"'”’»」』)]*"
_NO_TITLE = "".join(rf"(?<!\b{title[:-1]}(?=\.))" for title in _TITLES)
_SENTENCE_END = re.compile(_NO_TITLE + _END)
_CLAUSE_END = re.compile(r"[,;:—，、；：،][\"'”’»」』)]*$")


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word))


def ends_sentence(word: str) -> bool:
    return any(match.end() == len(word) for match in _SENTENCE_END.finditer(word))


def sentences(text: str) -> list[str]:
    """The stretches between sentence ends, without their closing marks or outer spaces."""
    return [part.strip() for part in _SENTENCE_END.split(text)]
