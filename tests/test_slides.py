"""`.save(path)`: files that stand alone."""

import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import A, B
from jupyter_lab import QUIET, expect
from matplotlib.image import imread

import matlab_lib as ml
from matlab_lib.display.drawing import THEME

AWKWARD = "</script><!--<script> é var(--ink)"


def player(label="ijk"):
    return ml.show({label: ml.trace(ml.kernels.ijk, *ml.operands(A, B))}, step="k")


def duel():
    runs = [ml.trace(kernel, *ml.operands(A, B)) for kernel in (ml.kernels.ijk, ml.kernels.ikj)]
    return ml.show(dict(zip([AWKWARD, "ikj"], runs, strict=True)), cache=ml.TOY_CACHE)


def picture(title="Two rows"):
    return ml.plots.matrices({"A": A}, title=title)


def chart(title="Two bars"):
    return ml.plots.bars({"slow": 1, "fast": 3}, title=title, x="GFLOP/s")


def words_in(path):
    texts = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


@pytest.mark.parametrize("make", [picture, chart, player])
def test_an_svg_needs_no_browser(make, tmp_path):
    make("Café").save(path := tmp_path / "slide.svg")
    assert any("Café" in words for words in words_in(path))
    svg = path.read_text(encoding="utf-8")
    assert "var(" not in svg and "@media" not in svg
    assert THEME["ink"][0] in svg and THEME["ink"][1] not in svg


@pytest.mark.parametrize("make", [picture, chart])
def test_a_title_is_saved_as_it_was_written(make, tmp_path):
    make(AWKWARD).save(path := tmp_path / "slide.svg")
    assert AWKWARD in words_in(path)


def test_a_saved_still_keeps_its_indentation_and_drops_its_advice(tmp_path):
    player().save(path := tmp_path / "slide.svg")
    assert ElementTree.parse(path).getroot().get("{http://www.w3.org/XML/1998/namespace}space") == "preserve"
    assert "    for i in range(M):" in words_in(path)
    assert not any("run the cells" in (words or "") for words in words_in(path))


def test_a_chart_as_png(tmp_path):
    chart().save(str(path := tmp_path / "slide.PNG"))
    pixels = imread(path)
    assert pixels.shape[1] > 900 and pixels[0, 0].min() == 1 and pixels[..., 0].min() < 0.5


@pytest.mark.parametrize("name", ["slide.pdf", "slide"])
@pytest.mark.parametrize(
    ("make", "suffixes"), [(picture, ".svg"), (chart, ".svg or .png"), (player, ".html or .svg")]
)
def test_an_unknown_suffix_gets_the_list_and_leaves_the_file_alone(make, suffixes, name, tmp_path):
    (path := tmp_path / name).write_bytes(b"mine")
    with pytest.raises(ValueError, match=f"is saved as {suffixes}, and '{name}'"):
        make().save(path)
    assert path.read_bytes() == b"mine"


def test_controls_save_their_present_setting(tmp_path):
    explorer = ml.explore(lambda first=10: ml.View(np.arange(first, first + 4), (2, 2)), first=(10, 90))
    explorer.controls["first"].value = 70
    explorer.save(path := tmp_path / "view.svg")
    assert "73" in words_in(path) and "13" not in words_in(path)


@pytest.mark.browser
@pytest.mark.parametrize(("make", "ending"), [(player, "Multiplications so far: 12"), (duel, AWKWARD)])
def test_a_saved_player_plays_from_a_disk_with_nothing_else(make, ending, tmp_path):
    from playwright.sync_api import sync_playwright

    make().save(path := tmp_path / "player.html")
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(path.as_uri())
        page.locator(".ml-start").click()
        page.locator(".ml-speed").fill("8")
        page.locator(".ml-play").click()
        expect(page.locator(".ml-scrubber")).to_have_value(page.locator(".ml-scrubber").get_attribute("max"))
        expect(page.locator(".ml-player")).to_contain_text(ending)
        assert requests == [path.as_uri()] and errors == []

        page = browser.new_page(java_script_enabled=False)
        page.goto(path.as_uri())
        expect(page.locator("img")).to_be_visible()


def test_a_view_saves_its_picture(tmp_path):
    ml.View([7, 8, 9, 654], (2, 2)).save(tmp_path / "view.svg")
    assert ">654<" in (tmp_path / "view.svg").read_text(encoding="utf-8")
