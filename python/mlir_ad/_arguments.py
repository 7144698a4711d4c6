"""Checks what a caller passes against a parameter, and converts it where no information is lost."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._signatures import DType, Port, get_leaves

Array = NDArray[Any]


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def _check_range(port: Port, dtype: DType, low: int, high: int) -> None:
    if dtype.kind == "b":
        least, most = 0, 1
    else:
        least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if low < least or high > most:
        raise OverflowError(f"{port.label} is of type {dtype}, which cannot hold {low if low < least else high}")


def _to_scalar(port: Port, value: Any) -> Any:
    dtype = port.dtype
    assert dtype is not None
    number: Any
    if dtype.kind == "f" and isinstance(value, float):
        number = dtype.type(value)
    elif isinstance(value, int) and dtype.kind in "iub":
        _check_range(port, dtype, value, value)
        number = dtype.type(value)
    elif isinstance(value, int | complex) and (dtype.kind == "c" or isinstance(value, int)):
        number = dtype.type(value)
    else:
        array = _to_array(port, value)
        if array.ndim:
            raise ValueError(f"{port.label} must be a scalar, not {_describe(array)}")
        number = _cast(port, array, dtype, is_literal=True)[()]
    return number


def _to_array(port: Port, value: object) -> Array:
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise TypeError(f"{port.label} has masked elements, which compiled code would use; fill them first")
    # Members of different types only make sense with the struct's own dtype.
    is_record = port.dtype is not None and port.dtype.names and isinstance(value, list | tuple)
    try:
        array = np.asarray(value, dtype=port.dtype if is_record else None)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{port.label} cannot be read as an array: {error}") from None
    if array.dtype.hasobject or array.dtype.kind in "SU":
        wanted = "a number" if port.kind == "scalar" else "an array of numbers"
        raise TypeError(f"{port.label} must be {wanted}, not {_describe(value)}")
    return array


def _cast(port: Port, array: Array, dtype: DType, is_literal: bool) -> Array:
    """Convert to `dtype`. Python's own numbers have no precision to lose, as in NumPy's arithmetic."""
    given = array.dtype
    if given == dtype:
        return array
    if port.record is not None and given.names:
        if given.itemsize == port.record.itemsize and list(get_leaves(given)) == list(get_leaves(port.record)):
            return np.atleast_1d(array).view(dtype) if array.flags.c_contiguous else array.copy().view(dtype)
        raise TypeError(f"{port.label} must have dtype {port.record}, not {given}")
    if given.kind in "iu" and dtype.kind in "iub":
        if port.signless and given.isnative and given.itemsize == dtype.itemsize and dtype.kind != "b":
            return array.view(dtype)
        if array.size:
            _check_range(port, dtype, int(array.min()), int(array.max()))
        return array.astype(dtype)
    numeric = given.kind in "biufc" and dtype.kind in "biufc"
    if numeric and (np.can_cast(given, dtype, "same_kind" if is_literal else "safe") or is_literal and not array.size):
        return array.astype(dtype)
    hint = f"; convert it with .astype(np.{dtype.type.__name__}) if the loss is meant" if numeric else ""
    raise TypeError(f"{port.label} must have dtype {dtype}, not {given}{hint}")


def _check_shape(port: Port, array: Array) -> None:
    if port.kind == "pointer":
        if port.record is not None and array.nbytes % port.record.itemsize:
            members = len(list(get_leaves(port.record)))
            raise ValueError(f"{port.label} points to structs of {members} numbers, but has {array.size} elements")
    elif array.ndim != len(port.shape):
        raise ValueError(f"{port.label} must have rank {len(port.shape)} for {port.text}, but has shape {array.shape}")
    elif any(wanted not in (None, size) for wanted, size in zip(port.shape, array.shape)):
        raise ValueError(f"{port.label} must have the shape of {port.text}, but has shape {array.shape}")


def convert(port: Port, value: object) -> Any:
    """Give a NumPy scalar or array of the port's dtype and shape, in any layout; or None for a null pointer."""
    if port.kind == "scalar":
        return _to_scalar(port, value)
    if port.kind == "pointer" and value is None:
        return None
    if port.kind == "pointer" and isinstance(value, bytes) and (port.dtype is None or port.dtype.itemsize == 1):
        value = np.frombuffer(value + b"\0", port.dtype or np.int8)
    array = _to_array(port, value)
    if port.dtype is not None:
        array = _cast(port, array, port.dtype, isinstance(value, list | tuple | range | int | float | complex))
    elif array.dtype.kind not in "biufcV" or not array.dtype.isnative:
        raise TypeError(f"{port.label} must be an array of numbers in native byte order, not {_describe(array)}")
    _check_shape(port, array)
    return array


def has_layout(port: Port, array: Array) -> bool:
    """Whether compiled code can use the array's memory as it is."""
    if not array.flags.aligned:
        return False
    if port.strides is None:
        return bool(array.flags.c_contiguous)
    return not array.size or all(
        size == 1 or (stride % array.itemsize == 0 if wanted is None else stride == wanted * array.itemsize)
        for size, stride, wanted in zip(array.shape, array.strides, port.strides)
    )


def allocate(port: Port, shape: tuple[int, ...], dtype: DType) -> Array:
    """Give zeros in a layout that suits the port. The same shape always gets the same layout."""
    if port.strides is None or 0 in shape:
        return np.zeros(shape, dtype)
    steps = [stride or 0 for stride in port.strides]
    reach = 1
    for axis in sorted(range(len(shape)), key=lambda i: (port.strides and port.strides[i] is None, abs(steps[i]), -i)):
        if port.strides[axis] is None:
            steps[axis] = reach
        elif abs(steps[axis]) < reach and shape[axis] > 1:
            raise ValueError(f"{port.label} cannot be copied, because the elements of {port.text} may overlap")
        reach += (shape[axis] - 1) * abs(steps[axis])
    first = sum((1 - size) * step for size, step in zip(shape, steps) if step < 0)
    strides = [step * dtype.itemsize for step in steps]
    return np.ndarray(shape, dtype, np.zeros(reach, dtype), first * dtype.itemsize, strides)


def copy_for(port: Port, array: Array) -> Array:
    if port.strides is None:
        return array.copy()
    copy = allocate(port, array.shape, array.dtype)
    copy[...] = array
    return copy


def check_level(opt_level: int) -> int:
    level = operator.index(opt_level)
    if level not in range(4):
        raise ValueError(f"opt_level must be 0, 1, 2 or 3, not {opt_level}")
    return level
