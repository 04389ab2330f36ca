"""Hotwords, one spelling for a name, and the probability of a word."""

import itertools

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech.core.hotwords import Hotlist
from mlx_speech.core.options import Options
from mlx_speech.decoding import search
from mlx_speech.decoding.confidence import entropy
from mlx_speech.decoding.scoring import Edit
from mlx_speech.models.protocols import Heard
from mlx_speech.pipeline.lexicon import Lexicon
from mlx_speech.pipeline.naming import Naming
from mlx_speech.text.frequency import frequencies
from tests.support import HELLO, SPEECH, count_calls, needs_speech, plain, table


def heard_by(model, audio=HELLO):
    recognizer = model._router.recognizer
    encoded = recognizer.encode([mlx_speech.load_audio(audio)])
    options = Options(word_timestamps=True)
    (segments,) = recognizer.decode(encoded, ["en"], options, None)
    return recognizer.scorer, Heard(encoded, 0, "en", options), segments


@pytest.mark.parametrize("listed", ["wunderful", "Wunderful's"])
def test_a_near_miss_takes_the_phrase_only_if_the_audio_allows(tiny, listed, monkeypatch):
    scorer, heard, segments = heard_by(tiny)
    doubtful = [
        mlx_speech.Segment(**vars(s) | {"token_logprobs": (-1.0,) * len(s.tokens)})
        for s in segments
    ]
    for cost, taken in ((0.0, True), (60.0, False)):
        own = segments[0].tokens + segments[-1].tokens

        def edited(self, heard, segments, edits, cost=cost, own=own):
            return [0.0 if set(edit.tokens) <= set(own) else -cost for edit in edits]

        monkeypatch.setattr(type(scorer), "edited", edited)
        (naming := Naming(scorer, heard, doubtful)).take_hotwords(Hotlist([(listed, None)]))
        assert ("wunderful" in plain("".join(s.text for s in naming.segments))) == taken
        for segment in naming.segments:
            assert segment.text == "".join(word.word for word in segment.words)
            assert segment.text.strip() == tiny.tokenizer.decode(segment.tokens).strip()


def test_an_edit_is_scored_as_the_whole_text_is(tiny):
    scorer, heard, segments = heard_by(tiny)
    tokens = [token for each in segments for token in each.tokens]
    at = tokens.index(*tiny.tokenizer.encode(" day"))
    edits = [Edit(at, at + 1, tuple(tiny.tokenizer.encode(w))) for w in (" day", " Daye")]
    text = "".join(each.text for each in segments).strip()
    whole = tiny.encode(HELLO).score([text, text.replace("day", "Daye")], language="en")
    old, new = scorer.edited(heard, segments, edits)
    assert old - new == pytest.approx(whole[0].logprob - whole[1].logprob, abs=0.05)


def test_ten_thousand_unsaid_phrases_change_nothing_and_cost_no_beam(tiny, monkeypatch):
    words = itertools.islice(filter(str.isalpha, frequencies("en", "best")), 30_000, 40_000)
    beams = count_calls(monkeypatch, search, "beam_search")
    assert tiny.transcribe(HELLO, hotwords=words).text == tiny.transcribe(HELLO).text
    assert not beams


@pytest.mark.parametrize("text", ["NAVSEA", "navsea's", "Navseas", "Nav Sea", "NAV-SEA"])
def test_case_and_endings_do_not_hide_a_phrase(text):
    assert {each.phrase for each in Lexicon(["NavSea"]).listed(f"At {text}, then")} == {"NavSea"}


def test_a_longer_name_with_an_owners_s_is_not_the_phrase():
    assert not list(Lexicon(["Sherburn"]).listed("At Sherburne's door"))


def unsure_of(model, text):
    scorer, heard, _ = heard_by(model)
    tokens = tuple(model.tokenizer.encode(text))
    segment = mlx_speech.Segment(
        start=0, end=2, text=text, tokens=tokens, token_logprobs=(-1.0,) * len(tokens)
    )
    return Naming(scorer, heard, [segment])


def test_long_loose_phrases_do_not_crowd_out_a_close_one(tiny):
    naming = unsure_of(tiny, " The oldest narrative regarding the inscriptions of Egypt.")
    words = itertools.islice(filter(str.isalpha, frequencies("en", "best")), 60_000, 70_000)
    lexicon = Lexicon(["narratives", *(each for each in words if len(each) > 10)])
    assert naming.hopeful(naming.near_misses(lexicon), 0)[0].match.phrase == "narratives"


def test_a_listed_phrase_gives_way_only_to_one_that_holds_it(tiny):
    naming = unsure_of(tiny, " Turbulent has Ann Kovalchik been.")
    found = naming.near_misses(Lexicon(["turbulent", "turbulency", "Ann", "Ann Kowalczyk"]))
    assert {each.match.phrase for each in found} - {"Ann"} == {"Ann Kowalczyk"}


def test_a_phrase_swallows_no_word_beside_it():
    lexicon, text = Lexicon(["Helstone", "quickeneth"]), "in Helston it quickened it"
    found = {text[each.start : each.stop] for each in lexicon.near(text, [*lexicon.places(text)])}
    assert "Helston" in found and not {"in Helston", "Helston it", "it quickened"} & found


@given(st.text("ab -'.é東", max_size=20), st.lists(st.text("ab '", max_size=6), max_size=3))
def test_every_match_lies_in_the_text(text, phrases):
    lexicon = Lexicon(phrases)
    for match in (*lexicon.listed(text), *lexicon.near(text, list(lexicon.places(text)))):
        assert 0 <= match.start < match.stop <= len(text)


def test_a_name_takes_its_first_spelling(tiny, monkeypatch):
    naming = unsure_of(tiny, " Then Kaminsca and Kowalczak came.")
    monkeypatch.setattr(type(naming._scorer), "edited", lambda _, h, s, edits: [0.0] * len(edits))
    names = naming.take_names(["Kaminsker"], Hotlist())
    assert (naming.segments[0].text, names) == (
        " Then Kaminsker and Kowalczak came.",
        ["Kaminsker", "Kowalczak"],
    )


@given(st.lists(st.floats(-20, 20), min_size=2, max_size=9))
def test_the_entropy_is_renyis(values):
    logits = mx.array([values])
    shares = np.exp(values) / np.exp(values).sum()
    found = entropy(logits, mx.logsumexp(logits, axis=-1, keepdims=True)).item()
    assert found == pytest.approx(1.5 * np.log((shares ** (1 / 3)).sum()), abs=1e-3)


@needs_speech
@pytest.mark.slow
@pytest.mark.parametrize("name", ["parakeet", "base"])
def test_a_long_list_mends_its_words_and_no_others(name, tmp_path):
    rows = [f"{SPEECH / r['file']}\t{r['text']}" for r in table("en.tsv") if "other-" in r["file"]]
    (path := tmp_path / "a.tsv").write_text("\n".join(["path\ttext", *rows]))
    options = {"hotwords": SPEECH / "rare-words.txt", "language": "en", "without": "hotwords"}
    before, after = mlx_speech.evaluate(path, models=name, **options).systems
    assert after.listed_wer < 0.6 * before.listed_wer and after.wer < before.wer
