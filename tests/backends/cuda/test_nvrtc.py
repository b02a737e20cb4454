"""count.cu compiles for real GPUs, in variants that between them take every branch of its templates."""

import re

import numpy as np
import pytest

import segscore
from segscore.backends.cuda.launch import plan_launch
from segscore.backends.cuda.variant import Limits, source
from segscore.backends.form import MATRIX, form_of
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.plan import make_plan
from segscore.backends.inputs.views import ITEMSIZE
from tests.helpers.needs import need

DEVICES = {
    "sm_75": Limits(40, 1024, 64 * 1024, 64 * 1024),
    "sm_80": Limits(108, 2048, 163 * 1024, 164 * 1024),
    "sm_90": Limits(132, 2048, 227 * 1024, 228 * 1024),
}
IMAGES, SMALL = (2, 64, 64), (2, 16, 16)
VOLUMES, HALF = (2, 16, 16, 16), (2, 8, 8, 8)


def dense(dtype, shape):
    return dtype, shape, tuple(ITEMSIZE[dtype] * int(np.prod(shape[k + 1 :])) for k in range(len(shape)))


def first(dtype, classes, shape=IMAGES):
    return dense(dtype, (shape[0], classes, *shape[1:]))


def last(dtype, classes, shape=IMAGES):
    return dense(dtype, (*shape, classes))


def labels(dtype, shape=IMAGES):
    return dense(dtype, shape)


CHANNELS = form_of("channels", 3, ignored=((),) * 3)
# classes or a form of table, truth, prediction, weights, options
VARIANTS = [
    (19, labels("uint8"), labels("int8"), None, {}),
    (150, labels("int64"), labels("bool"), labels("bool"), {"samples": 2}),
    (847, labels("int16"), labels("uint16"), None, {}),
    (4096, labels("uint64"), labels("float64"), labels("float32"), {}),
    (19, labels("float16"), labels("bfloat16"), labels("int32"), {}),
    (19, labels("float32"), labels("uint32"), dense("float64", ()), {}),
    (19, labels("uint8"), labels("int32", SMALL), dense("int64", ()), {"resize": "nearest"}),
    (19, labels("uint8"), first("float32", 19), None, {"logits": True}),
    (150, labels("int64"), first("bfloat16", 150), None, {"logits": True}),
    (19, last("bool", 19), last("float16", 19), None, {"logits": True, "axis": -1, "truth": "one-hot"}),
    (5, first("float32", 5), first("float32", 5), labels("int64"), {"logits": True, "truth": "one-hot"}),
    (3, last("int64", 3), last("float32", 3), None, {"logits": True, "axis": -1, "truth": "one-hot"}),
    (70, last("float32", 70), last("float32", 70), None, {"logits": True, "axis": -1, "truth": "one-hot"}),
    (150, labels("uint8"), last("float32", 150), None, {"logits": True, "axis": -1}),
    (
        3,
        labels("uint8"),
        last("float64", 3, SMALL),
        None,
        {"logits": True, "axis": -1, "resize": "nearest-exact"},
    ),
    (3, labels("uint8"), last("bfloat16", 3), None, {"logits": True, "axis": -1}),
    (2, labels("uint8"), labels("uint16"), None, {"logits": True, "threshold": 0.5}),
    (19, labels("uint8"), first("float16", 19, SMALL), None, {"logits": True, "resize": "bilinear"}),
    (
        3,
        labels("uint8"),
        first("float64", 3, SMALL),
        None,
        {"logits": True, "resize": "bilinear", "align_corners": True},
    ),
    (14, labels("uint8", VOLUMES), first("float16", 14, HALF), None, {"logits": True, "resize": "trilinear"}),
    (14, labels("uint8", VOLUMES), labels("uint8", HALF), None, {"resize": "nearest", "samples": 2}),
    (
        CHANNELS,
        first("bool", 3),
        first("float32", 3),
        labels("float32"),
        {"logits": True, "threshold": 0, "samples": 2},
    ),
    (form_of("curves", 19), labels("int64"), first("float16", 19), None, {"logits": True}),
    (
        form_of("curves", 1, ignored=((),)),
        labels("uint8"),
        labels("float64"),
        labels("bool"),
        {"logits": True},
    ),
    (form_of("calibration", 19, 15), labels("uint8"), first("float32", 19), None, {"logits": True}),
    (
        form_of("calibration", 19, 9999),
        labels("uint8"),
        last("float64", 19),
        None,
        {"logits": True, "axis": -1},
    ),
    (
        form_of("calibration", 19, 15),
        labels("uint8"),
        first("bfloat16", 19),
        None,
        {"logits": True, "probabilities": True},
    ),
]


def launch_of(variant, limits):
    classes, truth, pred, weights, options = variant
    form = MATRIX if isinstance(classes, int) else classes
    classes = classes if form is MATRIX else 2 if form.ignored else 19
    plan = make_plan(
        lookup_of(segscore.Labels(classes), form=form), truth, pred, weights, UpdateOptions(**options)
    )
    return plan_launch(plan, limits, weights is not None and not weights[1])


def compile_for(architecture, text):
    nvrtc = need("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"count.cu", 0, [], [])
    options = [f"-arch={architecture}".encode(), b"--std=c++17", b"-ftz=true"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])  # Python shares all `bytes` of length 1.
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return cubin


@pytest.mark.parametrize("architecture", DEVICES)
@pytest.mark.parametrize("variant", range(len(VARIANTS)))
def test_compiles(architecture, variant):
    limits = DEVICES[architecture]
    launch = launch_of(VARIANTS[variant], limits)
    assert launch.shared_bytes <= limits.shared_per_block
    assert compile_for(architecture, source(launch.macros)).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("variant", "code"), [(1, "u8"), (3, "u16"), (9, "u8"), (13, "u8"), (17, "u8"), (19, "u8")]
)
def test_compiles_to_write_class_maps(variant, code):
    macros = launch_of(VARIANTS[variant], DEVICES["sm_90"]).macros
    assert compile_for("sm_90", source(f"{macros}#define CLASS_MAP {code}\n")).startswith(b"\x7fELF")


def test_the_variants_cover_every_source_weight_format_and_counter():
    macros = "".join(launch_of(variant, DEVICES["sm_90"]).macros for variant in VARIANTS)
    sources = set(
        re.findall(r"struct (\w+) : (?:Elements|Labelled|Inner|Unweighted|Weighted|Binned)\b", source(""))
    ) - {"Binned"}
    assert len(sources) >= 8
    assert [name for name in sources if not re.search(rf"\b{name}\b", macros)] == []
    assert len(set(re.findall(r"Format<\w+, \d>", macros))) == len(ITEMSIZE)
    assert {*re.findall(r"DENSE (\d)\n#define MERGE (\d)", macros)} == {
        ("1", "0"),
        ("1", "1"),
        ("0", "1"),
    }


@pytest.mark.parametrize("pixels", [1, 2**31, 2**40 + 1])
def test_pieces_cover_the_input_and_fit_four_byte_bins(pixels):
    flat = "uint8", (pixels,), (1,)
    launch = launch_of((19, flat, flat, None, {}), Limits(1, 1024, 48 * 1024, 48 * 1024))
    pieces, piece = launch.job["pieces"].item(), launch.job["piece_packs"].item()
    pack = int(re.search(r"PACK (\d+)", launch.macros)[1])
    assert (pieces - 1) * piece * pack < pixels <= pieces * piece * pack
    assert piece * pack < 2**32
