"""Turns a Matplotlib figure into an SVG image that follows JupyterLab's theme.

A chart is drawn in the light colours. In its SVG, each of those is then replaced by a CSS variable that has a
dark value too. Matplotlib is slow to import, so it loads on first use.
"""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..errors import KernelError
from ..instruments import interrupts
from . import slides
from .drawing import THEME, image, measured_html, printable, theme_rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Charts compare kernels, not buffers, so they keep clear of the colours of a, b and c.
_LIGHT_AND_DARK = THEME | {
    "bar": ("#66727f", "#8794a1"),
    "faint": ("#c5ccd3", "#3f464e"),
    "grid": ("#e6e9ec", "#292d32"),
    "wine": ("#882255", "#f08fbf"),
    "indigo": ("#4a5fc1", "#a3b0ff"),
    "olive": ("#7d7020", "#cfc46a"),
}
COLOUR = {name: light for name, (light, _) in _LIGHT_AND_DARK.items()}
WIDTH = 740  # pixels, at 100 to the inch
LEAST_WIDTH = 520  # at which its text is 9 pixels high
_RASTER_DPI = 130

_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
# Any, because Matplotlib's types accept only a literal name as a key.
_STYLE: Any = dict.fromkeys(_INKED, COLOUR["ink"]) | {
    "font.size": 9.5,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # which is as wide, for a browser that lacks the first
    "axes.facecolor": COLOUR["paper"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "the same each time",  # or the ids in the SVG would be random
}


@dataclass(frozen=True, repr=False)
class Chart:
    _figure: "Figure"
    _svg: str
    alt: str

    @property
    def png(self) -> bytes:
        """In the light colours."""
        file = io.BytesIO()
        with interrupts.deferred():
            self._figure.savefig(file, format="png", dpi=_RASTER_DPI)
        return file.getvalue()

    def save(self, path: slides.FilePath) -> None:
        """Write it to an .svg or .png file, in the light colours."""
        svg = slides.in_light_colours(self._svg)
        slides.write(path, "a chart", {".svg": lambda: svg, ".png": lambda: self.png})

    def _repr_html_(self) -> str:
        # The layout depends on the machine and its fonts.
        return measured_html(image(self._svg, LEAST_WIDTH, self.alt))

    def __repr__(self) -> str:
        return self.alt


@interrupts.deferred()  # Matplotlib imports modules as it draws, and an interrupted import stays broken
def chart(title: str, height: float, draw: Callable[["Figure"], None]) -> Chart:
    """`draw` fills in the figure, which already has its title. `height` is in inches."""
    if not find_spec("matplotlib"):  # as in a browser
        raise KernelError("A chart needs Matplotlib, and so needs the course installed on your computer.")
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s)Glyph .* missing from")  # the browser has more fonts
        figure = Figure(figsize=(WIDTH / 100, height), layout="constrained", facecolor=COLOUR["paper"])
        # Matplotlib looks for mathematics as it wraps, even if told not to, so each $ has to be escaped.
        heading = printable(title).replace("$", r"\$")
        figure.suptitle(
            heading, x=0.012, ha="left", fontweight="bold", fontsize=10.5, wrap=True, parse_math=True
        )
        figure.get_layout_engine().set(h_pad=0.08)  # type: ignore[union-attr, call-arg]
        draw(figure)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        file = io.StringIO()
        figure.savefig(file, format="svg", dpi=_RASTER_DPI, metadata=no_metadata)
    return Chart(figure, _themed(file.getvalue()), title)


def _themed(svg: str) -> str:
    """Matplotlib's SVG on one line, at our width, and with variables in place of the light colours."""
    svg = printable(svg[svg.index("<svg") :])  # without the XML header
    svg = re.sub(r'width="[\d.]+pt" height="[\d.]+pt"', f'width="{WIDTH}"', svg, count=1)
    for name, light in COLOUR.items():
        svg = re.sub(f"(fill|stroke): {light}", rf"\1: var(--{name})", svg)
    svg = svg.replace(f'fill="{COLOUR["faint"]}"', 'style="fill: var(--faint)"')  # behind a hatch
    svg = re.sub(r"\s*\n\s*", " ", svg)
    return svg.replace("</style>", f"{theme_rules(_LIGHT_AND_DARK)}</style>", 1)
