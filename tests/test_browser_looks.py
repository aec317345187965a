"""Players and pictures can be read in small windows and in both themes."""

import io

import nbformat
import numpy as np
import pytest
from jupyter_lab import PANEL, expect, running_lab
from PIL import Image

pytestmark = pytest.mark.browser
LONGER = """def longer(width=8, K=%d):
    left, right = np.arange(2 * K).reshape(2, K) %% 7 + 1, np.arange(K * 3).reshape(K, 3) %% 4 + 1
    return ml.show(ml.trace(ml.kernels.lanes(width), *ml.operands(left, right)), step="k")
ml.explore(longer, width=(1, 8), K=(1, 12))"""
FRACTIONS = """left, right = np.random.default_rng(0).normal(size=(2, 2, 16))
ml.show(ml.trace(ml.kernels.lanes(16), *ml.operands(left / 7, right.T)), step="k")"""
DUEL = """ones = ml.operands(np.ones((8, 8)), np.ones((8, 8)))
ml.show([ml.trace(k, *ones) for k in (ml.kernels.ijk, ml.kernels.tiled(4))], cache=ml.TOY_CACHE, at=900)"""
PICTURES = [
    DUEL,
    "ml.show({'bell \\a and escape \\x1b': ml.trace(ml.kernels.lanes(2), *ml.operands(A, B))})",
    "ml.View(np.arange(12), (4, 3), (1, 4))",
    "ml.plots.matrices({'A \\0': A})",
    "ml.plots.bars({'mine \\x01': 2, 'BLAS': 80}, title='Bars \\b', x='GFLOP/s', ranges={'BLAS': (70, 90)})",
    "ml.plots.lines({n: ([1, 2], [len(n), 9]) for n in ('a', 'bb', 'ccc')}, title='Lines', x='n', y='t')",
    "ml.plots.roofline({'mine': (2, 7)}, peak=80, bandwidth=10, title='Roof')",
    "ml.plots.addresses(ml.trace(ml.kernels.ijk, *ones))",
    "ml.plots.misses(ml.trace(ml.kernels.ikj, *ones), cache=ml.TOY_CACHE)",
]
SMALLEST_TEXT = """player => {
  const walker = document.createTreeWalker(player, NodeFilter.SHOW_TEXT), sizes = [];
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement;
    sizes.push(parseFloat(getComputedStyle(parent).fontSize) * (parent.getScreenCTM?.().d ?? 1));
  }
  return Math.min(...sizes);
}"""
OVERFLOWING = "all => all.filter(node => node.scrollWidth > node.clientWidth).map(node => node.className)"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def narrow(lab, has_sidebar):
    if lab.page.evaluate("window.jupyterapp.shell.leftCollapsed") == has_sidebar:
        lab.command("application:toggle-left-area")
    lab.resize(700, 800)
    lab.page.wait_for_function(f"{PANEL}.node.clientWidth < 700")
    lab.page.wait_for_function(
        "[...document.querySelectorAll('.ml-board')].every(node => node.scrollWidth <= node.clientWidth)"
    )


@pytest.mark.parametrize("K", [8, 9, 10, 11, 12])
def test_the_controls_and_eight_lanes_are_visible_together(lab, K):
    player = lab.run(LONGER % K, "\n" * 40)
    expect(player.locator(".ml-tape .ml-lane")).to_have_count(4 * 8)
    lab.page.locator(".ml-explorer").evaluate("explorer => explorer.scrollIntoView()")
    for part in [*lab.page.locator(".noUi-handle").all(), *player.locator("button, .ml-row").all()]:
        expect(part).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("has_sidebar", [False, True])
def test_in_a_narrow_window_panes_stack_and_text_stays_legible(lab, has_sidebar):
    players = lab.run(DUEL, LONGER % 12, FRACTIONS)
    expect(players).to_have_count(3)
    panes, counts = players.first.locator(".ml-pane").all(), players.first.locator(".ml-counts")
    left, right = (pane.bounding_box() for pane in panes)
    assert left["y"] == right["y"]
    before = counts.all_text_contents()
    narrow(lab, has_sidebar)
    upper, lower = (pane.bounding_box() for pane in panes)
    assert upper["x"] == lower["x"] and upper["y"] + upper["height"] <= lower["y"]
    assert counts.all_text_contents() == before and players.first.locator(".ml-slot").count() == 32
    assert min(player.evaluate(SMALLEST_TEXT) for player in players.all()) >= 9
    assert lab.page.locator(".ml-player, .ml-lane, .ml-work").evaluate_all(OVERFLOWING) == []
    assert lab.script_errors == []


def test_sixteen_lanes_of_fractions_are_shown_whole(lab):
    player = lab.run(FRACTIONS)
    left = np.random.default_rng(0).normal(size=(2, 2, 16))[0] / 7
    loaded = player.locator(".ml-tape .ml-row").first.locator(".ml-lane")
    expect(loaded).to_have_count(16)
    assert list(map(float, loaded.all_text_contents())) == pytest.approx(left[0], rel=0.006)
    assert player.locator(".ml-lane, .ml-row > span, .ml-below").evaluate_all(OVERFLOWING) == []
    assert player.evaluate(SMALLEST_TEXT) >= 10


def test_saved_pictures_follow_the_theme_in_a_notebook_that_is_not_trusted(lab):
    lab.run(*PICTURES)
    lab.save()
    saved = nbformat.read(lab.folder / lab.page.evaluate(f"{PANEL}.context.path"), 4)
    saved.cells[0].source = "# An edit that the notebook's signature does not cover."
    lab.open_cells(*saved.cells)
    assert not lab.page.evaluate(f"{PANEL}.model.cells.get(1).trusted")
    pictures = lab.page.locator(".jp-OutputArea img")
    expect(pictures).to_have_count(len(PICTURES))
    assert pictures.evaluate_all("all => all.every(image => image.naturalWidth > 0)")
    for shade, paper in ("Dark", 17), ("Light", 255):
        lab.set_theme(shade)
        for picture in pictures.all():
            greys = np.asarray(Image.open(io.BytesIO(picture.screenshot())).convert("L"), int)
            assert np.median(greys) == paper, picture.get_attribute("alt")
            assert np.abs(greys - paper).max() > 190, "no text stands out"
            if shade == "Dark":
                assert greys.min() >= paper - 2 and np.mean(greys > 200) < 0.03, "a colour is left behind"
    narrow(lab, has_sidebar=True)
    scales = pictures.evaluate_all("all => all.map(image => image.width / image.naturalWidth)")
    assert min(scales[:4]) * 10 >= 9 and min(scales[4:]) * 13 >= 9  # their smallest type, in pixels
