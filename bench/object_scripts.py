"""The official scripts of Cityscapes: `python object_scripts.py KIND FOLDER`. Each prints JSON."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np


def pixel_level(root):
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as tool

    np.in1d = np.isin  # NumPy has dropped the name that the script uses.
    tool.args.JSONOutput, tool.args.quiet = False, True
    sides = (sorted(map(str, root.glob(pattern))) for pattern in ("results/*", "gtFine/*_labelIds.png"))
    scores = tool.evaluateImgLists(*sides, tool.args)
    return [
        scores[f"averageScore{kind}{level}"] for level in ("Classes", "Categories") for kind in ("", "Inst")
    ]


def panoptic(root):
    """It uses every core."""
    from cityscapesscripts.evaluation import evalPanopticSemanticLabeling as tool

    paths = (str(root / name) for name in ("truth.json", "truth", "pred.json", "pred", "out.json"))
    found = tool.evaluatePanoptic(*paths)
    return [found[name]["pq"] for name in ("All", "Things", "Stuff")]


if __name__ == "__main__":
    with contextlib.redirect_stdout(None):
        answer = globals()[sys.argv[1]](Path(sys.argv[2]))
    print(json.dumps(answer))
