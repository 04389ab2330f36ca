"""Nothing invented and nothing lost, on scripted readings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_speech import Segment, Token
from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline import invented
from mlx_speech.pipeline.routers import OneModel
from tests.pipeline.test_live import PITCHES, Beeps, beeping
from tests.pipeline.test_transcriber import SPOKEN, Scripted, covered_seconds, said
from tests.support import transcriber

WORD, PHRASE = " Yeah.", " Open the calendar for next week."


def stands(text, voice, confidence, silence=0.0, prompt=None, amid=False, at=1):
    chunk = Chunk(0, SPOKEN[:160_000]).marked(np.where(np.arange(500) < 250, voice, 0))
    logprob = np.log(confidence)
    segment = said(at, at + 2, text=text, avg_logprob=logprob, no_speech_prob=silence)
    return bool(invented.believable([segment], chunk, 0.85, prompt, amid_speech=amid))


def test_neither_witness_is_enough_for_a_lone_word():
    assert stands(WORD, voice=0.7, confidence=0.9)
    assert stands(WORD, voice=0.99, confidence=0.7)
    assert not stands(WORD, voice=0.7, confidence=0.7)
    assert not stands(WORD, voice=0.1, confidence=0.99)
    assert not stands(WORD, voice=0.99, confidence=0.9, silence=0.7)


def test_they_must_agree_in_time():
    assert stands(WORD, voice=0.99, confidence=0.9, at=2)
    assert not stands(WORD, voice=0.99, confidence=0.9, at=7)


def test_less_is_asked_amid_speech():
    assert stands(WORD, voice=0.7, confidence=0.7, amid=True)
    assert not stands(WORD, voice=0.1, confidence=0.7, amid=True)


def test_one_strong_witness_is_enough_for_a_phrase():
    assert stands(PHRASE, voice=0.1, confidence=0.95)
    assert stands(PHRASE, voice=0.99, confidence=0.2)
    assert not stands(PHRASE, voice=0.6, confidence=0.7)


@pytest.mark.parametrize(
    ("text", "prompt"), [(PHRASE, "open the Calendar, next week"), (PHRASE * 3, None)]
)
def test_a_copy_stands_only_on_a_clear_voice(text, prompt):
    assert stands(text, voice=0.99, confidence=0.99, prompt=prompt)
    assert not stands(text, voice=0.3, confidence=0.99, prompt=prompt, amid=True)


@pytest.mark.parametrize(("after", "kept"), [(0.6, 1), (0.9, 2)])
def test_a_closing_word_cannot_borrow_the_voice_before_it(after, kept):
    chunk = Chunk(0, SPOKEN[:96_000]).marked(np.where(np.arange(300) < 250, 1, after))
    segments = [said(0, 5), said(5, 6, text=" Wow!")]
    assert invented.believable(segments, chunk, 0.5, None) == segments[:kept]


def test_a_closing_sentence_may_be_said_briskly():
    frames = np.arange(300)
    chunk = Chunk(0, SPOKEN[:96_000]).marked(np.where((frames < 240) | (frames >= 272), 1, 0.1))
    segments = [said(0, 5), said(5, 6, text=" He frowned.")]
    assert invented.believable(segments, chunk, 0.5, None) == segments


def test_text_over_digital_silence_goes_however_sure():
    chunk = Chunk(0, np.pad(SPOKEN[:80_000], (0, 80_000)))
    real, ghost = said(0, 4), said(6, 9)
    assert invented.believable([real, ghost], chunk, 0.5, None) == [real]


def test_without_a_detector_everything_is_decoded_and_kept():
    hum = np.sin(np.arange(70 * 16000, dtype=np.float32) * 0.06)
    recognizer = Scripted(lambda seconds: [said(0, seconds, avg_logprob=-3)])
    assert recognizer.model().transcribe(hum).segments == ()
    assert len(recognizer.model().transcribe(hum, vad="off").segments) == 3
    assert sum(recognizer.batches[-1]) == pytest.approx(70)


@pytest.mark.parametrize(
    ("first", "second", "winner"), [(-0.9, -0.1, "second"), (-0.1, -0.9, "first")]
)
def test_the_surer_reading_wins_not_the_longer(first, second, winner):
    def answer(seconds):
        if seconds > 24:  # Speech is missing at the start, which earns a second look.
            return [said(4, seconds, avg_logprob=first)]
        rate = 0.8 if winner == "second" else 1
        return [replace(said(0, seconds * rate, avg_logprob=second), end=seconds)]

    recognizer = Scripted(answer)
    result = recognizer.model().transcribe(SPOKEN[:400_000])
    assert len(recognizer.batches) > 1
    assert {s.avg_logprob for s in result.segments} == {first if winner == "first" else second}


def test_a_retry_that_is_shorter_wins_over_a_sentence_said_twice():
    def answer(seconds):
        text = said(0, 15).text + "."
        return [said(0, seconds, text=text * 2)] if seconds > 24 else [said(0, seconds)]

    assert "." not in Scripted(answer).model().transcribe(SPOKEN[:400_000]).text


@pytest.mark.parametrize(("max_tokens", "repaired"), [(200, True), (40, False)])
def test_only_text_that_ran_into_the_limit_goes_unrepaired(max_tokens, repaired):
    model = Scripted(lambda s: [said(0, s if s < 16 else 10, tokens=(1,) * 40)]).model()
    result = model.transcribe(SPOKEN[:400_000], max_tokens=max_tokens)
    assert (covered_seconds(result) > 23) == repaired


def test_a_model_with_no_times_is_caught_leaving_out_half():
    model = Scripted(lambda s: [replace(said(0, s / 2 if s > 18 else s), end=s)]).model()
    assert len(model.transcribe(SPOKEN[:400_000]).text) > 300


class Reader(Beeps):
    """Like Parakeet: it ends every clip with a full stop, and skips `deaf` pitches in company."""

    traits = Traits(name="reader", languages=("en",), bytes_per_chunk=1, context_seconds=2)
    deaf = ()

    def segments(self, clip):
        (heard,) = super().segments(clip)
        groups = [[]]
        for word in heard.words:
            if len(heard.words) > 12 and word.word in self.deaf:
                groups.append([])
            else:
                groups[-1].append(word)
        groups = [words for words in groups if words]
        groups[-1][-1] = replace(groups[-1][-1], word=groups[-1][-1].word + ".")
        return [
            Segment(
                start=words[0].start,
                end=words[-1].end,
                text="".join(word.word for word in words),
                words=tuple(words),
                timed_tokens=tuple(Token(0, w.word, w.start, w.end, 1) for w in words),
            )
            for words in groups
        ]


class AllSpeech:
    def detect(self, clips):
        return [np.ones(len(clip) // 320 + 1) for clip in clips]


def read(script, reader):
    model = transcriber(OneModel(reader))
    model._companions._detector = lambda name: AllSpeech()
    return model.transcribe(beeping(script))


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_context_doubles_no_word_and_ends_no_sentence_at_a_cut(seed):
    random = np.random.default_rng(seed)
    script = [(random.choice(PITCHES), random.choice([0.12, 0.3, 0.9])) for _ in range(120)]
    reader = Reader()
    result = read(script, reader)
    assert len(reader.heard_seconds) >= 3
    assert result.text == " ".join(f"p{pitch}" for pitch, _ in script) + "."
    assert "".join(t.text for s in result.segments for t in s.timed_tokens) == " " + result.text
    assert not result.words


def test_only_a_skipped_stretch_is_heard_again_and_it_lands_in_its_place():
    reader, script = Reader(), [(pitch, 0.12) for pitch in PITCHES]
    reader.deaf = [f" p{pitch}" for pitch in PITCHES[10:18]]
    assert read(script, reader).text.replace(".", "").split() == [f"p{p}" for p in PITCHES]
    assert len(reader.heard_seconds) == 2
    assert reader.heard_seconds[1] < 3
