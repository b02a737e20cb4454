"""Scaling, affines and orientation."""

import itertools

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save
from tests.helpers.needs import need

nibabel = need("nibabel")
VOLUME = np.random.default_rng(0).integers(4, size=(4, 5, 6), dtype=np.uint8)
OBLIQUE = np.array([[0.8, 0.1, 0, -90], [-0.1, 0.8, 0, 12], [0, 0, 2.5, 7], [0, 0, 0, 1]])


def against_volume(tmp_path, image, **options):
    nibabel.save(image, tmp_path / "b.nii")
    truth = save(tmp_path / "a.nii.gz", VOLUME, affine=OBLIQUE)
    return segscore.evaluate(truth=truth, pred=tmp_path / "b.nii", classes=4, **options).scores()


def test_values_near_whole_numbers_are_labels(count):
    assert count(np.array([0, 0.9998, 2.0001, 2.98]), [0, 1, 2, 3], ".nii", classes=4).scores().miou == 1
    with pytest.raises(ValueError, match=r"gt\.nii holds the value 1\.5, but labels must be whole"):
        count(np.array([0, 1.5], np.float32), [0, 1], ".nii", classes=4)


def test_scores_are_not_rounded_before_a_threshold(count):
    counts = count([0, 1], np.array([0.01, 0.03]), ".nii", binary=True, threshold=0.02)
    assert counts.scores().miou == 1


@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
@pytest.mark.parametrize("order", "<>")
def test_scaling_is_applied(tmp_path, kind, order):
    kind = getattr(nibabel, kind)
    image = kind(VOLUME.astype(float)[..., None], OBLIQUE, kind.header_class(endianness=order), dtype="i2")
    assert against_volume(tmp_path, image).miou == 1
    assert nibabel.load(tmp_path / "b.nii").dataobj.slope != 1


def test_a_reversed_axis(tmp_path):
    backwards = np.array([[-1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    pred = save(tmp_path / "b.nii", [0, 0, 1, 1], affine=backwards)
    counts = segscore.evaluate(truth=save(tmp_path / "a.nii", [1, 1, 0, 0]), pred=pred, binary=True)
    assert counts.scores().mean_dice == 1


def test_every_flip_and_swap_is_undone(tmp_path):
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            image = nibabel.Nifti1Image(VOLUME, OBLIQUE).as_reoriented(np.column_stack([axes, signs]))
            assert against_volume(tmp_path, image).miou == 1


def test_affines_must_agree_within_a_hundredth_of_a_voxel(tmp_path):
    def changed(row, column, by):
        affine = OBLIQUE.copy()
        affine[row, column] += by
        return nibabel.Nifti1Image(VOLUME, affine)

    assert against_volume(tmp_path, changed(0, 3, 0.001)).miou == 1
    for image in (changed(0, 3, 0.02), changed(2, 2, 0.01), changed(2, 2, -5), changed(0, 1, 0.1)):
        with pytest.raises(ValueError, match=r"(?s)grids differ.*truth: 4 x 5 x 6.*prediction: 4 x 5 x 6"):
            against_volume(tmp_path, image, resize="nearest")


def test_a_volume_that_is_placed_nowhere_pairs_by_index(tmp_path):
    assert against_volume(tmp_path, nibabel.Nifti1Image(VOLUME, None)).miou == 1


def test_a_volume_against_an_array(tmp_path):
    truth, pred = save(tmp_path / "a.nii", VOLUME, affine=OBLIQUE), save(tmp_path / "a.npy", VOLUME)
    assert segscore.evaluate(truth=truth, pred=pred, classes=4).scores().miou == 1


def test_the_checksum_is_checked(tmp_path):
    path = save(tmp_path / "a.nii.gz", VOLUME)
    path.write_bytes(path.read_bytes()[:-8] + bytes(4) + path.read_bytes()[-4:])
    with pytest.raises(ValueError, match=r"a\.nii\.gz: CRC check failed"):
        segscore.evaluate(truth=path, pred=path, classes=4)
