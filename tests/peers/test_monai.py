"""The drop-ins of `segscore.compat.monai` against MONAI itself."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.needs import need

torch, monai, ours = need("torch"), need("monai"), need("segscore.compat.monai")

# MONAI warns of each empty channel, and of its own deprecations.
pytestmark = pytest.mark.filterwarnings("ignore:::(monai|ignite|torch).*", "ignore::FutureWarning")

REDUCTIONS = [each.value for each in monai.utils.MetricReduction]
SURFACES = "HausdorffDistanceMetric", "SurfaceDistanceMetric", "SurfaceDiceMetric"
THRESHOLDS = [0, 1, 1.5, 2.1, 3]


def make(name, *arguments, **options):
    """Ours and MONAI's. Unless the options say otherwise, they suit three channels."""
    if name == "SurfaceDiceMetric" and not arguments:
        options = {"class_thresholds": THRESHOLDS[1 : 3 + options.get("include_background", False)]} | options
    return [getattr(module, name)(*arguments, **options) for module in (ours, monai.metrics)]


def same(mine, theirs):
    """Values, shapes, dtypes and NaN, in any nesting."""
    torch.testing.assert_close(mine, theirs, rtol=2e-5, atol=1e-6, equal_nan=True)


def agree(pair, y_pred, y, **spacing):
    same(*(metric(y_pred=y_pred, y=y, **spacing) for metric in pair))


def agree_in_the_end(pair):
    for reduction in (None, *REDUCTIONS):
        same(*(metric.aggregate(reduction) for metric in pair))
    same(*(metric.get_buffer() for metric in pair))
    assert len(pair[0]) == len(pair[1])


def masks(seed, cases=2, channels=3, space=(9, 11), exclusive=False, dtype=torch.float32):
    """A prediction and a truth of blocks and specks. A channel may be empty on either side, or full."""
    random = np.random.default_rng(seed)
    fields = random.random((2, cases, channels, *(-(-length // 3) for length in space)))
    for axis, length in enumerate(space, start=3):
        fields = fields.repeat(3, axis).take(range(length), axis)
    fields += 0.3 * random.random(fields.shape)
    fields += random.choice([0, -2, 2], (2, cases, channels, *[1] * len(space)), p=[0.7, 0.25, 0.05])
    found = fields == fields.max(axis=2, keepdims=True) if exclusive else fields > 0.7
    return torch.from_numpy(found).to(dtype)


def labels_of(one_hot):
    return one_hot.to(torch.uint8).argmax(1, keepdim=True).to(one_hot.dtype)


SEEDS, FLAGS = st.integers(0, 2**16), st.booleans()
SPACES = st.lists(st.integers(1, 9), min_size=2, max_size=3).map(tuple)
SHARED = {"include_background": FLAGS, "get_not_nans": FLAGS, "reduction": st.sampled_from(REDUCTIONS)}
IGNORED = st.sampled_from([None, None, 0, 1, 2, 255, -1])


@pytest.mark.parametrize("name", ours.__all__)
def test_the_signature_is_monais(name):
    mine, theirs = (inspect.signature(type(each)).parameters.values() for each in make(name))
    assert [(each.name, each.default) for each in mine] == [(each.name, each.default) for each in theirs]


@pytest.mark.parametrize("name", ["DiceMetric", "MeanIoU"])
@settings(max_examples=120)
@given(
    st.fixed_dictionaries({**SHARED, "ignore_empty": FLAGS, "ignore_index": IGNORED}),
    SEEDS,
    st.integers(1, 4),
    st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple),
    FLAGS,
    st.sampled_from([torch.float32, torch.uint8, torch.int64]),
)
def test_overlap_of_masks(name, options, seed, channels, space, exclusive, dtype):
    pair = make(name, **options)
    for cases in (1, 3):
        agree(pair, *masks(seed + cases, cases, channels, space, exclusive, dtype))
    agree_in_the_end(pair)


@settings(max_examples=120)
@given(
    st.fixed_dictionaries({**SHARED, "ignore_empty": FLAGS, "ignore_index": IGNORED}),
    SEEDS,
    st.integers(2, 5),
    SPACES,
    st.sampled_from(["y_pred", "y", "both"]),
    st.sampled_from([torch.float32, torch.int64]),
)
def test_dice_of_label_maps(options, seed, classes, space, maps, dtype):
    y_pred, y = masks(seed, 3, classes, space, exclusive=True, dtype=dtype)
    if maps != "y":
        y_pred = labels_of(y_pred)
    if maps != "y_pred":
        y = labels_of(y)
        if options["ignore_index"] is not None:
            y[..., 0] = options["ignore_index"]
    pair = make("DiceMetric", **options, num_classes=None if maps == "y" and seed % 2 else classes)
    agree(pair, y_pred, y)
    agree_in_the_end(pair)


@pytest.mark.parametrize("name", SURFACES)
@settings(max_examples=100)
@given(
    st.fixed_dictionaries({**SHARED, "ignore_index": IGNORED}),
    SEEDS,
    st.integers(1, 3),
    SPACES,
    FLAGS,
    st.data(),
)
def test_surfaces(name, options, seed, channels, space, exclusive, data):
    scored = channels - (channels > 1 and not options["include_background"])
    own = {
        "HausdorffDistanceMetric": {
            "percentile": st.sampled_from([None, 0, 12.5, 50, 95, 100]),
            "directed": FLAGS,
        },
        "SurfaceDistanceMetric": {"symmetric": FLAGS},
        "SurfaceDiceMetric": {
            "class_thresholds": st.lists(st.sampled_from(THRESHOLDS), min_size=scored, max_size=scored),
            "use_subvoxels": FLAGS,
        },
    }[name]
    options = options | data.draw(st.fixed_dictionaries(own))
    steps = st.lists(st.sampled_from([0.5, 0.7, 1.0, 3.0]), min_size=len(space), max_size=len(space))
    # MONAI cannot take one number for a spacing with use_subvoxels.
    one_number = st.nothing() if options.get("use_subvoxels") else st.sampled_from([2, 0.7])
    spacing = data.draw(st.none() | one_number | steps | st.tuples(steps, steps).map(np.array))
    pair = make(name, **options)
    agree(pair, *masks(seed, 2, channels, space, exclusive), spacing=spacing)
    agree_in_the_end(pair)


@pytest.mark.parametrize("name", ours.__all__)
def test_a_channel_that_either_side_lacks_or_both(name):
    y_pred, y = torch.zeros(2, 4, 3, 6, 7)
    y_pred[0, 1, 1:4, 2:5] = y[1, 1, 2:4, 2:5] = y_pred[2, 1:, 1:3] = y[2, 1:, 2:5] = 1
    pair = make(name)
    agree(pair, y_pred, y)
    agree_in_the_end(pair)
    assert pair[0].get_buffer()[3].isnan().all()


@pytest.mark.parametrize("name", ours.__all__)
def test_a_validation_loop_with_monais_transforms(name):
    """As in MONAI's tutorials: `MetaTensor`s of several sizes, decollated and made discrete."""
    pair, random = make(name, include_background=False), torch.Generator().manual_seed(0)
    post_pred = monai.transforms.AsDiscrete(argmax=True, to_onehot=3)
    post_label = monai.transforms.AsDiscrete(to_onehot=3)
    spacing = {"spacing": (2.0, 1.0, 0.5)} if name in SURFACES else {}
    for _ in range(2):
        every = []
        for space in [(6, 7, 5), (4, 8, 8)]:
            labels = labels_of(masks(len(every), 2, 3, space, exclusive=True)[0])
            label_cases = [monai.data.MetaTensor(each, affine=torch.eye(4) * 3) for each in labels]
            logits = [monai.data.MetaTensor(torch.randn(3, *space, generator=random)) for _ in labels]
            batches = map(monai.data.list_data_collate, (logits, label_cases))
            y_pred, y = (
                [post(case) for case in monai.data.decollate_batch(batch)]
                for post, batch in zip((post_pred, post_label), batches, strict=True)
            )
            agree(pair, y_pred, y, **spacing)
            agree(pair, monai.data.list_data_collate(y_pred), monai.data.list_data_collate(y), **spacing)
            agree(pair, y_pred, torch.stack(y), **spacing)
            every += zip(y_pred, y, strict=True)
        agree(pair, *zip(*every, strict=True), **spacing)
        assert pair[0].aggregate().item() == pytest.approx(pair[1].aggregate().item(), rel=1e-5)
        agree_in_the_end(pair)
        for metric in pair:
            metric.reset()
        assert (len(pair[0]), pair[0].get_buffer()) == (0, None)


@pytest.mark.parametrize("name", ours.__all__)
def test_any_dtype_layout_and_gradient(name):
    pair, (y_pred, y) = make(name), masks(3, space=(3, 9))  # An axis is as long as there are channels.
    expected = pair[1](y_pred, y)
    for change in (
        torch.Tensor.bool,
        torch.Tensor.half,
        torch.Tensor.bfloat16,
        lambda given: given.clone().requires_grad_(),
        lambda given: given.contiguous(memory_format=torch.channels_last),
    ):
        same(pair[0](change(y_pred), y), expected)
        same(pair[0](change(y_pred), change(y)), expected)


@pytest.mark.parametrize("name", ours.__all__)
def test_a_single_channel_with_ignored_pixels(name):
    y_pred, y = masks(4, 3, 1)
    y[..., 3:5] = 255
    pair = make(name, *[[1.0]] * (name == "SurfaceDiceMetric"), ignore_index=255)
    agree(pair, y_pred, y)


def test_dice_of_fewer_classes_than_channels():
    y_pred, y = masks(4, exclusive=True)
    for truth in (y, labels_of(y)):
        agree(make("DiceMetric", num_classes=2), y_pred, truth)


@pytest.mark.parametrize("names", [True, False, ["liver", "tumour"]])
@pytest.mark.parametrize("reduction", ["mean_batch", monai.utils.MetricReduction.MEAN_BATCH, "mean"])
def test_dice_by_name(names, reduction):
    pair = make("DiceMetric", False, reduction, return_with_label=names, get_not_nans=names is True)
    agree(pair, *masks(5))
    same(*(metric.aggregate() for metric in pair))


@pytest.mark.parametrize("name", ours.__all__)
def test_the_buffer_by_hand_and_in_copies(name):
    pair = make(name, include_background=True)
    for metric in pair:
        metric(*masks(6))
        metric.aggregate()
        metric.append([0.5, float("nan"), 1.0])
        metric.extend(torch.ones(2, 3))
        metric.get_buffer().zero_()
    for twin in (pair[0], copy.deepcopy(pair[0]), pickle.loads(pickle.dumps(pair[0]))):
        both = twin, copy.deepcopy(pair[1])
        agree_in_the_end(both)
    agree(both, *masks(7))
    agree_in_the_end(both)


def test_in_monais_handler_for_ignite():
    engines, results = need("ignite.engine"), []
    for metric in make("DiceMetric", include_background=False):
        engine = engines.Engine(lambda _, seed: tuple(map(list, masks(seed))))
        need("monai.handlers").IgniteMetricHandler(metric).attach(engine, "dice")
        state = engine.run(range(3), max_epochs=2)
        results.append((state.metrics, state.metric_details))
    same(*results)


@pytest.mark.parametrize("name", SURFACES)
def test_a_list_may_have_a_spacing_for_each_case(name):
    (mine, theirs), (y_pred, y), spacing = make(name), masks(8), [[1.0, 2.0], [0.5, 3.0]]
    same(mine(list(y_pred), list(y), spacing=spacing), theirs(y_pred, y, spacing=spacing))
    for shared in (spacing[0], spacing[:1], 2):
        agree((mine, theirs), list(y_pred), list(y), spacing=shared)
