"""The command `python -m matlab_lib`. It fills a folder, says what it did, and starts JupyterLab there."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import counted
from ..version import __version__
from . import lab
from .editions import course_folder
from .folder import FileStatus, Folder, Refused

_SWITCHES = {
    "--student": "leave out the solutions. The folder then stays in that edition",
    "--update": "replace the notebooks that you have not changed, and put new ones beside the others",
    "--no-launch": "only copy the notebooks",
}
_OUR_OPTIONS = {*_SWITCHES, "--version", "--help", "-h"}
# Given one of these, JupyterLab answers and exits, so no folder is needed.
_LAB_QUERIES = {"--help-all", "--show-config", "--show-config-json", "--generate-config"}
_SENTENCES = {
    FileStatus.REPLACED: "Updated {files}.",
    FileStatus.BESIDE: "Left what you have changed as it is, and put the new beside it: {files}.",
    FileStatus.KEPT: "Kept your own {files}.",
    FileStatus.DAMAGED: (
        "Cannot read {files}. Delete such a file to get a fresh copy, or run this with --update."
    ),
    FileStatus.OUTDATED: "Version {version} has something newer for {files}. Get it with --update.",
}


def main() -> None:
    options, lab_options = _parse(sys.argv[1:])
    path = options.folder.expanduser()
    if path.resolve() == course_folder():
        if options.student or options.update:
            sys.exit(f"{path} holds the course's originals, which stay as they are. Name another folder.")
    elif _LAB_QUERIES.isdisjoint(lab_options):
        try:
            folder = Folder(path)
            files = folder.fill(student=options.student, update=options.update)
        except Refused as refusal:
            sys.exit(str(refusal))
        except OSError as error:
            reason = error.strerror or error
            sys.exit(f"Cannot put the course in {path}: {reason}. Mend that, or name another folder.")
        print(*_summary(folder, files), sep="\n", flush=True)
    if not options.no_launch:
        lab.launch(path, lab_options)


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and those for JupyterLab."""
    parser = argparse.ArgumentParser(
        prog="python -m matlab_lib",
        description="Put the course in a folder and open it in JupyterLab. No edit of yours is overwritten.",
        epilog="Other options go to JupyterLab, such as --no-browser or --port 8890.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("matmul-course"), help="default: %(default)s"
    )
    for switch, meaning in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    parser.add_argument("--version", action="version", version=f"matlab_lib {__version__}")

    # parse_known_args will not do: it takes an unknown option's value, or one with a space, for the folder.
    try:
        our_words, lab_options = lab.split_options(words, _OUR_OPTIONS)
    except ValueError as error:
        parser.error(str(error))
    options = parser.parse_args(our_words)
    if lab_options and options.no_launch:
        parser.error(f"unrecognized arguments: {' '.join(lab_options)}")
    return options, lab_options


def _summary(folder: Folder, files: dict[FileStatus, list[str]]) -> Iterator[str]:
    edition = ", in the student edition" if folder.is_student else ""
    yield f"Copied {counted(len(files[FileStatus.COPIED]), 'notebook')} to {folder.path}{edition}."
    for status, sentence in _SENTENCES.items():
        if files[status]:
            yield sentence.format(files=", ".join(files[status]), version=__version__)
    if folder.is_student and (names := folder.notebooks_with_solutions()):
        yield f"These are not from the student edition, and may hold solutions: {', '.join(names)}."
    if folder.is_newer_than_library:
        yield f"The folder is from version {folder.version}, and may need more than this {__version__}."
