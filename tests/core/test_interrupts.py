import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from mlx_speech import load_audio
from mlx_speech.audio import speech
from mlx_speech.core import interrupts
from tests.support import COREML, HELLO, PLAPRE

pytestmark = pytest.mark.usefixtures("interruptible")


class Interrupting(io.BytesIO):
    """Presses Ctrl-C during its nth read or write, which a codec library makes from C."""

    def __init__(self, nth, data=b""):
        super().__init__(data)
        self.calls_left = nth

    def count(self):
        self.calls_left -= 1
        if not self.calls_left:
            signal.raise_signal(signal.SIGINT)

    def read(self, size):
        self.count()
        return super().read(size)

    def write(self, data):
        self.count()
        return super().write(data)


@pytest.mark.parametrize("nth", [1, 2, 3, 4])
def test_ctrl_c_while_reading_audio_is_raised(nth):
    with pytest.raises(KeyboardInterrupt):
        load_audio(Interrupting(nth, HELLO.read_bytes()))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_ctrl_c_while_encoding_audio_is_raised(suffix, monkeypatch):
    class Buffer(Interrupting):
        def __init__(self):
            super().__init__(3)

    monkeypatch.setattr(speech, "io", SimpleNamespace(BytesIO=Buffer))
    with pytest.raises(KeyboardInterrupt):
        speech.Speech(load_audio(HELLO), 16000).to_bytes(suffix)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aac"])
def test_ctrl_c_while_saving_audio_leaves_no_file(suffix, tmp_path):
    def pieces():
        yield speech.Speech(load_audio(HELLO), 16000)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        speech.Speech.save_stream(pieces(), tmp_path / f"a.{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("library", "during"), [("numpy", "datetime"), ("coremltools", "sklearn")])
def test_ctrl_c_while_a_library_is_imported_stops_the_command(library, during):
    pytest.importorskip(library)
    script = f"""
import signal, sys
from mlx_speech.cli import main

class Finder:
    def find_spec(name, *_):
        if name == {during!r}:
            sys.meta_path.remove(Finder)
            signal.raise_signal(signal.SIGINT)

sys.meta_path.insert(0, Finder)
sys.exit(main(sys.argv[1:]))
"""
    arguments = "compare", PLAPRE / "lm", next(COREML.glob("*.mlpackage"))
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"Interrupted.\n")


def test_a_programs_own_handler_is_called_once_and_no_audio_is_lost():
    calls = []
    signal.signal(signal.SIGINT, lambda number, _: calls.append(number))
    assert np.array_equal(load_audio(Interrupting(3, HELLO.read_bytes())), load_audio(HELLO))
    assert calls == [signal.SIGINT]


def test_a_second_ctrl_c_is_not_deferred():
    presses = 0
    with pytest.raises(KeyboardInterrupt), interrupts.deferred():
        for _ in range(3):
            signal.raise_signal(signal.SIGINT)
            presses += 1
    assert presses == 1


def test_an_ignored_ctrl_c_stays_ignored():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    assert np.array_equal(load_audio(Interrupting(3, HELLO.read_bytes())), load_audio(HELLO))
    assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN


def test_audio_is_read_off_the_main_thread_too():
    with ThreadPoolExecutor(1) as pool:
        assert np.array_equal(pool.submit(load_audio, HELLO).result(), load_audio(HELLO))
