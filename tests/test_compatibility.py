"""Every name, argument and command of each release keeps working. `make test-released` runs its notebooks."""

import json

import pytest
from helpers import ROOT
from released import interface
from released.interface import evaluate

import matlab_lib as ml

RELEASES = {
    path.parent.name: json.loads(path.read_bytes()) for path in sorted(ROOT.glob("tests/released/*/api.json"))
}
MAKEFILE = (ROOT / "Makefile").read_text(encoding="utf-8")


def each_released(section):
    """Runs a test on each entry of this section, in each release that has the section."""
    entries = [
        pytest.param(name, released, id=f"{version} {name}")
        for version, api in RELEASES.items()
        for name, released in api.get(section, {}).items()
    ]
    assert entries, section
    return pytest.mark.parametrize(("name", "released"), entries)


def all_released(section):
    return sorted({name for api in RELEASES.values() for name in api.get(section, [])})


@each_released("calls")
def test_a_released_call_takes_what_it_took(name, released):
    today = interface.parameters(evaluate(name))
    by_position = [p for p in released if p[1] not in ("KEYWORD_ONLY", "VAR_KEYWORD")]
    assert today[: len(by_position)] == by_position
    assert [p for p in released if p not in today] == []
    without_default = [p for p in today if len(p) == 2 and not p[1].startswith("VAR")]
    assert [p for p in without_default if p not in released] == []


@each_released("exports")
def test_released_names_are_still_exported(name, released):
    module = evaluate(name)
    assert set(released) <= set(module.__all__) <= set(dir(module))


@each_released("attributes")
def test_a_released_result_has_what_it_had(name, released):
    if "autograde" in name:
        pytest.importorskip("nbgrader")
    result = evaluate(name)
    assert [field for field in released if not hasattr(result, field)] == []


@each_released("exercises")
def test_a_released_exercise_is_judged_on_the_same_answers(name, released):
    assert interface.answer_names(name) == released


@pytest.mark.parametrize(
    ("error", "base"),
    [
        (ml.ShapeError, ValueError),
        (ml.BoundsError, IndexError),
        (ml.LimitError, ValueError),
        (ml.KernelError, RuntimeError),
    ],
)
def test_an_error_is_caught_and_made_as_before(error, base):
    assert issubclass(error, base) and str(error("my words")) == "my words"


@each_released("commands")
def test_a_released_command_takes_its_flags(name, released):
    assert set(released) <= set(interface.command_words(name))


@pytest.mark.parametrize("target", all_released("make"))
def test_a_released_make_target_is_there(target):
    assert target in interface.make_recipes(MAKEFILE)


@each_released("make_variables")
def test_a_released_make_variable_reaches_its_targets(name, released):
    recipes = interface.make_recipes(MAKEFILE)
    assert f"$({name})" in MAKEFILE
    assert [target for target in released if f"$({name})" not in recipes[target]] == []


@pytest.mark.parametrize("variable", all_released("environment"))
def test_a_timing_still_reads_a_released_environment_variable(variable, monkeypatch):
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(ValueError, match=variable):
        ml.stopwatch([ml.kernels.ijk], [[1]], [[1]])
