"""nbgrader's step that runs a submission, replaced by one that marks each answer apart.

Run in the student's own Jupyter kernel, a test is at the mercy of every cell above it, and nbgrader gives
full marks to a test that shows nothing. Here the teacher's test and the text of one answer meet in a new
process, and nothing else of the student's is run.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from nbformat import NotebookNode
from nbformat.v4 import new_output
from nbgrader import utils
from nbgrader.preprocessors import DeduplicateIds, Execute

from .answers import defines, marked_name
from .sitting import RESULT


def _is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and utils.is_grade(cell) and not utils.is_solution(cell)


class ForgetCopies(DeduplicateIds):
    """Makes a duplicated cell an ordinary one. nbgrader leaves it empty metadata, and then fails on that."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        nb, resources = super().preprocess(nb, resources)
        for cell in nb.cells:
            if "grade_id" not in cell.metadata.get("nbgrader", {}):
                cell.metadata.pop("nbgrader", None)
        return nb, resources


class MarkAnswers(Execute):
    """Ordinary nbgrader tests may share a notebook with ours. It is then run as usual, for their sake."""

    def preprocess(self, nb: NotebookNode, resources: Any = None, km: Any = None) -> tuple[NotebookNode, Any]:
        tests = list(filter(_is_test, nb.cells))
        # OverwriteCells has restored the tests by now, so what they say is the teacher's.
        if not all(marked_name(test.source) for test in tests):
            nb, resources = super().preprocess(nb, resources, km)
        for position, cell in enumerate(nb.cells):
            if _is_test(cell) and (name := marked_name(cell.source)):
                # The last one above the test, as in Run All. Failing that, the test has been moved.
                nearest = [*reversed(nb.cells[:position]), *nb.cells[position + 1 :]]
                texts = (each.source for each in nearest if each.cell_type == "code")
                marks, feedback = self._mark(cell, name, next((t for t in texts if defines(t, name)), None))
                cell.execution_count = None
                cell.outputs = [
                    new_output("stream", name="stdout", text=feedback + "\n"),
                    new_output("execute_result", {"text/plain": repr(marks)}, execution_count=None),
                ]
        return nb, resources

    def _mark(self, test: NotebookNode, name: str, answer: str | None) -> tuple[float, str]:
        points = float(test.metadata.nbgrader.points)
        if answer is None:
            return 0.0, f"0 of {points:g} marks.\nNo cell defines a function called {name}."
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            paper, log = Path(folder, "paper.json"), Path(folder, "log")
            paper.write_text(json.dumps([test.source, answer, points]), encoding="utf-8")
            is_finished = self._sit(paper, log)
            said = log.read_text(encoding="utf-8", errors="replace").strip()
            if (result := paper.with_name(RESULT)).exists():
                marks, feedback = json.loads(result.read_bytes())
                return marks, feedback
            if is_finished and paper.exists():
                raise RuntimeError(f"The test of {name} failed before it looked at the answer:\n{said}")
        last_words = said.rpartition("\n")[2]
        why = (
            f"Its process failed. {last_words}" if is_finished else f"It was stopped after {self.timeout} s."
        )
        self.log.warning("There is no verdict on %s, so it has 0 until you look at it. %s", name, why)
        return 0.0, f"0 of {points:g} marks.\nThere is no verdict on {name}. {why}"

    def _sit(self, paper: Path, log: Path) -> bool:
        """Whether the process ended by itself."""
        with log.open("wb") as said:
            process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.sitting", paper.name],
                cwd=paper.parent,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
            )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(self.timeout if self.timeout and self.timeout > 0 else None)
            return process.returncode is not None
        finally:
            if process.poll() is None:
                with suppress(psutil.Error):
                    for worker in psutil.Process(process.pid).children(recursive=True):
                        worker.kill()
                process.kill()
                process.wait()
