import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from mlx_speech import load_audio
from mlx_speech.audio.level import at_speaking_level, evened
from mlx_speech.models.parakeet.framing import with_noise_floor
from tests.support import HELLO, assert_close

SPEECH = load_audio(HELLO)
LEVELLED = at_speaking_level(SPEECH)


def loudness(samples):
    return np.quantile(np.abs(samples), 0.9)


def test_plain_speech_is_only_scaled():
    assert_close(LEVELLED, SPEECH * 0.9 / np.abs(SPEECH).max(), 1e-6)


@example(0.03, [0], 0, 0)
@example(0.015, [1], 0, 0.01)
@given(
    st.floats(0.001, 0.5),
    st.lists(st.integers(0, 9), max_size=4),
    st.sampled_from([0, 0.4, -0.05]),
    st.sampled_from([0, 0.01]),
)
def test_gain_clicks_and_a_drifting_offset_leave_the_speech_loud(gain, clicks, offset, drift):
    audio = gain * SPEECH + offset + np.linspace(0, drift, len(SPEECH), dtype=np.float32)
    for tenth in clicks:
        audio[tenth * len(audio) // 10 :][:40] = 0.98
    levelled = at_speaking_level(audio)
    assert np.abs(levelled).max() <= 0.9
    assert (
        loudness(levelled - np.median(levelled)) > loudness(LEVELLED) / 20
    )  # A click costs up to 20 dB.
    assert abs(np.median(levelled)) < 0.06


def test_a_long_bang_beside_the_voice_does_not_set_the_gain():
    bang = np.random.default_rng(0).uniform(-1, 1, 16_000).astype(np.float32)
    voice = np.arange(150) >= 55
    levelled = at_speaking_level(np.concatenate([bang, SPEECH[:32_000] / 500]), voice)
    assert loudness(levelled[16_000:]) > loudness(LEVELLED) / 5


def test_evening_lifts_a_quiet_phrase_to_a_loud_one():
    both = evened(np.concatenate([SPEECH, np.zeros(16_000, np.float32), SPEECH / 100]))
    assert loudness(both[-len(SPEECH) :]) > 0.7 * loudness(both[: len(SPEECH)])


def test_only_long_digital_silence_gets_noise():
    tone = np.sin(np.arange(3200, dtype=np.float32))
    assert np.array_equal(with_noise_floor(np.pad(tone, 3200)), np.pad(tone, 3200))
    filled = with_noise_floor(np.pad(tone, 9600))
    assert np.array_equal(filled[9600:12800], tone)
    assert 0 < filled[:3200].std() < 2e-3


@given(st.lists(st.floats(-1, 1, width=32), max_size=700))
def test_any_clip_keeps_its_length_and_stays_finite(values):
    for function in (at_speaking_level, evened, with_noise_floor):
        result = function(np.array(values, np.float32))
        assert (result.shape, result.dtype) == ((len(values),), np.float32)
        assert np.isfinite(result).all()
