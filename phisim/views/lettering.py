"""Fitting text into boxes for matplotlib, by the same rules as the player."""

import re
from functools import cache, lru_cache

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

SMALLEST = 9
# matplotlib's own font has no Chinese, Japanese or Korean. These do, on Linux, macOS and Windows.
_EAST_ASIAN = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "Malgun Gothic"),
)


@cache
def properties(font: str, size: float) -> FontProperties:
    installed = set(font_manager.get_font_names())
    family = [
        "DejaVu Sans Mono" if font == "mono" else "DejaVu Sans",
        *(f for f in _EAST_ASIAN if f in installed),
    ]
    # DejaVu is wider than the fonts that browsers use, and scenes leave room for those.
    scale = 1 if font == "mono" else 0.92
    return FontProperties(
        family=family, weight="bold" if font == "bold" else "normal", size=size * scale
    )


@lru_cache(maxsize=4096)
def _letter_width(letter: str, font: str) -> float:
    def measured(text: str) -> float:
        return text_to_path.get_text_width_height_descent(
            text, properties(font, 100), ismath=False
        )[0]

    return (measured(f"|{letter}|") - measured("||")) / 100


def width(text: str, font: str, size: float) -> float:
    return size * sum(_letter_width(letter, font) for letter in text)


def fitted(line: str, room: float, font: str, size: float) -> tuple[str, float]:
    """The line and its size. It shrinks a little, and then loses its end; a number is never cut."""
    natural = width(line, font, size)
    if natural <= room:
        return line, size
    is_number = re.match(r"[-+(]?\d", line) and len(line) < 24
    least = SMALLEST if is_number else min(size, max(11, size - 3))
    size = round(max(size * room / natural - 0.05, least), 1)
    if width(line, font, size) <= room + 0.5:
        return line, size
    if is_number:
        return "", size
    line = line[: int(room / 3) + 1]
    while len(line) > 3 and width(line + "…", font, size) > room:
        line = line[:-1]
    return (line + "…" if len(line) > 3 else ""), size


def wrapped(text: str, room: float, size: float) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and width(f"{lines[-1]} {word}", "sans", size) > room:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines
