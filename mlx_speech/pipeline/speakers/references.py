"""Hearing the recordings of known speakers. Their vectors stay in memory, and are never stored."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from mlx_speech.audio.reader import AudioReader
from mlx_speech.core.people import Reference
from mlx_speech.pipeline.speakers.clustering import Pieces, cluster
from mlx_speech.pipeline.speakers.known import Gallery, are_two
from mlx_speech.pipeline.speakers.turns import Diarizer

logger = logging.getLogger(__name__)

SHORTEST_SECONDS, _LONGEST_SECONDS = 2.0, 60.0
_SECOND_VOICE = 0.2  # A smaller share of the speech is left out, as a laugh or a cough.
_SHORTEST_PIECES_SECONDS = 1.2  # What is left of two seconds without their pauses.


class Galleries:
    """Keeps the last gallery, and of its recordings whatever the next one has too."""

    def __init__(self) -> None:
        self._heard: dict[tuple[str, Reference], Pieces | None] = {}
        self._gallery: Gallery | None = None

    def get(
        self, known: Sequence[Reference], model: str, diarizer: Callable[[], Diarizer]
    ) -> Gallery | None:
        if (keys := [(model, each) for each in dict.fromkeys(known)]) == list(self._heard):
            return self._gallery
        heard = {k: self._heard[k] if k in self._heard else _voice(k[1], diarizer()) for k in keys}
        people = defaultdict(list)
        for (_, reference), pieces in heard.items():
            if pieces:
                people[reference.name].append(pieces)
        gallery = Gallery(people) if people else None
        for pair in gallery.doubles() if gallery else ():
            logger.warning(
                "%s and %s have one voice, which may get either name. Remove one.", *pair
            )
        self._heard, self._gallery = heard, gallery
        return gallery


def _voice(reference: Reference, diarizer: Diarizer) -> Pieces | None:
    reader = AudioReader(reference.audio, name=reference.title)
    for _ in diarizer.overhear(reader.blocks(((0.0, _LONGEST_SECONDS),))):
        pass
    if not (pieces := diarizer.pieces):
        fault = "has no speech"
    elif reader.seconds_read < SHORTEST_SECONDS or pieces.seconds.sum() < _SHORTEST_PIECES_SECONDS:
        fault = f"has under {SHORTEST_SECONDS:g} s of speech"
    else:
        seconds = np.bincount(labels := cluster(pieces, 1, 4), pieces.seconds)
        main = labels == seconds.argmax()
        if main.all() or not are_two(pieces[main], pieces[~main], pieces):
            return pieces
        if seconds.max() > (1 - _SECOND_VOICE) * seconds.sum():
            return pieces[main]
        fault = "holds two voices"
    logger.warning(
        "%s %s, and is not used. Give 10 s of that person alone.", reference.title, fault
    )
    return None
