"""Run notebooks and store their outputs. One that raises an error is left as it was.

A timing whose spread is too wide is taken again, and the steadiest try is kept.
"""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from matlab_lib.instruments.verbs.timing import TOO_WIDE, TRIES
from matlab_lib.saving import strip_widgets


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True, "timeout": 600}
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    strip_widgets(notebook)
    notebook.metadata.language_info.pop("version", None)
    nbformat.write(notebook, path)
    for cell in notebook.cells:
        if TOO_WIDE in str(cell.get("outputs")):
            print(
                f"  Cell {cell.execution_count} is still noisy. Refresh it again when the computer is quiet."
            )


if __name__ == "__main__":
    os.environ.setdefault(TRIES, "12")
    for name in sys.argv[1:]:
        path = Path(name)
        for found in sorted(path.glob("*.ipynb")) if path.is_dir() else [path]:
            print(f"Refreshing {found}", flush=True)
            refresh(found)
