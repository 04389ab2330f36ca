"""Live audio that is kept until its words have come, so that a second session can take over."""

from dataclasses import replace

from mlx_speech.core.results import LiveUpdate, TurnEdge, Word

_CONTEXT_SECONDS = 3  # Heard again before the first word that is missing.
_LONGEST_OPEN_SECONDS = 60  # No word waits for longer, even for its speaker.


class Replay:
    """Times count from the first session's start."""

    def __init__(self, rate: int) -> None:
        self._rate, self._kept = rate, bytearray()
        self._dropped = 0
        """The samples before those kept."""
        self._origin = self._told = self._told_before = 0.0
        self.speaking = self.has_words = False

    @property
    def seconds(self) -> float:
        return (self._dropped + len(self._kept) // 2) / self._rate

    def keep(self, pcm: bytes) -> None:
        """Call it once all earlier audio has been through the session."""
        self._drop_before(self.seconds - _LONGEST_OPEN_SECONDS)
        self._kept += pcm

    def restart(self) -> bytes:
        """What a new session must hear first."""
        self._origin, self._told_before = self._dropped / self._rate, self._told
        return bytes(self._kept)

    def news(self, update: LiveUpdate) -> LiveUpdate:
        """Without what an earlier session has told."""
        events = tuple(filter(self._is_new, map(self._shifted, update.events)))
        words = tuple(each for each in events if isinstance(each, Word))
        now = update.audio_seconds + self._origin
        return replace(update, committed=words, events=events, audio_seconds=now)

    def _shifted(self, event: Word | TurnEdge) -> Word | TurnEdge:
        if isinstance(event, TurnEdge):
            return replace(event, seconds=event.seconds + self._origin)
        return replace(event, start=event.start + self._origin, end=event.end + self._origin)

    def _is_new(self, event: Word | TurnEdge) -> bool:
        if isinstance(event, Word):
            if (event.start + event.end) / 2 < self._told_before:
                return False
            self._told, self.has_words = event.end, True
            self._drop_before(event.end - _CONTEXT_SECONDS)
            return True
        was, self.speaking = self.speaking, event.kind == "start"
        if not self.speaking:
            self._drop_before(event.seconds)
        return was != self.speaking

    def _drop_before(self, seconds: float) -> None:
        count = max(0, round(min(seconds, self.seconds) * self._rate) - self._dropped)
        del self._kept[: 2 * count]
        self._dropped += count
