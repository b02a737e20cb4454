"""Datasets in the formats that often hold other things too, and one mosaic for a folder of tiles."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import UTM, save, slicer_segmentation

RNG = np.random.default_rng(0)


def ids(counts):
    return list(counts.sample_scores().ids)


@pytest.mark.parametrize(
    "layout", ["{token}.npz", "{scene}/{token}/labels.npz", "gts/{scene}/{token}/labels.npz"]
)
def test_occ3d_gives_the_benchmarks_number(sides, layout):
    matrix, everywhere = np.zeros((18, 18), int), 0
    for scene, token in (("scene-0001", "a1"), ("scene-0001", "b2"), ("scene-0002", "c3")):
        semantics, noise = RNG.integers(18, size=(2, 20, 20, 16), dtype=np.uint8)
        camera, lidar = RNG.integers(2, size=(2, 20, 20, 16), dtype=np.uint8)
        pred = np.where(lidar & camera, semantics, noise)
        paths = (
            sides["truth"] / f"gts/{scene}/{token}/labels.npz",
            sides["pred"] / layout.format(scene=scene, token=token),
        )
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(paths[0], mask_lidar=lidar, semantics=semantics, mask_camera=camera)
        np.savez_compressed(
            paths[1], **({"flow": noise, "semantics": pred} if "/" in layout else {"arr_0": pred})
        )
        np.add.at(matrix, (semantics[camera > 0], pred[camera > 0]), 1)
        everywhere += semantics.size
    save(sides["truth"] / "imgs/CAM_BACK/a.jpg", [0])
    iou = matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())
    for truth in (sides["truth"], sides["truth"] / "gts"):
        counts = segscore.evaluate(truth=truth, pred=sides["pred"], preset="occ3d")
        assert (counts.scores().miou, ids(counts)) == (pytest.approx(iou[:17].mean()), ["a1", "b2", "c3"])
    assert segscore.evaluate(**sides, preset="occ3d", mask_layer="none").matrix.sum() == everywhere


def test_occ3d_that_was_converted_needs_no_layers(sides, tmp_path):
    for folder, values in ((sides["truth"], [0, 4]), (sides["pred"], [0, 5]), (tmp_path / "seen", [1, 0])):
        save(folder / "a.npy", values)
    assert segscore.evaluate(**sides, preset="occ3d").matrix.sum() == 2
    assert segscore.evaluate(**sides, preset="occ3d", mask=tmp_path / "seen").matrix.sum() == 1


def test_nuscenes_as_downloaded(sides):
    save(sides["truth"] / "lidarseg/v1.0-mini/t1_lidarseg.bin", [17, 24, 0, 30])
    save(sides["truth"] / "samples/LIDAR_TOP/n015.pcd.bin", RNG.random((4, 5), np.float32))
    save(sides["truth"] / "samples/CAM_BACK/n015.jpg", [0])
    save(sides["pred"] / "lidarseg/val/t1_lidarseg.bin", [4, 11, 4, 11])
    counts = segscore.evaluate(**sides, preset="nuscenes")
    assert (counts.scores().miou, ids(counts)) == (0.5, ["t1"])


def test_scans_beside_point_labels_are_no_samples(sides):
    for side in sides.values():
        save(side / "sequences/08/labels/000000.label", [10, 40])
        save(side / "sequences/08/velodyne/000000.bin", RNG.random((2, 4), np.float32))
    save(sides["truth"] / "sequences/11/velodyne/000001.bin", RNG.random((2, 4), np.float32))
    assert segscore.evaluate(**sides, preset="semantickitti").matrix.trace() == 2


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mhd"])
def test_nnunets_scores_lie_beside_its_labels(sides, extension):
    scores = RNG.random((3, 4, 5, 6), np.float32)  # Classes, z, y and x.
    labels = scores.argmax(0).T.astype(np.uint8)
    save(sides["truth"] / f"case{extension}", labels)
    save(sides["pred"] / f"case{extension}", labels * 0)
    np.savez_compressed(sides["pred"] / "case.npz", probabilities=scores)
    assert segscore.evaluate(**sides, classes=3).matrix[:, 0].sum() == labels.size
    assert segscore.evaluate(**sides, classes=3, pred_suffix=".npz", pred_axis=0).scores().miou == 1


def test_no_sample_of_a_mixed_folder_is_passed_over(sides):
    for name in ("a.nii.gz", "b.nrrd", "c.mhd", "d.npz", "e.pgm", "f.bin"):
        save(sides["truth"] / name, [0, 1])
        save(sides["pred"] / name, [0, 1])
    save(sides["truth"] / "a.nrrd", [7, 7])  # A copy in a later format gives way.
    assert ids(segscore.evaluate(**sides, classes=2)) == list("abcdef")
    (sides["pred"] / "d.npz").unlink()
    with pytest.raises(ValueError, match="no prediction for 1 of 6: 'd'"):
        segscore.evaluate(**sides, classes=2)


def test_slicers_extension_and_suffixes_that_are_guessed(sides):
    volume = RNG.integers(2, size=(4, 5, 6), dtype=np.uint8)
    for name in "ab":
        slicer_segmentation(sides["truth"] / f"{name}.seg.nrrd", [volume], [("liver", 0, 1)])
        save(sides["pred"] / f"{name}_out.mha", volume)
    with pytest.raises(ValueError, match="pred_suffix='_out'"):
        segscore.evaluate(**sides, classes=2)
    assert segscore.evaluate(**sides, classes=2, pred_suffix="_out").scores().miou == 1


def test_one_mosaic_serves_the_tiles_beside_it(sides):
    whole = RNG.integers(3, size=(8, 12), dtype=np.uint8)
    for left in (0, 4, 8):
        place = {**UTM, "transform": (10, 0, 300000 + 10 * left, 0, -10, 5000000)}
        save(sides["truth"] / f"t{left}.tif", whole[:, left : left + 4], **place)
    files = {"truth": sides["truth"], "pred": save(sides["truth"] / "mosaic.tif", whole, **UTM)}
    counts = segscore.evaluate(**files, classes=3, align="truth")
    assert (counts.matrix.trace(), ids(counts)) == (96, ["t0", "t4", "t8"])
    assert ids(segscore.evaluate(**files, classes=3, align="truth", list=["t4"])) == ["t4"]
    with pytest.raises(ValueError, match="listed, but no truth"):
        segscore.evaluate(**files, classes=3, align="truth", list=["t5"])
