"""A live session's file, against the same words written at once."""

import io
import itertools
import json
import re

import docx
import numpy as np
import pytest

from mlx_speech import Transcript, Word, format_transcript, read_transcript
from mlx_speech.core.formats import WRITTEN_FORMATS
from mlx_speech.formats import cues
from mlx_speech.formats.growing import GrowingTranscript
from mlx_speech.text.timeline import sentences_of
from tests.support import STORY_TEXT, count_calls

EMPTY = Transcript(segments=(), duration=0, model="m", language="en")


def talk(count, seed=0):
    random, said = np.random.default_rng(seed), [*STORY_TEXT.split(), "Um,", "</script>", '"a":']
    starts = np.cumsum(random.choice([0.05, 0.3, 0.3, 0.4, 2.5], count)).round(3).tolist()
    return [
        Word(f" {said[n % len(said)]}", start, start + 0.04, 0.9, "AB"[n // 170 % 2])
        for n, start in enumerate(starts)
    ]


def grown(words, kind, **options):
    growing = GrowingTranscript(EMPTY, kind, **options)
    for first in range(0, len(words), 37):
        growing.add(words[first : first + 37])
    return growing.content(words[-1].end)


def at_once(words, kind, **options):
    segments = tuple(sentences_of(words))
    whole = Transcript(segments=segments, duration=words[-1].end, model="m", language="en")
    return format_transcript(whole, kind, **options)


def read(content, kind):
    if kind == "docx":
        return [each.text for each in docx.Document(io.BytesIO(content)).paragraphs]
    if kind == "html":
        before, data, after = re.split(
            r'(?<=id="transcript" type="application/json">)([^<]*)', content
        )
        return before, json.loads(data), after
    return content


@pytest.mark.parametrize("kind", WRITTEN_FORMATS)
def test_it_is_the_file_of_all_the_words(kind):
    words = talk(50 if kind in ("srt", "vtt", "ass") else 500)
    ours, theirs = (read(way(words, kind, remove_fillers=True), kind) for way in (grown, at_once))
    assert ours == theirs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["srt", "vtt", "ass"])
def test_long_subtitles_have_every_word_once_and_never_overlap(kind, seed, tmp_path):
    found = []
    for way in (grown, at_once):
        (path := tmp_path / f"a.{kind}").write_text(way(talk(500, seed), kind, max_line_width=30))
        found.append(read_transcript(path))
    assert found[0].text.split() == found[1].text.split()
    assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(found[0].segments))


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass", "json", "html"])
def test_a_save_formats_only_the_latest_words(kind, monkeypatch):
    growing = GrowingTranscript(EMPTY, kind)
    growing.add(words := talk(1500))
    laid_out = count_calls(monkeypatch, cues, "lay_out")
    described = count_calls(monkeypatch, Transcript, "to_dict")
    growing.content(words[-1].end)
    done = sum(len(each[0]) for each in laid_out) + sum(len(each[0].words) for each in described)
    assert 0 < done < 200
