"""The course's notebooks in their two editions: the full one, and the students', which has no solutions."""

import hashlib
import json
from pathlib import Path
from typing import Any

Notebook = dict[str, Any]  # the JSON of an .ipynb file

_STUDENT_METADATA = {"edition": "student"}
_STUDENT_NOTE = "*This is the student edition. Exercises keep their hints, and their solutions are left out.*"


def course_folder() -> Path:
    """Where the originals are: inside the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "notebooks"
    return installed if installed.is_dir() else package.parent / "notebooks"


def edition(is_student: bool) -> dict[str, bytes]:
    """The contents of each notebook, by its file's name."""
    files = {path.name: path.read_bytes() for path in sorted(course_folder().glob("*.ipynb"))}
    if is_student:
        return {name: _without_solutions(contents) for name, contents in files.items()}
    return files


def _without_solutions(contents: bytes) -> bytes:
    notebook = json.loads(contents)
    title, *rest = (cell for cell in notebook["cells"] if "solution" not in cell["metadata"].get("tags", []))
    note = {"cell_type": "markdown", "id": "student-edition", "metadata": {}, "source": [_STUDENT_NOTE]}
    notebook["cells"] = [title, note, *rest]
    notebook["metadata"]["matlab_lib"] = _STUDENT_METADATA
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def is_for_students(notebook: Notebook) -> bool:
    return notebook["metadata"].get("matlab_lib") == _STUDENT_METADATA


def fingerprint(notebook: Notebook) -> str:
    """A hash of the cells' text, which running, folding and saving leave the same. Readers' folders store it,
    so the way it is computed must never change."""
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
    with_text = [(kind, text) for kind, text in cells if text]  # Shift+Enter adds an empty cell at the end
    return hashlib.sha256(json.dumps(with_text).encode()).hexdigest()[:32]
