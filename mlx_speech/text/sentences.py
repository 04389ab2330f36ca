"""Where a transcript's sentences end."""

import re

TITLES = (
    *("Mr.", "Mrs.", "Ms.", "Mx.", "Dr.", "St.", "Prof.", "Rev.", "Fr.", "Hon.", "Mt.", "Mme."),
    *("Lt.", "Col.", "Gen.", "Capt.", "Cmdr.", "Cdr.", "Sgt.", "Cpl.", "Pvt.", "Maj.", "Adm."),
    *("Sen.", "Rep.", "Gov.", "Pres.", "Det.", "Insp.", "Sra.", "Dra.", "Mlle.", "Dott."),
)
_END = r"[.!?…。！？؟।។။][\"'”’»」』)]*"
_NO_TITLE = "".join(rf"(?<!\b{title[:-1]}(?=\.))" for title in TITLES)
SENTENCE_END = re.compile(f"(?={_END}){_NO_TITLE}{_END}")
_CLAUSE_END = re.compile(r"[,;:—，、；：،][\"'”’»」』)]*$")


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word))


def ends_sentence(word: str) -> bool:
    return any(match.end() == len(word) for match in SENTENCE_END.finditer(word))


def sentences(text: str) -> list[str]:
    """The stretches between sentence ends, without their closing marks or outer spaces."""
    return [part.strip() for part in SENTENCE_END.split(text)]
