"""Files that hold objects, laid out as their datasets do."""

import json

import numpy as np

from tests.helpers.masks import save
from tests.helpers.objects import VOID, instances

# Raw ids of Cityscapes: stuff, things, and last the things that are void.
STUFF, THINGS = [7, 8, 11, 23], [24, 25, 26, 27, 33, 29, 30]


def streets(samples=12, shape=(64, 96), seed=0):
    """Both sides' instanceIds, with void and crowds."""
    rng, raw = np.random.default_rng(seed), np.zeros(VOID + 1, int)
    raw[:11] = STUFF + THINGS
    truth, pred, true_ids, pred_ids = np.stack([instances(rng, shape, 11, 30) for _ in range(samples)], 1)
    truth, pred = raw[truth], raw[pred]
    crowds = true_ids % 7 == 0
    return (
        np.where(np.isin(truth, THINGS) & ~crowds, truth * 1000 + true_ids, truth).astype(np.uint16),
        np.where(np.isin(pred, THINGS), pred * 1000 + pred_ids, pred).astype(np.uint16),
    )


def label_ids(ids):
    return np.where(ids < 1000, ids, ids // 1000).astype(np.uint8)


def save_gtfine(root, ids):
    """The paths of the labelIds, each with its instanceIds beside it."""
    paths = []
    for k, each in enumerate(ids):
        name = root / f"val/ulm/ulm_{k:06}_000019_gtFine"
        save(name.with_name(f"{name.name}_instanceIds.png"), each)
        paths.append(str(save(name.with_name(f"{name.name}_labelIds.png"), label_ids(each))))
    return paths


def save_results(root, masks):
    return [str(save(root / f"ulm_{k:06}_000019_leftImg8bit.png", each)) for k, each in enumerate(masks)]


def as_colors(ids):
    return np.stack([np.asarray(ids, int) >> shift & 255 for shift in (0, 8, 16)], -1).astype(np.uint8)


def save_coco(path, images, crowds=(), edit=None):
    """Segments whose category is their id // 10, where 1 is a thing and 2 is stuff."""
    annotations = []
    for number, ids in enumerate(images, 1):
        save(path.with_suffix("") / f"{number:012}.png", as_colors(np.atleast_2d(ids)))
        segments = [
            {"id": each, "category_id": each // 10, "iscrowd": int(each in crowds)}
            for each in np.unique(ids).tolist()
            if each
        ]
        annotations.append({"image_id": number, "file_name": f"{number:012}.png", "segments_info": segments})
    categories = [{"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}]
    data = {"annotations": annotations, "categories": categories}
    if edit:
        edit(data)
    path.write_text(json.dumps(data))
    return path
