"""What every comparison has in common."""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any

_MOST_NAMED = 4


@dataclass(frozen=True, kw_only=True)
class Verdict:
    model: str
    package: str
    runtime: str
    """What ran the package: Apple's runtime, or "MIL reference evaluation"."""
    tolerance: float
    first_overflow: str | None
    findings: tuple[str, ...]
    """Each fault in a sentence. Empty when the comparison passed."""
    notes: tuple[str, ...] = ()
    """What is no fault and worth knowing, such as what could not be checked."""

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with None for what is not finite."""
        text = json.dumps({"passed": self.passed} | dataclasses.asdict(self))
        return dict(json.loads(text, parse_constant=lambda name: None))


def listing(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if items[_MOST_NAMED:] else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def percent(share: float) -> str:
    digits = 2 if share < 0.01 else 1 if share < 0.1 else 0
    return f"{share:.{digits}%}" if math.isfinite(share) else "infinity"


def overflow_finding(operation: str | None) -> list[str]:
    return [f"The first operation to overflow float16 is {operation}."] if operation else []
