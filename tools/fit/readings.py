"""What a model writes for clips before anything is judged."""

from collections.abc import Iterable
from dataclasses import replace

from mlx_speech import Transcriber
from mlx_speech.pipeline import detect, read
from mlx_speech.pipeline.choose import choose
from mlx_speech.pipeline.decode import decode
from mlx_speech.pipeline.language import Tally
from mlx_speech.pipeline.work import Reading, Window
from tools.fit.clips import Clip


def windows(model: Transcriber, clip: Clip, **options) -> list[Window]:
    recording = model._recording(clip.name, model._checked(options))
    chunks = read.at_pauses([clip.samples], recording)
    return detect.skip_the_voiceless([Window(recording, chunk, Tally()) for chunk in chunks])


def readings(model: Transcriber, clips: Iterable[Clip]) -> list[tuple[Clip, Reading]]:
    """Each with the detector's marks. A clip in a language that the model lacks is left out."""
    known = (None, *model._router.recognizer.traits.languages)
    pairs = [
        (clip, window)
        for clip in clips
        if clip.language in known and (model.offers("prompt") or not clip.prompt)
        for window in windows(model, clip, language=clip.language, prompt=clip.prompt)
    ]
    found = decode(choose([window for _, window in pairs]))
    marks = detect.marked((each.task.recording, each.task.chunk) for each in found)
    return [
        (clip, replace(each, task=replace(each.task, chunk=marks[each.task.chunk])))
        for (clip, _), each in zip(pairs, found, strict=True)
    ]
