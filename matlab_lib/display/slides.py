"""Pictures and players as files, for slides."""

import os
import re
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path

FilePath = str | os.PathLike[str]

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{styles}</style>
<main style="max-width:880px;margin:auto">{still}</main>
<script type="application/json" id="show">{show}</script>
<script type="module">
{script}
const get = () => document.getElementById("show").textContent;
render({{ model: {{ get, on() {{}} }}, el: document.querySelector("main") }});
</script>
</html>
"""


def write(path: FilePath, noun: str, formats: Mapping[str, Callable[[], str | bytes]]) -> None:
    """`formats` has what makes the file's content, for each suffix that suits this `noun`."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in formats:
        raise ValueError(f"{noun} is saved as {' or '.join(formats)}, and {path.name!r} has no such suffix")
    content = formats[path.suffix.lower()]()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def in_light_colours(svg: str) -> str:
    """Programs for slides know no CSS variables, and a slide should not change with the viewer's theme."""

    def settle(styles: re.Match[str]) -> str:
        return re.sub(r"var\(--(\w+)\)", lambda name: colours[name[1]], styles[0])

    theme = re.findall(r":root\{[^}]*\}@media[^}]*\}\}", svg)[0]
    colours = dict(re.findall(r"--(\w+):(#\w+)", theme.partition("@media")[0]))
    return re.sub(r"(?s)<style.*?</style>|<[^>]*>", settle, svg.replace(theme, "", 1))


def player_page(title: str, still: str, show: str, script: str, styles: str) -> str:
    """One file that needs no other. The still shows wherever scripts do not run."""
    show = show.replace("<", "\\u003c")  # so that nothing in a kernel's source can end the script
    return _PAGE.format(title=escape(title), still=still, show=show, script=script, styles=styles)
