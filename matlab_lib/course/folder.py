"""A reader's copy of the course. A notebook is replaced only if its cells are known to be ours, unchanged."""

import itertools
import json
import os
from collections import defaultdict
from enum import Enum, auto
from pathlib import Path

from ..version import __version__
from .editions import Notebook, edition, fingerprint, is_for_students
from .files import put

RECORD = ".matlab-lib.json"  # the edition, and the fingerprint of each notebook that the folder was given
_UNRECORDED = Path(__file__).with_name("release-0.1.0.json")  # that release left no record in its folders


class Refused(Exception):
    """Says why nothing was done."""


class Fate(Enum):
    COPIED = auto()
    CURRENT = auto()
    KEPT = auto()  # edited, and we have nothing newer
    DAMAGED = auto()
    BEHIND = auto()
    REPLACED = auto()
    BESIDE = auto()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.version, self.is_student = __version__, False
        self._given: dict[str, set[str]] = defaultdict(set)
        for name, known in json.loads(_UNRECORDED.read_bytes()).items():
            self._given[name].add(known)
        self._read_record()
        notebooks = {name: _read(path / name) for name in edition(False)}
        students = {name for name, notebook in notebooks.items() if notebook and is_for_students(notebook)}
        self.with_solutions = [name for name in notebooks if notebooks[name] and name not in students]
        self.is_student |= bool(students)  # the record is hidden, so notebooks often travel without it

    def _read_record(self) -> None:
        try:
            record = json.loads((self.path / RECORD).read_bytes())
            given = {name: set(known) for name, known in record["notebooks"].items()}
            _numbers(record["version"])
            self.version, self.is_student = record["version"], record["edition"] == "student"
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return  # without it, fewer notebooks are known to be ours, and so fewer are replaced
        for name, known in given.items():
            self._given[name] |= known

    @property
    def is_ahead(self) -> bool:
        return _numbers(self.version) > _numbers(__version__)

    def fill(self, *, student: bool, update: bool) -> dict[Fate, list[str]]:
        """The names of the files that met each fate."""
        if update and self.is_ahead:
            raise Refused(f"{self.path} is from version {self.version}, and this is only {__version__}.")
        if student and not self.is_student and self.with_solutions and not update:
            raise Refused(
                f"{self.path} has the edition with solutions. Name a new folder, "
                "or add --update to replace the notebooks that you have not changed."
            )
        self.is_student |= student
        self.path.mkdir(parents=True, exist_ok=True)
        fates = defaultdict(list)
        for name, file in edition(self.is_student).items():
            fate, written = self._settle(name, file, update)
            fates[fate].append(written)
        return fates

    def _settle(self, name: str, file: bytes, update: bool) -> tuple[Fate, str]:
        path, new, given = self.path / name, fingerprint(json.loads(file)), self._given[name]
        if not os.path.lexists(path):
            self._give(name, path, file)
            return Fate.COPIED, name
        theirs = _fingerprint_at(path)
        if theirs == new:
            if new not in given:
                self._note(name, new, is_needed=False)
            return Fate.CURRENT, name
        is_ours = theirs in given and not path.is_symlink()
        if theirs and not is_ours and (new in given or self.is_ahead):
            return Fate.KEPT, name
        if not update:
            return (Fate.DAMAGED if not theirs else Fate.CURRENT if self.is_ahead else Fate.BEHIND), name
        if is_ours:
            self._give(name, path, file, replace=True)
            return Fate.REPLACED, name
        for n in itertools.count(1):
            beside = path.with_name(f"{path.stem}-{__version__}{f'-{n}' * (n > 1)}.ipynb")
            if not os.path.lexists(beside) or _fingerprint_at(beside) == new:
                break
        if not os.path.lexists(beside):
            put(beside, file)
        self._note(name, new)
        return Fate.BESIDE, beside.name

    def _give(self, name: str, path: Path, file: bytes, *, replace: bool = False) -> None:
        put(path, file, replace=replace)
        self._note(name, fingerprint(json.loads(file)))

    def _note(self, name: str, known: str, *, is_needed: bool = True) -> None:
        """After each notebook, so that a copy which stops halfway can be taken up again."""
        self._given[name].add(known)
        record = {
            "version": self.version if self.is_ahead else __version__,
            "edition": "student" if self.is_student else "full",
            "notebooks": {name: sorted(known) for name, known in self._given.items()},
        }
        try:
            put(self.path / RECORD, json.dumps(record, indent=1).encode(), replace=True)
        except OSError:
            if is_needed:  # a complete folder may be read-only, and should still open
                raise


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _read(path: Path) -> Notebook | None:
    try:
        notebook = json.loads(path.read_bytes())
        fingerprint(notebook), is_for_students(notebook)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return notebook


def _fingerprint_at(path: Path) -> str | None:
    return fingerprint(notebook) if (notebook := _read(path)) else None
