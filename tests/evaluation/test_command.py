"""`mlx-speech evaluate` with a model, and its page in a browser."""

import json
import shutil
import subprocess
import sys

import pytest

import mlx_speech
from mlx_speech.models.whisper.recognizer import WhisperRecognizer
from tests.page.driving import Page
from tests.support import HELLO, HELLO_TEXT, count_calls

MARKUP = "</p><img/src=x/onerror=document.title='run'>&amp;"


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HELLO, "a #1.flac")
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    rows = [("a #1.flac", HELLO_TEXT), ("broken.wav", "one two"), ("gone.wav", "red green")]
    lines = "".join(f"{path}\t{text}\ten\n" for path, text in rows)
    (tmp_path / "clips.tsv").write_text(f"path\tsentence\tlanguage\n{lines}")
    (tmp_path / "app.tsv").write_text(
        f"path\ttext\na #1.wav\tthank {MARKUP}\ngone.wav\tred green\n"
    )
    return tmp_path


def test_a_model_beside_another_program(corpus, cli):
    systems = "--hypotheses", "app.tsv", "--model", "tiny", "--language", "column"
    status, output, messages = cli("evaluate", "clips.tsv", *systems, "-f", "json")
    model, app = json.loads(output)["systems"]
    assert (status, model["name"], app["name"]) == (0, "tiny", "app.tsv")
    assert [file["wer"] for file in model["files"]] == [0, 100, 100]
    assert [(file["error"] or "").count(file["name"]) for file in model["files"]] == [0, 1, 1]
    assert "tiny has nothing for 2" in messages
    assert model["speed"] > 0
    assert 70 < model["peak_megabytes"] < 2000  # Its weights alone are 150 MB, or half of that.
    assert "difference" not in model
    assert app["difference"]["wer"] == pytest.approx(app["wer"] - model["wer"], abs=0.002)


def test_the_language_column_reaches_the_model_only_when_asked(corpus, tiny, monkeypatch):
    (corpus / "a.csv").write_text("path,text,language\na #1.flac,danke,de\n")
    calls = count_calls(monkeypatch, WhisperRecognizer, "decode")
    for language in (None, "column"):
        mlx_speech.evaluate("a.csv", models=[tiny], language=language, single_pass=True)
    assert [list(call[2]) for call in calls] == [["en"], ["de"]]


def test_a_stopped_run_goes_on_and_stretches_are_cut(corpus, tiny, monkeypatch):
    rows = [
        {"audio_filepath": "a #1.flac", "offset": 0, "duration": 1.4, "text": HELLO_TEXT[:23]},
        {"audio_filepath": "a #1.flac", "offset": 1.4, "text": HELLO_TEXT[24:]},
    ]
    (corpus / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"models": [tiny], "resume": "journals", "batch_size": 1, "single_pass": True}
    calls, steps = count_calls(monkeypatch, WhisperRecognizer, "encode"), []

    def stop(done, total):
        if len(calls) == 1 and any((corpus / "journals").glob("*")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mlx_speech.evaluate("a.jsonl", progress=stop, **options)
    report = mlx_speech.evaluate("a.jsonl", progress=lambda *s: steps.append(s), **options)
    assert (len(calls), steps[-1], report.systems[0].wer) == (2, (2, 2), 0)  # One pass in each run.


def test_with_and_without_an_option_and_again_from_what_was_kept(corpus, cli, monkeypatch):
    (corpus / "a.csv").write_text(f"path,text\na #1.flac,{HELLO_TEXT}\n")
    run = "evaluate", "a.csv", "--model", "tiny", "--hotwords", "wonderful:-inf", "-o", "a.json"
    assert cli(*run, "--without", "hotwords")[0] == 0
    plain, banned = json.loads((corpus / "a.json").read_text())["systems"]
    assert (plain["name"], plain["wer"]) == ("tiny without hotwords", 0) and banned["wer"] > 0
    calls = count_calls(monkeypatch, WhisperRecognizer, "decode")
    assert cli(*run, "--without", "hotwords", "--by", "folder")[0] == 0 and not calls
    kept = mlx_speech.evaluate("a.csv", hypotheses="evaluation-transcripts/tiny.jsonl")
    assert kept.systems[0].wer == pytest.approx(banned["wer"], abs=0.01)
    assert "Give that option too" in cli(*run, "--without", "prompt")[2]


def test_hypotheses_alone_load_no_mlx(corpus):
    program = "import sys; from mlx_speech.cli import main; main(); sys.exit('mlx' in sys.modules)"
    command = [sys.executable, "-c", program, "evaluate", "clips.tsv", "--hypotheses", "app.tsv"]
    assert b"WER %" in subprocess.run(command, check=True, capture_output=True).stdout


def test_max_wer_sets_the_status(corpus, cli):
    command = "evaluate", "clips.tsv", "--hypotheses", "app.tsv", "--max-wer"
    assert [cli(*command, limit)[0] for limit in (50, 90)] == [1, 0]
    (corpus / "quiet.tsv").write_text("gone.wav\t\n")
    assert cli("evaluate", "quiet.tsv", *command[2:], 90)[0] == 1


def test_the_report_replaces_an_earlier_one_and_never_an_input(corpus, cli):
    (corpus / "a #1.txt").write_text(HELLO_TEXT)
    command = "evaluate", ".", "--hypotheses", "app.tsv", "-o"
    for name in ("report.txt", "report.json", "report.html") * 2:
        assert cli(*command, name)[0] == 0
    assert [cli(*command, name)[0] for name in ("a #1.txt", "app.tsv", "a #1.flac")] == [2] * 3
    assert (corpus / "a #1.txt").read_text() == HELLO_TEXT


def test_the_page_plays_the_worst_files_and_keeps_markup_as_text(corpus, cli, browser):
    named = (corpus / "app.tsv").rename("<b>app.tsv")
    systems = "--hypotheses", "clips.tsv", "--hypotheses", named, "--normalize", "none"
    cli("evaluate", "clips.tsv", *systems, "--by", "language", "-o", "reports/a.html")
    browser.get((corpus / "reports/a.html").as_uri())
    page = Page(browser)
    assert (browser.title, page.all("img"), len(page.all("svg circle"))) == ("Evaluation", [], 2)
    assert page.all("h2")[-1] == "<b>app.tsv"
    assert MARKUP in page.all("article:first-of-type ins")
    assert MARKUP in "".join(page.all(".confusions"))
    played = page.run(
        "const a = arguments[0]; return a.play().then(() => a.duration)", page.find("audio")
    )
    assert played == pytest.approx(len(mlx_speech.load_audio(HELLO)) / 16000, abs=0.1)
    fetched = page.run("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert all(url.startswith(("file:", "data:")) for url in fetched)
