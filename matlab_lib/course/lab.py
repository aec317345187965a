"""Starts JupyterLab on a folder, with the reader's options in place of ours where both set the same thing."""

import os
from functools import cache
from pathlib import Path

_FIRST_NOTEBOOK = "00_start_here.ipynb"
# Our settings answer Jupyter's prompt about news, which would cover the first screen. They also turn off
# nbgrader's pages, if those are installed, since they report errors in any folder but a teacher's. The path
# must stay as it is: scripts that follow docs/teaching.md copy from it.
_SETTINGS = Path(__file__).parents[1] / "launcher" / "jupyter"


@cache
def _known_options() -> tuple[set[str], dict[str, str]]:
    """JupyterLab's flags, which take no value, and its aliases, each with the setting that it stands for."""
    from jupyter_server import serverapp  # slow to import, and often not needed
    from jupyterlab.labapp import LabApp

    flags = {"help-all", *serverapp.flags, *LabApp.flags}
    return flags, {**serverapp.aliases, **LabApp.aliases}


def split_options(words: list[str], our_options: set[str]) -> tuple[list[str], list[str]]:
    """A command line's words for us, and its options for JupyterLab, with `--port 8932` as `--port=8932`.

    An option that neither of us knows raises ValueError. JupyterLab would only warn of it, and a mistyped
    --student must not hand out the solutions.
    """
    our_words: list[str] = []
    lab_options: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":  # nothing after this is an option
            return [*our_words, word, *remaining], lab_options
        option = word.partition("=")[0]
        if not word.startswith("-") or option in our_options:
            our_words.append(word)
            continue
        flags, aliases = _known_options()
        name = option.lstrip("-")
        is_full_setting = "." in name  # such as ServerApp.port
        if not (name in flags or name in aliases or is_full_setting):
            raise ValueError(f"unrecognized arguments: {word}")
        if "=" not in word and name not in flags:
            value = next(remaining, None)
            if value is None or value.startswith("--"):
                raise ValueError(f"{option} needs a value")
            word = f"{option}={value}"
        lab_options.append(word)
    return our_words, lab_options


def launch(folder: Path, lab_options: list[str]) -> None:
    from jupyterlab.labapp import main

    config_path = str(_SETTINGS)
    if readers_path := os.environ.get("JUPYTER_CONFIG_PATH"):
        config_path = readers_path + os.pathsep + config_path
    os.environ["JUPYTER_CONFIG_PATH"] = config_path
    main(argv=_with_defaults(folder, lab_options))


def _with_defaults(folder: Path, lab_options: list[str]) -> list[str]:
    defaults = [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{_FIRST_NOTEBOOK}",
        "--FileContentsManager.pre_save_hook=matlab_lib.saving.pre_save_hook",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        defaults.append("--allow-root")
    overridden = {_setting_of(option) for option in lab_options}
    return [option for option in defaults if _setting_of(option) not in overridden] + lab_options


def _setting_of(option: str) -> str:
    """It is "ServerApp.ip" for both `--ip=...` and `--ServerApp.ip=...`."""
    _, aliases = _known_options()
    name = option.partition("=")[0].lstrip("-")
    return aliases.get(name, name)
