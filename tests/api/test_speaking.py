"""Choosing a voice, pauses, mixes and voice-overs."""

import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.api import loading
from mlx_speech.api.speaker import AutoSpeaker
from mlx_speech.assets.checkpoint import Checkpoint
from tests.support import SPEECH, needs_kokoro, needs_speech
from tools import kokoro as files

pytestmark = needs_kokoro


def silences(speech):
    """The lengths of those of 50 ms and more."""
    edges = np.flatnonzero(np.diff(speech.samples == 0, prepend=False, append=False))
    lengths = np.diff(edges)[::2] / speech.sample_rate
    return [round(float(each), 2) for each in lengths if each >= 0.05]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Hello.", {}, "kokoro"),
        ("Hola.", {"seed": 1}, "kokoro"),
        ("Hej med dig.", {}, "plapre"),
        ("Hej med dig.", {"voice": "af_bella+af_sky"}, "kokoro"),
        ("12", {"language": "Danish"}, "plapre"),
        ("Hello.", {"voice": "Ida"}, "plapre"),
        ("Hello.", {"voice": [0.0] * 128}, "plapre"),
        ("Hello.", {"temperature": 0}, "plapre"),
        ("Hello.", {"voice": "bella"}, "kokoro"),
        ("Hello.", {"voice": 128}, "plapre"),
        ("Hej med dig.", {"voice": 510 * 256}, "kokoro"),
    ],
)
def test_auto_chooses_by_option_voice_and_text(text, options, expected, tmp_path):
    if isinstance(size := options.get("voice"), int):
        np.save(path := tmp_path / "own.npy", np.zeros(size, np.float32))
        options = {"voice": path}

    def load(alias):
        raise LookupError(alias)

    with pytest.raises(LookupError, match=expected):
        AutoSpeaker(load).speak(text, **options)


def test_the_command_needs_no_option(cli, hums, voice, monkeypatch, tmp_path):
    loaded, real = [], loading.load_speaker
    monkeypatch.setattr(mlx_speech, "load_speaker", real)
    models = {"kokoro": hums, "plapre": voice}
    monkeypatch.setattr(
        loading, "load_speaker", lambda name, **_: loaded.append(name) or models[name]
    )
    assert cli("speak", "Hello.", "-o", tmp_path / "a.wav") == (0, "", "")
    status, _, message = cli("speak", "Guten Morgen, wie geht es?", "-o", tmp_path / "b.wav")
    assert (status, message.count("\n"), "German" in message) == (2, 1, True)
    assert {"af_heart", "zf_xiaobei", "ida"} <= set(cli("speak", "--list-voices")[1].split())
    danish = "Hej med dig.", "--max-tokens", 3, "--subtitles", tmp_path / "c.srt"
    assert "no word times" in cli("speak", *danish, "-o", tmp_path / "c.wav")[2]
    assert (loaded, [path.name for path in tmp_path.iterdir()]) == (["kokoro", "plapre"], ["a.wav"])


def test_headings_and_markup_make_pauses(hums):
    speech = hums.speak("Chapter 1\nRain fell. It hid.\n\nThen [pause:12.5s] sun.[pause:.3s]")
    assert silences(speech) == [0.7, 0.1, 0.7, 12.5, 0.3]
    assert speech.to_transcript().text == "Chapter 1 Rain fell. It hid. Then sun."
    assert hums.speak("[pause:1s]").duration == 1


def test_a_long_sentence_starts_early_and_sounds_the_same_either_way(hums):
    text = "When the rain had stopped, we left" + " and the tide was low" * 6 + "."
    first, second = hums.stream(text)
    assert (first.text, silences(second)) == ("When the rain had stopped,", [])
    assert np.array_equal(hums.speak(text).samples, np.concatenate([first.samples, second.samples]))


def test_voices_mix_by_their_weights(kokoro):
    bella, sky, mixed = (
        files.reading(kokoro._model, name).table
        for name in ("af_bella", "af_sky", "af_bella(2) + af_sky")
    )
    np.testing.assert_allclose(mixed, (2 * bella + sky) / 3, atol=1e-6)
    assert files.reading(kokoro._model, "af_sky+ef_dora", language="es").language.code == "es"


def test_words_of_a_text_without_spaces_are_timed(hums):
    words = hums.speak(text := "今天很好，我有2个。").words
    assert ("".join(word.word for word in words).strip(), len(words) > 3) == (text, True)
    assert all(word.end > word.start for word in words)


def test_a_voice_over_starts_each_cue_at_its_time(cli, hums, tmp_path):
    cues = [(1, "<i>Hello</i>\nthere."), (25, "♪"), (26, "This one has to hurry."), (27.5, "Done.")]
    cues += (30, "This one is much too long for its time."), (30.5, "Late.")
    blocks = (f"00:00:{t:06.3f} --> 00:00:{t + 4:06.3f}\n{text}\n\n" for t, text in cues)
    (film := tmp_path / "film.srt").write_text("".join(blocks), encoding="utf-8")
    outputs = "-o", tmp_path / "a.wav", "--subtitles", tmp_path / "a.json"
    status, _, message = cli("speak", film, "--keep-times", *outputs)
    assert (status, message.count("\n"), "1 cues start late" in message) == (0, 1, True)
    samples, rate = soundfile.read(tmp_path / "a.wav")
    for start in (1, 26, 27.5, 30):
        assert not samples[round((start - 0.02) * rate) : round(start * rate)].any()
        assert samples[round(start * rate) : round((start + 0.03) * rate)].any()
    assert len(samples) == 34.5 * rate
    assert mlx_speech.read_transcript(tmp_path / "a.json").text.endswith("time. Late.")
    with pytest.raises(OptionError, match="needs subtitles"):
        hums.speak("Hi.", keep_times=True)


def test_after_preload_nothing_is_fetched(hums, monkeypatch):
    model, fetched = hums._model, []
    monkeypatch.setattr(model, "voices", ("af_heart", "ef_dora", "bf_emma"))

    def locate(self, names, required):
        fetched.append(names[0])
        return None if "dora" in names[0] else files.folder() / names[0]

    monkeypatch.setattr(Checkpoint, "_locate", locate)
    hums.preload()
    assert hums.voices == ("af_heart", "bf_emma")
    fetched.clear()
    with pytest.raises(OptionError, match="no Spanish voice"):
        hums.speak("Hola, buenos días.")
    assert fetched == []


@pytest.mark.slow
@needs_speech
@pytest.mark.parametrize("language", ["es", "fr", "it", "pt"])
def test_parakeet_reads_the_other_languages_back(tmp_path, language):
    assert files.read_back(SPEECH, language, "parakeet", tmp_path).wer <= 8
