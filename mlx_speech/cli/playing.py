"""Playing speech as it is made."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import OptionError, OutputError

if TYPE_CHECKING:
    from mlx_speech import Speech

_SENTENCES_AHEAD = 4


def loudspeaker() -> Callable[[Iterable[Speech]], None]:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise OptionError(
            f"Give -o FILE, or install sounddevice and PortAudio to play. {how_to_install('mic')}"
        ) from error

    def play(pieces: Iterable[Speech]) -> None:
        """Another thread feeds the device, while this one makes the next sentences."""
        stream, feeder = None, ThreadPoolExecutor(1)
        waiting: collections.deque[Future] = collections.deque()
        try:
            for piece in pieces:
                if stream is None:
                    stream = sounddevice.OutputStream(
                        piece.sample_rate, channels=1, dtype="float32"
                    )
                    stream.start()
                size = piece.sample_rate // 5  # Short writes, so that Ctrl-C stops it at once.
                for first in range(0, len(piece.samples), size):
                    last = feeder.submit(stream.write, piece.samples[first : first + size])
                waiting.append(last)
                if len(waiting) > _SENTENCES_AHEAD:
                    waiting.popleft().result()
            waiting[-1].result()
        except sounddevice.PortAudioError as error:
            raise OutputError(f"Cannot play: {error}. Give -o FILE instead.") from error
        finally:
            feeder.shutdown(cancel_futures=True)
            if stream is not None:
                stream.stop()
                stream.close()

    return play
