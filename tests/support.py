"""Paths and helpers that many tests share."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jiwer
import mlx.core as mx
import numpy as np
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

from mlx_speech import Transcriber
from mlx_speech.api.companions import Companions
from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.spectral.detector import SpectralDetector

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
HELLO, HELLO_TEXT = ROOT / "docs" / "hello.flac", "thank you for listening have a wonderful day"
STORY, STORY_TEXT = ROOT / "mlx_speech/audio/story.opus", (DATA / "story.txt").read_text()
AUDIO8, PLAPRE, COREML = DATA / "audio8", DATA / "plapre", DATA / "coreml"
VOICE_PARTS = {"codec": PLAPRE / "kanade", "vocoder": PLAPRE / "vocoder"}
DIGITS = DATA / "digits/model"
PARAKEET_VOCAB = 60
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPEECH = Path(os.environ.get("MLX_SPEECH_TEST_SPEECH", ROOT.parent / "shared" / "speech"))
COMMAND = [sys.executable, "-m", "mlx_speech"]

needs_speech = pytest.mark.skipif(
    not SPEECH.is_dir(), reason="no human speech: set MLX_SPEECH_TEST_SPEECH to the corpus"
)


needs_kokoro = pytest.mark.skipif(not shutil.which("npm"), reason="the voices come by npm")


def reference(module):
    return pytest.importorskip(module, reason=f"{module} is in the `reference` extra")


def optional(module):
    return pytest.importorskip(module, reason=f"{module} has no wheel for this platform")


def transcriber(router):
    """For stand-in models, with the detector that costs least."""
    companions = Companions()
    companions._detector = lambda name: SpectralDetector()
    return Transcriber(router, companions, "")


def marked(samples):
    return Chunk(0, samples).marked(*SpectralDetector().detect([samples]))


def plain(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def plain_wer(expected, text):
    return 100 * jiwer.wer(plain(expected), plain(text))


def english_wer(references, texts):
    normalise = EnglishTextNormalizer()
    return 100 * jiwer.wer(list(map(normalise, references)), list(map(normalise, texts)))


def table(name):
    with (SPEECH / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def long_reference():
    utterances = json.loads((SPEECH / "long/read.json").read_text())["utterances"]
    return " ".join(utterance["text"] for utterance in utterances)


def tokens_of(transcript):
    return [token for segment in transcript.segments for token in segment.tokens]


def assert_close(found, expected, tolerance):
    found = np.array(found.astype(mx.float32)) if isinstance(found, mx.array) else found
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def copy_of(folder, tmp_path):
    return Path(shutil.copytree(folder, tmp_path / folder.name))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)


def count_calls(monkeypatch, owner, name):
    """A list that gains the arguments of every call."""
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


def rows_in(name):
    with (DATA / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
