import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import Alternative, OutputError, Segment, Word, load_audio
from mlx_speech.models.speech_llm.recognizer import SpeechLlm
from mlx_speech.pipeline import stages
from mlx_speech.pipeline.journal import Entry, Journal
from tests.support import AUDIO8, COMMAND, DIGITS, HELLO, STORY, count_calls

SEGMENT = Segment(
    start=0.5,
    end=1.25,
    text=" æ\n",
    tokens=(1, 2),
    words=(Word(" æ", 0.5, 1.25, 0.9),),
    alternatives=(Alternative("æ", (1,), -0.1, -0.2),),
)
ENTRY = Entry(
    turns=[],
    chunks=2,
    segments=[SEGMENT],
    seconds=3.0,
    votes={"m": {"da": 1.5}},
    last=False,
)


@pytest.fixture
def job(tmp_path):
    """The arguments of a job of two files and a dozen batches, less its output folder."""
    soundfile.write(tmp_path / "long.wav", np.tile(load_audio(STORY), 5), 16000)
    model = "--model", AUDIO8 / "checkpoint", "--max-tokens", 30, "--batch-size", 1
    model += ("--vad", "off")  # Random weights would have every chunk decoded again.
    return ["transcribe", HELLO, tmp_path / "long.wav", *model, "-f", "json", "-o"]


def outputs(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def journalled(folder):
    lines = [
        line for path in folder.glob(".*.journal") for line in path.read_text().split("\n")[1:-1]
    ]
    return sum(json.loads(line)["chunks"] for line in lines)


@pytest.fixture
def batches(monkeypatch):
    """The windows that go through the stages."""
    windows, transcribe = [], stages.in_full

    def counted(batch):
        windows.extend(batch)
        return transcribe(batch)

    monkeypatch.setattr(stages, "in_full", counted)
    return windows


def test_a_killed_job_goes_on_where_it_stopped(job, tmp_path, cli, batches, interruptible):
    assert cli(*job, tmp_path / "unbroken")[0] == 0
    total = len(batches)
    stops = [(1, signal.SIGKILL), (5, signal.SIGKILL), (3, signal.SIGINT)]
    for done, kill in stops:
        folder = tmp_path / f"stopped-{done}"
        with subprocess.Popen(
            [*COMMAND, *map(str, job), folder], stderr=subprocess.PIPE
        ) as process:
            while journalled(folder) < done:
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(kill)
            assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == (130 if kill == signal.SIGINT else -kill)
        left, before = total - journalled(folder), len(batches)
        assert cli(*job, folder)[0] == 0
        assert len(batches) - before == left
        assert outputs(folder) == outputs(tmp_path / "unbroken")


@pytest.mark.parametrize("change", [None, "file", "option"])
def test_after_a_full_disk_only_an_unchanged_job_is_resumed(tmp_path, cli, monkeypatch, change):
    samples = load_audio(HELLO)
    soundfile.write(file := tmp_path / "a.wav", samples, 16000)
    arguments = ["transcribe", file, "-m", DIGITS, "-o", tmp_path / "out"]

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        status, _, messages = cli(*arguments)
    assert (status, messages.count("\n")) == (1, 1)
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".journal"]

    if change == "file":
        soundfile.write(file, samples / 2, 16000)
    passes = count_calls(monkeypatch, SpeechLlm, "encode")
    assert cli(*arguments, *["--max-tokens", 5] * (change == "option"))[0] == 0
    assert bool(passes) == bool(change)
    assert list(outputs(tmp_path / "out")) == ["a.txt"]


@given(st.integers(0, 1500))
def test_a_journal_cut_anywhere_keeps_its_whole_entries(tmp_path, length):
    (path := tmp_path / "journal").unlink(missing_ok=True)
    journal = Journal(path, "job")
    for _ in range(3):
        journal.append(ENTRY)
    path.write_bytes(kept := path.read_bytes()[:length])
    whole = max(0, kept.count(b"\n") - 1)
    (journal := Journal(path, "job")).append(ENTRY)
    assert journal.entries == [ENTRY] * whole
    assert Journal(path, "job").entries == [ENTRY] * (whole + 1)


def test_a_version_1_journal_is_started_afresh(tmp_path):
    segment = '{"id": 0, "start": 0.5, "end": 1.0, "text": " Hi", "tokens": [7], "words": [], "timed_tokens": [], "alternatives": [], "language": "en", "temperature": 0.0, "avg_logprob": -0.1, "no_speech_prob": 0.0}'  # noqa: E501
    state = '"seconds": 1.0, "language": "en", "language_weights": {}, "model": "m", "last": true'
    lines = (
        '{"format_version": 1, "fingerprint": "job"}',
        f'{{"chunks": 1, "segments": [{segment}], {state}}}',
    )
    (tmp_path / "journal").write_text("\n".join(lines) + "\n")
    (journal := Journal(tmp_path / "journal", "job")).append(ENTRY)
    assert (journal.entries, Journal(tmp_path / "journal", "job").entries) == ([], [ENTRY])


def test_a_later_releases_journal_is_left_alone(tmp_path):
    (tmp_path / "journal").write_text('{"format_version": 4}\n')
    with pytest.raises(OutputError, match="later release"):
        Journal(tmp_path / "journal", "job")


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(OutputError, match="not a journal"):
        Journal(tmp_path / "notes", "job")
