"""`python -m matlab_lib.classroom FOLDER` writes an nbgrader course."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path

from ..course.files import write_atomically
from .assignments import course_files
from .problems import SEEDS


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
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must be 0 or more")
    folder = options.folder.expanduser()
    try:
        for name, contents in course_files(options.seed).items():
            _write_unless_present(folder / name, contents, options.seed)
    except OSError as error:
        sys.exit(f"Cannot write the course in {folder}: {error.strerror or error}. Name another folder.")
    if not importlib.util.find_spec("nbgrader"):
        print("To hand it out and mark it, install nbgrader: python -m pip install nbgrader")


def _write_unless_present(path: Path, contents: bytes, seed: int) -> None:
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
