import io
import itertools
from dataclasses import replace

import numpy as np
import pytest

from mlx_speech import AudioError, OptionError, Segment, Word, load_audio
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline.choose import OneModel
from tests.support import (
    HELLO,
    HELLO_TEXT,
    STORY,
    STORY_TEXT,
    count_calls,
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
        self.answer, self.batches, languages = answer, [], itertools.cycle(heard)
        if heard:
            self.detect_language = self.guess_language = lambda clips: [
                next(languages) for _ in clips
            ]
        traits = {"name": "scripted", "languages": ("en", "de", "ja")} | traits
        self.traits = Traits(bytes_per_chunk=1, **traits)

    def check(self, options):
        pass

    def encode(self, clips):
        self.batches.append([len(clip) / 16000 for clip in clips])
        return self.batches[-1]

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


def test_a_recording_with_no_speech_has_no_language():
    model = Scripted(lambda seconds: [], heard=[{"ja": 1}]).model()
    assert model.transcribe(SPOKEN[:50_000]).language is None
    assert model.transcribe(SPOKEN[:50_000], language="de").language == "de"


def test_a_single_pass_and_a_full_one_share_a_batch_and_keep_their_own_stages():
    model = Scripted(lambda seconds: [said(0, seconds, avg_logprob=-3)]).model()
    jobs = [model.start(MUSIC[:80_000], single_pass=bare) for bare in (True, False)]
    assert [bool(job.result().text) for job in model.finish(jobs)] == [True, False]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"language": "zh"}, "我们的头发，很干燥。"),
        ({"language": "zh-CN", "prompt": "臺灣"}, "我们的头发，很干燥。"),
        ({"language": "zh_Hans"}, "我们的头发，很干燥。"),
        ({"language": "zh-TW"}, "我們的頭髮，很乾燥。"),
        ({"language": "zh-Hant-HK"}, "我們的頭髮，很乾燥。"),
        ({"language": "zh", "hotwords": ["臺灣"]}, "我們的頭髮，很乾燥。"),
        ({"language": "ja"}, "我們的头发,很乾燥."),
        ({"language": "zh", "single_pass": True}, "我們的头发,很乾燥."),
    ],
    ids=str,
)
def test_chinese_is_in_one_script_with_its_own_punctuation(options, expected):
    words = tuple(Word(text, 0, 1, 1) for text in ("我們", "的头", "发,", "很乾燥."))
    segment = said(0, 2, text="".join(word.word for word in words), words=words)
    model = Scripted(lambda seconds: [segment], languages=("zh", "ja")).model()
    result = model.transcribe(SPOKEN[:32_000], word_timestamps=True, **options)
    assert result.text == "".join(word.word for word in result.words) == expected


def test_numbers_and_addresses_in_chinese_keep_their_marks():
    text = "价格是3.5或1,000元，见example.com"
    model = Scripted(lambda seconds: [said(0, 2, text=text)], languages=("zh", "ja")).model()
    assert model.transcribe(SPOKEN[:32_000], language="zh").text == text


def test_options_are_checked_before_any_work(tiny, monkeypatch):
    passes = count_calls(monkeypatch, tiny._router.recognizer, "encode")
    with pytest.raises(OptionError, match="klingon"):
        tiny.stream(HELLO, language="klingon")
    assert not passes
