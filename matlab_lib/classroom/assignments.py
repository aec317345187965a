"""The files of an nbgrader course: its configuration, and a source notebook for each assignment."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ..cache import Cache
from .marking import FOR_BEING_RIGHT, Problem
from .problems import EDITIONS, QUESTIONS

# Each one's title, the notebooks that it follows, and its problems.
ASSIGNMENTS = {
    "lanes": ("Lanes", "1 and 2", ["polynomial", "row_squares"]),
    "caches": ("Caches and tiling", "4, 8 and 9", ["symmetric_part", "total_gaps"]),
    "registers": ("The register tile and packing", "10 to 12", ["widest_path", "times_sum"]),
}

CONFIG = """\
from pathlib import Path

c = get_config()
c.CourseDirectory.course_id = "matmul"
c.CourseDirectory.root = str(Path(__file__).resolve().parent)

# Marks each answer in a process of its own, and runs nothing else that a student wrote.
c.Autograde.autograde_preprocessors = [
    "matlab_lib.classroom.autograde.MarkAnswers",
    "nbgrader.preprocessors.LimitOutput",
    "nbgrader.preprocessors.SaveAutoGrades",
    "nbgrader.preprocessors.AssignLatePenalties",
    "nbgrader.preprocessors.CheckCellMetadata",
]

# Restores the tests first, even if a student has edited, deleted or duplicated them.
c.Autograde.sanitize_preprocessors = [
    "nbgrader.preprocessors.ClearOutput",
    "matlab_lib.classroom.autograde.ForgetCopies",
    "nbgrader.preprocessors.OverwriteKernelspec",
    "nbgrader.preprocessors.OverwriteCells",
    "nbgrader.preprocessors.CheckCellMetadata",
]
c.OverwriteCells.add_missing_cells = True

# Seconds. A loop that never ends is stopped by a count of its steps, so this only ends a wait on one line.
c.MarkAnswers.timeout = 300
"""

RULES = f"""\
Write each function, run its cell, and then run the test below it. The test prints your marks and the reason \
for them, and the same test marks what you hand in.

- Buffers are flat and row by row, as in the notebooks, and the output arrives full of zeros.
- A function that is right on every shape earns {float(FOR_BEING_RIGHT):.0%} of its marks. The rest is for \
its counts: all of it within budget, and none at twice the budget. The worst count decides. Nothing is timed.
- Write your own loops, on single elements or with the `simd` words. `@`, NumPy's arithmetic on whole arrays \
and the library's kernels earn nothing. Mathematics on one number, such as `math.sqrt(x)`, is fine.
- Keep an answer in one cell, with its helpers and constants, and keep its name. Other cells are yours for \
experiments. After a test has run, `problem.task` is its task, for `ml.check`."""

IMPORTS = "import numpy as np\n\nimport matlab_lib as ml\nfrom matlab_lib import simd"


def course_files(seed: int) -> dict[str, bytes]:
    """The contents of each file, by its path in the course's folder."""
    files = {"nbgrader_config.py": CONFIG.encode()}
    for name in ASSIGNMENTS:
        files[f"source/{name}/{name}.ipynb"] = nbformat.writes(_notebook(name, seed)).encode()
    return files


def _notebook(assignment: str, seed: int) -> nbformat.NotebookNode:
    title, after_notebooks, problems = ASSIGNMENTS[assignment]
    opening = f"# Homework: {title.lower()}\n\nThis follows notebooks {after_notebooks}. {RULES}"
    cells = [_labelled(new_markdown_cell(opening), "rules"), _labelled(new_code_cell(IMPORTS), "imports")]
    for name in problems:
        cells += _problem_cells(name, seed)
    kernelspec = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernelspec})


def _problem_cells(name: str, seed: int) -> list[nbformat.NotebookNode]:
    question = QUESTIONS[name](seed, EDITIONS)
    problem = question.problem
    text = f"## {question.title} ({problem.points:g} marks)\n\n{question.text}\n\n{_budget_in_words(problem)}"
    starter = (
        f"def {name}({', '.join(problem.task.parameters)}):\n"
        "    ### BEGIN SOLUTION\n    pass\n    ### END SOLUTION"
    )
    test = (
        "from matlab_lib import classroom\n\n"
        f'problem = classroom.homework("{name}", seed={seed}, edition={EDITIONS})\nproblem.mark({name})'
    )
    return [
        _labelled(new_markdown_cell(text), f"{name}-question"),
        _labelled(new_code_cell(starter), name, solution=True, locked=False),
        _labelled(new_code_cell(test), f"{name}-test", grade=True, points=problem.points),
    ]


def _labelled(cell: nbformat.NotebookNode, cell_id: str, **role: object) -> nbformat.NotebookNode:
    """Give a cell its id and nbgrader's metadata. With no `role`, it is read-only and earns no marks."""
    read_only = {"grade": False, "solution": False, "task": False, "locked": True, "schema_version": 3}
    cell.id = cell_id
    cell.metadata.nbgrader = {**read_only, "grade_id": cell_id, **role}
    return cell


def _budget_in_words(problem: Problem) -> str:
    """Written from the budgets themselves, so that the question and its test cannot disagree."""
    task = problem.task
    (sizes,) = {budget.sizes for budget in task.budgets}  # they are all at the same sizes
    at = ", ".join(f"`{name} = {size}`" for name, size in task.named(sizes).items())
    limits = []
    for budget in task.budgets:
        limit = f"{budget.most:,} {budget.what.replace('_', ' ')}"
        if budget.cache and budget.what == "misses":
            limit += f" on `{_as_code(budget.cache)}`"
        limits.append(limit)
    lanes = "Use no vectors." if problem.lanes == 1 else f"A vector may have up to {problem.lanes} lanes."
    return f"**Budget.** At {at}: at most {' and '.join(limits)}. {lanes}"


def _as_code(cache: Cache) -> str:
    ways = f", {cache.ways}" if cache.sets > 1 else ""
    return f"ml.Cache({cache.size_bytes}, {cache.line_bytes}{ways})"
