"""Stores what a release promises, by running that release. README.md, beside this, has the command."""

import inspect
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import nbformat
from released import interface
from released.interface import evaluate, python

import matlab_lib as ml

RELEASE = Path(ml.__file__).parent.parent
STORE = Path(__file__).parent / ml.__version__

CLASSROOM = "module('matlab_lib.classroom')"
AUTOGRADE = "module('matlab_lib.classroom.autograde')"
WITH_EXPORTS = ["ml", "ml.kernels", "ml.simd", "ml.plots", CLASSROOM]

TRACE = "ml.trace(ijk, *args)"
REPORT = "ml.check(ijk, task=small_task.within((2, 2, 3), multiplies=12))"
PROFILE = "ml.profile(ijk, *larger_args, cache=ml.TOY_CACHE)"
SIMULATION = "ml.simulate(ijk, *args, cache=[ml.TOY_CACHE, ml.Cache(1024, 16)])"
RACE = "ml.race([ijk], n=8)"
LEFT_OUT = "ml.trace(whole_arrays, A, B).left_out[0]"
OUT_OF_BOUNDS = "raised(ml.trace, ijk, *ml.operands(A, A, check_shapes=False))"

SIMULATION_FIELDS = "cache evictions hits left_out misses misses_by_buffer"
ENTRY_FIELDS = "flops gflops laps problem seconds spread"
PLACE_FIELDS = "function line text"
STRUCTURED_FIELDS = "shape to_numpy __matmul__ __rmatmul__"
PICTURE_FIELDS = "save _repr_html_"

# Chosen by reading: what the docs name, what a notebook uses, and what is plainly public.
ATTRIBUTES = {
    "ml": "__version__",
    "module('matlab_lib.kernels')": "ijk",
    "module('matlab_lib.simd')": "MAX_WIDTH",
    "module('matlab_lib.saving')": "pre_save_hook",
    AUTOGRADE: "ForgetCopies MarkAnswers",
    f"{AUTOGRADE}.ForgetCopies": "preprocess",
    f"{AUTOGRADE}.MarkAnswers": "preprocess timeout",
    f"{CLASSROOM}.homework('polynomial')": "lanes mark points task",
    "ml.tasks": "back_substitution dot forward_substitution min_plus product product_bt transpose "
    "transpose_in_place",
    "ml.tasks.product": "answer budgets buffer_shapes buffers mistakes named parameters prepare shapes sizes "
    "tolerance within",
    "small_task.within((2, 2, 3), multiplies=12).budgets[0]": "cache most sizes what",
    REPORT: "cause counts passed shapes sizes text __bool__",
    f"{REPORT}.counts[0]": "count is_met left_out most sizes what",
    "ml.judge('block-sizes')": "passed text __bool__",
    TRACE: "accesses buffers counts divisions gathers left_out loads multiplies multiplies_by_thread name "
    "notes result scalar_multiplies vector_multiplies",
    f"{TRACE}.accesses[0]": "buffer index is_write",
    LEFT_OUT: "kind place",
    f"{LEFT_OUT}.place": PLACE_FIELDS,
    "ml.prove_bounds(ijk, *args)": "buffers name reason __bool__",
    "ml.prove_bounds(ijk, *args).buffers[0]": "name offsets size",
    SIMULATION: f"{SIMULATION_FIELDS} levels notes",
    f"{SIMULATION}.levels[1]": SIMULATION_FIELDS,
    PROFILE: "caches findings left_out lines name notes _repr_html_",
    f"{PROFILE}.lines[0]": "accesses function is_vector misses number text tlb_misses",
    f"{PROFILE}.findings[0]": "evidence is_about_memory kind place source text weight",
    f"{PROFILE}.findings[0].place": PLACE_FIELDS,
    RACE: "blas blas_name entries plot shape threads",
    f"{RACE}.entries['ijk']": ENTRY_FIELDS,
    f"{RACE}.blas": ENTRY_FIELDS,
    f"{RACE}.plot()": PICTURE_FIELDS,
    "ml.stopwatch([ijk], *args)": "best laps notes seconds",
    "ml.assembly(ijk)": "instructions name notes place share vector_instructions",
    "ml.this_machine()": "cache_notes caches caches_detected cores lanes processor registers vector_unit "
    "ways_detected",
    "ml.TOY_CACHE": "line_bytes line_floats lines sets size_bytes ways",
    "ml.View([1, 2], (2,))": "T broadcast_to buffer copy is_contiguous locate offset reshape save shape size "
    "strides to_numpy transpose why_copy __array__ __getitem__ __iter__ __len__ __setitem__ _repr_html_",
    "ml.Identity(2)": STRUCTURED_FIELDS,
    "ml.Diagonal([1])": STRUCTURED_FIELDS,
    "ml.Tridiagonal([], [1], [])": STRUCTURED_FIELDS,
    "ml.LowerTriangular([[1]])": f"dispatch_solve solve {STRUCTURED_FIELDS}",
    "ml.UpperTriangular([[1]])": f"dispatch_solve solve {STRUCTURED_FIELDS}",
    "ml.simd.splat(0, 2)": "lanes __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ "
    "__rtruediv__ __neg__ __getitem__ __iter__ __len__",
    f"ml.show({TRACE})": f"{PICTURE_FIELDS} _repr_mimebundle_",
    "ml.plots.matrices({'A': A})": PICTURE_FIELDS,
    "ml.explore(lambda n=1: ml.plots.matrices({'A': A}), n=(1, 2))": "save _repr_mimebundle_",
    "raised(ml.matmul, A, A)": "shapes",
    OUT_OF_BOUNDS: "axis buffer index is_write place size",
    f"{OUT_OF_BOUNDS}.place": PLACE_FIELDS,
    "raised(ml.race, [ijk], n=10**6)": "given limit",
    "ml.KernelError('my words')": "place",
}

# The calls that no `__all__` leads to.
OTHER_CALLS = [
    "module('matlab_lib.saving').pre_save_hook",
    "ml.kernels.lanes(4)",
    "ml.kernels.tiled(4)",
    "ml.kernels.register_tile()",
    "ml.kernels.packed()",
    "ml.kernels.small(8)",
    "ml.kernels.matrix_times_vector(4)",
    "ml.kernels.transpose_scatter()",
    "ml.kernels.transpose_gather()",
    "ml.kernels.transpose_blocked()",
    "ml.kernels.transpose_packed()",
]

SEED = 2026  # the one in docs/teaching.md
HOMEWORK = ["polynomial", "row_squares", "symmetric_part", "total_gaps", "widest_path", "times_sum"]


def write_json(name, sections):
    """With one line for each entry of a section, so that the file can be read and searched."""
    texts = []
    for title, section in sections.items():
        body = json.dumps(section)
        if isinstance(section, dict):
            entries = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items()]
            body = "{\n" + ",\n".join(entries) + "\n }"
        texts.append(f" {json.dumps(title)}: {body}")
    (STORE / name).write_text("{\n" + ",\n".join(texts) + "\n}\n", encoding="utf-8")


def write_zip(name, folder):
    with zipfile.ZipFile(STORE / name, "w") as archive:
        for path in sorted(folder.rglob("*")):
            if not path.is_file() or "__pycache__" in path.parts:
                continue
            contents = path.read_bytes()
            for local in folder.parent, RELEASE, sys.prefix:
                assert str(local).encode() not in contents, f"{path} names {local}"
            undated = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            undated.external_attr = 0o644 << 16
            archive.writestr(undated, contents, zipfile.ZIP_DEFLATED, compresslevel=9)


def public_calls(exports, attributes):
    calls = []
    for module, names in exports.items():
        for name in names:
            found = evaluate(f"{module}.{name}")
            is_error = inspect.isclass(found) and issubclass(found, Exception)
            if callable(found) and not is_error:
                calls.append(f"{module}.{name}")
    for result, names in attributes.items():
        public = [f"{result}.{name}" for name in names if not name.startswith("_")]
        calls += [each for each in public if inspect.ismethod(evaluate(each))]
    return calls + OTHER_CALLS


def record_api():
    from matlab_lib.course.catalogue import judges

    exports = {module: sorted(evaluate(module).__all__) for module in WITH_EXPORTS}
    attributes = {result: names.split() for result, names in ATTRIBUTES.items()}
    for result, names in attributes.items():
        for name in names:
            evaluate(f"{result}.{name}")  # fails if the release does not have it
    recipes = interface.make_recipes((RELEASE / "Makefile").read_text(encoding="utf-8"))
    api = {
        "exports": exports,
        "calls": {call: interface.parameters(evaluate(call)) for call in public_calls(exports, attributes)},
        "attributes": attributes,
        "exercises": {exercise: interface.answer_names(exercise) for exercise in sorted(judges())},
        "commands": {name: interface.command_words(name) for name in ("matlab_lib", "matlab_lib.classroom")},
        "make": list(recipes),
        "make_variables": {
            variable: [target for target in recipes if f"$({variable})" in recipes[target]]
            for variable in ("NB", "ARGS", "PYTHON")
        },
        "environment": ["MATLAB_LIB_TIMING_TRIES"],
    }
    write_json("api.json", api)


def record_notebooks():
    for path in sorted((RELEASE / "notebooks").glob("*.ipynb")):
        notebook = nbformat.read(path, 4)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell in notebook.cells:
            cell.update(metadata=nbformat.NotebookNode(), outputs=[], execution_count=None)
        nbformat.write(notebook, STORE / path.name)


def use_as_a_reader(folder):
    """Leave notebook 0 as it came, edit 1, clear the outputs of 1 and 3, and delete the rest."""
    _untouched, edited, deleted, cleared, *later = sorted(folder.glob("*.ipynb"))
    for path in deleted, *later:
        path.unlink()
    for path in edited, cleared:
        notebook = nbformat.read(path, 4)
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell in code:
            cell.update(outputs=[], execution_count=None)
        if path == edited:
            exercise = next(cell for cell in code if "exercise" in cell.metadata.get("tags", []))
            exercise.source = f"# My first try.\n{exercise.source}"
        nbformat.write(notebook, path)


def record_folders():
    with tempfile.TemporaryDirectory() as scratch:
        folders = Path(scratch, "folders")
        for edition, flags in {"full": [], "student": ["--student"]}.items():
            python("-m", "matlab_lib", folders / edition, "--no-launch", *flags)
            use_as_a_reader(folders / edition)
        write_zip("folders.zip", folders)


def answer(name, file):
    """The text of a cell that holds one of the answers in the release's tests/homework."""
    source = (RELEASE / "tests/homework" / file).read_text(encoding="utf-8")
    functions = {found[1]: found[0] for found in re.finditer(r"(?ms)^def (\w+)\(.*?(?=^\S|\Z)", source)}
    with_helpers = "".join(text for each, text in functions.items() if f"{each}(" in functions[name])
    return f"W = {interface.homework_terms(name, SEED)['lanes']}\n\n\n{with_helpers.rstrip()}"


def submissions():
    """The cells that were filled in, by student and assignment."""
    model = {name: answer(name, "answers.py") for name in HOMEWORK}
    plain = {name: answer(name, "plain.py") for name in HOMEWORK}
    loads_twice = model["row_squares"].replace("fma(v, v,", "fma(v, simd.load(a, i * N + j, W),")
    leaves_out_e = plain["times_sum"].replace(" + e[k * N + j]", "")
    return {
        ("blank", "lanes"): {},
        ("right", "lanes"): {"polynomial": model["polynomial"], "row_squares": model["row_squares"]},
        ("partly", "lanes"): {"polynomial": plain["polynomial"], "row_squares": loads_twice},
        ("partly", "caches"): {"symmetric_part": plain["symmetric_part"], "total_gaps": model["total_gaps"]},
        ("partly", "registers"): {"widest_path": model["widest_path"], "times_sum": leaves_out_e},
    }


def record_course():
    with tempfile.TemporaryDirectory() as scratch:
        course = Path(scratch, "course")
        python("-m", "matlab_lib.classroom", course, "--seed", SEED)
        assignments = sorted(path.name for path in (course / "source").iterdir())
        for assignment in assignments:
            interface.nbgrader(course, "generate_assignment", assignment)
        for (student, assignment), sources in submissions().items():
            notebook = nbformat.read(course / f"release/{assignment}/{assignment}.ipynb", 4)
            for cell in notebook.cells:
                cell.source = sources.get(cell.id, cell.source)
            handed_in = course / "submitted" / student / assignment
            handed_in.mkdir(parents=True)
            nbformat.write(notebook, handed_in / f"{assignment}.ipynb")
        write_zip("course.zip", course)  # before marking, so that a test cannot find the marks there already
        write_json("marks.json", {each: interface.autograde(course, each) for each in assignments})


def record_homework():
    seeds = [*range(12), SEED]  # they repeat after 12
    terms = {name: {str(seed): interface.homework_terms(name, seed) for seed in seeds} for name in HOMEWORK}
    write_json("homework.json", terms)


PARTS = {
    "api": record_api,
    "notebooks": record_notebooks,
    "folders": record_folders,
    "homework": record_homework,
    "course": record_course,
}

if __name__ == "__main__":
    print(f"Recording {ml.__version__} from {RELEASE} in {STORE}.")
    STORE.mkdir(exist_ok=True)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
