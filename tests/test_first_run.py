"""What a Mac's owner meets first: other runtimes' models, the hub's cache, and the hardware."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
import types
import weakref

import huggingface_hub
import mlx.core as mx
import numpy as np
import pytest
from huggingface_hub import constants, errors
from packaging.requirements import Requirement

import mlx_speech
from mlx_speech import ModelError
from mlx_speech.api import benchmark, selfcheck
from mlx_speech.assets import hub, narrowed, weights
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend import device, ops
from mlx_speech.coreml import package
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.models.parakeet import recognizer as parakeet
from mlx_speech.models.source import Source
from tests.models.test_whisper import in_openai_layout
from tests.support import HELLO, ROOT, count_calls, reference, tokens_of

OLD, NEW = "0" * 40, "1" * 40


def with_tinys(folder, *names):
    for name in names:
        shutil.copy(Checkpoint("tiny").require(name), folder)


def write_mlx_weights(path):
    sizes, tensors = in_openai_layout("tiny", fc1="mlp1", fc2="mlp2")
    del tensors["encoder.positional_embedding"]
    kernels = {name: tensor.swapaxes(1, 2) for name, tensor in tensors.items() if tensor.ndim == 3}
    mx.save_safetensors(str(path), tensors | kernels)
    return sizes


def assert_is_tiny(model, tiny):
    options = {"single_pass": True, "prompt": "Café, 12 <|en|>"}
    found = mlx_speech.load(model, dtype="float32").transcribe(HELLO, **options)
    assert tokens_of(found) == tokens_of(tiny.transcribe(HELLO, **options))


def test_a_folder_from_mlx_audio_loads(tiny, tmp_path):
    with_tinys(tmp_path, "config.json")
    write_mlx_weights(tmp_path / "model.safetensors")
    assert_is_tiny(tmp_path, tiny)


def test_a_fine_tune_with_a_pickle_and_merges_loads_and_converts(tiny, tmp_path):
    torch = reference("torch")
    with_tinys(tmp_path, "config.json", "vocab.json", "merges.txt", "added_tokens.json")
    state = {k: torch.from_numpy(np.array(v)) for k, v in Checkpoint("tiny").tensors().items()}
    state["proj_out.weight"] = state["model.decoder.embed_tokens.weight"]
    torch.save(state, tmp_path / "pytorch_model.bin")
    folder = mlx_speech.convert(tmp_path, tmp_path / "converted")
    assert (folder / "merges.txt").exists()
    assert_is_tiny(folder, tiny)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Makes a snapshot's folder in an empty hub cache."""

    def snapshot(repo, revision=OLD):
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        root = tmp_path / f"models--{repo.replace('/', '--')}"
        for folder in (root / "refs", root / "snapshots" / revision):
            folder.mkdir(parents=True, exist_ok=True)
        (root / "refs" / "main").write_text(revision)
        return root / "snapshots" / revision

    return snapshot


def test_an_alias_takes_mlx_communitys_copy_from_the_cache(tiny, cache, tmp_path, monkeypatch):
    sizes = write_mlx_weights(tmp_path / "weights.safetensors")
    with_tinys(tmp_path, "tokenizer.json")
    folder = cache("mlx-community/whisper-medium-mlx")
    (folder / "config.json").write_text(json.dumps(sizes))
    for name in ("weights.safetensors", "tokenizer.json"):
        (tmp_path / name).rename(folder / name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_is_tiny("medium", tiny)
    with pytest.raises(ModelError, match="offline"):
        mlx_speech.load("openai/whisper-medium")


@pytest.mark.parametrize("precision", [{"dtype": "float16"}, {"dtype": "float16", "quantize": 8}])
def test_weights_are_narrowed_once_and_a_damaged_copy_is_made_anew(
    precision, tmp_path, monkeypatch
):
    def loaded(**how):
        return weights.parameters(mlx_speech.load("tiny", **how)._router.recognizer.network)

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(narrowed, "_ROOM_TO_SPARE", 0)
    loaded(dtype="float32")
    assert not any(tmp_path.iterdir())
    first, writes = loaded(**precision), count_calls(monkeypatch, narrowed, "write_tensors")
    (copy,) = tmp_path.rglob("*.safetensors")
    later = loaded(**precision)
    assert not writes
    os.truncate(copy, 10**6)
    for again in (later, loaded(**precision)):
        assert again.keys() == first.keys() and all(
            mx.array_equal(again[k], first[k]) for k in first
        )
    assert len(writes) == 1 and copy.stat().st_size > 10**7


def test_a_transcription_imports_only_what_it_uses(tiny):
    tiny.preload()  # A download would import more.
    program = "import sys, mlx_speech.cli; mlx_speech.cli.main(); print(*sys.modules)"
    arguments = [sys.executable, "-c", program, HELLO, "-m", "tiny"]
    modules = subprocess.check_output(arguments, text=True).splitlines()[-1]
    unused = r"\b(onnx|yaml|httpx2?|bs4|rich|coreml|evaluation|kokoro|plapre|audio8|parakeet)\b"
    assert "mlx.core" in modules and not re.findall(unused, modules)


@pytest.mark.parametrize("fault", ["remembered absence", "dropped revision"])
def test_a_stale_cache_is_renewed(fault, cache, monkeypatch):
    old = cache("a/b")
    (old / "config.json").write_text("{}")
    if fault == "remembered absence":
        (absent := old.parents[1] / ".no_exist" / OLD).mkdir(parents=True)
        (absent / "weights.npz").touch()

    def download(repo, name, revision):
        if revision == OLD:
            raise errors.RevisionNotFoundError.__new__(errors.RevisionNotFoundError)
        (path := cache(repo, NEW) / name).write_text("{}")
        return str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(hub.Repository, "_ask_once", lambda self, name: None)
    files = Checkpoint("a/b")
    assert files.config == {}
    assert files.require("weights.npz").parent.name == NEW
    assert Checkpoint("a/b").has_locally("config.json")


def test_a_dead_network_is_tried_once(cache, monkeypatch):
    cache("a/b")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/file"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda repo, name: address)
        tries = count_calls(monkeypatch, socket, "create_connection")
        files = Checkpoint("a/b")
        assert files.find("generation_config.json", "other.json") is None
        with pytest.raises(ModelError, match="unreachable"):
            files.tensors()
    assert len(tries) == 1


def test_core_ml_keeps_its_inputs_and_avoids_the_neural_engine(monkeypatch):
    ct, fed = pytest.importorskip("coremltools"), []

    class Compiled:
        def __init__(self, path, compute_units):
            assert compute_units == ct.ComputeUnit.CPU_AND_GPU

        def predict(self, data, state):
            fed.extend(map(weakref.ref, data.values()))
            return {}

    monkeypatch.setattr(ct.models, "CompiledMLModel", Compiled)
    model = types.SimpleNamespace(path="x", compiled=True, functions=lambda: [None])
    runtime = Runtime(None, None).apples(model, None)
    for _ in range(2):
        runtime.predict({"x": np.zeros(3, np.float16)}, None)
    assert [each() is None for each in fed] == [False, False]


def test_core_ml_explains_itself_on_a_python_that_lacks_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "coremltools", None)
    monkeypatch.setattr(
        "mlx_speech.core.environment.sys", types.SimpleNamespace(version_info=(3, 14))
    )
    with pytest.raises(ModelError, match=r"Python 3\.13"):
        package.coremltools.__wrapped__()


@pytest.mark.parametrize(("sample", "warnings"), [(b"\0\0", 1), (b"\1\0", 0)])
def test_a_denied_microphone_is_noticed(cli, monkeypatch, sample, warnings):
    class Microphone:
        def __init__(self, rate, callback, **settings):
            self.callback = callback

        def __enter__(self):
            for block in (sample * 1600, *[bytes(3200)] * 50, b""):
                self.callback(block, len(block) // 2, None, None)

        def __exit__(self, *exception):
            pass

    monkeypatch.setitem(
        sys.modules, "sounddevice", types.SimpleNamespace(RawInputStream=Microphone)
    )
    assert cli("listen", "-m", "tiny")[2].count("Privacy & Security") == warnings


@pytest.mark.parametrize(
    ("chip", "model", "dtype"),
    [
        ("Apple M1 Max", "parakeet", mx.float16),
        ("Apple M3", "parakeet", mx.bfloat16),
        ("Apple M2", "someone/fine-tune", mx.bfloat16),
    ],
)
def test_an_m1_or_m2_gets_float16_where_that_is_safe(chip, model, dtype, monkeypatch):
    def load_network(checkpoint, precision):
        raise LookupError(precision.dtype)

    monkeypatch.setattr(device, "on_cpu", lambda: False)
    monkeypatch.setattr(mx, "device_info", lambda: {"device_name": chip})
    monkeypatch.setattr(parakeet, "load_network", load_network)
    with pytest.raises(LookupError) as chosen:
        parakeet.ParakeetRecognizer(Source(Checkpoint(model)), device.Precision())
    assert chosen.value.args == (dtype,)


def test_the_installed_mlx_is_within_the_stated_bounds():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for bounds in (each.specifier for each in map(Requirement, listed) if each.name == "mlx"):
        assert mx.__version__ in bounds
        assert "0.33" not in bounds and "0.32.0" not in bounds


@pytest.mark.full
def test_doctor_checks_every_family(cli, gpu_graph):
    status, output, _ = cli("doctor", "--check")
    assert "is wrong here" not in output, status
    assert output.count("agrees") == len(selfcheck.TRIALS)


def test_doctor_times_three_jobs_beside_their_estimates(cli, monkeypatch, tmp_path):
    jobs, estimates = benchmark.jobs(), json.loads(benchmark.ESTIMATES.read_bytes())
    assert estimates["parakeet"].keys() == estimates["base"].keys() == jobs.keys()
    brief = {name: job._replace(samples=job.samples[:8000]) for name, job in jobs.items()}
    monkeypatch.setattr(benchmark, "jobs", lambda: brief)
    monkeypatch.setattr(benchmark, "ESTIMATES", tmp_path / "estimates.json")
    benchmark.ESTIMATES.write_text('{"tiny": {"short clip": 0.021}}')
    _, output, _ = cli("doctor", "--benchmark", "tiny")
    assert re.search(r"short clip .* \d+ ms +21 ms\n.*long recording .* none\n.*live text", output)


def test_doctor_asks_for_exact_products(cli, monkeypatch):
    monkeypatch.delenv("MLX_ENABLE_TF32")
    monkeypatch.setattr(selfcheck, "TRIALS", [])
    cli("doctor", "--check")
    assert os.environ["MLX_ENABLE_TF32"] == "0"


def test_doctor_catches_a_wrong_half_precision_kernel(cli, monkeypatch):
    attention = ops.attention

    def unmasked_in_half(queries, keys, values, mask=None):
        return attention(queries, keys, values, mask if queries.dtype == mx.float32 else None)

    monkeypatch.setattr(ops, "attention", unmasked_in_half)
    monkeypatch.setattr(selfcheck, "TRIALS", [t for t in selfcheck.TRIALS if t.name == "Whisper"])
    status, output, _ = cli("doctor", "--check")
    assert (status, "Whisper is wrong here" in output) == (1, True)
