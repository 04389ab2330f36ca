"""`mlx-speech speak`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, hosting, outputs, playing
from mlx_speech.core.errors import OptionError, TranscriptError
from mlx_speech.core.files import (
    check_apart,
    check_writable,
    expanded,
    names_a_file,
    read_text,
    text_of,
    write_file,
)
from mlx_speech.core.formats import TRANSCRIPT_SUFFIXES, audio_format
from mlx_speech.core.results import Transcript, Word
from mlx_speech.core.speaking import Delivery, SpeakOptions, check_text
from mlx_speech.text.markdown import prose_of
from mlx_speech.text.timeline import sentences_of, words_from


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("text", nargs="?", metavar="TEXT", help="left out or -: read standard input")
    add("-i", "--file", metavar="FILE", help="read the text from a file")
    add("-o", "--output", type=expanded, metavar="FILE", help=".wav, .mp3 and more (default: play)")
    add("--subtitles", type=expanded, metavar="FILE", help="also write an .srt, .vtt or .json")
    shared.add_model(parser, "auto")
    hosting.describe(parser)
    add("--voice", metavar="NAME|FILE", help="or a mix, as af_bella+af_sky (default: by language)")
    add("-l", "--language", help="code or English name (default: the voice's, or the text's)")
    add("--pronounce", metavar="FILE", help="lines of `word => respelling` or `word => /phonemes/`")
    add("--keep-times", action="store_true", help="start each cue of a subtitle file at its time")
    add("--list-voices", action="store_true", help="print the model's voices")
    add("--speed", type=float, metavar="X", help="Kokoro: 0.25 to 4 (default: 1)")
    shared.add_voice_parts(parser)
    add("--temperature", type=float, metavar="T", help="default: 0.8")
    add("--noise-scale", type=float, metavar="X", help="0 switches the vocoder's noise off")
    add("--max-tokens", type=int, metavar="N", help="per sentence; 25 tokens are a second")
    shared.add_rope_base(parser)
    shared.add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    host = hosting.Host(arguments, "load_speaker")
    if arguments.list_voices:
        console.write("".join(f"{name}\n" for name in host.results(_voices_after, None)))
        return 0
    output, subtitles = arguments.output, arguments.subtitles
    text_is_piped = sys.stdout.isatty() and not sys.stdin.isatty()
    if arguments.keep_warm == 0 and not (
        arguments.text or arguments.file or output or text_is_piped
    ):
        return 0
    if output and outputs.format_of(output):
        raise OptionError(f"-o is for the audio. Give {output} to --subtitles.")
    if output:
        audio_format(output.suffix)
    elif not sys.stdout.isatty():
        raise OptionError("Speech is played only on a terminal. Give -o FILE.")
    if subtitles and not outputs.format_of(subtitles):
        raise OptionError(f"End the name {subtitles} in srt, vtt or json.")
    play = None if output else playing.loudspeaker()
    options = shared.given(arguments, *SpeakOptions.__annotations__)
    checked = Delivery.parse(options)
    # A pipe reads only once, and a second process must go on with the same audio.
    options |= {"pronounce": dict(checked.pronounce or ()), "seed": checked.seed}
    check_apart(
        [output, subtitles], [file := _file(arguments), arguments.voice, arguments.pronounce]
    )
    for path in filter(None, (output, subtitles)):
        check_writable(path)
    text = _text(arguments.text, file, timed=arguments.keep_times)
    check_text(text if isinstance(text, str) else text.text)
    timeline = _Timeline(needs_words=bool(subtitles))
    with contextlib.ExitStack() as stack:
        bar = _Bar()
        pieces = host.results(lambda done: functools.partial(_work, text, options, done), bar)
        name = next(stack.enter_context(contextlib.closing(pieces)))
        bar.show = stack.enter_context(console.progress())
        bar.progress(0, None)
        if play:
            play(timeline.following(pieces))
        else:
            mlx_speech.Speech.save_stream(timeline.following(pieces), output)
    if subtitles:
        transcript = Transcript(
            segments=tuple(sentences_of(timeline.words)),
            duration=timeline.seconds,
            model=name,
        )
        kind, audio = outputs.format_of(subtitles), outputs.path_from(subtitles, output)
        assert kind
        write_file(subtitles, mlx_speech.format_transcript(transcript, kind, audio=audio))
    return 0


def _voices_after(done: int) -> hosting.Work:
    return functools.partial(_voices, done)


def _voices(done: int, model: mlx_speech.Speaker, _: None) -> Iterator[str]:
    return iter(model.voices[done:])


def _work(
    text: str | Transcript, options: dict[str, Any], done: int, model: mlx_speech.Speaker, bar: _Bar
) -> Iterator[Any]:
    """The model's name, and then the pieces of speech."""
    if not done:
        yield model.name
    pieces = model.stream(text, progress=bar.progress, **options)
    yield from itertools.islice(pieces, max(0, done - 1), None)


class _Bar:
    show: console.ShowProgress

    def progress(self, done: float, total: float | None) -> None:
        self.show("Speaking", done, total)


class _Timeline:
    """The words of a stream, timed from its start."""

    def __init__(self, *, needs_words: bool) -> None:
        self._needs_words = needs_words
        self.words: list[Word] = []
        self.seconds = 0.0

    def following(self, pieces: Iterable[mlx_speech.Speech]) -> Iterator[mlx_speech.Speech]:
        for piece in pieces:
            if self._needs_words and piece.text and not piece.words:
                raise OptionError("This voice gives no word times. Leave out --subtitles.")
            self.words += words_from(self.seconds, piece.words)
            self.seconds += piece.duration
            yield piece


def _file(arguments: argparse.Namespace) -> Path | None:
    """Reading a file's name aloud is never what was meant."""
    text = arguments.text
    if arguments.file is not None and text:
        raise OptionError("Got both TEXT and --file. Give one of them.")
    if text and Path(text).suffix and names_a_file(text):
        is_sentence = " " in text and not os.path.isfile(expanded(text))  # noqa: PTH113
        return None if is_sentence else expanded(text)
    return None if arguments.file in (None, "-") else expanded(arguments.file)


def _text(given: str | None, file: Path | None, *, timed: bool) -> str | Transcript:
    if file and file.suffix.lower() in TRANSCRIPT_SUFFIXES:
        return mlx_speech.read_transcript(file)
    if file:
        text = read_text(file)
    elif given not in (None, "-"):
        text = str(given)
        if not timed:
            return text
    elif given is None and sys.stdin.isatty():
        raise OptionError("There is no text to speak. Give TEXT or --file, or pipe it in.")
    else:
        text = text_of(sys.stdin.buffer, "Standard input")
    if timed:
        try:
            return mlx_speech.read_transcript(text.encode(errors="replace"))
        except TranscriptError as error:
            raise OptionError(
                "--keep-times needs subtitles. Give an SRT, VTT, ASS or JSON file."
            ) from error
    if text.lstrip()[:20].lower().startswith(("<!doctype", "<html", "<?xml")):
        raise OptionError(f"{file or 'Standard input'} is HTML or XML. Save it as plain text.")
    return prose_of(text) if file and file.suffix.lower() in (".md", ".markdown") else text
