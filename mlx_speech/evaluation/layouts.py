"""Clips from the layouts that corpora and other programs use."""

import json
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.files import StrPath, as_compared, expanded
from mlx_speech.core.formats import MEDIA_SUFFIXES
from mlx_speech.core.results import Turn
from mlx_speech.evaluation.clips import Clip
from mlx_speech.evaluation.tables import GUESS_COLUMNS, TEXT_COLUMNS, read_table, seconds
from mlx_speech.formats.reader import read_file, read_transcript

logger = logging.getLogger(__name__)

# Beside a recording, the plain text is what a person wrote. A program's may hold speakers' labels.
_REFERENCE_ORDER = (".txt", ".srt", ".vtt", ".ass", ".json", ".rttm")
_HYPOTHESIS_ORDER = (".json", ".vtt", ".srt", ".ass", ".txt", ".rttm")
_CHAPTER = ".trans.txt"
_FOLDER_TABLES = ("metadata.csv", "metadata.jsonl")


def read_references(source: StrPath) -> list[Clip]:
    """Every clip has a text or turns, unless none has."""
    path = expanded(source)
    if path.suffix.lower() in MEDIA_SUFFIXES and path.is_file():
        clips = _with_neighbours([Clip(path.name, path.name, path.parent)])
    elif (listed := _listed(path, TEXT_COLUMNS)) is None:
        names = _files(path, MEDIA_SUFFIXES)
        clips = _with_neighbours(Clip(name, name, path) for name in names)
    elif all(clip.text is None and clip.turns is None for clip in listed):
        clips = _with_neighbours(listed)
    else:
        clips = listed
    _check(clips, path, "recordings")
    known = [clip for clip in clips if clip.text is not None or clip.turns is not None]
    if known and len(known) < len(clips):
        bare = [clip.name for clip in clips if clip.text is None and clip.turns is None]
        logger.warning(
            "Leaving out %d without a reference, such as %s. For silence, give an empty one.",
            *(len(bare), bare[0]),
        )
    return known or clips


def read_hypotheses(source: StrPath) -> list[Clip]:
    """A file of a folder that cannot be read gives a clip with an `error`."""
    path = expanded(source)
    if path.suffix.lower() in _HYPOTHESIS_ORDER[:-1] and path.is_file() and not _is_list(path):
        return [_written(Clip(path.stem, path.stem, path.parent), [path], _HYPOTHESIS_ORDER)]
    clips = _listed(path, GUESS_COLUMNS + TEXT_COLUMNS)
    if clips is None:
        files = defaultdict(list)
        for name in _files(path, _HYPOTHESIS_ORDER):
            files[name.rpartition(".")[0]].append(path / name)
        clips = [clip for stem, own in files.items() for clip in _hypotheses(stem, path, own)]
    elif clips and all(clip.text is None and clip.turns is None for clip in clips):
        raise TranscriptError(f"{path} has no column of texts. Head one `text`.")
    _check(clips, path, "transcripts")
    return clips


def _check(clips: list[Clip], path: Path, kind: str) -> None:
    if not clips:
        raise TranscriptError(f"{path} holds no {kind}. Check the path.")
    name, count = Counter(clip.name for clip in clips).most_common(1)[0]
    if count > 1:
        raise TranscriptError(f"{path} lists {name:.200} {count} times. Keep one.")


def _is_list(path: Path) -> bool:
    """NeMo calls its JSON lines `.json`, and Excel its tables `.txt`."""
    opening = read_file(path).lstrip().partition("\n")[0]
    return path.name.endswith(_CHAPTER) or bool(
        re.search(r'"audio_filepath"|^(path|file\w*)\t', opening, re.IGNORECASE)
    )


def _listed(path: Path, text_columns: Sequence[str]) -> list[Clip] | None:
    """None for a folder that has no list of its clips."""
    if not path.is_dir():
        if path.name in ("wav.scp", "text"):
            return _kaldi(path.parent)
        if path.name.endswith(_CHAPTER):
            return _librispeech(path.parent, [path.name])
        return _turns(path) if path.suffix.lower() == ".rttm" else read_table(path, text_columns)
    if (path / "wav.scp").is_file() or (path / "text").is_file():
        return _kaldi(path)
    if table := next(filter(Path.is_file, (path / name for name in _FOLDER_TABLES)), None):
        return read_table(table, text_columns)
    chapters = [name for name in _files(path, [".txt"]) if name.endswith(_CHAPTER)]
    return _librispeech(path, chapters) if chapters else None


def _files(folder: Path, suffixes: Iterable[str]) -> list[str]:
    """The paths within the folder, but for hidden ones."""

    def refuse(error: OSError) -> None:
        raise TranscriptError(f"Cannot enter {error.filename}: {error.strerror}. Check its rights.")

    found, endings = [], tuple(suffixes)
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + n for n in names if n.lower().endswith(endings) and n[0] != "."]
    return sorted(found)


def _keyed_lines(path: Path) -> dict[str, str]:
    """Lines of an id and the rest, as Kaldi and LibriSpeech write them."""
    found: dict[str, str] = {}
    for key, *rest in filter(None, (line.split(None, 1) for line in read_file(path).split("\n"))):
        if key in found:
            raise TranscriptError(f"{path} lists {key:.200} twice. Keep one.")
        found[key] = "".join(rest).strip()
    return found


def _kaldi(folder: Path) -> list[Clip]:
    recordings, texts, speakers, segments = (
        _keyed_lines(folder / name) if (folder / name).exists() else {}
        for name in ("wav.scp", "text", "utt2spk", "segments")
    )
    if command := next((key for key, entry in recordings.items() if entry.endswith("|")), None):
        raise TranscriptError(
            f"{folder / 'wav.scp'} gives a command for {command:.200}, and commands are never run. "
            "Put the recording's path there."
        )
    clips = []
    for key in texts or segments or recordings:
        recording, *times = segments.get(key, key).split() or [key]
        if len(times) not in (0, 2):
            raise TranscriptError(f"{folder / 'segments'} needs a start and an end for {key:.200}.")
        span = [seconds(each, str(folder / "segments")) for each in times if each != "-1"]
        clip = Clip(key, recordings.get(recording, recording), folder, texts.get(key))
        start, end = span[0] if span else 0.0, span[1] if span[1:] else None
        clips.append(
            replace(clip, start=start, end=end, columns={"speaker": speakers.get(key, "")})
        )
    return clips


def _librispeech(folder: Path, chapters: Iterable[str]) -> list[Clip]:
    clips = []
    for chapter in map(Path, chapters):
        recordings = _recordings_in(folder / chapter.parent)
        for key, text in _keyed_lines(folder / chapter).items():
            audio = str(chapter.parent / recordings.get(key, f"{key}.flac"))
            clips.append(Clip(key, audio, folder, text, columns={"speaker": key.split("-")[0]}))
    return clips


def _recordings_in(folder: Path) -> dict[str, str]:
    return {f.stem: f.name for f in folder.iterdir() if f.suffix.lower() in MEDIA_SUFFIXES}


def _turns(path: Path) -> list[Clip]:
    """A clip for each recording of an RTTM file."""
    by_recording = read_rttm(path) or {path.stem: []}
    beside = _recordings_in(path.parent)
    alone = beside.get(path.stem) if len(by_recording) == 1 else None
    return [
        Clip(name, beside.get(name) or alone or name, path.parent, turns=turns)
        for name, turns in by_recording.items()
    ]


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    found = defaultdict(list)
    for number, fields in enumerate(map(str.split, read_file(path).split("\n")), 1):
        if not fields or fields[0][0] in ";#" or fields[0] in ("SPKR-INFO", "LEXEME", "NON-SPEECH"):
            continue
        if fields[0].upper() != "SPEAKER" or len(fields) < 8:
            raise TranscriptError(f"{path}, line {number}, is no SPEAKER line of RTTM. Mend it.")
        start, length = (seconds(each, f"{path}, line {number}") for each in fields[3:5])
        found[fields[1]].append(Turn(start, start + length, fields[7]))
    return found


def _with_neighbours(clips: Iterable[Clip]) -> list[Clip]:
    """Each with what the files of its name, beside its recording, say."""
    listings: dict[Path, dict[str, list[Path]]] = {}
    found = []
    for clip in clips:
        path = clip.path
        if path.parent not in listings:
            listings[path.parent] = defaultdict(list)
            for file in path.parent.glob("*"):
                listings[path.parent][as_compared(file.stem)].append(file)
        own = [f for n in (path.stem, path.name) for f in listings[path.parent][as_compared(n)]]
        found.append(_written(clip, own, _REFERENCE_ORDER))
    return found


def _hypotheses(stem: str, folder: Path, files: list[Path]) -> Iterator[Clip]:
    clip = Clip(stem, stem, folder)
    try:
        if [file.suffix for file in files] == [".rttm"] and len(several := _turns(files[0])) > 1:
            yield from several
        else:
            yield _written(clip, files, _HYPOTHESIS_ORDER)
    except TranscriptError as error:
        yield replace(clip, error=str(error))


def _written(clip: Clip, files: list[Path], order: Sequence[str]) -> Clip:
    by_suffix = {file.suffix.lower(): file for file in files}
    text, turns = None, None
    if file := next(filter(None, map(by_suffix.get, order[:-1])), None):
        text, turns = _transcript(file)
    if file := by_suffix.get(".rttm"):
        turns = [turn for each in read_rttm(file).values() for turn in each]
    elif order is _REFERENCE_ORDER:  # A transcript's times are too loose to judge turns by.
        turns = None
    return replace(clip, text=text, turns=turns)


def _transcript(path: Path) -> tuple[str | None, list[Turn] | None]:
    """Its text, and its turns if it names speakers."""
    if path.suffix.lower() == ".txt":
        return read_file(path), None
    if path.suffix.lower() == ".json" and (text := _untimed_json(path)) is not None:
        return text, None
    segments = read_transcript(path).segments
    turns = [Turn(each.start, each.end, each.speaker) for each in segments if each.speaker]
    return "".join(each.text for each in segments), turns or None


def _untimed_json(path: Path) -> str | None:
    """The text of JSON that has no segments, as whisper.cpp's or a service's."""
    try:
        data = json.loads(read_file(path))
        if "segments" in data:
            return None
        parts = data.get("transcription", [data])
        return "".join(part["text"] for part in parts).encode(errors="replace").decode()
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None  # `read_transcript` names the fault.
