"""What the report on an encoder, or another part, shows."""

import math
from html import escape

import numpy as np

from mlx_speech.coreml import display
from mlx_speech.coreml.part.effect import aligned
from mlx_speech.coreml.part.results import Measurements
from mlx_speech.coreml.verdict import percent
from mlx_speech.text.tables import Rows, columns, html_table

_STRETCHES = 6


def text(result: Measurements) -> str:
    changes = [f"  {ours!r} -> {theirs!r}" for ours, theirs in result.changed_words]
    return display.text(
        result,
        _subject(result),
        _verdict(result),
        columns(_frames(result)),
        columns(_layers(result), left=(0, 1)) if result.layers else "",
        "\n".join([result.effect, *changes, *_timing(result)]),
    )


def page(result: Measurements) -> str:
    errors = [each.error for each in result.layers if each.tensor]
    by_frame = {"": result.frame_errors}
    plots = [
        display.plot("Error by frame", "seconds", by_frame, result.tolerance, result.frame_seconds)
    ]
    plots += [display.plot("Error by layer", "layers, in order", {"": errors})] if errors else []
    words = (
        escape(ours) if ours == theirs else f"<del>{escape(ours)}</del> <ins>{escape(theirs)}</ins>"
        for ours, theirs in aligned(result.mlx_text or "", result.coreml_text or "")
    )
    paragraphs = (f"<p>{each}</p>" for each in (result.effect, " ".join(words), *_timing(result)))
    failed = [each.layer == result.first_divergent_layer for each in result.layers]
    table = html_table(_layers(result), failed) if result.layers else ""
    return display.page(result, _subject(result), _verdict(result), plots, *paragraphs, table)


def _subject(result: Measurements) -> str:
    return f"The {result.part} of {result.model}"


def _frames(result: Measurements) -> Rows:
    rows, errors = [["seconds", "median error", "worst frame"]], np.array(result.frame_errors)
    step = math.ceil(len(errors) / _STRETCHES)
    for first in range(0, len(errors), step):
        own = np.sort(errors[first : first + step])
        start, end = (frame * result.frame_seconds for frame in (first, first + len(own)))
        rows.append([f"{start:.1f}-{end:.1f}", percent(own[len(own) // 2]), percent(own[-1])])
    return rows


def _layers(result: Measurements) -> Rows:
    header = "error" if result.unrounded_error is None else "error without rounding"
    rows = [
        [each.layer, *((each.tensor, percent(each.error)) if each.tensor else ("none", ""))]
        for each in result.layers
    ]
    return [["layer", "nearest tensor", header], *rows]


def _timing(result: Measurements) -> list[str]:
    if result.coreml_ms is None:
        return []
    return [f"MLX took {result.mlx_ms:.1f} ms, and Core ML {result.coreml_ms:.1f} ms."]


def _verdict(result: Measurements) -> str:
    if not result.passed:
        return "Diverged"
    error = percent(result.error)
    if result.unrounded_error is None:
        return f"Passed: the output is off by {error}, within {percent(result.tolerance)}"
    undone = percent(result.unrounded_error)
    return f"Passed: the output is off by {error}, and by {undone} without rounding"
