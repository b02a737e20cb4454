"""A capsule gives the same address and layout as the array that it came from."""

import numpy as np
import pytest

from segscore.backends.cuda.dlpack import describe
from segscore.backends.inputs.views import ITEMSIZE, view
from tests.helpers.needs import need
from tests.helpers.strategies import LAYOUTS, arranged


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", sorted(set(ITEMSIZE) - {"bfloat16"}))
def test_numpy(dtype, layout):
    for shape in ((), (2, 3, 4)):
        array = arranged(np.zeros(shape, dtype), layout)
        assert describe(array.__dlpack__()) == view("array", array)[:2]


def test_bfloat16_and_complex():
    jax = need("jax")
    array = jax.device_put(np.zeros((2, 3), jax.numpy.bfloat16), jax.devices("cpu")[0])
    assert describe(array.__dlpack__()) == (array.unsafe_buffer_pointer(), ("bfloat16", (2, 3), (6, 2)))
    with pytest.raises(TypeError, match="complex64"):
        describe(np.zeros(1, np.complex64).__dlpack__())
