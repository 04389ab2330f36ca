import functools
import json

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.decoding import search
from mlx_speech.models.whisper import alignment
from mlx_speech.models.whisper import recognizer as whisper_module
from mlx_speech.text.words import group_tokens
from tests import support
from tests.support import HELLO, HELLO_TEXT, SPEECH, STORY, needs_speech, plain, tokens_of

CLIPS = [
    "jfk",
    "lj-001-0005",
    "other-1688-142285-0002",
    "other-367-130732-0001",
    "clean-61-70968-0000",
]
CLIPS = [SPEECH / f"en/{name}.flac" for name in CLIPS]
OPENAI_NAMES = {
    "model.": "", ".layers.": ".blocks.", "self_attn_layer_norm": "attn_ln", "self_attn": "attn",
    "encoder_attn_layer_norm": "cross_attn_ln", "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln", "q_proj": "query", "k_proj": "key", "v_proj": "value",
    "out_proj": "out", "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding", "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}  # fmt: skip


def in_openai_layout(name, **mlp_names):
    checkpoint = Checkpoint(name)
    config, tensors = checkpoint.config, {}
    for key, tensor in checkpoint.tensors().items():
        for old, new in (OPENAI_NAMES | mlp_names).items():
            key = key.replace(old, new)
        tensors[key] = tensor
    sizes = {"n_vocab": config["vocab_size"], "n_mels": config["num_mel_bins"]}
    for side, part, context in (("audio", "encoder", 1500), ("text", "decoder", 448)):
        sizes |= {f"n_{side}_ctx": context, f"n_{side}_state": config["d_model"]}
        sizes |= {f"n_{side}_head": config[f"{part}_attention_heads"]}
        sizes |= {f"n_{side}_layer": config[f"{part}_layers"]}
    return sizes, tensors


@functools.lru_cache(1)
def openai_model(name):
    torch, whisper = support.reference("torch"), support.reference("whisper")
    sizes, tensors = in_openai_layout(name, fc1="mlp.0", fc2="mlp.2")
    model = whisper.Whisper(whisper.ModelDimensions(**sizes))
    model.load_state_dict({k: torch.from_numpy(np.array(v)) for k, v in tensors.items()})
    return model.eval()


def openai_mel(name, clip):
    whisper = support.reference("whisper")
    samples = whisper.pad_or_trim(mlx_speech.load_audio(clip))
    return whisper.log_mel_spectrogram(samples, openai_model(name).dims.n_mels)


def assert_matches_openai(name, clips, **options):
    expected = [
        support.reference("whisper").decode(
            openai_model(name), openai_mel(name, clip), fp16=False, **options
        )
        for clip in clips
    ]
    model = mlx_speech.load(name, dtype="float32")
    results = model.transcribe_many(clips, single_pass=True, **options)
    for ours, theirs in zip(results, expected, strict=True):
        assert tokens_of(ours) == theirs.tokens
        assert ours.segments[0].avg_logprob == pytest.approx(theirs.avg_logprob, abs=1e-3)
        assert ours.segments[0].no_speech_prob == pytest.approx(theirs.no_speech_prob, abs=1e-3)
        for code, probability in (theirs.language_probs or {}).items():
            assert ours.language_probabilities[code] == pytest.approx(probability, abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prompt": "Greetings, everyone."},
        {"beam_size": 3, "patience": 2.0, "length_penalty": 0.6},
    ],
)
def test_synthetic_speech_gives_openais_tokens(options):
    assert_matches_openai("tiny", [HELLO], **options)


@needs_speech
@pytest.mark.parametrize(
    ("name", "clips", "options"),
    [
        ("tiny", CLIPS, {}),
        ("tiny", CLIPS, {"beam_size": 5, "language": "en"}),
        ("tiny", [SPEECH / "multi/fr-vm-nobox.flac"], {"task": "translate"}),
        pytest.param("tiny.en", CLIPS[:2], {"language": "en"}, marks=pytest.mark.slow),
        pytest.param("base", CLIPS, {}, marks=pytest.mark.slow),
        pytest.param("turbo", CLIPS[:1], {"language": "en"}, marks=pytest.mark.slow),
    ],
)
def test_a_batch_of_real_clips_gives_openais_tokens(name, clips, options):
    assert_matches_openai(name, clips, **options)


def test_the_suppressed_tokens_are_the_publishers(tiny):
    published = Checkpoint("tiny").settings("generation_config.json")["suppress_tokens"]
    assert tiny._router.recognizer.vocabulary.suppressed() == set(published)


@pytest.mark.parametrize("file", ["weights.safetensors", "weights.npz"])
def test_mlx_whispers_layout_gives_the_same_tokens(tiny, tmp_path, file):
    sizes, tensors = in_openai_layout("tiny", fc1="mlp1", fc2="mlp2")
    del tensors["encoder.positional_embedding"]
    tensors = {k: v.swapaxes(1, 2) if v.ndim == 3 else v for k, v in tensors.items()}
    if file.endswith("npz"):
        np.savez(tmp_path / file, **{k: np.array(v) for k, v in tensors.items()})
    else:
        mx.save_safetensors(str(tmp_path / file), tensors)
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    result = mlx_speech.load(tmp_path, dtype="float32").transcribe(HELLO, word_timestamps=True)
    assert tokens_of(result) == tokens_of(tiny.transcribe(HELLO))
    assert len(result.words) == len(HELLO_TEXT.split())


def test_the_gpus_graph_gives_the_same_words(gpu_graph):
    assert plain(mlx_speech.load("tiny", dtype="float32").transcribe(HELLO).text) == HELLO_TEXT


@pytest.mark.slow
def test_float16_gives_the_same_words(tiny):
    assert (
        mlx_speech.load("tiny", dtype="float16").transcribe(HELLO).text
        == tiny.transcribe(HELLO).text
    )


def test_detection_retries_and_word_times_share_one_encoder_pass(tiny, monkeypatch):
    monkeypatch.setattr(whisper_module, "_POOR_LOGPROB", 0.0)
    passes = support.count_calls(monkeypatch, tiny._router.recognizer.encoder, "_run")
    attempts = support.count_calls(monkeypatch, search, "transcribe")
    result = tiny.transcribe(HELLO, word_timestamps=True, temperature=(0, 0.5, 1))
    assert [attempt[-1].temperature for attempt in attempts] == [0, 0.5, 1]
    assert (len(passes), result.language, plain(result.text)) == (1, "en", HELLO_TEXT)
    assert "".join(word.word for word in result.words).strip() == result.text


def test_a_seed_reproduces_sampling(tiny):
    runs = [
        tiny.transcribe(HELLO, temperature=1.5, top_k=20, seed=s, single_pass=True, max_tokens=12)
        for s in (1, 1, 2)
    ]
    assert tokens_of(runs[0]) == tokens_of(runs[1]) != tokens_of(runs[2])


def test_a_hotword_changes_the_spelling_and_an_unrelated_one_nothing(tiny):
    clip = mlx_speech.load_audio(STORY)[: 16000 * 3]
    plain_text = tiny.transcribe(clip, beam_size=4).text
    assert "mourning" in tiny.transcribe(clip, hotwords={"mourning": 6}).text
    assert "mourning" not in plain_text
    assert tiny.transcribe(clip, hotwords=["Zarathustra"]).text == plain_text


def test_a_prompt_cannot_hold_control_tokens(tiny):
    vocabulary = tiny._router.recognizer.vocabulary
    assert max(vocabulary.tokenizer.encode("<|endoftext|><|fr|><|1.00|>")) < vocabulary.end_of_text


def test_a_language_that_the_model_lacks_is_refused(tiny):
    with pytest.raises(OptionError, match="Cantonese"):
        tiny.transcribe(HELLO, language="yue")


def test_token_times_equal_openais(tiny):
    torch, whisper = support.reference("torch"), support.reference("whisper")
    recognizer, samples = tiny._router.recognizer, mlx_speech.load_audio(HELLO)
    model, heads = openai_model("tiny"), torch.zeros(4, 6, dtype=torch.bool)
    heads[tuple(np.array(recognizer.network.alignment_heads).T)] = True
    model.register_buffer("alignment_heads", heads.to_sparse(), persistent=False)
    tokenizer = whisper.tokenizer.get_tokenizer(True, language="en", task="transcribe")
    text, frames = (
        tokenizer.encode(" Thank you for listening. Have a wonderful day."),
        len(samples) // 320,
    )
    words = whisper.timing.find_alignment(
        model, tokenizer, text, openai_mel("tiny", HELLO), 2 * frames
    )
    memory, start = recognizer.encode([samples]).memory, tokenizer.sot_sequence
    entered, doubts = alignment.align(
        recognizer.network, recognizer.vocabulary, memory, start, text, frames
    )
    assert entered[:-1] / 50 == pytest.approx([word.start for word in words])
    assert np.exp(doubts[:, 0]) == pytest.approx([word.probability for word in words], abs=1e-3)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(0, 99))
def test_warping_finds_a_planted_path(lengths, seed):
    cost = np.random.default_rng(seed).uniform(1, 2, (len(lengths), sum(lengths)))
    cost[np.repeat(range(len(lengths)), lengths), range(sum(lengths))] = -1
    assert alignment.first_frames(cost).tolist() == [0, *np.cumsum(lengths)[:-1]]


@pytest.mark.parametrize(
    ("text", "spaced", "words"),
    [
        (' He said, "don\'t go." ¿Qué?', True, [" He", " said,", " \"don't", ' go."', " ¿Qué?"]),
        ("「鬱」は難。", False, ["「鬱」", "は", "難。"]),
    ],
)
def test_words_are_whole_characters_with_their_punctuation(tiny, text, spaced, words):
    tokenizer = tiny._router.recognizer.vocabulary.tokenizer
    pieces = list(map(tokenizer.bytes_of, tokenizer.encode(text)))
    assert [word for word, _, _ in group_tokens(pieces, spaced=spaced)] == words


@given(st.text(max_size=20), st.booleans())
def test_words_join_to_the_text_even_from_single_bytes(text, spaced):
    groups = group_tokens([bytes([byte]) for byte in text.encode()], spaced=spaced)
    assert "".join(word for word, _, _ in groups) == text
    assert [i for _, tokens, _ in groups for i in tokens] == list(range(len(text.encode())))
