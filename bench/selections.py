"""Sets of races from several suites."""

SELECTIONS = {
    # Under a minute.
    "quick": [
        "test_labels.py::test_grid[scenes-19-narrow-256 MB]",
        "test_labels.py::test_grid[scenes-19-int64-256 MB]",
        "test_labels.py::test_grid[noise-19-narrow-one image]",
        "test_labels.py::test_grid[scenes-19-narrow-64x64]",
        "test_logits.py::test_grid[19-noisy-float32-first]",
        "test_measures.py::test_bands[scenes-2048x1024]",
        "test_objects.py::test_panoptic[2048x1024]",
        "test_soft.py::test_curves[2000000-logits]",
    ],
    # One for each kind of score. The README's chart shows these.
    "headlines": [
        "test_labels.py::test_headline[scenes-19-narrow]",
        "test_labels.py::test_headline[scenes-19-int64]",
        "test_logits.py::test_headline_argmax[float32-first-19]",
        "test_logits.py::test_resize[headline-noisy-first]",
        "test_files.py::test_folders[pillow]",
        "test_measures.py::test_ct[deepmind]",
        "test_measures.py::test_bands[scenes-2048x1024]",
        "test_objects.py::test_panoptic[2048x1024]",
        "test_objects.py::test_cells[5000]",
        "test_soft.py::test_channels[4-blobs-first]",
        "test_soft.py::test_curves[7000000-logits]",
        "test_soft.py::test_calibration[19-1024-first]",
    ],
}
