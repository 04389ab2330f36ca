import dataclasses
import io
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.core.files import text_of
from mlx_speech.core.options import Options
from mlx_speech.core.speakers import DiarizeOptions


def hotwords(value):
    return Options.parse({"hotwords": value}).hotwords


def test_the_public_keywords_are_the_checked_ones():
    names = {field.name for field in dataclasses.fields(Options)} - {
        "speaker_plan",
        "spans",
        "script",
        "again",
    }
    cast = {
        "choices",
        "diarize",
        "start",
        "end",
        "clip_timestamps",
        *DiarizeOptions.__annotations__,
    }
    assert mlx_speech.TranscribeOptions.__annotations__.keys() == names | cast


def test_every_public_name_resolves():
    assert [getattr(mlx_speech, name).__name__ for name in mlx_speech.__all__] == mlx_speech.__all__


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = (
        "import sys, contextlib, mlx_speech.cli as cli\n"
        "for name in ['--help', *cli._COMMANDS]:\n"
        "    with contextlib.suppress(SystemExit): cli.main([name, '--help'])\n"
        "assert not {'mlx', 'numpy', 'rich', 'av'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("name", ["de", "DE", "German", "de-AT", "de_DE"])
def test_a_language_is_a_code_or_a_name(name):
    assert Options.parse({"language": name}).language == "de"


@pytest.mark.parametrize(
    "options",
    [
        {"beam": 2},
        {"beam_size": 0},
        {"beam_size": 2.5},
        {"beam_size": 2, "n_best": 3},
        {"beam_size": 2, "temperature": 0.5},
        {"beam_size": 1, "lm": "x"},
        {"temperature": float("nan")},
        {"temperature": "hot"},
        {"task": "sing"},
        {"patience": 2},
        {"lm_weight": 0.5},
        {"hotwords": "missing.txt"},
        {"hotwords": {"x": 21}},
        {"hotwords": [3]},
        {"language": 3},
    ],
    ids=str,
)
def test_an_option_that_cannot_work_is_refused(options):
    with pytest.raises(OptionError):
        Options.parse(options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_hotword_file_as_people_save_it(tmp_path, encoding, newline):
    lines = ["# names", "Kanade", "", "  Sa\u030a  Paulo :2,5 ", "10:30", "C#\t3", "Kanade"]
    (tmp_path / "words.txt").write_bytes(newline.join(lines).encode(encoding))
    expected = (("Kanade", None), ("Så Paulo", 2.5), ("10:30", None), ("C#", 3.0))
    assert hotwords(tmp_path / "words.txt") == hotwords(str(tmp_path / "words.txt")) == expected


def test_a_utf_16_file_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "words.txt").write_bytes(bytes(range(256)))
    with pytest.raises(OptionError, match="save it as UTF-8"):
        hotwords(tmp_path / "words.txt")


@given(
    st.dictionaries(
        st.from_regex(r"[a-zæ]+( [a-z]+)?", fullmatch=True), st.none() | st.integers(0, 9)
    )
)
def test_every_way_of_giving_hotwords_agrees(phrases):
    entries = [
        phrase if boost is None else f"{phrase} :{boost}" for phrase, boost in phrases.items()
    ]
    assert hotwords(", ".join(entries)) == hotwords(phrases) == (*phrases.items(),)
    assert hotwords(entries) == tuple((entry, None) for entry in entries)


def test_a_colon_in_a_phrase_is_not_a_boost():
    found = hotwords("Apollo: 13, John 3:16, Kanade:3, " + "Чайковский" * 15)
    assert found[:3] == (("Apollo: 13", None), ("John 3:16", None), ("Kanade", 3))


@pytest.mark.parametrize(
    "options", [{"hotwords": 5}, {"hotwords": {1: 2}}, {"lm": 5}, {"temperature": [None]}]
)
def test_a_value_of_the_wrong_type_is_refused(options):
    with pytest.raises(OptionError):
        Options.parse(options)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_valid_utf_8_is_never_taken_for_another_encoding(text):
    assert text_of(io.BytesIO(f"£5 or €6 {text}".encode()), "a.txt") == f"£5 or €6 {text}"
