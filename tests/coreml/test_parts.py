"""`compare` with audio: packages that strangers made, and those converted here from PyTorch."""

import copy
import json
import re
import runpy
import shutil
import sys
import types

import numpy as np
import pytest

import mlx_speech
from mlx_speech import AudioError, ModelError, OptionError
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.coreml import runtime
from mlx_speech.coreml.mil.compression import value_of
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.package import Package
from tests.coreml import networks
from tests.coreml.compiler import compiled
from tests.support import AUDIO8, COREML, HELLO, HELLO_TEXT, STORY, assert_close, copy_of, plain
from tools import campplus

ct, torch = networks.ct, networks.torch
SPOKEN = mlx_speech.load_audio(STORY)
INT8 = ct.optimize.coreml.OpLinearQuantizerConfig()
CHECKPOINT = AUDIO8 / "checkpoint"


def compare(model, package=None, audio=HELLO, **options):
    return mlx_speech.compare(model, package, audio=audio, runtime="reference", **options)


def evaluated(package, **inputs):
    (output,) = Graph(Package(package).functions()[0], package.name).predict(inputs).values()
    return output


def with_weight(package, tensor, change, folder):
    """A copy in whose weight file `tensor` is changed, with no name to tell of it."""
    copied = copy_of(package, folder)
    (file,) = copied.rglob("weight.bin")
    old, data = tensor.detach().numpy().astype(np.float16), file.read_bytes()
    assert data.count(old.tobytes()) == 1
    file.write_bytes(data.replace(old.tobytes(), change(old).astype(np.float16).tobytes()))
    return copied


class TestRealPackages:
    @pytest.fixture(scope="class")
    @staticmethod
    def segmentation():
        return campplus.extracted("pyannote_segmentation.mlmodelc")

    @pytest.fixture(scope="class")
    @staticmethod
    def embedder():
        return campplus.extracted("camplusplus_batch16.mlpackage")

    def test_the_segmentation_model_agrees_with_its_onnx_source_and_passes(self, segmentation):
        onnx = pytest.importorskip("onnxruntime")
        session = onnx.InferenceSession(Checkpoint("pyannote").require("onnx/model.onnx"))
        window = SPOKEN[None, None, :160_000]
        (expected,) = session.run(None, {"input_values": window})
        assert_close(np.exp(evaluated(segmentation, audio=window)), np.exp(expected), 0.02)
        result = compare("pyannote", segmentation, STORY)
        assert (result.findings, result.part, result.seconds) == ((), "segmentation", 10)
        assert len(result.frame_errors) == 589
        assert max(layer.error for layer in result.layers) < 0.03

    def test_a_fault_that_fades_and_comes_back_is_named_where_it_starts(
        self, segmentation, tmp_path
    ):
        program = copy_of(segmentation, tmp_path) / "model.mil"
        program.write_text(re.sub(r"leaky_relu\(alpha = \w+, ", "relu(", program.read_text()))
        assert compare("pyannote", program.parent).first_divergent_layer == "sincnet.norm1d.2"

    @pytest.mark.skipif(sys.platform != "darwin", reason="Apple's Core ML runtime needs macOS")
    def test_apples_runtime_agrees_on_the_segmentation_model(self, segmentation):
        assert mlx_speech.compare("pyannote", segmentation, audio=STORY).findings == ()

    def test_half_precision_is_refused_for_a_model_that_has_none(self, segmentation):
        with pytest.raises(OptionError, match="always runs in float32"):
            compare("pyannote", segmentation, dtype="float16")

    @pytest.mark.parametrize("level", [0, 0.25])
    def test_a_window_of_digital_silence_is_refused(self, segmentation, level):
        with pytest.raises(AudioError, match=r"first 10 s .* are digital silence"):
            compare("pyannote", segmentation, np.pad(SPOKEN, (160_000, 0), constant_values=level))

    def test_a_damaged_lstm_is_named(self, segmentation, tmp_path):
        operations = Package(segmentation).functions()[0].operations
        lstm = [each for each in operations if each.kind == "lstm"][2]
        old, folder = value_of(lstm["weight_hh_back"]), copy_of(segmentation, tmp_path)
        file = folder / "weights/weight.bin"
        file.write_bytes(file.read_bytes().replace(old.tobytes(), old[::-1].tobytes()))
        result = compare("pyannote", folder, STORY)
        assert result.first_divergent_layer == "lstm.2"
        assert result.differing_weights == ("lstm.2.state_weight_back",)

    def test_campplus_agrees_with_its_pytorch_source(self, embedder):
        source = runpy.run_path(campplus.extracted("camplusplus.py"))["CAMPPlus"](
            embedding_size=192
        )
        source.load_state_dict(torch.load(campplus.weights(), weights_only=True))
        features = torch.randn(16, 150, 80, generator=torch.manual_seed(0)).cumsum(1) / 5
        with torch.no_grad():
            expected = source.eval()(features).numpy()
        found = evaluated(embedder, input_features=features.numpy())
        assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)

    def test_campplus_parts_from_its_makers_network_at_the_last_relu(self, embedder, cli):
        arguments = campplus.weights(), embedder, "--audio", STORY, "--runtime", "reference"
        status, output, _ = cli("compare", *arguments, "--json")
        result = json.loads(output)
        assert (status, result["differing_weights"], len(result["frame_errors"])) == (1, [], 16)
        assert (
            "last layer, dense, and parts in what it then applies: var_3279_cast_fp16 (relu)."
            in result["findings"][-1]
        )


@pytest.mark.full
class TestWhisper:
    @pytest.fixture(scope="class")
    @staticmethod
    def encoder():
        return networks.whisper().encoder

    @pytest.fixture(scope="class")
    @staticmethod
    def package(encoder, tmp_path_factory):
        return networks.as_whisper_cpp(encoder, tmp_path_factory.mktemp("tiny") / "a.mlpackage")

    @staticmethod
    def palettised(package):
        config = ct.optimize.coreml.OpPalettizerConfig(mode="uniform", nbits=6)
        return compiled(networks.compressed(package, package.with_stem("six"), config))

    def test_float16_passes_and_changes_no_word(self, package, cli, tmp_path):
        arguments = "tiny", compiled(package, tmp_path), "--audio", HELLO, "--runtime", "reference"
        status, output, _ = cli("compare", *arguments, "--report", tmp_path / "report.html")
        assert (status, "The transcript is unchanged." in output) == (0, True)
        assert HELLO_TEXT in plain((tmp_path / "report.html").read_text(encoding="utf-8"))

    def test_the_neural_engines_layout_passes(self, encoder, tmp_path):
        result = compare(
            "tiny", compiled(networks.as_whisperkit(encoder, tmp_path / "a.mlpackage"))
        )
        assert (result.findings, result.changed_words) == ((), ())
        assert max(layer.error for layer in result.layers) < 0.01
        assert result.notes == ()  # Every weight was found.

    def test_six_bit_palettes_pass_and_show_the_words_that_change(self, package, tmp_path):
        result = compare("tiny", self.palettised(copy_of(package, tmp_path)))
        assert (result.findings, plain(result.mlx_text)) == ((), HELLO_TEXT)
        assert result.unrounded_error < 0.001 < 0.1 < result.error
        assert result.changed_words
        for ours, theirs in result.changed_words:
            assert ours in result.mlx_text and theirs in result.coreml_text
            assert f"{ours!r} -> {theirs!r}" in result.to_text()

    def test_damage_shows_through_six_bit_palettes(self, encoder, package, tmp_path):
        damaged = with_weight(package, encoder.layers[2].fc2.weight, lambda w: 1.2 * w, tmp_path)
        result = compare("tiny", self.palettised(damaged))
        assert result.first_divergent_layer == "layers.2"
        assert "layers.2.fc2.weight (scaled by 1.2)" in result.findings[-1]

    def test_a_wrongly_scaled_mel_is_named(self, encoder, tmp_path):
        package = networks.as_whisper_cpp(encoder, tmp_path / "a.mlpackage", lambda x: 4 * x - 4)
        result = compare("tiny", package)
        assert result.first_divergent_layer == "conv1"
        assert "The input logmel_data is scaled by 4 and shifted by -4 " in result.findings[3]

    @pytest.mark.parametrize(
        ("model", "cause"),
        [
            (CHECKPOINT, "takes 128 bands and returns vectors of 192"),
            ("pyannote", r"takes logmel_data \[1x80x3000\] and returns \w+ \[1x1500x384\]"),
            ("base", "80 bands of 3000 frames and returns vectors of 512"),
            (COREML.parent / "format-1/whisper", "is quantised for MLX"),
        ],
    )
    def test_another_model_or_size_gets_one_line(self, package, model, cause):
        with pytest.raises(ModelError, match=f"^.*({cause}).*$"):
            compare(model, package)


def in_noise(weight):
    return weight + 0.05 * weight.std() * np.random.default_rng(0).standard_normal(weight.shape)


@pytest.mark.full
class TestParakeet:
    @pytest.fixture(scope="class")
    @staticmethod
    def package(small_parakeet, tmp_path_factory):
        path = tmp_path_factory.mktemp("parakeet") / "Encoder.mlpackage"
        return compiled(networks.as_fluidaudio(small_parakeet[0].encoder, path, 501))

    @pytest.mark.parametrize("samples", [100, 30_001, 80_160, 200_000])
    def test_a_clip_of_any_length_passes(self, small_parakeet, package, samples):
        result = compare(small_parakeet[1], package, SPOKEN[:samples])
        assert result.findings == ()
        assert len(result.frame_errors) == -(-np.clip(samples, 16_000, 80_160) // 160 // 8)

    @pytest.mark.parametrize(
        ("name", "change", "how"),
        [
            ("layers.1.self_attn.v_proj.weight", lambda w: w[::-1], "nothing is like it"),
            ("layers.1.self_attn.o_proj.weight", lambda w: 0 * w, "nothing is like it"),
            ("layers.0.feed_forward1.linear1.weight", lambda w: 2 * w, "scaled by 2"),
            (
                "layers.0.feed_forward2.linear1.weight",
                lambda w: w * np.arange(128)[:, None].clip(0, 1),
                "by",
            ),
            ("layers.1.norm_conv.bias", lambda w: -w, "nothing is like it"),
            ("layers.0.self_attn.k_proj.weight", in_noise, "by 5"),
        ],
    )
    def test_a_damaged_weight_is_named(self, small_parakeet, package, tmp_path, name, change, how):
        tensor = small_parakeet[0].encoder.state_dict()[name]
        result = compare(small_parakeet[1], with_weight(package, tensor, change, tmp_path))
        assert (result.passed, result.differing_weights) == (False, (name,))
        assert f"{name} ({how}" in result.findings[-1]
        assert result.first_divergent_layer in (name[:8], None if result.error < 0.01 else "")

    @pytest.mark.parametrize("compress", [False, True])
    def test_a_wrong_activation_is_located(self, small_parakeet, package, tmp_path, compress):
        source = package.with_suffix(".mlpackage")
        if compress:
            source = networks.compressed(source, tmp_path / "a.mlpackage", INT8)
        program = compiled(source, tmp_path) / "model.mil"
        program.write_text("= relu(".join(program.read_text().rsplit("= silu(", 1)))
        result = compare(small_parakeet[1], program.parent)
        assert (result.first_divergent_layer, result.differing_weights) == ("layers.1", ())

    @pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
    def test_mlx_in_half_precision_passes(self, small_parakeet, package, dtype):
        result = compare(small_parakeet[1], package, dtype=dtype)
        assert (result.findings, "half precision" in result.notes[0]) == ((), True)

    def test_overflow_is_located(self, small_parakeet, package, tmp_path):
        tensor = small_parakeet[0].encoder.layers[1].feed_forward1.linear1.weight
        result = compare(
            small_parakeet[1], with_weight(package, tensor, lambda w: 6e4 * w, tmp_path)
        )
        assert result.first_overflow.endswith("(linear)")
        assert (result.first_divergent_layer, result.to_dict()["error"]) == ("layers.1", None)
        assert "not finite" in result.to_html()

    @pytest.mark.parametrize(
        ("forward", "finding"),
        [
            (lambda m, x: m.encoder_projector(m.encoder(x)[0]), None),
            (lambda m, x: (h := m.encoder(x)[0], h.mean(1)), None),
            (lambda m, x: m.encoder(1.2 * x)[0], "The input mel is scaled by 1.2 before"),
            (lambda m, x: m.encoder(x)[0] * (torch.arange(75) != 9)[:, None], "then applies: "),
            (lambda m, x: m.encoder(x)[0].repeat(1, 2, 1), "It returns 150 frames, where"),
            (lambda m, x: (m.encoder(x)[0], x.max() * 0 + 70), "is 70, where MLX has 75 frames"),
        ],
        ids=["projector", "pooled too", "scaled mel", "a frame lost", "more frames", "length"],
    )
    def test_what_surrounds_the_encoder_is_judged(self, small_parakeet, tmp_path, forward, finding):
        model, folder = small_parakeet
        mel = torch.zeros(1, 600, 80)
        result = compare(
            folder, networks.converted(model, forward, tmp_path / "a.mlpackage", mel=mel)
        )
        assert finding in result.findings[-1] if finding else result.passed

    @pytest.mark.parametrize(
        ("change", "config"),
        [
            (lambda w: w.clip(-0.15, 0.15), ct.optimize.coreml.OpPalettizerConfig("uniform", 6)),
            (
                lambda w: w * (np.arange(128) > 40)[:, None],
                ct.optimize.coreml.OpThresholdPrunerConfig(1e-9, 0.2),
            ),
        ],
        ids=["clipped", "rows zeroed"],
    )
    def test_damage_is_not_undone_with_compression(
        self, small_parakeet, package, tmp_path, change, config
    ):
        name = "layers.1.feed_forward1.linear1.weight"
        tensor = small_parakeet[0].encoder.state_dict()[name]
        damaged = with_weight(package.with_suffix(".mlpackage"), tensor, change, tmp_path)
        result = compare(
            small_parakeet[1], networks.compressed(damaged, tmp_path / "a.mlpackage", config)
        )
        assert (result.first_divergent_layer, result.differing_weights) == ("layers.1", (name,))

    def test_a_report_never_replaces_a_models_file(self, small_parakeet, package, cli):
        for file in (package / "model.mil", small_parakeet[1] / "config.json"):
            status, _, message = cli(
                "compare", small_parakeet[1], package, "--audio", HELLO, "--report", file
            )
            assert (status, "is an input" in message) == (2, True)

    def test_a_fine_tuned_copy_is_called_one(self, small_parakeet, tmp_path):
        tuned = copy.deepcopy(small_parakeet[0].encoder).requires_grad_(False)
        for tensor in tuned.parameters():
            tensor += torch.tensor(in_noise(tensor.numpy()) - tensor.numpy())
        package = networks.as_fluidaudio(tuned, tmp_path / "a.mlpackage", 200)
        assert "as a fine-tuned copy's do" in compare(small_parakeet[1], package).findings[-1]

    def test_other_weights_of_the_same_size_get_one_line(self, small_parakeet, tmp_path):
        other = copy.deepcopy(small_parakeet[0].encoder)
        for tensor in other.parameters():
            torch.nn.init.normal_(tensor, 0, 0.1)
        with pytest.raises(ModelError, match=r"its sizes fit, but it has \d+% of the encoder's"):
            compare(small_parakeet[1], networks.as_fluidaudio(other, tmp_path / "a.mlpackage", 200))

    @pytest.mark.parametrize("masked", [False, True])
    def test_transformers_own_signature_passes_at_flexible_lengths(
        self, small_parakeet, tmp_path, masked
    ):
        frames = ct.RangeDim(100, 400)
        examples = {"features": torch.zeros(1, 300, 80), "mask": torch.ones(1, 300).int()}
        package = networks.converted(
            small_parakeet[0].encoder,
            lambda encoder, *inputs: encoder(*inputs)[0],
            tmp_path / "a.mlpackage",
            {"features": (1, frames, 80), "mask": (1, frames)},
            **dict(list(examples.items())[: 1 + masked]),
        )
        for samples, frames in ((32_000, 25), (99_000, 50)):
            result = compare(
                small_parakeet[1], compiled(package, tmp_path / str(samples)), SPOKEN[:samples]
            )
            assert (result.findings, len(result.frame_errors)) == ((), frames)

    def test_an_encoder_behind_its_front_end_passes(self, small_parakeet, tmp_path):
        from transformers.audio_utils import mel_filter_bank

        bank = torch.tensor(mel_filter_bank(257, 80, 0, 8000, 16000, "slaney", "slaney")).float()
        window = torch.nn.functional.pad(torch.hann_window(400, periodic=False), (56, 56))
        waves = torch.fft.rfft(torch.eye(512)).T * window

        def forward(encoder, x):
            x = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)[:, None]
            # Scaled up, or the power of quiet frames would vanish in float16.
            parts = (
                torch.conv1d(16 * x, w[:, None], None, 160, 256) for w in (waves.real, waves.imag)
            )
            levels = (sum(p * p for p in parts)[..., :-1].transpose(1, 2) @ bank + 2**-16).log()
            centred = levels - levels.mean(1, keepdim=True)
            return encoder(centred / (centred * centred * (200 / 199)).mean(1, True).sqrt())[0]

        encoder, path = small_parakeet[0].encoder, tmp_path / "a.mlpackage"
        package = networks.converted(encoder, forward, path, audio_signal=torch.zeros(1, 32_000))
        noisy = SPOKEN[:32_000] / 4 + np.random.default_rng(0).normal(0, 0.003, 32_000)
        result = compare(small_parakeet[1], package, noisy)
        assert (result.findings, result.part) == ((), "front end and encoder")

    def test_apples_runtime_gives_the_output_and_the_reference_the_inside(
        self, small_parakeet, package, monkeypatch
    ):
        graph = Graph(Package(package).functions()[0], "")

        class StandIn:
            def __init__(self, path, compute_units):
                pass

            def predict(self, data, state):
                return {k: v * 1.2 if v.ndim > 1 else v for k, v in graph.predict(data).items()}

        monkeypatch.setattr(ct.models, "CompiledMLModel", StandIn)
        monkeypatch.setattr(runtime, "sys", types.SimpleNamespace(platform="darwin"))
        result = mlx_speech.compare(small_parakeet[1], package, audio=HELLO)
        assert result.error == pytest.approx(0.2, abs=0.005)
        assert "so rounding is the cause" in result.findings[1]
        assert f"Core ML {result.coreml_ms:.1f} ms" in result.to_text()

    def test_a_tolerance_is_obeyed_and_what_does_not_apply_is_refused(
        self, small_parakeet, package
    ):
        model = small_parakeet[1]
        assert not compare(model, package, tolerance=1e-5).passed
        for option in ({"text": "Hi"}, {"steps": 2}, {"seed": 1}, {"rope_theta": 100}):
            with pytest.raises(OptionError, match="is for a decoder"):
                compare(model, package, **option)
        with pytest.raises(OptionError, match="needs audio"):
            compare(model, package, None)
        with pytest.raises(OptionError, match="hears no audio"):
            compare(COREML / "llama", COREML / "decoder.mlpackage")
        with pytest.raises(OptionError, match="Give the Core ML model"):
            compare(model)


@pytest.mark.full
class TestAudio8:
    @pytest.fixture(scope="class")
    @staticmethod
    def bundle(tmp_path_factory):
        folder, tensors = tmp_path_factory.mktemp("audio8"), networks.audio8_tensors()
        towers = {
            f"tower_{seconds}s": networks.as_audio8_tower(
                tensors, folder / f"{seconds}.mlpackage", 100 * seconds
            )
            for seconds in (5, 10)
        }
        bundle = shutil.copytree(AUDIO8 / "bundle", folder / "ASRModels.bundle")
        compiled(networks.with_functions(folder / "tower.mlpackage", **towers), bundle)
        return bundle

    @pytest.mark.parametrize(
        ("seconds", "function", "rows"),
        [
            (0.3, "tower_5s", 13),
            (4.2, "tower_5s", 55),
            (9.5, "tower_10s", 124),
            (20, "tower_10s", 130),
        ],
    )
    def test_the_function_that_holds_the_clip_passes(self, bundle, seconds, function, rows):
        result = compare(CHECKPOINT, bundle, SPOKEN[: int(16_000 * seconds)])
        assert (result.findings, result.function, len(result.frame_errors)) == ((), function, rows)
        assert max(layer.error for layer in result.layers) < 0.01

    def test_the_bundle_may_stand_alone_and_a_function_be_chosen(self, bundle, cli):
        arguments = bundle, "--checkpoint", CHECKPOINT, "--audio", HELLO, "--runtime", "reference"
        status, output, _ = cli("compare", *arguments, "--function", "tower_10s")
        assert (status, "The function tower_10s was compared" in output) == (0, True)

    @pytest.mark.parametrize(
        ("file", "dtype", "place", "named"),
        [
            (
                "token_embedding_fp16",
                "<f2",
                slice(7 * 128, 8 * 128),
                "1 of 448 rows, first in row 7",
            ),
            ("projector_lin_w", "<f4", slice(None), "projector_lin_w differs"),
            ("projector_norm_b", "<f4", slice(9), "projector_norm_b differs"),
        ],
    )
    def test_a_damaged_table_is_named(self, bundle, tmp_path, file, dtype, place, named):
        copied = copy_of(bundle, tmp_path)
        table = np.memmap(copied / f"{file}.bin", dtype, "r+")
        table[place] *= -1
        table.flush()
        for model, options in ((CHECKPOINT, {}), (copied, {"checkpoint": CHECKPOINT})):
            result = compare(model, copied, **options)
            assert len(result.findings) == 1
            assert named in result.findings[0]
        assert result.changed_words or file != "projector_lin_w"
