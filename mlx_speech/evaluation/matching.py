"""Which of another program's transcripts belongs to which reference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlx_speech.core.files import as_compared
from mlx_speech.core.formats import MEDIA_SUFFIXES
from mlx_speech.evaluation.clips import Clip

_Key = tuple[str, ...]


def matched(references: Sequence[Clip], hypotheses: Sequence[Clip]) -> dict[Clip, Clip]:
    """By name, or else by the longest ending of their paths that only the two of them share.

    Programs write from other folders, and drop or keep the recording's suffix as they like.
    """
    by_name = {each.name: each for each in hypotheses}
    pairs = {
        clip: guess
        for clip in references
        if (guess := by_name.get(clip.name)) and (guess.start == clip.start or not guess.start)
    }
    if len(pairs) == len(references):
        return pairs
    taken = set(pairs.values())
    ours = _by_ending([clip for clip in references if clip not in pairs])
    theirs = _by_ending([each for each in hypotheses if each not in taken])
    for key in sorted(ours.keys() & theirs.keys(), key=lambda key: (-len(key), key)):
        clips = [clip for clip in ours[key] if clip not in pairs]
        guesses = [each for each in theirs[key] if each not in taken]
        if len(clips) == len(guesses) == 1:
            pairs[clips[0]] = guesses[0]
            taken.add(guesses[0])
    return pairs


def _by_ending(clips: Sequence[Clip]) -> dict[_Key, list[Clip]]:
    found = defaultdict(list)
    for clip in clips:
        for key in dict.fromkeys(_endings(clip)):
            found[key].append(clip)
    return found


def _endings(clip: Clip) -> Iterator[_Key]:
    """The more that a key says, the longer it is."""
    for path in dict.fromkeys((clip.audio, clip.name)):
        *folders, name = as_compared(path).replace("\\", "/").split("/")
        stem, _, suffix = name.rpartition(".")
        names = [(stem,), (stem, suffix)] if f".{suffix}" in MEDIA_SUFFIXES else [(name,)]
        for first in range(len(folders) + 1):
            for last in names:
                yield (*folders[first:], *last, f"{clip.start:.2f}")
    if clip.start and clip.name == clip.audio:  # The only stretch of its recording.
        yield (*names[0], "0.00")
