"""Tables, pictures of matrices, and charts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cache import Cache
from ..errors import LimitError
from ..inputs import as_float32
from ..instruments.probes.cache import misses_by_element
from ..instruments.probes.trace import Trace
from .chart import COLOUR, Chart, chart
from .drawing import PALETTE, WIDTH, Picture, matrix, number, rect, text
from .script import roles_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["addresses", "bars", "checklist", "lines", "matrices", "misses", "roofline", "table"]

MAX_SIDE = 24
_SERIES = (("ink", "o", "-"), ("wine", "s", "--"), ("indigo", "^", "-."), ("olive", "D", ":"))


@dataclass(frozen=True, repr=False)
class Table:
    text: str

    def __repr__(self) -> str:
        return self.text


def table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> Table:
    """Aligned text. A measured value counts as 11 wide, so the rest is laid out alike on every machine."""
    cells = [[_cell(value) for value in row] for row in ([header] if header else []) + list(rows)]
    columns = range(max(map(len, cells), default=0))
    cells = [row + [""] * (len(columns) - len(row)) for row in cells]
    widths = [max(11 if "‹" in row[n] else len(row[n]) for row in cells) for n in columns]
    if header:
        cells.insert(1, ["-" * width for width in widths])
    lines = ["   ".join((str.rjust if n else str.ljust)(row[n], widths[n]) for n in columns) for row in cells]
    return Table("\n".join(line.rstrip() for line in lines))


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if float(value).is_integer() and abs(float(value)) < 1e12 else number(value)
    return f"{value:,}" if isinstance(value, int | np.integer) and not isinstance(value, bool) else str(value)


def matrices(
    arrays: Mapping[str, Any],
    *,
    marks: Mapping[str, Any] | None = None,
    title: str = "",
    wrong: bool = False,
    colours: str = "",
) -> Picture:
    """Grids side by side. `marks` holds a boolean mask for some of them, drawn as mistakes if `wrong`.

    `colours` has a letter, a, b or c, for each grid. By default the last is c and the others alternate.
    """
    grids = {str(name): np.atleast_2d(as_float32(array, name)) for name, array in arrays.items()}
    for name, values in grids.items():
        if values.ndim > 2 or max(values.shape) > MAX_SIDE:
            raise LimitError(
                f"matrices draws up to {MAX_SIDE} x {MAX_SIDE}, but {name} has shape {values.shape}"
            )
    if colours and (len(colours) != len(grids) or set(colours) - set("abc")):
        raise ValueError(f"colours needs one of a, b and c for each of {len(grids)} grids, not {colours!r}")
    cell = max(14, min(38, (WIDTH - 36 * len(grids)) // max(1, sum(v.shape[1] for v in grids.values()))))
    x, top, parts = 0.0, 44 if title else 20, [text(0, 10, title, "bold")]
    for n, (name, values) in enumerate(grids.items()):
        role = colours[n] if colours else "c" if n == len(grids) - 1 and n else "ab"[n % 2]
        mask = np.atleast_2d(marks[name]) if marks and name in marks else None
        parts += [
            text(x, top - 7, name, "code"),
            matrix(x, top, values, cell, role, mask, "read remainder miss" * wrong),
        ]
        x += max(values.shape[1] * cell, 7.3 * len(name)) + 36
    height = top + cell * max((len(values) for values in grids.values()), default=0)
    summary = "\n".join(f"{name}: " + " / ".join(map(_cell, values)) for name, values in grids.items())
    return Picture(
        "".join(parts), max(x - 36, 7.6 * len(title)), height, f"{title} {summary}".strip(), summary
    )


def checklist(
    rows: Mapping[str, Mapping[str, bool]], *, title: str, yes: str = "yes", no: str = "no"
) -> Picture:
    """A grid of ticks and crosses: `rows[row][column]`."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    left = 12 + 6.8 * max(map(len, rows), default=0)
    width = max(84, 14 + 6.8 * max(map(len, columns), default=0))
    parts = [text(0, 10, title, "bold")]
    parts += [text(left + (n + 0.5) * width, 38, column, "mid") for n, column in enumerate(columns)]
    for m, (name, row) in enumerate(rows.items()):
        y = 46 + 27 * m
        parts.append(text(left - 8, y + 17, name, "end"))
        for n, column in enumerate(columns):
            style, words = ("tint hit", f"✓ {yes}") if row[column] else ("resident miss", f"✕ {no}")
            parts += [
                rect(left + n * width, y, width - 3, 24, style),
                text(left + (n + 0.5) * width, y + 17, words, "mid"),
            ]
    summary = repr(
        table(
            ([name, *(yes if row[c] else no for c in columns)] for name, row in rows.items()), ["", *columns]
        )
    )
    size = max(left + len(columns) * width, 7.6 * len(title)), 46 + 27 * len(rows)
    return Picture("".join(parts), *size, title, summary)


def _log_scale(axes: Any, which: str) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        if high < 300 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: _cell(value)))
        axis.set_minor_formatter(NullFormatter())


def lines(
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    *,
    title: str,
    x: str,
    y: str,
    log: str = "",
    marks: Mapping[str, float] | None = None,
) -> Chart:
    """One labelled line for each `(xs, ys)`. `log` names the logarithmic axes, and `marks` places on x."""

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.set(xlabel=x, ylabel=y)
        ends = []
        for n, (label, (xs, ys)) in enumerate(series.items()):
            name, marker, dashes = _SERIES[n % len(_SERIES)]
            colour = COLOUR[name]
            axes.plot(xs, ys, color=colour, marker=marker, markersize=3.5, linestyle=dashes)
            ends.append((ys[-1], label, colour))
        _log_scale(axes, log)
        if "y" not in log:
            axes.yaxis.set_major_formatter(lambda value, _: _cell(value))
            axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
        axes.grid(axis="y", color=COLOUR["grid"])
        for label, at in (marks or {}).items():
            axes.axvline(at, color=COLOUR["faint"], zorder=0)
            axes.text(
                at, 1.01, label, transform=axes.get_xaxis_transform(), ha="center", color=COLOUR["soft"]
            )
        floor, to_axes = -1.0, axes.transScale + axes.transLimits
        for end, label, colour in sorted(ends):  # beside each line's end, nudged apart
            floor = max(floor + 0.07, to_axes.transform((axes.get_xlim()[1], end))[1])
            axes.text(1.005, floor, label, transform=axes.transAxes, va="center", color=colour)

    return chart(title, 3.2, draw)


def bars(
    values: Mapping[str, float],
    *,
    title: str,
    x: str,
    log: bool = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Chart:
    """A bar for each value, with a whisker for its range. Those labelled BLAS or NumPy are hatched."""

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for n, (label, value) in enumerate(values.items()):
            is_rival = str(label).startswith(("BLAS", "NumPy"))
            fill, hatch = ("faint", "//") if is_rival else ("bar", "")
            axes.barh(n, value, 0.66, color=COLOUR[fill], hatch=hatch, edgecolor=COLOUR["bar"])
            low, high = (ranges or {}).get(label, (value, value))
            if low < high:
                axes.plot([low, high], [n, n], color=COLOUR["ink"], marker="|", linewidth=1)
            axes.annotate(_cell(value), (high, n), (5, 0), textcoords="offset points", va="center")
        axes.set_yticks(range(len(values)), list(map(str, values)))
        axes.set_xlabel(x + " (logarithmic)" * log)
        axes.invert_yaxis()
        axes.use_sticky_edges = not log
        axes.margins(x=0.12)
        _log_scale(axes, "x" * log)

    return chart(title, 1.05 + 0.32 * len(values), draw)


def roofline(
    points: Mapping[str, tuple[float, float]], *, peak: float, bandwidth: float, title: str
) -> Chart:
    """`points` are (FLOPs per byte, GFLOP/s), under a roof of `peak` GFLOP/s and `bandwidth` GB/s."""

    def draw(figure: "Figure") -> None:
        axes, ridge = figure.subplots(), peak / bandwidth
        reach = [ridge, *(intensity for intensity, _ in points.values())]
        xs = np.array([min(reach) / 2, ridge, max(reach) * 4])
        axes.plot(xs, np.minimum(peak, xs * bandwidth), color=COLOUR["bar"], linewidth=2)
        notes: Any = {"textcoords": "offset points", "ha": "right", "color": COLOUR["soft"]}
        axes.annotate(f"arithmetic: {peak:.0f} GFLOP/s", (xs[2], peak), (0, 5), **notes)
        axes.annotate(f"bandwidth: {bandwidth:.0f} GB/s", (ridge / 1.5, peak / 1.5), (-8, 2), **notes)
        for label, point in points.items():
            axes.plot(*point, "o", color=COLOUR["wine"])
        axes.margins(y=0.14)
        _log_scale(axes, "xy")
        to_axes = axes.transScale + axes.transLimits
        ceiling, roof = 2.0, to_axes.transform((ridge, peak))[1]
        for label, point in sorted(points.items(), key=lambda item: -item[1][1]):  # nudged apart, downwards
            x, y = to_axes.transform(point)
            ceiling = min(ceiling - 0.05, y)
            if abs(ceiling - roof) < 0.04:
                ceiling = roof - 0.04
            axes.text(x + 0.014, ceiling, label, transform=axes.transAxes, va="center", color=COLOUR["wine"])
        axes.set(xlabel="FLOPs per byte fetched", ylabel="GFLOP/s")

    return chart(title, 3.8, draw)


def addresses(*traces: Trace, first: int = 1000, title: str = "Where in memory each access goes") -> Chart:
    """Address against time, for the `first` accesses of each trace."""

    def draw(figure: "Figure") -> None:
        for axes, trace in zip(figure.subplots(1, len(traces), squeeze=False)[0], traces, strict=True):
            base, shown = 0, trace.accesses[:first]
            for memory, role in {m.name: (m, role) for m, role in roles_of(trace).items()}.values():
                times = [time for time, access in enumerate(shown) if access.buffer == memory.name]
                places = [base + shown[time].index for time in times]
                axes.plot(times, places, ".", ms=2.5, color=PALETTE[role], rasterized=True)  # far smaller
                axes.axhline(base, color=COLOUR["faint"], linewidth=0.8, zorder=0)
                middle = base + len(memory.values) / 2
                axes.text(1.01, middle, memory.name, transform=axes.get_yaxis_transform(), va="center")
                base += len(memory.values)
            axes.set(title=trace.name, xlabel="time (accesses)", ylim=(-base / 50, base))
        figure.axes[0].set_ylabel("address (floats)")

    return chart(title, 3.2, draw)


def misses(*traces: Trace, cache: Cache, title: str = "Misses charged to each element") -> Chart:
    """A heat map of each matrix, for each trace. A miss is charged to the element that was asked for."""
    maps = [misses_by_element(trace, cache) for trace in traces]

    def draw(figure: "Figure") -> None:
        from matplotlib.colors import ListedColormap, to_rgba

        most = max(1, *(int(counts.max(initial=0)) for each in maps for counts in each.values()))
        # The paper shows through, so that more misses stand out more on either theme.
        strengths = [0, *np.linspace(1, 0.28, most)[::-1]]
        colours = ListedColormap([to_rgba(PALETTE["miss"], strength) for strength in strengths])
        panels = figure.subplots(len(maps), max(map(len, maps)), squeeze=False)
        for row, trace, each in zip(panels, traces, maps, strict=True):
            for axes, (name, counts) in zip(row, each.items(), strict=False):
                image = axes.imshow(counts, cmap=colours, vmin=-0.5, vmax=most + 0.5, interpolation="nearest")
                axes.set_title(f"{trace.name}: {counts.sum():,} in {name}", fontsize=9.5)
                axes.set(xticks=[], yticks=[], xlabel="column", ylabel="row")
                axes.spines[:].set_visible(True)
        figure.colorbar(image, ax=panels, label="misses", shrink=0.8).locator.set_params(integer=True)  # type: ignore[call-arg]

    return chart(title, 0.5 + 2.1 * len(maps), draw)
