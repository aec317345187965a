"""The process that marks one answer. `autograde` starts it in an empty folder, and they talk through files.

The request holds the teacher's test, the text of the answer's cell, and the points. The whole test is run,
with the answer under its name. Each `problem.mark(answer)` in it gives marks, and the lowest count. Any other
statement, such as a hidden assert, gives none if it fails.

The request is deleted when the test comes to the answer. So if the process fails and the request is still
there, the test itself is broken.
"""

import ast
import json
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from ..course.files import write_atomically
from ..course.judging import NotYet
from ..errors import error_in_words
from .answers import PREDEFINED, kernel_in, marked_names, without_magics
from .marking import Problem, no_marks

REQUEST = "paper.json"
RESULT = "result.json"  # the marks and the feedback


def main(request: Path) -> None:
    test, answer, points = json.loads(request.read_bytes())
    result = _run_test(test, answer, points, request)
    write_atomically(request.with_name(RESULT), json.dumps(result).encode())


def _run_test(test: str, answer: str, points: float, request: Path) -> tuple[float, str]:
    name, *other_names = marked_names(test)
    if other_names:
        raise ValueError(f"a test may mark one function, but this marks {name} and {other_names[0]}")
    try:
        kernel, _ = kernel_in(answer, name)
    except NotYet as reason:
        return no_marks(points, str(reason))
    results: list[tuple[float, str]] = []

    def mark(problem: Problem, kernel: object) -> float:
        # The points are the gradebook's, which a teacher may have changed.
        marks, feedback = replace(problem, points=points).mark_cell(answer, name)
        results.append((marks, feedback))
        return problem.points * marks / points if points else 0.0

    scope = {"__name__": "test", **PREDEFINED, name: kernel}
    with patch.object(Problem, "mark", mark):
        for statement in ast.parse(without_magics(test)).body:
            if any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(statement)):
                request.unlink(missing_ok=True)
            try:
                exec(compile(ast.Module([statement], []), "<test>", "exec"), scope)
            except Exception as error:  # a test, or the answer that it calls, can raise anything
                if request.exists() or _is_the_teachers(error):
                    request.touch()
                    raise
                failure = f"{name} fails line {statement.lineno} of its test: {error_in_words(error)}"
                results.append(no_marks(points, failure))
            if any(marks == 0 for marks, _ in results):
                break
    if not results:
        request.touch()
        raise ValueError(f"the test ended without calling mark({name}) on a classroom.Problem")
    return min(results, key=lambda result: result[0])


def _is_the_teachers(error: Exception) -> bool:
    """Whether no answer could have caused it. An answer's global names and imports were checked before."""
    return isinstance(error, NameError | ImportError) and not isinstance(error, UnboundLocalError)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
