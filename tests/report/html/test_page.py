"""The HTML report, in a real browser."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore import Labels
from segscore.files.synthetic import scene
from segscore.report import colors
from tests.helpers.masks import save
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

    def open_report(counts, **options):
        counts.report(path, **options)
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
    assert column(page, "classes", 2) == [f"{value:.4f}" for value in scores.iou[:4]]
    assert "1 class in neither input: z" in page.inner_text("#classes")
    assert column(page, "classes", 3)[0] == "{:.4f} to {:.4f}".format(*np.array(counts.interval("iou"))[:, 0])
    assert "v w 18.2% 4" in " ".join(page.inner_text("#confusions").split())
    assert page.locator("#matrix rect").count() == np.count_nonzero(counts.matrix)
    assert "x as v: 3 pixels, 27.3%" in page.locator("#matrix rect").all_text_contents()


def test_the_class_table_sorts(visit):
    page = visit(counted(["c10", "c9", "b", "a", "absent"], weights=100))
    for heading, expected in (
        ("IoU", "a c9 c10 b"),
        ("IoU", "b c10 c9 a"),
        ("support", "a b c9 c10"),
        ("class", "a b c9 c10"),
        ("class", "c10 c9 b a"),
    ):
        page.locator("#classes").get_by_role("button", name=heading).click()
        assert column(page, "classes", 1) == expected.split()


def pictures(page, kind):
    sources = (image.get_attribute("src") for image in page.locator(f'img[alt="{kind}"]:visible').all())
    return [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(s.split(",")[1]))).convert("RGB")) for s in sources
    ]


def evaluated(sides, truth, pred, ext=".png", affine=None, **options):
    """Both are dicts of masks by name."""
    for folder, masks in zip(sides.values(), (truth, pred), strict=True):
        for name, mask in masks.items():
            save(
                folder / f"{name}{ext}",
                np.asarray(mask, np.uint8),
                **({} if affine is None else {"affine": affine}),
            )
    return segscore.evaluate(**sides, **options)


def test_names_stay_text(visit, sides):
    ids = ["<img src=x onerror=alert(1)>", "<b>", "&amp;\udcff"]
    labels = Labels(AWKWARD, groups={"<i>": [0]}, preset="<u>")
    truth, pred = (dict(zip(ids, np.where(side == 3, 4, side), strict=True)) for side in (TRUTH, PRED))
    counts = evaluated(sides, truth, pred, classes=labels, ignore=255, title="</title><b>")
    page = visit(counts, by="^..")
    assert column(page, "classes", 1) == [*AWKWARD[:3], r"\x1b[31mred\nline"]
    assert set(page.locator("h3:visible").all_inner_texts()) == {ids[1], ids[0], r"&amp;\udcff"}
    assert {"=1+1", "[red]"} < set(page.locator("#matrix text").all_text_contents())
    assert (page.title(), column(page, "subsets", 1)) == ("</title><b>", ["&a", "<b", "<i"])
    assert [
        page.locator(tag).count() for tag in ("script", "b", "u", "img:not([alt])", "i:not([style])")
    ] == [1, 0, 0, 0, 0]
    page.locator("#classes td", has_text="<i>").click()
    assert page.locator("#chosen").input_value() == "<i> (group)"


def test_a_rare_class_that_is_mostly_wrong_leads_the_confusions(visit):
    matrix = np.diag([10**6] * 30 + [24]) + 3000 * (1 - np.eye(31, dtype=int))
    matrix[30], matrix[:, 30], matrix[30, 30], matrix[30, 2] = 0, 0, 24, 76
    cells = np.indices(matrix.shape).reshape(2, -1)
    page = visit(counted(31, *cells, None, weights=matrix.ravel()))
    mended = matrix.copy()
    mended[30, [2, 30]] = 0, 100
    gain = segscore.Scores.from_matrix(mended).miou - segscore.Scores.from_matrix(matrix).miou
    assert page.locator("#confusions tbody tr").first.inner_text().split() == [
        "30",
        "2",
        "76.0%",
        "76",
        f"{gain:.4f}",
    ]
    assert column(page, "classes", 1)[0] == "30"


def test_stray_pixels_do_not_decide_and_each_class_has_its_own_worst(visit, sides):
    truth = {
        name: np.repeat([[0, 1, 2, 0]], 20, 1).repeat(40, 0) for name in ("strays", "half", "fine", "rare")
    }
    truth["rare"][:10, :10] = 3
    pred = {name: mask.copy() for name, mask in truth.items()}
    pred["strays"][0, :3], pred["half"][:20, 20:40], pred["rare"][:2, :10] = (3, 4, 5), 0, 0
    counts = evaluated(sides, truth, pred, classes=6)
    assert counts.sample_scores().worst(1)[0][0] == "strays"
    page = visit(counts)
    assert page.locator("h3:visible").all_inner_texts() == ["half", "rare", "strays", "fine"]
    page.select_option("#chosen", "3")
    assert page.locator("h3:visible").all_inner_texts() == ["rare", "strays"]
    assert "In the truth of 1 of 4 samples" in page.inner_text("#worst")
    page.locator("#classes td.choice", has_text="1").click()
    assert page.locator("h3:visible").all_inner_texts() == ["half"]
    assert (pictures(page, "errors")[0] == colors.MISS).all(axis=-1).sum() == 400


def test_the_colours_of_classes_and_of_errors(visit, sides):
    red, reddish, green = (200, 0, 0), (205, 5, 0), (0, 200, 0)
    labels = Labels(["background", "a", "b"], 255, colors=[green, red, reddish])
    truth, pred = [[0, 1, 1, 1, 255, 0, 2, 2, 2, 1]], [[0, 1, 0, 255, 1, 1, 2, 2, 0, 2]]
    page = visit(evaluated(sides, {"x": truth}, {"x": pred}, classes=labels))
    [[true]], [[errors]] = pictures(page, "truth"), pictures(page, "errors")
    assert true[[0, 1, 4]].tolist() == [list(each) for each in (green, red, colors.NO_CLASS)]
    assert np.linalg.norm(true[6] - np.array(red)) > 100
    names = "RIGHT HIT MISS MISS NO_CLASS FALSE_POSITIVE RIGHT RIGHT OTHER_ERROR MISS"
    assert errors.tolist() == [list(getattr(colors, name)) for name in names.split()]
    assert "errors of a" in page.inner_text("#worst")


def test_the_photograph_lies_underneath(visit, sides, tmp_path):
    mask, photograph = np.tri(20, 30), np.tile(np.arange(0, 240, 8, dtype=np.uint8), (20, 1))
    save(tmp_path / "images/a_leftImg8bit.png", photograph)
    masks = {"a": mask, "b": mask}
    page = visit(evaluated(sides, masks, masks, classes=2, images=tmp_path / "images"))
    assert np.array_equal(pictures(page, "image")[0][..., 0], photograph)
    assert np.array_equal(pictures(page, "errors")[0][0, 1:, 0], photograph[0, 1:])
    assert "it has no photograph" in page.locator("article").nth(1).inner_text()


def test_three_slices_through_the_largest_error_of_a_volume(visit, sides):
    truth = np.zeros((60, 50, 20), np.uint8)
    truth[5:55, 5:45, 2:18] = 1
    pred = np.roll(truth, 1, 0)  # The rims have more voxels than the hole, but are thin.
    pred[38:47, 10:19, 10:15] = 0
    affine = np.diag([1, 1, 3, 1])
    page = visit(
        evaluated(sides, {"a": truth}, {"a": pred}, ".nii.gz", affine, classes=2, scores="hd95"),
        scores=["dice", "hd95"],
    )
    captions = page.locator("figcaption:visible").all_inner_texts()[2::3]
    z, y, x = (int(caption.rpartition(" ")[2]) for caption in captions)
    assert [caption.split(", ")[1][0] for caption in captions] == list("zyx")
    assert np.abs(np.subtract((x, y, z), (42, 14, 12))).max() <= 2
    across, *_ = shown = pictures(page, "errors")
    assert [each.shape[:2] for each in shown] == [(50, 60), (60, 60), (60, 50)]
    assert across[49 - 14, 59 - 42].tolist() == list(colors.MISS)
    assert [each.inner_text() for each in page.locator("#cases th:first-child").all()] == [
        "Dice per case",
        "HD95 (mm) per case",
    ]


def test_box_plots_and_the_per_case_table(visit):
    pred = np.array([[1] * k + [0] * (10 - k) for k in (2, 4, 5, 8, 10)])
    page = visit(counted(Labels(2, mean_over=[1]), np.ones_like(pred), pred, range(5)), scores="iou")
    assert page.locator("#cases tbody tr").inner_text().split("\t")[2:6] == [
        "5",
        "0.5800 ± 0.3194",
        "0.5000",
        "0.4000 to 0.8000",
    ]
    whole, box, median = (
        page.locator(f"#cases {each}").bounding_box() for each in ("svg", "rect", ".median")
    )
    places = box["x"], box["x"] + box["width"], median["x"] + median["width"] / 2
    assert [(place - whole["x"]) / whole["width"] for place in places] == pytest.approx(
        [0.4, 0.8, 0.5], abs=0.02
    )


def test_150_classes_with_photographs_fit_two_screens_and_10_mb(visit, sides, tmp_path):
    rng, truth, pred = np.random.default_rng(0), {}, {}
    for k in range(60):
        classes = np.append(rng.permutation(150), [255] * 106)
        truth[k], pred[k] = (classes[side] for side in scene((400, 500), 12, seed=k))
        save(tmp_path / f"images/{k}.png", rng.integers(256, size=(400, 500), dtype=np.uint8))
    page = visit(evaluated(sides, truth, pred, classes=150, ignore=255, images=tmp_path / "images"))
    page.set_viewport_size({"width": 1440, "height": 900})
    assert 5e6 < (tmp_path / "report.html").stat().st_size < 10e6
    first = page.locator('img[alt="errors"]').first.bounding_box()
    assert page.locator("#confusions").bounding_box()["y"] < 450
    assert first["y"] + first["height"] < 1800


def test_files_that_have_gone_cost_only_their_pictures(visit, sides):
    counts = evaluated(sides, {"a": [[0, 1]], "b": [[0, 1]]}, {"a": [[1, 1]], "b": [[0, 1]]}, classes=2)
    (sides["pred"] / "a.png").unlink()
    page = visit(counts)
    assert "There is no picture: cannot read the prediction" in page.inner_text("#worst")
    assert len(pictures(page, "errors")) == 1


def test_many_classes_on_a_phone(visit):
    page = visit(counted(847, np.arange(800), np.arange(800), None))
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert "the 150 of 847 classes with the most pixels" in page.inner_text("#matrix .note")
    assert "every scored pixel is right" in page.inner_text("#confusions")


def test_the_demo_has_pictures(cli, tmp_path):
    assert cli("demo", "--html", "demo.html").code == 0
    assert (tmp_path / "demo.html").read_text().count('<img alt="truth"') == 6
