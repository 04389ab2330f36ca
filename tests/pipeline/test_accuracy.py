"""Real weights on human speech, end to end."""

import difflib
import functools

import numpy as np
import pytest

import mlx_speech
from tests.support import SPEECH, english_wer, long_reference, needs_speech, plain, table

pytestmark = [needs_speech, pytest.mark.slow]
load = functools.lru_cache(1)(functools.partial(mlx_speech.load, dtype="float32"))
SENTENCE = "he began a confused complaint against the wizard who had vanished behind the curtain"
SENTENCE += " on the left"


def texts(model, files, **options):
    return [result.text for result in load(model).transcribe_many(files, **options)]


@pytest.mark.parametrize(
    ("model", "beam_size", "limit"), [("base", 1, 7.0), ("parakeet", 1, 3.5), ("parakeet", 4, 3.5)]
)
def test_the_long_recording_loses_no_speech(model, beam_size, limit):
    found = texts(model, [SPEECH / "long/read.flac"], beam_size=beam_size)
    assert english_wer([long_reference()], found) <= limit


def test_short_clips():
    rows = table("en.tsv")
    found = texts("base", [SPEECH / row["file"] for row in rows])
    assert english_wer([row["text"] for row in rows], found) <= 7.2


def test_every_format_gives_the_sentence():
    assert list(map(plain, texts("base", (SPEECH / "formats").iterdir()))) == [SENTENCE] * 19


@pytest.mark.parametrize("model", ["tiny", "base", "parakeet"])
def test_non_speech_gives_nothing(model):
    assert texts(model, (SPEECH / "nonspeech").iterdir()) == [""] * 4


@pytest.mark.parametrize(("model", "limit"), [("base", 12), ("auto", 3)])
def test_other_languages_are_detected_and_right(model, limit):
    rows = table("multi.tsv")
    results = list(load(model).transcribe_many(SPEECH / row["file"] for row in rows))
    assert [result.language for result in results] == [row["language"] for row in rows]
    assert english_wer([row["text"] for row in rows], [result.text for result in results]) <= limit


@pytest.mark.parametrize("model", ["base", "parakeet"])
def test_word_starts_agree_with_a_forced_aligner(model):
    rows = table("words.tsv")
    words = load(model).transcribe(SPEECH / rows[0]["file"], word_timestamps=True).words
    matcher = difflib.SequenceMatcher(
        None, [r["word"] for r in rows], [plain(w.word) for w in words]
    )
    pairs = [(a + i, b + i) for a, b, size in matcher.get_matching_blocks() for i in range(size)]
    assert len(pairs) >= 22
    assert np.mean([abs(words[b].start - float(rows[a]["start"])) for a, b in pairs]) <= 0.10


def test_turbo_adds_nothing_to_the_applause():
    (text,) = texts("turbo", [SPEECH / "en/jfk.flac"])
    assert plain(text).endswith("for your country")


def test_auto_keeps_short_english_from_turbo_and_writes_short_spanish():
    model = load("auto")
    clips = [mlx_speech.load_audio(SPEECH / row["file"])[:40_000] for row in table("en.tsv")]
    chosen = [result.model for result in model.transcribe_many(clips)]
    assert sum("parakeet" in name for name in chosen) >= 0.9 * len(clips)
    spanish = mlx_speech.load_audio(SPEECH / "multi/es-confbridge-only-participant.flac")[:24_000]
    result = model.transcribe(spanish, language="es")
    assert plain(result.text).startswith("usted es") and "parakeet" in result.model
