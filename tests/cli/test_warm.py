"""`--keep-warm`: the same results as without it, from one process that can be lost at any time."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.cli import warm
from mlx_speech.cli.replay import Replay
from mlx_speech.core.results import LiveUpdate, TurnEdge, Word
from tests.cli.test_listen import TINY, TURN, VOICE
from tests.support import COMMAND, HELLO, HELLO_TEXT, PLAPRE, VOICE_PARTS, plain

WARM = "--keep-warm", "1"
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        monkeypatch.setenv("XDG_RUNTIME_DIR", name)
        yield warm.folder()


def pids():
    return [int(re.search(r"pid (\d+)", each)[1]) for each in warm.descriptions()]


def has_ended(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.05)
    return False


def test_results_and_messages_are_as_without_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.flac").write_bytes(HELLO.read_bytes()[:40_000])
    Path("odd.wav").write_text("No sound.")
    shutil.copy(HELLO, "a.flac")
    for arguments, stdin in [
        (("transcribe", "cut.flac", "odd.wav", "-", "-f", "json"), HELLO.read_bytes()),
        (("transcribe", "a.flac", "-f", "html"), None),
        (("transcribe", "a.flac", "--lm", "nothing"), None),
        (("listen", "-", "--once"), TURN.tobytes()),
    ]:
        assert cli(*arguments, *TINY, *WARM, stdin=stdin) == cli(*arguments, *TINY, stdin=stdin)
    (pid,) = pids()
    assert re.search(rf"warm +openai/whisper-tiny, \d{{3}} MB.*pid {pid}", cli("doctor")[1])

    program = "import sys, mlx_speech.cli; mlx_speech.cli.main()\n"
    program += "assert {'mlx', 'numpy'}.isdisjoint(sys.modules)"
    own = [sys.executable, "-c", program, "transcribe", "a.flac", *TINY, *WARM]
    assert plain(subprocess.check_output(own, text=True)) == HELLO_TEXT

    assert cli("transcribe", "--keep-warm", 0) == (0, "", "")
    assert has_ended(pid) and not pids()


def test_a_voice_says_the_same_and_ends_when_idle(cli, tmp_path):
    parts = "--codec", VOICE_PARTS["codec"], "--vocoder", VOICE_PARTS["vocoder"]
    arguments = "speak", "Hej. Tak.", "-m", PLAPRE / "lm", *parts, "--seed", 1, "--max-tokens", 8
    here = cli(*arguments, "-o", tmp_path / "a.wav")
    assert cli(*arguments, "-o", tmp_path / "b.wav", "--keep-warm", 0.02) == here
    assert (tmp_path / "a.wav").read_bytes() == (tmp_path / "b.wav").read_bytes()
    assert has_ended(*pids()) and not any(warm.folder().iterdir())


def test_five_commands_at_once_get_one_process(tmp_path, monkeypatch):
    starts = tmp_path / "starts"
    count = f"'mlx_speech.server.warm' in sys.orig_argv and open({str(starts)!r}, 'a').write('x')"
    (tmp_path / "sitecustomize.py").write_text(f"import sys; {count}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    arguments = [*COMMAND, "transcribe", HELLO, *TINY, *WARM]
    for each in [subprocess.Popen(arguments, text=True, **PIPES) for _ in range(5)]:
        text, messages = each.communicate()
        assert (plain(text), messages, each.returncode) == (HELLO_TEXT, "", 0)
    assert starts.read_text() == "x"


def test_a_process_that_is_killed_in_mid_turn_loses_no_word():
    arguments = [*COMMAND, "listen", "-", *TINY, *WARM, "-f", "json", "--silence-seconds", "1"]
    with subprocess.Popen(arguments, **PIPES) as command:
        events = []
        for samples, awaited in ((TURN, "turn_end"), (VOICE[:22_000], "turn_start")):
            command.stdin.write(samples.tobytes())
            command.stdin.flush()
            while not events or events[-1]["type"] != awaited:
                events.append(json.loads(command.stdout.readline()))
        os.kill(*pids(), signal.SIGKILL)
        command.stdin.write(TURN[22_000:].tobytes())
        command.stdin.close()
        events += map(json.loads, command.stdout)
        assert (command.stderr.read(), command.wait()) == (b"", 0)
    committed = [each for each in events if each["type"] == "committed"]
    assert plain("".join(each["text"] for each in committed)) == f"{HELLO_TEXT} {HELLO_TEXT}"
    edges = [each for each in events if each["type"].startswith("turn_")]
    assert [each["type"] for each in edges] == ["turn_start", "turn_end"] * 2
    assert edges[3]["end"] - edges[1]["end"] == pytest.approx(len(TURN) / 16_000, abs=0.2)
    assert len(pids()) == 1


def test_a_stale_socket_and_another_environments_process_are_replaced(cli, sockets, monkeypatch):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(warm.Process(("load_transcriber", {"model": "tiny"}), [])._socket))
    expected = cli("transcribe", HELLO, *TINY)
    assert cli("transcribe", HELLO, *TINY, *WARM) == expected
    (first,), (path,) = pids(), sockets.iterdir()
    monkeypatch.setenv("MLX_ENABLE_TF32", "00")
    assert cli("transcribe", HELLO, *TINY, *WARM) == expected
    assert has_ended(first) and len(pids()) == 1 and not path.exists()


def test_the_command_does_the_work_itself_if_no_process_will_start(cli, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    status, text, messages = cli("transcribe", "-", *TINY, *WARM, stdin=HELLO.read_bytes())
    assert (status, plain(text), messages) == (0, HELLO_TEXT, "")


def test_a_model_that_cannot_load_leaves_no_process(cli):
    arguments = "transcribe", HELLO, "-m", "nothing"
    assert cli(*arguments, *WARM) == cli(*arguments)
    assert all(map(has_ended, pids()))


@pytest.mark.parametrize("fault", ["open", "a link", "another's"])
def test_the_folder_is_the_users_alone(fault, cli, sockets, monkeypatch):
    assert (sockets.stat().st_mode & 0o777, sockets.stat().st_uid) == (0o700, os.getuid())
    if fault == "open":
        sockets.chmod(0o750)
    elif fault == "a link":
        sockets.symlink_to(sockets.rename(sockets.with_name("elsewhere")))
    else:
        sockets = sockets.rename(sockets.with_name("mlx-speech-54321"))
        monkeypatch.setattr(os, "getuid", lambda: 54321)
    status, _, messages = cli("transcribe", HELLO, *TINY, *WARM)
    assert status == 2 and "not yours alone" in messages and not any(sockets.iterdir())


@given(st.integers(1, 40), st.data())
def test_a_second_session_tells_each_word_once_and_in_its_place(count, data):
    """Word n lasts from second n on, and its samples are n."""
    replay, told = Replay(10), data.draw(st.integers(0, count))
    replay.keep(np.arange(count, dtype="<i2").repeat(10).tobytes())

    def session(names):
        words = [Word(f" {name}", at, at + 1, 1) for at, name in enumerate(names)]
        return replay.news(LiveUpdate((), "", len(names), (TurnEdge("start", 0), *words))).events

    events = session(range(told)) + session(np.frombuffer(replay.restart(), "<i2")[::10])
    assert events == (TurnEdge("start", 0), *(Word(f" {n}", n, n + 1, 1) for n in range(count)))
