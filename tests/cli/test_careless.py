"""Commands that would destroy work, misread what was typed, or end in a traceback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mlx_speech
from mlx_speech import OptionError, Speech, load_audio
from mlx_speech.cli.inputs import find_inputs
from mlx_speech.core.options import Options
from tests.audio.test_odd_files import muxed
from tests.support import AUDIO8, COMMAND, COREML, HELLO, HELLO_TEXT, PLAPRE, ROOT, plain

TINY = "--model", "tiny"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HELLO, "a.wav")


@pytest.fixture
def no_model(monkeypatch):
    for name in ("load_transcriber", "load_speaker", "diarize"):
        monkeypatch.setattr(mlx_speech, name, lambda *a, **k: pytest.fail("Work began."))


@pytest.mark.parametrize(
    "line",
    [
        "transcribe a.wav --hotwords a.txt -o .",
        "transcribe a.wav --hotwords ~/a.txt -o .",
        "transcribe a.txt -o .",
        "transcribe a.wav -o locked",
        "diarize a.json -f json -o .",
        "speak --file a.txt -o a.wav --subtitles a.txt",
        "speak Hej. -o locked/a.wav",
    ],
)
def test_a_users_file_is_not_replaced(cli, no_model, monkeypatch, line):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("locked").mkdir()
    files = list(map(Path, ("a.txt", "a.json", "locked/a.txt", "locked/a.wav")))
    for file in files:
        file.write_text("mine")
        file.chmod(0o444 if "locked" in file.parts else 0o644)
    status, _, messages = cli(*line.split())
    assert (status > 0, messages.count("\n")) == (True, 1)
    assert {file.read_text() for file in files} == {"mine"}


def test_a_rerun_replaces_its_output_and_keeps_its_mode(cli):
    for _ in range(2):  # The folder has the model's name.
        assert cli("transcribe", "a.wav", *TINY, "-o", "tiny")[0] == 0
        assert plain(Path("tiny/a.txt").read_text()) == HELLO_TEXT
        mode = Path("tiny/a.txt").stat().st_mode & 0o777
        Path("tiny/a.txt").chmod(0o600)
    assert mode == 0o600
    assert "may be another recording's" in cli("a.wav", "-o", "tiny", "--skip-existing")[2]


def test_export_leaves_another_models_rope_tables():
    pytest.importorskip("coremltools")
    Path("other.mlmodelc").mkdir()
    Path("rope_cos.npy").write_text("theirs")
    mlx_speech.export(COREML / "llama", "mine.mlpackage", context=8)
    assert Path("rope_cos.npy").read_text() == "theirs"
    assert Path("mine.rope_cos.npy").exists()


def test_a_folder_gives_whatever_has_sound_and_reports_what_is_shut(monkeypatch):
    for name in ("camera.m2ts", "disc.vob", "ring.m4r", "phone.3gpp", "no suffix", "x.odd"):
        shutil.copy(HELLO, name)
    Path("notes.odd").write_text("Dear diary")
    Path("shut").mkdir()
    scandir = os.scandir

    def guarded(path):
        if Path(str(path)).name == "shut":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    inputs, (error,) = find_inputs(["."])
    assert (len(inputs), "Cannot enter" in str(error)) == (7, True)


def hotwords(value):
    return Options.parse({"hotwords": value}).hotwords


@pytest.mark.parametrize("typo", ["lists/nmaes.csv", "nmaes.rtf", "~/nmaes", "./nmaes", "/a/b"])
def test_a_mistyped_path_is_no_hotword(typo):
    with pytest.raises(OptionError, match="No such file"):
        hotwords(typo)
    assert len(hotwords("AC/DC, Node.js, TCP/IP") + hotwords("AC/DC") + hotwords("Node.js")) == 5


@pytest.mark.parametrize(
    "table",
    [
        'Kanade,2.5\n"Lee, Ada",\n',
        "\ufeffName;Boost\r\nKanade;2,5\r\n;\r\nLee, Ada;\r\n",
        'sep=,\nWho,How much,\n"Kanade","2.5",\n"Lee, Ada",,\n',
    ],
)
def test_a_spreadsheet_of_hotwords_is_read_by_its_cells(table):
    Path("a.csv").write_bytes(table.encode())
    assert hotwords("a.csv") == (("Kanade", 2.5), ("Lee, Ada", None))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.csv", "Ada,Oslo\nBen,Rome", "several columns"), ("a.txt", r"{\rtf1 Ada}", "rich text")],
)
def test_what_is_no_list_of_hotwords_is_named(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(OptionError, match=cause):
        hotwords(name)


def test_speak_reads_a_documents_words_and_never_its_name_or_markup(cli, monkeypatch):
    said = []

    class Listener:
        name = "listener"

        def stream(self, text, **options):
            said.append(text)
            return [Speech(load_audio(HELLO), 16000)]

    monkeypatch.setattr(mlx_speech, "load_speaker", lambda *a, **k: Listener())
    Path("my notes.md").write_text("# Dag\n\nSe **her** [nu](http://x.dk).\n\n```\ncode\n```\n")
    Path("x.rtf").write_text(r"{\rtf1 Hej}")
    for text in ("my notes.md", "Se filen noter.md", "a.wav er god"):
        assert cli("speak", text, "-o", "b.wav")[0] == 0
    assert said == ["Dag\n\nSe her nu.", "Se filen noter.md", "a.wav er god"]
    assert "rich text" in cli("speak", "--file", "x.rtf", "-o", "b.wav")[2]
    assert "No such file" in cli("speak", "ntoes.md", "-o", "b.wav")[2]


@pytest.mark.parametrize(("format", "codec"), [("mp4", "aac"), ("adts", "aac"), ("mpegts", "mp2")])
def test_listen_refuses_a_container(cli, format, codec):
    data = muxed([(load_audio(HELLO), "mono", "eng", 1)], format, codec)
    status, _, message = cli("listen", "-", *TINY, stdin=data)
    assert (status, "not raw PCM" in message) == (1, True)


def test_feed_takes_a_memoryview_for_bytes(tiny):
    session = tiny.listen(update_seconds=10)
    session.feed(memoryview((load_audio(HELLO) * 32767).astype("<i2").tobytes()))
    assert plain(session.finish().text) == HELLO_TEXT


@pytest.mark.parametrize("odd", ["", ".", "x" * 300, "loop", "a.wav/b", "\udcff", "9" * 400])
@pytest.mark.parametrize(
    "line",
    [
        *("transcribe @ -m none", "transcribe a.wav -m @", "transcribe a.wav -m none -o @"),
        *(f"transcribe a.wav -m none --{name} @" for name in ("hotwords", "audio-track", "start")),
        *(f"transcribe a.wav -m none --{name} @" for name in ("output-name", "seed", "languages")),
        *(f"transcribe a.wav -m tiny --{name} @ --beam-size 2" for name in ("lm", "checkpoint")),
        *("diarize @ --speaker-model none", "align @ a.wav", "align a.wav @ -m none", "render @"),
        *("speak --file @ -o b.wav", "speak Hej. -o @", "speak @ -o b.wav -m none"),
        "speak Hej. -o b.wav -m VOICE --codec @",
        *("convert @ -o out", "convert none -o @", "export @ -o x.mlpackage", "export none -o @"),
        *("compare none @", "compare @ x.mlpackage", "listen - -m none -o @", "serve --port @"),
        "serve --port 0 -m none --allow-origin @",
    ],
)
def test_no_argument_ends_in_a_traceback(cli, line, odd, monkeypatch):
    Path("loop").symlink_to("loop")
    monkeypatch.setattr(sys.stderr, "write", lambda text: None)
    words = {"@": odd, "VOICE": PLAPRE / "lm"}
    expected = (0,) if "--lm" in line and not odd else (1, 2)  # An empty name means none.
    assert cli(*(words.get(word, word) for word in line.split()))[0] in expected


@pytest.mark.parametrize("ending", ["- <&-", "a.wav >&-", "a.wav 2>&- >/dev/full", "a.wav | true"])
def test_a_closed_stream_ends_in_no_traceback(ending):
    quick = f"-m {AUDIO8}/checkpoint --max-tokens 3 --vad off"
    line = f"{' '.join(COMMAND)} transcribe {quick} {ending}; exit ${{PIPESTATUS[0]}}"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n") <= 1) == (1, True), done.stderr


def script(body):
    opening = "import mlx_speech, os, threading\ndef load(): return mlx_speech.load('tiny')\n"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    arguments = [sys.executable, "-W", "ignore", "-c", opening + body]
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("ending", ["", "thread.join(); print(models[0].transcribe('a.wav').text)"])
def test_a_model_on_a_worker_thread_lets_the_script_end(ending):
    output = script(
        "models = []\n"
        "def work(): models.append(load()); print(models[0].transcribe('a.wav').text)\n"
        f"thread = threading.Thread(target=work); thread.start(); {ending}"
    )
    assert set(map(plain, output.splitlines())) == {HELLO_TEXT}


def test_a_forked_child_gets_an_error_and_not_a_hang():
    output = script(
        "model = load(); model.transcribe('a.wav')\n"
        "if os.fork(): os.wait()\n"
        "else:\n"
        "    for use in (lambda: model.transcribe('a.wav'), load):\n"
        "        try: use()\n"
        "        except mlx_speech.ModelError as error: print(error, flush=True)\n"
        "    os._exit(0)"
    )
    assert output.count("spawn") == 2
