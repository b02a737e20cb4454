"""The HTML report, in a real browser."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from segscore import Labels
from segscore.cli.outputs import Outputs
from segscore.report.html.pictures import NO_CLASS, RIGHT, WRONG
from tests.helpers.needs import missing, need
from tests.helpers.runs import AWKWARD, PRED, TRUTH, counted

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    playwright = need("playwright.sync_api")
    program = os.environ.get("SEGSCORE_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        missing("there is no chromium on PATH, and SEGSCORE_BROWSER is not set")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=OFFLINE)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report of some counts. The page must fetch nothing, log nothing and open no dialog."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    for kind in ("console", "pageerror"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))

    def open_report(counts, pictures=None):
        Outputs(html=path).write(counts, pictures)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [path.as_uri()]


def column(page, section, number):
    return page.locator(f"#{section} table").first.locator(f"td:nth-child({number})").all_inner_texts()


def test_scores_intervals_and_confusions(visit):
    counts = counted(
        Labels(list("vwxyz"), groups={"both": [0, 1]}), weights=np.array([1, 3, 1]).reshape(3, 1, 1)
    )
    page, scores = visit(counts), counts.scores()
    for title, name, value in (
        ("mIoU", "miou", scores.miou),
        ("group mIoU", "group_miou", scores.groups.miou),
        ("per-sample mean Dice", "sample_mean_dice", counts.sample_scores().mean("dice", first="classes")),
    ):
        low, high = counts.interval(name)
        assert f"{title}\n{value:.4f}\n{low:.4f} to {high:.4f}" in page.locator("dl > div").all_inner_texts()
    assert "means over 4 of 5 classes; absent: skip" in page.inner_text("#headlines")
    assert column(page, "classes", 2) == [*(f"{value:.4f}" for value in scores.iou[:4]), "-"]
    assert column(page, "classes", 3)[0] == "{:.4f} to {:.4f}".format(*np.array(counts.interval("iou"))[:, 0])
    assert page.locator("#confusions tbody tr").first.inner_text().split() == ["v", "w", "4", "18.2%"]
    assert page.locator("#matrix rect").count() == np.count_nonzero(counts.matrix)
    assert "x as v: 3 pixels, 27.3%" in page.locator("#matrix rect").all_text_contents()


def test_the_class_table_sorts(visit):
    page = visit(counted(["c10", "c9", "b", "a", "absent"], weights=100))
    for heading, expected in (
        ("IoU", "a c9 c10 b absent"),
        ("IoU", "b c10 c9 a absent"),
        ("support", "a absent b c9 c10"),
        ("class", "a absent b c9 c10"),
        ("class", "c10 c9 b absent a"),
    ):
        page.get_by_role("button", name=heading).click()
        assert column(page, "classes", 1) == expected.split()


def test_names_stay_text(visit):
    ids = ["</h3><img src=x onerror=alert(1)>", "</script><b>", "&amp;\udcff"]
    labels = Labels(AWKWARD, groups={"<i>": [0]}, preset="<u>")
    page = visit(counted(labels, ids=ids), lambda _: (TRUTH[0], PRED[0]))
    assert column(page, "classes", 1) == [*AWKWARD[:4], r"\x1b[31mred\nline"]
    assert page.locator("h3").all_inner_texts() == [ids[1], ids[0], r"&amp;\udcff"]
    assert {"=1+1", "[red]"} < set(page.locator("#matrix text").all_text_contents())
    assert [page.locator(tag).count() for tag in ("script", "b", "u", "img", "i:not([style])")] == [
        1,
        0,
        0,
        9,
        0,
    ]


def test_pictures_of_the_worst_samples(visit):
    red, green = (200, 0, 0), (0, 200, 0)
    labels = Labels(2, colors={red: 0, (1, 1, 1): 0, green: 1})
    truth, pred = np.array([[[0, 1, 255, 1]]] * 2), np.array([[[0, 0, 1, 255]], [[0, 1, 1, 1]]])
    codes = {"flat": (np.minimum(truth[0], 2), np.minimum(pred[0], 2))}
    page = visit(counted(labels, truth, pred, ["flat", "volume"]), codes.get)
    assert page.locator("h3").all_inner_texts() == ["flat", "volume"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [4, 4, 4]
    files = [
        base64.b64decode(image.get_attribute("src").split(",")[1]) for image in page.locator("img").all()
    ]
    np.testing.assert_array_equal(
        [np.asarray(Image.open(io.BytesIO(file)))[0] for file in files],
        [[red, green, NO_CLASS, green], [red, red, green, NO_CLASS], [RIGHT, WRONG, NO_CLASS, WRONG]],
    )
    assert "1 as no class: 1 pixels, 25.0%" in page.locator("#matrix rect").all_text_contents()


def test_many_classes_on_a_phone(visit):
    page = visit(counted(847, np.arange(800), np.arange(800), None))
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert "the 150 of 847 classes with the most pixels" in page.inner_text("#matrix .note")
    assert "every scored pixel is right" in page.inner_text("#confusions")


def test_the_demo_has_pictures(cli, tmp_path):
    assert cli("demo", "--html", "demo.html").code == 0
    assert (tmp_path / "demo.html").read_text().count('<img alt="errors"') == 6
