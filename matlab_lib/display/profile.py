"""A profile as text, and as an HTML table whose bars and tints let JupyterLab's theme show through.

The notebook tests skip whatever lies between the marks ‹ and › of a measured value. Part of a profile depends
on the processor and goes between them, so any › within that part has to be written another way.
"""

import html
import re

from ..cache import TLB
from ..instruments.engines import summarise_left_out
from ..instruments.verbs.findings import Finding
from ..instruments.verbs.profile import Line, Profile
from ..machine import measured
from .drawing import PALETTE, measured_html, shrink_indentation

CAVEAT = "The model leaves out prefetching, write-backs and the overlap of misses, so it predicts no times."
_SOURCE_STYLE = (
    "font-family:monospace;font-size:12px;white-space:pre-wrap;padding-left:36px;text-indent:-33px;"
    "min-width:220px"  # a narrow window scrolls the table, and does not crush the source
)
_LOOP_LABELS = {True: "<b>vectors</b>", False: "scalar", None: ""}  # by a source line's `is_vector`


def profile_as_text(profile: Profile) -> str:
    """All that depends on the processor comes last, as one measured value."""
    about_memory = [str(finding) for finding in profile.findings if finding.is_about_memory]
    about_processor = "\n".join(_about_processor(profile)).replace("›", ">")
    lines = [
        *_heading(profile),
        *profile.notes,
        "",
        *_text_table(profile),
        "",
        *summarise_left_out(profile.left_out),
        *(about_memory or ["No finding about memory."]),
        "On this processor: " + measured(f"\n{about_processor}\n"),
        CAVEAT,
    ]
    return "\n".join(lines)


def profile_as_html(profile: Profile) -> str:
    """The table mixes in what depends on the processor, so all of this is one measured value."""
    title, caches = map(_escape, _heading(profile))
    parts = [f"<div><b>{title}</b><br><small>{caches}</small></div>", _html_table(profile)]
    parts += [
        f"<pre>{_escape(note)}</pre>" for note in (*profile.notes, *summarise_left_out(profile.left_out))
    ]
    for rank, finding in enumerate(profile.findings, 1):
        parts.append(_html_finding(rank, finding, greatest_weight=profile.findings[0].weight))
    if not profile.findings:
        parts.append("<p>No finding: nothing that the model sees stands out.</p>")
    parts.append(f"<div><small>{CAVEAT}</small></div>")
    return measured_html("".join(parts).replace("›", "&rsaquo;"))


def _heading(profile: Profile) -> list[str]:
    arrays = ", ".join(f"{name} {words}" for name, words in profile.descriptions.items())
    caches = "; ".join(f"L{level} {cache}" for level, cache in enumerate(profile.caches, 1))
    return [f"{profile.name} on {arrays}", f"{caches}; TLB {TLB.lines} pages"]


def _column_names(profile: Profile) -> list[str]:
    levels = range(1, len(profile.caches) + 1)
    return ["accesses", *(f"L{level} misses" for level in levels), "TLB misses"]


def _numbered_source(line: Line) -> str:
    """With its indentation halved, to leave room for the counts."""
    return f"{line.number:>2} {shrink_indentation(line.text, 2)}"


def _text_table(profile: Profile) -> list[str]:
    rows = [_column_names(profile)]
    sources = [""]
    for line in profile.lines:
        counts = [line.accesses, *line.misses, line.tlb_misses]
        rows.append([f"{count:,}" if line.accesses else "" for count in counts])
        sources.append(_numbered_source(line))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = []
    for row, source in zip(rows, sources, strict=True):
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        table.append("  ".join([*cells, source]).rstrip())
    return table


def _about_processor(profile: Profile) -> list[str]:
    def source_lines(*, is_vector: bool) -> str:
        found = [line for line in profile.lines if line.is_vector is is_vector]
        return ", ".join(f"line {line.number} of {line.function}" for line in found) or "none"

    ranking = ", ".join(finding.kind for finding in profile.findings) or "no findings"
    return [
        f"loops on vectors: {source_lines(is_vector=True)}",
        f"loops on single floats: {source_lines(is_vector=False)}",
        *(str(finding) for finding in profile.findings if not finding.is_about_memory),
        f"weightiest first: {ranking}",
    ]


def _html_table(profile: Profile) -> str:
    headings = [_cell(name.replace(" ", "<br>"), tag="th") for name in _column_names(profile)]
    headings += [_cell("its<br>loop", align="left", tag="th"), _cell("", align="left", tag="th")]
    rows = [f"<tr>{''.join(headings)}</tr>"]
    full_bar = max([1, *(line.accesses for line in profile.lines)])  # one scale for accesses and misses
    rows += [_html_row(line, full_bar, profile.findings) for line in profile.lines]
    return f'<table style="margin:6px 0;table-layout:auto;white-space:normal">{"".join(rows)}</table>'


def _html_row(line: Line, full_bar: int, findings: list[Finding]) -> str:
    """A source line that has findings is tinted, and is followed by their ranks."""

    def count_cell(count: int, role: str) -> str:
        return _cell(f"{count:,}{_bar(count / full_bar, role)}" if line.accesses else "")

    ranks = [
        str(rank)
        for rank, finding in enumerate(findings, 1)
        if finding.place.function == line.function and finding.place.line == line.number
    ]
    pointer = f" <b>◂&#160;{','.join(ranks)}</b>" if ranks else ""
    source = f'<div style="{_SOURCE_STYLE}">{_escape(_numbered_source(line))}{pointer}</div>'
    cells = [
        count_cell(line.accesses, "hit"),
        *(count_cell(misses, "miss") for misses in (*line.misses, line.tlb_misses)),
        _cell(_LOOP_LABELS[line.is_vector], align="left"),
        _cell(source, align="left"),
    ]
    red, green, blue = bytes.fromhex(PALETTE["miss"].removeprefix("#"))
    opacity = 0.12 if ranks else 0
    return f'<tr style="background-color:rgba({red}, {green}, {blue}, {opacity})">{"".join(cells)}</tr>'


def _html_finding(rank: int, finding: Finding, greatest_weight: float) -> str:
    bar = _bar(finding.weight / greatest_weight, "miss", align="left")
    where = f"Line {finding.place.line} of {_escape(finding.place.function)}"
    words = f"{where}: {_escape(finding.evidence)}<br><b>Try:</b> {_escape(finding.advice)}"
    block = "display:inline-block;vertical-align:top;padding:1px 5px"  # so that a narrow window stacks them
    left = f'<div style="{block};width:110px;white-space:nowrap"><b>{rank}. {finding.kind}</b>{bar}</div>'
    right = f'<div style="{block};max-width:600px">{words}</div>'
    return f'<div style="margin-bottom:7px;font-size:13px;line-height:18px">{left}{right}</div>'


def _bar(share: float, role: str, *, align: str = "right") -> str:
    percent = max(round(100 * share), 1) if share else 0  # any share at all can be seen
    margin = "margin-left:auto;" if align == "right" else ""
    return f'<div style="height:4px;{margin}width:{percent}%;background-color:{PALETTE[role]}"></div>'


def _cell(content: str, *, align: str = "right", tag: str = "td") -> str:
    style = f"padding:1px 5px;max-width:none;vertical-align:top;text-align:{align}"
    return f'<{tag} style="{style}">{content}</{tag}>'


def _escape(text: str) -> str:
    """MathJax would typeset `$x$` or `\\(x\\)`, but it looks for no delimiter across a tag."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
