"""`mlx-speech speak`."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs, playing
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
    def load() -> mlx_speech.Speaker:
        return mlx_speech.load_speaker(arguments.model, **shared.load_options(arguments))

    if arguments.list_voices:
        console.write("".join(f"{name}\n" for name in load().voices))
        return 0
    output, subtitles = arguments.output, arguments.subtitles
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
    options["pronounce"] = dict(Delivery.parse(options).pronounce or ())  # A pipe reads only once.
    check_apart(
        [output, subtitles], [file := _file(arguments), arguments.voice, arguments.pronounce]
    )
    for path in filter(None, (output, subtitles)):
        check_writable(path)
    text = _text(arguments.text, file, timed=arguments.keep_times)
    check_text(text if isinstance(text, str) else text.text)
    model, timeline = load(), _Timeline(needs_words=bool(subtitles))
    with console.progress() as show:
        show("Speaking", 0, None)
        pieces = model.stream(text, progress=functools.partial(show, "Speaking"), **options)
        if play:
            play(timeline.following(pieces))
        else:
            mlx_speech.Speech.save_stream(timeline.following(pieces), output)
    if subtitles:
        transcript = Transcript(
            segments=tuple(sentences_of(timeline.words)),
            duration=timeline.seconds,
            model=model.name,
        )
        kind, audio = outputs.format_of(subtitles), outputs.path_from(subtitles, output)
        assert kind
        write_file(subtitles, mlx_speech.format_transcript(transcript, kind, audio=audio))
    return 0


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
