"""The process in which one test meets one answer. `autograde` starts it, and reads the result."""

import ast
import json
import sys
from dataclasses import replace
from pathlib import Path

from ..course.files import put

RESULT = "result.json"


def sit(paper: Path) -> None:
    test, answer, points = json.loads(paper.read_bytes())
    tree = ast.parse(test)
    call = tree.body.pop().value
    names = {"__name__": "test"}
    exec(compile(tree, "<test>", "exec"), names)
    problem = eval(compile(ast.Expression(call.func.value), "<test>", "eval"), names)
    problem = replace(problem, points=points)  # the gradebook's, which a teacher may have changed
    paper.unlink()  # which says that the test is sound, and that what follows is the answer's doing
    put(paper.with_name(RESULT), json.dumps(problem.mark_cell(answer, call.args[0].id)).encode())


if __name__ == "__main__":
    sit(Path(sys.argv[1]))
