"""nbgrader's step that runs a submission, replaced by one that marks each answer apart.

Run in the student's own Jupyter kernel, a test is at the mercy of every cell above it, and nbgrader gives
full marks to a test that shows nothing. Here a new process is given the teacher's test and the text of one
answer, and nothing else of the student's is run. Teachers' configuration files name both classes.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from jupyter_client.manager import KernelManager
from nbformat import NotebookNode
from nbformat.v4 import new_output
from nbgrader import utils
from nbgrader.preprocessors import DeduplicateIds, Execute

from .answers import defines, marked_name
from .marking_process import REQUEST, RESULT

Resources = dict[str, object]  # what nbgrader passes from step to step


def _is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and utils.is_grade(cell) and not utils.is_solution(cell)


class ForgetCopies(DeduplicateIds):
    """Makes a duplicated cell an ordinary one. nbgrader leaves it empty metadata, and then fails on that."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        nb, resources = super().preprocess(nb, resources)
        for cell in nb.cells:
            if "grade_id" not in cell.metadata.get("nbgrader", {}):
                cell.metadata.pop("nbgrader", None)
        return nb, resources


class MarkAnswers(Execute):
    """Ordinary nbgrader tests may share a notebook with ours. It is then run as usual, for their sake."""

    def preprocess(
        self, nb: NotebookNode, resources: Resources | None = None, km: KernelManager | None = None
    ) -> tuple[NotebookNode, Resources | None]:
        # OverwriteCells has restored the tests by now, so what they say is the teacher's.
        if any(_is_test(cell) and not marked_name(cell.source) for cell in nb.cells):
            nb, resources = super().preprocess(nb, resources, km)
        for position, cell in enumerate(nb.cells):
            if _is_test(cell) and (name := marked_name(cell.source)):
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
            return 0.0, f"0 of {points:g} marks.\nNo cell defines a function called {name}."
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
            if is_finished and request.exists():  # which the process deletes once the test has run
                raise RuntimeError(f"The test of {name} failed before it looked at the answer:\n{output}")
        last_line = output.rpartition("\n")[2]
        why = f"Its process failed. {last_line}" if is_finished else f"It was stopped after {self.timeout} s."
        self.log.warning("There is no verdict on %s, so it has 0 until you look at it. %s", name, why)
        return 0.0, f"0 of {points:g} marks.\nThere is no verdict on {name}. {why}"


def _find_answer(cells: list[NotebookNode], test_position: int, name: str) -> str | None:
    """The last cell above the test that defines `name`, as in Run All, or else the first below it."""
    above = cells[:test_position]
    below = cells[test_position + 1 :]  # the test may have been moved
    for cell in [*reversed(above), *below]:
        if cell.cell_type == "code" and defines(cell.source, name):
            return cell.source
    return None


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
