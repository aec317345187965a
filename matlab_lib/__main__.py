"""`python -m matlab_lib [FOLDER]` puts the course in a folder and opens it in JupyterLab."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from .course import lab
from .course.editions import course_folder
from .course.folder import Fate, Folder, Refused
from .errors import counted
from .version import __version__

SWITCHES = {
    "--student": "leave out the solutions. The folder then stays in that edition",
    "--update": "replace the notebooks that you have not changed, and put new ones beside the others",
    "--no-launch": "only copy the notebooks",
}
ONLY_TELLS = {"--help-all", "--show-config", "--show-config-json", "--generate-config"}  # JupyterLab's


def parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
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
    for switch, meaning in SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    parser.add_argument("--version", action="version", version=f"matlab_lib {__version__}")
    own = {*SWITCHES, "--version", "--help", "-h"}
    try:
        words = lab.joined(words, own)
    except ValueError as error:
        parser.error(str(error))
    # Set apart here, because argparse would take an unknown option that holds a space for the folder.
    end = words.index("--") if "--" in words else len(words)
    for_lab = [word for word in words[:end] if word.startswith("-") and word.partition("=")[0] not in own]
    options = parser.parse_args([word for word in words if word not in for_lab])
    if for_lab and options.no_launch:
        parser.error(f"unrecognized arguments: {' '.join(for_lab)}")
    return options, for_lab


def news(folder: Folder, fates: dict[Fate, list[str]]) -> Iterator[str]:
    edition = ", in the student edition" * folder.is_student
    yield f"Copied {counted(len(fates[Fate.COPIED]), 'notebook')} to {folder.path}{edition}."
    sentences = {
        Fate.REPLACED: "Updated {}.",
        Fate.BESIDE: "Left what you have changed as it is, and put the new beside it: {}.",
        Fate.KEPT: "Kept your own {}.",
        Fate.DAMAGED: "Cannot read {}. Delete such a file to get a fresh copy, or run this with --update.",
        Fate.BEHIND: f"Version {__version__} has something newer for {{}}. Get it with --update.",
    }
    yield from (
        sentence.format(", ".join(fates[fate])) for fate, sentence in sentences.items() if fates[fate]
    )
    if folder.is_student and (left := Folder(folder.path).with_solutions):
        yield f"These are not from the student edition, and may hold solutions: {', '.join(left)}."
    if folder.is_ahead:
        yield f"The folder is from version {folder.version}, and may need more than this {__version__}."


def main() -> None:
    options, for_lab = parse(sys.argv[1:])
    path = options.folder.expanduser()
    if path.resolve() == course_folder():
        if options.student or options.update:
            sys.exit(f"{path} holds the course's originals, which stay as they are. Name another folder.")
    elif not ONLY_TELLS & set(for_lab):
        try:
            folder = Folder(path)
            fates = folder.fill(student=options.student, update=options.update)
        except Refused as refusal:
            sys.exit(str(refusal))
        except OSError as error:
            reason = error.strerror or error
            sys.exit(f"Cannot put the course in {path}: {reason}. Mend that, or name another folder.")
        print(*news(folder, fates), sep="\n", flush=True)
    if not options.no_launch:
        lab.launch(path, for_lab)


if __name__ == "__main__":
    main()
