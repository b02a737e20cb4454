"""The note for two classes that have changed places."""

import numpy as np

import segscore


def test_two_of_eight_classes():
    truth = np.arange(8).repeat(40)
    hints = [
        segscore.score(truth=truth, pred=np.array(ids)[truth], classes=8).to_dict()["hint"]
        for ids in ([0, 1, 2, 5, 4, 3, 6, 7], [0, 1, 2, 5, 4, 5, 6, 7])
    ]
    assert hints[0].startswith("the classes '3' and '5' look swapped")
    assert hints[1] is None
