"""Headers that disagree in form but not in fact, and the other way round."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need

nibabel, itk = need("nibabel"), need("SimpleITK")
VOLUME = np.random.default_rng(0).integers(3, size=(16, 8, 9), dtype=np.uint8)
FLIPPED = np.array([[-1.0, 0, 0, 15], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def volume(path, values=VOLUME, sform=None, qform=None, unit="unknown"):
    image = nibabel.Nifti1Image(values, None)
    image.set_qform(qform, int(qform is not None))
    image.set_sform(sform, 2 * (sform is not None))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


def miou(truth, pred, **options):
    return segscore.evaluate(truth=truth, pred=pred, classes=3, **options).scores().miou


@pytest.mark.parametrize("qform", [FLIPPED, np.diag([1.5, 1.5, 10, 1])], ids=["flipped", "scaled"])
def test_either_form_may_agree(tmp_path, qform):
    both = volume(tmp_path / "both.nii", sform=np.eye(4), qform=qform)
    itk.WriteImage(itk.ReadImage(both), by_itk := tmp_path / "itk.nii")
    image = nibabel.load(both)
    nibabel.save(nibabel.Nifti1Image(VOLUME, image.affine), by_nibabel := tmp_path / "nibabel.nii")
    assert [miou(*pair) for copy in (by_itk, by_nibabel) for pair in ((both, copy), (copy, both))] == [1] * 4


def test_a_flipped_volume_that_kept_its_old_qform(tmp_path):
    truth = volume(tmp_path / "a.nii", sform=np.eye(4), qform=np.eye(4))
    with pytest.raises(ValueError, match="qform and an sform differ"):
        miou(truth, volume(tmp_path / "b.nii", VOLUME[::-1], FLIPPED, np.eye(4)))
    assert miou(truth, volume(tmp_path / "b.nii", VOLUME[::-1], FLIPPED, FLIPPED)) == 1


def test_units_of_length(tmp_path):
    def scaled(name, factor, unit):
        return volume(tmp_path / name, sform=np.diag([factor] * 3 + [1]) @ FLIPPED, unit=unit)

    truth = scaled("a.nii", 500, "micron")
    for factor, unit in ((0.5, "mm"), (0.0005, "meter"), (0.5, "unknown"), (500, "unknown")):
        assert miou(truth, scaled("b.nii", factor, unit)) == 1
    with pytest.raises(ValueError, match=r"(?s)grids differ.*500\) µm.*500\) mm"):
        miou(truth, scaled("b.nii", 500, "mm"))


def test_grids_and_shapes_are_printed_as_they_are_stored(tmp_path):
    moved = np.array([[0, 0, -2.0, 9], [0, 2, 0, 3], [2, 0, 0, 1], [0, 0, 0, 1]])
    truth, pred = volume(tmp_path / "a.nii", sform=FLIPPED), volume(tmp_path / "b.nii", VOLUME[:5], moved)
    with pytest.raises(ValueError, match="grids differ") as error:
        miou(truth, pred)
    assert "truth: 16 x 8 x 9 from (15, 0, 0) in steps of (-1, 0, 0), (0, 1, 0), (0, 0, 1)" in str(
        error.value
    )
    assert "prediction: 5 x 8 x 9 from (9, 3, 1) in steps of (0, 0, 2)" in str(error.value)
    assert "align='index'" not in str(error.value)


def test_a_shifted_raster_is_not_told_to_align_by_index(tmp_path):
    shifted = {**UTM, "transform": (10, 0, 300020, 0, -10, 5000000)}
    with pytest.raises(ValueError, match=r"resample the prediction.*align='truth'") as error:
        miou(save(tmp_path / "a.tif", VOLUME[0], **UTM), save(tmp_path / "b.tif", VOLUME[0], **shifted))
    assert "align='index'" not in str(error.value)


@pytest.mark.parametrize("resize", ["nearest", "nearest-exact"])
def test_cells_with_a_place_are_sampled_at_their_centres(tmp_path, resize):
    fine = np.random.default_rng(0).integers(3, size=(30, 33), dtype=np.uint8)
    coarse = {**UTM, "transform": (30, 0, 300000, 0, -30, 5000000)}
    rasters = save(tmp_path / "a.tif", fine[1::3, 1::3], **coarse), save(tmp_path / "b.tif", fine, **UTM)
    affine = np.array([[3.0, 0, 0, 1], [0, 3, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    slices = save(tmp_path / "a.nii", fine[1::3, 1::3], affine=affine), save(tmp_path / "b.nii", fine)
    assert miou(*rasters, resize=resize) == miou(*slices, resize=resize) == 1


@pytest.mark.parametrize("resize", ["nearest", "nearest-exact"])
def test_volumes_are_resized(tmp_path, resize, cli):
    fine = VOLUME.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    coarse = np.array([[2.0, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 2, 0.5], [0, 0, 0, 1]])
    placed = save(tmp_path / "a.nii", fine), save(tmp_path / "b.nii", VOLUME, affine=coarse)
    arrays = save(tmp_path / "a.npy", fine), save(tmp_path / "b.npy", VOLUME)
    stacks = tmp_path / "a.tif", tmp_path / "b.tif"
    for path, values in zip(stacks, (fine, VOLUME), strict=True):
        need("tifffile").imwrite(path, values)
    for pair in (placed, arrays, stacks):
        assert miou(*pair, resize=resize) == 1
    assert miou(*placed, resize=resize, scores="hd95") == 1
    assert miou(placed[0], arrays[1], resize=resize, nifti_axes="xyz") == 1
    assert cli("eval", *placed, "--classes", 3, "--resize", resize, "--require", "miou>=1").code == 0
    with pytest.raises(ValueError, match="resize='nearest-exact'"):
        miou(*arrays)
    with pytest.raises(ValueError, match="grids differ"):
        miou(placed[0], save(tmp_path / "c.nii", VOLUME), resize=resize)
    with pytest.raises(ValueError, match="transposed"):
        miou(arrays[0], save(tmp_path / "c.npy", fine.T), resize=resize)


def test_a_mask_in_another_format_than_a_cubic_volume(tmp_path):
    cube = VOLUME[:8, :, :8]
    truth, mask = save(tmp_path / "a.nii", cube), tmp_path / "m.tif"
    itk.WriteImage(itk.ReadImage(truth), mask)
    with pytest.raises(ValueError, match=r"the mask .* do not tell in which order"):
        miou(truth, truth, mask=mask)
    counts = segscore.evaluate(truth=truth, pred=truth, mask=mask, classes=3, nifti_axes="zyx")
    assert counts.matrix.diagonal().tolist() == [0, *np.bincount(cube.ravel())[1:]]


def test_a_copy_with_one_form_goes_by_that_form(tmp_path):
    nearly_symmetric = np.concatenate([VOLUME[:8], VOLUME[7::-1]])
    nearly_symmetric[0, 0, 0] = (nearly_symmetric[0, 0, 0] + 1) % 3
    truth = volume(tmp_path / "a.nii", nearly_symmetric, FLIPPED, np.eye(4))
    pred = np.roll(nearly_symmetric, 1, 1)
    right = segscore.score(truth=nearly_symmetric, pred=pred, classes=3).miou
    assert miou(truth, volume(tmp_path / "b.nii", pred[::-1], sform=np.eye(4))) == right
    assert miou(truth, volume(tmp_path / "b.nii", pred, qform=np.eye(4))) == right


@pytest.mark.parametrize(
    ("values", "affine", "advice"),
    [
        (VOLUME, np.diag([-1, 1, 1, 1]), "align='index'"),
        (VOLUME, FLIPPED @ np.diag([-2, 2, 2, 1]), "align='index'"),
        (VOLUME.T, FLIPPED, "looks transposed"),
        (VOLUME[::2], FLIPPED, "only the sizes differ"),
    ],
    ids=["no origin", "only the origin", "transposed", "scaled"],
)
def test_resampling_is_not_advised_for_a_header_that_is_wrong(tmp_path, values, affine, advice):
    with pytest.raises(ValueError, match=advice) as error:
        miou(volume(tmp_path / "a.nii", sform=FLIPPED), volume(tmp_path / "b.nii", values, affine))
    assert "resample" not in str(error.value).partition("\n")[2]


def test_the_axes_of_arrays_and_of_thin_volumes(tmp_path):
    truth, swapped = save(tmp_path / "a.nii", VOLUME[:8]), save(tmp_path / "b.npy", VOLUME[:8].swapaxes(0, 1))
    with pytest.raises(ValueError, match="nifti_axes='yxz'"):
        miou(truth, swapped, align="index")
    assert miou(truth, swapped, nifti_axes="yxz") == 1
    thin = VOLUME[:9, :1]
    assert miou(save(truth, thin), save(swapped, thin.transpose(2, 0, 1)), nifti_axes="zxy") == 1


def test_a_header_that_nibabel_mends_or_that_understates_its_voxels(tmp_path, caplog):
    path = volume(tmp_path / "a.nii", VOLUME.astype(np.int16), qform=np.eye(4))
    data = bytearray(path.read_bytes())
    data[80:84] = bytes(4)  # The spacing along x.
    path.write_bytes(data)
    assert (miou(path, path), caplog.records) == (1, [])
    data[70:74] = np.array([2, 8], "<i2").tobytes()  # The dtype uint8.
    path.write_bytes(data)
    with pytest.raises(ValueError, match="twice the bytes"):
        miou(path, path)


def test_a_cubic_array_whose_content_does_not_tell_its_order(tmp_path):
    cube, noise = np.random.default_rng(0).integers(3, size=(2, 9, 9, 9), dtype=np.uint8)
    truth, poor = volume(tmp_path / "a.nii", cube), np.where(np.arange(9) % 3, noise, cube)
    pred = save(tmp_path / "a.npy", poor.T)
    with pytest.raises(ValueError, match="do not tell in which order"):
        miou(truth, pred)
    assert miou(truth, pred, nifti_axes="zyx") == segscore.score(truth=cube, pred=poor, classes=3).miou
