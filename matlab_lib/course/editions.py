"""The course's notebooks in their two editions: the full one, and the students', which has no solutions."""

import hashlib
import json
from pathlib import Path
from typing import Any

Notebook = dict[str, Any]  # the JSON of an .ipynb file

_STUDENT_METADATA = {"edition": "student"}
# A student's folder is known by these words too, so they must never change.
_STUDENT_NOTE = "*This is the student edition. Exercises keep their hints, and their solutions are left out.*"

# The edition's mark, and what editors write by themselves as a notebook is run, folded and saved. Any other
# metadata is taken for the reader's work, since that mistake costs only a second copy of the notebook.
_AUTOMATIC_METADATA = {
    *("matlab_lib", "kernelspec", "language_info", "orig_nbformat", "widgets"),
    *("trusted", "execution", "ExecuteTime"),
    *("jupyter", "collapsed", "scrolled", "jp-MarkdownHeadingCollapsed"),
    *("colab", "id", "outputId", "executionInfo", "vscode", "pycharm"),
}
# JupyterLab's property inspector writes these in each cell that is selected while it is open.
_DEFAULT_METADATA = {"editable": True, "tags": [], "slideshow": {"slide_type": ""}, "raw_mimetype": ""}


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
    """Some tools strip a notebook's metadata, but they leave the note under its title."""
    if notebook.get("metadata", {}).get("matlab_lib") == _STUDENT_METADATA:
        return True
    return any(_STUDENT_NOTE in "".join(cell["source"]) for cell in notebook["cells"])


def fingerprint(notebook: Notebook) -> str:
    """A hash of the cells' text, which running, folding and saving leave the same. Readers' folders store it,
    so the way it is computed must never change."""
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
    with_text = [(kind, text) for kind, text in cells if text]  # Shift+Enter adds an empty cell at the end
    return _hash(with_text)


def metadata_fingerprint(notebook: Notebook) -> str:
    """A hash of what a reader can set without changing the text, such as tags and slideshow settings.
    Readers' folders store this too."""
    cells = [cell for cell in notebook["cells"] if "".join(cell["source"]) or _chosen_metadata(cell)]
    chosen = [_chosen_metadata(part) for part in (notebook, *cells)]
    return _hash([(position, metadata) for position, metadata in enumerate(chosen) if metadata])


def _chosen_metadata(part: dict[str, Any]) -> dict[str, object]:
    """The metadata of a notebook, or of one cell, that somebody has set on purpose."""
    return {
        key: value
        for key, value in part.get("metadata", {}).items()
        if key not in _AUTOMATIC_METADATA and (key, value) not in _DEFAULT_METADATA.items()
    }


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
