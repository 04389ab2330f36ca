"""`auto`'s choices, among scripted models."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from mlx_speech import ModelError
from mlx_speech.models.parakeet.recognizer import V3
from mlx_speech.pipeline.auto import Auto
from tests.pipeline.test_transcriber import MUSIC, SPOKEN, Scripted, covered_seconds, said
from tests.support import count_calls, transcriber

TEXTS = {
    "en": " Open the calendar for next week.",
    "es": " Abre el calendario de la próxima semana.",
    "cs": " Otevři prosím kalendář na příští týden.",
}
SHORT, THREE_CHUNKS = SPOKEN[:40_000], np.tile(SPOKEN, 2)[:1_200_000]


class Parakeet(Scripted):
    def __init__(self, text=None, confidence=0.95):
        fields = {"avg_logprob": np.log(confidence)} | ({"text": text} if text else {})
        super().__init__(lambda seconds: [said(0, seconds, **fields)])
        self.traits = replace(V3, name="parakeet", least_odds=None, times_tokens=False)
        self.held = []

    def decode(self, encoded, languages, options, lm):
        self.held += languages
        return super().decode(encoded, languages, options, lm)


def auto(*guesses, parakeet=None, missing=None):
    def load(alias):
        if alias == missing:
            raise ModelError("Offline.")
        if alias == "parakeet":
            return parakeet or Parakeet()
        heard = guesses if alias == "tiny" else [{"ja": 1.0}]
        return Scripted(heard=heard, name=alias, languages=("en", "de", "es", "ja"))

    return transcriber(Auto(load, V3))


@pytest.mark.parametrize(
    ("guess", "options", "loaded"),
    [
        ({"de": 0.97, "ja": 0.03}, {}, ["tiny", "parakeet"]),
        ({"de": 0.002, "ja": 0.998}, {}, ["tiny", "turbo"]),
        ({"de": 0.002, "ja": 0.998}, {"languages": ["de", "en"]}, ["tiny", "parakeet"]),
        ({}, {"language": "German"}, ["parakeet"]),
        ({}, {"language": "ja"}, ["turbo"]),
        ({}, {"prompt": "Kanade"}, ["turbo"]),
        ({}, {"language": "de", "task": "translate"}, ["small"]),
        ({}, {"task": "translate"}, ["small"]),
    ],
)
def test_it_chooses_by_language_and_says_so(guess, options, loaded, caplog):
    caplog.set_level(logging.INFO, "mlx_speech")
    model = auto(guess)
    result = model.transcribe(SPOKEN, **options)
    assert list(model._router._models) == loaded
    assert result.model == loaded[-1]
    assert f"Using {loaded[-1]}" in caplog.text
    assert covered_seconds(result) > 55


@pytest.mark.parametrize(("confidence", "chosen"), [(0.95, "parakeet"), (0.4, "turbo")])
@pytest.mark.parametrize("single_pass", [False, True])
def test_parakeets_reading_settles_a_doubtful_guess(confidence, chosen, single_pass):
    parakeet = Parakeet(TEXTS["en"], confidence)
    model = auto({"en": 0.3, "ja": 0.7}, parakeet=parakeet)
    assert model.transcribe(SHORT, single_pass=single_pass).model == chosen
    assert len(parakeet.batches) == 1


def test_what_is_no_voice_loads_no_second_model():
    model = auto({"ja": 1.0}, parakeet=Parakeet(" Oh.", 0.2))
    assert model.transcribe(MUSIC[:80_000]).text == ""
    assert "turbo" not in model._router._models


def test_the_text_corrects_the_label():
    result = auto({"pl": 0.8, "cs": 0.2}, parakeet=Parakeet(TEXTS["cs"])).transcribe(SHORT)
    assert result.language == result.segments[0].language == "cs"


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("second", ["ja", "de"])
def test_each_chunk_gets_its_own_model_and_label(second, batch_size):
    model = auto({"en": 1}, {second: 1}, {"en": 1})
    result = model.transcribe(THREE_CHUNKS, batch_size=batch_size)
    assert [segment.language for segment in result.segments] == ["en", second, "en"]
    assert (result.model, result.language) == ("parakeet", "en")
    assert 0.25 < result.language_probabilities[second] < 0.45


@pytest.mark.parametrize(("other", "held"), [("es", "en"), ("ja", "en"), ("ru", None)])
def test_parakeet_is_held_to_a_script_only_when_that_is_sure(other, held):
    model = auto({"en": 0.6, other: 0.4}, parakeet=(parakeet := Parakeet(TEXTS["en"])))
    (segment,) = model.transcribe(SHORT).segments
    assert (parakeet.held, segment.language) == ([held], "en")


def test_it_serves_without_the_translator(caplog):
    auto({"en": 1}, missing="small").preload()
    assert "Translation will fail" in caplog.text


def test_a_model_that_cannot_be_had_fails_only_the_inputs_that_need_it():
    model = auto({"en": 1}, missing="turbo")
    jobs = [model.start(SHORT, language=language) for language in (None, "ja", "en")]
    assert [isinstance(job.error, ModelError) for job in model.finish(jobs)] == [False, True, False]


def test_after_preload_no_input_loads_a_model():
    model = auto({"en": 1}, missing="small")
    model.preload()
    model._router._load = lambda alias: pytest.fail(f"{alias} was fetched")
    for language in ("yue", "de"):
        with pytest.raises(ModelError, match="Offline"):
            model.transcribe(SHORT, language=language, task="translate")


@pytest.mark.parametrize(
    ("text", "confidence", "guess", "guesses", "chosen"),
    [
        (TEXTS["es"], 0.97, {"ja": 1}, 0, "parakeet"),
        (TEXTS["es"], 0.6, {"ja": 1}, 1, "turbo"),
        (" Ok", 0.97, {"es": 1}, 1, "parakeet"),
    ],
)
def test_a_loaded_parakeet_reads_first_and_tiny_is_asked_on_doubt(
    text, confidence, guess, guesses, chosen, monkeypatch
):
    model = auto(guess, parakeet=Parakeet(text, confidence))
    model.preload()
    asked = count_calls(monkeypatch, model._router._models["tiny"].recognizer, "guess_language")
    result = model.transcribe(SHORT)
    assert (len(asked), result.model) == (guesses, chosen)
    assert result.language == ("es" if chosen == "parakeet" else "ja")


def test_a_first_reading_in_another_script_than_the_guess_is_held_and_read_again():
    model = auto({"en": 1}, parakeet=(parakeet := Parakeet(" Стоп.", 0.85)))
    model.preload()
    assert model.transcribe(SHORT).language == "en"
    assert parakeet.held[:2] == [None, "en"]
