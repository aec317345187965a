"""Real JupyterLab, started by the course's own launcher and driven through Chromium."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat

PANEL = "window.jupyterapp.shell.currentWidget"
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # so that cells off screen are in the page too
    "docmanager-extension/plugin": {"autosave": False},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
SET_UP = "import numpy as np, matlab_lib as ml\nA, B = [[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]]"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect(locator)


class Lab:
    def __init__(self, page, folder, url, token):
        self.page, self.folder, self.url, self.token = page, folder, url, token
        self.script_errors = []
        page.on("pageerror", lambda error: self.script_errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())

    def open(self, name):
        if self.page.url.startswith(self.url):
            self.page.evaluate(f"{PANEL}.sessionContext.shutdown()")
        self.resize(1280, 800)
        self.page.goto(f"{self.url}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={self.token}")
        self.wait_for_kernel("idle")
        self.script_errors.clear()

    def open_cells(self, *sources):
        """Each is a whole cell, or the source of a code cell. The notebook is not trusted."""
        name = f"{secrets.token_hex(4)}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(each) if isinstance(each, str) else each for each in sources]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / name)
        self.open(name)
        return self.folder / name

    def run(self, *sources):
        """Runs these cells after SET_UP in a new notebook, and gives its players."""
        self.open_cells(SET_UP, *sources)
        self.command("notebook:run-all-cells")
        assert self.errors() == []
        return self.page.locator(".ml-player")

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def set_theme(self, shade):
        theme = f"JupyterLab {shade}"
        if self.page.evaluate("document.body.dataset.jpThemeName") != theme:
            self.command("apputils:change-theme", theme=theme)
        self.page.wait_for_selector(f'body[data-jp-theme-name="{theme}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def wait_for_kernel(self, status):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status === '{status}'", timeout=300_000)

    def command(self, name, **args):
        execute = "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(execute, [name, args])

    def cells(self):
        return [
            cell
            for cell in self.page.evaluate(f"{PANEL}.model.toJSON().cells")
            if cell["cell_type"] == "code"
        ]

    def errors(self):
        outputs = [output for cell in self.cells() for output in cell["outputs"]]
        return [output["evalue"] for output in outputs if output["output_type"] == "error"]

    def active_cell(self):
        return self.page.evaluate(f"{PANEL}.content.activeCellIndex")

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")


@contextlib.contextmanager
def running_lab(home):
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium, or set CHROMIUM to the path of a Chrome or Chromium."
    for name, values in SETTINGS.items():
        path = home / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, folder = secrets.token_hex(16), home / "the course"
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR"]
    env = os.environ | {name: str(home / name) for name in private}
    env |= {"JUPYTER_TOKEN": token, "JUPYTERLAB_SETTINGS_DIR": str(home / "settings")}
    env["MATLAB_LIB_TIME_ONCE"] = "1"  # no test here reads a time
    options = ["--no-browser", f"--port={port}", "--LabApp.expose_app_in_browser=True"]
    options.append("--LabApp.extension_manager=readonly")
    with (home / "log").open("wb") as log:
        command = [sys.executable, "-m", "matlab_lib", folder, *options]
        server = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while b"is running at" not in (said := (home / "log").read_bytes()):
            assert server.poll() is None and time.monotonic() < deadline, said.decode()
            time.sleep(0.2)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
            yield Lab(page, folder, f"http://127.0.0.1:{port}", token)
    finally:
        server.terminate()
        server.wait(30)
