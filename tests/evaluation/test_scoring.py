"""Normalisers, rates, turns and intervals, against other libraries and known truths."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import Turn, evaluate
from mlx_speech.evaluation.bootstrap import margin
from mlx_speech.evaluation.normalizers import normalized
from mlx_speech.evaluation.turns import best_pairs, turn_errors
from tests.support import DATA, reference


def table(path, rows, header="path\ttext"):
    text = "\n".join([header, *(f"{n}.wav\t{row}" for n, row in enumerate(rows))])
    path.write_text(text, encoding="utf-8")
    return path


def scored(folder, said, *written, header="path\ttext", **options):
    systems = [table(folder / f"{n}.tsv", rows) for n, rows in enumerate(written)]
    return evaluate(table(folder / "said.tsv", said, header), hypotheses=systems, **options)


def test_the_english_normaliser_is_whispers():
    theirs = reference("whisper.normalizers").EnglishTextNormalizer()
    texts = (DATA / "english.tsv").read_text(encoding="utf-8").replace("’", "").splitlines()
    texts += ["kinda sorta dunno the cause", "I'm gonna see Dr. No", "won[x]'t", "gon(n)na"]
    assert [normalized(t, "english") for t in texts] == [theirs(t).strip() for t in texts]


def test_vowel_signs_count_and_characters_lead_where_there_are_no_spaces(tmp_path):
    said = ["किताब मेरी है\thi", "ข้าวอร่อย\tth", "今天，天气很好。\tzh-CN"]
    written = ["कुतुब मेरी है", "ขาวอร่อย", "今天天汽很好"]
    for header in ("path\ttext\tlanguage", "path\ttext\tnote"):
        by = header.split()[-1]
        (system,) = scored(tmp_path, said, written, header=header, by=by).systems
        found = {name: (group.measure, round(group.rate)) for name, group in system.groups.items()}
        assert found == {"hi": ("wer", 33), "th": ("cer", 11), "zh-CN": ("cer", 17)}


def test_the_language_chooses_the_normaliser(tmp_path):
    said, written = ["Er kam um zwölf"], ["Er kam zwolf"]
    assert scored(tmp_path, said, written).systems[0].wer == 50
    assert scored(tmp_path, said, written, language="en").systems[0].wer == 0
    assert scored(tmp_path, ["Yes, Sir."], ["yes, Sir"], normalize="none").systems[0].wer == 100


def test_hotwords_get_their_recall(tmp_path):
    said = ["Ada Lee met Kanade", "Kanade and Kanade", "Ada came"]
    written = ["ada lee met canada", "Kanade, and Kanade", "Kanade came"]
    assert (
        scored(tmp_path, said, written, hotwords="Ada Lee,Kanade").systems[0].hotword_recall == 75
    )


def test_where_picks_rows(tmp_path):
    said = ["red\ttune\tx", "red\tcheck\tx", "red\tcheck\ty", "red\tcheck\tz"]
    options = {"header": "path\ttext\tHalf\troom", "where": ["half=check", "room=x", "room=z"]}
    (system,) = scored(tmp_path, said, ["red"] * 4, **options).systems
    assert [file.name for file in system.files] == ["1.wav", "3.wav"]


def test_without_references_it_tells_where_systems_disagree(tmp_path):
    first = table(tmp_path / "a.tsv", ["a red hat", "same"])
    report = evaluate(hypotheses=[first, table(tmp_path / "b.tsv", ["a bed hat", "same"])])
    assert (report.against, report.systems[1].wer) == (str(first), 25)
    assert "- 0.wav: a [-red-]{+bed+} hat\n" in report.to_text()


def test_one_long_recording_gets_an_interval_over_its_passages(tmp_path):
    said = ["red", "green", "blue", "pink"] * 250
    worse = ["grey" if n % 9 == 0 else word for n, word in enumerate(said)]
    report = scored(tmp_path, *([" ".join(words)] for words in (said, said, worse)))
    assert (report.systems[1].over, report.systems[1].difference.significant) == (
        "20 passages",
        True,
    )
    assert "11.2 points higher" in report.to_text()
    assert "The difference is real." in report.to_text()


def test_clips_of_one_speaker_count_as_one(tmp_path):
    """Every error is one person's, so the next ten people could differ."""
    said = [f"red hat\tspeaker{n % 10}" for n in range(200)]
    written = ["red hat"] * 200, ["red hat" if n % 10 else "bed cat" for n in range(200)]
    known = scored(tmp_path, said, *written, header="path\ttext\tspeaker")
    unknown = scored(tmp_path, said, *written, header="path\ttext\tnote")
    assert [r.systems[1].difference.significant for r in (known, unknown)] == [False, True]
    assert "Any difference could be chance." in known.to_text()


@pytest.mark.parametrize("speakers", [12, 40])
def test_intervals_cover_the_truth_and_equal_systems_are_seldom_called_different(speakers):
    random, covered, different = np.random.default_rng(speakers), 0, 0
    for _ in range(500):
        words, rates = random.integers(30, 200, speakers), random.beta(3, 17, speakers)
        first, second = random.binomial(words, rates * random.uniform(0.7, 1.3, (2, speakers)))
        covered += abs(first.sum() / words.sum() - 0.15) <= margin(np.c_[first, words])
        gap = second - first
        different += abs(gap.sum() / words.sum()) > margin(np.c_[gap, words])
    assert 0.92 <= covered / 500 <= 0.98
    assert different / 500 <= 0.08


turns = st.lists(
    st.builds(
        lambda start, length, speaker: Turn(start / 10, (start + length) / 10, speaker),
        *(st.integers(0, 200), st.integers(1, 60), st.sampled_from("ABCD")),
    ),
    max_size=10,
)


@given(turns, turns, st.sampled_from([0, 0.25, 0.5]))
def test_turn_errors_are_those_of_pyannote_metrics(said, found, collar):
    from pyannote.core import Annotation, Segment
    from pyannote.metrics.diarization import DiarizationErrorRate

    marked = Annotation(), Annotation()
    for annotation, each in zip(marked, (said, found), strict=True):
        for index, turn in enumerate(each):
            annotation[Segment(turn.start, turn.end), index] = turn.speaker
    with warnings.catch_warnings(action="ignore"):  # It says that it scores the whole recording.
        theirs = DiarizationErrorRate(collar=collar)(*marked, detailed=True)
    parts = [theirs[key] for key in ("total", "missed detection", "false alarm", "confusion")]
    assert turn_errors(said, found, collar) == pytest.approx(parts, abs=1e-6)


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 6))
def test_the_pairing_is_the_best_of_all(seed, rows, columns):
    gains = np.random.default_rng(seed).integers(0, 9, (rows, columns)).astype(float)
    wide = gains if rows <= columns else gains.T
    orders = itertools.permutations(range(wide.shape[1]), len(wide))
    best = max(wide[range(len(wide)), order].sum() for order in orders)
    assert sum(gains[pair] for pair in best_pairs(gains)) == best


def test_rttm_references_give_der_with_its_parts(tmp_path):
    def rttm(name, *turns):
        line = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n"
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(line.format(*turn) for turn in turns))
        return tmp_path / name

    said = rttm("all.rttm", ("a", 0, 6, "Ann"), ("a", 6, 2, "Bo"), ("b", 0, 2, "Cy"))
    found = rttm("out/a.rttm", ("a", 1, 10, "1")).parent
    (system,) = evaluate(said, hypotheses=found).systems
    assert (system.missed, system.false_alarm, system.confusion) == (30, 30, 20)
    assert (system.measure, system.der, system.wer, system.failed) == ("der", 80, None, 1)
    assert evaluate(said, hypotheses=found, collar=1).systems[0].false_alarm == pytest.approx(
        250 / 7
    )
