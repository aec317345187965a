"""Writing that leaves a whole file or none, however it is cut short."""

import os
import secrets
from pathlib import Path


def put(path: Path, contents: bytes, *, replace: bool = False) -> None:
    """Unless told to replace it, this raises FileExistsError for a file that is there."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if not replace and os.path.lexists(path):
            raise FileExistsError(f"{path.name} is there already")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
