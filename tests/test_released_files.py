"""A reader's folder and a teacher's course that a release made still open, update and grade.

All of it goes through the command line and public names. released/README.md says how the files were made.
"""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT
from released import interface

import matlab_lib as ml

RECORD = ".matlab-lib.json"
UNTOUCHED = "00_start_here.ipynb"
EDITED = "01_contraction.ipynb"
DELETED = "02_simd_lanes.ipynb"
CLEARED = "03_shape_check_trap.ipynb"  # of its outputs, which is not an edit
BESIDE_EDITED = f"01_contraction-{ml.__version__}.ipynb"
CORRECTION = "A correction, made after the release."


def releases_with(file):
    found = sorted(path.parent for path in ROOT.glob(f"tests/released/*/{file}"))
    assert found, file
    return found


def each_release_with(file):
    return pytest.mark.parametrize("release", releases_with(file), ids=lambda release: release.name)


def unpack(archive, folder):
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)
    return folder


def notebooks_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.ipynb")}


def cell_texts(file):
    return ["".join(cell["source"]) for cell in json.loads(file)["cells"]]


def has_solutions(file):
    return any("solution" in cell["metadata"].get("tags", []) for cell in json.loads(file)["cells"])


def launch(library, folder, *flags):
    """`python -m` looks first in the folder where it is run, so that picks the copy of the package."""
    return interface.python("-m", "matlab_lib", folder, "--no-launch", *flags, cwd=library)


@pytest.fixture(scope="module")
def corrected_library(tmp_path_factory):
    """Today's package as pip lays it out, with one more cell in each notebook. There is thus something to
    update, whether or not today's notebooks differ from a release's."""
    library = tmp_path_factory.mktemp("library")
    package = shutil.copytree(Path(ml.__file__).parent, library / "matlab_lib")
    (package / "notebooks").mkdir(exist_ok=True)
    for name, file in notebooks_in(ROOT / "notebooks").items():
        notebook = json.loads(file)
        correction = {"cell_type": "markdown", "id": "correction", "metadata": {}, "source": [CORRECTION]}
        notebook["cells"].append(correction)
        (package / "notebooks" / name).write_text(json.dumps(notebook), encoding="utf-8")
    return library


@each_release_with("folders.zip")
def test_a_released_folder_opens_and_updates_to_todays_course(release, tmp_path):
    folder = unpack(release / "folders.zip", tmp_path) / "full"
    readers = notebooks_in(folder)
    todays = notebooks_in(ROOT / "notebooks")

    launch(ROOT, folder)
    assert notebooks_in(folder) == todays | readers

    launch(ROOT, folder, "--update")
    updated = notebooks_in(folder)
    assert updated.pop(EDITED) == readers[EDITED]
    beside = updated.pop(BESIDE_EDITED, None)  # there only if the notebook has changed
    assert beside in (None, todays[EDITED])
    assert updated.keys() == todays.keys() - {EDITED}
    assert [name for name in updated if cell_texts(updated[name]) != cell_texts(todays[name])] == []


@each_release_with("folders.zip")
@pytest.mark.parametrize("edition", ["full", "student"])
def test_a_correction_reaches_a_released_folder_and_spares_the_edit(
    release, edition, corrected_library, tmp_path
):
    folder = unpack(release / "folders.zip", tmp_path) / edition
    readers = notebooks_in(folder)
    assert readers.keys() == {UNTOUCHED, EDITED, CLEARED}

    assert "--update" in launch(corrected_library, folder)
    assert readers.items() <= notebooks_in(folder).items()

    assert BESIDE_EDITED in launch(corrected_library, folder, "--update")
    updated = notebooks_in(folder)
    assert updated.pop(EDITED) == readers[EDITED]
    assert updated.keys() == notebooks_in(ROOT / "notebooks").keys() - {EDITED} | {BESIDE_EDITED}
    assert [name for name in updated if cell_texts(updated[name])[-1] != CORRECTION] == []
    assert any(map(has_solutions, updated.values())) == (edition == "full")


@each_release_with("folders.zip")
@pytest.mark.parametrize("lost", [[RECORD], [UNTOUCHED, EDITED, CLEARED]], ids=["record", "notebooks"])
def test_a_released_student_folder_is_known_by_its_record_or_by_its_notebooks(release, lost, tmp_path):
    folder = unpack(release / "folders.zip", tmp_path) / "student"
    for name in lost:
        (folder / name).unlink()
    launch(ROOT, folder)
    notebooks = notebooks_in(folder)
    assert DELETED in notebooks
    assert not any(map(has_solutions, notebooks.values()))


def rewrite(path, change):
    notebook = json.loads(path.read_bytes())
    change(notebook)
    path.write_text(json.dumps(notebook), encoding="utf-8")
    return path.read_bytes()


@each_release_with("folders.zip")
@pytest.mark.parametrize("edition", ["full", "student"])
def test_a_tag_in_a_released_folder_is_an_edit(release, edition, corrected_library, tmp_path):
    folder = unpack(release / "folders.zip", tmp_path) / edition
    tagged = rewrite(
        folder / CLEARED, lambda notebook: notebook["cells"][0]["metadata"].update(tags=["mine"])
    )
    launch(corrected_library, folder, "--update")
    assert (folder / CLEARED).read_bytes() == tagged
    assert cell_texts((folder / UNTOUCHED).read_bytes())[-1] == CORRECTION


@each_release_with("folders.zip")
def test_a_released_student_folder_is_known_with_no_record_and_no_metadata(release, tmp_path):
    folder = unpack(release / "folders.zip", tmp_path) / "student"
    (folder / RECORD).unlink()
    for path in folder.iterdir():
        rewrite(path, lambda notebook: notebook.pop("metadata"))
    launch(ROOT, folder, "--update")
    notebooks = notebooks_in(folder)
    assert DELETED in notebooks
    assert not any(map(has_solutions, notebooks.values()))


@each_release_with("homework.json")
def test_released_homework_keeps_its_sizes_budgets_and_points(release):
    for name, by_seed in json.loads((release / "homework.json").read_bytes()).items():
        for seed, terms in by_seed.items():
            assert interface.homework_terms(name, int(seed)) == terms, (name, seed)


@each_release_with("course.zip")
def test_the_steps_that_a_released_config_names_are_there(release):
    """A quick part of the next test."""
    nbgrader = pytest.importorskip("nbgrader.preprocessors")
    with zipfile.ZipFile(release / "course.zip") as course:
        steps = re.findall(r'"(matlab_lib[\w.]+)\.(\w+)"', course.read("nbgrader_config.py").decode())
    assert steps
    for module, name in steps:
        assert issubclass(interface.evaluate(f"module({module!r}).{name}"), nbgrader.NbGraderPreprocessor)


@pytest.mark.slow
@each_release_with("course.zip")
@pytest.mark.parametrize("assignment", ["lanes", "caches", "registers"])
def test_a_released_course_is_graded_to_the_same_marks(release, assignment, tmp_path):
    pytest.importorskip("nbgrader")
    course = unpack(release / "course.zip", tmp_path / "course")
    marks = json.loads((release / "marks.json").read_bytes())
    assert interface.autograde(course, assignment) == marks[assignment]
