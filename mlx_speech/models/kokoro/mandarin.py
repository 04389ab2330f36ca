"""Mandarin as phonemes: words, their pinyin, and misaki's IPA for each syllable."""

import re

import rjieba
from misaki.transcription import pinyin_to_ipa
from pypinyin import Style, lazy_pinyin

# Kokoro's arrows for the tones, and its one symbol for the vowel of zi and zhi.
_AS_TRAINED = {"˧˩˧": "↓", "˧˥": "↗", "˥˩": "↘", "˥": "→", "[ɻɹ]\u0329": "ɨ"}


def phonemize(text: str) -> str:
    runs = re.findall("[\u4e00-\u9fff]+", text.replace("〇", "零"))
    sounds = " ".join(_word(word) for run in runs for word in rjieba.cut(run))
    for pattern, symbol in _AS_TRAINED.items():
        sounds = re.sub(pattern, symbol, sounds)
    return sounds


def _word(word: str) -> str:
    syllables = lazy_pinyin(word, style=Style.TONE3, neutral_tone_with_five=True)
    return "".join("".join(pinyin_to_ipa(each)[0]) for each in syllables)
