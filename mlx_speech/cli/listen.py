"""`mlx-speech listen`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import capture, console, hosting, saving
from mlx_speech.cli.replay import Replay
from mlx_speech.cli.showing import Screen, Whole, show_events
from mlx_speech.core import interrupts
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import AudioError, OutputError
from mlx_speech.core.options import Options
from mlx_speech.core.results import LiveUpdate, TurnEdge, Word

if TYPE_CHECKING:
    from mlx_speech import Transcriber

_ONCE_SILENCE_SECONDS = 1.0  # Someone who dictates pauses between sentences.
_ONCE_WAIT_SECONDS = 30.0
_LONGEST_WORDLESS_SECONDS = 25  # A turn that has no word by then is a noise.


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("source", nargs="?", choices=("-",), metavar="-", help="s16le mono on standard input")
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    shared.add_adapter(parser)
    hosting.describe(parser)
    add(
        "-f",
        "--output-format",
        choices=("txt", "json"),
        default="txt",
        help="json: an event a line",
    )
    add("--sample-rate", type=int, default=16000, metavar="HZ", help="default: 16000")
    add("--device", help="the microphone's name or number (default: the system's)")
    add("--list-devices", action="store_true", help="show the inputs, and exit")
    add("--once", action="store_true", help="end after the first turn, and print its text")
    add("--wait", type=float, metavar="SECONDS", help="--once gives up on a voice (default: 30)")
    add("--silence-seconds", type=float, metavar="S", help="ends a turn (default: 0.5; --once: 1)")
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="higher asks for a clearer voice (default: 0.5)",
    )
    add("--update-seconds", type=float, default=0.5, metavar="S", help="default: 0.5")
    saving.describe(parser)
    add = parser.add_argument_group("speakers").add_argument
    add("--diarize", action="store_true", help="label each turn as it ends")
    add("--max-speakers", type=int, metavar="N")
    add("--speaker-model", metavar="MODEL", help="CAM++ as a hub id, folder or file")
    shared.add_known_speakers(add)
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.list_devices:
        if not (lines := capture.microphones()):
            raise AudioError("No input was found. Connect a microphone.")
        console.write("".join(f"{line}\n" for line in lines))
        return 0
    if arguments.source:
        shared.refuse_if_typed(arguments, "device", "names a microphone. Leave it out with -")
    if not arguments.once:
        shared.refuse_if_typed(arguments, "wait", "is for one turn. Give --once")
    check_range("wait", arguments.wait, 0.1, math.inf)
    # A signal ends the input instead of the program, so that the last words are still committed.
    # That holds from now on: a key can be let go before the model has loaded.
    stop = threading.Event()
    with interrupts.ending(stop.set), contextlib.ExitStack() as stack:
        stack.callback(stop.set)
        (options, language), saver = _options(arguments), saving.Saver(arguments)
        inflow = stack.enter_context(
            capture.standard_input(stop)
            if arguments.source
            else capture.microphone(arguments, stop)
        )
        host = hosting.Host(arguments, "load_transcriber")
        feed = _Feed(arguments, options, inflow, saver)
        results = stack.enter_context(contextlib.closing(host.results(feed.work, feed)))
        stack.enter_context(saver.recording(next(results), language))
        updates = ((feed.replay.news(update), last) for update, last in results)
        _show_all(_first_turn(updates) if arguments.once else updates, arguments, saver, stop)
    if arguments.once and not feed.replay.has_words:
        console.say("No speech was heard.")
    return 0


def _options(arguments: argparse.Namespace) -> tuple[dict[str, Any], str | None]:
    """For `listen`, and the code of the language that they give."""
    options = shared.decoding_options(arguments)
    del options["remove_fillers"]  # Only the saved transcript can lose them.
    checked = Options.parse(options)
    options |= checked.from_files
    if arguments.once:
        shown = arguments.output_format == "json"
        options |= {"silence_seconds": _ONCE_SILENCE_SECONDS, "drafts": shown}
    options["one_text"] = not arguments.once and arguments.output_format == "txt"
    live = shared.given(arguments, "sample_rate", "update_seconds", "silence_seconds", "threshold")
    return options | live, checked.language


def _work(options: dict[str, Any], first: bool, model: Transcriber, feed: _Feed) -> Iterator[Any]:
    """At first the model's name. Then each update, with whether it is the last."""
    session = model.listen(**options)
    if first:
        yield model.name
    while True:
        pcm, last = feed.next_block()
        if last:
            yield session.finish(pcm), True
            return
        if update := session.feed(pcm):
            yield update, False


class _Feed:
    """The audio for a session, and for the one that takes over if a warm process dies."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        options: dict[str, Any],
        inflow: capture.Inflow,
        saver: saving.Saver,
    ) -> None:
        self._options, self._inflow, self._saver = options, inflow, saver
        self._rate, self.replay = arguments.sample_rate, Replay(arguments.sample_rate)
        self._wait = (arguments.wait or _ONCE_WAIT_SECONDS) if arguments.once else math.inf
        self._again, self._ended = b"", False

    def work(self, done: int) -> hosting.Work:
        if done:
            self._again = self.replay.restart()
            if self._options["diarize"] and self.replay.has_words:
                console.say("warning: The warm process ended, so speakers are numbered afresh.")
        return functools.partial(_work, self._options, not done)

    def next_block(self) -> tuple[bytes, bool]:
        """With whether it is the last."""
        replay, pcm, self._again = self.replay, self._again, b""
        if pcm or self._ended:
            return pcm, self._ended
        limit = math.inf if replay.has_words else self._wait
        limit += _LONGEST_WORDLESS_SECONDS * replay.speaking
        if (samples := (limit - replay.seconds) * self._rate) < 1:
            return b"", True
        patience = self._wait if self._wait < threading.TIMEOUT_MAX else None
        pcm, self._ended = self._inflow.take(samples, patience)
        replay.keep(pcm)
        return self._saver.keep_audio(pcm), self._ended


def _show_all(
    updates: Iterable[tuple[LiveUpdate, bool]],
    arguments: argparse.Namespace,
    saver: saving.Saver,
    stop: threading.Event,
) -> None:
    show, unheard = Whole().show if arguments.once else Screen().show, None
    show = show_events if arguments.output_format == "json" else show
    for update, last in updates:
        saver.keep_words(update)
        try:
            show(update, last)
        except (OutputError, BrokenPipeError) as error:  # As when its terminal is closed.
            unheard = unheard or (None if stop.is_set() else error)
            stop.set()
            show = lambda *_: None  # noqa: E731
    if unheard:
        raise unheard


def _first_turn(updates: Iterable[tuple[LiveUpdate, bool]]) -> Iterator[tuple[LiveUpdate, bool]]:
    """Up to the end of the first turn that has words."""
    spoken = False
    for update, last in updates:
        for count, event in enumerate(update.events, 1):
            spoken |= isinstance(event, Word)
            if spoken and isinstance(event, TurnEdge):
                events = update.events[:count]
                words = tuple(each for each in events if isinstance(each, Word))
                yield replace(update, committed=words, tentative="", events=events), True
                return
        yield update, last
