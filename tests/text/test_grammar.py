"""GBNF: reading it, matching text against it, and transcribing with it."""

import contextlib
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.text.grammar import Automaton
from mlx_speech.text.matching import Guide, as_in_grammar
from tests.models.test_digits import CLIPS, MODEL, TEXTS
from tests.support import HELLO, HELLO_TEXT, plain

ORDER = """# A comment, with "a quote".
root ::= ("I'd like " | "give me ") size? "latte" "."?
size ::= ("twelve" | "twenty one" | "16" | "2.5") " ounce "
"""


def guided(text, automaton, size):
    """Whether a search could write it, in tokens of so many bytes."""
    guide, data = Guide(automaton, ""), text.encode()
    cursor = guide.start
    for first in range(0, len(data), size):
        cursor = cursor and guide.after(cursor, data[first : first + size])
    return bool(cursor) and guide.ending(cursor, text or " ") == 0


@pytest.mark.parametrize(
    ("grammar", "heard", "written"),
    [
        (ORDER, " Id like, LATTÉ!", "I'd like latte."),
        (ORDER, "Give me 12-ounce latte", "give me twelve ounce latte."),
        (ORDER, "give me 21 ounce latte", "give me twenty one ounce latte."),
        (ORDER, "give me sixteen ounce latte", "give me 16 ounce latte."),
        (ORDER, "give me 2.5 ounce latte", "give me 2.5 ounce latte."),
        (ORDER, "give me 25 ounce latte", None),
        (ORDER, "give me 1.2 ounce latte", None),
        (ORDER, "give me latte please", None),
        (ORDER, "give me", None),
        ('root ::= "one" " two" " three"', "123.", "one two three"),
        ('root ::= "call " [a-z ]+', "Call my mother.", "Call my mother."),
        ('root ::= "room" [ ] [0-9]{2,3}', "Room 101", "Room 101"),
        ('root ::= "room" [ ] [0-9]{2,3}', "Room 1", None),
        ('root ::= "a" root "b" | "(" root ")" | "c"', "aacbb", "aacbb"),
        ('root ::= "a" root "b" | "c"', "aacb", None),
        ('root ::= "はい" | "\\u3044\\u3044え"', "いいえ。", "いいえ"),
        ('root ::= "да" | "нет"', "Нет.", "нет"),
    ],
)
def test_what_cannot_be_heard_does_not_count(grammar, heard, written):
    automaton = Automaton(grammar, "en")
    assert as_in_grammar(heard, automaton) == written
    assert {guided(heard, automaton, size) for size in (1, 2, 5)} == {written is not None}


PATTERNS = st.recursive(
    st.sampled_from([('"a"', "a"), ('"ab"', "ab"), ('""', ""), ("[b-c]", "[b-c]")]),
    lambda inner: (
        st.builds(
            lambda a, b, bar: (f"({a[0]} {bar} {b[0]})", f"({a[1]}{bar}{b[1]})"),
            inner,
            inner,
            st.sampled_from(["", "|"]),
        )
        | st.builds(
            lambda a, r: (f"{a[0]}{r}", f"({a[1]}){r}"),
            inner,
            st.sampled_from(["?", "*", "+", "{2}", "{1,2}", "{2,}"]),
        )
    ),
    max_leaves=5,
)


@given(PATTERNS, st.lists(st.text("abc", max_size=4), min_size=12, max_size=12))
def test_it_matches_what_a_regular_expression_does(pattern, texts):
    automaton = Automaton(f"root ::= rule rule? | [x]\nrule ::= {pattern[0]}", "en")
    for text in texts:
        expected = bool(re.fullmatch(f"({pattern[1]})({pattern[1]})?", text))
        assert (as_in_grammar(text, automaton) is not None, guided(text, automaton, 2)) == (
            expected,
        ) * 2


PIECES = [
    "root",
    "::=",
    "x",
    " ",
    "\n",
    '"',
    '"a1"',
    "[",
    "]",
    "^",
    "-",
    "(",
    ")",
    "|",
    "*",
    "{2,",
    "}",
    "\\",
    "\\x4",
    "#",
    ".",
    "٣",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_is_read_or_refused(pieces):
    with contextlib.suppress(OptionError):
        assert Automaton("root ::= " + "".join(pieces), "en").start.places


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('root ::= "a"\nnext ::= "b', 'line 2, column 10: " is never closed'),
        ('root ::= ("a" | "b"', "line 1, column 10: ( is never closed"),
        ('root ::= "a" )', "line 1, column 14"),
        ("root ::= yes", "line 1, column 10: there is no rule yes"),
        ('root ::= "a"\n\nroot ::= "b"', "line 3, column 1: root is defined twice"),
        ('root ::= "\\q"', "\\q is no escape"),
        ('start ::= "a"', "no rule `root`"),
        ('root ::= list\nlist ::= list "a" | "a"', "line 2, column 10: list can begin with itself"),
        ('root ::= "a"{999999999}', "too large"),
        ('root ::= ((""{999}){999}){999}', "too large"),
        ('root ::= "a" root "b" | "a" root "c" | "a" root "d" | "e"', "too ambiguous"),
        ("root ::= " + "(" * 99, "nested"),
    ],
)
def test_a_fault_is_named_before_any_audio_is_read(tiny, grammar, message):
    with pytest.raises(OptionError, match=re.escape(message)):
        tiny.transcribe("missing.wav", grammar=grammar)


THANKS = 'root ::= "thanks for " ("listening" | "calling") " have a " ("wonderful" | "bad") " day"'
FITTED = "thanks for listening have a wonderful day"


def test_a_near_reading_becomes_the_grammars_text_with_its_times(cli, tmp_path):
    (file := tmp_path / "a.gbnf").write_text(THANKS, "utf-8-sig")
    output = cli(
        "transcribe", HELLO, "-m", "tiny", "--grammar", file, "-f", "json", "--word-timestamps"
    )[1]
    result = mlx_speech.read_transcript(json.loads(output))
    assert (result.text, result.in_grammar, result.segments[0].in_grammar) == (FITTED, True, True)
    assert [word.word.strip() for word in result.words] == FITTED.split()
    assert result.words[3].start > 1


@pytest.mark.parametrize(
    "choices",
    [["yes", "no"], "Thank you for listening", ["thank you for listening have a terrible day"]],
)
def test_other_speech_is_never_forced_into_it(tiny, choices):
    result = tiny.transcribe(HELLO, choices=choices)
    assert (plain(result.text), result.in_grammar) == (HELLO_TEXT, False)
    assert tiny.transcribe(HELLO).in_grammar is None
    assert tiny.transcribe(np.zeros(16_000), choices=choices).in_grammar is False


def test_each_utterance_of_a_long_or_live_input_is_matched(tiny):
    speech = mlx_speech.load_audio(HELLO)
    audio = np.concatenate([speech, np.zeros(200_000, np.float32), speech[:24_000]])
    segments = tiny.transcribe(audio, grammar=THANKS, language="en").segments
    assert [each.in_grammar for each in segments] == [True, False]
    session = tiny.listen(grammar=THANKS, language="en", silence_seconds=1, update_seconds=2)
    updates = [session.feed(speech[:32_000]), session.feed(speech[32_000:]), session.finish()]
    assert [(u.text.strip(), u.in_grammar) for u in updates if u and u.text] == [(FITTED, True)]


def test_a_speech_llm_takes_choices():
    model = mlx_speech.load(MODEL)
    assert (
        model.transcribe(CLIPS[0], choices=[each.upper() for each in TEXTS]).text
        == TEXTS[0].upper()
    )
    assert model.transcribe(CLIPS[0], choices=TEXTS[1:3]).in_grammar is False
