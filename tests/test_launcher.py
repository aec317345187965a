"""Editions, updates and options. The launcher runs in this process, and stops short of JupyterLab."""

import ast
import errno
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import jupyterlab.labapp
import nbformat
import pytest
from cells import BOOKS, bound, code, tags, used
from helpers import NOTEBOOKS, ROOT
from jupyterlab_server.settings_utils import get_settings

import matlab_lib as ml
from matlab_lib.course import editions, launcher
from matlab_lib.course.folder import RECORD

NAMES = [path.name for path in NOTEBOOKS]
ONE, TWO = NAMES[1:3]


@pytest.fixture
def launched(monkeypatch, tmp_path):
    """The options of each JupyterLab that would have started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", "")
    monkeypatch.setattr(jupyterlab.labapp, "main", lambda argv: starts.append(argv))
    starts = []
    return starts


@pytest.fixture
def run(launched, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["matlab_lib", *map(str, words)])
        launcher.main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "course"


@pytest.fixture
def originals(monkeypatch, tmp_path):
    """A course of three notebooks, which a test may correct."""
    (originals := tmp_path / "originals").mkdir()
    for path in NOTEBOOKS[:3]:
        shutil.copy(path, originals)
    monkeypatch.setattr(editions, "course_folder", lambda: originals)
    return originals


@pytest.fixture
def released(folder):
    """Copied by release 0.1.0, then saved by JupyterLab: 00 after Run All and with a new empty cell, 03 as
    it was, and the rest with their outputs cleared."""
    with zipfile.ZipFile(ROOT / "tests/folder-0.1.0.zip") as archive:
        archive.extractall(folder)
    return contents(folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.ipynb")}


def edit(path, words="# mine"):
    notebook = nbformat.read(path, 4)
    code(notebook.cells)[0].source += f"\n{words}"
    nbformat.write(notebook, path)
    return path.read_bytes()


def beside(name, n=""):
    return name.replace(".ipynb", f"-{ml.__version__}{n}.ipynb")


def has_solutions(file):
    return any("solution" in tags(cell) for cell in nbformat.reads(file.decode(), 4).cells)


@pytest.mark.parametrize("book", BOOKS)
def test_the_student_edition_has_the_lesson_and_no_solution(book):
    notebook = nbformat.reads(editions.edition(True)[f"{book}.ipynb"].decode(), 4)
    nbformat.validate(notebook)
    title, note, *rest = notebook.cells
    solutions = [cell for cell in BOOKS[book] if "solution" in tags(cell)]
    assert [title, *rest] == [cell for cell in BOOKS[book] if cell not in solutions]
    assert "student edition" in note.source
    # Nothing that is left needs a solution, names one of its functions, or is one that lacks its tag.
    lesson, text = code(notebook.cells), nbformat.writes(notebook)
    assert not (bound(*code(solutions)) - bound(*lesson)) & set().union(*map(used, lesson))
    for node in (node for cell in code(solutions) for node in ast.parse(cell.source).body):
        if isinstance(node, ast.FunctionDef):
            assert not re.search(rf"\b{node.name}\(", text)
    assert not [cell for cell in notebook.cells if re.match("# Solution|.*Why that works", cell.source)]


def test_a_folder_from_the_first_release_is_told_and_left_alone(run, folder, released):
    said = run(folder)
    assert f"Copied {len(NAMES) - len(released)} notebooks" in said
    assert "--update" in said and "your own" not in said
    assert contents(folder) == editions.edition(False) | released


def test_updating_a_folder_from_the_first_release(run, folder, released):
    mine = edit(folder / ONE)
    said = run(folder, "--update")
    new = editions.edition(False)
    assert contents(folder) == new | {ONE: mine, beside(ONE): new[ONE]} and beside(ONE) in said
    (folder / beside(ONE)).unlink()  # merged by hand, and not wanted again
    assert "--update" not in run(folder) and f"Kept your own {ONE}." in run(folder, "--update")
    assert contents(folder) == new | {ONE: mine}


def test_a_folder_becomes_a_students_only_with_an_update(run, folder, released):
    mine = edit(folder / ONE)
    with pytest.raises(SystemExit, match="has the edition with solutions"):
        run(folder, "--student")
    assert contents(folder) == released | {ONE: mine}
    assert f"may hold solutions: {ONE}." in run(folder, "--student", "--update")
    new = editions.edition(True)
    assert contents(folder) == new | {ONE: mine, beside(ONE): new[ONE]}


@pytest.mark.parametrize("flags", [[], ["--student"]])
def test_a_corrected_notebook_reaches_the_reader(run, folder, originals, flags):
    run(folder, *flags)
    mine, before = edit(folder / ONE), contents(folder)
    assert "newer" not in run(folder)
    for name in ONE, TWO:
        edit(originals / name, "# corrected")
    assert f"newer for {ONE}, {TWO}." in run(folder) and contents(folder) == before
    shutil.copy(NOTEBOOKS[3], originals)
    assert f"Updated {TWO}." in run(folder, "--update")
    new = editions.edition(bool(flags))
    assert contents(folder) == new | {ONE: mine, beside(ONE): new[ONE]} and b"# corrected" in new[TWO]

    also_mine = edit(folder / beside(ONE))
    edit(originals / ONE, "# and again")
    run(folder, "--update")
    new = editions.edition(bool(flags))
    assert contents(folder) == new | {ONE: mine, beside(ONE): also_mine, beside(ONE, "-2"): new[ONE]}


METADATA_EDITS = {
    "a new tag": lambda book: book.cells[0].metadata.update(tags=["revise"]),
    "a tag taken off": lambda book: code(book.cells, "answer")[0].metadata.tags.clear(),
    "a slide": lambda book: book.cells[0].metadata.update(slideshow={"slide_type": "slide"}),
    "a locked cell": lambda book: book.cells[0].metadata.update(editable=False),
    "an empty slide": lambda book: book.cells.append(
        nbformat.v4.new_markdown_cell(metadata={"slideshow": {"slide_type": "slide"}})
    ),
    "the slideshow's theme": lambda book: book.metadata.update(rise={"theme": "sky"}),
}


def change(path, how):
    notebook = nbformat.read(path, 4)
    how(notebook)
    nbformat.write(notebook, path)
    return path.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--student"]])
@pytest.mark.parametrize("what", METADATA_EDITS)
def test_an_edit_of_metadata_alone_survives_an_update(run, folder, originals, what, flags):
    run(folder, *flags)
    mine = change(folder / ONE, METADATA_EDITS[what])
    run(folder)  # which must not record the edit as ours
    edit(originals / ONE, "# corrected")
    assert beside(ONE) in run(folder, "--update")
    new = editions.edition(bool(flags))
    assert contents(folder) == new | {ONE: mine, beside(ONE): new[ONE]}
    assert f"Kept your own {ONE}." in run(folder, "--update")


def test_a_tag_in_a_folder_from_the_first_release_survives_an_update(run, folder, released):
    mine = change(folder / ONE, METADATA_EDITS["a new tag"])
    run(folder, "--update")
    new = editions.edition(False)
    assert contents(folder) == new | {ONE: mine, beside(ONE): new[ONE]}


def test_a_teachers_tags_are_not_taken_for_the_readers(run, folder, originals):
    change(originals / ONE, METADATA_EDITS["a slide"])
    run(folder)
    change(originals / ONE, METADATA_EDITS["a new tag"])
    edit(originals / ONE, "# corrected")
    assert f"Updated {ONE}." in run(folder, "--update")
    assert contents(folder) == contents(originals)


def strip_metadata(notebook):
    for part in notebook, *notebook.cells:
        part.metadata.clear()


@pytest.mark.parametrize("flags", [[], ["--update"]])
@pytest.mark.parametrize("is_student", [True, False])
def test_an_edition_is_known_with_no_record_and_no_metadata(run, folder, originals, is_student, flags):
    run(folder, *(["--student"] if is_student else []))
    for name in RECORD, TWO:
        (folder / name).unlink()
    for path in folder.iterdir():
        change(path, strip_metadata)
    edit(originals / ONE, "# corrected")
    said = run(folder, *flags)
    assert ("in the student edition" in said) == is_student and "may hold solutions" not in said
    assert (folder / TWO).read_bytes() == editions.edition(is_student)[TWO]
    assert any(b"# Solution" in file for file in contents(folder).values()) != is_student


@pytest.mark.parametrize("lost", [[ONE], [ONE, RECORD], NAMES[:3]], ids=["one", "record", "all"])
def test_a_student_edition_stays_one(run, folder, originals, lost):
    run(folder, "--student")
    for name in lost:
        (folder / name).unlink()
    assert "student edition" in run(folder)
    assert list(map(has_solutions, contents(folder).values())) == [False] * 3


@pytest.mark.parametrize("record", ["", "[]", '{"version": 2, "edition": "full", "notebooks": {}}'])
def test_a_spoilt_record_costs_no_work(run, folder, originals, record):
    run(folder)
    mine = edit(folder / ONE)
    (folder / RECORD).write_text(record, encoding="utf-8")
    run(folder, "--update")
    assert (folder / ONE).read_bytes() == mine


def test_an_older_library_does_not_update_a_newer_folder(run, folder, originals):
    run(folder)
    record = json.loads((folder / RECORD).read_bytes()) | {"version": "10.0.0"}
    (folder / RECORD).write_text(json.dumps(record), encoding="utf-8")
    edit(originals / ONE, "# older")
    before = contents(folder)
    assert "newer" not in (said := run(folder)) and "10.0.0" in said
    with pytest.raises(SystemExit, match="from version 10.0.0"):
        run(folder, "--update")
    assert contents(folder) == before


def test_a_copy_that_fails_leaves_no_half_of_a_file(run, folder, originals, monkeypatch):
    def fill_the_disk(descriptor):
        if os.fstat(descriptor).st_size == (originals / ONE).stat().st_size:
            os.ftruncate(descriptor, 1000)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space left"):
        patch.setattr(os, "fsync", fill_the_disk)
        run(folder)
    assert {path.name for path in folder.iterdir()} == {NAMES[0], RECORD}
    assert run(folder) == f"Copied 2 notebooks to {folder}.\n" and contents(folder) == contents(originals)


@pytest.mark.parametrize("writes", [1, 2], ids=["a notebook", "the record"])
def test_the_next_run_clears_what_a_killed_launcher_left(run, folder, writes):
    dies = f"""
import os
from matlab_lib.course import launcher
written = []
def fsync(descriptor):
    written.append(descriptor)
    if len(written) == {writes}:
        os._exit(9)
os.fsync = fsync
launcher.main()"""
    assert subprocess.run([sys.executable, "-c", dies, folder, "--no-launch"], cwd=ROOT).returncode == 9
    assert len(list(folder.glob(".*.part"))) == 1
    run(folder)
    assert set(os.listdir(folder)) == {*NAMES, RECORD}


def test_only_our_own_leftovers_are_cleared(run, folder, originals):
    run(folder)
    ours = [f".{name}.0123abcd.part" for name in (ONE, beside(ONE, "-2"), "01_contraction-0.2.0.ipynb")]
    readers = [f"{ONE}.part", f".{ONE}.part", f"{ONE}.0123abcd.part", f".{ONE}.old-work.part"]
    readers += [".mine.ipynb.0123abcd.part", ".01_contraction-mine.ipynb.0123abcd.part"]
    for name in ours + readers:
        (folder / name).write_bytes(b"{")
    run(folder)
    assert {path.name for path in folder.glob("*.part")} == set(readers)


def test_half_a_file_from_the_first_release_is_not_called_the_readers(run, folder, released):
    (folder / ONE).write_bytes(half := released[ONE][:1000])
    assert f"Cannot read {ONE}." in (said := run(folder)) and "your own" not in said
    run(folder, "--update")
    assert (folder / ONE).read_bytes() == half and (folder / beside(ONE)).exists()


@pytest.mark.parametrize("flag", ["--student", "--update"])
def test_the_originals_are_never_changed(run, originals, monkeypatch, flag):
    monkeypatch.setattr(launcher, "course_folder", lambda: originals.resolve())
    with pytest.raises(SystemExit, match="originals"):
        run(originals, flag)
    assert run(originals) == "" and sorted(os.listdir(originals)) == NAMES[:3]


@pytest.mark.parametrize(
    ("words", "made", "passed"),
    [
        ("--port 8932", "matmul-course", "--port=8932"),
        ("--port=8932 mine", "mine", "--port=8932"),
        ("--no-browser mine", "mine", "--no-browser"),
        ("--ServerApp.port 8932 mine --student", "mine", "--ServerApp.port=8932"),
        ("mine --ip localhost", "mine", "--ip=localhost"),
        ("mine --ServerApp.ip=localhost", "mine", "--ServerApp.ip=localhost"),
        ("mine --notebook-dir .", "mine", "--notebook-dir=."),
        ("mine --allow-root", "mine", "--allow-root"),
        ("--browser firefox~%s", "matmul-course", "--browser=firefox %s"),
    ],
)
def test_options_reach_jupyterlab_once(run, launched, originals, tmp_path, words, made, passed):
    run(*(word.replace("~", " ") for word in words.split()))
    assert set(os.listdir(tmp_path)) == {"originals", made}
    (options,) = launched
    assert options.count(passed) == 1
    assert sum("ip=" in option for option in options) == sum("dir=" in option for option in options) == 1


@pytest.mark.parametrize(
    "words", ["--studnet", "--port", "--port --student", "one two", "--no-launch --port 1", "--student=yes"]
)
def test_a_mistake_makes_no_folder(run, launched, tmp_path, words):
    with pytest.raises(SystemExit, match="2"):
        run(*words.split())
    assert not launched and not os.listdir(tmp_path)


def test_a_question_for_jupyterlab_makes_no_folder(run, launched, tmp_path):
    run("--help-all")
    assert "--help-all" in launched[0] and not os.listdir(tmp_path)


def test_jupyterlab_is_told_not_to_ask_about_news(run, originals, tmp_path):
    run()
    app = jupyterlab.labapp.get_app_dir()
    name = "@jupyterlab/apputils-extension:notification"
    settings, _ = get_settings(f"{app}/settings", f"{app}/schemas", str(tmp_path), name)
    assert settings["schema"]["properties"]["fetchNews"]["default"] == "false"
