"""A folder of test speech, as tables for `evaluate`. docs/performance.md describes its layout."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

Row = dict[str, str]
INTERVIEWS = ("talk/nasa_podcast_ep414.mp3", "talk/loc_fountain_hughes_1949.mp3")
NOT_PARAKEETS = ("ja", "zh", "tr", "ar", "id")


def rows(folder: Path, name: str) -> list[Row]:
    with (folder / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def utterances(folder: Path) -> list[dict]:
    """Those of long/read.flac, each with `start`, `end` and `text`."""
    return json.loads((folder / "long/read.json").read_text(encoding="utf-8"))["utterances"]


def long_text(folder: Path) -> str:
    return " ".join(utterance["text"] for utterance in utterances(folder))


def voices(folder: Path) -> list[Row]:
    """The short clips, each with its `group`: sentences, learners or words."""
    return [row | {"group": row["file"].split("/")[1]} for row in rows(folder, "voices.tsv")]


def can_read(model: str, row: Row) -> bool:
    return model != "parakeet" or row.get("language") not in NOT_PARAKEETS


def hard_clips(folder: Path) -> list[Row]:
    """LibriSpeech test-other only: the other clips of en/ are in Parakeet's training data."""
    return [
        row | {"group": "other", "language": "en", "speaker": row["file"].split("-")[1]}
        for row in rows(folder, "en.tsv")
        if "other-" in row["file"]
    ]


def with_turns(folder: Path) -> list[Path]:
    files = (folder / row["file"] for row in rows(folder, "real.tsv"))
    return sorted(file for file in files if file.with_suffix(".rttm").exists())


def rooms(folder: Path) -> list[Row]:
    """The real recordings, each with its `group`: meetings, talk, song or sounds."""
    found = []
    for index, row in enumerate(rows(folder, "real.tsv")):
        name, group = row["file"], row["file"].split("/")[0]
        if group == "calls":  # Their words were never transcribed.
            continue
        beside = (folder / name).with_suffix(".txt")
        found.append(
            {
                "file": name,
                "group": "meetings" if name.startswith(("talk/ami_", "talk/harper_")) else group,
                "half": "check" if index % 2 else "tune",
                "text": "" if group == "sounds" else " ".join(beside.read_text("utf-8").split()),
            }
        )
    return found


def write_table(folder: Path, chosen: Iterable[Row], path: Path) -> Path:
    """References that `evaluate` can read wherever `path` is."""
    placed = [row | {"file": str((folder / row["file"]).resolve())} for row in chosen]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, placed[0])
        writer.writeheader()
        writer.writerows(placed)
    return path
