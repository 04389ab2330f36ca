"""Running a program with tap.cpp preloaded, and measuring calls inside it."""

import hashlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import mlx.core as mx

from mlx_speech.pipeline.ahead import Ahead
from tools.bench.probe import time_calls
from tools.meter.estimate import HOST_SHARE, replay

LOG = "METER_LOG"


def library() -> Path:
    mlx, source = Path(mx.__file__).parent, Path(__file__).with_name("tap.cpp")
    digest = hashlib.sha256(source.read_bytes() + f"{mlx}{mx.__version__}".encode()).hexdigest()
    built = Path.home() / ".cache" / "mlx-speech-meter" / f"tap-{digest[:12]}.so"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-std=c++20", "-O1", "-shared", "-fPIC", f"-I{mlx}/include", f"-L{mlx}/lib"]
        linking = [f"-Wl,-rpath,{mlx}/lib", "-lmlx", "-ldl"]
        subprocess.run(["g++", *flags, source, *linking, "-o", built], check=True)
    return built


def run(*arguments: object, python: str = sys.executable) -> list[dict]:
    """The lines that `python -m tools.meter` prints for these arguments."""
    command = [python, "-m", "tools.meter", *map(str, arguments)]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    return list(map(json.loads, printed.splitlines()))


def restart_tapped() -> int:
    with tempfile.NamedTemporaryFile() as log:
        settings = {"LD_PRELOAD": str(library()), LOG: log.name, "MLX_SPEECH_PLAIN_OPS": "1"}
        return subprocess.call(sys.orig_argv, executable=sys.executable, env=os.environ | settings)


class Meter:
    def __init__(self, top: int) -> None:
        del os.environ["LD_PRELOAD"]  # Not for the compiler and FFmpeg.
        self._top, self._threads = top, Counter()
        time_calls(Ahead, "_fill", self._threads, "reader", time.thread_time)

    def measure(self, call: Callable[[], str]) -> dict:
        """`reading_seconds` is for decoding audio elsewhere: on our thread, or a peer's FFmpeg."""
        with Path(os.environ[LOG]).open() as log:
            log.seek(0, os.SEEK_END)
            before = self._seconds_elsewhere()
            mx.eval(mx.zeros(1))  # Each end of the run gets a time.
            text = call()
            mx.eval(mx.zeros(1))
            reading = round(HOST_SHARE * (self._seconds_elsewhere() - before), 4)
            return replay(log, self._top) | {"reading_seconds": reading, "text": text.strip()}

    def _seconds_elsewhere(self) -> float:
        return self._threads["reader"] + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
