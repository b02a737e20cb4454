"""What the GPU benchmarks share."""

from functools import cache

import pytest

from bench.workloads import IMAGE, masks
from segscore.support.rounding import ceil_div

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

wait = torch.cuda.synchronize


@cache
def _batch(kind, classes):
    return [torch.from_numpy(each).cuda() for each in masks(kind, classes, 8)]


def device_masks(kind, classes, images):
    return [each.repeat(ceil_div(images, 8), 1, 1)[:images] for each in _batch(kind, classes)]


def device_logits(kind, classes, images, dtype, shape=IMAGE):
    scores = torch.rand(
        images, classes, *shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0)
    )
    if kind == "smooth":
        step = IMAGE[1] // shape[1]
        pred = device_masks("scenes", classes, images)[1][:, ::step, ::step][:, : shape[0]]
        scores.scatter_(1, pred[:, None].long(), 4)
    return scores.to(dtype)


def ceiling(*tensors):
    """A copy that reads and writes, in all, as many bytes as the tensors hold."""
    source = torch.empty(
        sum(each.nbytes for each in tensors) // 2, dtype=torch.uint8, device="cuda"
    ).random_()
    target = torch.empty_like(source)
    return lambda: target.copy_(source)
