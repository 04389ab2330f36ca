"""The object that `evaluate` returns."""

from dataclasses import dataclass
from typing import Any

from mlx_speech.core.files import StrPath, expanded
from mlx_speech.evaluation import page, summary
from mlx_speech.evaluation.scores import Findings

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Evaluation(Findings):
    """Each system's scores, in the order given, models first. See docs/evaluating.md."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "by": self.by,
            "normalizers": list(self.normalizers),
            "collar": self.collar,
            "against": self.against,
            "systems": [system.to_dict() for system in self.systems],
        }

    def to_text(self) -> str:
        return summary.as_text(self)

    def to_html(self, folder: StrPath = ".") -> str:
        """One offline page. folder: where it will lie, so that it finds the recordings."""
        return page.as_html(self, expanded(folder))
