"""Two steps of nbgrader's grading. One mends a submission's cells, and the other marks each answer apart.

Run in the student's own Jupyter kernel, a test is at the mercy of every cell above it, and nbgrader gives
full marks to a test that shows nothing. Here a new process is given the teacher's test and the text of one
answer, and nothing else of the student's is run. Teachers' configuration files name both classes.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.manager import KernelManager
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output
from nbgrader import utils
from nbgrader.api import Gradebook
from nbgrader.preprocessors import Execute, NbGraderPreprocessor

from .answers import defines, marked_names
from .marking import no_marks
from .marking_process import REQUEST, RESULT
from .teachers_cells import label_of, teachers_cells

Resources = dict[str, Any]  # what nbgrader passes from step to step


def _is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and utils.is_grade(cell) and not utils.is_solution(cell)


class ForgetCopies(NbGraderPreprocessor):
    """Leaves one of each test, and gives every labelled cell the metadata that it was handed out with.

    nbgrader's next step, which restores the tests' text, fails the whole submission on anything else.
    """

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        about = resources["nbgrader"]
        with Gradebook(about["db_url"]) as gradebook:
            teachers = teachers_cells(gradebook.find_notebook(about["notebook"], about["assignment"]))

        nb.cells = list(_with_answers_rescued(nb.cells, teachers))
        missing = dict(teachers)
        for cell in reversed(nb.cells):  # so that of a cell's copies, the last keeps the label
            original = missing.pop(label_of(cell) or "", None)
            cell.metadata.pop("nbgrader", None)
            if original:
                cell.metadata.nbgrader = original.metadata.nbgrader

        # A missing cell goes back just before the teacher's next one, below whatever the student put there.
        position = len(nb.cells)
        for label, cell in reversed(teachers.items()):
            if label not in missing:
                position = [label_of(each) for each in nb.cells].index(label)
            elif utils.is_grade(cell) or utils.is_task(cell):
                nb.cells.insert(position, cell)
        if nb.nbformat_minor < 5:  # where cells have no ids
            for cell in nb.cells:
                cell.pop("id", None)
        return nb, resources


def _with_answers_rescued(
    cells: list[NotebookNode], teachers: dict[str, NotebookNode]
) -> Iterator[NotebookNode]:
    """An answer that was typed into a read-only cell is copied out, before that cell's text is restored."""
    names = [name for cell in teachers.values() for name in marked_names(cell.source)]
    for cell in cells:
        original = teachers.get(label_of(cell) or "")
        is_changed = original is not None and utils.is_locked(original) and cell.source != original.source
        if is_changed and any(defines(cell.source, name) for name in names):
            yield new_code_cell(cell.source)
        yield cell


class MarkAnswers(Execute):
    """Ordinary nbgrader tests may share a notebook with ours. It is then run as usual, for their sake."""

    def preprocess(
        self, nb: NotebookNode, resources: Resources | None = None, km: KernelManager | None = None
    ) -> tuple[NotebookNode, Resources | None]:
        # OverwriteCells has restored the tests by now, so what they say is the teacher's.
        if any(_is_test(cell) and not marked_names(cell.source) for cell in nb.cells):
            nb, resources = super().preprocess(nb, resources, km)
        for position, cell in enumerate(nb.cells):
            if _is_test(cell) and (names := marked_names(cell.source)):
                name = names[0]
                marks, feedback = self._mark(cell, name, _find_answer(nb.cells, position, name))
                cell.execution_count = None
                cell.outputs = [
                    new_output("stream", name="stdout", text=feedback + "\n"),
                    # nbgrader takes the value of a test's last line for its marks.
                    new_output("execute_result", {"text/plain": repr(marks)}, execution_count=None),
                ]
        return nb, resources

    def _mark(self, test: NotebookNode, name: str, answer: str | None) -> tuple[float, str]:
        points = float(test.metadata.nbgrader.points)
        if answer is None:
            return no_marks(points, f"No cell defines a function called {name}.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            request = Path(folder, REQUEST)
            request.write_text(json.dumps([test.source, answer, points]), encoding="utf-8")
            log = Path(folder, "log")
            has_time_limit = self.timeout and self.timeout > 0
            is_finished = _run_process(request, log, self.timeout if has_time_limit else None)

            result = Path(folder, RESULT)
            if result.exists():
                marks, feedback = json.loads(result.read_bytes())
                return marks, feedback
            output = log.read_text(encoding="utf-8", errors="replace").strip()
            if is_finished and request.exists():  # see marking_process
                raise RuntimeError(f"The test of {name} is broken, whatever the answer:\n{output}")
        last_line = output.rpartition("\n")[2]
        why = f"Its process failed. {last_line}" if is_finished else f"It was stopped after {self.timeout} s."
        self.log.warning("There is no verdict on %s, so it has 0 until you look at it. %s", name, why)
        return no_marks(points, f"There is no verdict on {name}. {why}")


def _find_answer(cells: list[NotebookNode], test_position: int, name: str) -> str | None:
    """The last cell above the test that defines `name`, as in Run All, or else the first below it.

    A starter that was never touched counts only if there is nothing else.
    """
    above = cells[:test_position]
    below = cells[test_position + 1 :]  # the test may have been moved
    for cell in sorted([*reversed(above), *below], key=_is_untouched):
        if cell.cell_type == "code" and defines(cell.source, name):
            return cell.source
    return None


def _is_untouched(cell: NotebookNode) -> bool:
    return utils.is_solution(cell) and cell.metadata.nbgrader.get("checksum") == utils.compute_checksum(cell)


def _run_process(request: Path, log: Path, seconds: float | None) -> bool:
    """Run `marking_process`, and return whether it ended by itself."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.marking_process", request.name],
            cwd=request.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        process.wait(seconds)
        return True
    except subprocess.TimeoutExpired:
        return False
    finally:
        if process.poll() is None:  # it is out of time, or the teacher has interrupted
            with suppress(psutil.Error):  # any of them may have ended meanwhile
                for worker in psutil.Process(process.pid).children(recursive=True):
                    worker.kill()
            process.kill()
            process.wait()
