"""`encode`, against transformers, and the loops that a script can write with it."""

import math

import mlx.core as mx
import numpy as np
import pytest

import mlx_speech
from mlx_speech import OptionError
from tests.models.test_digits import CLIPS, MODEL, TEXTS
from tests.support import HELLO, STORY, assert_close, count_calls, reference, tokens_of

SAID = "Thank you for listening. Have a wonderful day."


@pytest.fixture(scope="module")
def toy():
    return mlx_speech.load(MODEL, dtype="float32")


def assert_scores(score, logits):
    """logits: transformers', ending with the one before the stop."""
    logprobs = logits[-len(score.tokens) :].log_softmax(-1).detach().numpy()
    expected = logprobs[range(len(score.tokens)), score.tokens]
    assert_close(np.array(score.token_logprobs), expected, 2e-3)
    assert score.logprob == pytest.approx(expected.sum(), abs=1e-2)


def test_whisper_agrees_with_transformers(tiny, monkeypatch):
    torch, transformers = reference("torch"), reference("transformers")
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    words = transformers.WhisperTokenizer.from_pretrained(
        "openai/whisper-tiny", language="en", task="transcribe"
    )
    mel = transformers.WhisperFeatureExtractor()(
        mlx_speech.load_audio(HELLO), sampling_rate=16000, return_tensors="pt"
    )
    encoded = theirs.model.encoder(mel.input_features)
    passes, clip = count_calls(monkeypatch, tiny._router.recognizer, "encode"), tiny.encode(HELLO)
    assert_close(clip.features, encoded[0][0].detach(), 5e-3)
    monkeypatch.setattr("mlx_speech.decoding.scoring._TOKENS_PER_PASS", 16)
    for score in clip.score([SAID, "No.", "Très bien <|en|>"]):
        ids = [
            *words.prefix_tokens,
            *words.encode(f" {score.text}", add_special_tokens=False, split_special_tokens=True),
        ]
        assert [*ids[4:], words.eos_token_id] == list(score.tokens)
        logits = theirs(encoder_outputs=encoded, decoder_input_ids=torch.tensor([ids])).logits[0]
        assert_close(clip.logits(ids), logits.detach(), 5e-3)
        assert_scores(score, logits)
    assert (next(iter(clip.languages())), len(passes)) == ("en", 1)
    assert sum(clip.languages().values()) == pytest.approx(1)


def test_parakeet_agrees_with_transformers_loss(small_parakeet, either_graph):
    torch, transformers = reference("torch"), reference("transformers")
    (theirs, folder), samples = small_parakeet, mlx_speech.load_audio(HELLO)[:30_000]
    inputs = transformers.ParakeetFeatureExtractor()(
        samples, sampling_rate=16000, return_tensors="pt"
    )
    clip = mlx_speech.load(folder, dtype="float32").encode(samples)
    frames = theirs.get_audio_features(**inputs).pooler_output[:, : len(clip.features)]
    assert_close(clip.features, frames[0].detach(), 2e-3)
    blank, loss = theirs.config.blank_token_id, reference("transformers.loss.loss_tdt").tdt_loss
    for score in clip.score(["the old sea", "a", "the the the the the the the the the the the"]):
        ids, lengths = (
            torch.tensor([[blank, *score.tokens[:-1]]]),
            [frames.shape[1], len(score.tokens) - 1],
        )
        logits = theirs(**inputs, decoder_input_ids=ids).logits[:, : frames.shape[1]]
        parts = (
            logits[..., : blank + 1],
            logits[..., blank + 1 :],
            ids[:, 1:],
            *torch.tensor(lengths)[:, None],
        )
        expected = -loss(*parts, blank, list(theirs.config.durations), reduction="sum").item()
        assert score.logprob == pytest.approx(expected, abs=1e-2)
        assert len(score.token_logprobs) == len(score.tokens) and max(score.token_logprobs) < 0
    assert math.isfinite(clip.score([""])[0].logprob)
    with pytest.raises(OptionError, match="pair of a frame and a token"):
        clip.logits([1])


def test_a_speech_llm_agrees_with_transformers(toy):
    transformers, prompt = reference("transformers"), reference("tools.speech_llms").QWEN_PROMPT
    theirs = transformers.Qwen3ASRForConditionalGeneration.from_pretrained(MODEL, dtype="float32")
    processor, (clip, _) = transformers.AutoProcessor.from_pretrained(MODEL), toy.encode(CLIPS[:2])
    scores = clip.score(TEXTS[:3])
    for score in scores:
        text = f"{prompt.format(context='')}language English<asr_text>{score.text}"
        output = theirs(**processor(text=[text], audio=[CLIPS[0]]), output_hidden_states=True)
        ids, first = (
            [*toy.tokenizer.start("en"), *score.tokens[:-1]],
            len(toy.tokenizer.before_audio),
        )
        assert_close(clip.features, output.hidden_states[0][0, first : -len(ids)].detach(), 2e-3)
        assert_close(clip.logits(ids), output.logits[0, -len(ids) :].detach(), 5e-3)
        assert_scores(score, output.logits[0])
    assert max(scores, key=lambda each: each.logprob).text == TEXTS[0]


def test_a_greedy_loop_gives_the_single_passs_tokens(tiny):
    audio = mlx_speech.load_audio(STORY)[:128_000]
    clip, rules = tiny.encode(audio), mlx_speech.make_timestamp_rules(tiny.tokenizer)
    tokens, sampler = tiny.tokenizer.start("en"), mlx_speech.make_sampler()
    logprobs = []
    while tokens[-1] not in tiny.tokenizer.stops:
        logits = rules(mx.array([tokens]), clip.logits(tokens)[-1:])
        tokens += sampler(logits).tolist()
        logprobs.append((logits.max() - mx.logsumexp(logits)).item())
    expected = tiny.transcribe(audio, language="en", single_pass=True)
    assert tokens[3:-1] == tokens_of(expected)
    assert tiny.tokenizer.decode(tokens).strip() == expected.text
    for result in (expected, tiny.transcribe(audio, language="en", single_pass=True, beam_size=2)):
        assert result.segments[0].token_logprobs[:5] == pytest.approx(logprobs[:5], abs=2e-3)


def test_a_seven_input_loop_gives_the_single_passs_tokens(toy):
    step, tokenizer = mlx_speech.load_decoder(MODEL, dtype="float32"), toy.tokenizer
    new = [*tokenizer.before_audio, *toy.encode(CLIPS[0]).features, *tokenizer.start("en")]
    state, position, tokens = step.make_state(), 0, []
    while not tokens or tokens[-1] not in tokenizer.stops:
        logits = step.predict(step.make_inputs(position, new, dtype=mx.float32), state)["logits"]
        position, new = position + len(new), [mx.argmax(logits[0, -1]).item()]
        tokens += new
    assert tokens[:-1] == tokens_of(toy.transcribe(CLIPS[0], language="en", single_pass=True))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda model: model.encode(STORY),
        lambda model: model.encode(HELLO).score("Yes."),
        lambda model: model.encode(HELLO).score(["word " * 500]),
        lambda model: model.encode(HELLO).logits([]),
        lambda model: model.encode(HELLO).logits([10**6]),
        lambda model: model.tokenizer.decode([0.5]),
        lambda model: mlx_speech.load("auto").encode(HELLO),
        lambda model: mlx_speech.make_timestamp_rules(model),
        lambda model: mlx_speech.make_sampler(top_k=3),
    ],
)
def test_misuse_is_refused(tiny, misuse):
    with pytest.raises(OptionError):
        misuse(tiny)
