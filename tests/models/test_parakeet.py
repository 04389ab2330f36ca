import json

import mlx.core as mx
import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import load_file, save_file

import mlx_speech
from mlx_speech import OptionError
from tests import support
from tests.support import HELLO, SPEECH, STORY, assert_close, needs_speech, tokens_of

SPOKEN = mlx_speech.load_audio(STORY)
CLIPS = [SPOKEN[:40_000], SPOKEN[50_000:87_001], SPOKEN[100_000:109_000]]
NEMO_NAMES = {
    "subsampling.layers": "pre_encode.conv", "subsampling.linear": "pre_encode.out",
    "conv.norm.": "conv.batch_norm.", "relative_k_proj": "linear_pos", "q_proj": "linear_q",
    "k_proj": "linear_k", "v_proj": "linear_v", "o_proj": "linear_out",
    "attn.bias_": "attn.pos_bias_",
    "decoder.decoder_projector": "joint.pred", "encoder_projector": "joint.enc",
    "joint.head": "joint.joint_net.2", "decoder.embedding": "decoder.prediction.embed",
    "decoder.lstm.weight_ih_l0": "decoder.prediction.dec_rnn.lstm.0.Wx",
    "decoder.lstm.weight_hh_l0": "decoder.prediction.dec_rnn.lstm.0.Wh",
}  # fmt: skip


def test_a_padded_batch_equals_transformers_on_each_clip_alone(small_parakeet, either_graph):
    model, folder = small_parakeet
    extractor = support.reference("transformers").ParakeetFeatureExtractor()
    recognizer = mlx_speech.load(folder, dtype="float32")._router.recognizer
    encoded = recognizer.encode(CLIPS)
    for row, clip in enumerate(CLIPS):
        inputs = extractor(clip, sampling_rate=16000, return_tensors="pt")
        features = inputs["input_features"][0].numpy()
        assert_close(recognizer.features(clip, len(features)), features, 2e-3)
        output = model.get_audio_features(**inputs)
        length = int(output.attention_mask.sum())
        assert encoded.lengths[row] == length
        assert_close(encoded.frames[row, :length], output.pooler_output[0, :length].detach(), 2e-3)


def test_the_nemo_layout_and_a_converted_copy_give_the_same_tokens(small_parakeet, tmp_path):
    _, folder = small_parakeet
    stored, tensors = load_file(folder / "model.safetensors"), {}
    for name, tensor in stored.items():
        for old, new in NEMO_NAMES.items():
            name = name.replace(old, new)
        tensors[name] = np.ascontiguousarray(
            np.moveaxis(tensor, 1, -1) if tensor.ndim > 2 else tensor
        )
    bias = tensors.pop("decoder.lstm.bias_ih_l0") + tensors.pop("decoder.lstm.bias_hh_l0")
    save_file(
        tensors | {"decoder.prediction.dec_rnn.lstm.0.bias": bias}, tmp_path / "model.safetensors"
    )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    config = {
        "preprocessor": {"features": 80, "n_fft": 512, "normalize": "per_feature"}
        | {"window_size": 0.025, "window_stride": 0.01},
        "encoder": {"d_model": 64, "n_layers": 2, "n_heads": 2, "ff_expansion_factor": 2}
        | {"self_attention_model": "rel_pos", "subsampling": "dw_striding", "subsampling_factor": 8}
        | {"conv_kernel_size": 9, "subsampling_conv_channels": 8, "xscaling": True},
        "decoder": {
            "vocab_size": support.PARAKEET_VOCAB,
            "prednet": {"pred_hidden": 32, "pred_rnn_layers": 1},
        },
        "joint": {
            "jointnet": {"joint_hidden": 32},
            "vocabulary": pieces.id_to_piece([*range(support.PARAKEET_VOCAB)]),
        },
        "decoding": {"durations": [0, 1, 2, 3, 4]},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))

    sources = folder, tmp_path, mlx_speech.convert(tmp_path, tmp_path / "converted")
    models = [mlx_speech.load(source, dtype="float32") for source in sources]
    first, *others = (model.transcribe(CLIPS[0], single_pass=True) for model in models)
    assert first.text
    assert [(tokens_of(each), each.text) for each in others] == [(tokens_of(first), first.text)] * 2
    vocabulary = models[1]._router.recognizer.vocabulary
    assert (
        "".join(vocabulary.texts[token] for token in vocabulary.encode("the train")) == " the train"
    )


@pytest.mark.parametrize("length", [1, 159, 161, 400, 1300])
@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_clip_shorter_than_a_frame_does_not_crash(small_parakeet, length, beam_size):
    model = mlx_speech.load(small_parakeet[1])
    result = model.transcribe(SPOKEN[8000:][:length], single_pass=True, beam_size=beam_size)
    assert result.duration == length / 16000
    assert all(np.isfinite(segment.avg_logprob) for segment in result.segments)


@pytest.mark.parametrize("options", [{"task": "translate"}, {"prompt": "x"}, {"language": "ja"}])
def test_what_it_cannot_do_is_refused(small_parakeet, options):
    with pytest.raises(OptionError, match="does not"):
        mlx_speech.load(small_parakeet[1]).transcribe(HELLO, **options)


@pytest.mark.parametrize("quantize", [None, 8])
def test_half_precision_is_never_promoted(small_parakeet, gpu_graph, quantize):
    recognizer = mlx_speech.load(
        small_parakeet[1], dtype="bfloat16", quantize=quantize
    )._router.recognizer
    transducer = recognizer._transducer
    state = transducer.predict(mx.array([1]), transducer.start(1))
    frames = recognizer.encode(CLIPS).frames
    assert {each.dtype for each in (frames, *state)} == {mx.bfloat16}
    assert mx.isfinite(frames).all()


@pytest.mark.slow
@needs_speech
class TestRealWeights:
    @pytest.fixture(scope="class")
    @staticmethod
    def parakeet():
        return mlx_speech.load("parakeet", dtype="float32")

    def test_greedy_tokens_equal_transformers(self, parakeet):
        transformers = support.reference("transformers")
        model = transformers.ParakeetForTDT.from_pretrained(parakeet.name)
        processor = transformers.AutoProcessor.from_pretrained(parakeet.name)
        rows = [row for row in support.table("en.tsv") if float(row["seconds"]) < 7][:10]
        clips = [mlx_speech.load_audio(SPEECH / row["file"]) for row in rows]
        for clip, ours in zip(
            clips, parakeet.transcribe_many(clips, single_pass=True), strict=True
        ):
            inputs = processor(clip, sampling_rate=16000, return_tensors="pt")
            theirs = model.generate(**inputs).sequences[0].tolist()
            assert tokens_of(ours) == [token for token in theirs if token != 8192]

    def test_bfloat16_gives_the_same_words(self, parakeet):
        clip = SPEECH / "en/other-3005-163389-0007.flac"
        half = mlx_speech.load("parakeet", dtype="bfloat16").transcribe(clip)
        assert support.plain(half.text) == support.plain(parakeet.transcribe(clip).text) != ""

    def test_padding_with_zeros_changes_no_word(self, parakeet):
        clip = mlx_speech.load_audio(SPEECH / "en/other-1688-142285-0002.flac")
        paddings = [(0, 0), (8000, 0), (0, 8000), (160_000, 160_000), (33_333, 777)]
        results = parakeet.transcribe_many([np.pad(clip, padding) for padding in paddings])
        (text,) = {result.text for result in results}
        assert len(text.split()) > 5


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("single_pass", [False, True])
def test_no_token_of_another_script_wins_even_as_the_likeliest(tmp_path, beam_size, single_pass):
    folder = support.copy_of(support.DATA / "format-1/parakeet", tmp_path)
    joint = json.loads((folder / "config.json").read_text())["joint"]
    joint["vocabulary"][1:4] = "ж", "λ", "a"
    support.edit_json(folder / "config.json", joint=joint)
    model = mlx_speech.load(folder, dtype="float32")
    head = model._router.recognizer.network.joint["head"]
    head.bias = head.bias.at[1:4].add(mx.array([60, 40, 20]))

    def letters(language):
        options = {"beam_size": beam_size, "single_pass": single_pass, "vad": "off"}
        return set(model.transcribe(CLIPS[2], language=language, **options).text)

    assert list(map(letters, (None, "ru", "el", "es"))) == [{"ж"}, {"ж"}, {"λ"}, {"a"}]
