# ruff: noqa: E501
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError, Segment, Transcript, Word
from mlx_speech.core.replacements import parse_replacements
from mlx_speech.text.breaks import split_words
from mlx_speech.text.dictation.rewriter import Rewriter
from mlx_speech.text.timeline import segment_of
from tests.support import HELLO

RULES = {
    "new line": "\n", "open a i": "OpenAI", "york": "Yorkshire", "new york": "NYC", "nyc": "no",
    "comma": ",", "c plus plus": "C++", "c": "sea", "京都": "Kyoto", "ПРИВЕТ мир": "hi", "erm": "",
}  # fmt: skip


def spoken(text):
    return [Word(word, n, n + 0.8, 0.9) for n, word in enumerate(split_words(" " + text))]


def written(*texts, language="en", output_format="txt", **options):
    segments = tuple(Segment(start=n, end=n + 1, text=" " + t) for n, t in enumerate(texts))
    transcript = Transcript(segments=segments, duration=len(texts), language=language)
    return mlx_speech.format_transcript(transcript, output_format, **options).removesuffix("\n")


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        (["I like (Open A.I.), a lot"], "I like (OpenAI.), a lot"),
        (["New-York, york and New York's Yorkie"], "NYC, Yorkshire and NYC's Yorkie"),
        (["Dear Ann, new line, thanks"], "Dear Ann,\nthanks"),
        (["One.", "New line.", "Two. New", "line. Three."], "One.\nTwo.\nThree."),
        (["Yes comma no, comma, maybe"], "Yes, no, maybe"),
        (["C, C++ and c plus plus."], "Sea, C++ and C++."),
        (["東京都と京都に行く"], "東京都とKyotoに行く"),
        (["Привет, Мир! So erm, yes erm."], "Hi! So yes."),
    ],
)
def test_whole_phrases_are_replaced_longest_first_and_once(heard, expected):
    assert written(*heard, replace=RULES) == expected


@pytest.mark.parametrize(
    ("rules", "heard", "expected"),
    [
        ({"period": "."}, "That is all for today, period.", "That is all for today."),
        ({"period": "."}, "that is all period next one", "that is all. Next one"),
        ({"question mark": "?"}, "Are you there. Question mark.", "Are you there?"),
        ({"full stop": "."}, "The tank is full. Stop the pump.", None),
        ({"full stop": "."}, "When it is full, stop the pump.", None),
        ({"open a i": "OpenAI"}, "It is open. A I think. Open A. I. too", "It is open. A I think. OpenAI. too"),
        ({"gonna": "going to"}, "Gonna go. I'm gonna.", "Going to go. I'm going to."),
        ({"i phone": "iPhone", "npm": "npm"}, "I phone. Npm.", "iPhone. npm."),
        ({"Jon": "John", "pol": "Paul"}, "Jon's, Jon’s, ex-Jon and Jon-Pol", "John's, John’s, ex-John and John-Paul"),
        ({"don": "Don", "c": "sea"}, "I don't, c'est", None),
        ({"ifone": "iPhone"}, "C'est l'ifone d’ifone", "C'est l'iPhone d’iPhone"),
        ({"파이썬": "Python", "사": "4"}, "저는 파이썬을 파이썬에서는 사람", "저는 Python을 Python에서는 사람"),
        ({"et cetera": "etc.", "yahoo": "Yahoo!"}, "And et cetera. On yahoo.", "And etc. On Yahoo!"),
        ({"erm": ""}, "Erm, yes, erm. Why? Erm.", "Yes. Why?"),
        ({"open paren": "(", "close paren": ")"}, "Go open paren now, close paren.", "Go (now)."),
    ],
)  # fmt: skip
def test_a_replacement_fits_its_sentence(rules, heard, expected):
    assert written(heard, replace=rules) == (expected or heard)


def test_a_filler_hands_its_capital_to_the_next_segment():
    assert written("Um,", "what did you study?", remove_fillers=True) == "What did you study?"


WORDS = st.sampled_from(["a", "b", "ab", "a,", "c", "twenty", "five", "and", "hundred", "comma"])
PHRASES = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(" ".join)
SOME_RULES = st.dictionaries(PHRASES, st.sampled_from(["X", "a", "Y Z b"]), max_size=4)


@given(st.lists(WORDS, max_size=15), SOME_RULES)
def test_it_equals_one_pass_of_a_regular_expression(words, rules):
    text = " ".join(words)
    phrases = (heard.replace(" ", "[ ,.]+") for heard in sorted(rules, key=len, reverse=True))
    pattern = rf"(?i)\b({'|'.join(phrases) or '(?!)'})\b"
    expected = re.sub(pattern, lambda m: rules[" ".join(re.findall(r"\w", m[0].lower()))], text)
    assert written(text, replace=rules) == expected


@given(st.lists(WORDS, min_size=1, max_size=20), SOME_RULES, st.sets(st.integers(1, 19)))
def test_live_text_equals_a_files_and_times_stay_in_order(words, rules, cuts):
    words, pairs = spoken(" ".join(words)), parse_replacements(rules)
    edges = itertools.pairwise([0, *sorted(cuts), None])
    parts = list(filter(None, (words[first:stop] for first, stop in edges)))
    live, batches = Rewriter(pairs, True, True), Rewriter(pairs, True, True)
    found = [word for part in parts for word in live.words(part, "en", last=False)]
    found += live.words([], "en", last=True)
    (whole,) = Rewriter(pairs, True, True).segments([segment_of(words)], "en", last=True)
    cut = [s for p in parts for s in batches.segments([segment_of(p)], "en", last=p is parts[-1])]
    assert found == list(whole.words)
    assert "".join(each.text for each in cut) == whole.text
    assert all(a.words[-1].end <= a.end <= b.start for a, b in itertools.pairwise(cut))
    times = [time for word in found for time in (word.start, word.end)]
    assert times == sorted(times) and times[0] == 0 and times[-1] <= words[-1].end + 1e-6


@pytest.mark.parametrize("output_format", ["srt", "vtt", "tsv", "json", "md", "html"])
def test_dictated_breaks_damage_no_format(output_format, tmp_path):
    texts = "New line.", "Hello new line new line there.", "new line"
    (path := tmp_path / f"a.{output_format}").write_text(
        written(*texts, output_format=output_format, replace=RULES)
    )
    assert "Hello" in path.read_text() and "there" in path.read_text()
    if output_format in ("srt", "vtt", "json"):
        assert mlx_speech.read_transcript(path).text.split() == ["Hello", "there."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "# Mine\r\n\r\nnew line => \\n\r\n  a, b=>c; d  \r\n"),
        ("a.csv", '\ufeffHeard,Written\nnew line,\\n\n"a, b",c; d\n'),
        ("a.csv", 'sep=;\nnew line;\\n;\na, b;"c; d";\n'),
        ("a.csv", 'My words,,\nNote,Written,Heard\n,\\n,new line\nx,c; d,"a, b"'),
        ("a.csv", 'Old,New\nnew line,\\n\n"a, b",c; d'),
        ("a.csv", 'Falsch;Richtig\nnew line;\\n\na, b;"c; d"'),
        ("a.csv", 'Old text,Replace with\nnew line,\\n\n"a, b",c; d'),
        ("a.txt", "new line\t\\n\na, b\tc; d"),
    ],
)
def test_files_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    assert parse_replacements(tmp_path / name) == (("new line", "\n"), ("a, b", "c; d"))


@given(st.text('ab=> ,\t\n\\"#', max_size=30), st.sampled_from(["txt", "csv"]))
def test_any_file_gives_pairs_or_one_line(tmp_path, text, suffix):
    (path := tmp_path / f"a.{suffix}").write_text(text)
    try:
        assert all(heard.strip() for heard, _ in parse_replacements(path))
    except OptionError as error:
        assert "\n" not in str(error)


def test_the_commands_apply_them_once(cli, tmp_path):
    (rules := tmp_path / "a.txt").write_text("day => day off\nthank you => twenty thanks")
    assert (
        cli("transcribe", HELLO, "-m", "tiny", "--replace", rules, "-o", tmp_path / "a.json")[0]
        == 0
    )
    assert cli("render", tmp_path / "a.json", "--digits")[1].startswith("20 thanks")
    assert "day off off." in cli("render", tmp_path / "a.json", "--replace", rules)[1]
    assert "is an input" in cli("render", tmp_path / "a.json", "--replace", rules, "-o", rules)[2]
    (more := tmp_path / "b.txt").write_text("thanks => cheers")
    both = cli("render", tmp_path / "a.json", "--replace", rules, "--replace", more)[1]
    assert "day off off." in both and "cheers" in both
    assert "only" in cli("render", tmp_path / "a.json", "--spoken-punctuation", "-l", "it")[2]
    assert "only" in cli("transcribe", HELLO, "--digits", "-l", "ja")[2]
