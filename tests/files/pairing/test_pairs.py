"""Which files meet, and what is said when they do not."""

import pytest

import segscore
from tests.helpers.masks import save
from tests.helpers.needs import link


@pytest.fixture
def ids(sides):
    """Write files, and return the sample ids. Files with the same number hold the same mask."""

    def run(truth, pred, **options):
        for side, names in (("truth", truth), ("pred", pred)):
            for number, name in enumerate(names.split()):
                save(sides[side] / name, [number])
        counts = segscore.evaluate(**sides, classes=9, **options)
        assert counts.scores().miou == 1
        return list(counts.sample_scores().ids)

    return run


def test_everything_that_is_wrong_is_said_at_once(ids):
    with pytest.raises(ValueError, match="do not pair up") as error:
        ids("a.png b.png c.png c.bmp", "a.png c.png d.png")
    text = str(error.value)
    assert "no prediction for 1 of 3: 'b'" in text
    assert "no truth for 1 of the predictions: 'd'" in text
    assert "more than one truth for 1 of 3" in text
    assert "list=FILE" in text


def test_only_the_formats_extension_goes(ids):
    found = ids("x.v1.png x.v2.png a.PNG b.nii.gz", "x.v1.png x.v2.npy a.tif b.nii")
    assert found == ["a", "b", "x.v1", "x.v2"]


def test_other_files_are_passed_over(ids, sides):
    (sides["truth"] / ".ipynb_checkpoints").mkdir(parents=True)
    for name in (
        ".DS_Store",
        "._a.png",
        "Thumbs.db",
        "a.tif.aux.xml",
        "README.txt",
        ".ipynb_checkpoints/a.png",
    ):
        (sides["truth"] / name).write_text("not a mask")
    assert ids("a.png", "a.png") == ["a"]


def test_folders_matter_only_where_names_repeat(ids):
    assert ids("u/a.png v/a.png v/w/b.png", "u/a.png v/a.png b.png") == ["b", "u/a", "v/a"]


def test_a_repeated_name_in_other_folders(ids):
    with pytest.raises(ValueError, match=r"(?s)'u/a', 'v/a'.*paired by its path"):
        ids("u/a.png v/a.png", "x/a.png y/a.png z/a.png")


def test_suffixes_choose_and_pair(ids):
    files = "1_gt.png 2_gt.png 1_color.png", "1-out.png 2-out.png"
    assert ids(*files, truth_suffix="_gt", pred_suffix="-out.png") == ["1", "2"]
    with pytest.raises(ValueError, match="ends in '_mask', the truth's suffix"):
        ids(*files, truth_suffix="_mask")


@pytest.mark.parametrize(
    ("truth", "pred", "hint"),
    [
        ("a_1.png a_2.png", "a_1_pred.png a_2_pred.png", "pass pred_suffix='_pred'\n"),
        ("21_manual1.gif 22_manual1.gif", "21.png 22.png", "pass truth_suffix='_manual1'\n"),
        ("ab_gt.png cd_gt.png", "ab-seg.png cd-seg.png", "pass truth_suffix='_gt', pred_suffix='-seg'\n"),
        ("img1.png img2.png", "img1out.png img2out.png", "pass pred_suffix='out'\n"),
    ],
)
def test_the_suffix_that_would_help_is_named(ids, truth, pred, hint):
    with pytest.raises(ValueError, match=hint):
        ids(truth, pred)


@pytest.mark.parametrize("names", ["a_1.png a_2.png a_3.png", "x_cat.png x_dog.png x_eel.png"])
def test_no_suffix_is_suggested_for_a_file_that_is_just_missing(ids, names):
    with pytest.raises(ValueError, match="no prediction for 1 of 3") as error:
        ids(names, names.rpartition(" ")[0])
    assert "suffix" not in str(error.value).partition("\n")[2]


def test_an_extension_as_the_suffix_leaves_out_the_photographs(ids):
    assert ids("a.png a.jpg", "a.png", truth_suffix=".png") == ["a"]


def test_both_sides_in_one_folder_or_one_inside_the_other(tmp_path):
    save(tmp_path / "a.png", [0, 1])
    save(tmp_path / "a_pred.png", [1, 1])
    options = {"truth": tmp_path, "classes": 2, "pred_suffix": "_pred"}
    assert segscore.evaluate(pred=tmp_path, **options).matrix.tolist() == [[0, 1], [0, 1]]
    (tmp_path / "out").mkdir()
    (tmp_path / "a_pred.png").rename(tmp_path / "out/a_pred.png")
    assert segscore.evaluate(pred=tmp_path / "out", **options).matrix.tolist() == [[0, 1], [0, 1]]


def test_links_to_folders_are_followed_but_not_in_circles(ids, sides, tmp_path):
    save(tmp_path / "elsewhere/b.png", [1])
    sides["truth"].mkdir()
    link(sides["truth"] / "linked", tmp_path / "elsewhere")
    (sides["truth"] / "again").symlink_to(sides["truth"])
    assert ids("a.png", "a.png b.png") == ["a", "b"]
    (tmp_path / "elsewhere/b.png").unlink()
    (tmp_path / "elsewhere/b.png").symlink_to("gone")
    with pytest.raises(FileNotFoundError, match=r"cannot read the truth .*b\.png"):
        ids("a.png", "a.png b.png")


def test_accents_pair_however_they_are_stored(ids):
    assert ids("caf\u00e9.png", "cafe\u0301.png") == ["caf\u00e9"]


@pytest.mark.parametrize(
    "text",
    [
        b"a\nu/b\n",
        b"\xef\xbb\xbfa\r\n\r\nu\\b \r\n\r\n",
        b"a\ru/b",
        b"u/b_gt.png\n./u/a.png\na\n",
    ],
)
def test_a_list_passes_over_the_other_files(ids, tmp_path, text):
    (tmp_path / "val.txt").write_bytes(text)
    files = "u/a_gt.png u/b_gt.png v/b_gt.png c_gt.png", "a.png u/b.png d.png d.bmp"
    assert ids(*files, truth_suffix="_gt", list=tmp_path / "val.txt") == ["a", "u/b"]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (["a", "z"], "listed, but no truth for 1 of 2: 'z'"),
        (["c"], "no prediction for 1 of 1: 'c'"),
        (["b"], "'b' in the list could be 'u/b', 'v/b'"),
        ([" "], "no names"),
    ],
)
def test_a_listed_name_must_be_there(ids, listed, message):
    with pytest.raises(ValueError, match=message):
        ids("a.png u/b.png v/b.png c.png", "a.png", list=listed)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_list_in_another_encoding(ids, tmp_path, encoding):
    (tmp_path / "val.txt").write_text("a\n" + "\u00e9" * (encoding == "cp1252"), encoding)
    with pytest.raises(ValueError, match=r"val\.txt is not UTF-8"):
        ids("a.png", "a.png", list=tmp_path / "val.txt")


def test_paths_that_cannot_be_scored(tmp_path):
    file = save(tmp_path / "full/a.png", [0])
    (tmp_path / "empty").mkdir()
    for truth, pred, message in (
        (file, file.parent, "two folders or two files"),
        (file.parent, tmp_path / "empty", "no file in .*empty is a mask"),
        (file.parent, tmp_path / "typo", "prediction .*typo does not exist"),
        ("", file.parent, "truth  does not exist"),
    ):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            segscore.evaluate(truth=truth, pred=pred, classes=2)
