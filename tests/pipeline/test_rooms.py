"""Real Whisper base and Parakeet in real rooms. These fail when accuracy falls."""

import difflib
import functools
import itertools
from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest

import mlx_speech
from mlx_speech import load_audio
from tests.support import SPEECH, english_wer, needs_speech, plain
from tools import accuracy, alignment, campplus, corpus

pytestmark = [needs_speech, pytest.mark.rooms]

SENTENCE = "he began a confused complaint against the wizard who had vanished behind the curtain"
SENTENCE += " on the left"
# Sounds that one of the two models writes words for when nothing checks it.
SOUNDS = (
    *("ambience_coffee_shop", "ambience_wind", "esc10_baby_cry_2-151079-A", "robin"),
    *("esc10_clock_tick_1-35687-A", "esc10_clock_tick_1-48413-A", "esc10_dog_bark_1-100032-A"),
    *("esc10_person_sneeze_1-54505-A", "esc10_person_sneeze_2-119102-A", "esc10_rooster_1-27724-A"),
)
TALK = (
    "ami_EN2004a_0-30",
    "ami_EN2006a_0-30",
    "ami_ES2003a_0-30",
    "harper_0002f70f",
    "mfa_cold_corpus",
)
CUTS = [
    ("en/lj-001-0005.flac", 2.0, 3.5),
    ("en/jfk.flac", 5.5, 6.9),
    ("en/clean-19-198-0001.flac", 1.69, 2.17),
]
WORST_WER = {"base": 26.5, "parakeet": 19.5}  # Some two points over 24.1 and 17.4, for near ties.


@pytest.fixture(scope="module", params=list(WORST_WER))
def name(request):
    return request.param


load = functools.lru_cache(1)(functools.partial(mlx_speech.load, dtype="float32"))


def texts(name, inputs, **options):
    return [result.text for result in load(name).transcribe_many(inputs, **options)]


def sentence():
    return load_audio(SPEECH / "en/clean-61-70968-0000.flac")


def words_of_the_sentence(text):
    return len(set(plain(text).split()) & set(SENTENCE.split()))


def whispered(samples):
    """Each 8 ms keeps its spectrum and gets a random phase, which takes the pitch away."""
    starts = np.arange(0, len(samples) - 128, 32)[:, None] + np.arange(128)
    sizes = np.abs(np.fft.rfft(samples[starts] * np.hanning(128)))
    turns = np.random.default_rng(1).random(sizes.shape)
    frames = np.fft.irfft(sizes * np.exp(2j * np.pi * turns)) * np.hanning(128)
    return np.bincount(starts.ravel(), frames.ravel())


def test_sounds_get_no_words(name):
    found = texts(name, [SPEECH / f"sounds/{sound}.ogg" for sound in SOUNDS])
    assert len(list(filter(None, found))) <= 1, found


def test_short_speech_is_kept(name):
    """Single words by speakers whom the guard was not tuned on, and cuts out of sentences."""
    rows = [r for r in corpus.voices(SPEECH) if (r["group"], r["half"]) == ("words", "check")]
    words = [SPEECH / row["file"] for row in rows[::3]]
    cuts = [load_audio(SPEECH / file)[int(a * 16000) : int(b * 16000)] for file, a, b in CUTS]
    *found, phrase, middle, word = map(plain, texts(name, words + cuts, language="en"))
    assert found.count("") <= 1, found
    assert "middle of the" in phrase
    assert "country can do" in middle or name == "parakeet"  # Bare, it reads nothing there.
    assert word == "finished"


def test_meetings_and_calls_keep_their_words(name):
    files = [SPEECH / f"talk/{stem}.flac" for stem in TALK]
    references = [file.with_suffix(".txt").read_text(encoding="utf-8") for file in files]
    found = texts(name, files)
    assert english_wer(references, found) <= WORST_WER[name]
    assert "interaction" in found[1]  # The last, quiet sentence of a nearly silent meeting.


def test_a_click_a_bang_or_an_offset_costs_no_words(name):
    clicked, banged, quiet = 0.002 * sentence(), 0.002 * np.pad(sentence(), (9000, 0)), sentence()
    clicked[8000:8040] = 0.98
    banged[:6000] = np.random.default_rng(0).normal(0, 0.3, 6000) * np.linspace(1, 0, 6000)
    found = texts(name, [clicked, banged, 0.004 * quiet + 0.4], language="en")
    assert min(map(words_of_the_sentence, found)) >= 14, found


def test_an_echo_does_not_cut_the_text_short(name):
    hall = np.random.default_rng(1).standard_normal(24000) * np.logspace(0, -3, 24000)
    hall = np.concatenate([[1], 2.5 * hall[1:] / np.linalg.norm(hall)])
    audio = [0.3 * np.convolve(sentence(), hall)]
    (ours,), (once,) = (texts(name, audio, language="en", single_pass=s) for s in (False, True))
    assert len(ours.split()) >= max(12, len(once.split()) - 2), (ours, once)


def test_a_whisper_after_loud_speech_is_heard(name):
    loud = load_audio(SPEECH / "en/jfk.flac")
    audio = np.concatenate([loud, np.zeros(16000), 0.05 * whispered(sentence())])
    (text,) = texts(name, [audio], language="en")
    assert "fellow Americans" in text
    assert words_of_the_sentence(text) >= 13, text


def test_the_first_cue_starts_with_the_speech_not_the_music(name):
    music = load_audio(SPEECH / "nonspeech/music.flac")[: 14 * 16000]
    result = load(name).transcribe(np.concatenate([0.5 * music, sentence()]), language="en")
    assert result.segments[0].start == pytest.approx(14, abs=0.5)
    assert words_of_the_sentence(result.text) >= 14


def test_singing_keeps_its_lyrics(name):
    verse = load_audio(SPEECH / "song/es_fantasma.mp3")[51 * 16000 : 70 * 16000]
    assert {"sombrero", "beso", "recuerdo"} <= set(plain(*texts(name, [verse])).split())


def test_a_script_with_a_cut_and_an_invention_is_aligned(name, request):
    if name == "parakeet" and not request.config.getoption("--slow"):
        pytest.skip("run with --slow")
    assert alignment.misplaced(SPEECH, load(name).align) == []
    assert alignment.median_error(SPEECH, load(name).align) < 0.06


def test_whispers_word_times_agree_with_parakeets():
    """On other speakers than the one by whom Whisper's times were shifted."""
    files = [SPEECH / row["file"] for row in corpus.hard_clips(SPEECH)[::14]]
    found = [
        [w for each in load(model).transcribe_many(files, word_timestamps=True) for w in each.words]
        for model in ("parakeet", "base")
    ]
    matcher = difflib.SequenceMatcher(None, *([plain(w.word) for w in s] for s in found), False)
    leads = [
        found[0][a + i].start - found[1][b + i].start
        for a, b, size in matcher.get_matching_blocks()
        for i in range(size)
    ]
    assert len(leads) > 40
    assert abs(np.median(leads)) < 0.065, np.median(leads)


def test_a_beam_does_not_say_a_word_twice():
    file = SPEECH / "voices/words/an132-fkdo-b.flac"
    assert plain(*texts("base", [file], beam_size=4)) == "go"


@pytest.mark.parametrize("options", [{}, {"languages": ["fr", "en"]}])
def test_whisper_changes_language_between_sentences(options):
    names = "multi/fr-vm-nobox", "en/clean-61-70968-0000", "voices/sentences/en_178693"
    clips = (load_audio(next(SPEECH.glob(f"{name}.*"))) for name in names)
    audio = np.concatenate([np.pad(clip, (0, 12_000)) for clip in clips])
    result = load("base").transcribe(audio, **options)
    assert [code for code, _ in itertools.groupby(s.language for s in result.segments)] == [
        "fr",
        "en",
    ]
    assert "began a confused complaint against the wizard" in result.text


def test_a_prompt_is_not_echoed_over_noise():
    files = [SPEECH / f"sounds/ambience_{place}.ogg" for place in ("wind", "train")]
    assert texts("base", files, language="en", prompt="Open the calendar, Lumen.") == ["", ""]


def test_parakeet_ends_no_sentence_at_a_cut():
    address = load_audio(SPEECH / "long/columbia.flac")[: 85 * 16000]
    segments = load("parakeet").transcribe(address).segments
    closing = [plain(s.text).split()[-1] for s in segments if s.text.endswith(".")]
    true_ends = ["country", "columbia", "texas", "lost", "survivors", "force", "humanity", "earth"]
    assert set(closing[:-1]) - {"seven"} <= {*true_ends, "life"}
    assert len(closing) >= 7
    for before, after in itertools.pairwise(segments):
        assert not (before.text[-1].isalpha() and after.text.split()[0] in ("And", "The", "In"))


def test_turns_in_calls_and_meetings():
    names = "ami_ES2003a", "ami_ES2004a", "spokenwoz_SNG0072", "spokenwoz_SNG1640"
    found = {
        file: list(map(astuple, mlx_speech.diarize(file, speaker_model=campplus.weights())))
        for file in corpus.with_turns(SPEECH)
        if file.name.startswith(names)
    }
    (ours,) = accuracy.der([found])
    assert ours.der < 18
    assert ours.groups["spokenwoz"].der < 10


def test_a_short_answer_goes_to_the_one_who_gives_it():
    file, weights = SPEECH / "talk/harper_0002f70f.flac", campplus.weights()
    words = load("base").transcribe(file, language="en", speaker_model=weights).words
    asked, answer, rest = (next(w for w in words if w.start > time) for time in (39, 42, 43.2))
    assert plain(answer.word) == "no"
    assert asked.speaker != answer.speaker == rest.speaker


def words_right(file, words):
    """Per cent of the words that match `.turns.tsv` and have its speaker, under the best naming."""
    rows = (row.split("\t") for row in file.with_suffix(".turns.tsv").read_text().splitlines())
    said = [(word, who) for who, text in rows for word in plain(text.replace("’", "'")).split()]
    heard = [(word, each.speaker) for each in words for word in plain(each.word).split()]
    matcher = difflib.SequenceMatcher(None, *([w for w, _ in s] for s in (said, heard)), False)
    pairs = Counter(
        (said[a + i][1], heard[b + i][1])
        for a, b, size in matcher.get_matching_blocks()
        for i in range(size)
    )
    naming = {}
    for (true, label), _ in pairs.most_common():
        if true not in naming and label not in naming.values():
            naming[true] = label
    return 100 * sum(pairs[pair] for pair in naming.items()) / pairs.total()


def test_the_words_of_a_worn_interview_get_their_speakers():
    file = SPEECH / corpus.INTERVIEWS[1]
    result = load("base").transcribe(file, speaker_model=campplus.weights())
    assert words_right(file, result.words) > 90
