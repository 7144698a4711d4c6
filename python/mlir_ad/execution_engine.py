"""Runs a module's functions on NumPy arrays, under the names of upstream's `mlir.execution_engine`."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arguments import Array, check_level, convert, copy_for, has_layout
from ._calls import Entry
from ._signatures import Port
from .ir import Module, StrPath, get_snapshot

__all__ = ["ExecutionEngine"]


def encode_libraries(shared_libs: Iterable[StrPath]) -> tuple[bytes, ...]:
    if isinstance(shared_libs, str | bytes | os.PathLike):
        raise TypeError("shared_libs must be a list of paths, not one path")
    return tuple(map(os.fsencode, shared_libs))


def _find_unwritable(given: object, array: Array) -> Exception | None:
    """Why what is written to `array` cannot reach the caller, who passed `given`."""
    if array is not given:
        if isinstance(given, np.ndarray) and not np.may_share_memory(given, array) and array.size:
            return TypeError(f"must have dtype {array.dtype}, not {given.dtype}")
        # Other objects, such as an `array.array`, may lend their memory.
        is_lent = array.base is not None and array.flags.writeable and not isinstance(given, list | tuple | int)
        if not isinstance(given, np.ndarray) and not is_lent:
            return TypeError(f"must be a writeable NumPy array, not a {type(given).__name__}")
    if not array.flags.writeable:
        return ValueError("cannot be read-only")
    if any(size > 1 and not stride for size, stride in zip(array.shape, array.strides)) and array.size:
        return ValueError(f"cannot have the strides {array.strides}, with which its elements overlap")
    return None


def _refuse_output(port: Port, problem: Exception) -> Exception:
    return type(problem)(f"{port.label} is written to, so it {problem}")


def _check_disjoint(port: Port, array: Array, others: Sequence[Any]) -> None:
    if sum(isinstance(other, np.ndarray) and np.shares_memory(array, other) for other in others) > 1:
        raise ValueError(
            f"{port.label} is written to and overlaps another argument, "
            f"so its strides {array.strides} must be those of {port.text}"
        )


def _invoke(entry: Entry, *arguments: object) -> Any:
    entry.signature.check_count(arguments)
    ports = entry.signature.parameters
    values = [convert(port, given) for port, given in zip(ports, arguments)]
    passed = list(values)
    written = [value for port, value in zip(ports, values) if port.is_memory and port.writes != "no"]
    copied_back, unchanged = [], []
    for i, (port, array) in enumerate(zip(ports, values)):
        if port.kind in ("scalar", "vector") or array is None:
            continue
        needs_copy = not has_layout(port, array)
        if port.kind == "tensor":
            # A tensor is a value: it must not change, during the call or by it.
            needs_copy |= port.writes != "no" or any(np.may_share_memory(array, other) for other in written)
        elif port.writes != "no":
            problem = _find_unwritable(arguments[i], array)
            if problem and port.writes == "yes":
                raise _refuse_output(port, problem)
            if problem:
                needs_copy = True
                unchanged.append((i, problem))
            elif needs_copy:
                _check_disjoint(port, array, values)
                copied_back.append(i)
        if needs_copy:
            passed[i] = copy_for(port, array)

    results = entry(passed)
    for i, problem in unchanged:
        if passed[i].tobytes() != values[i].tobytes():
            raise _refuse_output(ports[i], problem)
    for i in copied_back:
        values[i][...] = passed[i]
    return results[0] if len(results) == 1 else tuple(results) or None


class ExecutionEngine:
    """Compiles a module for this machine. Its requests are resolved and it is lowered, if passes have not done so.

    Args:
        module: Later changes of the module do not affect the engine.
        opt_level: LLVM's level of optimisation, from 0 to 3.
        shared_libs: Libraries that define functions without a body. The C and C++ runtimes are always there.
        checks: Whether code tests indices and shapes as it runs. Without that, wrong ones can corrupt memory.
    """

    def __init__(
        self, module: Module, opt_level: int = 2, shared_libs: Iterable[StrPath] = (), *, checks: bool = True
    ) -> None:
        self._snapshot = get_snapshot(module)
        signatures = {
            symbol: function.signature
            for symbol, function in self._snapshot.functions.items()
            if not function.signature.find_obstacle()
        }
        # Ops on memrefs and tensors check themselves. After lowering, only addresses are left to check.
        bounded = [
            symbol
            for symbol, signature in signatures.items()
            if checks
            and (symbol in self._snapshot.lowered or any(port.kind == "pointer" for port in signature.parameters))
        ]
        executable = _native.Executable(
            self._snapshot.program,
            additions="",
            anchor="",
            entries=list(signatures),
            bounded=bounded,
            check_shapes=bool(checks),
            opt_level=check_level(opt_level),
            libraries=list(encode_libraries(shared_libs)),
        )
        self._entries = {
            symbol: Entry(executable, index, signature, symbol in bounded)
            for index, (symbol, signature) in enumerate(signatures.items())
        }

    def lookup(self, name: str) -> Callable[..., Any]:
        """Give the function of this name as a Python callable, which keeps the code alive. See `invoke`."""
        return functools.partial(_invoke, self._entries[self._snapshot.find(name).signature.symbol])

    def invoke(self, name: str, /, *arguments: object) -> Any:
        """Call a function without holding the GIL, and give None, its result, or a tuple of results.

        An array that suits its memref, tensor or pointer is used in place. Another is converted if nothing is
        lost by that, and otherwise refused with a TypeError or ValueError that names the argument.
        Raises `ExecutionError` if the code stops.
        """
        return self.lookup(name)(*arguments)
