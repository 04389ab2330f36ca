"""`compare` on an app's whole folder: each part, and the words that each one changes."""

import json
import shutil

import numpy as np
import pytest

import mlx_speech
from mlx_speech import ModelError, OptionError
from tests.coreml import networks, ports
from tests.coreml.compiler import compiled
from tests.coreml.test_parts import CHECKPOINT, compare, with_weight
from tests.support import AUDIO8, COREML, HELLO, copy_of

pytestmark = pytest.mark.full
CLIP = mlx_speech.load_audio(HELLO)[:22_000]  # Each token is a slow step of the reference.


def by_part(result):
    return {each.part: each for each in result.parts}


def written(model, audio, **options):
    loaded = mlx_speech.load(model, dtype="float32")
    return loaded.transcribe(audio, single_pass=True, **options).text.strip()


def with_part(folder, package, tmp_path):
    """The folder, with this package in the place of its own."""
    (changed := tmp_path / "app").mkdir()
    for each in folder.iterdir():
        (changed / each.name).symlink_to(package if each.name == package.name else each)
    return changed


class TestWhisperKit:
    @pytest.fixture(scope="class")
    @staticmethod
    def model():
        return networks.whisper()

    @pytest.fixture(scope="class")
    @staticmethod
    def folder(model, tmp_path_factory):
        folder = tmp_path_factory.mktemp("whisperkit")
        networks.as_whisperkit(model.encoder, folder / "AudioEncoder.mlpackage")
        ports.as_whisperkit_decoder(model.decoder, folder / "TextDecoder.mlpackage")
        return folder

    def test_its_packages_together_write_what_mlx_does(self, folder, tmp_path):
        app = with_part(folder, tmp_path, tmp_path)
        ports.as_whisperkit_front_end(app / "MelSpectrogram.mlpackage")
        result = compare("tiny", app, CLIP)
        assert (result.findings, result.notes) == ((), ())
        assert by_part(result).keys() == {"front end", "encoder", "decoder"}
        assert result.coreml_text == result.mlx_text == written("tiny", CLIP)
        assert by_part(result)["encoder"].layers[-1].error < 0.01

    @pytest.mark.parametrize(
        ("part", "package"), [("encoder", "AudioEncoder"), ("decoder", "TextDecoder")]
    )
    def test_a_fault_is_pinned_on_its_part(self, model, folder, tmp_path, part, package):
        tensor = getattr(model, part).layers[2].fc2.weight
        damaged = with_weight(folder / f"{package}.mlpackage", tensor, lambda w: 6 * w, tmp_path)
        result = compare("tiny", with_part(folder, damaged, tmp_path), CLIP)
        assert {n: (p.passed, bool(p.changed_words)) for n, p in by_part(result).items()} == {
            name: (name != part, name == part) for name in ("encoder", "decoder")
        }
        assert all(finding.startswith(package) for finding in result.findings)
        assert "layers.2.fc2.weight (scaled by 6" in result.findings[-1]
        assert result.changed_words and "MLX stood in for the front end." in result.notes

    def test_a_wrong_front_end_is_told_from_the_model(self, tmp_path):
        result = compare("tiny", ports.as_whisperkit_front_end(tmp_path / "a.mlpackage", floor=4))
        assert (result.passed, result.part) == (False, "front end")

    def test_palettes_with_sparse_outliers_are_explained(self, model, tmp_path):
        tools, whole = networks.ct.optimize.coreml, tmp_path / "a.mlpackage"
        ports.as_whisperkit_decoder(model.decoder, whole, split_outliers=True)
        steps = tools.OpThresholdPrunerConfig(1e-9, 0.9), tools.OpPalettizerConfig("uniform", 6)
        for index, step in enumerate(steps):
            whole = networks.compressed(whole, tmp_path / f"{index}.mlpackage", step)
        result = compare("tiny", whole, mlx_speech.load_audio(HELLO)[:16_000])
        assert (result.findings, result.notes) == ((), ())
        assert result.compression == "6-bit palettes, sparse outliers"
        assert result.unrounded_error < 0.002 < result.error

    def test_it_needs_audio(self, folder):
        for path in (folder, folder / "TextDecoder.mlpackage"):
            with pytest.raises(OptionError, match="needs audio"):
                compare("tiny", path, None)


class TestFluidAudio:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(small_parakeet, tmp_path_factory):
        folder, model = tmp_path_factory.mktemp("fluidaudio"), small_parakeet[0]
        networks.as_fluidaudio(model.encoder, folder / "Encoder.mlpackage", 501)
        ports.as_fluidaudio_predictor(model, folder / "Decoder.mlpackage")
        ports.as_fluidaudio_joint(model, folder / "JointDecision.mlpackage", ports.decisions)
        return folder

    def test_its_packages_pass_in_either_format(self, small_parakeet, folder, tmp_path, cli):
        for package in folder.iterdir():
            compiled(package, tmp_path)
        for app in (folder, tmp_path):
            result = compare(small_parakeet[1], app)
            assert result.findings == ()
            assert result.notes[-1] == "MLX stood in for the front end."
            assert by_part(result).keys() == {"encoder", "predictor", "joint"}
            assert by_part(result)["predictor"].notes == by_part(result)["joint"].notes == ()
            assert result.mlx_text == written(small_parakeet[1], HELLO)
        page, arguments = tmp_path / "a.html", ("--audio", HELLO, "--runtime", "reference")
        output = cli("compare", small_parakeet[1], folder, *arguments, "--json", "--report", page)[
            1
        ]
        assert [each["passed"] for each in json.loads(output)["parts"]] == [True] * 3
        assert "The joint:" in page.read_text(encoding="utf-8")

    @pytest.mark.parametrize(
        ("package", "name", "named"),
        [
            ("Decoder", "decoder.embedding.weight", "embedding.weight"),
            ("JointDecision", "encoder_projector.weight", "encoder_projector.weight"),
        ],
    )
    def test_a_fault_is_pinned_on_its_part(
        self, small_parakeet, folder, tmp_path, package, name, named
    ):
        tensor = small_parakeet[0].state_dict()[name]
        damaged = with_weight(folder / f"{package}.mlpackage", tensor, lambda w: 1.5 * w, tmp_path)
        result = compare(small_parakeet[1], with_part(folder, damaged, tmp_path))
        assert all(finding.startswith(package) for finding in result.findings)
        assert f"{named} (scaled by 1.5" in result.findings[-1]

    @pytest.mark.parametrize(
        ("decide", "finding"),
        [
            (lambda *logits: networks.torch.cat(logits, -1), None),
            (lambda tokens, durations: (durations, tokens.log_softmax(-1)), None),
            (lambda tokens, durations: ports.decisions(tokens, -durations), "is not the best of"),
        ],
        ids=["logits", "two outputs", "a wrong decision"],
    )
    def test_a_joint_alone(self, small_parakeet, tmp_path, decide, finding):
        package = ports.as_fluidaudio_joint(small_parakeet[0], tmp_path / "a.mlpackage", decide)
        result = compare(small_parakeet[1], package)
        assert finding in result.findings[0] if finding else result.passed

    def test_what_is_no_part_is_never_passed_over_in_silence(
        self, small_parakeet, folder, tmp_path
    ):
        other = shutil.copytree(COREML / "decoder.mlpackage", tmp_path / "Encoder.mlpackage")
        result = compare(small_parakeet[1], app := with_part(folder, other, tmp_path))
        assert result.findings == (
            "Encoder.mlpackage fits no part of the model, and was not compared.",
        )
        (app / "Broken.mlmodelc").mkdir()
        assert "Broken.mlmodelc has no model.mil" in compare(small_parakeet[1], app).findings[0]
        with pytest.raises(ModelError, match=r"Nothing in .* is a part of"):
            compare(small_parakeet[1], COREML)


class TestAudio8:
    CLIP = AUDIO8 / "short.wav"

    @pytest.fixture(scope="class")
    @staticmethod
    def bundle(tmp_path_factory):
        folder = mlx_speech.convert(CHECKPOINT, tmp_path_factory.mktemp("audio8") / "A.bundle")
        return mlx_speech.export(CHECKPOINT, folder)

    def test_an_exported_bundle_writes_what_mlx_does(self, bundle):
        result = compare(CHECKPOINT, bundle, self.CLIP)
        assert by_part(result).keys() == {"tower", "projector", "decoder", "tables"}
        assert result.findings == ()
        assert result.coreml_text == result.mlx_text == written(CHECKPOINT, self.CLIP)
        assert written(bundle, self.CLIP) == result.mlx_text

    @pytest.mark.parametrize(
        ("part", "name"),
        [
            ("tower", "audio_encoder.layers.1.fc2.weight"),
            ("projector", "audio_projector.1.weight"),
            ("decoder", "language_model.model.layers.1.mlp.down_proj.weight"),
        ],
    )
    def test_a_fault_is_pinned_on_its_part(self, bundle, tmp_path, part, name):
        tensor = networks.audio8_tensors()[name]
        damaged = with_weight(bundle / f"{part}.mlpackage", tensor, lambda w: 3 * w, tmp_path)
        result = compare(CHECKPOINT, with_part(bundle, damaged, tmp_path), self.CLIP)
        assert [n for n, each in by_part(result).items() if not each.passed] == [part]
        assert [n for n, each in by_part(result).items() if each.changed_words] == [part]
        assert name.removeprefix("language_model.model.") in result.findings[-1]

    def test_its_decoder_takes_an_embedding_or_seven_inputs(self, bundle):
        package = bundle / "decoder.mlpackage"
        (*_, last) = networks.ct.utils.load_spec(str(package)).description.input
        assert (last.name, last.type.isOptional) == ("input_embedding", True)
        for model in (CHECKPOINT, package):
            step = mlx_speech.load_decoder(model, dtype="float32")
            row = np.array(step._decoder.embed_tokens.weight[7])
            seven = dict(list(step.make_inputs(0, 7).items())[:7])
            both = seven, step.make_inputs(0, embedding=row, dtype=np.float32)
            by_token, by_row = (step.predict(x, step.make_state())["logits"] for x in both)
            assert np.abs(by_token - by_row).max() < 1e-4

    @pytest.mark.parametrize("audio", [None, CLIP])
    def test_tables_are_checked_without_a_tower(self, tmp_path, audio):
        bundle = copy_of(AUDIO8 / "bundle", tmp_path)
        assert compare(bundle, None, audio, checkpoint=CHECKPOINT).passed
        table = np.memmap(bundle / "token_embedding_fp16.bin", "<f2", "r+").reshape(-1, 128)
        table[:] = np.roll(table, 1, axis=0)
        table.flush()
        result = compare(bundle, None, audio, checkpoint=CHECKPOINT)
        assert "token_embedding differs" in result.findings[0] and "Diverged" in result.to_text()
        assert audio is None or result.changed_words
