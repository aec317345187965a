"""A notebook of exercises for each chapter, made from the chapter's tagged cells."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

# The first judge simulates 377 million terms, and the second reads a kernel's assembly. The last two search
# a whole product for data races, which takes minutes in a browser.
NEED_MACHINE_CODE = {"block-sizes", "named-sums", "find-the-race", "own-threads"}

KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
HOW_IT_RUNS = """\
Edit a cell and press **Shift+Enter** to run it. Python runs in your browser, and takes a moment to start. \
Nothing is compiled here, so a verdict on a kernel can take half a minute, or minutes with `ml.prange`.

Your edits are kept in this browser. A cell cannot be interrupted: the course's tools stop an endless \
kernel by themselves, and **Kernel > Restart Kernel** stops anything else."""
_HEADING = re.compile(r"(?m)^#+ (.*)")


def notebook_of(cells: list[NotebookNode]) -> NotebookNode:
    for n, cell in enumerate(cells):
        cell.id = cell.metadata.get("exercise", f"cell-{n}")
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def exercises_of(chapter: Path) -> tuple[NotebookNode, dict[str, str]]:
    """The notebook, and for each exercise in it the id of the cell where its task begins."""
    cells = nbformat.read(chapter, 4).cells
    title = _HEADING.findall(cells[0].source)[0]
    opening = f"# {title}\n\nThese are the chapter's exercises. Where one points to something above, look in "
    made, tasks = [new_markdown_cell(f"{opening}the chapter.\n\n{HOW_IT_RUNS}")], {}
    for at, cell in enumerate(cells):
        if _has(cell, "exercise"):
            exercise = cell.metadata.exercise
            task = list(_task(cells[:at]))
            if exercise in NEED_MACHINE_CODE:
                reason = "This one needs machine code, and so needs the course installed on your computer."
                made.append(_prose(task[0].splitlines()[0], reason))
                continue
            tasks[exercise] = _prose(*task)
            # A link can land on any exercise, so each brings its own imports.
            source = f"# Shift+Enter runs this cell.\n{_imports(cells)}\n\n\n{cell.source}"
            starter = new_code_cell(source, metadata=cell.metadata)
            own = [each for each in cells if each.metadata.get("exercise") == exercise]
            made += [tasks[exercise], starter, _prose(*_help(own))]
    return notebook_of(made), {exercise: cell.id for exercise, cell in tasks.items()}


def _has(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def _imports(cells: list[NotebookNode]) -> str:
    first = next(cell for cell in cells if cell.cell_type == "code")
    body = ast.parse(first.source).body
    return "\n".join(ast.unparse(node) for node in body if isinstance(node, ast.Import | ast.ImportFrom))


def _task(before: list[NotebookNode]) -> Iterator[str]:
    """All from the last heading on. The lesson's code may need earlier cells, so it is only quoted."""
    start = max(
        n for n, cell in enumerate(before) if cell.cell_type != "code" and _HEADING.search(cell.source)
    )
    *_, heading = _HEADING.finditer(before[start].source)
    yield "## " + before[start].source[heading.start(1) :]
    for cell in before[start + 1 :]:
        if cell.cell_type != "code":
            yield cell.source
            continue
        yield _fenced(cell.source, "python")
        texts = (each.get("text") or each.get("data", {}).get("text/plain", "") for each in cell.outputs)
        if printed := "\n".join(text.rstrip() for text in texts):
            yield _folded("What that gave in the chapter, on another computer", _fenced(printed, "text"))


def _help(own: list[NotebookNode]) -> Iterator[str]:
    yield from (cell.source for cell in own if _has(cell, "hint"))
    solution, *more = (cell for cell in own if _has(cell, "solution") and cell.cell_type == "code")
    note = "\n\nThe chapter takes this further, and the discussion may refer to that." * bool(more)
    yield _folded("Solution", _fenced(solution.source.removeprefix("# Solution\n"), "python") + note)
    yield from (cell.source for cell in own if _has(cell, "solution") and cell.cell_type != "code")


def _prose(*parts: str) -> NotebookNode:
    """A link to a chapter would open its exercises instead, so only its words are kept."""
    return new_markdown_cell(re.sub(r"\[([^][]+)\]\([\w./]+\.(ipynb|md)[^)]*\)", r"\1", "\n\n".join(parts)))


def _fenced(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def _folded(summary: str, text: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{text}\n\n</details>"
