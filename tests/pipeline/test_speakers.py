import csv
import html
import io
import json
import re
import threading

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import Segment, Transcript, Turn, Word, format_transcript, load_audio
from mlx_speech.audio.channels import without_leaks
from mlx_speech.core.speakers import SpeakerPlan
from mlx_speech.pipeline.speakers import attribution
from mlx_speech.pipeline.speakers.clustering import Pieces, cluster
from tests.support import AUDIO8, HELLO, HELLO_TEXT, SPEECH, needs_speech, plain, plain_wer, table
from tools import campplus

PAUSE = np.zeros(12_000, np.float32)


@pytest.fixture(scope="module")
def model():
    return {"speaker_model": campplus.weights()}


@pytest.fixture(scope="module")
def dialogue():
    """Two readers in turn, a channel each, and the words of each turn."""
    clips = [row for row in table("en.tsv") if 3.5 < float(row["seconds"]) < 8]
    readers = {}
    for row in clips:
        readers.setdefault(row["file"].split("-")[1], []).append(row)
    first, second = [rows for rows in readers.values() if len(rows) > 1][:2]
    rows = [first[0], second[0], first[1], second[1]]
    turns = [np.concatenate([load_audio(SPEECH / row["file"]), PAUSE]) for row in rows]
    turns = [turn / np.abs(turn).max() / 2 for turn in turns]
    stereo = [np.outer(turn, (n % 2 == 0, n % 2 == 1)) for n, turn in enumerate(turns)]
    return np.concatenate(stereo).astype(np.float32), [row["text"] for row in rows]


def speeches(transcript):
    found = []
    for segment in transcript.segments:
        assert {word.speaker for word in segment.words} == {segment.speaker}
        if not found or found[-1][0] != segment.speaker:
            found.append([segment.speaker, ""])
        found[-1][1] += segment.text
    return tuple(zip(*found, strict=True))


def assert_dialogue(transcript, texts, names):
    who, said = speeches(transcript)
    assert who == names * 2
    assert all(plain_wer(text, heard) < 40 for text, heard in zip(texts, said, strict=True))
    assert [segment.id for segment in transcript.segments] == list(range(len(transcript.segments)))


@needs_speech
def test_voices_are_named_in_order_and_a_resumed_job_agrees(tiny, model, dialogue, tmp_path):
    stereo, texts = dialogue
    audio, options = np.pad(stereo.sum(1), (200_000, 0)), model | {"speaker_names": "Ada, Ben"}
    audio = np.concatenate([audio, np.zeros(480_000, np.float32)])
    whole = tiny.transcribe(audio, **options, batch_size=1)
    assert_dialogue(whole, texts, ("Ada", "Ben"))
    assert whole.text == tiny.transcribe(audio).text

    stop, options = threading.Event(), options | {"resume": tmp_path, "batch_size": 1}
    with pytest.raises(mlx_speech.CancelledError):
        tiny.transcribe(audio, **options, cancel=stop, progress=lambda done, _: done and stop.set())
    assert list(tiny.stream(audio, **options)) == list(whole.segments)


def test_a_finished_journal_keeps_its_speakers(tiny, model, tmp_path):
    (done,) = tiny.finish([tiny.start(HELLO, journal=tmp_path / "j", **model)])
    again = tiny.start(HELLO, journal=tmp_path / "j", **model)
    assert again.finished
    assert again.result().to_dict() == done.result().to_dict()
    assert {word.speaker for word in again.result().words} == {"SPEAKER_00"}


def test_a_model_without_word_times_gets_speakers_on_borrowed_ones(model):
    audio8 = mlx_speech.load(AUDIO8 / "checkpoint", dtype="float32")
    result = audio8.transcribe(HELLO, max_tokens=6, vad="off", **model)
    assert {each.speaker for each in (*result.segments, *result.words)} == {"SPEAKER_00"}
    assert result.words


@needs_speech
def test_the_command_writes_rttm_and_honours_counts(cli, dialogue, tmp_path):
    soundfile.write(file := tmp_path / "a talk.wav", dialogue[0], 16000)
    quiet = SPEECH / "nonspeech"

    def labels(*options):
        status, text, _ = cli("diarize", *options)
        assert status == 0
        assert all(
            line.split()[1] == "a_talk" and len(line.split()) == 10 for line in text.splitlines()
        )
        return list(dict.fromkeys(line.split()[7] for line in text.splitlines()))

    model = "--speaker-model", campplus.weights()
    assert labels(file, quiet, *model, "--speaker-names", "Ada L,Ben") == ["Ada_L", "Ben"]
    assert labels(file, *model, "--max-speakers", 1) == ["SPEAKER_00"]
    assert len(labels(file, *model, "--speakers", 3)) == 3
    assert labels(file, "--split-channels") == ["CHANNEL_1", "CHANNEL_2"]
    assert cli("diarize", file, *model, "-f", "json", "-o", tmp_path)[0] == 0
    turns = json.loads((tmp_path / "a talk.json").read_text())["turns"]
    assert [Turn(**each) for each in turns] == mlx_speech.diarize(file, speaker_model=model[1])


def test_a_finished_transcript_gets_speakers_and_keeps_its_corrections(cli, dialogue, tmp_path):
    soundfile.write(file := tmp_path / "talk.wav", dialogue[0], 16000)
    model = "--speaker-model", campplus.weights()
    starts = [turn.start for turn in mlx_speech.diarize(file, speaker_model=model[1])]
    own = {"text": " NAVSEA", "corrections": (("NavC", "NAVSEA"),)}
    segments = tuple(Segment(start=at, end=at + 1, **own) for at in (starts[0], starts[-1]))
    (path := tmp_path / "talk.json").write_text(
        format_transcript(Transcript(segments=segments, duration=30), "json")
    )
    command = "diarize", file, *model, "--transcript", path, "--speaker-names", "Ada,Ben"
    assert cli(*command, "-f", "txt")[1] == "Ada: NAVSEA\nBen: NAVSEA\n"
    assert (
        mlx_speech.read_transcript(cli(*command)[1]).segments[1].corrections == own["corrections"]
    )
    assert "is an input" in cli(*command, "-o", path)[2]


def leaking(stereo, decibels, delay):
    rng = np.random.default_rng(0)
    room = np.zeros(delay + 2400)
    room[delay:] = 0.03 * rng.standard_normal(2400) * np.exp(-np.arange(2400) / 600)
    room[delay] = 1
    leaks = np.stack([np.convolve(each, room)[: len(each)] for each in stereo.T[::-1]], axis=1)
    noise = 2e-4 * rng.standard_normal(stereo.shape)
    return (stereo + leaks * 10 ** (decibels / 20) + noise).astype(np.float32)


@needs_speech
@pytest.mark.parametrize(("decibels", "delay"), [(-99, 0), (-30, 3200), (-20, 80), (-8, 80)])
def test_leaks_are_silenced_and_voices_are_kept(dialogue, decibels, delay):
    stereo = dialogue[0]
    heard = leaking(stereo, decibels, delay)
    kept = np.stack(without_leaks(heard.T), axis=1) != 0
    assert (stereo**2 * kept).sum() > 0.999 * (stereo**2).sum()
    assert (stereo[:, ::-1] ** 2 * kept).sum() < 0.01 * (stereo**2).sum()


@needs_speech
def test_both_voices_are_kept_when_they_talk_at_once(dialogue):
    stereo = dialogue[0].copy()
    stereo[:, 1] = 0.5 * np.roll(stereo[:, 1], -40_000)
    kept = np.stack(without_leaks(leaking(stereo, -25, 80).T), axis=1) != 0
    assert ((stereo**2 * kept).sum(0) > 0.99 * (stereo**2).sum(0)).all()


@needs_speech
def test_channels_are_merged_by_time_with_each_voice_once(tiny, dialogue):
    stereo, texts = dialogue
    result = tiny.transcribe(leaking(stereo, -15, 80)[:, ::-1], split_channels=True)
    assert_dialogue(result, texts, ("CHANNEL_2", "CHANNEL_1"))


def test_equal_channels_are_one_voice_and_one_channel_is_refused(tiny):
    twice = np.stack([np.repeat(load_audio(HELLO), 3)] * 2, axis=1)
    result = tiny.transcribe(twice, sample_rate=48_000, split_channels=True)
    assert (plain(result.text), speeches(result)[0]) == (HELLO_TEXT, ("CHANNEL_1",))
    with pytest.raises(mlx_speech.AudioError, match="one channel"):
        tiny.transcribe(HELLO, split_channels=True)


@pytest.mark.parametrize(
    "options",
    [
        "--speakers 0",
        "--speakers 1000",
        "--speakers 2 --max-speakers 3",
        "--min-speakers 3 --max-speakers 2",
        "--speakers 2 --speaker-names Ada",
        "--max-speakers 1 --speaker-names Ada,Ben",
        "--speaker-names Ada,,Ben",
        "--speaker-names Ada,Ada",
        "--speaker-names Ada\x1b[2J",
        "--split-channels --speakers 2",
        "--split-channels --diarize",
        "--diarize --n-best 2",
    ],
)
@pytest.mark.parametrize("command", ["transcribe", "diarize"])
def test_wrong_counts_and_names_get_one_line(cli, command, options):
    status, text, messages = cli(command, HELLO, *options.split())
    assert (status, text, messages.count("\n")) == (2, "", 1)


def test_names_that_do_not_match_the_speakers_get_a_warning(caplog):
    called = attribution.names("xyx", SpeakerPlan(names=("SPEAKER_01",)), "a.wav")
    assert called == {"x": "SPEAKER_01", "y": "SPEAKER_01_"}
    assert "a.wav has 2 speakers, not the 1 named" in caplog.text


@pytest.mark.parametrize("name", ["<b>A&amp;B</b>", "=1+1", '"Q', "a --> b", "{\\an8}"])
def test_a_name_stays_text(name):
    segment = Segment(start=0, end=1, text=" Hello.", speaker=name)
    transcript = Transcript(segments=(segment,), duration=1)
    txt, srt, vtt, tsv, data = (
        format_transcript(transcript, each) for each in ("txt", "srt", "vtt", "tsv", "json")
    )
    assert txt == srt.split("\n", 2)[2].replace("\u2060", "")[:-1] == f"{name}: Hello.\n"
    assert not re.search(r"</?b|&amp|-->|\{\\", srt.split("\n", 2)[2])
    assert html.unescape(re.search(r"\n<v ([^<>]*)>Hello\.\n", vtt)[1]) == name
    (row,) = csv.DictReader(io.StringIO(tsv), delimiter="\t")
    assert (row["speaker"].lstrip("\u2060"), row["speaker"][0] in '="') == (name, False)
    assert json.loads(data)["segments"][0]["speaker"] == name


def planted(seed, people, count, noise=1.0, shared=0.3):
    """Pieces of a conversation among `people`, whose voices have `shared` in common."""
    rng = np.random.default_rng(seed)
    voices = rng.standard_normal((people, 192)) + np.sqrt(shared) * rng.standard_normal(192)
    who = np.resize(np.repeat(np.arange(people), 3), count)
    frames = rng.integers(60, 125, count)
    vectors = (
        voices[who] + noise * rng.standard_normal((count, 192)) * np.sqrt(75 / frames)[:, None]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Pieces(frames.cumsum() - frames, frames.cumsum(), who % 3, vectors), who


@settings(max_examples=30)
@given(st.integers(0, 99), st.integers(1, 8), st.sampled_from([0.4, 0.8, 1.6]))
def test_the_number_of_voices_is_found_whatever_the_models_scale(seed, people, noise):
    pieces, who = planted(seed, people, 96, noise)
    labels = cluster(pieces, 1, 100)
    assert len(set(labels)) == len(set(zip(who, labels, strict=True))) == people


@given(st.integers(0, 99), st.integers(1, 30), st.integers(1, 6), st.integers(0, 2))
def test_counts_are_honoured_as_far_as_there_is_speech(seed, count, fewest, more):
    labels = cluster(planted(seed, 3, count)[0], fewest, fewest + more)
    assert min(fewest, count) <= len(set(labels)) <= fewest + more
    assert labels.min() >= 0


def test_labels_hold_over_three_hours():
    pieces, who = planted(0, 5, 6000)
    labels = cluster(pieces, 1, 100)
    assert len(set(labels)) == len(set(zip(who, labels, strict=True))) == 5


@given(st.lists(st.tuples(st.sampled_from("AB C"), st.integers(3, 6)), min_size=1, max_size=6))
def test_words_keep_their_order_and_take_their_turns_speaker(script):
    truth = [speaker for speaker, count in script for _ in range(count)]
    ends = np.cumsum([count for _, count in script]).tolist()
    words = [Word(f" w{n}" + "." * (n + 1 in ends), n, n + 1, 1.0) for n in range(len(truth))]
    # The turns are late by half a word, as a model's word times can be early.
    turns = [Turn(end - n + 0.5, end + 0.4, s) for (s, n), end in zip(script, ends, strict=True)]
    segments = [
        Segment(start=own[0].start, end=own[-1].end, text="".join(w.word for w in own), words=own)
        for own in (tuple(words[first : first + 7]) for first in range(0, len(words), 7))
    ]
    found = attribution.by_turns(segments, turns)
    assert [(w, s.speaker) for s in found for w in s.words] == list(zip(words, truth, strict=True))
    assert all(s.text == "".join(word.word for word in s.words) for s in found)
