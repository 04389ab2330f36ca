"""Running a program with tap.cpp preloaded, and measuring calls inside it."""

import hashlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import mlx.core as mx

from mlx_speech.models.pyannote.detector import PyannoteDetector
from mlx_speech.pipeline.ahead import READER, Ahead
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
    """widest: the bytes of a float in the runner's networks on a Mac."""

    def __init__(self, top: int, widest: int) -> None:
        del os.environ["LD_PRELOAD"]  # Not for the compiler and FFmpeg.
        self._top, self._widest = top, widest
        for method in ("classify", "latest"):  # The detector is always in float32.
            setattr(PyannoteDetector, method, self._in_float32(getattr(PyannoteDetector, method)))
        _log_the_reader()

    def measure(self, call: Callable[[], str]) -> dict:
        """`total_seconds` include reading the audio: on our thread, or by a peer's FFmpeg."""
        with Path(os.environ[LOG]).open() as log:
            log.seek(0, os.SEEK_END)
            _note("B", self._widest)
            before = _seconds_of_children()
            mx.eval(mx.zeros(1))  # Each end of the run gets a time.
            text = call()
            mx.eval(mx.zeros(1))
            lines, ffmpeg = list(log), HOST_SHARE * (_seconds_of_children() - before)
        total = replay(lines, 0, reading=True)["seconds"] + ffmpeg * self._runs_ffmpeg
        return replay(lines, self._top) | {"total_seconds": round(total, 4), "text": text.strip()}

    @property
    def _runs_ffmpeg(self) -> bool:
        """Our only child is g++, which a Mac does not run."""
        return any(peer in sys.modules for peer in ("mlx_whisper", "parakeet_mlx"))

    def _in_float32(self, method: Callable) -> Callable:
        def marked(*arguments):
            _note("B", 4)
            found = method(*arguments)
            _note("B", self._widest)
            return found

        return marked


def _log_the_reader() -> None:
    """The reader is run to its end at once, so that its cost is known where it starts."""
    start, fill, wait = Ahead._start, Ahead._fill, Ahead._wait

    def started(ahead: Ahead, count: int) -> None:
        start(ahead, count)
        for thread in threading.enumerate():
            if thread.name == READER:
                thread.join()

    def timed(ahead: Ahead, count: int) -> None:
        fill(ahead, count)
        _note("R", time.thread_time())

    Ahead._start, Ahead._fill = started, timed
    Ahead._wait = lambda ahead: (wait(ahead), _note("T"))


def _note(*fields: object) -> None:
    with Path(os.environ[LOG]).open("a") as log:
        print(*fields, file=log)


def _seconds_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
