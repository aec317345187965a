"""Starts JupyterLab on a folder, with the reader's options in place of ours where both say something."""

import os
from functools import cache
from pathlib import Path

FIRST = "00_start_here.ipynb"


@cache
def _vocabulary() -> tuple[set[str], dict[str, str]]:
    """The options that take no value, and the setting that each of the others is short for."""
    from jupyter_server import serverapp
    from jupyterlab.labapp import LabApp

    flags = {"help-all", *serverapp.flags, *LabApp.flags}
    return flags, {**serverapp.aliases, **LabApp.aliases}


def joined(words: list[str], own: set[str]) -> list[str]:
    """`--port 8932` becomes `--port=8932`, so that no value is taken for the folder.

    It raises ValueError for an option that is neither among our `own` nor JupyterLab's, which would only
    warn. A mistyped --student must not hand out the solutions.
    """
    result: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            return [*result, word, *rest]
        option, equals, _ = word.partition("=")
        if word.startswith("-") and option not in own:
            name, (flags, aliases) = option.lstrip("-"), _vocabulary()
            if not (name in flags or name in aliases or "." in name):
                raise ValueError(f"unrecognized arguments: {word}")
            if not equals and name not in flags:
                if (value := next(rest, "--")).startswith("--"):
                    raise ValueError(f"{option} needs a value")
                word = f"{option}={value}"
        result.append(word)
    return result


def _setting(option: str) -> str:
    name = option.partition("=")[0].lstrip("-")
    return _vocabulary()[1].get(name, name)


def options(folder: Path, theirs: list[str]) -> list[str]:
    ours = [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{FIRST}",
        "--FileContentsManager.pre_save_hook=matlab_lib.saving.pre_save_hook",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        ours.append("--allow-root")
    taken = set(map(_setting, theirs))
    return [option for option in ours if _setting(option) not in taken] + theirs


def launch(folder: Path, theirs: list[str]) -> None:
    from jupyterlab.labapp import main

    # It answers Jupyter's prompt about news, which would cover the first screen. And it turns off nbgrader's
    # pages, if they are installed, since they report errors in any folder but a teacher's.
    paths = [os.environ.get("JUPYTER_CONFIG_PATH"), str(Path(__file__).with_name("jupyter"))]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, paths))
    main(argv=options(folder, theirs))
