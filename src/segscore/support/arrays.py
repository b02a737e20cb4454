"""The type of an array of any library, and what has to be done to one before its library is known."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import array_api_compat
import numpy as np
from numpy.typing import NDArray

# For code that treats each library's arrays in that library's way, which a type checker cannot follow.
AnyArray: TypeAlias = Any

# What users may pass: an array of any library, or nested lists of numbers. It is checked when it is read.
ArrayInput: TypeAlias = object

# The arrays whose array API is `np` itself. Before NumPy 2.1, there are none.
_OWN_API_TYPES = (np.ndarray, np.generic) if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else ()


class Array(Protocol):
    """The type of an array result: a NumPy array, a torch tensor or a CuPy array.

    It lists what all three have. Any other attribute, such as `.cpu()`, is that of the array's own library.

    Examples
    --------
    >>> import segscore
    >>> iou: segscore.Array = segscore.score(truth=[0, 1], pred=[0, 0], classes=2).iou
    >>> iou.shape
    (2,)
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getattr__(self, name: str) -> Any: ...
    def __array__(self) -> NDArray[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __add__(self, other: Any, /) -> Array: ...
    def __radd__(self, other: Any, /) -> Array: ...
    def __sub__(self, other: Any, /) -> Array: ...
    def __rsub__(self, other: Any, /) -> Array: ...
    def __mul__(self, other: Any, /) -> Array: ...
    def __rmul__(self, other: Any, /) -> Array: ...
    def __truediv__(self, other: Any, /) -> Array: ...
    def __rtruediv__(self, other: Any, /) -> Array: ...
    def __pow__(self, other: Any, /) -> Array: ...
    def __neg__(self) -> Array: ...
    def __lt__(self, other: Any, /) -> Array: ...
    def __le__(self, other: Any, /) -> Array: ...
    def __gt__(self, other: Any, /) -> Array: ...
    def __ge__(self, other: Any, /) -> Array: ...


def namespace(array: AnyArray) -> Any:
    """The array API of an array. A recent NumPy is its own, which spares the slow import of a wrapper."""
    return np if isinstance(array, _OWN_API_TYPES) else array_api_compat.array_namespace(array)


def on_host(array: AnyArray) -> Any:
    """A result as a NumPy array. NumPy itself refuses to fetch one from a GPU."""
    if type(array) is np.ndarray:
        return array
    if array_api_compat.is_torch_array(array):
        return array.numpy(force=True)
    return array.get() if array_api_compat.is_cupy_array(array) else np.asarray(array)


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` against a class of a library that may not be imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def copy_of(array: AnyArray) -> AnyArray:
    """A copy in the same library, on the same device."""
    return namespace(array).asarray(array, copy=True)


def plain(value: Any) -> Any:
    """A number, or an array or a list of them, as Python values with None for NaN."""
    array = on_host(value)
    undefined = np.isnan(array)
    return (np.where(undefined, np.array(None), array) if undefined.any() else array).tolist()
