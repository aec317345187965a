"""The built website, in Chromium. `make test-site` builds it first. `test_lite.py` has the exercises."""

import functools
import io
import json
import os
import re
import shutil
import threading
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from helpers import ROOT
from jupyter_lab import QUIET, expect

pytestmark = pytest.mark.browser

SITE = Path(os.environ.get("SITE", ROOT / "build/site")).resolve()
CHAPTERS = {f"notebooks/{path.stem}.html": path for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
DOCS = [f"docs/{path.stem}.html" for path in sorted((ROOT / "docs").glob("*.md"))]
PAGES = ["index.html", "README.html", "search.html", *CHAPTERS, *DOCS]
PHONE, LAPTOP = {"width": 375, "height": 667}, {"width": 1280, "height": 800}
MOST_BYTES = 1_000_000  # scrolled to its end, from a host that zips nothing


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def base():
    """The site's address, which is under a sub-path."""
    assert (SITE / "index.html").exists(), "Run `make site` first."
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=SITE.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{SITE.name}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium, or set CHROMIUM to the path of a Chrome or Chromium."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, base):
    """It fails its test on any error, missing file or request that would leave the site."""
    page, faults = browser.new_page(viewport=LAPTOP), []

    def refuse(route):
        faults.append(f"outside: {route.request.url}")
        route.abort()

    page.route(re.compile(f"^(?!{re.escape(base)}|{re.escape(SITE.as_uri())})"), refuse)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    page.close()
    assert faults == []


def cells_of(name):
    return nbformat.read(CHAPTERS[name], as_version=4).cells


def tagged(name, tag):
    return [cell for cell in cells_of(name) if tag in cell.metadata.get("tags", [])]


def unfold(page):
    page.evaluate("document.querySelectorAll('article details').forEach((each) => each.open = true)")


def scroll_to(live):
    live.evaluate("(node) => node.scrollIntoView({behavior: 'instant'})")
    expect(live.locator("xpath=self::*[@data-shown or button]")).to_have_count(1)


def started(live):
    scroll_to(live)
    if live.locator(".site-load").count():
        live.locator(".site-load").click()
    expect(live.locator("xpath=self::*[@data-shown]")).to_have_count(1)
    return live


def explorer(page, control):
    return started(page.locator(f""".site-live[data-player*='"name": "{control}"']""").first)


def assert_it_steps(live):
    live.locator(".ml-start").click()
    before = live.locator(".ml-position").inner_text()
    live.locator(".ml-forward").click()
    expect(live.locator(".ml-position")).not_to_have_text(before)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_light_and_fits_its_window(page, base, name):
    page.goto(base + name)
    unfold(page)
    for live in page.locator(".site-live").all():
        scroll_to(live)
    loaded = page.evaluate(
        "performance.getEntries().reduce((sum, each) => sum + (each.decodedBodySize ?? 0), 0)"
    )
    assert 10_000 < loaded < MOST_BYTES
    for live in page.locator(".site-live").all():
        if started(live).locator(".ml-player").count():
            assert_it_steps(live)
    if name in CHAPTERS:
        sources = [cell.source for cell in cells_of(name) if cell.cell_type == "code"]
        players = [source for source in sources if "ml.show(" in source or "ml.explore(" in source]
        assert page.locator(".site-live").count() == len(players)
        if any("$" in cell.source for cell in cells_of(name) if cell.cell_type == "markdown"):
            assert page.locator(".katex").count()
    assert page.locator(".katex-error, .math:not(:has(.katex))").count() == 0
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
    for width in 375, 1100, 1366:
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=10_000)


class Links(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.targets, self.ids = [], {""}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        self.targets += [attributes[name] for name in ("href", "src") if attributes.get(name)]
        if player := json.loads(attributes.get("data-player", "{}")):
            self.targets += [f"{player['folder']}{file}.js" for file in player["files"]]


def test_no_link_is_dead_and_every_setting_has_its_file(base):
    pages = {SITE / name: Links(SITE / name) for name in PAGES}
    dead, count = [], 0
    for path, links in pages.items():
        for url in (url for url in map(urlsplit, links.targets) if not url.scheme):
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            is_there = target.exists() and target.is_relative_to(SITE)
            if not is_there or (target in pages and url.fragment not in pages[target].ids):
                dead.append((path.name, url.geturl()))
            count += 1
    assert count > len(PAGES) * len(CHAPTERS) and dead == []


@pytest.mark.parametrize("name", CHAPTERS)
def test_answers_are_folded_timings_labelled_and_exercises_linked(page, base, name):
    page.goto(base + name)
    solutions = [cell for cell in tagged(name, "solution") if cell.cell_type == "code"]
    assert page.locator(".tag_solution .cell_input").count() == len(solutions)
    assert page.locator(".tag_answer .cell_input:visible").count() == len(tagged(name, "answer"))
    assert page.locator("details", has=page.locator("summary", has_text="Hint")).count() >= len(
        tagged(name, "hint")
    )
    secrets = ".tag_solution :is(.cell_input, .cell_output), .tag_answer .cell_output, article details > p"
    assert page.locator(f":is({secrets}):visible").count() == 0
    for summary in page.locator(":is(.tag_solution, .tag_answer) summary").all()[:2]:
        summary.click()
        expect(summary.locator("xpath=following-sibling::*[1]")).to_be_visible()

    timed = [cell for cell in cells_of(name) if "‹" in str(cell.get("outputs"))]
    assert page.locator(".site-measured", has_text="another computer").count() == len(timed)

    links = json.loads((SITE / "lite/links.json").read_text(encoding="utf-8"))["exercises"]
    for exercise in (cell.metadata.exercise for cell in tagged(name, "exercise")):
        address = page.locator(f'[data-exercise="{exercise}"] a').get_attribute("href")
        assert address == (f"../lite/{links[exercise]}" if exercise in links else "../README.html")


@pytest.mark.parametrize("window", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_the_front_page_plays_in_its_first_screen_until_it_is_paused(page, base, window):
    page.set_viewport_size(window)
    page.goto(base)
    expect(page.locator(".ml-board")).to_be_in_viewport(ratio=0.9)
    position = page.locator(".ml-position")
    expect(position).not_to_have_text(position.inner_text())
    page.locator(".ml-start").click()
    page.wait_for_timeout(2500)
    assert position.inner_text().startswith("operation 0 of")
    addresses = [link.get_attribute("href") for link in page.locator("article table a").all()]
    assert addresses == list(CHAPTERS)


@pytest.mark.parametrize("is_served", [True, False], ids=["served", "from a disk"])
def test_sliders_change_a_player(page, base, is_served):
    page.goto((base if is_served else f"{SITE.as_uri()}/") + "notebooks/04_transpose_scatter.html")
    live = explorer(page, "stride")
    # 68 floats are 17 lines, one too many for the cache, so both passes miss each line.
    for n, stride, counts in (68, 1, "^34 misses.* 102 hits"), (32, 4, "^8 misses.* 8 hits"):
        for name, position in ("n", n // 4 - 1), ("stride", stride - 1):
            shown = live.get_attribute("data-shown")
            if (slider := live.get_by_label(name, exact=True)).input_value() != str(position):
                slider.fill(str(position))
                expect(live).not_to_have_attribute("data-shown", shown)
        assert live.locator("output").all_inner_texts() == [str(n), str(stride)]
        live.locator(".ml-finish").click()
        expect(live.locator(".ml-counts")).to_have_text(re.compile(counts))
    assert bool(page.locator(".site-run").count()) == is_served


def test_menus_change_a_picture_and_show_a_complaint(page, base):
    page.goto(base + "notebooks/05_reshape.html")
    live = explorer(page, "down")
    expect(live).to_contain_text("a chosen few")
    first = live.locator("img").get_attribute("src")
    live.get_by_label("down").select_option(label="-4")
    expect(live.get_by_role("alert")).to_contain_text("Error")
    live.get_by_label("offset").select_option(label="8")
    expect(live.locator("img")).not_to_have_attribute("src", first)
    expect(live.locator("img")).to_be_visible()


def test_the_still_stays_when_a_player_cannot_load(browser, base):
    page = browser.new_page()
    page.route("**/players/**", lambda route: route.abort())
    page.goto(base)
    expect(page.locator(".site-live")).to_contain_text("this is a still")
    expect(page.locator(".site-live img")).to_be_visible()
    page.close()


def test_search_finds_a_chapter(page, base):
    page.goto(base + "notebooks/00_start_here.html")
    page.locator(".sidebar-search").fill("hoisting")
    page.keyboard.press("Enter")
    page.locator("#search-results a[href*='08_loop_order']").first.click()
    expect(page.locator("h1")).to_contain_text("Loop order")


@pytest.mark.parametrize("system", ["light", "dark"])
@pytest.mark.parametrize("chosen", ["auto", "light", "dark"])
def test_players_and_stills_follow_the_theme(page, base, system, chosen):
    from PIL import Image

    page.emulate_media(color_scheme=system)
    page.add_init_script(f"localStorage.setItem('theme', '{chosen}')")
    page.goto(base + "notebooks/00_start_here.html")
    unfold(page)
    is_dark = (system if chosen == "auto" else chosen) == "dark"
    for drawing in started(page.locator(".site-live").first), page.locator(".cell_output img").last:
        shades = Image.open(io.BytesIO(drawing.screenshot())).convert("L").histogram()
        assert (shades.index(max(shades)) < 128) == is_dark
