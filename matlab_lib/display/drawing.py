"""The palette and the few SVG shapes that every picture is made of."""

import base64
import math
import re
import textwrap
from dataclasses import dataclass, replace
from functools import cache
from html import escape
from importlib.resources import files
from typing import SupportsFloat

import numpy as np

from . import slides

# One meaning for each colour, throughout the course. They are told apart with any colour blindness.
PALETTE = {
    "a": "#2b8cd6",
    "b": "#e69f00",
    "c": "#009e73",
    "scratch": "#b07cc6",
    "hit": "#7f8c99",
    "miss": "#e0402a",  # also whatever is wrong
}
WIDTH = 760  # what is left of a 900-pixel pane beside a cell's prompt
SMALLEST_TYPE = 10  # pixels, so that a picture shown at LEAST_SCALE has none under 9
LEAST_SCALE = 0.92  # with less room than this, a picture scrolls
MOST_CONDENSED = 0.7

# Each colour on JupyterLab's light theme, and on its dark one.
THEME = {
    "ink": ("#1f2328", "#e6e8ea"),
    "soft": ("#59636e", "#a8b0b9"),
    "rule": ("#b9bfc6", "#5c636b"),
    "paper": ("#ffffff", "#111111"),
}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

Box = tuple[float, float, float, float]  # x, y, width and height


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def stylesheet() -> str:
    colours = "".join(f".ml-{role}{{color:{colour}}}" for role, colour in PALETTE.items())
    return asset("drawing.css").partition("*/")[2] + colours


def theme_rules(colours: dict[str, tuple[str, str]]) -> str:
    """CSS variables for an SVG image.

    An image sees none of the page's styles, but does see its colour scheme, which JupyterLab sets with the
    theme. It brings its own paper, so that it can be read wherever the two disagree.
    """
    light, dark = ("".join(f"--{name}:{pair[n]};" for name, pair in colours.items()) for n in (0, 1))
    return f":root{{{light}background:var(--paper)}}@media(prefers-color-scheme:dark){{:root{{{dark}}}}}"


def printable(words: str) -> str:
    """With a stand-in for each control character, since one is enough to break an SVG."""
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", words)


def image(svg: str, least_width: float, alt: str) -> str:
    # JupyterLab removes inline SVG from a notebook that it has not run, but keeps an image.
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{escape(printable(alt))}" style="min-width:{least_width:.0f}px" src="{source}">'


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing, what it shows in words, and a summary for places where no picture can appear."""

    body: str
    width: float
    height: float
    alt: str
    summary: str

    def svg(self) -> str:
        box = f"-8 -8 {self.width + 16:g} {self.height + 16:g}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="ml-drawing" viewBox="{box}" '
            f'width="{self.width + 16:g}">'
            f"<style>{theme_rules(THEME)}{stylesheet()}</style>{self.body}</svg>"
        )

    def save(self, path: slides.FilePath) -> None:
        """Write it to an .svg file, in the light colours."""
        slides.write(path, "this picture", {".svg": self._on_paper})

    def _on_paper(self) -> str:
        """With its height, paper and spaces spelt out, which only a browser can do without."""
        size = f'width="{self.width + 16:g}" height="{self.height + 16:g}"'
        paper = f'<rect x="-8" y="-8" {size} fill="var(--paper)"/>'
        opening = f'<svg xml:space="preserve" height="{self.height + 16:g}" '
        svg = replace(self, body=paper + self.body).svg()
        return slides.in_light_colours(svg.replace("<svg ", opening, 1))

    def _repr_html_(self) -> str:
        return image(self.svg(), (self.width + 16) * LEAST_SCALE, self.alt)

    def __repr__(self) -> str:
        return self.summary


def number(value: SupportsFloat) -> str:
    """Short enough for a cell: whole numbers in full, and others to three figures."""
    value = float(value)
    if math.isfinite(value) and (value.is_integer() or abs(value) >= 1000) and abs(value) < 1e6:
        return str(round(value))
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _at(value: float) -> str:
    return f"{round(value, 1):g}"


def classes(names: str) -> str:
    return " ".join(f"ml-{name}" for name in names.split())


def rect(x: float, y: float, width: float, height: float, style: str) -> str:
    size = f'width="{_at(width)}" height="{_at(height)}"'
    return f'<rect class="{classes(style)}" x="{_at(x)}" y="{_at(y)}" {size}/>'


def ems(content: str) -> float:
    """About how wide this is in the widest of our fonts, in multiples of the type's size."""
    return sum(0.37 if letter in " .,:-[]()fijlrt" else 0.64 for letter in content)


def text(
    x: float, y: float, content: object, style: str = "", size: float = 0, condensed_to: float = 0
) -> str:
    """`y` is the baseline. `content` is escaped, so a reader's text stays text."""
    options = f' class="{classes(style)}"' if style else ""
    if size:
        options += f' font-size="{_at(size)}"'
    if condensed_to:
        options += f' textLength="{_at(condensed_to)}" lengthAdjust="spacingAndGlyphs"'
    return f'<text x="{_at(x)}" y="{_at(y)}"{options}>{escape(printable(str(content)), quote=False)}</text>'


def paragraph(top: float, width: float, content: str, style: str = "") -> tuple[str, float]:
    """Text broken into lines, and where it ends."""
    lines = textwrap.wrap(content, int(width / 6.5))
    drawn = "".join(text(0, top + 16 * n + 12, line, style) for n, line in enumerate(lines))
    return drawn, top + 16 * len(lines)


def path(segments: list[Box], style: str) -> str:
    """Straight segments, each (x, y, dx, dy)."""
    steps = "".join(f"M{_at(x)} {_at(y)}l{_at(dx)} {_at(dy)}" for x, y, dx, dy in segments)
    return f'<path class="{classes(style)}" d="{steps}"/>'


def least_cell(content: str) -> float:
    """The width of the narrowest cell in which this can be read."""
    return ems(content) * SMALLEST_TYPE * MOST_CONDENSED / 0.9


def cell_text(x: float, y: float, width: float, height: float, content: str) -> str:
    """`content` in the middle of a cell. Small type is condensed before it is made smaller still."""
    room, length = width * 0.9, max(ems(content), 0.1)
    roomy = min(13, height * 0.62, room / length)
    size = max(roomy, min(SMALLEST_TYPE, room / (length * MOST_CONDENSED)))
    condensed_to = room if size > room / length else 0
    return text(x + width / 2, y + height / 2 + size * 0.36, content, "mid", size, condensed_to)


def grid(x: float, y: float, rows: int, cols: int, width: float, height: float, role: str) -> str:
    """An empty grid of cells of `width` x `height`, framed in the colour of `role`."""
    rules = [(x, y + row * height, cols * width, 0.0) for row in range(1, rows) if height >= 4]
    rules += [(x + col * width, y, 0.0, rows * height) for col in range(1, cols) if width >= 4]
    return path(rules, "rule") + rect(x, y, cols * width, rows * height, f"frame {role}")


def matrix(
    x: float, y: float, values: np.ndarray, cell: float, role: str, marks: np.ndarray | None, mark: str
) -> str:
    """A 2-D array with its values. Where `marks` is true, the cell is drawn in the style `mark`."""
    parts = [grid(x, y, values.shape[0], values.shape[1], cell, cell, role)]
    for (row, col), value in np.ndenumerate(values):
        left, top = x + col * cell, y + row * cell
        if marks is not None and marks[row, col]:
            parts.append(rect(left, top, cell, cell, mark or f"read {role}"))
        parts.append(cell_text(left, top, cell, cell, number(value)))
    return "".join(parts)
