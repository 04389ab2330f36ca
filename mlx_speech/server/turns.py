"""A live session's words as OpenAI's events: deltas and a transcript for each turn."""

import secrets
from collections.abc import Iterator
from typing import Any

from mlx_speech import LiveUpdate, Word
from mlx_speech.server import replies

Event = dict[str, Any]
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


class Turns:
    def __init__(self) -> None:
        self.pause: float | None = None
        """The seconds of silence that end a turn. With None, only the client does."""
        self.with_logprobs = False
        self.origin = 0.0
        """Where the times of the updates count from."""
        self._words: list[Word] = []
        self._item = new_id("item")
        self._previous: str | None = None
        self._began = 0.0

    def follow(self, update: LiveUpdate) -> Iterator[Event]:
        for word in update.committed:
            yield from self.end_before(word.start)
            if not self._words and self.pause is not None:
                self._began = self.origin + word.start
                yield self._buffer("speech_started", audio_start_ms=round(1000 * self._began))
            delta = word.word if self._words else word.word.lstrip()
            self._words.append(word)
            yield self._transcription("delta", [word], delta=delta)

    def end_before(self, time: float) -> Iterator[Event]:
        """End the turn, if it has paused for long enough by this time."""
        if self._words and self.pause is not None and time - self._words[-1].end >= self.pause:
            yield from self.complete(self._words[-1].end)

    def complete(self, time: float) -> Iterator[Event]:
        end = self.origin + time
        if self._words and self.pause is not None:
            yield self._buffer("speech_stopped", audio_end_ms=round(1000 * end))
        yield self._buffer("committed", previous_item_id=self._previous)
        item = {"id": self._item, "type": "message", "role": "user", "status": "completed"}
        yield {
            "type": "conversation.item.added",
            "previous_item_id": self._previous,
            "item": item | {"content": [{"type": "input_audio"}]},
        }
        text = "".join(word.word for word in self._words).strip()
        usage = {"type": "duration", "seconds": round(max(0.0, end - self._began), 3)}
        yield self._transcription("completed", self._words, transcript=text, usage=usage)
        self._previous = self._item
        self.drop(time)

    def drop(self, time: float) -> None:
        self._words, self._item, self._began = [], new_id("item"), self.origin + time

    def _buffer(self, name: str, **fields: Any) -> Event:
        return {"type": f"input_audio_buffer.{name}", "item_id": self._item, **fields}

    def _transcription(self, name: str, words: list[Word], **fields: Any) -> Event:
        fields |= {"logprobs": replies.logprobs(words)} if self.with_logprobs else {}
        return {
            "type": f"{_TRANSCRIPTION}.{name}",
            "item_id": self._item,
            "content_index": 0,
            **fields,
        }
