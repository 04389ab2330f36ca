"""Japanese as phonemes: a dictionary's kana, in the IPA that Kokoro was trained on."""

import itertools
import re
from collections.abc import Iterator, Sequence
from importlib import resources

from sudachipy import Dictionary, Morpheme

_VOWELS = "aiɯeo"
# Each row's consonant, what it becomes before i and a small kana, and its kana by vowel.
_ROWS = (
    ("", "", "アイウエオ"), ("", "", "ァィゥェォ"), ("", "", "-ヰ-ヱヲ"), ("j", "j", "ヤ-ユ-ヨ"),
    ("j", "j", "ャ-ュ-ョ"), ("k", "kʲ", "カキクケコ"), ("k", "kʲ", "ヵ--ヶ-"),
    ("ɡ", "ɡʲ", "ガギグゲゴ"), ("s", "ɕ", "サシスセソ"), ("ʣ", "ʥ", "ザジズゼゾ"),
    ("t", "ʨ", "タチツテト"), ("d", "ʥ", "ダヂヅデド"), ("n", "ɲ", "ナニヌネノ"),
    ("h", "ç", "ハヒフヘホ"), ("b", "bʲ", "バビブベボ"), ("p", "pʲ", "パピプペポ"),
    ("m", "mʲ", "マミムメモ"), ("ɾ", "ɾʲ", "ラリルレロ"), ("β", "β", "ワ----"),
    ("β", "β", "ヮ----"), ("v", "vʲ", "--ヴ--"),
)  # fmt: skip
_SOUNDS = {
    kana: (soft if vowel == "i" else hard) + vowel
    for hard, soft, row in _ROWS
    for kana, vowel in zip(row, _VOWELS, strict=True)
    if kana != "-"
} | {
    "ス": "sɨ", "ズ": "zɨ", "ツ": "ʦɨ", "ヅ": "zɨ", "フ": "ɸɯ", "ッ": "ʔ", "ー": "ː", "ン": "ɴ",
}  # fmt: skip
_GLIDES = {"イ": "j", "ウ": "β", "ク": "kᵝ", "グ": "ɡᵝ"}
_NASALS = {"m": "mpb", "ŋ": "kɡ", "ɲ": "ɲʨʥ", "n": "ntdɾz"}
_MORA = re.compile("[^ッーン][ァィゥェォャュョ]|.")
_AS_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}
_LONG_VOWEL = re.compile(
    "(?<=[イキギシジチニヒビピミリエケゲセゼテデネヘベペメレ])イ"
    "|(?<=[オコゴソゾトドノホボポモヨョロ])[ウオ]|(?<=[クグスズツフユュ])ウ"
)
_MOST_PARTS = 8


class Japanese:
    def __init__(self) -> None:
        self._tokenizer = Dictionary(dict="small").tokenizer()
        listed = resources.files("misaki.data") / "ja_words.txt"
        self._words = frozenset(listed.read_text(encoding="utf-8").split())

    def __call__(self, text: str) -> str:
        words = filter(None, map(sounds_of, self._kana(list(self._tokenizer.tokenize(text)))))
        return re.sub(" ?ʔ ?", "ʔ", " ".join(words))

    def _kana(self, tokens: Sequence[Morpheme]) -> Iterator[str]:
        """A word at a time. Kokoro learnt its spaces from a list that joins some tokens."""
        while tokens:
            joined = list(itertools.accumulate(each.surface() for each in tokens[:_MOST_PARTS]))
            count = max((n for n, word in enumerate(joined, 1) if word in self._words), default=1)
            yield "".join(map(_pronounced, tokens[:count]))
            tokens = tokens[count:]


def _pronounced(token: Morpheme) -> str:
    """The dictionary has the spelling in kana, which differs in long vowels and two particles."""
    written, kind = token.surface(), token.part_of_speech()[0]
    kana = str(token.reading_form() or written).translate(_AS_KATAKANA)
    if kana == written or "記号" in kind:  # Katakana is read as it stands, and a sign not at all.
        return str(written).translate(_AS_KATAKANA)
    if kind in ("助詞", "接続詞", "感動詞", "副詞") and written.endswith(("は", "へ")):
        kana = kana[:-1] + {"は": "ワ", "へ": "エ"}[written[-1]]
    has_ending = kind == "動詞" and token.dictionary_form() == written  # The う of 思う is its own.
    stem, ending = (kana[:-1], kana[-1]) if has_ending else (kana, "")
    return _LONG_VOWEL.sub("ー", stem) + ending


def sounds_of(kana: str) -> str:
    """Of one word in katakana. Anything else is left out."""
    sounds = "".join(map(_mora, _MORA.findall(kana)))
    for nasal, before in _NASALS.items():
        sounds = re.sub(f"ɴ(?=[{before}])", nasal, sounds)
    return sounds


def _mora(kana: str) -> str:
    if not kana[1:] or kana[0] not in _SOUNDS:
        return _SOUNDS.get(kana[-1], "")
    first, small = _SOUNDS[kana[0]], _SOUNDS[kana[1]]
    if kana[0] in _GLIDES and not small[1:]:
        return _GLIDES[kana[0]] + small
    softens = first[-1] != "i" and small[0] in "ij"
    return first[:-1] + "ʲ" * softens + {"jɯ": "ɨ"}.get(small, small[-1])
