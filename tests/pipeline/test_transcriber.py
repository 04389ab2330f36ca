import io
import itertools
import logging
from dataclasses import replace

import numpy as np
import pytest

from mlx_speech import AudioError, ModelError, OptionError, Segment, Word, load_audio
from mlx_speech.models.parakeet.recognizer import V3
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline import invented, lost
from mlx_speech.pipeline.routers import Auto, OneModel
from tests.support import (
    HELLO,
    HELLO_TEXT,
    STORY,
    STORY_TEXT,
    count_calls,
    marked,
    plain,
    plain_wer,
    transcriber,
)

SPOKEN = load_audio(STORY)
TIME = np.arange(8000) / 16000
MUSIC = np.concatenate(
    [np.sin(1400 * pitch * TIME) * np.exp(-3 * TIME) for pitch in (1, 1.5, 1.2, 2) * 8]
)
MUSIC = MUSIC.astype(np.float32)


class Scripted:
    """A recogniser that answers from a function of each clip's length."""

    def __init__(self, answer=lambda seconds: [said(0, seconds)], heard=(), **traits):
        self.answer, self.heard, self.batches = answer, itertools.cycle(heard or [{}]), []
        traits = {"name": "scripted", "languages": ("en", "de", "ja")} | traits
        self.traits = Traits(bytes_per_chunk=1, detects_language=bool(heard), **traits)

    def check(self, options):
        pass

    def encode(self, clips):
        self.batches.append([len(clip) / 16000 for clip in clips])
        return self.batches[-1]

    def detect_language(self, encoded):
        return [next(self.heard) for _ in encoded]

    def decode(self, encoded, languages, options, lm):
        pairs = zip(encoded, languages, strict=True)
        return [
            [replace(s, language=code) for s in self.answer(seconds)] for seconds, code in pairs
        ]

    def model(self):
        return transcriber(OneModel(self))


def said(start, end, **fields):
    """Unrepetitive text at a natural rate."""
    letters = np.random.default_rng(round(end * 99)).integers(97, 123, round((end - start) * 14))
    return Segment(
        **{"start": start, "end": end, "text": " " + bytes(letters.tolist()).decode()} | fields
    )


def covered_seconds(result):
    return sum(segment.end - segment.start for segment in result.segments)


def test_a_long_recording_is_whole_and_in_order(tiny):
    result = tiny.transcribe(STORY, word_timestamps=True)
    assert plain_wer(STORY_TEXT, result.text) < 12
    assert [segment.id for segment in result.segments] == list(range(len(result.segments)))
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[-1] <= result.duration == pytest.approx(len(SPOKEN) / 16000)
    assert result.language_probabilities["en"] > 0.8


def test_silence_and_music_around_speech_add_nothing(tiny):
    hello = load_audio(HELLO)
    inputs = [np.concatenate([np.zeros(640_000), hello, np.zeros(640_000)]), MUSIC, hello / 300]
    late, music, quiet = tiny.transcribe_many(inputs)
    assert (plain(late.text), music.text, plain(quiet.text)) == (HELLO_TEXT, "", HELLO_TEXT)
    assert late.segments[0].start == pytest.approx(40, abs=0.3)


@pytest.mark.parametrize("times", [3, 7])
def test_speech_that_is_really_repeated_is_kept(tiny, times):
    result = tiny.transcribe(np.tile(load_audio(HELLO), times))
    assert plain(result.text) == " ".join([HELLO_TEXT] * times)


def test_speech_that_got_no_words_is_decoded_again():
    stops_early = Scripted(lambda seconds: [said(0, seconds if seconds < 16 else 10)])
    assert covered_seconds(stops_early.model().transcribe(SPOKEN[:400_000])) > 23


def test_text_that_stops_at_a_pause_is_kept_and_only_the_rest_is_heard_again():
    audio = np.concatenate([SPOKEN[:160_000], np.zeros(8000, np.float32), SPOKEN[160_000:240_000]])
    stops_early = Scripted(lambda seconds: [said(0, min(seconds, 10.1))])
    first, rest = stops_early.model().transcribe(audio).segments
    assert list(map(len, stops_early.batches)) == [1, 1]
    assert first.end <= rest.start < 10.6
    assert rest.end > 15


def test_text_that_stops_in_mid_sound_is_heard_again_from_the_silence_before():
    speech = SPOKEN[160_000:400_000].copy()
    speech[144_000:176_000] += 0.2 * np.sin(np.arange(32_000) / 9)  # No dip near 20.5 s.
    audio = np.concatenate([SPOKEN[:160_000], np.zeros(8000, np.float32), speech])
    stops_early = Scripted(
        lambda seconds: [said(0, 10.2), said(10.4, 20.5)] if seconds > 20 else [said(0, seconds)]
    )
    first, rest = stops_early.model().transcribe(audio).segments
    assert list(map(len, stops_early.batches)) == [1, 1]
    assert first.end <= rest.start < 10.6
    assert rest.end > 25


@pytest.mark.parametrize("pause", [10.5, 12.5, 13.5])
def test_lost_speech_is_cut_at_an_earlier_pause_rather_than_inside_a_word(pause):
    chunk = marked(SPOKEN[:400_000])
    level, voice = chunk.activity.level, chunk.clear_voice
    level[chunk.frames(8, 17)] = np.median(level[voice])  # Words that run together.
    level[chunk.frames(pause, pause + 0.2)] -= 30
    first, rest = lost.parts_to_redo([said(0, 14.5)], chunk)
    assert pause <= first.start + first.seconds <= rest.start <= pause + 0.2


@pytest.mark.parametrize(
    "when_long",
    [
        lambda seconds: [],
        lambda seconds: [said(0, seconds, text=" Yes.")],
        lambda seconds: [said(0, seconds, text=" Thank you." * 30)],
    ],
    ids=["empty", "sparse", "loop"],
)
def test_a_chunk_with_doubtful_text_is_decoded_again_in_parts(when_long):
    model = Scripted(
        lambda seconds: when_long(seconds) if seconds > 18 else [said(0, seconds)]
    ).model()
    result = model.transcribe(SPOKEN[:400_000])
    assert covered_seconds(result) > 23
    assert len(result.text) > 300
    assert "Thank" not in result.text


def test_a_phrase_repeated_faster_than_anyone_speaks_is_said_once():
    words = tuple(Word(text, 0, 1, 1) for text in (" Well", *(" you", " know") * 60))
    segment = said(0, 2, text="".join(word.word for word in words), words=words)
    (kept,) = invented.believable([segment], marked(SPOKEN[:32_000]), 0.5, None)
    assert kept.text == " Well you know"


def test_batches_fill_across_files_and_a_bad_one_stops_nothing():
    recognizer, clip = Scripted(), SPOKEN[:50_000]
    inputs = [clip, b"junk", SPOKEN, clip]
    results = list(recognizer.model().transcribe_many(inputs, batch_size=3, return_errors=True))
    assert [type(each).__name__ for each in results] == [
        "Transcript",
        "AudioError",
        *["Transcript"] * 2,
    ]
    assert len(recognizer.batches[0]) == 3
    assert results[0].segments == results[3].segments
    with pytest.raises(AudioError):
        recognizer.model().transcribe(io.BytesIO(b"junk"))


def test_streaming_is_lazy_and_collects_to_the_transcript():
    recognizer, audio = Scripted(), np.tile(SPOKEN, 3)
    stream = recognizer.model().stream(audio, batch_size=2)
    first = next(stream)
    assert len(recognizer.batches) == 1
    assert (first, *stream) == recognizer.model().transcribe(audio).segments


def test_a_chunk_keeps_the_recordings_language_unless_it_is_plainly_another():
    heard = [{"en": 0.9, "de": 0.1}, {"en": 0.4, "de": 0.6}, {"en": 0.01, "de": 0.99}]
    result = Scripted(heard=heard).model().transcribe(np.tile(SPOKEN, 2))
    assert [segment.language for segment in result.segments[:3]] == ["en", "en", "de"]


@pytest.mark.parametrize(
    ("heard", "options", "loaded"),
    [
        ({"de": 0.97, "ja": 0.03}, {}, ["tiny", "parakeet"]),
        ({"de": 0.03, "ja": 0.97}, {}, ["tiny", "turbo"]),
        ({"de": 0.4, "ja": 0.6}, {}, ["tiny", "turbo"]),
        ({"de": 0.6, "ja": 0.4}, {}, ["tiny", "parakeet"]),
        ({}, {"language": "German"}, ["parakeet"]),
        ({}, {"language": "ja"}, ["turbo"]),
        ({}, {"language": "de", "task": "translate"}, ["small"]),
        ({}, {"task": "translate"}, ["small"]),
    ],
)
def test_auto_chooses_by_language_and_says_so(heard, options, loaded, caplog):
    caplog.set_level(logging.INFO, "mlx_speech")
    router = Auto(
        lambda alias: Scripted(heard=[heard or {"en": 1}] * (alias != "parakeet"), name=alias),
        ["en", "de"],
        V3.refusals,
    )
    result = transcriber(router).transcribe(SPOKEN, **options)
    assert list(router._models) == loaded
    assert result.model == loaded[-1]
    assert f"Using {loaded[-1]}" in caplog.text
    assert covered_seconds(result) > 55


def auto_hearing(*languages, missing=None):
    def load(alias):
        if alias == missing:
            raise ModelError("Offline.")
        heard = {"tiny": [{code: 1.0} for code in languages], "turbo": [{"ja": 1.0}]}
        return Scripted(heard=heard.get(alias, ()), name=alias)

    return transcriber(Auto(load, ["en", "de"], V3.refusals))


def test_auto_hands_whisper_the_chunks_that_leave_parakeets_languages():
    result = auto_hearing("en", "ja", "en").transcribe(np.tile(SPOKEN, 2)[:1_200_000])
    assert [segment.language for segment in result.segments] == ["en", "ja", "en"]


def test_auto_labels_each_chunk_with_its_own_language():
    result = auto_hearing("en", "de", "en").transcribe(np.tile(SPOKEN, 2)[:1_200_000])
    assert [segment.language for segment in result.segments] == ["en", "de", "en"]


def auto_with(heard, confidence):
    """Also returns the languages that Parakeet is held to."""
    held = []

    class Parakeet(Scripted):
        def decode(self, encoded, languages, options, lm):
            held.extend(languages)
            return super().decode(encoded, languages, options, lm)

    def load(alias):
        if alias != "parakeet":
            return Scripted(heard=[heard], name=alias, languages=("en", "es", "ru", "ja"))
        return Parakeet(
            lambda seconds: [said(0, seconds, avg_logprob=np.log(confidence))],
            name=alias,
            languages=("en", "es", "ru"),
        )

    return transcriber(Auto(load, ["en", "es", "ru"], V3.refusals)), held


@pytest.mark.parametrize(
    ("language", "seconds", "confidence", "chosen"),
    [
        (None, 2.5, 0.9, "parakeet"),
        (None, 2.5, 0.5, "turbo"),
        ("es", 2.5, 0.7, "turbo"),
        ("es", 2.5, 0.95, "parakeet"),
        ("es", 9, 0.7, "parakeet"),
        ("ru", 2.5, 0.7, "parakeet"),
        ("en", 2.5, 0.7, "parakeet"),
    ],
)
def test_auto_weighs_parakeets_confidence_in_a_short_clip(language, seconds, confidence, chosen):
    model, _ = auto_with({"en": 0.7, "ja": 0.3}, confidence)
    assert model.transcribe(SPOKEN[: int(seconds * 16000)], language=language).model == chosen


@pytest.mark.parametrize(("other", "expected"), [("es", "en"), ("ru", None)])
def test_auto_holds_parakeet_to_a_script_only_when_sure_of_it(other, expected):
    model, held = auto_with({"en": 0.6, other: 0.4}, 0.9)
    (segment,) = model.transcribe(SPOKEN[:100_000]).segments
    assert (held, segment.language) == ([expected], "en")


def test_auto_counts_each_chunk_once():
    result = auto_hearing("en", "de", "de").transcribe(np.tile(SPOKEN, 2)[:1_200_000])
    assert result.language_probabilities["en"] < 0.45


def test_auto_serves_without_the_translator_and_reads_a_few_words_without_turbo(caplog):
    auto_hearing("en", missing="small").preload()
    assert "Translation will fail" in caplog.text
    model = auto_hearing("en", missing="turbo")
    model._router._parakeet_confidence = lambda *_: 0.5
    assert model.transcribe(SPOKEN[:30_000], language="de").model == "parakeet"


def test_a_model_that_cannot_be_had_fails_only_the_inputs_that_need_it():
    model = auto_hearing("en", "ja", "en", missing="turbo")
    results = model.transcribe_many([SPOKEN[:200_000]] * 3, return_errors=True)
    assert [isinstance(each, ModelError) for each in results] == [False, True, False]


def test_options_are_checked_before_any_work(tiny, monkeypatch):
    passes = count_calls(monkeypatch, tiny._router.recognizer, "encode")
    with pytest.raises(OptionError, match="klingon"):
        tiny.stream(HELLO, language="klingon")
    assert not passes
