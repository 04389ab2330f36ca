"""`diarize`: who speaks when, without the words."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack, overload

from mlx_speech.api.companions import Companions
from mlx_speech.api.controls import Controls
from mlx_speech.audio import channels
from mlx_speech.audio.activity import FRAME, runs
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.core.errors import OptionError, TranscriptError
from mlx_speech.core.files import StrPath
from mlx_speech.core.options import Options
from mlx_speech.core.results import Transcript, Turn
from mlx_speech.core.speakers import DiarizeOptions, SpeakerPlan
from mlx_speech.formats.captions import with_labels_as_speakers
from mlx_speech.models.protocols import Segmenter
from mlx_speech.pipeline.annotate import channel_label
from mlx_speech.pipeline.speakers import attribution, turns
from mlx_speech.pipeline.work import Progress
from mlx_speech.text.words import with_edits


class _Options(DiarizeOptions, total=False):
    sample_rate: float | None
    vad: StrPath | None
    audio_track: int | str | None
    progress: Progress | None


@overload
def diarize(audio: AudioSource, **options: Unpack[_Options]) -> list[Turn]: ...
@overload
def diarize(
    audio: AudioSource, *, transcript: Transcript, **options: Unpack[_Options]
) -> Transcript: ...
def diarize(
    audio: AudioSource,
    *,
    transcript: Transcript | None = None,
    sample_rate: float | None = None,
    vad: StrPath | None = None,
    audio_track: int | str | None = None,
    progress: Progress | None = None,
    **options: Unpack[DiarizeOptions],
) -> list[Turn] | Transcript:
    """The turns of a recording of any length, in order of their starts. They may overlap.

    transcript: is returned in their place, with its speakers.
    vad: a copy of the segmentation model. audio_track, progress: as for `Transcriber.transcribe`.
    """
    if not isinstance(transcript, Transcript | None):
        raise OptionError("transcript must be a Transcript. Get one from read_transcript.")
    plan, companions = SpeakerPlan.parse(options), Companions()
    checked = replace(Options.parse({"vad": vad, "audio_track": audio_track}), speaker_plan=plan)
    reader = AudioReader(audio, sample_rate, track=checked.audio_track)
    show = Controls(progress, None, None).reporter()
    if vad is not None and not isinstance(companions.detector(checked), Segmenter):
        raise OptionError(f"vad {vad!r} cannot tell voices apart. Leave it out.")

    def report() -> None:
        if show:
            total = reader.expected_seconds
            show(reader.seconds_read, total and max(total, reader.seconds_read))

    def by_channel() -> Iterator[tuple[int, int, str]]:
        for stretch in channels.stretches(reader.blocks(mixed=False), reader.name):
            for each in stretch:
                origin, label = round(each.offset / FRAME), channel_label(each)
                spoken = turns.voices(companions.segmenter(checked), each).sum(axis=1) > 0
                yield from ((origin + a, origin + b, label) for a, b in runs(spoken))
            report()

    if diarizer := companions.diarizer(checked):
        for _ in diarizer.overhear(reader.blocks()):
            report()
        found = diarizer.turns(plan.fewest, plan.most, reader.seconds_read)
    else:
        found = turns.joined(list(by_channel()), reader.seconds_read)
    if show:
        show(reader.seconds_read, reader.seconds_read)
    called = attribution.names((turn.speaker for turn in found), plan, reader.name)
    found = [replace(turn, speaker=called[turn.speaker]) for turn in found]
    return found if transcript is None else _with_speakers(transcript, found, reader)


def _with_speakers(transcript: Transcript, found: list[Turn], reader: AudioReader) -> Transcript:
    last = max((each.start for each in transcript.segments), default=0)
    if transcript.text and (not found or last > reader.seconds_read):
        raise TranscriptError(
            f"The transcript has words where {reader.name} has no voice. Give its own recording."
        )
    segments = attribution.by_turns(with_labels_as_speakers(transcript).segments, found)
    return replace(
        transcript,
        segments=tuple(with_edits(replace(s, id=index)) for index, s in enumerate(segments)),
        speaker_scores={turn.speaker: turn.score for turn in found if turn.score is not None},
    )
