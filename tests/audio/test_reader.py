import io
import os
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import AudioError, OptionError, load_audio
from mlx_speech.audio.reader import AudioReader, TooLongError
from tests.support import HELLO, STORY

CLEAN, _ = soundfile.read(HELLO, dtype="float32")


def encoded(samples, rate=16000, format="WAV", subtype=None):
    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=format)
    return buffer.getvalue()


def likeness(samples):
    return abs(np.corrcoef(samples[: len(CLEAN) - 2], CLEAN[:-2])[0, 1])


def test_every_kind_of_source_gives_the_same_samples():
    data = HELLO.read_bytes()
    reader, writer = os.pipe()
    threading.Thread(target=lambda: (os.write(writer, data), os.close(writer))).start()
    offset = io.BytesIO(b"junk" + data)
    offset.seek(4)
    with os.fdopen(reader, "rb") as pipe:
        pcm = (CLEAN * 32768).astype(np.int16)
        for source in (HELLO, str(HELLO), data, io.BytesIO(data), offset, pipe, CLEAN, pcm):
            assert np.array_equal(load_audio(source), CLEAN)


@pytest.mark.parametrize("rate", [22050, 44100, 96000])
@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1,) * 8])
def test_any_rate_and_channel_layout_keeps_the_speech(rate, gains, caplog):
    channels = soxr.resample(CLEAN, 16000, rate)[:, None] * np.float32(gains) / 2
    assert likeness(load_audio(encoded(channels, rate))) > 0.99
    assert likeness(np.concatenate(list(AudioReader(channels.T, rate).blocks()))) > 0.99
    assert not caplog.text


@pytest.mark.parametrize("format", ["WAV", "FLAC", "AIFF", "MP3"])
def test_a_truncated_file_gives_what_it_holds_and_a_warning(format, caplog):
    data = encoded(np.tile(CLEAN, 3), format=format)
    assert len(load_audio(data)) == pytest.approx(3 * len(CLEAN), abs=2000)
    assert not caplog.text
    assert len(load_audio(data[: len(data) // 2])) == pytest.approx(1.5 * len(CLEAN), rel=0.2)
    assert "truncated" in caplog.text


def silent_film():
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=1, width=16, height=16)
        container.mux([*stream.encode(av.VideoFrame(16, 16, "yuv420p")), *stream.encode(None)])
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("no-such-file.wav", "No such file"),
        (HELLO.parent, "Is a directory"),
        (b"", "empty"),
        (b"Dear diary, " * 100, "not audio"),
        (silent_film(), "no audio track"),
        (encoded(CLEAN[:0]), "no samples"),
        (encoded(np.append(CLEAN, np.nan), subtype="FLOAT"), "NaN"),
        (np.array([0.0, np.inf]), "infinite"),
        (np.zeros((2, 2, 2)), "shape"),
        (io.StringIO("text"), "text mode"),
        (None, "Give a path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(source, cause):
    with pytest.raises(AudioError, match=cause):
        load_audio(source)


def test_a_file_takes_no_sample_rate():
    with pytest.raises(OptionError, match="sample_rate"):
        AudioReader(HELLO, 8000)


def test_an_overlong_file_is_refused_before_it_is_decoded():
    with pytest.raises(TooLongError):
        next(AudioReader(STORY, max_seconds=10).blocks())


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile real.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{folder}/real.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(playlist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.mp3").write_bytes(encoded(CLEAN, format="MP3"))
    path = tmp_path / ("list.m3u8" if "EXT" in playlist else "list.txt")
    path.write_text(playlist.format(folder=tmp_path))
    with av.open(path.name) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    for source in (path.name, path.read_bytes()):
        with pytest.raises(AudioError):
            load_audio(source)


@given(
    st.sampled_from(["WAV", "FLAC", "OGG"]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255))),
)
def test_a_damaged_header_gives_audio_or_an_audio_error(format, damage):
    data = bytearray(encoded(CLEAN[:4000], format=format))
    for index, byte in damage:
        data[index] = byte
    try:
        assert np.isfinite(load_audio(bytes(data))).all()
    except AudioError as error:
        assert "\n" not in str(error)


def matroska(tracks, hole_seconds=0):
    """The sample twice on each track, with a jump in the timestamps between."""
    with av.open(buffer := io.BytesIO(), "w", format="matroska") as container:
        streams = [container.add_stream("pcm_f32le", 16000, layout="mono") for _ in range(tracks)]
        for start in (0, len(CLEAN) + 16000 * hole_seconds):
            frame = av.AudioFrame.from_ndarray(CLEAN[None], format="flt", layout="mono")
            frame.rate, frame.pts = 16000, start
            for stream in streams:
                container.mux(stream.encode(frame))
    return buffer.getvalue()


def test_a_hole_in_the_timestamps_stays_a_pause(caplog):
    samples = load_audio(matroska(1, hole_seconds=20))
    assert len(samples) == pytest.approx(2 * len(CLEAN) + 320_000, abs=16)
    assert np.array_equal(samples[-len(CLEAN) :], CLEAN)
    assert not caplog.text


def test_further_audio_tracks_are_reported(caplog):
    load_audio(matroska(2))
    assert "2 audio tracks" in caplog.text


def test_widened_pcm_and_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~draft.flac").write_bytes(HELLO.read_bytes())
    for source in ("~draft.flac", (CLEAN * 32768).astype(np.int32)):
        assert np.array_equal(load_audio(source), CLEAN)


def test_a_tag_that_is_not_utf_8_is_passed_over():
    with soundfile.SoundFile(buffer := io.BytesIO(), "w", 16000, 1, format="WAV") as file:
        file.title = "Reunion"
        file.write(CLEAN)
    assert likeness(load_audio(buffer.getvalue().replace(b"Reunion", b"R\xe9union"))) > 0.99
