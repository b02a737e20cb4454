"""Files of objects that are refused, and the right mIoU after each remedy of the message, in its order."""

from pathlib import Path

import numpy as np

from tests.files.inspecting.test_objects import BACKWARDS, COUNTED, squares
from tests.helpers.object_files import save_coco, save_gtfine, save_results
from tests.remedies.file_cases import CAR, HALF, Case, file, folder, palette
from tests.remedies.following import mean_iou

IDS = {"instances": True}
SCORED = {"scores": "pq"}
CITYSCAPES = {"preset": "cityscapes"}


def panoptic(*images):
    return lambda side: save_coco(Path(f"{side}.json"), images)


def gtfine(side):
    save_gtfine(Path(side), [np.uint16([[7, 26001]])])
    return Path(side)


def named(end, ids):
    return lambda side: file(f"ulm_000000_000019{end}.png", ids, np.uint16)(side).parent


def cells(rows):
    return folder({f"{k}.png": squares(each).astype(np.uint8) for k, each in enumerate(rows)})


CELLS_AS_CLASSES = mean_iou(*(np.ravel([*map(squares, rows)]) for rows in (COUNTED, BACKWARDS)))
CASES = {
    "-1 among ids": Case(file("a.npy", [0, 4, 9, -1], np.int8), [0, 1, 2, 2], IDS, [1]),
    "ids in a palette that has black second": Case(
        palette("a.png", [0, 1, 1, 2], [CAR, 0, 200]), [0, 1, 1, 2], IDS, [1, 0.25]
    ),
    "ids of three classes": Case([0, 1, 2], [0, 1, 2], {**IDS, "classes": 3}, [1, 1]),
    "objects of two classes": Case([0, 0, 1, 1], [0, 0, 0, 1], {**SCORED, "classes": 2}, [HALF, 0.5]),
    "components of ids": Case([0, 1, 2], [0, 5, 7], {**IDS, "components": True}, [1]),
    "one id in many parts": Case([1, 0, 1, 0, 1], [1, 0, 1, 0, 0], IDS, [2 / 3, 2 / 3]),
    "one predicted id in many parts": Case([1, 0, 2, 0, 3], [1, 0, 1, 0, 1], IDS, [1, 1]),
    "classes beside a panoptic JSON": Case(panoptic([11, 21]), panoptic([12, 22]), {"classes": 2}, [1]),
    "Cityscapes' classes without ids": Case(
        lambda side: Path(save_gtfine(Path(side), [np.uint16([[7, 26001]])])[0]),
        lambda side: Path(save_results(Path(side), [np.uint8([[7, 26]])])[0]),
        {**SCORED, "preset": "cityscapes", "pred_ids": "raw"},
        [1, 1],
    ),
    "Cityscapes' classes without ids, for scores that components lack": Case(
        gtfine, named("", [0, 13]), {**CITYSCAPES, "scores": ["rq", "iiou"]}, [1, 1]
    ),
    "only instanceIds": Case(gtfine, named("_gtFine_instanceIds", [7, 26005]), CITYSCAPES | SCORED, [1]),
    "only instanceIds, for IoU": Case(gtfine, named("_pred_instanceIds", [7, 26005]), CITYSCAPES, [1]),
    "only instanceTrainIds": Case(gtfine, named("_instanceTrainIds", [0, 13005]), CITYSCAPES | SCORED, [1]),
    "objects of many classes": Case([0, 1, 2], [0, 2, 2], {**SCORED, "classes": 9}, [0.5, 1]),
    "an image that a JSON lacks": Case(panoptic([11, 21], [11, 21]), panoptic([12, 22]), {}, [1, 0.5]),
    "a JSON and a least IoU": Case(panoptic([11, 21]), panoptic([12, 22]), {"iou": 0.7}, [1, 1]),
    "both ways to match": Case(
        gtfine, named("", [0, 13001]), {**CITYSCAPES, "scores": ["rq", "aji"]}, [1, 1]
    ),
    "ids as classes": Case(cells(COUNTED), cells(BACKWARDS), {"classes": 100}, [26 / 29, CELLS_AS_CLASSES]),
    "ids as two classes": Case([*range(20)], [*range(20)], {"classes": 2}, [1, 1, 1]),
    "ids as a binary mask": Case([0, 1, 2], [0, 1, 1], {"binary": True}, [1, 1]),
    "scans without instances": Case(
        file("a.label", [10 | 1 << 16, 40], np.uint32),
        file("a.label", [10, 40], np.uint32),
        {**SCORED, "preset": "semantickitti"},
        [1],
    ),
    "rq of ids": Case([0, 1, 2], [0, 2, 1], {**IDS, "scores": "rq"}, [1]),
    "rq at a least IoU": Case([0, 1], [0, 1], {"classes": 2, "iou": 0.7, "scores": "rq"}, [1]),
}
