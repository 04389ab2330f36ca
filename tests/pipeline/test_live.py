import itertools
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError, Segment, TurnEdge, Word, load_audio
from mlx_speech.audio.activity import runs
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline.choose import OneModel
from mlx_speech.pipeline.live import turning
from tests.support import AUDIO8, HELLO, HELLO_TEXT, SPEECH, needs_speech, plain, transcriber

PITCHES = range(300, 3300, 100)


class Beeps:
    """Hears each beep as a word that names its pitch, and mishears one that is still sounding."""

    traits = Traits(name="beeps", languages=("en",), bytes_per_chunk=1)

    def __init__(self):
        self.heard_seconds = []

    def check(self, options):
        pass

    def encode(self, clips):
        self.heard_seconds += [len(clip) / 16000 for clip in clips]
        return clips

    def decode(self, clips, languages, options, lm):
        return [self.segments(clip) for clip in clips]

    def segments(self, clip):
        words = []
        for first, stop in runs(np.convolve(np.abs(clip), np.ones(60), "same") > 1):
            pitch = np.abs(np.fft.rfft(clip[first:stop], 16000)).argmax()
            text = f" p{round(pitch, -2)}" if stop - first > 3000 else " um"
            words.append(Word(text, first / 16000, stop / 16000, 1.0))
        text = "".join(word.word for word in words)
        return [Segment(start=0, end=len(clip) / 16000, text=text, words=tuple(words))]


class Detector:
    def __init__(self, probability):
        self.probability, self.heard_seconds = probability, []

    def detect(self, clips):
        self.heard_seconds += [len(clip) / 16000 for clip in clips]
        return [np.full(len(clip) // 320 + 1, self.probability) for clip in clips]


def hearing(recognizer, detector=None):
    """By default, with a detector that takes beeps for a voice."""
    model = transcriber(OneModel(recognizer))
    model._companions._detector = lambda name: detector or Detector(1.0)
    return model


def beeping(script):
    time = np.arange(3200) / 16000
    parts = [
        (np.sin(2 * np.pi * pitch * time), np.zeros(int(gap * 16000))) for pitch, gap in script
    ]
    audio = np.concatenate([np.zeros(2000), *itertools.chain(*parts)])
    return audio + np.random.default_rng(0).normal(0, 1e-4, len(audio))


def listen(model, audio, block, **options):
    session = model.listen(**{"keep_up": False} | options)
    blocks = np.split(audio, range(block, len(audio), block))
    return [*filter(None, map(session.feed, blocks)), session.finish()]


def story(updates):
    events = (event for update in updates for event in update.events)
    return [each.word.strip() if isinstance(each, Word) else each.kind for each in events]


beep = st.tuples(st.sampled_from(PITCHES), st.sampled_from([0.12, 0.12, 0.2, 0.9, 4]))


@settings(max_examples=15)
@given(st.lists(beep, min_size=1, max_size=25), st.sampled_from([333, 1600, 50_000, 10**7]))
def test_every_word_is_committed_once_whatever_the_blocks(script, block):
    updates = listen(hearing(Beeps()), beeping(script), block)
    assert "".join(update.text for update in updates).split() == [
        f"p{pitch}" for pitch, _ in script
    ]
    assert updates[-1].tentative == ""


def test_speech_without_a_pause_costs_bounded_work_and_is_committed_promptly():
    recognizer, script = Beeps(), [(pitch, 0.12) for pitch in PITCHES] * 6
    updates = listen(hearing(recognizer, detector := Detector(1.0)), beeping(script), 1600)
    assert "".join(update.text for update in updates).split() == [
        f"p{pitch}" for pitch, _ in script
    ]
    assert max(recognizer.heard_seconds) <= 6
    assert max(detector.heard_seconds) <= 1.6
    assert np.median([u.audio_seconds - word.end for u in updates for word in u.committed]) < 1.5
    assert any(update.tentative for update in updates)


def test_a_slow_machine_updates_less_often_and_loses_nothing(monkeypatch):
    clock = itertools.count(step=3)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    recognizer, script = Beeps(), [(pitch, 0.12) for pitch in PITCHES]
    updates = listen(hearing(recognizer), beeping(script), 1600, keep_up=True)
    assert len("".join(update.text for update in updates).split()) == len(script)
    assert sum(bool(update.text or update.tentative) for update in updates) <= 3


@pytest.mark.parametrize("first_block", [4000, 12_000, 20_000, 28_000, 36_000])
def test_a_pause_is_noticed_though_the_machine_is_slow_and_no_text_changes(
    monkeypatch, first_block
):
    clock = itertools.count(step=10)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    audio, session = beeping([(500, 0.12), (700, 0.12), (900, 2.5)]), hearing(Beeps()).listen()
    updates = []
    for block in np.split(audio, range(first_block, len(audio), 1600)):
        updates += filter(None, [session.feed(block)])
    assert story(updates) == ["start", "p500", "p700", "p900", "end"]


@settings(max_examples=15)
@given(
    st.lists(beep, min_size=1, max_size=12),
    st.sampled_from([333, 1600, 50_000, 10**7]),
    st.sampled_from([0.4, 2]),
)
def test_turns_end_at_the_same_pauses_whatever_the_blocks(script, block, silence):
    expected = ["start"]
    for pitch, gap in script:
        expected += [f"p{pitch}", *["end", "start"] * (gap > silence)]
    expected = expected[:-1] if expected[-1] == "start" else [*expected, "end"]
    updates = listen(hearing(Beeps()), beeping(script), block, silence_seconds=silence)
    assert story(updates) == expected


def test_a_turn_is_announced_promptly_with_its_true_times():
    updates = listen(hearing(Beeps()), beeping([(300, 0.12), (400, 3), (300, 3)]), 320)
    edges = [(e, u.audio_seconds) for u in updates for e in u.events if isinstance(e, TurnEdge)]
    assert [edge.seconds for edge, _ in edges] == pytest.approx(
        [0.125, 0.645, 3.645, 3.845], abs=0.1
    )
    delays = [when - edge.seconds for edge, when in edges]
    assert max(delays[::2]) <= 0.3 and delays[1::2] == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_higher_threshold_lets_a_doubtful_voice_pass():
    model, audio = hearing(Beeps(), Detector(0.9)), beeping([(300, 0.12), (400, 1)])
    assert story(listen(model, audio, 1600)) == ["start", "p300", "p400", "end"]
    assert story(listen(model, audio, 1600, threshold=0.9)) == []


def test_a_phrase_is_held_back_until_it_is_decided():
    script = [(pitch, 0.12) for pitch in PITCHES[:14]]
    rules = {"p400 p500 p600 p700 p800": "five", "p1000 p1100 p300": "never", "p1600 p9": "never"}
    said = story(listen(hearing(Beeps()), beeping(script), 1600, replace=rules))
    assert said == ["start", "p300", "five", *(f"p{n}" for n in PITCHES[6:14]), "end"]


def test_a_cancelled_session_decodes_nothing():
    left = threading.Event()
    session = hearing(recognizer := Beeps()).listen(cancel=left)
    left.set()
    with pytest.raises(mlx_speech.CancelledError):
        session.feed(beeping([(300, 2)]))
    assert not recognizer.heard_seconds


@needs_speech
def test_a_turn_ends_under_music(tiny):
    voice = np.pad(load_audio(SPEECH / "en/jfk.flac")[:40_000], 24_000)
    music = load_audio(SPEECH / "sounds/music_strings.ogg")[: len(voice)]
    mixed = voice + music * (0.1 * voice[24_000:-24_000].std() / music.std())
    *updates, _ = listen(tiny, mixed, 1600, update_seconds=10, language="en")
    assert (said := story(updates))[0] == "start" and said[-1] == "end" and said[2:]
    assert updates[-1].audio_seconds < 4 + 0.9


def test_words_over_what_is_no_voice_are_never_committed():
    script = [(pitch, 0.12) for pitch in PITCHES[:3]]
    recognizer = Beeps()
    updates = listen(hearing(recognizer, Detector(0.25)), beeping(script), 1600)
    assert recognizer.heard_seconds
    assert not any(update.text for update in updates)


def test_a_noise_that_is_no_voice_costs_no_decoding_and_no_memory():
    recognizer = Beeps()
    session = hearing(recognizer, detector := Detector(0.1)).listen(keep_up=False)
    audio = beeping([(pitch, 0.12) for pitch in PITCHES])
    assert not any(map(session.feed, np.array_split(audio, 100)))
    assert detector.heard_seconds and not recognizer.heard_seconds
    assert session._audio.chunk.seconds <= 2


def test_silence_costs_no_decoding_and_no_memory():
    recognizer = Beeps()
    session = transcriber(OneModel(recognizer)).listen()
    assert not any(session.feed(bytes(64_000)) for _ in range(100))
    assert not recognizer.heard_seconds
    assert session._audio.chunk.seconds <= 3


def test_whisper_hears_the_sample_live(tiny):
    updates = listen(tiny, load_audio(HELLO), 1600, update_seconds=1.0)
    assert plain("".join(update.text for update in updates)) == HELLO_TEXT


def test_a_model_without_word_times_works_too():
    model = mlx_speech.load(AUDIO8 / "checkpoint")
    assert "".join(u.text for u in listen(model, load_audio(HELLO), 8000, max_tokens=10)).strip()


def test_a_finished_session_takes_no_more(tiny):
    session = tiny.listen()
    session.finish()
    with pytest.raises(OptionError, match="finished"):
        session.feed(np.zeros(10))


def test_a_noise_that_passes_for_a_voice_gets_few_drafts(monkeypatch):
    monkeypatch.setattr(turning, "_MARGIN", 1e9)  # It starts no turn.
    mute = Beeps()
    mute.segments = lambda clip: []
    listen(hearing(mute), beeping([(3000, 0.1)] * 50), 1600)
    assert 3 <= len(mute.heard_seconds) <= 9
