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
        self.padding: float | None = None
        """The seconds before a voice that belong to its turn. None if the client ends turns."""
        self.speaking = False
        self.with_logprobs = False
        self.origin = 0.0
        """Where the times of the updates count from."""
        self._words: list[Word] = []
        self._language: str | None = None
        self._item = new_id("item")
        self.previous: str | None = None
        self._began = 0.0

    @property
    def has_words(self) -> bool:
        return bool(self._words)

    def follow(self, update: LiveUpdate) -> Iterator[Event]:
        self._language = update.language or self._language
        for event in update.events:
            if isinstance(event, Word):
                delta = event.word if self._words else event.word.lstrip(" ")
                self._words.append(event)
                yield self._transcription("delta", [event], delta=delta)
            elif self.padding is not None and event.kind == "start":
                self._began = max(self._began, self.origin + event.seconds - self.padding)
                self.speaking = True
                yield self._buffer("speech_started", audio_start_ms=round(1000 * self._began))
            elif self.padding is not None:
                yield from self.complete(event.seconds)

    def complete(self, time: float) -> Iterator[Event]:
        end = self.origin + time
        if self.speaking:
            yield self._buffer("speech_stopped", audio_end_ms=round(1000 * end))
        yield self._buffer("committed", previous_item_id=self.previous)
        item = {"id": self._item, "type": "message", "role": "user", "status": "completed"}
        yield {
            "type": "conversation.item.added",
            "previous_item_id": self.previous,
            "item": item | {"content": [{"type": "input_audio"}]},
        }
        text = "".join(word.word for word in self._words).strip(" ")
        usage = {"type": "duration", "seconds": round(max(0.0, end - self._began), 3)}
        languages = [{"code": self._language}] if self._language and text else []
        yield self._transcription(
            "completed", self._words, transcript=text, usage=usage, languages=languages
        )
        self.previous = self._item
        self.drop(time)

    def drop(self, time: float) -> None:
        self._words, self._item, self._began = [], new_id("item"), self.origin + time
        self.speaking = False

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
