"""What the native module asks of other libraries' arrays and dtypes."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symheap._native import Sym

as_array = np.array
empty = np.empty


def dtype_name(dtype: Any) -> str:
    """Give the name of a dtype of NumPy or PyTorch."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return "None" if dtype is None else str(np.dtype(dtype))
    except TypeError:
        return str(dtype)


def dtype_of(value: Any) -> Any:
    """Give the dtype of a number."""
    return value.dtype if hasattr(value, "dtype") else type(value)


def flatten(numbers: Any) -> tuple[tuple[int, ...], list[Any]]:
    """Give the shape of nested sequences, and their numbers, which keep their own types."""
    array = np.array(_on_host(numbers), dtype=object)
    return array.shape, array.ravel().tolist()


def as_indices(numbers: Any) -> NDArray[np.int64]:
    """Give whole numbers that are not negative as a flat array."""
    array = np.asarray(_on_host(numbers))
    if array.size and array.dtype.kind not in "iu":
        message = f"counts and indices must be integers, but these are of {array.dtype}"
        raise TypeError(message)
    if array.size and array.min() < 0:
        message = f"a count or an index is {array.min()}, but it must not be negative"
        raise OverflowError(message)
    return np.require(array.ravel(), np.int64, ["C", "A"])


def _on_host(array: Any) -> Any:
    if isinstance(array, Sym):
        return array.read()
    is_on_gpu = hasattr(array, "__cuda_array_interface__")
    return array.tolist() if is_on_gpu else array


def resolve_shape(arguments: tuple[Any, ...], size: int | None) -> list[int]:
    """Read a shape as `numpy.reshape` does. A count of -1 takes what is left of `size`."""
    is_sequence = len(arguments) == 1 and isinstance(arguments[0], Iterable)
    shape = [operator.index(count) for count in (arguments[0] if is_sequence else arguments)]
    if size is not None and shape.count(-1) == 1 and (others := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = size // others
    return shape


def contiguous_copy(array: Any) -> Any:
    """Copy an array that has gaps, on its own device."""
    if isinstance(array, Sym):
        return array.read()
    if isinstance(array, memoryview):
        return np.array(array, order="C")
    return array.contiguous() if hasattr(array, "contiguous") else array.copy(order="C")


def copy_into(array: Any, copy: Any) -> None:
    """Undo `contiguous_copy`."""
    (np.asarray(array) if isinstance(array, memoryview) else array)[...] = copy


def view_of_buffer(array: Sym, dtype: Any, copy: bool | None) -> NDArray[Any]:  # noqa: FBT001
    """Be `Sym.__array__`."""
    view = np.asarray(memoryview(array), dtype)  # type: ignore[arg-type]
    return view.copy() if copy else view
