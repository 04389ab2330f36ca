import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech.core.hotwords import parse_hotwords
from tests.page.driving import segment, transcript


def corrected(path, text, *corrections):
    data = transcript(segment(None, 0, text)).to_dict()
    data["segments"][0]["corrections"] = corrections
    path.write_text(json.dumps(data))
    return path


def test_only_vocabulary_is_learned_and_the_files_lines_stay(tmp_path, cli):
    talk = corrected(
        tmp_path / "a.json",
        "Their work at NAVSEA's yard was for Ada Okonedo, with a hydrophone.",
        *[("There", "Their"), ("NavC's", "NAVSEA's"), ("four", "for")],
        *[("Okanado,", "Okonedo,"), ("hydro phone.", "hydrophone.")],
    )
    (words := tmp_path / "words.txt").write_text("# Mine\nHydrophone:3")
    status, added, said = cli("learn", talk, "-o", words)
    assert (status, added) == (0, "NAVSEA\nAda Okonedo\nOkonedo\n") and "Added 3" in said
    assert words.read_text() == "# Mine\nHydrophone:3\n" + added
    assert mlx_speech.learn(talk, words) == []


def test_a_change_made_in_a_text_editor_counts(tmp_path):
    data = transcript(segment(None, 0, "We met at NavC there.")).to_dict()
    data["segments"][0]["text"] = " We met at NAVSEA here."
    (talk := tmp_path / "a.json").write_text(json.dumps(data))
    assert mlx_speech.learn(talk, tmp_path / "words.txt") == ["NAVSEA"]


def test_a_document_gives_its_rare_terms(tmp_path):
    (notes := tmp_path / "a.md").write_text(
        "# Plans\n\nWe run **Kubernetes** and kubectl, see [this](https://qzxv.example/wibbly).\n"
    )
    assert mlx_speech.learn([notes], tmp_path / "words.txt") == ["Kubernetes", "kubectl"]


def test_without_a_file_it_takes_the_configurations(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (notes := tmp_path / "a.txt").write_text("This is the plan of Okonedo.")
    assert "Give -o" in cli("learn", notes)[2]
    (folder := tmp_path / "mlx-speech").mkdir()
    (folder / "config.toml").write_text('hotwords = "names.txt"')
    assert cli("learn", notes)[0] == 0 and (folder / "names.txt").read_text() == "Okonedo\n"
    with pytest.raises(mlx_speech.OptionError, match="is an input"):
        mlx_speech.learn(notes, notes)


@given(st.text("Zqx :3#,.'-\n\t=é東", min_size=1, max_size=40))
def test_what_is_learned_is_read_back(tmp_path, text):
    (notes := tmp_path / "a.txt").write_text("The " + text)
    (words := tmp_path / "words.txt").write_text("")
    added = mlx_speech.learn(notes, words)
    assert parse_hotwords(words) == tuple((phrase, None) for phrase in added)
