import ctypes
import functools
import gc
import hashlib
import itertools
import logging
import os
import signal
import sys
import tempfile
from pathlib import Path

# Parity needs true float32 products on chips with matrix units.
os.environ.setdefault("MLX_ENABLE_TF32", "0")
# What the tests' models cache stays out of the user's folder.
os.environ["HF_ASSETS_CACHE"] = f"{tempfile.gettempdir()}/mlx-speech-{os.getuid()}-assets"
# Nor do they read the user's options.
os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_CONFIG_DIRS"] = os.environ["HF_ASSETS_CACHE"]
os.environ["XDG_STATE_HOME"] = os.environ["HF_ASSETS_CACHE"]

import mlx.core as mx
import numpy as np
import pytest
import sentencepiece
from hypothesis import HealthCheck, settings

import mlx_speech
from mlx_speech.backend import device, ops, owner
from mlx_speech.cli import main
from mlx_speech.layers import lstm
from mlx_speech.models.kokoro.network import Kokoro
from mlx_speech.models.whisper.recognizer import WhisperRecognizer
from mlx_speech.pipeline import schedule
from tests.support import PARAKEET_VOCAB, PLAPRE, STORY_TEXT, VOICE_PARTS, needs_kokoro, reference
from tools import browsers
from tools import kokoro as kokoro_files

NO_FUSE = 2
OPTIONAL = ("full", "rooms", "slow")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
device.prepare()


def pytest_addoption(parser):
    for mark in OPTIONAL:
        parser.addoption(f"--{mark}", action="store_true", help=f"also run the tests marked {mark}")


def pytest_configure():
    # MLX keeps its compiled CPU kernels there, and would load one that another process is writing.
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        folder = Path(tempfile.gettempdir()) / f"mlx-speech-{os.getuid()}-{worker}"
        folder.mkdir(exist_ok=True)
        os.environ["TMPDIR"] = str(folder)


def pytest_collection_modifyitems(config, items):
    gc.freeze()  # coremltools collects at each conversion, and would walk all that was imported.
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("full")
    for item, mark in itertools.product(items, OPTIONAL):
        if item.get_closest_marker(mark) and not config.getoption(f"--{mark}"):
            item.add_marker(pytest.mark.skip(reason=f"run with --{mark}"))


@pytest.fixture(autouse=True)
def as_a_new_script():
    """One test's threads would otherwise move every later test's work off the main thread."""
    yield
    owner.stop()


@pytest.fixture(autouse=True)
def batch_faults(monkeypatch):
    """A batch that crashes is tried input by input, which would hide the crash from every test."""
    faults = []
    monkeypatch.setattr(schedule.logger, "handlers", [handler := logging.Handler()])
    handler.emit = faults.append
    yield faults
    assert not faults, faults[0].exc_info


@pytest.fixture(scope="session", autouse=True)
def whisper_hears_a_clip_once():
    """Many tests give the published Whispers one clip, whose encoder pass is most of their time."""
    load, known = WhisperRecognizer.__init__, {}

    def remembering(self, source, precision):
        load(self, source, precision)
        name, encoder = self.traits.name, self.encoder._run

        def encode(mel, *fold):
            if (key := (name, hashlib.sha1(np.array(mel)).digest(), len(fold))) not in known:
                known[key] = np.array(encoder(mel, *fold))
            return mx.array(known[key])

        as_published = self._dtype == mx.float32 and not precision.bits
        if name.startswith("openai/") and as_published and ops.uses_linux_kernels():
            self.encoder._run = encode

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WhisperRecognizer, "__init__", remembering)
        yield


@pytest.fixture
def gpu_graph(monkeypatch):
    """Build the graphs that a GPU runs. A CPU traces them but does not fuse, which spares g++."""
    if ops.uses_linux_kernels():
        # Python has no name for this mode of mlx::core::set_compile_mode.
        libmlx = ctypes.CDLL(Path(mx.__file__).with_name("lib") / "libmlx.so")
        libmlx._ZN3mlx4core16set_compile_modeENS0_11CompileModeE(NO_FUSE)
    monkeypatch.setenv(device.PLAIN_OPS, "1")
    # Its traces outlive a model, and would carry this graph into later tests.
    monkeypatch.setattr(lstm, "_steps", mx.compile(functools.partial(lstm._recur)))
    yield
    mx.enable_compile()


@pytest.fixture(params=["native", "gpu_graph"])
def either_graph(request):
    if request.param == "gpu_graph":
        if not ops.uses_linux_kernels():
            pytest.skip("the native graph is the plain one here")
        request.getfixturevalue("gpu_graph")


@pytest.fixture(scope="session")
def tiny():
    return mlx_speech.load("tiny", dtype="float32")


@pytest.fixture(scope="session")
def voice():
    return mlx_speech.load(PLAPRE / "lm", dtype="float32", **VOICE_PARTS)


@pytest.fixture(scope="session")
def kokoro():
    if needs_kokoro.args[0]:
        pytest.skip(needs_kokoro.kwargs["reason"])
    return mlx_speech.load(kokoro_files.folder(), dtype="float32")


@pytest.fixture
def no_vocoder(monkeypatch):
    """Kokoro's real durations with a loud tone for a sound, which costs a tenth of the time."""

    def render(self, ids, voice, frames, features):
        return 0.5 * mx.cos(0.05 * mx.arange(600 * int(frames.sum())))

    monkeypatch.setattr(Kokoro, "render", render)


@pytest.fixture
def hums(kokoro, no_vocoder, monkeypatch):
    monkeypatch.setattr(mlx_speech, "load_speaker", lambda *arguments, **options: kokoro)
    return kokoro


@pytest.fixture(scope="module", params=browsers.ENGINES)
def browser(request):
    if reason := browsers.lacking(request.param):
        (pytest.fail if os.environ.get("MLX_SPEECH_TEST_BROWSERS") else pytest.skip)(reason)
    with browsers.started(request.param) as driver:
        yield driver


@pytest.fixture
def interruptible():
    """A shell's background jobs ignore Ctrl-C, and their children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process. Returns its status, output and messages."""

    def run(*arguments, stdin=None):
        with tempfile.TemporaryFile("w+") as file, monkeypatch.context() as patch:
            if stdin is not None:
                os.pwrite(file.fileno(), stdin, 0)
                patch.setattr(sys, "stdin", file)
            status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def small_parakeet(tmp_path_factory):
    """A random Parakeet in transformers, and the folder that it is saved in."""
    torch, transformers = reference("torch"), reference("transformers")
    torch.manual_seed(0)
    encoder = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    encoder |= {"intermediate_size": 128, "subsampling_conv_channels": 8, "num_mel_bins": 80}
    config = transformers.ParakeetTDTConfig(
        encoder_config=encoder,
        vocab_size=PARAKEET_VOCAB + 1,
        blank_token_id=PARAKEET_VOCAB,
        decoder_hidden_size=32,
        num_decoder_layers=1,
    )
    model = transformers.ParakeetForTDT(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.add_(
                0.15 * (torch.rand_like if "running_var" in name else torch.randn_like)(tensor)
            )
    folder = tmp_path_factory.mktemp("parakeet")
    model.save_pretrained(folder)
    with (folder / "tokenizer.model").open("wb") as file:
        lines = iter(STORY_TEXT.split("."))
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines,
            model_writer=file,
            vocab_size=PARAKEET_VOCAB,
            model_type="bpe",
            minloglevel=2,
        )
    return model, folder
