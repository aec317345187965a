"""The website runs only the statements that a player depends on."""

import ast
import runpy

import pytest
from helpers import ROOT

needed = runpy.run_path(str(ROOT / "website/needs.py"))["needed"]


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("a = 1\nslow = race()\nshow(a)", {0, 2}),
        ("a = race()\na = 1\nshow(a)", {1, 2}),
        ("a = 1\nb = a\na = 2\nshow(b)", {0, 1, 3}),
        ("a = 1\nif b: a = 2\nshow(a)", {0, 1, 2}),
        ("a = [0]\na[0] = 1\na.append(2)\na += [3]\nshow(a)", {0, 1, 2, 3, 4}),
        ("def f(): return later\nlater = 1\nshow(f)", {0, 1, 2}),
        ("n = race()\ndef f(n): return n\nshow(f)", {1, 2}),
        ("n = 1\ndef f(m=n): return m\nshow(f)", {0, 1, 2}),
        ("import matlab_lib as ml\nml.race()\nml.show()", {0, 2}),
    ],
)
def test_what_the_last_statement_needs(source, kept):
    assert needed(ast.parse(source).body) == kept
