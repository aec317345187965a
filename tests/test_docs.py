import ast
import re

import pytest
from helpers import ROOT

import matlab_lib as ml

GUIDE = ROOT / "docs/your-kernel.md"
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in sorted(PAGES) if "```python" in PAGES[p] and p != GUIDE], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGES[page]))
    assert "assert " in code
    (script := tmp_path / "examples.py").write_text(code, encoding="utf-8")  # a proof reads the source
    exec(compile(code, str(script), "exec"), {"__name__": "examples"})


def test_every_public_name_is_in_the_api():
    """Each must begin a piece of code of its own, so that `tiled` does not pass for `tile`, nor
    prose for either."""
    spans = re.findall(r"`([^`]+)`", PAGES[ROOT / "docs/api.md"])
    listed = {re.match(r"(?:ml\.|plots\.|\.)?(\w*)", span)[1] for span in spans}
    listed |= {span.partition(".")[0] for span in spans}
    names = (
        ml.__all__ + ml.kernels.__all__ + ml.plots.__all__ + ml.simd.__all__ + ml.cuda.__all__ + ["compile"]
    )
    assert [name for name in names if name not in listed] == []


@pytest.mark.slow
def test_every_block_of_the_guide_shows_something(tmp_path, capsys):
    """As a cell does: by printing, or by the value of its last line."""
    names = {"__name__": "guide"}
    for n, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", PAGES[GUIDE])):
        (cell := tmp_path / f"cell{n}.py").write_text(code, encoding="utf-8")  # a proof reads the source
        tree = ast.parse(code)
        last = tree.body.pop()
        assert isinstance(last, ast.Expr), code
        exec(compile(tree, str(cell), "exec"), names)
        value = eval(compile(ast.Expression(last.value), str(cell), "eval"), names)
        assert value is not None or capsys.readouterr().out, code
        assert type(value).__name__ not in ("Report", "Proof") or value, value
        assert "has no time" not in repr(value)
        capsys.readouterr()
    assert ml.check(names["forgets_beta"], task=names["gemm"]).cause == "C is never scaled by beta."
    assert ml.simulate(names["total"], names["A"].T, cache=ml.Cache(128, 16)).misses == 256
