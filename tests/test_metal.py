"""What Metal needs and a CPU would forgive, checked on the graphs that a GPU runs."""

import re
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import mlx_speech
from mlx_speech import load_audio
from mlx_speech.backend import ops, owner
from mlx_speech.decoding.stepper import Stepper
from mlx_speech.layers.cache import KVCache
from mlx_speech.models.parakeet.network import ParakeetTransducer
from tests.support import AUDIO8, DATA, HELLO, PLAPRE, ROOT, VOICE_PARTS, count_calls, needs_kokoro
from tools import campplus, kokoro, random_models

CLIPS = [load_audio(HELLO)[:n] for n in (30_000, 9_000, 21_000)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Small random models with the real head sizes."""
    folder = tmp_path_factory.mktemp("models")
    for name in ("whisper", "parakeet"):
        getattr(random_models, f"small_{name}")(folder / name)
    return {
        "whisper": folder / "whisper",
        "parakeet": folder / "parakeet",
        "audio8": AUDIO8 / "checkpoint",
        "qwen3-asr": DATA / "digits/model",
    }


def exercise(family, folders, **precision):
    """Ragged batches through every search that the family has."""
    if family == "plapre":
        model = mlx_speech.load(PLAPRE / "lm", **VOICE_PARTS, **precision)
        return [model.speak("Hej. Hvordan har du det?", seed=0, max_tokens=6).samples.sum()]
    if family == "kokoro":
        model = mlx_speech.load(kokoro.folder(), **precision)._model
        ids, voice = [model.ids[each] for each in "hˈI"], owner.run(kokoro.reading, model, None)
        samples, frames = owner.run(model.say, ids, voice, 4)
        return [float(samples.std()), *frames.tolist()]
    if family == "speakers":  # The detector and CAM++, which are always float32.
        turns = mlx_speech.diarize(HELLO, speaker_model=campplus.weights())
        return [time for turn in turns for time in (turn.start, turn.end)]
    if family == "default path":
        model = mlx_speech.load("tiny", **precision)
        results = model.transcribe_many([CLIPS[0], np.tile(CLIPS[2], 13)], max_tokens=6)
        return [segment.avg_logprob for result in results for segment in result.segments]
    model = mlx_speech.load(folders[family], **precision)
    common = {"single_pass": True, "word_timestamps": family in ("whisper", "parakeet")}
    common |= {} if family == "parakeet" else {"max_tokens": 6}
    searches = [{}, {"beam_size": 5, "hotwords": ["the end"]}]
    results = [
        each for search in searches for each in model.transcribe_many(CLIPS, **common, **search)
    ]
    return [segment.avg_logprob for result in results for segment in result.segments]


@pytest.fixture
def attention_calls(gpu_graph, monkeypatch):
    calls, fused = [], mx.fast.scaled_dot_product_attention

    def recorded(queries, keys, values, *, scale, mask):
        calls.append((queries, keys, values, mask))
        return fused(queries, keys, values, scale=scale, mask=mask)

    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", recorded)
    mx.disable_compile()  # Arrays recorded inside a trace could not be read.
    yield calls
    mx.enable_compile()


KOKORO = pytest.param("kokoro", marks=needs_kokoro)
IN_HALF_PRECISION = ["whisper", "parakeet", "audio8", "qwen3-asr", "plapre", KOKORO]
FAMILIES = pytest.mark.parametrize("family", [*IN_HALF_PRECISION, "default path", "speakers"])


@pytest.mark.parametrize("family", IN_HALF_PRECISION)
@pytest.mark.parametrize(("dtype", "quantize"), [("float16", None), ("bfloat16", 4)])
def test_half_precision_stays_half_and_attention_is_fusable(
    family, folders, dtype, quantize, attention_calls, monkeypatch
):
    writes = count_calls(monkeypatch, KVCache, "update")
    convolutions = count_calls(monkeypatch, ops, "convolution")
    heads = count_calls(monkeypatch, Stepper, "logits")
    joins = count_calls(monkeypatch, ParakeetTransducer, "joint")
    scores = exercise(family, folders, dtype=dtype, quantize=quantize)
    assert scores
    assert np.isfinite(scores).all()
    half = getattr(mx, dtype)
    # These have neither a KV cache nor a stepper.
    expected = set() if family in ("parakeet", "kokoro") else {half}
    assert {cache.buffers[0][0].dtype for cache, *_ in writes} == expected
    assert {hidden.dtype for _, hidden in heads} == expected
    states = {array.dtype for _, frames, state in joins for array in (frames, *state)}
    assert states == ({half} if family == "parakeet" else set())
    if family == "kokoro":
        assert {x.dtype for x, *_ in convolutions} == {half}
    assert attention_calls
    for queries, keys, values, mask in attention_calls:
        assert queries.dtype == keys.dtype == values.dtype == half
        assert len(queries) == len(keys)  # No broadcast over the batch.
        if family in ("whisper", "parakeet", "kokoro"):  # The other test models have smaller heads.
            assert queries.shape[-1] in (64, 96, 128)
        if queries.shape[2] <= 8:
            assert queries.shape[2] <= keys.shape[2]
            assert queries.shape[2] * queries.shape[1] // keys.shape[1] <= 32
        if mask is not None:
            assert mask.dtype == half
            assert (mask > -mx.inf).any(axis=-1).all(), "a fully masked row"


@FAMILIES
def test_every_index_is_in_range(family, folders, attention_calls, monkeypatch):
    checked, subscript, along = [], mx.array.__getitem__, mx.take_along_axis

    def check(indices, size):
        assert indices.dtype != mx.int64
        checked.append(-size <= indices.min().item() and indices.max().item() < size)

    def checked_subscript(array, key):
        parts = key if isinstance(key, tuple) else (key,)
        if not any(part is None or part is Ellipsis for part in parts):
            for size, part in zip(array.shape, parts, strict=False):
                if isinstance(part, mx.array):
                    check(part, size)
        return subscript(array, key)

    def checked_along(array, indices, axis):
        check(indices, array.shape[axis])
        return along(array, indices, axis)

    monkeypatch.setattr(mx.array, "__getitem__", checked_subscript)
    monkeypatch.setattr(mx, "take_along_axis", checked_along)
    assert exercise(family, folders, dtype="float32")
    assert len(checked) > 5 or family == "speakers"  # Those index by slices alone.
    assert all(checked)


@FAMILIES
def test_the_compiled_steps_give_what_the_plain_ones_do(family, folders, gpu_graph):
    traced = exercise(family, folders, dtype="float32")
    mx.disable_compile()
    assert traced == pytest.approx(exercise(family, folders, dtype="float32"), abs=1e-3)


def test_whispers_beams_share_contiguous_cross_attention_keys(folders, attention_calls):
    model = mlx_speech.load(folders["whisper"], dtype="float32")
    model.transcribe(CLIPS[0], beam_size=5, single_pass=True, max_tokens=4)
    queries, keys, _, mask = attention_calls[-1]
    assert (queries.shape[0], queries.shape[2], keys.shape[0], mask) == (1, 5, 1, None)
    assert np.asarray(keys).flags.c_contiguous


def test_no_float64_is_asked_of_mlx():
    sources = "".join(
        path.read_text(encoding="utf-8") for path in (ROOT / "mlx_speech").rglob("*.py")
    )
    assert not re.search(r"mx\.(float64|int64)", sources)
    assert mx.array(np.zeros(1)).dtype == mx.float32  # Which lets NumPy tables in safely.


@FAMILIES
def test_no_unfinished_graph_outlives_a_call(family, folders, monkeypatch):
    """MLX refuses such a graph on any other thread, so here every call has a thread of its own."""
    alone = owner._Owner._alone

    def elsewhere(*arguments):
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(alone, *arguments)
            thread.submit(mx.clear_streams)
        return outcome.result()

    here = exercise(family, folders, dtype="float32")
    monkeypatch.setattr(owner._Owner, "_alone", elsewhere)
    # A threaded BLAS can differ in the last bit from run to run.
    assert exercise(family, folders, dtype="float32") == pytest.approx(here, rel=1e-5)
