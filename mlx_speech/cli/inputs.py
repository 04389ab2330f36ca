"""Which files a command line names, and what each one's output is called."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from mlx_speech.core.errors import AudioError
from mlx_speech.core.files import expanded

MEDIA_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        "3gp aac ac3 aif aifc aiff amr ape au caf flac m4a m4b mka mp2 mp3 mpga oga ogg opus",
        "spx w64 wav wave weba wma wv avi flv m4v mkv mov mp4 mpeg mpg mts ogv qta ts webm wmv",
    )
    for suffix in group.split()
)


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

    A folder stands for its files with these `suffixes`, which messages call `kind`.
    """
    found: dict[Path | None, Input] = {}
    errors = []
    for argument in arguments:
        try:
            for each in _expand(argument, suffixes, kind):
                found.setdefault(each.path and each.path.parent.resolve() / each.path.name, each)
        except OSError as error:
            errors.append(AudioError(f"Cannot read {argument}: {error.strerror}. Check the path."))
        except AudioError as error:
            errors.append(error)
    return _told_apart(list(found.values())), errors


def _expand(argument: str, suffixes: Set[str], kind: str) -> Iterator[Input]:
    path = expanded(argument)
    if argument == "-":
        yield Input(None, Path("stdin"))
    elif not path.is_dir():
        path.stat()
        yield Input(path, Path(path.stem))
    else:
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in suffixes
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and file.is_file()
        ]
        if not files:
            raise AudioError(f"{argument} holds no {kind}. Name the files instead.")
        yield from (Input(file, file.relative_to(path).with_suffix("")) for file in files)


def _told_apart(inputs: list[Input]) -> list[Input]:
    """Lengthen clashing names by the suffix, or else by as many parent folders as it takes."""
    names = [each.name for each in inputs]
    for level in range(1, 64):
        counts = Counter(map(_as_compared, names))
        if len(counts) == len(names):
            break
        names = [
            _longer(each, level) if counts[_as_compared(name)] > 1 else name
            for each, name in zip(inputs, names, strict=True)
        ]
    seen: Counter[str] = Counter()
    result = []
    for each, name in zip(inputs, names, strict=True):
        seen[_as_compared(name)] += 1
        repeat = seen[_as_compared(name)]  # Above 1 only for paths that differ just in case.
        result.append(Input(each.path, name if repeat == 1 else Path(f"{name}-{repeat}")))
    return result


def _longer(each: Input, level: int) -> Path:
    if each.path is None:
        return each.name
    folders = each.path.parent.resolve().parts[1:][-(level // 2) :] if level > 1 else ()
    return each.name.with_name(
        "-".join([*folders, each.path.name if level % 2 else each.path.stem])
    )


def _as_compared(name: Path) -> str:
    """A Mac's file system ignores case and Unicode normalisation."""
    return unicodedata.normalize("NFC", str(name)).casefold()
