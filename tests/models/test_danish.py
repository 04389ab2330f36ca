import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.assets.tokenizer import TextTokenizer
from mlx_speech.models.plapre import text
from tests.support import PLAPRE

CASES = json.loads((PLAPRE / "text_cases.json").read_text(encoding="utf-8"))
UPSTREAM_IS_RIGHT = [CASES["texts"][i] for i in (0, 1, 2, 6, 12, 13)]


@pytest.mark.parametrize(("digits", "words"), [n for n in CASES["numbers"] if n[0] != "1.500"])
def test_number_words_are_upstreams(digits, words):
    assert text.normalise(digits) == words


@pytest.mark.parametrize("case", UPSTREAM_IS_RIGHT, ids=lambda case: case["text"][:12])
def test_ordinary_text_is_read_as_upstream_reads_it(case):
    assert text.normalise(case["text"]) == case["normalized"]
    assert text.sentences(case["text"]) == case["sentences"]


@pytest.mark.parametrize("case", CASES["tokenizer"], ids=lambda case: ascii(case["text"]))
def test_token_ids_are_upstreams(case):
    assert TextTokenizer(PLAPRE / "lm/tokenizer.json").encode(case["text"]) == case["ids"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Der bor 1.500 her.", ["Der bor ettusinde og femhundrede her."]),
        ("1.000.000,50", ["en millioner komma fem"]),
        ("Vent -- lidt endnu.", ["Vent, lidt endnu."]),
        ("Slut. --- Foto: en færge", ["Slut.", "Foto: en færge"]),
        ("Det er 12,50 kr. i dag. Tak.", ["Det er tolv komma fem kr. i dag.", "Tak."]),
        ("Kom kl. 14.30 den 3. maj.", ["Kom kl. fjorten tredive den tredje maj."]),
        ("Kl. 9:05 og kl.8.00", ["Kl. ni nul fem og kl. otte"]),
        ("kl. 9.30-10.30", ["kl. ni tredive til ti tredive"]),
        ("Ring 20 05 03 19", ["Ring tyve nul fem nul tre nitten"]),
        ("Den 3.-5. maj", ["Den tredje til femte maj"]),
        ("For 40. gang", ["For fyrre gang"]),
        ("Han blev 30. Så rejste han.", ["Han blev tredive.", "Så rejste han."]),
        ("-5 grader, 80% på A4", ["minus fem grader, firs procent på A fire"]),
        ("Se f.eks. Odense. hr. Hansen", ["Se f.eks. Odense.", "hr. Hansen"]),
        ("Hun sagde: »Kom nu!« Så gik de.", ["Hun sagde: »Kom nu!«", "Så gik de."]),
        ("Vi bor på en ø. Den er lille.", ["Vi bor på en ø.", "Den er lille."]),
        ("Overskrift\r\n\r\nFørste\r\nlinje", ["Overskrift", "Første linje"]),
        ("\ufeffpa\u030a bro\u00aden", ["på broen"]),
    ],
)
def test_upstreams_faults_are_mended(written, read):
    assert text.sentences(written) == read


@given(st.text("abcæå .,!?-–\n0123456789:%", max_size=60))
def test_no_letter_is_lost_and_no_digit_is_left(written):
    read = " ".join(text.sentences(written))
    assert not re.search(r"\d", read)
    remaining = iter(read)
    assert all(letter in remaining for letter in written if letter.isalpha())


@given(
    st.text(min_size=2, max_size=80)
    .map(lambda each: " ".join(each.split()))
    .filter(lambda s: s[1:])
)
def test_halves_are_shorter_and_lose_nothing(sentence):
    first, second = text.halves(sentence)
    assert first and second
    assert (first + second).replace(" ", "") == sentence.replace(" ", "")
