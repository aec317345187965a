"""The labelled cells of an assignment's notebook, as nbgrader's gradebook recorded them."""

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_raw_cell
from nbgrader.api import Notebook

_NEW_CELL = {"code": new_code_cell, "markdown": new_markdown_cell, "raw": new_raw_cell}


def label_of(cell: NotebookNode) -> str | None:
    """The name by which nbgrader knows this cell."""
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def teachers_cells(notebook: Notebook) -> dict[str, NotebookNode]:
    """Each one by its label, in order, with the text and the metadata that were handed out."""
    tests = {cell.name: cell.max_score for cell in notebook.grade_cells}
    tasks = {cell.name: cell.max_score for cell in notebook.task_cells}
    points = tests | tasks
    answers = {cell.name for cell in notebook.solution_cells}

    cells = {}
    for recorded in notebook.source_cells:
        label = recorded.name
        role = {
            "grade_id": label,
            "grade": label in tests,
            "task": label in tasks,
            "solution": label in answers,
            "locked": recorded.locked,
            "cell_type": recorded.cell_type,
            "checksum": recorded.checksum,
            "schema_version": 3,
        }
        if label in points:
            role["points"] = points[label]
        cells[label] = _NEW_CELL[recorded.cell_type](recorded.source, metadata={"nbgrader": role})
    return cells
