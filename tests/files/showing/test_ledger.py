"""`--errors` replaces its own maps, and nothing else."""

import shutil

import numpy as np
import pytest

import segscore
from segscore.files.running import run
from tests.helpers.masks import save, stored

REFUSAL = r"would overwrite files that are not maps of an earlier run: .*a\.png"


def write(folder, pred=(0, 1, 1), name="a.png"):
    truth = save(folder.parent / "truth" / name, [0, 1, 2])
    segscore.evaluate(truth=truth, pred=save(folder.parent / "b.png", list(pred)), classes=3, errors=folder)


def test_masks_are_refused_before_any_file_is_read(cli, tmp_path, sides):
    for folder in sides.values():
        folder.mkdir(exist_ok=True)
        (folder / "a.png").write_bytes(b"damaged")
    before = (mine := save(tmp_path / "other_model/a.png", [2, 2, 2])).read_bytes()
    result = cli("eval", "truth", "pred", "--classes", 3, "--errors", "other_model")
    assert (result.code, "would overwrite" in result.err, "a.png" in result.err) == (1, True, True)
    assert (mine.read_bytes(), list(mine.parent.iterdir())) == (before, [mine])


def test_maps_are_replaced_even_in_a_copy_of_their_folder(tmp_path):
    write(tmp_path / "maps")
    shutil.copytree(tmp_path / "maps", tmp_path / "copy", copy_function=shutil.copyfile)
    for folder in (tmp_path / "maps", tmp_path / "copy"):
        for pred, codes in (((0, 0, 2), [0, 1, 0]), ((0, 1, 1), [0, 0, 3])):
            write(folder, pred)
            assert stored(folder / "a.png").tolist() == [codes]


@pytest.mark.parametrize("earlier", ["a.png", "other.png"])
def test_an_earlier_run_does_not_free_the_folder(tmp_path, earlier):
    write(tmp_path / "maps", name=earlier)
    mine = save(tmp_path / "maps/a.png", [2, 2, 2])
    with pytest.raises(FileExistsError, match=REFUSAL):
        write(tmp_path / "maps")
    assert stored(mine).tolist() == [[2, 2, 2]]


def test_a_mask_that_appears_during_the_count_is_kept(tmp_path, monkeypatch):
    def count_pairs(*arguments, count=run.count_pairs):
        save(tmp_path / "maps/a.png", [2, 2, 2])
        return count(*arguments)

    monkeypatch.setattr(run, "count_pairs", count_pairs)
    with pytest.raises(FileExistsError, match=r"a\.png is not the map of an earlier run"):
        write(tmp_path / "maps")
    assert stored(tmp_path / "maps/a.png").tolist() == [[2, 2, 2]]


@pytest.mark.parametrize(("name", "taken"), [("a.mhd", "a.mha"), ("a.dat", "a.npz")])
def test_a_map_in_another_format_than_its_truth(tmp_path, name, taken):
    volume = np.ones((2, 3, 4), np.uint8)
    truth = save(tmp_path / name.replace(".dat", ".npy"), volume).replace(tmp_path / name)
    save(tmp_path / "maps" / taken, volume)
    with pytest.raises(FileExistsError, match=f"would overwrite .*{taken}"):
        segscore.evaluate(truth=truth, pred=truth, classes=2, errors=tmp_path / "maps")
