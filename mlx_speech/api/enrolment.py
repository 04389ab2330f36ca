"""`enroll`: from a transcript with names to a folder of their voices."""

import io
import itertools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

from mlx_speech.api.companions import Companions
from mlx_speech.audio import SAMPLE_RATE, Samples, chunks
from mlx_speech.audio.activity import FRAME, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.core import people
from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.files import StrPath, as_compared, atomic, expanded, writing
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.formats.reader import read_transcript
from mlx_speech.pipeline.speakers import turns
from mlx_speech.pipeline.speakers.references import SHORTEST_SECONDS

logger = logging.getLogger(__name__)

_WANTED_SAMPLES, _LONGEST_CUT = 20 * SAMPLE_RATE, 10 * SAMPLE_RATE
_SHORTEST_CUT_FRAMES = 30
_GAP = np.zeros(SAMPLE_RATE // 10, np.float32)
_SLACK_SECONDS = 2


def enroll(
    transcript: StrPath | Transcript,
    audio: AudioSource,
    folder: StrPath,
    *,
    sample_rate: float | None = None,
    audio_track: int | str | None = None,
) -> dict[str, Path]:
    """Add about 20 s of each named speaker to a folder for `known_speakers`. Returns their files.

    Nothing in the folder is replaced, and only its owner can read what is added.
    """
    given = transcript if isinstance(transcript, Transcript) else read_transcript(transcript)
    names = dict.fromkeys(s.speaker for s in given.segments if s.speaker)
    cuts: dict[str, list[Samples]] = {name: [] for name in names if not people.is_label(name)}
    if not cuts:
        raise TranscriptError("The transcript names nobody. Replace SPEAKER_00 and so on by names.")
    places = {n: expanded(folder) / people.folder_name(people.checked_name(n)) for n in cuts}
    users = Counter(map(as_compared, places.values()))
    for twin in (name for name, place in places.items() if users[as_compared(place)] > 1):
        raise TranscriptError(
            f"{twin!r} and another speaker would share a folder. Tell their names apart."
        )
    options = Options.parse({"audio_track": audio_track})
    reader = AudioReader(audio, sample_rate, track=options.audio_track)
    segmenter = Companions().segmenter(options)
    for stretch in chunks.windows(reader.blocks(), turns.STRETCH_SECONDS, trim=False):
        stop = stretch.start + stretch.seconds
        inside = [s for s in given.segments if s.end > stretch.start and s.start < stop]
        if any(each.speaker in cuts for each in inside):
            for name, cut in _clear_speech(stretch, turns.voices(segmenter, stretch), inside):
                if name in cuts:
                    cuts[name] = _longest([*cuts[name], cut])
    if max(each.start for each in given.segments) > reader.seconds_read + _SLACK_SECONDS:
        raise TranscriptError(
            f"The transcript is longer than {reader.name}. Give its own recording."
        )
    stem = Path(audio).stem[:50].lstrip(".") if isinstance(audio, str | os.PathLike) else ""
    saved = {}
    for name, own in cuts.items():
        if sum(map(len, own)) < SHORTEST_SECONDS * SAMPLE_RATE:
            logger.warning("%s says too little alone to be enrolled. Use another recording.", name)
        else:
            samples = np.concatenate([part for cut in own for part in (cut, _GAP)])
            saved[name] = _added(places[name], stem or "voice", samples)
    return saved


def _clear_speech(
    stretch: Chunk, active: np.ndarray, segments: Sequence[Segment]
) -> Iterator[tuple[str | None, Samples]]:
    """Where the transcript has one speaker, and the segmenter hears that segment's voice alone.

    active: (frames, tracks) bool.
    """
    spans = [stretch.frames(s.start - stretch.start, s.end - stretch.start) for s in segments]
    said: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(len(active), bool))
    for segment, span in zip(segments, spans, strict=True):
        said[segment.speaker][span] = True
    alone = (sum(said.values()) == 1) & (active.sum(axis=1) == 1)
    clear: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(len(active), bool))
    for segment, span in zip(segments, spans, strict=True):
        own = active[span] & alone[span, None]
        clear[segment.speaker][span] |= own[:, own.sum(axis=0).argmax()]
    for name, frames in clear.items():
        for first, stop in runs(frames):
            if stop - first >= _SHORTEST_CUT_FRAMES:
                whole = stretch.samples[first * FRAME : stop * FRAME]
                parts = np.array_split(whole, -(-len(whole) // _LONGEST_CUT))
                yield from ((name, part.copy()) for part in parts)


def _longest(cuts: list[Samples]) -> list[Samples]:
    ranked = sorted(cuts, key=len, reverse=True)
    before = itertools.accumulate(map(len, ranked), initial=0)
    return [
        cut[: _WANTED_SAMPLES - used]
        for cut, used in zip(ranked, before, strict=False)
        if used + SAMPLE_RATE < _WANTED_SAMPLES
    ]


def _added(folder: Path, stem: str, samples: Samples) -> Path:
    """Under a new name, unless the very same recording is there already."""
    loud = samples * (0.9 / max(np.abs(samples).max(), 1e-9))
    soundfile.write(data := io.BytesIO(), loud, SAMPLE_RATE, "PCM_16", format="FLAC")
    with writing(folder):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.flac" for n in itertools.count(1))
        path = next(p for p in paths if not os.path.lexists(p) or p.read_bytes() == data.getvalue())
    if not path.exists():
        with atomic(path) as scratch:
            scratch.touch(0o600)
            scratch.write_bytes(data.getvalue())
    return path
