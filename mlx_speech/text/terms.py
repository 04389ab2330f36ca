"""Which words of a correction or a document are vocabulary: names and terms."""

import re
from collections.abc import Iterator

from mlx_speech.text.breaks import split_words
from mlx_speech.text.frequency import has_list, zipf
from mlx_speech.text.scripts import has_unspaced
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import WORD

_LONGEST_CORRECTION = 4  # In words. More is a rewritten sentence.
# On the Zipf scale, for a word in small letters and for one with a capital. A model has got a
# corrected word wrong once, so that need not be as rare.
_IN_A_CORRECTION, _IN_A_DOCUMENT = (3.3, 4.4), (2.4, 3.4)
_CAPITAL_NOUNS = ("de", "lb")
_TERM = re.compile(rf"{WORD.pattern}(?:[-.'’&]{WORD.pattern})*[+#]*")
_ADDRESS = re.compile(r"\S*(?:://|www\.|[@_\\=]|\w/\S*[/.]\w)\S*")
_ENDINGS = re.compile(r"^(?i:[cdjlmnst]|qu|dell|all)['’](?=\w\w)|['’](?:s|d|ll|ve|re)$")


def in_correction(typed: str, around: str, language: str | None) -> Iterator[str]:
    """around: the text that it stands in. A name comes whole, if only a part was corrected."""
    start = max(0, around.find(typed))
    if has_unspaced(typed):
        word = "".join(filter(str.isalnum, typed))
        yield from [word] * (len(word) > 1 and zipf(word, language) < _IN_A_CORRECTION[0])
        return
    for words in _names(around, language):
        own = [w for w in words if w.start() < start + len(typed) and start < w.end()]
        is_name = len(words) > 1 and any(_commonness(w[0], language) < 5 for w in own)
        rare = [w for w in own if _is_rare(w, language, _IN_A_CORRECTION)]
        if is_name and len(words) <= _LONGEST_CORRECTION:
            yield _bare(around[words[0].start() : words[-1].end()])
        yield from (
            _bare(w[0]) for w in rare if not is_name or _is_rare(w, language, _IN_A_DOCUMENT)
        )


def in_document(text: str, language: str | None) -> Iterator[str]:
    text = _ADDRESS.sub("", text)
    for word in _TERM.finditer(text):
        has_few_digits = sum(map(str.isdigit, word[0])) <= 3
        if 2 < len(word[0]) < 40 and has_few_digits and _is_rare(word, language, _IN_A_DOCUMENT):
            yield _bare(word[0])


def is_short(typed: str) -> bool:
    return 0 < len(split_words(typed)) <= _LONGEST_CORRECTION


def _names(text: str, language: str | None) -> list[list[re.Match[str]]]:
    """Each word alone, but for those with capitals that stand side by side."""
    runs: list[list[re.Match[str]]] = []
    for word in _TERM.finditer(text):
        last = runs[-1][-1] if runs else None
        beside = last and text[last.end() : word.start()] == " " and last[0] == _bare(last[0])
        if (
            last
            and beside
            and _has_own_capital(last, language)
            and _has_own_capital(word, language)
        ):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _has_own_capital(word: re.Match[str], language: str | None) -> bool:
    """One that neither a sentence's start nor the language asks for."""
    bare, before = _bare(word[0]), word.string[max(0, word.start() - 20) : word.start()]
    opens = not before.strip() or ends_sentence(before.rstrip(' "“‘(')) or before.endswith("\n")
    if len(bare) < 2 or not any(map(str.isupper, bare)):
        return False
    return any(map(str.isupper, bare[1:])) or not (opens or language in _CAPITAL_NOUNS)


def _is_rare(word: re.Match[str], language: str | None, limits: tuple[float, float]) -> bool:
    own_capital = _has_own_capital(word, language)
    if not any(map(str.isalpha, word[0][:2])) or not (own_capital or has_list(language)):
        return False
    return _commonness(word[0], language) < limits[own_capital]


def _commonness(term: str, language: str | None) -> float:
    parts = (part for part in WORD.findall(_bare(term)) if not part.isdigit())
    rarest = min((zipf(part, language) for part in parts), default=9.0)
    return max(rarest, zipf(_bare(term), language))


def _bare(term: str) -> str:
    return _ENDINGS.sub("", term)
