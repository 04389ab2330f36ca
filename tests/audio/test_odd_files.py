"""Files as recorders, broadcasts and `cat` leave them."""

import io
import struct
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import AudioError, OptionError, has_audio, load_audio
from mlx_speech.audio.timing import with_gaps
from tests.audio.test_reader import CLEAN, encoded, likeness, silent_film
from tests.support import HELLO, HELLO_TEXT, plain

TAGS = [
    b"LIST" + struct.pack("<I", 2004) + b"INFO" + b"x" * 2000,
    b"ID3\3\0\0\0\0\x10\0" + b"x" * 2048,
    b"TAG" + b"x" * 125,
]


def muxed(tracks, format="matroska", codec="pcm_f32le", clock=lambda index: 1024 * index):
    """tracks: (samples, layout, language, is default). `clock` times each packet, or drops it."""
    with av.open(buffer := io.BytesIO(), "w", format=format) as container:
        streams = [container.add_stream(codec, 16000, layout=layout) for _, layout, *_ in tracks]
        for stream, (_, _, language, default) in zip(streams, tracks, strict=True):
            stream.metadata["language"], stream.disposition = language, int(default)
        for stream, (samples, layout, *_) in zip(streams, tracks, strict=True):
            for index, first in enumerate(range(0, len(samples), 1024)):
                frame = av.AudioFrame.from_ndarray(
                    samples[first:][:1024].reshape(1, -1), "flt", layout
                )
                frame.rate, frame.pts, frame.time_base = 16000, clock(index), Fraction(1, 16000)
                if frame.pts is not None:
                    container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return buffer.getvalue()


def test_small_gaps_add_up_to_no_drift(caplog):
    data = muxed([(CLEAN, "mono", "eng", 1)], clock=lambda i: None if i % 10 == 5 else 1024 * i)
    samples = load_audio(data)
    assert len(samples) == pytest.approx(len(CLEAN), abs=32)
    assert likeness(np.resize(samples, len(CLEAN))) > 0.85
    assert not caplog.text


def test_jitter_adds_nothing():
    late = muxed([(CLEAN, "mono", "eng", 1)], clock=lambda i: 1024 * i + 800 * (-i % 6))
    assert np.array_equal(load_audio(late), CLEAN)


@given(st.lists(st.sampled_from([0] * 9 + [0.064, 3]), min_size=1, max_size=300), st.booleans())
def test_every_frame_comes_once_and_at_its_time(gaps, reset):
    gaps = [0, *gaps]
    times = np.cumsum(gaps) + 0.05 * np.arange(len(gaps))
    if reset:
        times, gaps = [*(times + 5000), *times], gaps * 2
    frames = [SimpleNamespace(time=time, samples=800, rate=16000) for time in times]
    found = list(with_gaps(frames, None))
    assert [id(frame) for _, frame in found] == list(map(id, frames))
    assert sum(gap for gap, _ in found) <= sum(gaps) + 1e-6
    assert reset or [gap for gap, _ in found] == pytest.approx(gaps, abs=1e-6)


@pytest.mark.parametrize(("format", "tag"), [("OGG", b""), ("WAV", b""), ("WAV", TAGS[0])])
def test_files_in_a_row_are_all_read(format, tag, caplog):
    parts = (encoded(soxr.resample(CLEAN, 16000, r), r, format) + tag for r in (48000, 32000, 8000))
    samples = load_audio(b"".join(parts))
    assert len(samples) == pytest.approx(3 * len(CLEAN), abs=10)
    assert likeness(samples[len(CLEAN) :]) > 0.95
    assert not caplog.text


@pytest.mark.parametrize("tag", [b"", *TAGS], ids=["none", "LIST", "ID3", "TAG"])
@pytest.mark.parametrize("stated", [0, 20_000, 2 * len(CLEAN)])
def test_a_stale_header_loses_nothing_and_a_tag_is_not_audio(stated, tag):
    data = bytearray(encoded(CLEAN))
    data[4:8], data[40:44] = struct.pack("<I", stated + 36), struct.pack("<I", stated)
    assert np.array_equal(load_audio(bytes(data) + tag), CLEAN)


@given(st.binary(max_size=40), st.integers(0, 60), st.sampled_from(["WAV", "OGG"]))
def test_any_bytes_between_files_give_audio_or_an_audio_error(junk, cut, format):
    data = encoded(CLEAN[:4001], format=format, subtype="PCM_U8" if format == "WAV" else None)
    assert len(load_audio(data + junk + data[: len(data) - 70 * cut])) >= 4001


def test_a_phase_flip_in_mid_file_loses_nothing():
    stereo = np.concatenate([np.outer(CLEAN, gains) for gains in ([1, 1], [1, -1], [-1, -1])])
    samples = load_audio(encoded(stereo / 2))
    assert all(likeness(samples[i * len(CLEAN) :]) > 0.97 for i in range(3))


@pytest.mark.parametrize("speech", [(0, 0, 0.25, 0, 0, 0), (1, 1, 0, 0, 0, 0)])
def test_dialogue_is_kept_wherever_a_film_has_it(speech):
    din = np.random.default_rng(0).normal(0, CLEAN.std() * speech[2], len(CLEAN))
    channels = np.outer(CLEAN, speech) + np.outer(din, [2, 2, 0, 2, 2, 2])
    data = muxed([(channels.astype(np.float32), "5.1", "eng", 1)], "wav")
    assert likeness(load_audio(data)) > 0.95


def test_a_track_is_chosen_by_default_number_or_language(cli, tmp_path):
    tracks = [(CLEAN[:8000], "eng", 0), (CLEAN[:9000], "dan", 1), (CLEAN, "ger", 0)]
    (path := tmp_path / "a.mka").write_bytes(muxed([(s, "mono", *rest) for s, *rest in tracks]))
    wishes = (None, 1, "1", "dan", "da", "English", "deu")
    lengths = [len(load_audio(path, audio_track=each)) for each in wishes]
    assert lengths == [9000, 8000, 8000, 9000, 9000, 8000, len(CLEAN)]
    assert plain(cli("transcribe", path, "-m", "tiny", "--audio-track", "de")[1]) == HELLO_TEXT
    for absent in (4, "fr"):
        with pytest.raises(AudioError, match=r"1 \(eng\), 2 \(dan\), 3 \(ger\)"):
            load_audio(path, audio_track=absent)
    with pytest.raises(OptionError):
        load_audio(path, audio_track=0)


def test_a_track_in_an_unknown_codec_gives_way_to_the_next(caplog):
    data = muxed([(CLEAN[:8000], "mono", "eng", 1), (CLEAN, "mono", "eng", 0)], "mov", "alac")
    assert likeness(load_audio(data.replace(b"alac", b"apac", 1))) > 0.99
    assert "the first that decodes" in caplog.text
    with pytest.raises(AudioError, match="unknown codec"):
        load_audio(data.replace(b"alac", b"apac"))


def test_a_whole_amr_file_gets_no_warning(caplog):
    slowest, fastest = b"\x04" + bytes(12), b"\x3c" + bytes(31)
    assert len(load_audio(b"#!AMR\n" + slowest * 300 + fastest * 300)) == 12 * 16000
    assert not caplog.text


def test_has_audio_goes_by_content():
    found = map(has_audio, [HELLO, HELLO.read_bytes()[:20_000], silent_film(), b"Dear diary", "x"])
    assert list(found) == [True, True, False, False, False]
