"""A folder of test speech, and word error rates. docs/performance.md describes its layout."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path


def rows(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def utterances(folder: Path) -> list[dict]:
    """Those of long/read.flac, each with `start`, `end` and `text`."""
    return json.loads((folder / "long/read.json").read_text(encoding="utf-8"))["utterances"]


def long_text(folder: Path) -> str:
    return " ".join(utterance["text"] for utterance in utterances(folder))


def wer(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """In percent, after Whisper's English normaliser."""
    import jiwer
    from whisper.normalizers import EnglishTextNormalizer

    normalise = EnglishTextNormalizer()
    return 100 * jiwer.wer(list(map(normalise, references)), list(map(normalise, hypotheses)))


def rooms(folder: Path) -> dict[str, list[Path]]:
    """The real recordings, in the groups that are scored together."""
    groups: dict[str, list[Path]] = {"sounds": [], "meetings": [], "talk": [], "song": []}
    for name in sorted(row["file"] for row in rows(folder, "real.tsv")):
        group = "meetings" if name.startswith(("talk/ami_", "talk/harper_")) else name.split("/")[0]
        groups.get(group, []).append(folder / name)
    return groups


def wer_of(files: Sequence[Path], hypotheses: Sequence[str]) -> float:
    """Against the `.txt` beside each recording."""
    return wer([file.with_suffix(".txt").read_text(encoding="utf-8") for file in files], hypotheses)
