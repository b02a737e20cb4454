"""The logits of volumes at half size, against torch's `interpolate` and then `max`."""

import numpy as np
import pytest

import segscore
from bench.rivals import recipe
from bench.workloads import updater

torch = pytest.importorskip("torch")

LAYOUTS = {"first": torch.contiguous_format, "last": torch.channels_last_3d}
# Classes, and the truth's shape.
CASES = [
    pytest.param(14, (2, 96, 96, 96), id="headline"),
    (2, (1, 128, 128, 128)),
    (3, (2, 128, 128, 128)),
    (4, (1, 155, 240, 240)),
    (4, (1, 24, 512, 512)),
    (100, (1, 96, 96, 96)),
    (100, (1, 33, 41, 37)),
    (3, (1, 37, 45, 51)),
    (4, (1, 32, 32, 32)),
    (4, (8, 20, 20, 20)),
]


def run(race, classes, shape, layout, dtype):
    """Noise has the shortest runs of labels, so it is the slowest to count. The rivals do not count."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(shape[0], classes, *((n + 1) // 2 for n in shape[1:]), generator=generator).to(dtype)
    truth = np.random.default_rng(0).integers(classes, size=shape, dtype=np.uint8)
    ours, once = updater(
        classes, truth=truth, logits=logits.contiguous(memory_format=LAYOUTS[layout]), resize="trilinear"
    )

    def rival(memory):
        """torch may have either layout for free, and float32, in which its answer is ours."""
        own = logits.float().contiguous(memory_format=memory)
        return lambda: torch.nn.functional.interpolate(own, shape[1:], mode="trilinear").max(1).indices

    torch.set_num_threads(segscore.get_num_threads())
    race(
        f"{str(dtype).removeprefix('torch.')} logits, {classes} classes {layout}, "
        f"resized 2x to {'x'.join(map(str, shape))}",
        ours,
        {f"interpolate and max, classes {name}": rival(memory) for name, memory in LAYOUTS.items()},
        targets={"fastest": 8},
        expected=once,
        # A few voxels have two best scores within rounding.
        agree=lambda ours, best: (
            np.abs(ours - recipe(truth, best.numpy(), classes)).sum() < 2e-4 * truth.size
        ),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("classes", "shape"), CASES)
def test_half_size(race, classes, shape, layout):
    run(race, classes, shape, layout, torch.float32)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision(race, dtype, layout):
    run(race, 14, (2, 96, 96, 96), layout, getattr(torch, dtype))
