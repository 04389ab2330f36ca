"""Normalisers, rates, turns and intervals, against other libraries and known truths."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from mlx_speech import Turn, evaluate
from mlx_speech.evaluation import edits, intervals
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


@pytest.mark.parametrize("speakers", [2, 3, 5, 12, 30])
def test_intervals_cover_the_truth_and_equal_systems_are_seldom_called_different(speakers):
    random, covered, different = np.random.default_rng(speakers), [], 0
    for _ in range(2000):
        truth, alike = 0.4 * random.random() ** 2, random.choice([1, 3, 20])
        words = 1 + random.lognormal(4.5, 1.2, speakers).astype(int)
        rates = random.beta(alike, alike * (1 - truth) / truth, speakers)
        first, second = random.binomial(words, rates, (2, speakers))
        if interval := intervals.of_a_rate(np.c_[first, words]):
            covered.append(interval[0] <= truth <= interval[1])
            assert interval[1] <= 1 or first.sum() >= words.sum() / 2
            low, high = intervals.of_a_difference(np.c_[second - first, words])
            different += not low <= 0 <= high
    assert sum(covered) >= 0.92 * len(covered) and different <= 0.08 * len(covered)
    assert bool(covered) == (speakers > 2)
    assert speakers < 30 or np.mean(covered) < 0.985


def test_no_errors_leave_a_doubt_and_too_few_speakers_no_interval(tmp_path):
    said = ["red green blue pink grey"] * 12
    assert 5 < scored(tmp_path, said, said).systems[0].interval[1] < 10
    report = scored(tmp_path, ["red " * 99, "red", "red"], ["red"] * 3)
    assert report.systems[0].interval is None and "no interval where" in report.to_text()


@pytest.mark.parametrize(
    ("language", "said", "written", "rate"),
    [
        ("ar", "كَتَبَ الوَلَدُ", "كتب الولـد", 0),
        ("he", "שָׁלוֹם", "שלום", 0),
        ("tr", "İstanbul ILIK güzel", "istanbul ılık güzel", 0),
        ("tr", "ılık", "ilik", 100),
        ("ru", "Ещё за́мок", "еще замок", 0),
        ("en", "I donʼt know", "I don't know", 0),
        ("fr", "lʼeau d’ici", "l'eau d'ici", 0),
        ("cmn", "今天天气很好", "今天 天气很好", 0),
        ("eng", "It's forty two", "It is 42", 0),
        ("", "Ele tem um carro e um barco", "Ele tem carro e barco", 28.6),
    ],
)
def test_equal_words_are_no_errors_and_errors_are_not_equal(
    tmp_path, language, said, written, rate
):
    report = scored(tmp_path, [f"{said}\t{language}"], [written], header="path\ttext\tlanguage")
    assert round(report.systems[0].rate, 1) == rate
    assert "</del><ins>" not in report.to_html(tmp_path)


def test_a_long_text_in_pieces_has_the_errors_of_the_whole():
    random = np.random.default_rng(0)
    said = [f"w{n}" for n in random.zipf(1.3, 20_000) % 900]
    written = [w if random.random() > 0.1 else "x" for w in said if random.random() > 0.02]
    written[9000:9000] = said[3990:4300]
    texts = " ".join(said), " ".join(written)
    assert sum(edits.word_errors(*texts)) == Levenshtein.distance(said, written)
    assert edits.character_errors(*texts) == Levenshtein.distance(*texts)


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
