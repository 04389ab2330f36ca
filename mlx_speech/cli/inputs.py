"""Which files a command line names, and what each one's output is called."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import mlx_speech
from mlx_speech.cli import console
from mlx_speech.core.errors import AudioError, OptionError
from mlx_speech.core.files import as_compared, expanded
from mlx_speech.core.formats import MEDIA_SUFFIXES, WRITTEN_FORMATS

# Any other file is opened to see. These would only cost time.
_NEVER_SOUND = {*WRITTEN_FORMATS, "rttm", "csv", "pdf", "jpg", "jpeg", "png", "heic", "gif", "zip"}


@dataclass(frozen=True)
class Input:
    path: Path | None
    """None stands for standard input."""
    name: Path
    """The output's path within the output folder, without the format's suffix."""

    def output(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.name}.{suffix}"


def find_inputs(
    arguments: Sequence[str],
    suffixes: Set[str] = MEDIA_SUFFIXES,
    kind: str = "audio or video files",
) -> tuple[list[Input], list[AudioError]]:
    """The inputs, each once and with a name of its own, and the arguments that give none.

    A folder stands for its files with these `suffixes` or with sound in them, which messages call
    `kind`.
    """
    found: dict[Path | None, Input] = {}
    errors: list[AudioError] = []
    for argument in arguments:
        try:
            for each in _expand(argument, suffixes, kind, errors):
                found.setdefault(each.path and each.path.parent.resolve() / each.path.name, each)
        except OSError as error:
            errors.append(AudioError(f"Cannot read {argument}: {error.strerror}. Check the path."))
        except AudioError as error:
            errors.append(error)
    return _told_apart(list(found.values())), errors


def _expand(
    argument: str, suffixes: Set[str], kind: str, errors: list[AudioError]
) -> Iterator[Input]:
    path = expanded(argument)
    if argument == "-":
        yield Input(None, Path("stdin"))
    elif not argument:  # As an unset shell variable leaves. It would mean the current folder.
        raise OptionError("An input's name is empty. Give a file, or . for this folder.")
    elif not path.is_dir():
        path.stat()
        yield Input(path, Path(path.stem))
    else:
        files = sorted(file for file in _walk(path, errors) if _is_wanted(file, suffixes))
        if not files:
            raise AudioError(f"{argument} holds no {kind}. Name the files instead.")
        yield from (Input(file, file.relative_to(path).with_suffix("")) for file in files)


def _walk(folder: Path, errors: list[AudioError]) -> Iterator[Path]:
    """The files that are not hidden."""

    def shut(error: OSError) -> None:
        errors.append(
            AudioError(f"Cannot enter {error.filename}: {error.strerror}. Check its rights.")
        )

    for parent, folders, names in os.walk(folder, onerror=shut):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            console.say(f"warning: {link} is a link, and is not searched. Name it to include it.")
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _is_wanted(file: Path, suffixes: Set[str]) -> bool:
    """A file with a known suffix counts even if it cannot be read, so that it is reported."""
    if not os.path.isfile(file):  # noqa: PTH113
        return file.suffix.lower() in suffixes and not os.path.exists(file)  # noqa: PTH110
    if file.suffix.lower() in suffixes:
        return True
    unknown = suffixes is MEDIA_SUFFIXES and file.suffix[1:].lower() not in _NEVER_SOUND
    return unknown and mlx_speech.has_audio(file)


def _told_apart(inputs: list[Input]) -> list[Input]:
    """Lengthen clashing names by the suffix, or else by as many parent folders as it takes."""
    names = [each.name for each in inputs]
    for level in range(1, 64):
        counts = Counter(map(as_compared, names))
        if len(counts) == len(names):
            break
        names = [
            _longer(each, level) if counts[as_compared(name)] > 1 else name
            for each, name in zip(inputs, names, strict=True)
        ]
    seen: Counter[str] = Counter()
    result = []
    for each, name in zip(inputs, names, strict=True):
        seen[as_compared(name)] += 1
        repeat = seen[as_compared(name)]  # Above 1 only for paths that differ just in case.
        result.append(Input(each.path, name if repeat == 1 else Path(f"{name}-{repeat}")))
    return result


def _longer(each: Input, level: int) -> Path:
    if each.path is None:
        return each.name
    folders = each.path.parent.resolve().parts[1:][-(level // 2) :] if level > 1 else ()
    return each.name.with_name(
        "-".join([*folders, each.path.name if level % 2 else each.path.stem])
    )


def recording_of(transcript: Path, remembered: str | None) -> Path | None:
    """The one that it remembers, or that of its name. `film.en.srt` also goes with `film.mkv`."""
    if remembered and os.path.isfile(path := transcript.resolve().parent / remembered):  # noqa: PTH113
        return path.resolve()
    suffixes = sorted(MEDIA_SUFFIXES | {suffix.upper() for suffix in MEDIA_SUFFIXES}, reverse=True)
    stems = [
        transcript.stem,
        re.sub(r"\.([a-z]{2,3}(-\w+)?|edited-\d+|new(-\d+)?)$", "", transcript.stem),
    ]
    paths = (transcript.parent / (stem + suffix) for stem in stems for suffix in suffixes)
    return next(filter(os.path.isfile, paths), None)
