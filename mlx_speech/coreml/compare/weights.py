"""Which weights are at fault.

Converters fold scales and norms into weights, but they treat every layer of a kind alike. So a
weight is at fault when it differs and its like in the other layers do not.
"""

import math
import re
from collections import defaultdict

from mlx_speech.coreml.compare.pairing import Match

Matches = dict[str, Match]


def share_found(matches: Matches) -> float:
    """Of the matrices."""
    return _share([match.found for match in matches.values() if match.is_matrix])


def mostly_sound(matches: Matches) -> bool:
    return _share([match.sound for match in matches.values() if match.is_matrix]) >= 0.5


def faults(matches: Matches) -> Matches:
    """Weights that differ where their like agree."""
    names: set[str] = set()
    for kind in _kinds(matches):
        if len(kind) == 1:
            # With nothing to go by, it must be a matrix that was found, and is not just scaled.
            odd = (name for name, m in kind.items() if m.is_matrix and m.found and not m.sound)
            names.update(odd if mostly_sound(matches) else ())
            continue
        if _share([match.sound for match in kind.values()]) >= 0.5:
            names.update(name for name, match in kind.items() if not match.sound)
        scales = {name: match.scale for name, match in kind.items() if match.sound and match.scale}
        for usual in (1, *scales.values()):
            alike = [
                name for name, scale in scales.items() if math.isclose(scale, usual, rel_tol=0.02)
            ]
            if 2 * len(alike) >= len(kind):
                names.update(scales.keys() - alike)
                break
    return {name: match for name, match in matches.items() if name in names}


def suspects(matches: Matches, layer: str | None, layers: list[str]) -> Matches:
    """Weights of `layer`, or of none of `layers`, that may differ only by being folded."""
    own, others = f"{layer}.", tuple(f"{each}." for each in layers)
    return {
        name: match
        for kind in _kinds(matches)
        # What is scaled or absent in most layers was folded.
        if len(kind) == 1
        or not (layer or any(name.startswith(others) for name in kind))
        or _share([m.found and not m.sound for m in kind.values()]) >= 0.5
        for name, match in kind.items()
        if not match.exact and (name.startswith(own) or not name.startswith(others))
    }


def _kinds(matches: Matches) -> list[Matches]:
    kinds: dict[str, Matches] = defaultdict(dict)
    for name, match in matches.items():
        kinds[re.sub(r"\.\d+\.", "..", name)][name] = match
    return list(kinds.values())


def _share(votes: list[bool]) -> float:
    return sum(votes) / max(1, len(votes))
