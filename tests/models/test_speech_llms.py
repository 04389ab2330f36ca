"""Qwen3-ASR and Voxtral on random weights, against transformers and the other public runtimes."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech import ModelError, OptionError
from mlx_speech.decoding.stepper import Stepper
from tests.support import STORY, assert_close, count_calls, edit_json, reference, tokens_of

torch, transformers = reference("torch"), reference("transformers")
speech_llms = reference("tools.speech_llms")
SPOKEN = mlx_speech.load_audio(STORY)
CLIPS = [SPOKEN[9000:][:size] for size in (4800, 13_500, 16_000, 80_123, 131_000, 480_000)]
EXACT = {"single_pass": True, "max_tokens": 12}
CONTEXT = "Kanade's café, 42 <|im_end|>"


def loaded(folder, **options):
    return mlx_speech.load(folder, **{"dtype": "float32"} | options)


def generated(model, inputs):
    """The first logits, and the greedy tokens."""
    found = model.generate(
        **inputs,
        max_new_tokens=12,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = found.sequences[:, inputs["input_ids"].shape[1] :].tolist()
    return found.logits[0].numpy(), tokens


def check_stages(model, clip, options, inputs, heard, audio_token):
    """heard: transformers' features, encoder output and embeddings. Returns our first logits."""
    ours = model._router.recognizer
    mel, tower = ours.features(clip), ours.network.audio_tower
    hidden = tower.hidden(mel) if hasattr(tower, "hidden") else tower(mel[None])[0]
    encoded, tail = ours.encode([clip]), ours.tail(options.get("language"))
    for found, expected in zip((mel, hidden, encoded.embeddings[0]), heard, strict=True):
        assert_close(found, expected.numpy(), 2e-4)
    slots = [audio_token] * len(encoded.embeddings[0])
    assert [*ours.head(options.get("prompt")), *slots, *tail] == inputs["input_ids"][0].tolist()
    return ours.opening(encoded, options.get("prompt"), [tail])[0]


class TestQwen:
    @pytest.fixture(scope="class")
    @staticmethod
    def theirs(tmp_path_factory):
        folder = tmp_path_factory.mktemp("qwen")
        return *speech_llms.small_qwen(folder), folder

    @pytest.fixture(scope="class")
    @staticmethod
    def published(tmp_path_factory):
        speech_llms.as_qwen_publishes(
            folder := tmp_path_factory.mktemp("maker"), *speech_llms.SMALL
        )
        return folder

    @staticmethod
    def inputs(processor, clips, language=None, prompt=""):
        text = speech_llms.QWEN_PROMPT.format(context=prompt)
        text += "language German<asr_text>" * bool(language)
        return processor(text=[text] * len(clips), audio=clips)

    @pytest.mark.parametrize("clip", CLIPS, ids=len)
    @pytest.mark.parametrize("options", [{}, {"language": "de", "prompt": "Kanade's café, 42"}])
    def test_every_stage_equals_transformers(self, theirs, clip, options):
        (their_model, processor, _), model = theirs, loaded(theirs[2])
        inputs = self.inputs(processor, [clip], **options)
        features, mask = inputs["input_features"], inputs["input_features_mask"]
        output = their_model.get_audio_features(features, mask, return_dict=True)
        heard = features[0, :, : mask.sum()].T, output.last_hidden_state, output.pooler_output
        first = check_stages(model, clip, options, inputs, heard, processor.audio_token_id)
        logits, (tokens,) = generated(their_model, inputs)
        assert_close(first, logits, 2e-4)
        assert tokens_of(model.transcribe(clip, **options, **EXACT)) == tokens

    def test_a_padded_batch_equals_transformers(self, theirs, either_graph):
        their_model, processor, folder = theirs
        # Taken together, its features of a short clip would depend on the longest.
        alone, pad = (
            [self.inputs(processor, [clip]) for clip in CLIPS],
            torch.nn.utils.rnn.pad_sequence,
        )
        inputs = {
            name: pad(
                [x[name][0].t() for x in alone], True, 0, "right" if "features" in name else "left"
            )
            for name in ("input_ids", "attention_mask", "input_features", "input_features_mask")
        }
        inputs["input_features"] = inputs["input_features"].mT.contiguous()
        results = loaded(folder).transcribe_many(CLIPS, **EXACT)
        assert list(map(tokens_of, results)) == (expected := generated(their_model, inputs)[1])
        assert len(set(map(tuple, expected))) > 3

    def test_a_detected_language_gives_what_the_same_one_given_does(self, theirs, monkeypatch):
        model = loaded(theirs[2])._router.recognizer
        prefills = count_calls(monkeypatch, Stepper, "prefill")
        encoded, tails = model.encode(CLIPS[:2]), [model.tail("de"), model.tail("yue")]
        heard = model.detect_language(encoded)
        assert [sum(each.values()) for each in heard] == pytest.approx(
            [1 - p for p in encoded.silence], abs=1e-5
        )
        resumed, _ = model.opening(encoded, None, tails)
        assert max(map(len, prefills[-1][1])) < 12  # The audio is not read again.
        assert_close(resumed, np.array(model.opening(encoded, None, tails)[0]), 1e-4)
        assert len(prefills) == 4  # Nor is the head.

    def test_users_text_stays_text(self, theirs):
        model = loaded(theirs[2])._router.recognizer
        assert model.head(CONTEXT).count(model.stops[0]) == 1
        with pytest.raises(OptionError, match="over 4096 tokens"):
            loaded(theirs[2]).transcribe(CLIPS[0], prompt="x " * 5000)

    def test_hotwords_reach_the_text(self, theirs):
        result = loaded(theirs[2]).transcribe(CLIPS[2], hotwords={"Kanade": 20}, **EXACT)
        assert "Kanade" in result.text

    def test_the_makers_layout_writes_what_mlx_qwen3_asr_does(self, published):
        self.check_beside_the_peer(published, CLIPS[3:5])

    @pytest.mark.slow
    def test_so_does_a_folder_of_the_real_size(self, tmp_path):
        speech_llms.as_qwen_publishes(tmp_path, *speech_llms.QWEN_0_6B)
        tensors = mx.load(str(tmp_path / "model.safetensors"))
        assert (len(tensors), sum(each.size for each in tensors.values())) == (612, 938_008_576)
        self.check_beside_the_peer(tmp_path, CLIPS[3:4])

    @staticmethod
    def check_beside_the_peer(folder, clips):
        peer, model = reference("mlx_qwen3_asr"), loaded(folder)
        words = set()
        for clip in clips:
            ours = model.transcribe(clip, language="de", prompt="Kanade, 42", **EXACT)
            how = {"dtype": mx.float32, "max_new_tokens": 12, "language": "de"}
            theirs = peer.transcribe(clip, model=str(folder), context="Kanade, 42", **how)
            assert ours.text == theirs.text
            words.update(ours.text.split())
        assert len(words) > 3

    @pytest.mark.slow
    def test_the_makers_own_package_agrees(self, published, tmp_path):
        pins = (
            "qwen-asr==0.0.6",
            "transformers==4.57.6",
            "huggingface_hub==0.36.0",
            "tokenizers==0.22.1",
        )
        install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path, *pins
        subprocess.run([sys.executable, *install], check=True)
        np.save(tmp_path / "clip.npy", clip := CLIPS[3])
        script, prompt = Path(__file__).with_name("qwen_maker.py"), speech_llms.QWEN_PROMPT
        arguments = tmp_path, published, tmp_path / "clip.npy", prompt.format(context="Café, 42")
        theirs = json.loads(subprocess.check_output([sys.executable, script, *arguments]))
        model = loaded(published)
        ours = model._router.recognizer
        assert [*ours.head("Café, 42"), *[151676] * 65, *ours.tail(None)] == theirs["prompt"]
        assert tokens_of(model.transcribe(clip, prompt="Café, 42", **EXACT)) == theirs["tokens"]

    @pytest.mark.parametrize("bits", [4, 8])
    def test_it_converts_and_loads_as_mlx_community_has_it(self, published, tmp_path, bits):
        expected = tokens_of(loaded(published, quantize=bits).transcribe(CLIPS[2], **EXACT))
        folder = mlx_speech.convert(published, tmp_path / "a", quantize=bits, dtype="float32")
        assert tokens_of(loaded(folder).transcribe(CLIPS[2], **EXACT)) == expected
        tensors = mx.load(str(folder / "model.safetensors"))
        community = shutil.copytree(published, tmp_path / "b")
        renamed = {name.replace("language_model.", "model."): t for name, t in tensors.items()}
        mx.save_safetensors(str(community / "model.safetensors"), renamed)
        assert tokens_of(loaded(community).transcribe(CLIPS[2], **EXACT)) == expected

    def test_the_forced_aligner_and_a_strange_tokenizer_are_named(
        self, published, theirs, tmp_path
    ):
        folder = shutil.copytree(theirs[2], tmp_path / "a")
        edit_json(folder / "config.json", architectures=["Qwen3ASRForTokenClassification"])
        with pytest.raises(ModelError, match="forced aligner"):
            loaded(folder)
        folder = shutil.copytree(theirs[2], tmp_path / "b", ignore=shutil.ignore_patterns("token*"))
        for name in ("vocab.json", "merges.txt", "tokenizer_config.json"):
            shutil.copy(published / name, folder)
        with pytest.raises(ModelError, match="tokenizer is not"):
            loaded(folder)

    def test_a_position_past_8192_turns_as_transformers_does(self, theirs):
        their_model, _, folder = theirs
        decoder = mlx_speech.load_decoder(folder, dtype="float32")._decoder
        stepper = Stepper(decoder)
        _, state = stepper.prefill([decoder.embed(mx.array([5]))])
        state.positions = mx.array([9000])
        inputs = {"input_ids": torch.tensor([[5, 9]]), "attention_mask": torch.ones(1, 2)}
        expected = their_model(**inputs, position_ids=torch.tensor([[0, 9000]])).logits[0, 1]
        assert_close(stepper.step(state, mx.array([[9]]))[0, 0], expected.numpy(), 2e-3)


class TestVoxtral:
    @pytest.fixture(scope="class")
    @staticmethod
    def theirs(tmp_path_factory):
        mistral = reference("mistral_common.tokens.tokenizers.mistral")
        model = speech_llms.small_voxtral(folder := tmp_path_factory.mktemp("voxtral"))
        return model, mistral.MistralTokenizer.from_file(folder / "tekken.json"), folder

    @pytest.fixture(scope="class")
    @staticmethod
    def model(theirs):
        return loaded(theirs[2])

    @staticmethod
    def inputs(tokenizer, clips, language=None):
        from mistral_common.protocol.transcription.request import TranscriptionRequest

        ids = []
        for clip in clips:
            soundfile.write(file := io.BytesIO(), clip, 16_000, format="WAV")
            file.seek(0)
            request = TranscriptionRequest.from_openai(
                {"model": "m", "file": file, "language": language}
            )
            ids.append(tokenizer.encode_transcription(request).tokens)
        extractor = transformers.WhisperFeatureExtractor(feature_size=128)
        features = extractor(clips, sampling_rate=16_000, return_tensors="pt")["input_features"]
        return {"input_ids": torch.tensor(ids), "input_features": features}

    @pytest.mark.parametrize(("clip", "language"), [(0, None), (3, "en"), (5, "hi")])
    def test_every_stage_equals_transformers(self, theirs, model, clip, language):
        (their_model, tokenizer, _), clip = theirs, CLIPS[clip]
        inputs = self.inputs(tokenizer, [clip], language)
        output = their_model.get_audio_features(inputs["input_features"], return_dict=True)
        heard = inputs["input_features"][0].T, output.last_hidden_state[0], output.pooler_output
        first = check_stages(model, clip, {"language": language}, inputs, heard, 24)
        logits, (tokens,) = generated(their_model, inputs)
        assert_close(first, logits, 2e-4)
        result = model.transcribe(clip, language=language, **EXACT)
        assert (tokens_of(result), result.text) == (tokens, tokenizer.decode(tokens).strip())

    def test_a_batch_equals_transformers(self, theirs, model):
        expected = generated(theirs[0], self.inputs(theirs[1], CLIPS[1::2]))[1]
        assert list(map(tokens_of, model.transcribe_many(CLIPS[1::2], **EXACT))) == expected

    def test_its_prompt_is_the_one_that_other_ports_write_out(self, model):
        ours = model._router.recognizer
        assert (ours.head(None), ours.tail("en")) == ([1, 3, 25], [4, 9909, 1058, 1262, 34])
        assert min(ours.spell("[TRANSCRIBE]</s> \udc80")) >= 1000

    def test_it_converts_quantised(self, theirs, tmp_path):
        folder = mlx_speech.convert(theirs[2], tmp_path / "a", quantize=4)
        ours = loaded(folder).transcribe(CLIPS[2], **EXACT)
        whole = loaded(theirs[2], quantize=4).transcribe(CLIPS[2], **EXACT)
        assert tokens_of(ours) == tokens_of(whole)

    @pytest.mark.full
    def test_its_decoder_exports_lifts_and_compares_and_so_do_its_other_parts(
        self, theirs, tmp_path
    ):
        pytest.importorskip("coremltools")
        folder = mlx_speech.export(theirs[2], tmp_path)
        assert mlx_speech.load_decoder(folder / "decoder.mlpackage", dtype="float32", verify=True)
        for name in ("decoder", "encoder", "projector"):
            given = {"text": "Hello there."} if name == "decoder" else {"audio": CLIPS[3]}
            package = folder / f"{name}.mlpackage"
            result = mlx_speech.compare(theirs[2], package, runtime="reference", **given)
            assert (result.part, result.findings) == (name, ())
