"""The limits that a caller sets on subtitles."""

from dataclasses import dataclass

from mlx_speech.core.checks import check_range

LINE_WIDTH, LINE_COUNT = 42, 2


@dataclass(frozen=True)
class CueLimits:
    """None is the default for new cues, and no limit for those that someone has laid out."""

    width: int | None = None
    lines: int | None = None
    words: int | None = None

    def __post_init__(self) -> None:
        check_range("max_line_width", self.width, 1, 10_000, whole=True)
        check_range("max_line_count", self.lines, 1, 1000, whole=True)
        check_range("max_words_per_line", self.words, 1, 10_000, whole=True)
