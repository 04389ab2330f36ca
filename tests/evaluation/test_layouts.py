"""The same clips in every layout give the counts that jiwer gives."""

import csv
import json
import shutil
import unicodedata

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import (
    OptionError,
    Segment,
    Transcript,
    TranscriptError,
    evaluate,
    format_transcript,
)
from mlx_speech.evaluation.layouts import read_references
from tests.support import HELLO, reference

SAID = {
    "19-1-0": '"Mr. Smith," she said, "paid twenty dollars."',
    "19-1-1": "It's the colour of the café; isn't it?",
    "26-1-0": '"Nobody closed this quote',
    "26-1-1": "",
    "26-1-2": "One more, um, line",
}
WRITTEN = {
    "19-1-0": "mister smith said paid $20",
    "19-1-1": "It is a color of the cafe, is it not?",
    "26-1-0": "",
    "26-1-1": "Thank you.",
    "26-1-2": "One more line.",
}


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def lines(path, rows):
    return save(path, "".join(f"{row}\n" for row in rows))


def spreadsheet(path, header, texts, **style):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **style).writerows([header, *((f"{k}.flac", t) for k, t in texts.items())])
    return path


def beside(kind):
    def write(folder, texts):
        for key, text in texts.items():
            segments = (Segment(start=0, end=2, text=f" {text}"),) * bool(text)
            content = format_transcript(Transcript(segments=segments, duration=2), kind)
            save(folder / f"{key}.{kind}", content)
        return folder

    return write


def common_voice(folder, texts):
    rows = (f"{key[:2]}\t{key}.flac\t{text}\ten" for key, text in texts.items())
    return lines(folder / "test.tsv", ["client_id\tpath\tsentence\tlocale", *rows])


def nemo(folder, texts):
    rows = ({"audio_filepath": f"{folder}/{k}.flac", "text": t} for k, t in texts.items())
    return lines(folder / "manifest.json", map(json.dumps, rows))


def kaldi(folder, texts):
    lines(folder / "wav.scp", (f"u{key} {key}.flac" for key in texts))
    return lines(folder / "text", (f"u{key} {text}" for key, text in texts.items())).parent


def librispeech(folder, texts):
    for speaker in ("19", "26"):
        own = (f"{key} {text}" for key, text in texts.items() if key.startswith(speaker))
        lines(folder / f"{speaker}-1.trans.txt", own)
    return folder


LAYOUTS = {
    **{each.__name__: each for each in (common_voice, nemo, kaldi, librispeech)},
    **{kind: beside(kind) for kind in ("txt", "srt", "vtt", "json")},
    "hub": lambda f, t: spreadsheet(f / "metadata.csv", ["file_name", "transcription"], t).parent,
    "excel": lambda f, t: spreadsheet(f / "a.csv", [" File", "Text "], t, delimiter=";"),
    "quoted": lambda f, t: spreadsheet(f / "a.tsv", ["file", "text"], t, delimiter="\t"),
    "headless": lambda f, t: lines(f / "a.tsv", (f"{k}.flac\t{text}" for k, text in t.items())),
}


def made(layout, folder, texts):
    folder.mkdir()
    for key in texts:
        shutil.copy(HELLO, folder / f"{key}.flac")
    return LAYOUTS[layout](folder, texts)


def counts(system):
    return system.substitutions, system.deletions, system.insertions, system.wer, system.cer


@pytest.fixture(scope="module")
def expected():
    normalise = reference("whisper.normalizers").EnglishTextNormalizer()
    texts = [[normalise(text) for text in each.values()] for each in (SAID, WRITTEN)]
    words = jiwer.process_words(*texts)
    rates = 100 * words.wer, 100 * jiwer.cer(*texts)
    return pytest.approx((words.substitutions, words.deletions, words.insertions, *rates))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_serves_for_references_and_for_hypotheses(layout, tmp_path, expected):
    source = made(layout, tmp_path / "a", SAID)
    plain, alike = made("txt", tmp_path / "b", WRITTEN), made(layout, tmp_path / "c", WRITTEN)
    for system in evaluate(source, hypotheses=[plain, alike]).systems:
        assert counts(system) == expected
        assert (system.empty, system.invented, system.silences, system.failed) == (1, 1, 1, 0)
        assert all(file.clip.path.is_file() for file in system.files)


def test_a_grunt_over_silence_is_invented_though_no_rate_counts_it(tmp_path):
    source = made("txt", tmp_path / "a", {"dog": "", "nod": "Mm-hmm.", "yes": "Yes."})
    written = made("txt", tmp_path / "b", dict.fromkeys(("dog", "nod", "yes"), "Mm-hmm."))
    (system,) = evaluate(source, hypotheses=written).systems
    assert (system.invented, system.silences, system.empty, system.insertions) == (1, 1, 0, 0)


@pytest.mark.parametrize("nothing", [b"", b"\xef\xbb\xbf", b"\xff\xfe\n\0"])
def test_a_file_with_nothing_in_it_says_nothing(nothing, tmp_path, expected):
    source, plain = made("txt", tmp_path / "a", SAID), made("txt", tmp_path / "b", WRITTEN)
    for empty in (source / "26-1-1.txt", plain / "26-1-0.txt"):
        empty.write_bytes(nothing)
    (system,) = evaluate(source, hypotheses=plain).systems
    assert counts(system) == expected
    assert (system.empty, system.silences, system.failed) == (1, 1, 0)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("'", "’").encode(),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: f"Test set, March\n\n{text}\t\t\t\n\n".encode(),
        lambda text: text.replace(".flac", ".FLAC ").encode(),
    ],
)
def test_a_table_as_people_save_it(saved, tmp_path, expected):
    table = made("common_voice", tmp_path / "a", SAID)
    table.write_bytes(saved(table.read_text(encoding="utf-8")))
    report = evaluate(table, hypotheses=made("txt", tmp_path / "b", WRITTEN))
    assert counts(report.systems[0]) == expected


@given(
    st.lists(st.text("ab \",;\n'é你", max_size=12).map(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path, texts, delimiter):
    path = spreadsheet(
        tmp_path / "a.csv", ["path", "text"], dict(enumerate(texts)), delimiter=delimiter
    )
    assert [clip.text for clip in read_references(path)] == texts


def test_transcripts_are_matched_by_the_ending_of_their_paths(tmp_path):
    names = "ann/1.wav", "bo/1.wav", "bo/2.wav", "bo/2.mp3", "cy/Été.m4a", "cy/3.wav", "di/3.wav"
    table = lines(tmp_path / "a.tsv", (f"{name}\tword{'s' * n}" for n, name in enumerate(names)))
    found = (
        "x/ann/1.txt",
        "x/bo/1.wav.txt",
        "2.wav.txt",
        "2.mp3.txt",
        "e\u0301te\u0301.json",
        "3.txt",
    )
    for n, name in enumerate(found):
        text = f"word{'s' * n}"
        whisper_cpp = json.dumps({"transcription": [{"text": text}]})
        save(tmp_path / "out" / name, whisper_cpp if name.endswith("json") else text)
    (system,) = evaluate(table, hypotheses=tmp_path / "out").systems
    assert (system.substitutions, system.deletions) == (0, 2)
    assert [file.name for file in system.files if file.error] == ["cy/3.wav", "di/3.wav"]


def test_stretches_of_one_recording_are_told_apart(tmp_path):
    def row(offset, **texts):
        return json.dumps({"audio_filepath": "a.wav", "offset": offset, "duration": 2, **texts})

    said = lines(tmp_path / "a.jsonl", [row(0, text="red"), row(2.5, text="green")])
    written = lines(tmp_path / "b.jsonl", [row(2.5, text="green", pred_text="grin")])
    files = evaluate(said, hypotheses=written).systems[0].files
    assert [(f.clip.start, f.clip.end, f.hypothesis) for f in files] == [
        (0, 2, ""),
        (2.5, 4.5, "grin"),
    ]


def test_a_missing_or_unreadable_transcript_is_named_and_all_deletions(tmp_path):
    source, written = made("txt", tmp_path / "a", SAID), made("json", tmp_path / "b", SAID)
    (written / "19-1-0.json").unlink()
    save(written / "26-1-2.json", '{"segments": ')
    report = evaluate(source, hypotheses=written)
    (system,) = report.systems
    assert (system.failed, system.deletions, system.empty) == (2, 6 + 3, 0)
    assert "19-1-0.flac has no transcript" in report.to_text()
    assert "26-1-2.json is not valid JSON" in report.to_text()


def test_a_command_in_wav_scp_is_never_run(tmp_path):
    source = made("kaldi", tmp_path / "a", SAID)
    save(source / "wav.scp", f"u19-1-0 touch {tmp_path / 'ran'} |\n")
    with pytest.raises(TranscriptError, match="commands are never run"):
        evaluate(source, models=["tiny"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,words\na,b\n", "no column of recordings"),
        ("path,text\na.wav,one, two\n", "line 2, has 3 cells"),
        ('path,text\na.wav,"one" two\n', "line 2, has a quote"),
        ("path,text\na.wav,one\na.wav,two\n", "lists a.wav 2 times"),
        ("path,text\n,one\n", "line 2, names no recording"),
        ("path,text,offset\na.wav,one,soon\n", "not a time"),
        ("path,text\n", "holds no recordings"),
        ("path,seconds\na.wav,3\n", "has no references"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(TranscriptError, match=message):
        evaluate(save(tmp_path / "a.csv", text), models=["tiny"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "accent"}, "no column 'accent'. Choose from client_id, path, locale"),
        ({"where": "locale=de"}, "No row is left whose locale is 'de'. Choose from en"),
        ({"where": "locale"}, "COLUMN=VALUE"),
        ({"beam_size": 4}, "beam_size is for a model"),
        ({"collar": 0.25}, "collar is for references in RTTM"),
        ({"normalize": "nist"}, "Unknown normalize"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, message, tmp_path):
    table = made("common_voice", tmp_path / "a", SAID)
    with pytest.raises(OptionError, match=message):
        evaluate(table, hypotheses=table, **options)
