import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_speech import load_audio
from mlx_speech.audio.chunks import Chunk, windows
from mlx_speech.models.parakeet.framing import split_at_pauses
from tests.support import HELLO, SPEECH, STORY, marked, needs_speech

SPOKEN = load_audio(STORY)
stretch = st.tuples(
    st.integers(0, 40), st.floats(0.5, 15), st.floats(0, 35), st.sampled_from([1, 0.02])
)


@settings(max_examples=25)
@given(
    st.lists(stretch, min_size=1, max_size=4), st.sampled_from([0, 1e-4]), st.integers(500, 900_000)
)
def test_cutting_keeps_all_speech_whatever_the_blocks(stretches, hiss, block):
    parts, loud = [], []
    for start, seconds, pause, gain in stretches:
        speech = SPOKEN[start * 16000 :][: int(seconds * 16000)]
        parts += [gain * speech, np.zeros(int(pause * 16000))]
        loud += [np.abs(speech) > 0.05, np.zeros(int(pause * 16000), bool)]
    audio = np.concatenate(parts)
    audio = (audio + np.random.default_rng(0).normal(0, hiss, len(audio))).astype(np.float32)

    chunks = list(windows(np.split(audio, range(block, len(audio), block)), 30))
    times_kept = np.zeros(len(audio), int)
    for chunk in chunks:
        span = slice(chunk.offset, chunk.offset + len(chunk.samples))
        assert 0 < chunk.seconds <= 30
        assert np.array_equal(chunk.samples, audio[span])
        times_kept[span] += 1
        wide = chunk.widened(2)
        assert np.array_equal(wide.samples, audio[wide.offset :][: len(wide.samples)])
        assert 0 <= chunk.start - wide.start <= wide.seconds - chunk.seconds + 1e-9 < 4.001
    assert times_kept.max() <= 1
    whole = windows(np.split(audio, range(block, len(audio), block)), 30, trim=False)
    assert np.array_equal(np.concatenate([chunk.samples for chunk in whole]), audio)
    assert times_kept[np.concatenate(loud)].all()
    assert [chunk.offset for chunk in chunks] == [chunk.offset for chunk in windows([audio], 30)]


def test_cuts_fall_in_pauses():
    parts = list(windows([SPOKEN], 12))
    assert len(parts) > 4
    for part in parts[1:]:
        assert np.abs(SPOKEN[part.offset - 400 : part.offset]).max() < 0.02


@pytest.mark.parametrize(("speech", "pause", "count"), [(6, 1, 1), (6, 3, 2), (1, 3, 1), (1, 8, 2)])
def test_parakeet_hears_apart_what_a_long_pause_divides(speech, pause, count):
    side = SPOKEN[: speech * 16000]
    chunk = Chunk(0, np.concatenate([side, np.zeros(pause * 16000, np.float32), side]))
    assert len(split_at_pauses(chunk)) == count


@pytest.mark.parametrize(("before", "after"), [(0.5, 0), (0, 15), (9.87, 10), (45, 45)])
def test_only_a_long_recording_loses_its_zeros(before, after):
    clip = load_audio(HELLO)
    padded = np.pad(clip, (int(before * 16e3), int(after * 16e3)))
    (found,), trimmed = windows([padded], 30), Chunk(int(before * 16e3), clip).trimmed()
    expected = trimmed if before + after > 12 else Chunk(0, padded)
    assert np.array_equal(found.samples, expected.samples) and found.offset == expected.offset


def test_steady_sounds_give_no_chunk_but_speech_inside_them_does():
    noise = np.random.default_rng(0).normal(0, SPOKEN.std(), 16000 * 40).astype(np.float32)
    hum = np.sin(np.arange(len(noise)) * 0.06).astype(np.float32)
    for steady in (noise, hum, np.zeros_like(noise)):
        assert all(chunk.seconds < 1 for chunk in windows([steady], 30))
    assert sum(chunk.seconds for chunk in windows([noise + SPOKEN[: len(noise)]], 30)) > 38


def test_notes_are_sound_but_not_voice():
    time = np.arange(8000) / 16000
    notes = [
        np.sin(2 * np.pi * hertz * time) * np.exp(-3 * time) for hertz in (220, 330, 262, 392) * 3
    ]
    music = marked(np.concatenate(notes).astype(np.float32))
    assert music.activity.sound.mean() > 0.5
    assert music.voice.mean() < 0.05
    speech = marked(SPOKEN)
    assert speech.voice.sum() > 0.8 * speech.activity.sound.sum()


@needs_speech
def test_human_speech_is_voice_and_music_is_not():
    speech, music = (
        marked(load_audio(SPEECH / n)) for n in ("long/read.flac", "nonspeech/music.flac")
    )
    assert speech.voice.sum() > 0.9 * speech.activity.sound.sum()
    assert music.voice.mean() < 0.1
