"""The course's notebooks, with their solutions or without."""

import hashlib
import json
from pathlib import Path
from typing import Any

Notebook = dict[str, Any]

_MARK = {"edition": "student"}
_NOTE = "*This is the student edition. Exercises keep their hints, and their solutions are left out.*"


def course_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def edition(is_student: bool) -> dict[str, bytes]:
    """Each notebook's file, by its name."""
    files = {path.name: path.read_bytes() for path in sorted(course_folder().glob("*.ipynb"))}
    return {name: _without_solutions(file) for name, file in files.items()} if is_student else files


def _without_solutions(file: bytes) -> bytes:
    notebook = json.loads(file)
    title, *rest = (cell for cell in notebook["cells"] if "solution" not in cell["metadata"].get("tags", []))
    note = {"cell_type": "markdown", "id": "student-edition", "metadata": {}, "source": [_NOTE]}
    notebook["cells"] = [title, note, *rest]
    notebook["metadata"]["matlab_lib"] = _MARK
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def is_for_students(notebook: Notebook) -> bool:
    return notebook["metadata"].get("matlab_lib") == _MARK


def fingerprint(notebook: Notebook) -> str:
    """Of what the cells say. Running, folding and saving leave it the same, and so does the empty cell
    that Shift+Enter adds at the end."""
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
    return hashlib.sha256(json.dumps([cell for cell in cells if cell[1]]).encode()).hexdigest()[:32]
