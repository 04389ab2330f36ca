"""The docs' examples run, with small models standing in for the large ones."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.core.aliases import ALIASES
from tests.server.test_server import serving
from tests.support import (
    AUDIO8,
    COREML,
    DIGITS,
    HELLO,
    HELLO_TEXT,
    PLAPRE,
    ROOT,
    VOICE_PARTS,
    needs_kokoro,
)
from tools import campplus, kokoro

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNS_UNTIL_STOPPED = ("listen", "serve")
SPEAK_ENGLISH = ("README", "server", "speaking")
MARKS = dict.fromkeys(SPEAK_ENGLISH, needs_kokoro) | {"coreml": pytest.mark.full}


def examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def plapre(tmp_path_factory):
    return mlx_speech.convert(PLAPRE / "lm", tmp_path_factory.mktemp("docs") / "a", **VOICE_PARTS)


@pytest.fixture
def readers_folder(page, tmp_path, monkeypatch, plapre, request):
    """A folder wins over an alias of the same name, in a server's process too."""
    monkeypatch.chdir(tmp_path)
    for alias in ("base", "parakeet"):
        monkeypatch.setitem(ALIASES, alias, ALIASES["tiny"])
    whisper = Checkpoint("tiny").require("config.json").parent
    stand_ins = dict.fromkeys(("base", "parakeet") * (page.stem == "server"), whisper) | {
        "qwen3-asr": DIGITS,
        "audio8": AUDIO8 / "checkpoint",
        "ASRModels.bundle": AUDIO8 / "bundle",
        "llama-folder": COREML / "llama",
        "segmentation.mlmodelc": campplus.extracted("pyannote_segmentation.mlmodelc"),
        "docs": HELLO.parent,
        "plapre": plapre,
    }
    for name, target in stand_ins.items():
        Path(name).symlink_to(target)
    Path("funasr/campplus").mkdir(parents=True)
    Path("funasr/campplus/campplus_cn_common.bin").symlink_to(campplus.weights())
    if page.stem in SPEAK_ENGLISH:
        Path("kokoro").symlink_to(kokoro.folder())
        request.getfixturevalue("no_vocoder")
    Path("notes.md").write_text("# Hi\n")
    Path("recordings").mkdir()
    for name in ("talk.m4a", "talk.flac", "recordings/a.flac"):
        shutil.copy(HELLO, name)
    samples = mlx_speech.load_audio(HELLO)
    soundfile.write("call.wav", np.outer(samples, [1, 0]), 16000)
    Path("script.txt").write_text(HELLO_TEXT)
    Path("from-the-app").mkdir()
    for name in ("from-the-app/talk.txt", "recordings/a.txt"):
        Path(name).write_text(HELLO_TEXT)
    Path("clips.tsv").write_text(f"path\tlanguage\ttext\ntalk.flac\ten\t{HELLO_TEXT}\n")
    Path("names.txt").write_text("Kanade\n")
    Path("tekst.txt").write_text("Hej.\n")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=MARKS.get(page.stem, ()), id=page.stem)
        for page in filter(examples, PAGES)
    ],
)
def test_the_examples_run(page, readers_folder, cli):
    if page.stem == "coreml":
        pytest.importorskip("coremltools")
    names = {}
    for language, code in examples(page):
        if language == "sh":
            for program, *arguments in map(shlex.split, code.splitlines()):
                if (
                    program in ("mlx-speech", "tools/run")
                    and arguments[0] not in RUNS_UNTIL_STOPPED
                ):
                    status, _, messages = cli(*arguments)
                    assert status == 0, messages
        elif page.stem == "server":
            with serving("--model", "base", "--model", "kokoro") as server:
                exec(code.replace("8000", str(server.port)), names)
        else:
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_public_name_and_option_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    options = [
        *mlx_speech.TranscribeOptions.__annotations__,
        *mlx_speech.SpeakOptions.__annotations__,
    ]
    assert [name for name in (*mlx_speech.__all__, *options) if name not in text] == []
