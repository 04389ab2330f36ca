"""A transcription from top to bottom. Each stage is a module, and none calls a later one."""

from mlx_speech.core.results import Segment
from mlx_speech.pipeline.annotate import annotate
from mlx_speech.pipeline.cut import cut
from mlx_speech.pipeline.decode import decode
from mlx_speech.pipeline.detect import detect
from mlx_speech.pipeline.repair import repair
from mlx_speech.pipeline.route import route
from mlx_speech.pipeline.work import Batch, Recording


def transcribe(windows: Batch) -> dict[Recording, list[Segment]]:
    """The segments of each recording's next windows, timed from the start of the recording."""
    marked = detect(windows)
    chunks = cut(marked)
    tasks = route(chunks)
    readings = decode(tasks)
    repaired = repair(readings)
    return annotate(repaired)
