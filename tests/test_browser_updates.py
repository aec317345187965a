"""What real JupyterLab writes in a notebook, and whether `--update` takes that for the reader's edit."""

import json
from collections.abc import Iterator

import pytest
from jupyter_lab import PANEL, Lab, running_lab

from matlab_lib.course.editions import fingerprint, metadata_fingerprint

pytestmark = pytest.mark.browser
NAME = "02_simd_lanes.ipynb"


@pytest.fixture
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def fingerprints(lab: Lab) -> tuple[str, str]:
    notebook = json.loads((lab.folder / NAME).read_bytes())
    return fingerprint(notebook), metadata_fingerprint(notebook)


def test_running_folding_and_inspecting_are_not_edits_and_a_slide_is(lab: Lab) -> None:
    text, metadata = fingerprints(lab)
    lab.open(NAME)
    lab.page.get_by_role("tab", name="Property Inspector").click()
    lab.page.get_by_text("Common Tools").click()
    for _ in range(6):
        lab.command("notebook:run-cell-and-select-next")
    for command in (
        "notebook:select-all",
        "notebook:enable-output-scrolling",
        "notebook:hide-all-cell-outputs",
        "notebook:hide-all-cell-code",
        "notebook:collapse-all-headings",
    ):
        lab.command(command)
    lab.save()
    saved = (lab.folder / NAME).read_text(encoding="utf-8")
    assert all(key in saved for key in ("scrolled", "collapsed", "jp-MarkdownHeadingCollapsed"))
    assert fingerprints(lab) == (text, metadata)

    lab.page.evaluate(f"{PANEL}.content.activeCellIndex = 0")
    slide_type = lab.page.locator(".jp-MetadataForm select", has_text="Sub-Slide")
    slide_type.select_option(label="Slide")
    lab.save()
    assert fingerprints(lab)[0] == text and fingerprints(lab)[1] != metadata
