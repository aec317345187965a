"""`--check`: finds the submissions whose mark in grades.csv is not a true one.

nbgrader exports 0 for a submission that it skipped or failed on, just as for a wrong one. This compares what
was handed in with what was marked, and with the gradebook. It changes nothing.
"""

import csv
import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader import utils
from nbgrader.api import Assignment, Grade, Gradebook, MissingEntry, Notebook
from nbgrader.coursedir import CourseDirectory
from traitlets.config import PyFileConfigLoader

from ..errors import error_in_words
from .answers import defines, marked_names
from .problems import WEAK_IN_FIRST_EDITION
from .teachers_cells import label_of, teachers_cells

CONFIG = "nbgrader_config.py"


def open_course(folder: Path) -> CourseDirectory:
    config = PyFileConfigLoader(CONFIG, str(folder)).load_config()
    config.CourseDirectory.setdefault("root", str(folder.resolve()))
    return CourseDirectory(config=config)


def weak_problems(course: CourseDirectory) -> list[str]:
    """Those of the course's problems whose budget can be met by copying into lists."""
    found = set()
    for path in Path(course.root, course.source_directory).glob("*/*.ipynb"):
        text = path.read_text(encoding="utf-8", errors="replace")
        for name, options in re.findall(r"homework\(\W+(\w+)([^)]*)\)", text):
            if not re.search(r"edition\s*=\s*[2-9]", options):
                found.add(name)
    return [name for name in WEAK_IN_FIRST_EDITION if name in found]


def doubtful_submissions(course: CourseDirectory) -> Iterator[tuple[Path, str]]:
    """Each file or folder that was handed in and has no true mark, with the reason."""
    handed_in = _visible(Path(course.root, course.submitted_directory))
    database = Path(course.db_url.removeprefix("sqlite:///"))
    if course.db_url.startswith("sqlite") and not database.exists():  # opening it would make one
        for path in handed_in:
            yield path, "The course has no gradebook. Run nbgrader generate_assignment, then autograde."
        return

    with Gradebook(course.db_url, course.course_id) as gradebook:
        assignments = {assignment.name: assignment for assignment in gradebook.assignments}
        for student in handed_in:
            for path in _visible(student) or [student]:
                if path != student and path.is_dir() and path.name in assignments:
                    reasons = list(_doubts_on_folder(course, gradebook, assignments[path.name], path))
                    for reason in reasons or _doubts_on_export(course, gradebook, path):
                        yield path, reason
                else:
                    layout = f"{course.submitted_directory}/STUDENT/ASSIGNMENT/"
                    yield path, f"It is not marked. Work belongs in {layout}, for a generated assignment."


def _doubts_on_export(course: CourseDirectory, gradebook: Gradebook, folder: Path) -> Iterator[str]:
    """For a submission whose mark in the gradebook is true. grades.csv may be older than that."""
    exported = Path(course.root, "grades.csv")
    if not exported.is_file():
        return
    student, assignment = folder.parent.name, folder.name
    score = gradebook.find_submission(assignment, student).score
    with exported.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = {(row.get("assignment"), row.get("student_id")): row for row in csv.DictReader(file)}
    given = rows.get((assignment, student), {}).get("raw_score")
    if given not in (str(score), f"{score:g}"):
        yield f"Its mark is {score:g}, but grades.csv has {given or 'none'}. Run: nbgrader export"


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if not _is_hidden(path.name))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__"))  # such as .ipynb_checkpoints, and the __MACOSX of a zip file


def _doubts_on_folder(
    course: CourseDirectory, gradebook: Gradebook, assignment: Assignment, folder: Path
) -> Iterator[str]:
    student = folder.parent.name
    if glob.has_magic(student):
        yield "nbgrader skips a student's folder that has *, ? or [ in its name. Rename it."
        return
    expected = {f"{notebook.name}.ipynb": notebook for notebook in assignment.notebooks}
    others = [path.name for path in _visible(folder) if path.name not in expected]
    marked_folder = Path(course.format_path(course.autograded_directory, student, assignment.name))
    mark_again = f"nbgrader autograde {assignment.name} --student {student} --force"

    for name, notebook in expected.items():
        if not (folder / name).is_file():
            holds = f"It holds {', '.join(others)}" if others else "It is empty"
            yield f"{holds}, and only a file called {name} is marked."
            continue
        for other in _other_attempts(folder, notebook):
            yield f"It also holds {other}, which is not marked. Keep the right one, as {name}."
        try:
            submitted = nbformat.read(folder / name, 4)
        except Exception as error:  # nbformat raises many kinds
            yield f"{name} cannot be read as a notebook: {error_in_words(error).splitlines()[0]}"
            continue
        if not _is_an_attempt(submitted, notebook):
            yield f"{name} has none of this assignment's cells or functions. Is it the right file?"
            continue
        grades = _grades(gradebook, notebook, student)
        if not grades or not (marked_folder / name).is_file():
            yield f"It has not been marked, or the marking failed. Run: {mark_again}"
            continue
        marked = nbformat.read(marked_folder / name, 4)
        if _has_changed(submitted, marked, notebook):
            yield f"{name}, or the assignment, has changed since it was marked. Run: {mark_again}"
            continue
        for cell in marked.cells:
            grade = grades.get(label_of(cell) or "")
            if grade and (doubt := _doubt_on_grade(grade, cell, submitted, mark_again)):
                yield doubt


def _other_attempts(folder: Path, notebook: Notebook) -> Iterator[Path]:
    """The notebooks in or below this folder that may hold the student's real answers."""
    marked = [Path(f"{each.name}.ipynb") for each in notebook.assignment.notebooks]
    for path in sorted(folder.rglob("*.ipynb")):
        inside = path.relative_to(folder)
        if inside not in marked and not any(map(_is_hidden, inside.parts)):
            with suppress(ValueError, OSError, nbformat.ValidationError):  # then it is no notebook
                if _is_an_attempt(nbformat.read(path, 4), notebook):
                    yield inside


def _is_an_attempt(submitted: NotebookNode, notebook: Notebook) -> bool:
    teachers = teachers_cells(notebook)
    names = [name for cell in teachers.values() for name in marked_names(cell.source)]
    for cell in submitted.cells:
        label = label_of(cell)
        is_answer = label in teachers and utils.is_solution(teachers[label])
        if is_answer or any(defines(cell.source, name) for name in names):
            return True
    return False


def _grades(gradebook: Gradebook, notebook: Notebook, student: str) -> dict[str, Grade]:
    try:
        submission = gradebook.find_submission_notebook(notebook.name, notebook.assignment.name, student)
    except MissingEntry:
        return {}
    return {grade.name: grade for grade in submission.grades}


def _has_changed(submitted: NotebookNode, marked: NotebookNode, notebook: Notebook) -> bool:
    """Without a timestamp, nbgrader keeps the first mark when work is handed in again."""
    teachers = teachers_cells(notebook)
    for cell in marked.cells:
        current = teachers.get(label_of(cell) or "")
        # Only the end is compared, since nbgrader puts a comment above a test that it adds back.
        if current and utils.is_locked(current) and not cell.source.endswith(current.source):
            return True

    def own_text(cells: list[NotebookNode]) -> set[str]:
        return {cell.source for cell in cells if not utils.is_locked(cell)}

    def all_text(cells: list[NotebookNode]) -> set[str]:
        return {cell.source for cell in [*cells, *teachers.values()]}

    was_added = own_text(submitted.cells) - all_text(marked.cells)
    was_removed = own_text(marked.cells) - all_text(submitted.cells)
    return bool(was_added or was_removed)


def _doubt_on_grade(grade: Grade, cell: NotebookNode, submitted: NotebookNode, mark_again: str) -> str:
    if grade.manual_score is not None:
        return ""
    if grade.auto_score is None:
        return f"{grade.name} counts as 0 until you mark it by hand."
    if utils.is_solution(cell) and grade.name not in map(label_of, submitted.cells):
        return f"The cell {grade.name}, which is marked by hand, is missing. Look for the answer elsewhere."

    feedback = "".join(output.get("text", "") for output in cell.get("outputs", []))
    if no_verdict := re.search(r"(?ms)^There is no verdict on .*", feedback):
        return " ".join(no_verdict[0].split()) + " It counts as 0 until you mark it by hand."
    stated = re.match(r"([\d.]+) of [\d.]+ marks", feedback)
    if stated and abs(float(stated[1]) - grade.auto_score) > 0.01:
        return f"{grade.name} says {stated[0]}, but {grade.auto_score:g} were recorded. Run: {mark_again}"
    return ""
