"""Builds JupyterLite, with the library and the exercises: python website/lite/build.py OUT

OUT/links.json gives the address of each exercise that works there, and of the playground, relative to OUT.
"""

import argparse
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import chapters
import nbformat
import runtime
from playground import playground

CACHE = runtime.ROOT / "build/site-cache/lite"
KERNEL = "@jupyterlite/pyodide-kernel-extension"
PAGE = {
    "appName": "Matrix lab",
    "appUrl": "./tree",
    "faviconUrl": "./tree/favicon.ico",
    "disabledExtensions": ["@jupyter-notebook/notebook-extension:tab-icon"],  # whose icons are not shipped
    "exposeAppInBrowser": True,  # for opening.js and the tests
    "litePluginSettings": {
        f"{KERNEL}:kernel": {"pyodideUrl": "./pyodide/pyodide.mjs", "disablePyPIFallback": True}
    },
}
SETTINGS = {
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    # Jupyter overwrites, unasked, what another tab saved within this many ms of its own save. 0 means 500.
    "@jupyterlab/docmanager-extension:plugin": {"lastModifiedCheckMargin": 1},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
# On a phone, wrapping would scramble quoted code and tables.
STYLE = """
.jp-RenderedMarkdown :is(pre, pre code) { white-space: pre !important; overflow-x: auto }
.jp-RenderedMarkdown details + p { margin-top: 1em !important }
"""


def write_notebooks(folder: Path) -> dict:
    """Returns the links to them."""
    folder.mkdir()
    links = {}
    for chapter in sorted((runtime.ROOT / "notebooks").glob("*.ipynb")):
        exercises = chapters.exercises_of(chapter)
        for exercise, notebook in exercises.items():
            nbformat.write(notebook, folder / f"{exercise}.ipynb")
            links[exercise] = f"{chapters.PAGE}{exercise}.ipynb"
        if exercises and chapters.had_shared_notebook(chapter):
            nbformat.write(chapters.signpost(chapter, exercises), folder / chapter.name)
    nbformat.write(playground(), folder / "playground.ipynb")
    return {"exercises": links, "playground": f"{chapters.PAGE}playground.ipynb"}


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def add_to_head(page: Path) -> None:
    script, html = (path.read_text(encoding="utf-8") for path in (runtime.HERE / "opening.js", page))
    icon = '<link rel="icon" href="../tree/favicon.ico">'  # or a browser asks the host's root for one
    added = f"{icon}\n<style>{STYLE}</style>\n<script>\n{script}</script>\n"
    page.write_text(html.replace("</head>", f"{added}</head>"), encoding="utf-8")


def build(out: Path) -> None:
    fetched = runtime.fetch(CACHE)
    kernel = Path(sysconfig.get_path("data"), "share/jupyter/labextensions", KERNEL)
    options = {
        "apps": ["notebooks", "tree", "edit"],
        "contents": ["files"],
        "federated_extensions": list(map(str, [kernel, *runtime.extensions(fetched)])),
        "ignore_sys_prefix": True,
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
    }
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        links = write_notebooks(work / "files")
        write_json(work / "jupyter_lite_config.json", {"LiteBuildConfig": options})
        write_json(
            work / "jupyter-lite.json", {"jupyter-lite-schema-version": 0, "jupyter-config-data": PAGE}
        )
        write_json(work / "overrides.json", SETTINGS)
        command = [sys.executable, "-m", "jupyterlite_core", "build"]
        done = subprocess.run(command, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            sys.exit(done.stdout.decode(errors="replace"))
        add_to_head(work / "_output/notebooks/index.html")
        runtime.install(fetched, work / "_output/pyodide")
        write_json(work / "_output/links.json", links)
        shutil.copytree(work / "_output", out, dirs_exist_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the part of the website that runs Python.")
    parser.add_argument("out", type=Path, help="the folder to build into")
    build(parser.parse_args().out)
