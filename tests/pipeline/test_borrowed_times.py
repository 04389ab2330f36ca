"""Word times for a recogniser that has none, from a small Whisper."""

from dataclasses import replace
from statistics import median

import pytest

import mlx_speech
from mlx_speech import Segment, load_audio
from mlx_speech.api import companions
from mlx_speech.core.errors import ModelError
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline.choose import OneModel
from tests.support import HELLO, SPEECH, needs_speech, transcriber


class Untimed:
    """Writes the given texts, a clip each, and tells no time."""

    traits = Traits(name="untimed", languages=("en", "zh"), bytes_per_chunk=1, times_words=False)

    def __init__(self, read):
        self.read = read

    def check(self, options):
        pass

    def encode(self, clips):
        return clips

    def decode(self, clips, languages, options, lm):
        whole = (Segment(start=0, end=len(c) / 16_000, text=self.read(c)) for c in clips)
        return [[replace(each, avg_logprob=-0.1)] for each in whole]


def saying(text):
    return transcriber(OneModel(Untimed(lambda clip: text)))


def test_the_words_lie_where_whisper_puts_its_own():
    own = mlx_speech.load("base").transcribe(HELLO, word_timestamps=True)
    words = saying(" " + own.text).transcribe(HELLO, word_timestamps=True).words
    assert [each.word for each in words] == [each.word for each in own.words]
    assert max(abs(a.start - b.start) for a, b in zip(words, own.words, strict=True)) < 0.1
    assert {round(each.probability, 2) for each in words} == {0.9}


@pytest.mark.parametrize("text", [" <|endoftext|> naïve 🙂  twice", "谢谢你的收听。", " ष" * 300])
def test_any_text_comes_back_whole_and_in_order(text):
    (segment,) = saying(text).transcribe(HELLO, word_timestamps=True, single_pass=True).segments
    times = [time for each in segment.words for time in (each.start, each.end)]
    assert ("".join(each.word for each in segment.words), times) == (text, sorted(times))


def test_whisper_is_fetched_only_for_word_times_and_its_absence_loses_no_text(monkeypatch, caplog):
    def unreachable(repo):
        raise ModelError(f"{repo} is out of reach.")

    monkeypatch.setattr(companions.hub, "check_reachable", unreachable)
    model = saying(" Thank you for listening, have a wonderful day.")
    assert model.transcribe(HELLO).text and not caplog.text
    assert model.transcribe(HELLO, word_timestamps=True).text and "out of reach" in caplog.text
    assert not model.times_words


@needs_speech
@pytest.mark.slow
def test_parakeets_text_lies_within_80_ms_of_its_own_times(record_property):
    samples, errors = load_audio(SPEECH / "long/read.flac"), []
    own = mlx_speech.load("parakeet").transcribe(samples, word_timestamps=True).words
    while own:
        words = [each for each in own if each.end < own[0].start + 25]
        start, own = max(0, words[0].start - 0.1), own[len(words) :]
        clip = samples[int(16_000 * start) : int(16_000 * (words[-1].end + 0.1))]
        model = saying("".join(each.word for each in words))
        borrowed = model.transcribe(clip, word_timestamps=True, vad="off").words
        for ours, theirs in zip(borrowed, words, strict=True):
            errors += [abs(start + ours.start - theirs.start), abs(start + ours.end - theirs.end)]
    record_property("median", median(errors))
    assert round(1000 * median(errors)) <= 80
