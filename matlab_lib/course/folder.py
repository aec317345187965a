"""A reader's copy of the course, and its updates.

A notebook has two fingerprints, one of its text and one of its metadata. A hidden record in the folder holds
those of every notebook that the folder was ever given. A notebook is unedited if both of its fingerprints are
there, and only then may an update replace it. Otherwise the new notebook goes beside the reader's.
"""

import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ..version import __version__
from .editions import Notebook, edition, fingerprint, is_for_students, metadata_fingerprint
from .files import remove_leftovers, write_atomically

RECORD = ".matlab-lib.json"
# The fingerprints that old releases did not record: both kinds for 0.1.0, and those of metadata for 0.2.0.
_UNRECORDED = Path(__file__).with_name("unrecorded.json")
# What comes of reading a file that is missing, is not JSON, or is JSON of the wrong form.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


class Refused(Exception):
    """Says why nothing was done."""


class Fingerprints(NamedTuple):
    text: str
    metadata: str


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
        for release in json.loads(_UNRECORDED.read_bytes()).values():
            for name, fingerprints in release.items():
                self._given[name].update(fingerprints)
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
        notebooks = edition(self.is_student)
        remove_leftovers(self.path, _names_that_we_write(notebooks))
        files = defaultdict(list)
        for name, contents in notebooks.items():
            status, final_name = self._deliver(name, contents, update=update)
            files[status].append(final_name)
        return files

    def _deliver(self, name: str, contents: bytes, *, update: bool) -> tuple[FileStatus, str]:
        """Do what one notebook needs. Return its status, and the name that it has in the folder."""
        path = self.path / name
        new = _fingerprints_of(json.loads(contents))
        status = self._status(path, new, update=update)
        if status is FileStatus.BESIDE:
            path = _path_beside(path, new)
            if not os.path.lexists(path):
                write_atomically(path, contents)
            self._record(name, new)
        elif status in (FileStatus.COPIED, FileStatus.REPLACED):
            write_atomically(path, contents, replace=status is FileStatus.REPLACED)
            self._record(name, new)
        elif not self._given[name].issuperset(new) and _has_text_of(path, new):
            with suppress(OSError):  # a complete folder may be read-only, and should still open
                self._record(name, new)
        return status, path.name

    def _status(self, path: Path, new: Fingerprints, *, update: bool) -> FileStatus:
        """What is to become of the file at `path`, when our notebook has the fingerprints `new`."""
        if not os.path.lexists(path):
            return FileStatus.COPIED
        notebook = _read_notebook(path)
        if notebook is None:
            return FileStatus.BESIDE if update else FileStatus.DAMAGED
        found = _fingerprints_of(notebook)
        if found.text == new.text:
            return FileStatus.CURRENT
        given = self._given[path.name]
        has_our_metadata = found.metadata in given or found.metadata == new.metadata
        is_unedited = found.text in given and has_our_metadata and not path.is_symlink()
        if not is_unedited and (new.text in given or self.is_newer_than_library):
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

    def _record(self, name: str, new: Fingerprints) -> None:
        """The record is written after each notebook, so that a copy which stops halfway can be resumed."""
        self._given[name].update(new)
        record = {
            "version": self.version if self.is_newer_than_library else __version__,
            "edition": "student" if self.is_student else "full",
            "notebooks": {name: sorted(fingerprints) for name, fingerprints in self._given.items()},
        }
        write_atomically(self.path / RECORD, json.dumps(record, indent=1).encode(), replace=True)


def _path_beside(path: Path, new: Fingerprints) -> Path:
    """The first of NAME-VERSION.ipynb, NAME-VERSION-2.ipynb and so on that is free, or holds `new`."""
    candidate = path.with_name(f"{path.stem}-{__version__}.ipynb")
    numbers = itertools.count(2)
    while os.path.lexists(candidate) and not _has_text_of(candidate, new):
        candidate = path.with_name(f"{path.stem}-{__version__}-{next(numbers)}.ipynb")
    return candidate


def _names_that_we_write(notebooks: Iterable[str]) -> str:
    """A regular expression for the record, the notebooks, and what any version puts beside them."""
    stems = "|".join(re.escape(Path(name).stem) for name in notebooks)
    return rf"{re.escape(RECORD)}|({stems})(-\d+\.\d+\.\d+(-\d+)?)?\.ipynb"


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _read_notebook(path: Path) -> Notebook | None:
    try:
        notebook = json.loads(path.read_bytes())
        _fingerprints_of(notebook)  # these two raise if it lacks a part that we use
        is_for_students(notebook)
    except _UNREADABLE:
        return None
    return notebook


def _fingerprints_of(notebook: Notebook) -> Fingerprints:
    return Fingerprints(fingerprint(notebook), metadata_fingerprint(notebook))


def _has_text_of(path: Path, new: Fingerprints) -> bool:
    notebook = _read_notebook(path)
    return notebook is not None and fingerprint(notebook) == new.text
