"""Nothing invented and nothing lost, on scripted readings."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_speech import Segment, Token, Word
from mlx_speech.audio.activity import frame_count
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.options import Options
from mlx_speech.decoding.repetition import is_repetitive
from mlx_speech.models.parakeet import framing
from mlx_speech.models.protocols import CutOff, Traits
from mlx_speech.pipeline import guard
from mlx_speech.pipeline.work import Reading, Recording, Task
from tests.pipeline.test_live import PITCHES, Beeps, Detector, beeping, hearing
from tests.pipeline.test_transcriber import SPOKEN, Scripted, covered_seconds, said
from tests.support import DATA, count_calls, marked

WORD, PHRASE = " Stop.", " Open the calendar for next week."
WHISPER, PARAKEET = 1.0, 7.0


def reading(segments, chunk, least_odds=None, **options):
    recording = Recording("", None, Options(**options), Detector(1.0))
    task = Task(recording, chunk, None, Scripted(least_odds=least_odds), None)
    return Reading(task, segments, None, None)


def believed(reading):
    return guard.without_the_unsaid([reading])[0]


def stands(least_odds, text, voice, confidence, silence=0, at=1, **options):
    chunk = Chunk(0, SPOKEN[:160_000]).marked(np.where(abs(np.arange(500) - 100) < 50, voice, 0))
    segment = said(at, at + 2, text=text, avg_logprob=np.log(confidence), no_speech_prob=silence)
    return bool(believed(reading([segment], chunk, least_odds, **options)).segments)


@pytest.mark.parametrize(("odds", "silence"), [(WHISPER, 0.6), (PARAKEET, 0)])
def test_a_lone_word_needs_one_strong_witness_at_its_time(odds, silence):
    assert stands(odds, WORD, voice=0.999, confidence=0.1, silence=silence)
    assert stands(odds, WORD, voice=0.6, confidence=0.97)
    assert not stands(odds, WORD, voice=0.6, confidence=0.35, silence=silence)
    assert not stands(odds, WORD, voice=0.999, confidence=0.35, silence=silence, at=7)


def test_a_model_whose_confidence_is_unmeasured_is_judged_by_the_detector():
    assert stands(None, WORD, voice=0.99, confidence=0.01, silence=0.99)
    assert not stands(None, WORD, voice=0.05, confidence=0.99)


@pytest.mark.parametrize("odds", [WHISPER, PARAKEET, None])
@pytest.mark.parametrize("text", [PHRASE, " Um.", " Yeah," * 6])
def test_what_both_witnesses_are_sure_of_is_never_dropped(odds, text):
    assert stands(odds, text, voice=0.99, confidence=0.9, silence=0.9, prompt=text)


def test_a_grunt_needs_a_clearer_voice_than_a_word():
    assert stands(None, " Um.", voice=0.99, confidence=0.3)
    assert stands(None, WORD, voice=0.9, confidence=0.3)
    assert not stands(None, " Oh!", voice=0.9, confidence=0.3)


@settings(max_examples=40)
@given(st.sampled_from([WHISPER, PARAKEET, None]), *[st.floats(0.01, 0.9)] * 3)
def test_more_evidence_never_drops_a_word(odds, voice, confidence, silence):
    if stands(odds, WORD, voice, confidence, silence):
        assert stands(odds, WORD, voice + 0.1, confidence, silence)
        assert stands(odds, WORD, voice, confidence + 0.1, silence)
        assert stands(odds, WORD, voice, confidence, silence / 2)


def test_a_word_said_over_and_over_is_no_sure_one():
    assert stands(PARAKEET, " Yeah.", voice=0.4, confidence=0.95)
    assert not stands(PARAKEET, " Yeah," * 6, voice=0.4, confidence=0.95)


def test_a_copy_of_the_prompt_needs_a_clearer_voice():
    def least_voice(**options):
        voices = np.linspace(0.001, 0.999, 60)
        return next(v for v in voices if stands(WHISPER, PHRASE, v, 0.7, 0.3, **options))

    assert least_voice(prompt="open the Calendar, next week") > least_voice()


def test_text_over_digital_silence_goes_however_sure():
    chunk = Chunk(0, np.pad(SPOKEN[:80_000], (0, 80_000))).marked(np.ones(500))
    real, ghost = said(0, 4), said(6, 9)
    assert believed(reading([real, ghost], chunk)).segments == [real]


def test_a_phrase_repeated_faster_than_anyone_speaks_is_said_once():
    words = tuple(Word(text, 0, 1, 1) for text in (" Well", *(" you", " know") * 60))
    segment = said(0, 2, text="".join(word.word for word in words), words=words)
    assert believed(reading([segment], marked(SPOKEN[:32_000]))).text == " Well you know"


@pytest.mark.parametrize(
    ("seconds", "start", "silence", "asked"),
    [(4, 0, 0.01, False), (4, 0, 0.5, True), (4, 2.5, 0.01, True), (20, 0, 0.01, True)],
)
def test_the_detector_is_spared_a_short_clip_that_is_read_whole_and_with_confidence(
    seconds, start, silence, asked
):
    calls = []

    class Witness:
        def detect(self, clips):
            calls.append(clips)
            return [np.ones(frame_count(clip)) for clip in clips]

    def answer(length):
        return [said(min(start, length / 1.5), length, no_speech_prob=silence)]

    model = Scripted(answer, least_odds=WHISPER).model()
    model._companions._detector = lambda name: Witness()
    assert model.transcribe(SPOKEN[: seconds * 16000]).text
    assert bool(calls) == asked


@settings(max_examples=40)
@given(st.floats(0.3, 29), st.lists(st.floats(0, 1), max_size=8, unique=True))
def test_a_second_reading_stays_inside_the_chunk_and_hears_nothing_twice(seconds, edges):
    chunk, edges = marked(SPOKEN[: int(seconds * 16000)]), seconds * np.sort(edges)
    first = reading([said(*pair) for pair in zip(edges[::2], edges[1::2], strict=False)], chunk)
    kept, parts, _ = guard._plan(first, first)
    places = [0, *(edge for part in parts for edge in (part.offset, part.stop)), chunk.stop]
    assert places == sorted(places)
    for each, part in itertools.product(kept, parts):
        assert min(each.end, part.start + part.seconds) - max(each.start, part.start) <= 0.32


def test_a_short_clip_reaches_the_model_as_recorded_and_once(monkeypatch):
    audio, recognizer = np.concatenate([np.zeros(8000, np.float32), 0.2 * SPOKEN[:32_000]]), Beeps()
    heard = count_calls(monkeypatch, recognizer, "encode")
    recognizer.segments = lambda clip: [said(0.5, 2.5)]
    assert hearing(recognizer).transcribe(audio).text == said(0.5, 2.5).text.strip()
    (((clip,),),) = heard
    assert np.array_equal(clip, audio)


def test_a_voice_that_got_no_text_is_heard_once_more_without_its_quiet_edges():
    audio = np.concatenate([np.zeros(8000, np.float32), 0.1 * SPOKEN[:32_000]])
    recognizer = Scripted(lambda seconds: [said(0, 2)] * (seconds < 2.5))
    (segment,) = recognizer.model().transcribe(audio).segments
    assert (len(recognizer.batches), segment.start) == (2, pytest.approx(0.5, abs=0.1))
    mute = Scripted(lambda seconds: [])
    assert (mute.model().transcribe(audio).text, len(mute.batches)) == ("", 2)


def test_a_few_unsure_words_never_replace_many_sure_ones():
    text = f"{said(0, 9).text}. I do not know.{said(0, 10).text}. I do not know."

    def answer(seconds):
        sure = seconds > 24
        return [said(0, seconds, text=text if sure else " We go", avg_logprob=-0.1 if sure else -1)]

    assert Scripted(answer).model().transcribe(SPOKEN[:400_000]).text == text.strip()


def test_the_last_window_of_a_long_recording_is_no_short_clip():
    detector = Detector(0.1)
    recognizer = Scripted(least_odds=WHISPER)
    assert hearing(recognizer, detector).transcribe(SPOKEN[: 36 * 16000]).text == ""
    assert (len(detector.heard_seconds), recognizer.batches) == (2, [])


def test_ordinary_text_in_any_script_is_no_loop():
    assert not is_repetitive((DATA / "hindi.txt").read_text(encoding="utf-8"))
    assert is_repetitive("नमस्ते दुनिया " * 12)


def test_a_reading_that_did_not_end_is_heard_again_in_parts():
    class Limited(Scripted):
        def decode(self, encoded, *arguments):
            cut = [replace(said(0, 24), end=25)]
            return [CutOff(cut) if seconds > 24 else [said(0, seconds)] for seconds in encoded]

    assert len(Limited().model().transcribe(SPOKEN[:400_000]).segments) == 2


@pytest.mark.parametrize(("second", "expected"), [("de", ["en", "de"]), ("en", ["en"])])
def test_each_sentence_of_a_short_recording_gets_its_own_language(second, expected):
    class Locating(Scripted):
        def languages_between(self, encoded, edges):
            return [[{"en": 1}, {second: 1}] for _ in edges]

    audio = np.concatenate([SPOKEN[:48_000], np.zeros(16_000, np.float32), SPOKEN[48_000:96_000]])

    def answer(seconds):
        return [said(0, seconds, avg_logprob=-0.7 if seconds > 6 else -0.2)]

    model = Locating(answer, heard=[{"en": 1}, {"en": 1}, {second: 1}]).model()
    assert [segment.language for segment in model.transcribe(audio).segments] == expected
    assert len(model.transcribe(audio, language="en").segments) == 1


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
        rate = 0.55 if seconds > 24 else 0.45 if winner == "second" else 1  # Too sparse at first.
        logprob = first if seconds > 24 else second
        return [replace(said(0, seconds * rate, avg_logprob=logprob), end=seconds)]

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

    traits = Traits(name="reader", languages=("en",), bytes_per_chunk=1, times_tokens=True)
    deaf = ()
    excerpts = staticmethod(framing.excerpts)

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


def read(script, reader):
    return hearing(reader).transcribe(beeping(script))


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
