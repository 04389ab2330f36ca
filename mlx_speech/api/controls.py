"""`progress`, `resume` and `cancel`, for one call over any number of inputs."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from fractions import Fraction

from mlx_speech.audio.reader import AudioReader
from mlx_speech.core.errors import CancelledError, OptionError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.pipeline.journal import Journal
from mlx_speech.pipeline.work import Progress


class Controls:
    def __init__(
        self, progress: Progress | None, resume: StrPath | None, cancel: threading.Event | None
    ) -> None:
        if not (progress is None or callable(progress)):
            raise OptionError("progress must be a function of the seconds done and their total.")
        if not isinstance(resume, str | os.PathLike | None):
            raise OptionError(f"resume must be a folder for the journal, not {resume!r}.")
        if not (cancel is None or hasattr(cancel, "is_set")):
            raise OptionError(f"cancel must be a threading.Event, not {cancel!r}.")
        self._progress, self._folder, self._cancel = progress, resume, cancel
        self._journals: list[Journal] = []
        self._copies: Counter[str] = Counter()
        self._done = self._total = Fraction()  # Exact, so that the last report is of equals.
        self._unknown_totals = 0

    def check_cancelled(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise CancelledError("The transcription was cancelled.")

    def reporter(self) -> Progress | None:
        """The callback for one more input."""
        if (progress := self._progress) is None:
            return None
        last: tuple[float, float | None] = (0, 0)

        def report(done: float, total: float | None) -> None:
            nonlocal last
            self._done += Fraction(done) - Fraction(last[0])
            self._total += Fraction(total or 0) - Fraction(last[1] or 0)
            self._unknown_totals += (total is None) - (last[1] is None)
            last = done, total
            progress(float(self._done), None if self._unknown_totals else float(self._total))

        return report

    def journal(self, reader: AudioReader, key: Callable[[str], str]) -> Journal | None:
        """Named after the audio, so that a run with other options replaces it."""
        if self._folder is None or not (digest := reader.digest()):
            return None
        self._copies[digest] += 1
        name = f".mlx-speech-{digest[:16]}-{self._copies[digest]}.journal"
        self._journals.append(Journal(expanded(self._folder) / name, key(digest)))
        return self._journals[-1]

    def remove_journals(self) -> None:
        for journal in self._journals:
            journal.remove()
