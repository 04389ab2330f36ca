"""What has been released keeps working: the surface, the JSON, and converted models."""

import json

import numpy as np
import pytest

import mlx_speech
from mlx_speech import Alternative, Segment, Token, Transcript, Word
from tests import surface
from tests.support import DATA, HELLO, assert_close, tokens_of

RELEASED = set((DATA / "surface.txt").read_text().splitlines())
FORMAT_1 = DATA / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


def test_every_released_name_argument_default_and_flag_is_still_there():
    assert sorted(fact for fact in RELEASED - surface.facts() if " requires " not in fact) == []


def test_nothing_released_requires_more_than_it_did():
    known = {fact.partition(" takes ")[0] for fact in RELEASED}
    demands = (fact for fact in surface.facts() - RELEASED if " requires " in fact)
    assert [fact for fact in demands if fact.partition(" requires ")[0] in known] == []


def test_every_released_route_is_still_there():
    from mlx_speech.server.app import create_app
    from mlx_speech.server.guard import Limits
    from mlx_speech.server.models import Models
    from mlx_speech.server.service import Service

    routes = create_app(Service(Models), Limits(1, 1, 1), None).routes
    assert {
        f"{method} {route.path}" for route in routes for method in getattr(route, "methods", ())
    } >= {
        *(f"POST /v1/audio/{name}" for name in ("transcriptions", "translations", "speech")),
        *("GET /v1/models", "GET /v1/models/{name:path}", "GET /health"),
    }


def test_every_released_field_of_a_request_is_still_taken():
    from mlx_speech.server.fields import SpeechFields, TranscriptionFields

    assert TranscriptionFields.model_fields.keys() >= {
        *("language", "prompt", "response_format", "temperature", "stream", "keywords"),
        *("timestamp_granularities", "chunking_strategy"),
    }
    assert SpeechFields.model_fields.keys() >= {
        *("input", "voice", "response_format", "seed", "speed", "stream_format", "instructions")
    }


def test_a_transcripts_json_is_as_released():
    segment = Segment(
        start=0.5,
        end=1.0,
        text=" Hi",
        tokens=(7,),
        words=(Word(" Hi", 0.5, 1.0, 0.98765),),
        timed_tokens=(Token(7, " Hi", 0.5, 1.0, 0.9),),
        alternatives=(Alternative("Hi", (7,), -0.1, -0.2),),
        language="en",
    )
    transcript = Transcript(
        segments=(segment,), duration=2, language="en", language_probabilities={"en": 1}, model="m"
    )
    released = json.loads((DATA / "transcript.json").read_text())
    assert json.loads(mlx_speech.format_transcript(transcript, "json")) == released
    assert transcript.to_dict() == released


@pytest.mark.parametrize("family", ["whisper", "parakeet", "audio8"])
def test_a_recogniser_of_format_1_opens(family):
    model = mlx_speech.load(FORMAT_1 / family, dtype="float32")
    limit = None if family == "parakeet" else 12
    clip = mlx_speech.load_audio(HELLO)[:30_000]
    result = model.transcribe(clip, single_pass=True, max_tokens=limit)
    assert tokens_of(result) == EXPECTED[family]["tokens"]
    assert result.segments[0].avg_logprob == pytest.approx(EXPECTED[family]["logprob"], abs=1e-3)


def test_a_voice_of_format_1_opens():
    voice = mlx_speech.load(FORMAT_1 / "plapre", dtype="float32")
    speech = voice.speak("Hej med dig.", temperature=0, noise_scale=0, max_tokens=8)
    assert list(speech.tokens) == EXPECTED["plapre"]["tokens"]
    assert speech.samples.std() == pytest.approx(EXPECTED["plapre"]["level"], rel=1e-2)


def test_a_decoder_of_format_1_opens():
    step = mlx_speech.load_decoder(FORMAT_1 / "llama", dtype="float32")
    logits = step.predict(step.make_inputs(0, speaker=np.ones(128)), step.make_state())["logits"]
    assert_close(logits.ravel()[:8], EXPECTED["llama"]["logits"], 1e-4)
