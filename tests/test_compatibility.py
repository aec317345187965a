"""Every name, argument and command of a release keeps working. `make test-released` runs its notebooks."""

import inspect
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, A, B

import matlab_lib as ml
import matlab_lib.saving

RELEASED = json.loads((ROOT / "tests/released/0.1.0/api.json").read_text(encoding="utf-8"))


def parameters(function):
    """Each parameter's name and kind, and its default if it has one."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_takes_what_it_took(name):
    old, new = RELEASED["calls"][name], parameters(eval(name, {"ml": ml}))
    by_position = [p for p in old if p[1] != "KEYWORD_ONLY"]
    assert new[: len(by_position)] == by_position
    assert [p for p in old if p not in new] == []
    assert [p for p in new if p not in old and len(p) == 2 and not p[1].startswith("VAR")] == []


@pytest.mark.parametrize("module", RELEASED["exports"])
def test_released_names_are_still_exported(module):
    found = eval(module, {"ml": ml})
    assert set(RELEASED["exports"][module]) <= set(found.__all__) <= set(dir(found))


@pytest.mark.parametrize("expression", RELEASED["attributes"])
def test_a_released_result_has_what_it_had(expression):
    result = eval(expression, {"ml": ml, "np": np, "ijk": ml.kernels.ijk, "args": ml.operands(A, B)})
    assert [name for name in RELEASED["attributes"][expression] if not hasattr(result, name)] == []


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


def test_make_targets_and_flags():
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"))
    assert set(RELEASED["make"]) <= set(targets)
    usage = subprocess.check_output([sys.executable, "-m", "matlab_lib", "--help"], text=True)
    assert "--no-launch" in usage and "folder" in usage
    assert callable(matlab_lib.saving.pre_save_hook)
