"""`diarize`: who speaks when, without the words."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

from mlx_speech.api.companions import Companions
from mlx_speech.api.controls import Controls
from mlx_speech.audio import channels
from mlx_speech.audio.activity import FRAME, runs
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.options import Options
from mlx_speech.core.results import Turn
from mlx_speech.core.speakers import DiarizeOptions, SpeakerPlan
from mlx_speech.models.protocols import Segmenter
from mlx_speech.pipeline.annotate import channel_label
from mlx_speech.pipeline.speakers import attribution, turns
from mlx_speech.pipeline.work import Progress


def diarize(
    audio: AudioSource,
    *,
    sample_rate: float | None = None,
    vad: StrPath | None = None,
    audio_track: int | str | None = None,
    progress: Progress | None = None,
    **options: Unpack[DiarizeOptions],
) -> list[Turn]:
    """The turns of a recording of any length, in order of their starts. They may overlap.

    vad: a copy of the segmentation model. audio_track, progress: as for `Transcriber.transcribe`.
    """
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
    return [replace(turn, speaker=called[turn.speaker]) for turn in found]
