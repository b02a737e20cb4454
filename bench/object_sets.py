"""Masks of objects for the benchmarks."""

import json
import shutil

import numpy as np
from PIL import Image
from scipy import ndimage

from bench.file_sets import CITYSCAPES, RAW_IDS, SIDES
from segscore.files.synthetic import scene

THINGS = range(11, 19)


def cells(shape=(2048, 2048), count=5000, seed=0):
    """True and predicted ids of round cells.

    The predicted ones are a little off, and a twentieth are elsewhere.
    """
    rng = np.random.default_rng(seed)
    centres, radius = (
        rng.integers(shape, size=(count, len(shape))),
        (np.prod(shape) / count / 8) ** (1 / len(shape)),
    )
    moved = np.clip(centres + rng.integers(-2, 3, centres.shape), 0, np.subtract(shape, 1))
    moved[::20] = rng.integers(shape, size=moved[::20].shape)
    sides = []
    for own in (centres, moved):
        seeds = np.zeros(shape, np.int32)
        seeds[tuple(own.T)] = rng.permutation(count) + 1
        distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        sides.append(np.where(distances < radius, seeds[tuple(nearest)], 0))
    return sides


def street(seed=0, shape=(1024, 2048)):
    """Both sides' classes, and then their segments, with 0 for void."""
    classes, segments = scene(shape, 19, seed=seed), []
    for side in classes:
        ids = np.where(side < 19, side + 1, 0).astype(np.int32)
        for thing in THINGS:
            parts = ndimage.label(side == thing)[0]
            ids = np.where(parts > 0, (thing + 1) * 1000 + parts, ids)
        segments.append(ids)
    return *classes, *segments


def lesions(shape=(240, 240, 155), count=12):
    """Balls of many sizes in a volume of BraTS's size, and a prediction that is a little off."""
    rng, grid = np.random.default_rng(0), np.ogrid[tuple(map(slice, shape))]
    sides = np.zeros((2, *shape), bool)
    for k in range(count):
        centre, radius = rng.integers(20, np.subtract(shape, 20)), 30 / (1 + k / 2)
        for side, shift in zip(sides, (0, 2 if k % 5 < 4 else 19), strict=True):
            side |= sum((axis - at - shift) ** 2 for axis, at in zip(grid, centre, strict=True)) < radius**2
    return sides


def _street_files(folder, seed):
    """One scene in Cityscapes' own files, and in COCO's panoptic format."""
    raw = np.append(0, RAW_IDS[:19])
    truth, pred, *segments = street(seed)
    true_ids, pred_ids = (
        np.where(ids < 1000, raw[ids % 1000 * (ids < 1000)], raw[ids // 1000] * 1000 + ids % 1000)
        for ids in segments
    )
    for name, mask in (
        ("labelIds", RAW_IDS[truth]),
        ("instanceIds", true_ids.astype(np.uint16)),
        ("pred", RAW_IDS[pred]),
    ):
        Image.fromarray(mask).save(folder / f"{seed}_{name}.png")
    listed = []
    for side, ids in zip(SIDES, (true_ids, pred_ids), strict=True):
        colors = np.stack([ids & 255, ids >> 8, 0 * ids], -1).astype(np.uint8)
        Image.fromarray(colors).save(folder / f"{seed}_{side}_panoptic.png")
        found = zip(*(each.tolist() for each in np.unique(ids[ids > 0], return_counts=True)), strict=True)
        listed.append(
            [{"id": k, "category_id": k // 1000 or k, "area": area, "iscrowd": 0} for k, area in found]
        )
    return listed


def street_files(root, pairs=500, distinct=10):
    """A folder with gtFine and results, and with truth.json and pred.json. It is kept."""
    root = root / "streets"
    if (root / "pred.json").exists():
        return root
    for name in ("scenes", "gtFine", "results", *SIDES):
        (root / name).mkdir(parents=True, exist_ok=True)
    segments = [_street_files(root / "scenes", seed) for seed in range(distinct)]
    for k in range(pairs):
        name = f"ulm_{k:06}_000019"
        targets = {each: f"gtFine/{name}_gtFine_{each}" for each in ("labelIds", "instanceIds")}
        targets |= {"pred": f"results/{name}"} | {f"{side}_panoptic": f"{side}/{k}" for side in SIDES}
        for source, target in targets.items():
            shutil.copyfile(root / f"scenes/{k % distinct}_{source}.png", root / f"{target}.png")
    categories = [
        {"id": int(RAW_IDS[k]), "name": name, "isthing": int(k in THINGS)}
        for k, name in enumerate(CITYSCAPES.names)
    ]
    for which, side in enumerate(SIDES):
        annotations = [
            {"image_id": k, "file_name": f"{k}.png", "segments_info": segments[k % distinct][which]}
            for k in range(pairs)
        ]
        (root / f"{side}.json").write_text(json.dumps({"annotations": annotations, "categories": categories}))
    return root
