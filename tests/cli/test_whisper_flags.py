"""What people bring from `whisper` and `mlx_whisper`, and the commands that finish a transcript."""

import json
import shutil
import subprocess
import sys

import av
import docx
import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech import load_audio
from mlx_speech.audio.reader import AudioReader
from mlx_speech.core import clock
from tests.support import DATA, HELLO, HELLO_TEXT, STORY, command, plain, reference

TINY = "--model", "tiny"


def test_every_flag_of_whisper_is_taken(cli, tmp_path, monkeypatch):
    parsers = []

    def capture(parser):
        parsers.append(parser)
        raise SystemExit

    reference("whisper")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("argparse.ArgumentParser.parse_args", capture)
        sys.modules["whisper.transcribe"].cli()
    values = {"model": "tiny", "output_dir": tmp_path, "language": "English", "fp16": False}
    values |= {"initial_prompt": "Hello.", "word_timestamps": True, "max_line_width": 20}
    flags = [action for action in parsers[0]._actions if action.dest not in ("help", "audio")]
    arguments = [x for f in flags for x in (f"--{f.dest}", values.get(f.dest, f.default))]
    status, _, messages = cli(HELLO, *arguments, "--output-name", "named")
    assert status == 0
    assert all(line.startswith("note: --") for line in messages.splitlines())
    assert "--threads has no effect" in messages
    assert plain((tmp_path / "named.txt").read_text()) == HELLO_TEXT
    assert len(list(tmp_path.iterdir())) == 5


def test_verbose_false_leaves_out_notes(cli):
    assert cli("transcribe", HELLO, *TINY, "--verbose", "False", "--threads", 2)[2] == ""


def test_an_output_with_a_formats_suffix_is_a_file(cli, tmp_path):
    assert cli("transcribe", HELLO, *TINY, "-o", tmp_path / "new" / "talk.srt")[0] == 0
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["talk.srt"]
    assert (tmp_path / "new" / "talk.srt").read_text().startswith("1\n00:00:00,")


def test_a_file_never_gets_another_format_than_its_suffix_says(cli, tmp_path):
    status, _, messages = cli("transcribe", HELLO, *TINY, "-f", "vtt", "-o", tmp_path / "a.srt")
    assert (status, "in .vtt" in messages, list(tmp_path.iterdir())) == (2, True, [])


def test_render_needs_no_mlx_and_never_replaces_its_input(cli, tmp_path):
    shutil.copy(DATA / "transcript.json", source := tmp_path / "a.json")
    shutil.copy(HELLO, tmp_path / "a.flac")
    script = (
        "import sys, mlx_speech.cli as c; c.main(sys.argv[1:]); assert 'mlx' not in sys.modules"
    )
    arguments = "render", source, "-o", tmp_path / "pages" / "a.html"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert '"audio":"../a.flac"' in (tmp_path / "pages" / "a.html").read_text()
    status, _, messages = cli("render", source, "-f", "all", "-o", tmp_path)
    assert (status, "is an input" in messages) == (2, True)
    assert cli("render", HELLO, source, tmp_path / "none.json")[:2] == (1, "Hi\n")


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1:30", 90), ("01:00:01,5", 3601.5)])
def test_times_are_seconds_or_a_clock(text, seconds):
    assert clock.spans(text, None, None) == ((seconds, float("inf")),)


@pytest.mark.parametrize("span", ["--start -1", "--start 1:75", "--start 2 --end 1", "--end 0"])
def test_impossible_spans_get_one_line(cli, span):
    status, _, messages = cli("transcribe", HELLO, *span.split())
    assert (status, messages.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("m4a", "aac"), ("ogg", "libopus")],
)
def test_a_span_is_that_part_of_the_whole(tmp_path, suffix, codec):
    with av.open(path := tmp_path / f"a.{suffix}", "w") as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(load_audio(STORY)[None, :320_000], "flt", "mono")
        frame.rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    expected = load_audio(path)[160_000:240_000]
    expected[16_000:48_000] = 0
    found = np.concatenate(list(AudioReader(path).blocks(((10, 11), (13, 15)))))
    assert found.shape == expected.shape
    assert np.corrcoef(found, expected)[0, 1] > 0.98


def test_times_stay_absolute_and_the_rest_is_not_heard(tiny):
    hello = np.pad(load_audio(HELLO), (0, 160_000))[:160_000]
    audio = np.concatenate([load_audio(STORY)[:160_000], hello, load_audio(STORY)])
    result = tiny.transcribe(audio, start=10, end="0:20")
    assert plain(result.text) == HELLO_TEXT
    assert 10 <= result.segments[0].start < result.segments[-1].end < 14
    with pytest.raises(mlx_speech.AudioError, match="earlier start"):
        tiny.transcribe(HELLO, start=60)


def test_listen_saves_its_transcript_and_audio(tmp_path):
    pcm = (load_audio(HELLO) * 32767).astype("<i2")
    saving = "-o", tmp_path / "a.json", "--save-audio", tmp_path / "a.flac"
    done = command("listen", "-", *TINY, *saving, input=pcm.tobytes())
    assert plain(json.loads((tmp_path / "a.json").read_text())["text"]) == HELLO_TEXT
    assert plain(done.stdout.decode()) == HELLO_TEXT
    assert np.array_equal(soundfile.read(tmp_path / "a.flac", dtype="int16")[0], pcm)
    assert b"already exists" in command("listen", "-", *TINY, *saving, input=b"").stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((HELLO, "-m", "tiny", "-osrt", "-nt"), "for -osrt give -f srt -o DIR; leave out -nt"),
        (("-f", HELLO), "the file's name alone"),
        ((HELLO, "-m", "models/ggml-tiny.bin"), "Use --model tiny"),
        ((HELLO, "-m", "ggml-large-v3-turbo-q5_0.bin"), "large-v3-turbo."),
        ((HELLO, "-l", "en", "--language", "de"), "--language is given twice"),
        ((HELLO, "--hotwords", "a", "--hotwords", "b"), "with commas"),
    ],
)
def test_another_programs_habit_gets_our_spelling(cli, arguments, advice):
    status, output, message = cli(*arguments)
    assert (bool(status), output, message.count("\n"), advice in message) == (True, "", 1, True)


def test_formats_add_up_and_whisper_cpps_json_is_read(cli, tmp_path):
    said = {"offsets": {"from": 500, "to": 1500}, "text": " אני עובד עם Kubernetes."}
    data = {"result": {"language": "he"}, "transcription": [said]}
    (path := tmp_path / "a.json").write_text(json.dumps(data))
    cli("render", path, "-f", "srt", "-f", "docx", "-o", out := tmp_path / "out")
    assert "00:00:00,500 --> 00:00:01,500" in (out / "a.srt").read_text()
    word = docx.Document(out / "a.docx")
    assert word.paragraphs[2].runs[0].font.rtl and 'w:bidi="he"' in word.styles.element.xml


def test_a_first_boost_that_is_no_number_is_refused(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("Kanade,n/a\nPlapre,2\n")
    assert "Kanade, n/a" in cli(HELLO, "--hotwords", path)[2]


def test_two_names_for_one_folder_are_not_enrolled(tmp_path):
    segments = (mlx_speech.Segment(start=0, end=1, text="a", speaker=s) for s in ("Ann", "ann "))
    with pytest.raises(mlx_speech.TranscriptError, match="share a folder"):
        mlx_speech.enroll(mlx_speech.Transcript(segments=(*segments,), duration=1), HELLO, tmp_path)
