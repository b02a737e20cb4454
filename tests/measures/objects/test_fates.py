"""The picture of what became of each object."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore.report.colors import FATES
from tests.helpers.masks import save
from tests.helpers.object_files import save_coco

# Matched, missed, false, split in two, and two that are merged.
TRUTH = [11, 11, 0, 12, 0, 0, 0, 13, 13, 13, 0, 14, 0, 15]
PRED = [17, 17, 0, 0, 0, 12, 0, 13, 0, 14, 0, 15, 15, 15]
RIGHT = "matched matched - missed - false - split split split - merged false merged"


def pictured(counts, tmp_path):
    counts.report(tmp_path / "page.html")
    data = re.search(
        'alt="objects" src="data:image/png;base64,([^"]*)', (tmp_path / "page.html").read_text("utf-8")
    )[1]
    names = {color: name.replace("no object", "-") for name, color in FATES.items()}
    row = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"))[2, 2::4]
    return " ".join(names[tuple(color)] for color in row.tolist())


@pytest.mark.parametrize("kind", ["ids", "components", "both", "panoptic"])
def test_each_fate_has_its_colour(tmp_path, kind):
    truth, pred = (np.kron(side, np.ones((4, 4), np.uint8)).astype(np.uint8) for side in (TRUTH, PRED))
    if kind == "panoptic":
        sides = [
            save_coco(tmp_path / f"{k}.json", [np.where(ids, ids, 20)]) for k, ids in enumerate((truth, pred))
        ]
        options = {}
    else:
        masks = truth > 0 if kind == "components" else truth, pred if kind == "ids" else pred > 0
        sides = [save(tmp_path / f"{k}.npy", np.asfortranarray(each)) for k, each in enumerate(masks)]
        options = {
            "instances": kind != "components",
            "binary": kind == "components",
            "components": kind != "ids",
        }
    assert pictured(segscore.evaluate(truth=sides[0], pred=sides[1], **options), tmp_path) == RIGHT
