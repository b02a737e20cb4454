"""The rules of counting in plain NumPy, with no thought for speed."""

import numpy as np

from tests.helpers.contents import snapshot

DROPPED, STRAY = -1, -2


def _codes(values, mapping, classes, ignore, is_truth):
    mapping = {k: k for k in range(classes)} if mapping is None else mapping

    def code(value):
        if value in ignore and (is_truth or value not in mapping):
            return DROPPED
        found = mapping.get(value, STRAY)
        return DROPPED if found is None else found

    values = np.asarray(values)
    if values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    distinct, inverse = np.unique(values, return_inverse=True)
    return np.array([code(value) for value in distinct.tolist()], np.int64)[inverse].reshape(values.shape)


def expected(labels, truth, pred, weights=None, pred_is_index=False):
    """The matrix with the missed pixels as one more column, or None if a scored pixel holds a stray."""
    classes = len(labels)
    t = _codes(truth, labels.truth_map, classes, labels.ignore, True)
    p = np.asarray(pred) if pred_is_index else _codes(pred, labels.pred_map, classes, labels.ignore, False)
    w = np.broadcast_to(1 if weights is None else weights, t.shape)
    scored = (t != DROPPED) & (w != 0)
    if (t[scored] == STRAY).any() or (p[scored] == STRAY).any():
        return None
    table = np.zeros((classes, classes + 1), np.int64 if w.dtype.kind in "biu" else np.float64)
    if table.dtype == np.int64:
        np.add.at(table, (t[scored], p[scored]), w[scored].astype(np.int64))
        return table
    # `reduceat` adds in pairs, which is close enough even on Windows, where a long double is a double.
    cells = np.arange(table.size).reshape(table.shape)[t[scored], p[scored]]
    order = np.argsort(cells, kind="stable")
    filled, starts = np.unique(cells[order], return_index=True)
    table.flat[filled] = np.add.reduceat(w[scored][order].astype(np.longdouble), starts)
    return table


def expected_maps(labels, truth, pred, weights=None, pred_is_index=False):
    """Both sides as class indices, with C for no class and C + 1 for a stray."""
    classes = len(labels)
    t = _codes(truth, labels.truth_map, classes, labels.ignore, True)
    p = np.asarray(pred) if pred_is_index else _codes(pred, labels.pred_map, classes, labels.ignore, False)
    t = np.where(np.asarray(1 if weights is None else weights) == 0, DROPPED, t)
    return [np.select([each == DROPPED, each == STRAY], [classes, classes + 1], each) for each in (t, p)]


def sample_row(labels, table):
    """One sample's counts in the layout of `SampleLog`."""
    matrix = table[:, :-1]
    groups = [matrix[np.ix_(members, members)].sum() for members in labels.groups.values()]
    return np.concatenate([matrix.diagonal(), table.sum(1), matrix.sum(0), np.array(groups, table.dtype)])


def table_of(counts):
    saved = snapshot(counts)
    return np.column_stack([saved.matrix, saved.missed])


def assert_same(found, wanted):
    """Whole counts are equal, and fractional ones agree to 1e-12."""
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=0)
    else:
        assert found.dtype.kind == "i"
        np.testing.assert_array_equal(found, wanted)
