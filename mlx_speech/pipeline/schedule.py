"""Moving many jobs on together, a batch at a time."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator

from mlx_speech.backend import owner
from mlx_speech.core.errors import CancelledError, MlxSpeechError, ModelError
from mlx_speech.pipeline.job import Job
from mlx_speech.pipeline.stages import stages_for
from mlx_speech.pipeline.work import Reading, Window

logger = logging.getLogger(__name__)

Batch = dict[Job, list[Window]]


def advance(jobs: Iterable[Job], share: int | None = None) -> None:
    """Transcribe one batch, filled from `jobs` in order with at most `share` windows of each."""
    asked: dict[Job, int] = {}
    batch: Batch = {}
    try:
        for job in (job for job in jobs if not job.finished and job not in asked):
            size = job._recording.router.batch_size(job._recording.options)
            asked[job] = max(1, min(size - sum(map(len, batch.values())), share or size))
            try:
                batch[job] = job._take(asked[job])
            except MlxSpeechError as error:
                job._fail(error)
            if sum(map(len, batch.values())) >= size:
                break
        router = next((job._recording.router for job in batch), None)
        found = owner.together(_transcribed, batch, router, size) if batch else {}
        for job, readings in found.items():
            job._record(batch[job], readings, last=len(batch[job]) < asked[job])
            del asked[job]
    finally:
        # Their windows are gone, so going on would leave a hole in the text.
        for job in (job for job in asked if not job.finished):
            job._fail(CancelledError(f"{job.name} was interrupted. Start it again."))


def _transcribed(batch: Batch) -> dict[Job, list[Reading]]:
    """If a shared batch fails, each job is tried alone, and the fault stays with its own."""
    batch = {job: windows for job, windows in batch.items() if not job._cancelled}
    if shared := len(batch) > 1:
        try:
            return _together(batch)
        except MlxSpeechError:
            pass  # It is about one input, and is raised again in its turn.
        except Exception:
            logger.exception("A batch failed, so each of its inputs is transcribed alone.")
    found: dict[Job, list[Reading]] = {}
    for job, windows in batch.items():
        try:
            found |= _together({job: windows})
        except MlxSpeechError as error:
            job._fail(error)
        except Exception as error:
            if not shared:
                raise
            failure = ModelError(f"The model failed on {job.name}: {error!r}.")
            failure.__cause__ = error
            job._fail(failure)
    return found


def _together(batch: Batch) -> dict[Job, list[Reading]]:
    windows = [window for own in batch.values() for window in own]
    stages = [stages_for(window.recording.options).transcribe for window in windows]
    readings = [
        reading
        for transcribe in dict.fromkeys(stages)
        for reading in transcribe(
            [w for w, s in zip(windows, stages, strict=True) if s is transcribe]
        )
    ]
    return {job: [r for r in readings if r.task.recording is job._recording] for job in batch}


def finish(jobs: Iterable[Job], before_work: Callable[[], None] = lambda: None) -> Iterator[Job]:
    """Yield each job once it is finished, in order. Jobs are drawn only as batches need them."""
    waiting = iter(jobs)
    started: list[Job] = []

    def drawn(job: Job) -> Job:
        started.append(job)
        return job

    def queue() -> Iterator[Job]:
        for job in itertools.chain(list(started), map(drawn, waiting)):
            if not job.finished:
                before_work()
            yield job

    while True:
        advance(queue())
        if not started:
            return
        while started and started[0].finished:
            yield started.pop(0)
