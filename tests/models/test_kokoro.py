import functools
import itertools
import json
import sys
import types

import mlx.core as mx
import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech import OptionError, Speech
from mlx_speech.audio.mel import mel_filters, mel_power, periodic_hann
from mlx_speech.layers import vocoder
from mlx_speech.models.kokoro import voices
from mlx_speech.models.kokoro.network import Kokoro
from tests.support import DATA, assert_close, english_wer, needs_kokoro, plain, rows_in
from tools import kokoro as files

pytestmark = needs_kokoro

TEN = [
    *("Hello there.", "Wait—did you hear that?", "No, thank you!", "It costs $3.", "Who is it?"),
    *("She came 2nd.", "“Go,” he said.", "Well… maybe.", "Dr. Lee is in.", "Rain; then sun."),
]
QUICK = (TEN[0], "af_bella"), (TEN[4], "bm_george")
GENERATOR = "/decoder/decoder/generator/"
TAPS = {
    "frames": "/encoder/Clip",
    "bert": "/encoder/bert_encoder/Add",
    "f0": "/encoder/F0_proj/Conv",
    "energy": "/encoder/N_proj/Conv",
    "text": "/encoder/MatMul_1",
    "decoded": "/decoder/decoder/decode.3/Div_4",
    "source": GENERATOR + "m_source/l_tanh/Tanh",
    "spectrum": GENERATOR + "Concat_3",
}


@functools.cache
def session():
    import onnx
    import onnxruntime

    graph = onnx.load(files.folder() / "model.onnx")
    for node in TAPS.values():
        graph.graph.output.add().name = f"{node}_output_0"
    return onnxruntime.InferenceSession(graph.SerializeToString())


def oracle(model, sentence, name, speed=1.0):
    voice = files.reading(model, name)
    ids = [model.ids[symbol] for symbol in " ".join(files.phonemes_of(model, sentence, name))]
    style = voice.table[len(ids)][None]
    inputs = {"input_ids": np.array([[0, *ids, 0]]), "style": style, "speed": np.float32([speed])}
    return ids, voice, dict(zip(["samples", *TAPS], session().run(None, inputs), strict=True))


def decibels(samples):
    window, filters = mx.array(periodic_hann(1024)), mx.array(mel_filters(80, 1024))
    return 10 * np.log10(np.array(mel_power(samples, window, filters, 256)) + 1e-5)


def test_each_stage_gives_the_graphs_values(kokoro):
    network = kokoro._model.network
    ids, voice, expected = oracle(kokoro._model, "Who is it?", "af_bella", 1.3)
    ids, style = mx.array([[0, *ids, 0]]), mx.array(voice.table[len(ids)])
    given = {k: mx.array(v.swapaxes(1, 2)) for k, v in expected.items() if v.ndim == 3}
    assert_close(network.bert_encoder(network.bert(ids)), expected["bert"], 1e-3)
    frames, features = network.plan(ids, style, 1.3)
    assert frames.tolist() == expected["frames"][0].tolist()
    owners = mx.array(np.repeat(np.arange(len(frames)), frames).tolist())
    f0, energy = network.predictor.contours(features[:, owners], style[128:])
    assert_close(f0, given["f0"], 0.02)
    assert_close(energy, given["energy"], 1e-3)
    assert_close(network.text_encoder(ids)[:, owners], given["text"], 1e-4)
    decoded = network.decoder(given["text"], given["f0"], given["energy"], style[:128])
    assert_close(decoded, given["decoded"], 2e-3)
    generator = network.decoder.generator
    assert_close(generator.source(given["f0"].flatten()), expected["source"].ravel(), 5e-3)
    spectrum = generator.spectrum(given["source"].flatten())
    assert_close(spectrum[..., :11], given["spectrum"][..., :11], 1e-4)
    samples = generator(given["decoded"], given["spectrum"], style[:128])
    # At its very ends the graph's inverse transform is not normalised.
    assert_close(samples[20:-20], expected["samples"][0, 20:-20], 1e-4)


def test_the_sources_angles_do_not_depend_on_rounding(monkeypatch):
    generator, stft = Kokoro().decoder.generator, vocoder.stft
    voiced = 0.1 * np.sin(np.arange(1500) * 0.04) - 0.02
    source = mx.array(np.concatenate([voiced, np.full(1500, -0.02)]).astype(np.float32))

    def angles(error):
        def rounded(*arguments):
            return tuple(part + error for part in stft(*arguments))

        monkeypatch.setattr(vocoder, "stft", rounded)
        return np.array(generator.spectrum(source))[0, :, 11:]

    flipped = np.abs(angles(1e-7) - angles(-1e-7)) > 1
    audible = np.array(generator.spectrum(source))[0, :, :11] > 1e-5
    assert not (flipped & audible)[:, [0, -1]].any()  # These bins have no imaginary part.
    assert not flipped[305:].any()
    assert flipped.mean() < 0.005


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        pytest.param(sentence, name, marks=[pytest.mark.slow] * ((sentence, name) not in QUICK))
        for sentence in TEN
        for name in ("af_bella", "bm_george")
    ],
)
def test_durations_are_the_graphs_and_the_sound_is_within_a_decibel(kokoro, sentence, name):
    ids, voice, expected = oracle(kokoro._model, sentence, name)
    samples, frames = kokoro._model.say(ids, voice)
    assert frames.tolist() == expected["frames"][0].tolist()
    assert np.abs(decibels(samples) - decibels(expected["samples"][0])).mean() < 1


@pytest.mark.slow
def test_parakeet_reads_back_what_was_written(kokoro):
    written = [row["written"] for row in rows_in("english.tsv")]
    said = [
        kokoro.speak(sentence, voice=("af_heart", "am_michael")[index % 2])
        for index, sentence in enumerate(written)
    ]
    parakeet = mlx_speech.load("parakeet", dtype="float32")
    heard = list(
        parakeet.transcribe_many(
            [s.samples for s in said], sample_rate=24_000, word_timestamps=True
        )
    )
    expected = [row["read"] for row in rows_in("english.tsv")]
    wer = english_wer(expected, [each.text for each in heard])
    offsets = [
        ours.start - theirs.start
        for speech, transcript in zip(said, heard, strict=True)
        if plain(speech.to_transcript().text) == plain(transcript.text)
        for ours, theirs in zip(speech.words, transcript.words, strict=False)
    ]
    assert wer <= 4
    assert np.median(np.abs(offsets)) < 0.1


def test_a_stream_has_no_clicks_and_its_words_run_on(hums):
    written = "It is $5 on March 3, 2021. 😀 Really?"
    pieces = list(hums.stream(written))
    whole = Speech.join(pieces)
    assert len(pieces) == 2
    assert np.abs(np.diff(whole.samples, prepend=0, append=0)).max() < 0.03
    assert "".join(word.word for word in whole.words).strip() == written
    times = [time for word in whole.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[-3] < pieces[0].duration + 0.5 and pieces[0].duration < times[-2] < whole.duration
    assert hums.speak(written, speed=2).duration < 0.7 * whole.duration


def test_letters_that_outrun_the_model_are_all_said(hums):
    written = " ".join(["W"] * 110)
    assert len(files.phonemes_of(hums._model, written, None)[0]) > 510
    words = hums.speak(written, language="en").words
    assert len(words) == 110
    assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(words))


def test_the_command_writes_audio_and_subtitles(cli, hums, tmp_path):
    audio, subtitles = tmp_path / "a.mp3", tmp_path / "a.srt"
    arguments = "-m", "kokoro", "--voice", "af_bella", "--speed", 1.2, "--subtitles", subtitles
    assert cli("speak", "Hello. It is 5%.", "-o", audio, *arguments) == (0, "", "")
    cues = mlx_speech.read_transcript(subtitles)
    assert cues.text == "Hello. It is 5%."
    assert cues.segments[-1].start < soundfile.info(audio).duration
    assert cli("speak", "-m", "kokoro", "--list-voices")[1].split() == list(voices.PUBLISHED)


def test_on_a_terminal_it_plays(cli, hums, monkeypatch):
    played = []
    stream = types.SimpleNamespace(write=played.append, start=int, stop=int, close=int)
    device = types.SimpleNamespace(OutputStream=lambda *a, **k: stream, PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    assert cli("speak", "One. Two.", "-m", "kokoro")[0] == 2
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("speak", "One. Two.", "-m", "kokoro")[0] == 0
    assert np.array_equal(np.concatenate(played), hums.speak("One. Two.").samples)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([" "], "empty"),
        (["😀👍"], "nothing that the voice can read"),
        (["Guten Morgen, wie geht es dir?"], "no voice for German text"),
        (["Hej med dig."], "--model plapre"),
        (["Hi.", "--voice", "af_bella(0)+af_sky"], "weights above 0"),
        (["Hi.", "--voice", "af_bella+nobody"], "no voice 'nobody'"),
        (["Hi [pause:soon] there."], "[pause:1.5s]"),
        (["Hi [pause:9999s] there."], "up to 600 s"),
        (["Say [it](/ʘt/)."], "no phoneme 'ʘ'"),
        (["Hi.", "--keep-times"], "needs subtitles"),
        (["Hi.", "--pronounce", "none.txt"], "none.txt"),
        (["Hi.", "--voice", "af_bela"], "af_bella"),
        (["Hi.", "--voice", "ff_siwis", "-l", "es"], "ff_siwis speaks French"),
        (["Hi.", "--voice", DATA / "story.txt"], "no Kokoro voice"),
        (["Hi.", "--temperature", 1], "does not offer temperature"),
        (["Hi.", "--speed", 9], "speed"),
    ],
)
def test_bad_input_gets_one_line(cli, hums, tmp_path, arguments, cause):
    status, _, messages = cli("speak", *arguments, "-m", "kokoro", "-o", tmp_path / "a.wav")
    assert (status, messages.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert cause in messages


def test_a_converted_folder_speaks_the_same_with_a_name_or_a_file(kokoro, tmp_path):
    folder = mlx_speech.convert(files.folder(), tmp_path / "kokoro")
    assert json.loads((folder / "config.json").read_text())["mlx_speech"]["format_version"] == 1
    copy = mlx_speech.load(folder, dtype="float32")
    assert copy.voices == voices.PUBLISHED
    found = copy.speak("Hi.", voice=folder / "voices/bf_emma.bin", speed=2)
    assert_close(found.samples, kokoro.speak("Hi.", voice="bf_emma", speed=2).samples, 0)


def test_english_for_plapre_gets_a_line_that_names_kokoro(voice, caplog):
    voice.stream("Hello.")
    assert "--model kokoro" in caplog.text
    caplog.clear()
    for danish in ("Hej.", "Godmorgen.", "Vi så The Wire i går."):
        voice.stream(danish)
    assert not caplog.text
    with pytest.raises(OptionError, match="speed"):
        voice.stream("Hej.", speed=2)
