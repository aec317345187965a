"""Writes a file so that it is whole or absent, however the writing is cut short."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, contents: bytes, *, replace: bool = False) -> None:
    """Write a temporary file, then rename it. Without `replace`, an existing file raises FileExistsError."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with temporary.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if not replace and os.path.lexists(path):
            raise FileExistsError(f"{path.name} is there already")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path, names: str) -> None:
    """Delete the temporary files that `write_atomically` leaves if its process is killed.

    `names` is a regular expression for the names of the files that were being written.
    """
    leftover = re.compile(rf"\.(?:{names})\.[0-9a-f]{{8}}\.part")
    for path in folder.glob(".*.part"):
        if leftover.fullmatch(path.name) and not path.is_symlink():
            with suppress(OSError):  # a read-only folder should still open
                path.unlink()
