"""`python -m matlab_lib.classroom FOLDER` writes an nbgrader course, and with `--check` audits its marks."""

import argparse
import importlib.util
import os
import re
import sys
from pathlib import Path

from ..course.files import remove_leftovers, write_atomically
from .assignments import course_files
from .problems import SEEDS

_INSTALL = "To hand out a course and mark it, install nbgrader: python -m pip install nbgrader"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m matlab_lib.classroom",
        description="Write an nbgrader course with three homework assignments. No file is overwritten.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--seed", type=int, default=0, help=f"picks the shapes and caches. They repeat after {SEEDS} seeds"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and list the submissions that have no true mark"
    )
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must be 0 or more")
    folder = options.folder.expanduser()
    if options.check:
        sys.exit(_check(folder))
    _write_course(folder, options.seed)


def _check(folder: Path) -> int:
    """Print what is wrong with the marks, and return the exit status."""
    if not importlib.util.find_spec("nbgrader"):
        sys.exit(_INSTALL)
    from . import audit

    if not (folder / audit.CONFIG).is_file():
        sys.exit(f"{folder} is not a course: it has no {audit.CONFIG}.")
    course = audit.open_course(folder)
    if weak := audit.weak_problems(course):
        print(f"Note: this course has the first edition of {', '.join(weak)}.")
        print("  An answer that only copies its inputs into lists can get full marks there, so read those.")
        print("  In a course that is not yet handed out, use a new folder: it will have edition=2.")
    doubts = list(audit.doubtful_submissions(course))
    for path, reason in doubts:
        print(f"{os.path.relpath(path, course.root)}: {reason}")
    if doubts:
        print("Do not use the marks in grades.csv for these.")
    else:
        print("Everything that was handed in has a true mark.")
    return 1 if doubts else 0


def _write_course(folder: Path, seed: int) -> None:
    try:
        for name, contents in course_files(seed).items():
            _write_unless_present(folder / name, contents, seed)
    except OSError as error:
        sys.exit(f"Cannot write the course in {folder}: {error.strerror or error}. Name another folder.")
    if not importlib.util.find_spec("nbgrader"):
        print(_INSTALL)


def _write_unless_present(path: Path, contents: bytes, seed: int) -> None:
    remove_leftovers(path.parent, re.escape(path.name))
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, contents)
        print(f"Wrote {path}.")
    elif path.is_file() and path.read_bytes() == contents:
        print(f"{path} is there already.")
    else:
        print(f"Kept your {path}, which is not what seed {seed} would write.")
        if path.name == "nbgrader_config.py" and b"MarkAnswers" not in path.read_bytes():
            print("  It lacks MarkAnswers, without which a student's cell can change a mark.")
            print("  Write a course in a new folder, and copy the settings from there.")


if __name__ == "__main__":
    main()
