import http.server
import json
import os
import threading

import mlx.core as mx
import pytest

import mlx_speech
from mlx_speech import ModelError
from tests.support import AUDIO8, COREML, HELLO, assert_close, command, copy_of, edit_json


def first_logits(folder):
    step = mlx_speech.load_decoder(folder, dtype="float32")
    return step.predict(step.make_inputs(0, 5), step.make_state())["logits"]


def test_shards_load_like_one_file(tmp_path):
    folder = copy_of(COREML / "llama", tmp_path)
    tensors = list(mx.load(str(COREML / "llama/model.safetensors")).items())
    (folder / "model.safetensors").unlink()
    shards = {f"part-{i}.safetensors": dict(tensors[i::2]) for i in range(2)}
    for name, shard in shards.items():
        mx.save_safetensors(str(folder / name), shard)
    places = {key: name for name, shard in shards.items() for key in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_close(first_logits(folder), first_logits(COREML / "llama"), 0)
    (folder / "part-1.safetensors").unlink()
    with pytest.raises(ModelError, match="part-1"):
        first_logits(folder)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: os.truncate(f / "model.safetensors", 100_000), "incomplete"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "incomplete"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda f: (f / "config.json").write_text("{"), "config.json"),
        (lambda f: (f / "tokenizer.json").write_text("[]"), "tokenizer.json"),
        (lambda f: edit_json(f / "config.json", model_type="bert"), "'bert'"),
        (lambda f: edit_json(f / "config.json", intermediate_size=8), "shape"),
        (lambda f: edit_json(f / "config.json", num_hidden_layers=9), "no tensor"),
        (lambda f: edit_json(f / "config.json", mlx_speech={"format_version": 2}), "Upgrade"),
    ],
)
def test_a_damaged_model_names_its_fault(tmp_path, damage, cause):
    damage(folder := copy_of(AUDIO8 / "checkpoint", tmp_path))
    with pytest.raises(ModelError, match=cause):
        mlx_speech.load(folder)


def test_an_unknown_name_lists_aliases():
    with pytest.raises(ModelError, match="turbo"):
        mlx_speech.load("trubo")


def test_being_offline_is_one_line(tmp_path):
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = command("transcribe", HELLO, "--model", "tiny", env=environment, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "offline" in line


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the small Audio8 under any name, except that Plapre is gated."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        file = AUDIO8 / "checkpoint" / self.path.rpartition("/")[2]
        data = file.read_bytes() if file.is_file() else b""
        status, code = (200, "") if data else (404, "EntryNotFound")
        status, code = (401, "GatedRepo") if "plapre" in self.path else (status, code)
        self.send_response(status)
        headers = {"X-Repo-Commit": "a" * 40, "ETag": f'"{len(data)}"', "X-Error-Code": code}
        for header in (headers | {"Content-Length": len(data)}).items():
            self.send_header(*header)
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        home = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_TOKEN": ""}
        yield server.asked, os.environ | home | {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0"}
        server.shutdown()


def test_a_gated_model_says_how_to_get_in(hub, tmp_path):
    result = command("speak", "Hej.", "-o", tmp_path / "hej.wav", env=hub[1], text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Accept its terms" in line
    assert "hf auth login" in line


def test_a_bundle_fetches_its_checkpoint_once_and_shows_the_licence(hub):
    asked, environment = hub
    arguments = "transcribe", AUDIO8 / "short.wav", "-m", AUDIO8 / "bundle", "--max-tokens", 4
    arguments += ("--vad", "spectral")
    first = command(*arguments, env=environment, text=True)
    assert first.returncode == 0
    assert "CC BY-NC" in first.stderr
    asked.clear()
    second = command(*arguments, env=environment, text=True)
    assert (second.stdout, second.stderr, asked) == (first.stdout, "", [])
