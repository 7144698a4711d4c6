"""Calls an entry of an executable: packs NumPy values into its frame, and unpacks its results."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _native
from ._arguments import Array
from ._diagnostics import Diagnostic, ExecutionError, parse_text
from ._signatures import DType, Port, Signature

_GLOBAL_MEMREF = 0xDEADBEEF
"""What MLIR puts in place of the allocation of a `memref.get_global`."""


class _Foreign:
    """Shows NumPy memory that `owner` keeps alive."""

    def __init__(self, owner: object, address: int, size: int, writeable: bool = True) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, not writeable)}


def guarded_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array after whose last element every access faults."""
    size = math.prod(shape) * dtype.itemsize
    buffer = _native.GuardedBuffer(size)
    return np.ndarray(shape, dtype, np.asarray(_Foreign(buffer, buffer.address, size)))


def _get_extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """Where an array's bytes start, from its first element, and how far they reach."""
    if 0 in shape:
        return 0, 0
    spans = [(size - 1) * stride for size, stride in zip(shape, strides)]
    return sum(span for span in spans if span < 0), sum(map(abs, spans)) + itemsize


def _get_bounds(array: Array) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return _native.address(array), array.nbytes
    start, size = _get_extent(array.shape, array.strides, array.itemsize)
    return _native.address(array) + start, size


def _is_blamed(array: Array, address: int) -> bool:
    """Whether a stop at `address` means that code left this array."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Foreign) and isinstance(owner.owner, _native.GuardedBuffer):
        return owner.owner.surrounds(address)
    return address == _get_bounds(array)[0]


def _count_bytes(port: Port) -> int:
    if port.has_descriptor:
        return 8 * (3 + 2 * len(port.shape))
    if port.kind == "pointer" or port.dtype is None:
        return 8
    return port.dtype.itemsize * math.prod(size or 0 for size in port.shape)


def _pack_descriptor(port: Port, array: Array) -> bytes:
    if port.strides is None:
        strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    else:
        strides = [
            given // array.itemsize if fixed is None else fixed for given, fixed in zip(array.strides, port.strides)
        ]
    offset = port.offset or 0
    # The allocation is null, so that a `memref.dealloc` of the argument frees nothing.
    words = (0, _native.address(array) - offset * array.itemsize, offset, *array.shape, *strides)
    return struct.pack(f"={len(words)}q", *words)


def _unpack_descriptor(port: Port, data: bytes, values: Sequence[Any], owners: dict[int, object]) -> Array:
    assert port.dtype is not None
    allocated, aligned, offset, *rest = struct.unpack(f"={len(data) // 8}q", data)
    shape, strides = rest[: len(port.shape)], [stride * port.dtype.itemsize for stride in rest[len(port.shape) :]]
    first = aligned + offset * port.dtype.itemsize
    start, size = _get_extent(shape, strides, port.dtype.itemsize)
    owner: Any = None
    if allocated not in (0, _GLOBAL_MEMREF):
        owner = owners[allocated] = owners.get(allocated) or _native.Allocation(allocated)
    if min(shape, default=0) < 0:
        raise ExecutionError(Diagnostic("error", None, f"{port.label} has the shape {tuple(shape)}"))
    if not size or not aligned:
        return np.zeros(shape, port.dtype)
    if not allocated:
        for array in values:
            if isinstance(array, np.ndarray):
                low, length = _get_bounds(array)
                if low <= first + start and first + start + size <= low + length:
                    owner = array
                    break
        else:
            raise ExecutionError(Diagnostic("error", None, f"{port.label} is a view that leaves its argument"))
    memory = _Foreign(owner, first + start, size, not isinstance(owner, np.ndarray) or owner.flags.writeable)
    view: Array = np.ndarray(shape, port.dtype, np.asarray(memory), -start, strides)
    # A global dies with the executable, and a tensor must not change with its argument.
    return view.copy() if owner is None or (port.kind == "tensor" and not allocated) else view


class Entry:
    """A compiled function. `signature` says which memory it writes."""

    def __init__(self, executable: _native.Executable, index: int, signature: Signature, bounded: bool) -> None:
        input_bytes, result_bytes, accesses = executable.describe(index)
        self.signature = signature.with_accesses(accesses)
        self._executable, self._index, self._bounded = executable, index, bounded
        self._result_sizes = [_count_bytes(port) for port in signature.results]
        pointers = sum(2 if port.has_descriptor else port.kind == "pointer" for port in signature.parameters)
        expected = sum(map(_count_bytes, signature.parameters)) + 16 * pointers * bounded
        self._fits = (input_bytes, result_bytes) == (expected, sum(self._result_sizes))

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        """Run it on values that have the dtypes, shapes and layouts of the parameters."""
        if not self._fits:
            raise TypeError(
                f"passes have changed how '{self.signature.name}' is called; "
                "lower it with the default calling convention, or leave lowering to the engine"
            )
        data = self._executable.call(self._index, self._pack(values))
        if not isinstance(data, bytes):
            raise self._explain(data[0].decode(errors="replace"), data[1], values)
        results: list[Any] = []
        owners: dict[int, object] = {}
        for port, size in zip(self.signature.results, self._result_sizes):
            own, data = data[:size], data[size:]
            if port.has_descriptor:
                results.append(_unpack_descriptor(port, own, values, owners))
            elif port.kind == "vector":
                results.append(np.frombuffer(own, port.dtype).reshape([size or 0 for size in port.shape]).copy())
            else:
                results.append(np.frombuffer(own, np.uintp if port.kind == "pointer" else port.dtype).item())
        return results

    def _pack(self, values: Sequence[Any]) -> bytes:
        parts, bounds = [], []
        for port, value in zip(self.signature.parameters, values):
            if port.has_descriptor:
                parts.append(_pack_descriptor(port, value))
                if self._bounded:
                    bounds += [0, 0, *_get_bounds(value)]
            elif port.kind == "pointer":
                address, size = (0, 0) if value is None else (_native.address(value), value.nbytes)
                parts.append(struct.pack("=q", address))
                bounds += [address, size]
            else:
                parts.append(value.tobytes())
        if self._bounded:
            parts.append(struct.pack(f"={len(bounds)}q", *bounds))
        return b"".join(parts)

    def _explain(self, text: str, address: int, values: Sequence[Any]) -> ExecutionError:
        stop = next(iter(parse_text(text)), Diagnostic("error", None, text))
        arrays = [pair for pair in zip(self.signature.parameters, values) if isinstance(pair[1], np.ndarray)]
        for port, array in arrays:
            if address and _is_blamed(array, address):
                problem = stop.message if "access" not in stop.message else "out-of-bounds access"
                stop = replace(stop, message=f"{problem}: {port.label}, which has {array.size} elements")
                break
        # A derivative repeats the label of its primal.
        shapes = dict.fromkeys(f"{port.label} has shape {array.shape}" for port, array in arrays)
        notes = (*stop.notes, *(Diagnostic("note", None, shape) for shape in shapes))
        return ExecutionError(replace(stop, location=stop.location or self.signature.location, notes=notes))
