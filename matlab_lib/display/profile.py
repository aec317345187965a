"""A profile as text, and as a table whose bars and tints let JupyterLab's theme show through."""

from html import escape

from ..cache import TLB
from ..instruments.engines import in_brief
from ..instruments.verbs.findings import Finding
from ..instruments.verbs.profile import Line, Profile
from ..machine import measured
from .drawing import PALETTE

LEFT_OUT = "The model leaves out prefetching, write-backs and the overlap of misses, so it predicts no times."
_CODE = "font-family:monospace;font-size:12px;white-space:pre-wrap;padding-left:36px;text-indent:-33px"
_CODE += ";min-width:220px"  # a narrow window scrolls the table, and does not crush the source


def _heading(profile: Profile) -> list[str]:
    arrays = ", ".join(f"{name} {' x '.join(map(str, shape))}" for name, shape in profile.shapes.items())
    caches = "; ".join(f"L{n} {cache}" for n, cache in enumerate(profile.caches, 1))
    return [f"{profile.name} on {arrays}", f"{caches}; TLB {TLB.lines} pages"]


def _columns(profile: Profile) -> list[str]:
    return ["accesses", *(f"L{n} misses" for n, _ in enumerate(profile.caches, 1)), "TLB misses"]


def _counts(line: Line) -> list[int]:
    return [line.accesses, *line.misses, line.tlb_misses]


def _text(line: Line) -> str:
    """With its indentation halved, to leave room for the counts."""
    return " " * ((len(line.text) - len(line.text.lstrip())) // 2) + line.text.lstrip()


def as_text(profile: Profile) -> str:
    """All that depends on the processor comes last, inside one mark."""
    rows = [[*_columns(profile), ""]]
    rows += [
        [*(f"{n:,}" if line.accesses else "" for n in _counts(line)), f"{line.number:>2} {_text(line)}"]
        for line in profile.lines
    ]
    widths = [max(len(row[n]) for row in rows) for n in range(len(rows[0]) - 1)]
    table = ["  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in rows]
    of_memory = [str(finding) for finding in profile.findings if finding.is_about_memory]
    of_processor = [
        f"{words}: "
        + (
            ", ".join(f"line {x.number} of {x.function}" for x in profile.lines if x.is_vector is kind)
            or "none"
        )
        for words, kind in (("loops on vectors", True), ("loops on single floats", False))
    ]
    of_processor += [str(finding) for finding in profile.findings if not finding.is_about_memory]
    of_processor.append(
        "weightiest first: " + (", ".join(finding.kind for finding in profile.findings) or "no findings")
    )
    return "\n".join(
        [
            *_heading(profile),
            *profile.notes,
            "",
            *table,
            "",
            *in_brief(profile.left_out),
            *(of_memory or ["No finding about memory."]),
            "On this processor: " + measured("\n" + "\n".join(of_processor).replace("›", ">") + "\n"),
            LEFT_OUT,
        ]
    )


def _tint(role: str, strength: float) -> str:
    return f"rgba({', '.join(str(channel) for channel in bytes.fromhex(PALETTE[role][1:]))}, {strength})"


def _bar(share: float, role: str) -> str:
    width = max(round(100 * share), 1 if share else 0)
    return f'<div style="height:4px;margin-left:auto;width:{width}%;background-color:{PALETTE[role]}"></div>'


def _cell(content: str, style: str = "text-align:right", tag: str = "td") -> str:
    return f'<{tag} style="padding:1px 5px;max-width:none;vertical-align:top;{style}">{content}</{tag}>'


def _row(line: Line, most: int, marks: list[int]) -> str:
    counts = [
        _cell(f"{n:,}{_bar(n / most, 'miss' if column else 'hit')}" if line.accesses else "")
        for column, n in enumerate(_counts(line))
    ]
    loop = {True: "<b>vectors</b>", False: "scalar", None: ""}[line.is_vector]
    source = f"{line.number:>2} {escape(_text(line))}"
    pointer = f" <b>◂&#160;{','.join(map(str, marks))}</b>" if marks else ""
    code = f'<div style="{_CODE}">{source}{pointer}</div>'
    cells = [*counts, _cell(loop, "text-align:left"), _cell(code, "text-align:left")]
    return f'<tr style="background-color:{_tint("miss", 0.12 if marks else 0)}">{"".join(cells)}</tr>'


def _card(rank: int, finding: Finding, most: float) -> str:
    name = (
        f"<b>{rank}. {finding.kind}</b>{_bar(finding.weight / most, 'miss').replace('margin-left:auto;', '')}"
    )
    where = f"Line {finding.place.line} of {escape(finding.place.function)}"
    words = f"{where}: {escape(finding.evidence)}<br><b>Try:</b> {escape(finding.advice)}"
    block = "display:inline-block;vertical-align:top;padding:1px 5px"  # so that a narrow window stacks them
    left = f'<div style="{block};width:110px;white-space:nowrap">{name}</div>'
    right = f'<div style="{block};max-width:600px">{words}</div>'
    return f'<div style="margin-bottom:7px;font-size:13px;line-height:18px">{left}{right}</div>'


def as_html(profile: Profile) -> str:
    title, caches = map(escape, _heading(profile))
    # One scale, so that a bar is a share of the accesses.
    most = max([1, *(line.accesses for line in profile.lines)])
    rows = ["<tr>" + "".join(_cell(name.replace(" ", "<br>"), tag="th") for name in _columns(profile))]
    rows[0] += "".join(_cell(name, "text-align:left", "th") for name in ("its<br>loop", "")) + "</tr>"
    for line in profile.lines:
        here = line.function, line.number
        ranks = [
            n for n, each in enumerate(profile.findings, 1) if (each.place.function, each.place.line) == here
        ]
        rows.append(_row(line, most, ranks))
    cards = [_card(n, each, profile.findings[0].weight) for n, each in enumerate(profile.findings, 1)]
    table = '<table style="margin:6px 0;table-layout:auto;white-space:normal">{}</table>'
    gaps = "".join(f"<pre>{escape(words)}</pre>" for words in (*profile.notes, *in_brief(profile.left_out)))
    body = f"<div><b>{title}</b><br><small>{caches}</small></div>{table.format(''.join(rows))}{gaps}"
    body += "".join(cards) or "<p>No finding: nothing that the model sees stands out.</p>"
    body += f"<div><small>{LEFT_OUT}</small></div>"
    # The picture mixes in what depends on the processor, so comments around it mark all of it as measured.
    inside = body.replace("›", "&rsaquo;")
    return f"<!--{measured(f'-->{inside}<!--')}-->"
