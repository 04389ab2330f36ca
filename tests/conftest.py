import os

# Parity needs true float32 products on chips with matrix units.
os.environ.setdefault("MLX_ENABLE_TF32", "0")

import mlx.core as mx
import pytest
from hypothesis import HealthCheck, settings

import mlx_speech
from mlx_speech.cli import main
from mlx_speech.runtime import cpu, device
from tests.support import PLAPRE, VOICE_PARTS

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
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --slow"))


@pytest.fixture
def gpu_graph(monkeypatch):
    """Build the graphs that a GPU runs. On a CPU they go unfused, which spares the compiler."""
    if cpu.active():
        mx.disable_compile()
    monkeypatch.setattr(cpu, "active", lambda: False)
    yield
    mx.enable_compile()


@pytest.fixture(params=["native", "gpu_graph"])
def either_graph(request):
    if request.param == "gpu_graph":
        request.getfixturevalue("gpu_graph")


@pytest.fixture(scope="session")
def tiny():
    return mlx_speech.load("tiny", dtype="float32")


@pytest.fixture(scope="session")
def voice():
    return mlx_speech.load(PLAPRE / "lm", dtype="float32", **VOICE_PARTS)


@pytest.fixture
def cli(capsys):
    """Runs the command in this process. Returns its status, output and messages."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run
