"""`config.toml`."""

import importlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech.cli import config
from tests.support import HELLO, HELLO_TEXT, plain


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "mlx-speech").mkdir()
    return tmp_path / "mlx-speech/config.toml"


@pytest.fixture
def parsed(cli, monkeypatch):
    def parse(command, *arguments):
        found, module = [], importlib.import_module(f"mlx_speech.cli.{command}")
        monkeypatch.setattr(module, "run", lambda given: found.append(given) or 0)
        assert cli(command, *arguments) == (0, "", "")
        return found[0]

    return parse


def test_the_command_line_wins_over_a_table_and_a_table_over_the_top(file, parsed):
    file.write_text('model = "base"\nbeam_size = 2\n[listen]\nmodel = "small"\nonce = true\n')
    assert (parsed("transcribe", "a").model, parsed("transcribe", "a").beam_size) == ("base", 2)
    assert (parsed("listen").model, parsed("listen").once) == ("small", True)
    assert parsed("listen", "-m", "auto").model == "auto"
    assert (parsed("serve").model, parsed("serve", "-m", "tiny").model) == (["base"], ["tiny"])
    assert (parsed("listen", "--no-config").model, parsed("evaluate", "a").model) == ("auto", [])


def test_the_command_line_wins_in_other_words_too(file, parsed):
    file.write_text('languages = ["en", "fr"]\nword-timestamps = true\nbeam-size = 3\n')
    assert parsed("transcribe", "a").languages == "en,fr"
    found = parsed("transcribe", "a", "-l", "de", "--word_timestamps=False", "--beam_size", "None")
    assert (found.languages, found.word_timestamps, found.beam_size) == (None, False, None)


def test_the_top_is_for_the_commands_that_can_take_it(file, parsed):
    file.write_text('model = "parakeet"\noutput-format = "srt"\ndevice = "USB"\n')
    assert (parsed("speak").model, parsed("listen").output_format) == ("auto", "txt")
    assert (parsed("listen").device, parsed("transcribe", "a").device) == ("USB", None)


def test_usual_options_give_way_to_what_is_asked(file, cli, tmp_path):
    usual = 'model = "tiny"\nlanguage = "en"\noutput-format = "json"\nreplace = "mine.txt"\n'
    usual += 'device = "USB"\nremove-fillers = true\nwait = 5\nskip-existing = true\n'
    file.write_text(usual + "max-line-width = 30\n", "utf-8-sig", newline="\r\n")
    file.with_name("mine.txt").write_text("wonderful => fine\n")
    _, output, messages = cli("transcribe", HELLO)
    assert (plain(json.loads(output)["text"]), messages) == (
        HELLO_TEXT.replace("wonderful", "fine"),
        "",
    )
    assert cli("transcribe", HELLO, "-o", tmp_path / "a.srt")[0] == 0
    assert (tmp_path / "a.srt").read_text().startswith("1\n00:00")
    assert cli("listen", "-", stdin=b"")[0] == 0
    assert "wonderful" in mlx_speech.transcribe(HELLO, model="tiny", language="en").text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('modle = "base"', "'modle'"),
        ("[speak]\nbeam-size = 2", "speak has no option 'beam-size'"),
        ("[evaluate]\nlanguage = 'en'", "[evaluate]"),
        ('digits = "yes"', "digits must be true or false"),
        ('beam-size = "many"', "beam-size cannot be 'many'"),
        ("[listen]\noutput-format = 'srt'", "output-format must be one of txt, json"),
        ("model = “base”", "line 1"),
        ("beam-size = 99", "sets beam_size"),
    ],
)
def test_a_fault_is_named(text, cause, file, cli):
    file.write_text(text, "utf-8")
    status, _, messages = cli("transcribe", HELLO)
    assert status == 2 and cause in messages and str(file) in messages
    assert messages.count("\n") == 1


def test_doctor_shows_what_applies(file, cli):
    file.write_text('voice = "af_sky"\n[serve]\napi-key = "secret"\n')
    output = cli("doctor")[1]
    assert "speak: voice = af_sky" in output and "api-key" in output and "secret" not in output
    file.write_text("nonsense = 1")
    assert "problem: no command has an option 'nonsense'" in cli("doctor")[1]


def test_the_place_follows_xdg(file, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/nowhere")
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    assert str(config.path()) == "/nowhere/.config/mlx-speech/config.toml"
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"/nowhere:{tmp_path}")
    file.touch()
    assert config.path() == file


KEYS = st.sampled_from(["model", "digits", "seed", "temperature", "dtype", "output", "help", "x"])
VALUES = st.recursive(st.booleans() | st.integers() | st.text("a1,/~\0", max_size=4), st.lists)


@given(KEYS, VALUES, st.sampled_from(["", "[listen]", "[serve]", "[listen.x]", "[[listen]]"]))
def test_any_entry_is_taken_or_refused_in_a_line(file, cli, monkeypatch, key, value, table):
    monkeypatch.setattr("mlx_speech.cli.listen.run", lambda arguments: 0)
    file.write_text(f"{table}\n{key} = {json.dumps(value)}\n")
    status, _, messages = cli("listen")
    assert (status, messages.count("\n")) in ((0, 0), (2, 1))
