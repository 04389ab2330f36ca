"""Damages good files at random and opens them: `python -m tests.fuzz PARSER ROUNDS`.

It runs in a process of its own, so that a hang, a crash or a flood of memory ends only that.
"""

import contextlib
import json
import logging
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import mlx_speech
from mlx_speech.assets.checkpoint import read_tensors
from mlx_speech.core.options import Options
from mlx_speech.coreml.package import Package
from tests.support import AUDIO8, COREML, DATA, PLAPRE
from tools import campplus

MOST_BYTES, MOST_CPU_SECONDS = 2**32, 30
CLIP = np.random.default_rng(0).normal(0, 0.1, 8000).astype("f4")
VALUES = [None, True, -1, 0, 1, 3, 2**31, 10**400, -0.5, 1e308, float("nan"), "", "x", "\ud800"]
VALUES += [[], [[]], [0], [10**9, -1], ["x"], {}, {"": 0}]
SCRAPS = [b"\0", b"\xff\xff\xff\x7f", b"\n", b"\r", b'"', b"-", b",", b":", b"<", b" --> "]
SCRAPS += [b"9" * 5000, b"[" * 5000, b"<v " * 5000, b" " * 50_000]


def with_odd_value(data, rng):
    if not (data and isinstance(data, dict | list)):
        return rng.choice(VALUES)
    key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
    if (luck := rng.random()) < 0.1:
        del data[key]
    else:
        data[key] = with_odd_value(data[key] if luck > 0.2 else None, rng)
    return data


def damaged(data, rng):
    """JSON mostly stays JSON, or little would get past the first check."""
    with contextlib.suppress(ValueError):
        if rng.random() < 0.8:
            return json.dumps(with_odd_value(json.loads(data), rng)).encode()
    edited = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, scrap = rng.randrange(len(edited) + 1), rng.choice([rng.randbytes(1), *SCRAPS])
        edited[at : at + rng.choice([0, len(scrap), len(scrap), 9, len(edited)])] = scrap
    return bytes(edited)


def with_odd_words(data, rng):
    """Swaps a word for another of its kind, so that the text mostly stays well formed."""
    pattern = rng.choice([rb"\b\d+\b", rb"\w+(?=\()", rb"(?<== )\w+(?=[,)])", rb"(?<=<)\w+"])
    if not (words := list(re.finditer(pattern, data))):
        return data
    victim = rng.choice(words)
    return data[: victim.start()] + rng.choice(words)[0] + data[victim.end() :]


@contextlib.contextmanager
def damaging(path, rng, damage=damaged):
    good = path.read_bytes()
    path.write_bytes(damage(good, rng))
    try:
        yield path
    finally:
        path.write_bytes(good)


def bundle(folder):
    shutil.copytree(AUDIO8 / "bundle", folder, dirs_exist_ok=True)
    files = [*sorted(folder.glob("*.bin")), *[folder / "asr_manifest.json"] * 9]

    def attempt(rng):
        with damaging(rng.choice(files), rng):
            model = mlx_speech.load(folder, checkpoint=AUDIO8 / "checkpoint")
            model.transcribe(CLIP, single_pass=True, max_tokens=2)

    return attempt


def torch_file(folder):
    with zipfile.ZipFile(PLAPRE / "lm/speaker_proj.pt") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}

    def attempt(rng):
        victim = rng.choice([None, next(name for name in entries if name.endswith(".pkl"))])
        with zipfile.ZipFile(path := folder / "a.pt", "w") as archive:
            for name, data in entries.items():
                archive.writestr(name, damaged(data, rng) if name == victim else data)
        if not victim:  # The archive's directory is at its end.
            data = path.read_bytes()
            path.write_bytes(data[:-600] + damaged(data[-600:], rng))
        read_tensors(path)

    return attempt


def config(folder):
    shutil.copytree(DATA / "format-1", folder, dirs_exist_ok=True)
    files = sorted(path for path in folder.rglob("*config.*") if path.parent.name != "llama")

    def attempt(rng):
        with damaging(rng.choice(files), rng) as path:
            model = mlx_speech.load(folder / path.relative_to(folder).parts[0])
            if isinstance(model, mlx_speech.Speaker):
                model.speak("Hej.", max_tokens=3, seed=0)
            else:
                limit = 3 if model.offers("max_tokens") else None
                model.transcribe(CLIP, single_pass=True, max_tokens=limit)

    return attempt


def journal(folder):
    model, path = mlx_speech.load(AUDIO8 / "checkpoint"), folder / "journal"

    def transcript():
        job = model.start(AUDIO8 / "short.wav", journal=path, vad="off", max_tokens=2)
        return next(iter(model.finish([job]))).result()

    expected, good = transcript(), path.read_bytes().splitlines()

    def attempt(rng):
        victim = rng.choice(good)
        lines = (damaged(line, rng) if line is victim else line for line in good)
        path.write_bytes(b"\n".join(lines) + b"\n")
        assert transcript() == expected

    return attempt


def hotwords(folder):
    (folder / "a.txt").write_text("# Names\nKanade:2.5\nAda Lee\t3\nJohn 3:16\n")
    (folder / "a.csv").write_text('Name,Boost\nKanade,2.5\n"Lee, Ada",\n')

    def attempt(rng):
        with damaging(folder / rng.choice(["a.txt", "a.csv"]), rng) as path:
            Options.parse({"hotwords": rng.choice([path, path.read_text("latin-1")])})

    return attempt


def transcripts(folder):
    good = mlx_speech.read_transcript(DATA / "transcript.json")
    for kind in ("json", "srt", "vtt"):
        (folder / f"a.{kind}").write_text(mlx_speech.format_transcript(good, kind))

    def attempt(rng):
        with damaging(folder / f"a.{rng.choice(['json', 'json', 'srt', 'vtt'])}", rng) as path:
            transcript = mlx_speech.read_transcript(path)
        for kind in ("txt", "srt", "vtt", "tsv", "json", "md", "html"):
            mlx_speech.format_transcript(transcript, kind).encode()

    return attempt


def references(folder):
    turn = "SPEAKER a 1 0.5 2.0 <NA> <NA> Ada <NA> <NA>\n"
    files = {
        "a.tsv": 'path\tsentence\tlocale\na.wav\t"One" and a half, $2.\ten\nb.wav\t你好\tzh\n',
        "a.csv": 'file_name,text\na.wav,"One, two"\nb.wav,\n',
        "a.jsonl": '{"audio_filepath": "a.wav", "offset": 1, "duration": 2, "text": "one"}\n',
        "a.rttm": turn + turn.replace("0.5", "1.5").replace("Ada", "Bo"),
        "1-2.trans.txt": "1-2-3 ONE TWO\n1-2-4 THREE\n",
        "kaldi/wav.scp": "r a.wav\n",
        "kaldi/segments": "a r 0 1\nb r 1 2.5\n",
        "kaldi/text": "a one\nb two three\n",
    }
    (folder / "kaldi").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")

    def attempt(rng):
        with damaging(folder / rng.choice(list(files)), rng) as path:
            source = path if path.parent == folder else path.parent
            report = mlx_speech.evaluate(source, hypotheses=[source, source], by="folder")
        (report.to_text() + report.to_html() + json.dumps(report.to_dict())).encode()

    return attempt


def compiled_model(folder):
    """The texts of Apple's compiler for iOS 15, and of ours for a step with state."""
    from tests.coreml.compiler import compiled

    real = campplus.extracted("pyannote_segmentation.mlmodelc")
    real = shutil.copytree(real, folder / real.name)
    step = compiled(COREML / "decoder.mlpackage", folder)
    files = [*[step / "model.mil"] * 6, step / "metadata.json", step / "weights/weight.bin"]

    def attempt(rng):
        path = rng.choice([*files, *[real / "model.mil"] * 3])
        with damaging(path, rng, rng.choice([damaged, with_odd_words, with_odd_words])):
            if path.parent == real:
                Package(real)
            else:
                mlx_speech.load_decoder(step, dtype="float32", verify=True)

    return attempt


PARSERS = {
    each.__name__: each
    for each in (
        bundle,
        torch_file,
        config,
        journal,
        hotwords,
        transcripts,
        references,
        compiled_model,
    )
}


def main(parser, rounds):
    """Prints each round's seed, and how it ended. Any error but the product's own is let out."""
    logging.disable()
    with contextlib.suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        attempt = PARSERS[parser](Path(folder))
        for seed in range(int(rounds)):
            signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
            print(seed, end=" ", flush=True)
            try:
                attempt(random.Random(seed))
                print("read")
            except mlx_speech.MlxSpeechError as error:
                assert not isinstance(error.__cause__, MemoryError)
                assert "\n" not in str(error)
                print("refused")


if __name__ == "__main__":
    main(*sys.argv[1:])
