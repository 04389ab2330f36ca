"""Known speakers: the folder, the naming, `enroll`, live labels and the server."""

import base64
import json

import numpy as np
import openai
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import OptionError, Segment, Transcript, load_audio
from mlx_speech.core import people
from mlx_speech.models.campplus.embedder import CamPlusPlusEmbedder
from mlx_speech.pipeline.speakers.clustering import Pieces
from mlx_speech.pipeline.speakers.known import Gallery
from tests.server.test_server import serving
from tests.support import SPEECH, count_calls, needs_speech
from tools import campplus, known

RANDOM = np.random.default_rng(0)
VOICES = RANDOM.normal(size=(5, 192))
ANY = range(1, 101)


def pieces(script, scale=1, offset=0):
    """Of 2 s each. A track follows a voice."""
    first, noise = 100 * np.arange(len(script)), np.random.default_rng(sum(script)).normal
    vectors = scale * (VOICES[script] + noise(0, 0.7, (len(script), 192))) + offset
    return Pieces(first, first + 100, np.array(script), vectors)


def naming(script, labels, at_once=frozenset(), bounds=ANY, **change):
    gallery = Gallery({name: [pieces([n] * 6, **change)] for n, name in enumerate("ABC")})
    labels, names = gallery.named(pieces(script, **change), np.array(labels), at_once, bounds)
    return "".join(names.get(label, "?")[0] for label in labels), names


@pytest.mark.parametrize("change", [{"scale": 0.01}, {"offset": 40 * VOICES[4]}])
def test_no_scale_or_offset_of_the_vectors_changes_a_name_or_a_score(change):
    script = [0, 0, 0, 3, 3, 3, 1, 1]
    assert naming(script, script, **change) == naming(script, script)
    assert naming(script, script)[0] == "AAA???BB"


def test_known_voices_rejoin_a_split_person_and_find_one_who_says_little():
    assert naming([0, 0, 0, 0, 3, 3, 3, 2], [0, 0, 1, 1, 2, 2, 2, 2])[0] == "AAAA???C"
    assert naming([0] * 8 + [3], [0] * 9)[0] == "A" * 8 + "?"


def test_two_who_speak_at_once_never_share_a_name_and_a_given_number_holds():
    script, labels = [0] * 6, [0, 0, 0, 0, 1, 1]
    assert naming(script, labels, {(0, 1), (1, 0)})[0] == "AAAA??"
    assert naming(script, labels, bounds=range(2, 3))[0] == "AAAA??"


def test_two_names_with_one_voice_give_neither():
    gallery = Gallery({"A": [pieces([0] * 6)], "B": [pieces([1] * 6)], "C": [pieces([0] * 7)]})
    assert list(gallery.doubles()) == [("A", "C")]
    assert gallery.named(pieces([0] * 4), np.zeros(4, int), set(), ANY)[1] == {}


@given(st.text("./\\%2Fa :", min_size=1, max_size=8).map(people.checked_name).filter(bool))
def test_any_name_stays_in_the_folder_and_comes_back(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("people")
    (own := folder / people.folder_name(name)).mkdir()
    for file in ("a.FLAC", ".hidden.wav", "notes.txt"):
        (own / file).touch()
    assert list(people.recordings(folder)) == [(name, own / "a.FLAC")]


@pytest.mark.parametrize("given", ["missing/", {"SPEAKER_00": b"x"}, {3: b"x"}])
def test_what_is_no_store_is_refused(given):
    with pytest.raises(OptionError, match="known"):
        mlx_speech.diarize(np.zeros(100), known_speakers=given)


def reader(name, clip):
    return load_audio(next((SPEECH / "en").glob(f"other-{name}-*-{clip:04}.flac")))


def conversation(*script):
    clips = [np.pad(reader(*each), (0, 12_000)) for each in script]
    return np.concatenate(clips), np.cumsum([0, *map(len, clips)]) / 16_000


@needs_speech
class TestPeople:
    @pytest.fixture(scope="class")
    @staticmethod
    def store(tmp_path_factory):
        folder = tmp_path_factory.mktemp("week")
        audio, edges = conversation((1688, 6), (1998, 4), (3005, 4))
        names = "Ada", "../Ben", "SPEAKER_02"
        said = (
            Segment(start=edges[n], end=edges[n + 1], text=" x", speaker=name)
            for n, name in enumerate(names)
        )
        transcript = Transcript(segments=tuple(said), duration=edges[-1])
        (folder / "a.json").write_text(mlx_speech.format_transcript(transcript, "json"))
        soundfile.write(folder / "a.flac", audio, 16_000)
        soundfile.write(folder / "b.flac", conversation((1998, 7), (2609, 3), (1688, 2))[0], 16_000)
        return mlx_speech.enroll(folder / "a.json", folder / "a.flac", folder / "people"), folder

    def test_enroll_adds_private_files_and_replaces_nothing(self, store, cli):
        saved, folder = store
        before = {path: path.read_bytes() for path in (folder / "people").rglob("*.flac")}
        assert (list(saved), set(saved.values())) == (["Ada", "../Ben"], set(before))
        assert not any((each.stat().st_mode | each.parent.stat().st_mode) & 0o77 for each in before)
        assert cli("enroll", folder / "a.json", folder / "a.flac", "-o", folder / "people")[0] == 0
        assert {path: path.read_bytes() for path in (folder / "people").rglob("*.*c")} == before

    def test_next_week_they_are_named_and_are_heard_once(self, store, cli, monkeypatch):
        folder, embedded = store[1], count_calls(monkeypatch, CamPlusPlusEmbedder, "embed")
        how = "--known-speakers", folder / "people", "--speaker-model", campplus.weights(), "-f"
        result = json.loads(cli("transcribe", folder / "b.flac", "-m", "tiny", *how, "json")[1])
        speakers = list(dict.fromkeys(each["speaker"] for each in result["segments"]))
        assert speakers == ["../Ben", "SPEAKER_00", "Ada"]
        assert list(result["speaker_scores"]) == ["../Ben", "Ada"]
        embedded.clear()
        turns = json.loads(cli("diarize", folder / "b.flac", *how, "json")[1])["turns"]
        assert {each["speaker"] for each in turns if "score" in each} == {"../Ben", "Ada"}
        assert len(embedded) == 1

    def test_live_words_come_with_their_speakers(self, store, tiny):
        how = {"known_speakers": store[1] / "people", "speaker_model": campplus.weights()}
        session = tiny.listen(update_seconds=10, language="en", **how)
        blocks = np.array_split(load_audio(store[1] / "b.flac"), 100)
        updates = list(filter(None, [*map(session.feed, blocks), session.finish()]))
        speakers = (word.speaker for update in updates for word in update.committed)
        assert list(dict.fromkeys(speakers)) == ["../Ben", "SPEAKER_00", "Ada"]

    def test_faulty_references_are_reported_by_name(self, caplog):
        voices = {"Mute": np.zeros(48_000), "Brief": reader(1688, 6)[8000:32_000]}
        voices |= {"Both": conversation((1688, 4), (1998, 7))[0]}
        voices |= {"One": reader(2414, 1), "Other": reader(2414, 7)}
        mlx_speech.diarize(np.zeros(100), known_speakers=voices, speaker_model=campplus.weights())
        faults = "Mute's recording has no", "Brief's recording has under", "Both's recording holds"
        assert all(each in caplog.text for each in (*faults, "One and Other have one voice"))

    def test_the_server_takes_data_urls_and_nothing_else(self, store):
        saved, folder = store
        url = "data:audio/flac;base64," + base64.b64encode(saved["Ada"].read_bytes()).decode()
        wishes = {"file": (folder / "b.flac").read_bytes(), "known_speaker_names": ["Ada"]}
        wishes |= {"model": "whisper-1", "response_format": "diarized_json"}
        with serving("-m", "tiny", "--speaker-model", campplus.weights()) as server:
            create = server.client.audio.transcriptions.create
            result = create(**wishes, known_speaker_references=[url])
            with pytest.raises(openai.BadRequestError, match="no data URL"):
                create(**wishes, known_speaker_references=[str(saved["Ada"])])
        assert list(dict.fromkeys(each.speaker for each in result.segments)) == ["A", "B", "Ada"]

    @pytest.mark.slow
    def test_readers_are_named_and_strangers_are_not(self):
        counts = known.readers(SPEECH)
        others = counts["known, none"] + counts["known, wrong"]
        assert counts["known, right"] >= 19 * others
        assert 99 * counts["stranger, wrong"] <= counts["stranger, none"]
