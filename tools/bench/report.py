"""Tables and the chart, and their places in the docs."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
CHART = PAGE.with_name("benchmark.svg")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_section(name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`."""
    pattern = rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)"
    page, count = re.subn(pattern, lambda _: text, PAGE.read_text(encoding="utf-8"), flags=re.S)
    if count != 1:
        raise SystemExit(f"{PAGE} has no place marked <!-- {name} -->.")
    PAGE.write_text(page, encoding="utf-8")


def chart(groups: dict[str, dict[str, float]]) -> str:
    """Bars of seconds for each runtime, each group on a scale of its own."""
    shapes, y = [], 8
    for title, bars in groups.items():
        shapes.append(f'<text x="12" y="{y + 18}" font-weight="bold">{title}</text>')
        y += 26
        for runtime, seconds in bars.items():
            width = 380 * seconds / max(bars.values())
            colour = "#0b6bcb" if runtime.startswith("mlx-speech") else "#a9b1ba"
            shapes += [
                f'<text x="182" y="{y + 13}" text-anchor="end">{runtime}</text>',
                f'<rect x="190" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>',
                f'<text x="{196 + width:.0f}" y="{y + 13}">{seconds:.1f} s</text>',
            ]
            y += 21
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y + 10}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
