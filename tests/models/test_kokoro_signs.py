"""Kokoro drops no sign in silence, and changes no number."""

import logging
import sys
import unicodedata

import pytest

from mlx_speech.models.kokoro import text
from mlx_speech.models.kokoro.languages import language_of
from mlx_speech.models.kokoro.markup import Given
from mlx_speech.text.reading.units import DIVISORS

SIGNS = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c)[0] in "NS"]
BARS = "♩♪♫♬⁄|｜￨￭￮\u2800"


def said(written, voice="a", pronounce=()):
    language = language_of(voice)
    found = text.sentences(
        written, language, Given(pronounce, "", language.is_common), opening=False
    )
    return " ".join(each.said(part) for each in found for part in each.parts)


@pytest.mark.parametrize(
    ("voice", "written", "expected"),
    [
        ("a", "50 µg", "fifty micrograms"),
        ("a", "5 mg/kg/day", "five milligrams per kilogram per day"),
        ("a", "10⁶, 10⁻³ and x²", "ten to the sixth, ten to the minus third and x squared"),
        ("a", "2e5 m²", "two times ten to the fifth m squared"),
        ("a", "2 * 3 = 6", "two times three equals six"),
        ("a", "4.5/5, 90/60 mg", "four point five out of five, ninety over sixty milligrams"),
        ("a", "Room 2E5", "Room two E five"),
        ("e", "10 €/mes, 3 x 4", "diez euros por mes, tres por cuatro"),
        ("a", "x >= 3", "x is at least three"),
        ("a", "$10-20 million", "ten to twenty million dollars"),
        ("a", "$5 - $10 million", "five to ten million dollars"),
        ("a", "9 am - 5 pm, for 5 - 10 days", "nine A.M. to five P.M., for five to ten days"),
        ("a", "$10 - $5 = $5", "ten dollars minus five dollars equals five dollars"),
        ("a", "Step 1 - 3 eggs", "Step one — three eggs"),
        ("e", "5€-10€", "cinco euros a diez euros"),
        ("a", "Davis, CA 95616", "Davis, CA nine five six one six"),
        ("a", "PIN 4821, Code 2021", "PIN four eight two one, Code twenty twenty-one"),
        ("e", "código postal 28013", "código postal dos ocho cero uno tres"),
        ("a", "Call 020 7946 0018", "Call zero two zero, seven nine four six, zero zero one eight"),
        ("a", "Dial 911, or call 300 people", "Dial nine one one, or call three hundred people"),
        ("a", "config.json", "config dot json"),
        ("e", "ejemplo.com/a", "ejemplo punto com barra a"),
        ("e", "Llame al 612 345", "Llame al seis uno dos, tres cuatro cinco"),
        ("f", "5 µg/kg × 10⁶", "cinq microgrammes par kilogramme fois dix puissance six"),
        ("z", "10⁶", "十的六次方"),
    ],
)  # fmt: skip
def test_signs_are_read(voice, written, expected, caplog):
    assert (said(written, voice), caplog.text) == (expected, "")


@pytest.mark.parametrize("voice", "aefhijpz")
def test_each_unit_has_a_name(voice, caplog):
    for unit in DIVISORS.keys() - {"°", "%"}:
        assert unit.lower() not in said(f"5 g/{unit}", voice).split()[2:] or unit in ("mol", "day")
    assert not caplog.text


@pytest.mark.parametrize("voice", "ae")
def test_each_sign_is_said_or_named_or_an_ornament_and_joins_no_digit(voice, caplog):
    seven, nine = said("7", voice), said("9", voice)
    for sign in SIGNS:
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            alone = said(f"so {sign} so", voice)
        name = unicodedata.name(sign, "")
        named = unicodedata.normalize("NFC", sign)[0] in caplog.text.rpartition(":")[2]
        drawn = 0x2500 <= ord(sign) <= 0x25FF or 0x2726 <= ord(sign) <= 0x2763 or "BLOCK" in name
        accent = unicodedata.category(sign) == "Sk" or 0x1FB00 <= ord(sign) <= 0x1FBEF
        assert alone != "so so" or named or drawn or accent or sign in BARS, name
        if unicodedata.category(sign) in ("No", "Nl") and "FRACTION" not in name:
            words = said(f"7{sign}9", voice).split()
            assert (words[0], words[-1]) == (seven, nine), name


def test_pronunciations_cost_only_where_they_occur():
    entries = tuple((f"word{n}", f"sound{'x' * (n == 77)}") for n in range(10_000))
    given = Given((*entries, ("C++ x", "cee"), ("東京", "tokio")), "", bool)
    assert given.respelled(given.marked("A Word77, C++ x と東京都")) == "A soundx, cee とtokio都"
