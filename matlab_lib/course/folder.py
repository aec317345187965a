"""A reader's copy of the course, and its updates.

A hidden record in the folder holds the fingerprint of every notebook that the folder was ever given. One that
still has such a fingerprint is unedited, and only then may an update replace it. Otherwise the new notebook
goes beside the reader's.
"""

import itertools
import json
import os
from collections import defaultdict
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from ..version import __version__
from .editions import Notebook, edition, fingerprint, is_for_students
from .files import write_atomically

RECORD = ".matlab-lib.json"
_FIRST_RELEASE = Path(__file__).with_name("release-0.1.0.json")  # its fingerprints, since it left no record
# What comes of reading a file that is missing, is not JSON, or is JSON of the wrong form.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


class Refused(Exception):
    """Says why nothing was done."""


class FileStatus(Enum):
    COPIED = auto()  # it was missing
    CURRENT = auto()
    KEPT = auto()  # it is edited, and we have nothing newer
    DAMAGED = auto()
    OUTDATED = auto()  # we have something newer, but no update was asked for
    REPLACED = auto()
    BESIDE = auto()  # it is edited or damaged, so the update went under another name


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.version = __version__
        self.is_student = False
        self._given: dict[str, set[str]] = defaultdict(set)  # fingerprints, by the notebook's name
        for name, released in json.loads(_FIRST_RELEASE.read_bytes()).items():
            self._given[name].add(released)
        self._read_record()
        # The record is a hidden file, so notebooks often travel without it.
        if any(map(is_for_students, self._notebooks().values())):
            self.is_student = True

    @property
    def is_newer_than_library(self) -> bool:
        return _parse_version(self.version) > _parse_version(__version__)

    def notebooks_with_solutions(self) -> list[str]:
        return [name for name, notebook in self._notebooks().items() if not is_for_students(notebook)]

    def fill(self, *, student: bool, update: bool) -> dict[FileStatus, list[str]]:
        """Copy in what is missing, and with `update` what is newer. Return the files' names, by status."""
        if update and self.is_newer_than_library:
            raise Refused(f"{self.path} is from version {self.version}, and this is only {__version__}.")
        if student and not self.is_student:
            if not update and self.notebooks_with_solutions():
                raise Refused(
                    f"{self.path} has the edition with solutions. Name a new folder, "
                    "or add --update to replace the notebooks that you have not changed."
                )
            self.is_student = True
        self.path.mkdir(parents=True, exist_ok=True)
        files = defaultdict(list)
        for name, contents in edition(self.is_student).items():
            status, final_name = self._deliver(name, contents, update=update)
            files[status].append(final_name)
        return files

    def _deliver(self, name: str, contents: bytes, *, update: bool) -> tuple[FileStatus, str]:
        """Do what one notebook needs. Return its status, and the name that it has in the folder."""
        path = self.path / name
        new = fingerprint(json.loads(contents))
        status = self._status(path, new, update=update)
        if status is FileStatus.BESIDE:
            path = _path_beside(path, new)
            if not os.path.lexists(path):
                write_atomically(path, contents)
            self._record(name, new)
        elif status in (FileStatus.COPIED, FileStatus.REPLACED):
            write_atomically(path, contents, replace=status is FileStatus.REPLACED)
            self._record(name, new)
        elif new not in self._given[name] and _fingerprint_at(path) == new:
            with suppress(OSError):  # a complete folder may be read-only, and should still open
                self._record(name, new)
        return status, path.name

    def _status(self, path: Path, new: str, *, update: bool) -> FileStatus:
        """What is to become of the file at `path`, when our notebook has the fingerprint `new`."""
        if not os.path.lexists(path):
            return FileStatus.COPIED
        found = _fingerprint_at(path)
        if found is None:
            return FileStatus.BESIDE if update else FileStatus.DAMAGED
        if found == new:
            return FileStatus.CURRENT
        given = self._given[path.name]
        is_unedited = found in given and not path.is_symlink()
        if not is_unedited and (new in given or self.is_newer_than_library):
            return FileStatus.KEPT
        if update:
            return FileStatus.REPLACED if is_unedited else FileStatus.BESIDE
        return FileStatus.CURRENT if self.is_newer_than_library else FileStatus.OUTDATED

    def _notebooks(self) -> dict[str, Notebook]:
        """Those of the course that are in the folder now, and can be read."""
        notebooks = {name: _read_notebook(self.path / name) for name in edition(is_student=False)}
        return {name: notebook for name, notebook in notebooks.items() if notebook}

    def _read_record(self) -> None:
        try:
            record = json.loads((self.path / RECORD).read_bytes())
            given = {name: set(fingerprints) for name, fingerprints in record["notebooks"].items()}
            _parse_version(record["version"])  # raises if it is no version
            is_student = record["edition"] == "student"
        except _UNREADABLE:
            return  # without it, fewer notebooks are known to be unedited, and so fewer are replaced
        self.version = record["version"]
        self.is_student = is_student
        for name, fingerprints in given.items():
            self._given[name] |= fingerprints

    def _record(self, name: str, new: str) -> None:
        """The record is written after each notebook, so that a copy which stops halfway can be resumed."""
        self._given[name].add(new)
        record = {
            "version": self.version if self.is_newer_than_library else __version__,
            "edition": "student" if self.is_student else "full",
            "notebooks": {name: sorted(fingerprints) for name, fingerprints in self._given.items()},
        }
        write_atomically(self.path / RECORD, json.dumps(record, indent=1).encode(), replace=True)


def _path_beside(path: Path, new: str) -> Path:
    """The first of NAME-VERSION.ipynb, NAME-VERSION-2.ipynb and so on that is free, or holds `new`."""
    candidate = path.with_name(f"{path.stem}-{__version__}.ipynb")
    numbers = itertools.count(2)
    while os.path.lexists(candidate) and _fingerprint_at(candidate) != new:
        candidate = path.with_name(f"{path.stem}-{__version__}-{next(numbers)}.ipynb")
    return candidate


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _read_notebook(path: Path) -> Notebook | None:
    try:
        notebook = json.loads(path.read_bytes())
        fingerprint(notebook)  # these two raise if it lacks a part that we use
        is_for_students(notebook)
    except _UNREADABLE:
        return None
    return notebook


def _fingerprint_at(path: Path) -> str | None:
    notebook = _read_notebook(path)
    return fingerprint(notebook) if notebook else None
