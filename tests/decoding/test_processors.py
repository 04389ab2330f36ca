"""A caller's processors and sampler, and discouraged phrases, in every search."""

import math
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import mlx_speech
from mlx_speech import OptionError
from tests.models.test_digits import CLIPS, MODEL
from tests.support import HELLO, HELLO_TEXT, plain, tokens_of

SPEECH = mlx_speech.load_audio(HELLO)


@pytest.fixture(params=["whisper", "parakeet", "llm"])
def case(request, tiny):
    """A model, and clips of unequal texts."""
    if request.param == "whisper":
        return tiny, [SPEECH, SPEECH[:24_000]]
    folder = MODEL if request.param == "llm" else request.getfixturevalue("small_parakeet")[1]
    return mlx_speech.load(folder, dtype="float32"), [CLIPS[0][:20_000], CLIPS[1][:9000]]


def read(case, **options):
    model, clips = case
    found = model.transcribe_many(clips, language="en", single_pass=True, **options)
    return list(map(tokens_of, found))


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_processor_sees_each_rows_tokens_and_is_obeyed(case, beam_size):
    usual, seen = read(case, beam_size=beam_size), set()

    def watch(tokens, logits):
        assert (
            len(tokens) == len(logits)
            and tokens.shape[1]
            and logits.shape[1] == case[0].tokenizer.size
        )
        seen.update(
            tuple(t for t in row[1:] if t not in case[0].tokenizer.stops) for row in tokens.tolist()
        )
        return logits

    def ban(tokens, logits):
        logits[:, usual[0][1]] = -mx.inf
        return logits

    assert read(case, beam_size=beam_size, logits_processors=[watch]) == usual
    assert all(tuple(row[:n]) in seen for row in usual for n in range(len(row)))
    assert usual[0][1] not in read(case, beam_size=beam_size, logits_processors=[watch, ban])[0]


def test_a_sampler_chooses(case):
    def hot():
        return read(case, sampler=mlx_speech.make_sampler(10, top_k=3, seed=1), **limit)

    limit = {"max_tokens": 8} if case[0].offers("max_tokens") else {}
    assert read(case, sampler=mlx_speech.make_sampler(), **limit) == read(case, **limit) != hot()
    assert hot() == hot()


@pytest.mark.parametrize("beam_size", [1, 2])
def test_a_processor_that_leaves_nothing_is_told_so(case, beam_size):
    with pytest.raises(OptionError, match="left no token"):
        read(case, beam_size=beam_size, logits_processors=[lambda _, logits: logits - mx.inf])


@pytest.mark.parametrize(
    "options",
    [
        {"logits_processors": [lambda tokens, logits: logits[0]]},
        {"logits_processors": [lambda tokens, logits: None]},
        {"logits_processors": print},
        {"sampler": lambda logprobs: mx.full(len(logprobs), 10**6)},
        {"sampler": lambda logprobs: logprobs.max(axis=1)},
        {"sampler": print, "beam_size": 2},
        {"logits_processors": [max], "resume": "nowhere"},
    ],
)
def test_misuse_is_refused(tiny, options):
    with pytest.raises(OptionError):
        tiny.transcribe(HELLO, **options)


def test_a_processor_that_raises_fails_only_its_own_call(tiny):
    jobs = [tiny.start(HELLO, logits_processors=each) for each in ([lambda *_: 1 / 0], [])]
    failed, done = tiny.finish(jobs)
    assert isinstance(failed.error.__cause__, ZeroDivisionError)
    assert plain(done.result().text) == HELLO_TEXT
    with ThreadPoolExecutor(1) as pool:
        assert plain(pool.submit(tiny.transcribe, HELLO).result().text) == HELLO_TEXT


def test_live_text_and_long_recordings_obey(tiny):
    def ban(tokens, logits):
        logits[:, mx.array(tiny.tokenizer.encode(" wonderful"))] = -mx.inf
        return logits

    (banned,), options = (
        tiny.tokenizer.encode(" wonderful"),
        {"language": "en", "logits_processors": [ban]},
    )
    long = tiny.transcribe(np.concatenate([SPEECH, np.zeros(500_000), SPEECH]), **options)
    assert plain(long.text).count("listening") == 2 and banned not in tokens_of(long)
    seen = []
    session = tiny.listen(logits_processors=[lambda tokens, logits: seen.append(1) or logits])
    assert plain(session.finish(SPEECH).text) == HELLO_TEXT and seen


def test_a_banned_phrase_is_not_written_however_it_is_spelled(tiny):
    text = plain(tiny.transcribe(HELLO, hotwords="WONDERFUL:-inf, thank you:-inf").text)
    assert "wonderful" not in text.split() and "thank you " not in text and text.endswith("day")
    assert (
        plain(tiny.transcribe(HELLO, hotwords={"listen": -math.inf, "day": -0.1}).text)
        == HELLO_TEXT
    )


def test_a_banned_word_is_not_written_by_any_family(case):
    model, clips = case
    options = {"language": "en", "single_pass": True, "beam_size": 4}
    last = plain(model.transcribe(clips[0], **options).text).split()[-1]
    found = model.transcribe(clips[0], hotwords={last: -math.inf}, **options)
    assert last not in plain(found.text).split()
