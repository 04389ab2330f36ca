"""Progress, resuming, cancelling and jobs, from Python."""

import io
import json
import subprocess
import sys
import threading
from typing import get_args

import numpy as np
import pytest

import mlx_speech
from mlx_speech import AudioError, CancelledError, OptionError
from mlx_speech.cli import console
from mlx_speech.core import aliases
from tests.pipeline.test_auto import auto
from tests.pipeline.test_transcriber import SPOKEN, Scripted
from tests.support import HELLO, ROOT, STORY

LONG = np.tile(SPOKEN, 3)
SECONDS = len(LONG) / 16000


def test_progress_rises_from_nothing_to_the_whole():
    calls = []
    Scripted().model().transcribe(LONG, batch_size=2, progress=lambda *call: calls.append(call))
    done, totals = zip(*calls, strict=True)
    assert (done[0], done[-1], set(totals)) == (0, SECONDS, {SECONDS})
    assert len(done) > 3
    assert list(done) == sorted(done)


def test_progress_over_many_inputs_adds_up():
    calls, model = [], Scripted().model()
    list(model.transcribe_many([LONG, LONG], progress=lambda *call: calls.append(call)))
    assert calls[-1] == (2 * SECONDS, 2 * SECONDS)


def test_speaking_counts_sentences(voice):
    calls = []
    voice.speak(
        "Hej. Tak. Farvel.", max_tokens=3, seed=0, progress=lambda *call: calls.append(call)
    )
    assert calls == [(done, 3) for done in range(4)]


def stopped_after(seconds, call, audio, folder):
    stop = threading.Event()
    with pytest.raises(CancelledError):
        call(
            audio,
            resume=folder,
            cancel=stop,
            progress=lambda done, _: done > seconds and stop.set(),
        )


@pytest.mark.parametrize(
    "audio", [SPOKEN, STORY, STORY.read_bytes()], ids=["array", "path", "bytes"]
)
@pytest.mark.parametrize("method", ["transcribe", "stream"])
def test_a_cancelled_call_goes_on_where_it_stopped(audio, method, tmp_path):
    recognizer = Scripted()

    def call(audio, **controls):
        result = getattr(recognizer.model(), method)(audio, batch_size=1, **controls)
        return result.segments if method == "transcribe" else tuple(result)

    whole, passes = call(audio), len(recognizer.batches)
    stopped_after(10, call, audio, tmp_path)
    assert passes < len(recognizer.batches) < 2 * passes
    assert call(audio, resume=tmp_path) == whole
    assert len(recognizer.batches) == 2 * passes
    assert not list(tmp_path.iterdir())


def test_other_audio_or_options_start_afresh(tmp_path):
    model, starts = Scripted().model(), []
    for audio, options in ((LONG / 2, {}), (LONG, {"language": "de"})):
        stopped_after(10, lambda *a, **c: model.transcribe(*a, batch_size=1, **c), LONG, tmp_path)
        calls = []
        model.transcribe(
            audio, resume=tmp_path, progress=lambda s, _, c=calls: c.append(s), **options
        )
        starts.append(calls[0])
    assert starts == [0, 0]


def test_auto_resumes_with_what_another_model_read(tmp_path):
    stopped_after(
        10, lambda *a, **c: auto({"ja": 1}).transcribe(*a, batch_size=1, **c), LONG, tmp_path
    )
    assert auto({"en": 1}).transcribe(LONG, resume=tmp_path).segments[0].language == "ja"


@pytest.mark.parametrize(
    "control", [{"progress": True}, {"resume": True}, {"cancel": True}], ids=str
)
def test_a_control_of_the_wrong_kind_is_refused(control):
    with pytest.raises(OptionError, match=next(iter(control))):
        Scripted().model().transcribe(SPOKEN, **control)


def test_a_stream_cannot_be_resumed(tmp_path):
    with pytest.raises(OptionError, match="Give a path"):
        Scripted().model().transcribe(io.BytesIO(HELLO.read_bytes()), resume=tmp_path)


def test_jobs_share_batches_and_end_each_in_its_own_way():
    recognizer = Scripted()
    model = recognizer.model()
    jobs = kept, dropped, _ = model.start(LONG), model.start(LONG), model.start(LONG, max_seconds=9)
    model.advance(jobs, share=1)
    assert len(recognizer.batches[0]) == 2
    with pytest.raises(OptionError, match="not finished"):
        kept.result()
    dropped.cancel()
    _, cancelled, too_long = (job.error for job in model.finish(jobs))
    assert isinstance(cancelled, CancelledError)
    assert isinstance(too_long, AudioError)
    assert kept.result() == model.transcribe(LONG)


def test_a_job_whose_batch_was_interrupted_never_ends_with_a_hole():
    def interrupt(seconds):
        raise KeyboardInterrupt

    model = Scripted(interrupt).model()
    job = model.start(SPOKEN)
    with pytest.raises(KeyboardInterrupt):
        model.advance([job])
    with pytest.raises(CancelledError, match="interrupted"):
        next(model.finish([job])).result()


def test_an_input_that_cannot_be_journalled_stops_no_other(tmp_path):
    inputs = [SPOKEN, io.BytesIO(HELLO.read_bytes())]
    good, bad = Scripted().model().transcribe_many(inputs, resume=tmp_path, return_errors=True)
    assert good.text
    assert isinstance(bad, OptionError)


def test_journals_are_gone_once_the_last_transcript_is_taken(tmp_path):
    results = Scripted().model().transcribe_many([SPOKEN, SPOKEN], resume=tmp_path)
    assert next(results).text
    assert list(tmp_path.iterdir())
    assert next(results).text
    assert not list(tmp_path.iterdir())


def test_a_transcript_is_plain_data_and_shows_briefly():
    result = Scripted().model().transcribe(LONG)
    assert result.to_dict() == json.loads(mlx_speech.format_transcript(result, "json"))
    assert result.text[:20] in repr(result)
    assert len(repr(result)) < 120 < len(result.text)


def test_the_bar_shows_per_cent_and_time_left(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    clock = iter([0, 20])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(console, "time", type("Time", (), {"monotonic": lambda: next(clock)}))
    with console.progress() as show:
        show("talk.m4a", 100, 1000)  # Resumed here.
        show("talk.m4a", 250, 1000)
    assert "25%" in screen.getvalue()
    assert "0:01:40 left" in screen.getvalue()


def test_a_type_checker_knows_what_load_gives(tmp_path):
    pytest.importorskip("mypy", reason="mypy is in the `lint` extra")
    (tmp_path / "script.py").write_text(
        "from typing import assert_type\n"
        "import mlx_speech as m\n"
        "assert_type(m.load('base').transcribe('a.wav', language='en'), m.Transcript)\n"
        "assert_type(m.load().transcribe('a.wav').words[0].start, float)\n"
        "assert_type(m.load('plapre').speak('Hej.'), m.Speech)\n"
        "assert_type(m.load('folder'), m.Transcriber | m.Speaker)\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "script.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_typed_aliases_are_the_real_ones():
    typed = {*get_args(aliases.RecognizerAlias), *get_args(aliases.VoiceAlias)}
    assert typed == {"auto", *aliases.ALIASES} - {"pyannote", "campplus"}
