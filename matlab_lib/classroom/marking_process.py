"""The process that marks one answer. `autograde` starts it in an empty folder, and they talk through files.

The request holds the teacher's test, the text of the answer's cell, and the points. This process deletes it
once the test has made its problem, so a request that is still there means that the test itself is broken.
"""

import ast
import json
import sys
from dataclasses import replace
from pathlib import Path

from ..course.files import write_atomically
from .marking import Problem

REQUEST = "paper.json"
RESULT = "result.json"  # the marks and the feedback


def main(request: Path) -> None:
    test, answer, points = json.loads(request.read_bytes())
    problem, name = _run_test(test)
    problem = replace(problem, points=points)  # the gradebook's, which a teacher may have changed
    request.unlink()
    result = problem.mark_cell(answer, name)
    write_atomically(request.with_name(RESULT), json.dumps(result).encode())


def _run_test(test: str) -> tuple[Problem, str]:
    """Run all of a test but its last line, `problem.mark(name)`, and return that problem and that name."""
    match ast.parse(test).body:
        case [*setup, ast.Expr(ast.Call(ast.Attribute(problem), [ast.Name(name)]))]:
            scope = {"__name__": "test"}
            exec(compile(ast.Module(setup, []), "<test>", "exec"), scope)
            return eval(compile(ast.Expression(problem), "<test>", "eval"), scope), name
    raise ValueError("a test must end with problem.mark(function)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
