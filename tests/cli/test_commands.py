import json
import re
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import load_audio
from mlx_speech.audio.reader import AudioReader
from mlx_speech.cli.inputs import Input, _told_apart
from tests.support import AUDIO8, DATA, HELLO, HELLO_TEXT, PLAPRE, command, count_calls, plain

FAST = ("--model", AUDIO8 / "checkpoint", "--max-tokens", 6)
VOICE = ("-m", PLAPRE / "lm", "--codec", PLAPRE / "kanade", "--vocoder", PLAPRE / "vocoder")
VOICE += ("--seed", 0, "--max-tokens", 9)


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_standard_input_to_standard_output():
    result = command("transcribe", "-", "--model", "tiny", input=HELLO.read_bytes())
    assert (result.returncode, plain(result.stdout.decode()), result.stderr) == (0, HELLO_TEXT, b"")


def test_all_formats_with_openais_spelling(cli, tmp_path):
    file = shutil.copy(HELLO, tmp_path / "talk.2024.flac")
    options = (
        "--output_format",
        "all",
        f"--output_dir={tmp_path / 'out'}",
        "--word_timestamps",
        "True",
    )
    assert cli("transcribe", "--model", "tiny", *options, file) == (0, "", "")
    assert names_in(tmp_path / "out") == [
        f"talk.2024.{s}" for s in ("json", "srt", "tsv", "txt", "vtt")
    ]
    result = json.loads((tmp_path / "out/talk.2024.json").read_text())
    assert (plain(result["text"]), result["language"]) == (HELLO_TEXT, "en")
    assert result["segments"][0]["words"][0].keys() == {"word", "start", "end", "probability"}


def test_folders_clashing_names_and_a_bad_file(cli, tmp_path):
    for name in ("in/a.flac", "in/a.WAV", "in/sub/b.flac", "in/._a.flac", "x/c.flac", "y/c.flac"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HELLO, tmp_path / name)
    (tmp_path / "in/bad.mp3").write_text("not audio")
    (tmp_path / "in/notes.txt").write_text("not an input")
    inputs = [tmp_path / name for name in ("in", "x/c.flac", "gone.wav", "y/c.flac", "x/c.flac")]
    status, _, messages = cli("transcribe", *inputs, *FAST, "-o", tmp_path / "out")
    assert status == 1
    assert [line[:6] for line in messages.splitlines()] == ["error:"] * 2
    assert names_in(tmp_path / "out") == [
        "a.WAV.txt",
        "a.flac.txt",
        "sub/b.txt",
        "x-c.txt",
        "y-c.txt",
    ]


@given(
    st.sets(
        st.from_regex(r"(/[aAb-]{1,2}){1,3}(\.wav|\.mp3|\.wav\.mp3)", fullmatch=True), max_size=8
    )
)
def test_no_two_inputs_share_an_output(paths):
    named = _told_apart([Input(Path(path), Path(Path(path).stem)) for path in sorted(paths)])
    assert len({str(each.name).casefold() for each in named}) == len(paths)


def test_skip_existing_loads_no_model(cli, tmp_path):
    (tmp_path / "hello.txt").write_text("kept")
    assert (
        cli("transcribe", HELLO, "-m", "no-such-model", "-o", tmp_path, "--skip-existing")[0] == 0
    )
    assert (tmp_path / "hello.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["transcribe"], 2, "required"),
        (["sing"], 2, "invalid choice"),
        (["transcribe", HELLO, "--language", "elvish"], 2, "Unknown language"),
        (["transcribe", HELLO, "-f", "all"], 2, "--output-dir"),
        (["transcribe", HELLO, *FAST, "--task", "translate"], 2, "only transcribes"),
        (["transcribe", "gone.wav"], 1, "No such file"),
        (["transcribe", HELLO, "-m", PLAPRE / "lm"], 1, "no recogniser"),
        (["transcribe", HELLO, *FAST, "-o", HELLO], 1, "Cannot write"),
        (["speak", "", "-o", "x.wav"], 2, "empty"),
        (["speak", "Hej", "-o", "x.doc"], 2, "wav, flac"),
        (["speak", "Hej", "-o", "x.wav", "-m", AUDIO8 / "checkpoint"], 1, "cannot speak"),
        (["speak", "Hej", "-o", "x.wav", *VOICE, "--voice", "bob"], 2, "tor, ida"),
    ],
)
def test_a_failure_is_one_line(cli, arguments, status, cause):
    found, output, messages = cli(*arguments)
    assert (found, output, messages.count("\n")) == (status, "", 1)
    assert cause in messages


def test_speak_takes_an_argument_a_file_or_standard_input(cli, tmp_path):
    (tmp_path / "text.txt").write_bytes("Hej på dig.\r\n".encode("utf-8-sig"))
    cli("speak", "Hej på dig.", "-o", tmp_path / "a.wav", *VOICE)
    cli("speak", "--file", tmp_path / "text.txt", "-o", tmp_path / "b.wav", *VOICE)
    cli("speak", "-o", tmp_path / "c.wav", *VOICE, stdin="Hej på dig.\n".encode())
    a, b, c = (soundfile.read(tmp_path / f"{name}.wav")[0] for name in "abc")
    assert a.any()
    assert np.array_equal(a, b)
    assert np.array_equal(a, c)


PCM = (load_audio(HELLO) * 32767).astype("<i2").tobytes()


def test_listen_writes_one_event_a_line(cli):
    status, output, _ = cli("listen", "-", "-m", "tiny", "-f", "json", stdin=PCM + b"\0")
    events = list(map(json.loads, output.splitlines()))
    assert plain("".join(e["text"] for e in events if e["type"] == "committed")) == HELLO_TEXT
    assert (status, events[-1]["type"]) == (0, "end")


def test_listen_takes_the_microphones_blocks(cli, monkeypatch):
    class Microphone:
        def __init__(self, rate, callback, **settings):
            assert (rate, settings["dtype"], settings["channels"]) == (16000, "int16", 1)
            self.callback = callback

        def __enter__(self):
            for block in (PCM[:30_000], PCM[30_000:], b""):
                self.callback(block, len(block) // 2, None, None)

        def __exit__(self, *exception):
            pass

    monkeypatch.setitem(
        sys.modules, "sounddevice", types.SimpleNamespace(RawInputStream=Microphone)
    )
    status, output, _ = cli("listen", "-m", "tiny")
    assert (status, plain(output)) == (0, HELLO_TEXT)


def test_doctor_describes_the_machine(cli):
    subjects = {line.split()[0] for line in cli("doctor")[1].splitlines()}
    assert {"version", "device", "BLAS", "cache"} <= subjects


def test_an_output_that_cannot_be_written_stops_no_other(cli, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.flac").write_bytes(HELLO.read_bytes())
    (tmp_path / "out" / "a.txt").mkdir(parents=True)
    status, _, messages = cli("transcribe", tmp_path, *FAST, "-o", tmp_path / "out")
    assert (status, messages.count("Cannot write")) == (1, 1)
    assert (tmp_path / "out" / "b.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("command_name", ["transcribe", "align"])
def test_a_page_gets_its_waveform_from_the_one_reading(command_name, cli, tmp_path, monkeypatch):
    (script := tmp_path / "script.txt").write_text(HELLO_TEXT)
    readings = count_calls(monkeypatch, AudioReader, "blocks")
    inputs = [HELLO, script] if command_name == "align" else [HELLO]
    _, page, _ = cli(command_name, *inputs, "-m", "tiny", "-f", "html")
    assert len(readings) == 1
    _, rendered, _ = cli("render", DATA / "transcript.json", "--audio", HELLO, "-f", "html")
    ours, theirs = (re.search(r'"levels":\[[\d,]{100,}\]', each)[0] for each in (page, rendered))
    assert ours == theirs
