"""Compiles and runs single sweeps of a function: primal, forward, reverse, and forward over reverse.

A sweep never changes the caller's arrays: whatever it may write is a copy.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import Array, allocate, convert, copy_for, has_layout
from ._calls import Entry, guarded_empty
from ._requests import Request, store_results
from ._signatures import Port, Signature
from .ir import Function

Positions = int | str | Sequence[int | str]


@dataclass(frozen=True)
class Options:
    checks: bool
    libraries: tuple[bytes, ...]


class _Zeros(NamedTuple):
    """A derivative that is zero, with the shape of this primal."""

    primal: Any


class _Fresh(NamedTuple):
    """An array that must be copied, whatever is done with it."""

    array: Array


class _Compiled:
    """A function that runs on copies of the arrays that it may write."""

    def __init__(self, function: Function, options: Options, signature: Signature, additions: str = "") -> None:
        executable = _native.Executable(
            function.program,
            additions,
            anchor=function.signature.symbol,
            entries=[signature.symbol],
            bounded=[],
            check_shapes=options.checks,
            opt_level=3,
            libraries=list(options.libraries),
        )
        self._entry = Entry(executable, 0, signature, bounded=False)
        self._guards = options.checks

    def _stage(self, port: Port, value: Any) -> Any:
        zero = isinstance(value, _Zeros)
        array = value[0] if zero or isinstance(value, _Fresh) else value
        if array is None:
            return None
        if port.kind in ("scalar", "vector"):
            return np.zeros_like(array) if zero else array
        if port.kind == "pointer" and self._guards:
            # Nothing says how far C code will go from a pointer.
            guarded = guarded_empty(array.shape, array.dtype)
            guarded[...] = 0 if zero else array
            return guarded
        if zero:
            return allocate(port, array.shape, array.dtype)
        # A primal and its shadow must have the same strides.
        in_place = array is value and port.writes == "no" and port.strides is None and has_layout(port, array)
        return array if in_place else copy_for(port, array)

    def __call__(self, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Give the results, and the arguments as the call left them."""
        staged = [self._stage(port, value) for port, value in zip(self._entry.signature.parameters, values)]
        return self._entry(staged), staged


def _detach(array: Array) -> Array:
    """An ordinary array, in place of a guarded or strided one."""
    return array if array.flags.owndata else array.copy()


def get_signature(function: Function) -> Signature:
    """The signature, with what the function writes."""
    signature = function.signature
    if not any(port.is_memory for port in signature.parameters):
        return signature
    return function.remember("accesses", lambda: signature.with_accesses(function.program.accesses(signature.symbol)))


def find_positions(signature: Signature, given: Positions, keyword: str) -> tuple[int, ...]:
    """Resolve numbers and names of parameters."""
    names = [port.name for port in signature.parameters]
    positions = []
    for each in given if isinstance(given, tuple | list | range) else [given]:
        if isinstance(each, str):
            if not each or each not in names:
                raise ValueError(f"{keyword} has '{each}', but '{signature.name}' has no parameter of that name")
            positions.append(names.index(each))
        elif not hasattr(each, "__index__"):
            raise TypeError(f"{keyword} takes positions or names of parameters, not a {type(each).__name__}")
        elif -len(names) <= operator.index(each) < len(names):
            positions.append(operator.index(each) % len(names))
        else:
            raise ValueError(f"{keyword} has {each}, but '{signature.name}' takes {len(names)} arguments")
    if len(set(positions)) < len(positions):
        raise ValueError(f"{keyword} names an argument twice")
    for port in (signature.parameters[i] for i in positions):
        if not port.is_float and port.dtype is not None:
            raise TypeError(f"{keyword} names {port.label}, but {port.dtype} has no derivative")
    return tuple(positions)


def guess_outputs(signature: Signature, inputs: Sequence[int]) -> tuple[int, ...]:
    """A function that returns no floats answers in the arrays that it writes; in its inputs only if in no other."""
    if any(port.is_float and port.kind != "pointer" for port in signature.results):
        return ()
    arrays = [(i, port) for i, port in enumerate(signature.parameters) if port.is_memory and port.is_float]
    for in_place in (False, True):
        for writes in ("yes", "maybe"):
            if found := tuple(i for i, port in arrays if port.writes == writes and (i in inputs) == in_place):
                return found
    raise TypeError(f"'{signature.name}' neither returns nor writes floats, so it has no derivative")


class Sweeps:
    """The derivatives of a function's values by the arguments at `inputs`.

    The values are its results, then the final contents of the arguments at `outputs`. Those at `active` are
    differentiated. Derivatives are listed in the order of `inputs` or of `active`.
    """

    def __init__(
        self, function: Function, options: Options, inputs: Sequence[int], outputs: Sequence[int], first_only: bool
    ) -> None:
        self._function, self._options = function, options
        self.signature = signature = get_signature(function)
        self.inputs, self.outputs = inputs, outputs
        for port in (signature.parameters[i] for i in outputs):
            if not port.is_memory:
                raise TypeError(f"outputs names {port.label}, which is passed by value")
        self.ports = [*signature.results, *(signature.parameters[i] for i in outputs)]
        count = len(signature.results)
        floats = [i for i, port in enumerate(self.ports) if i >= count or port.is_float and port.kind != "pointer"]
        self.active = floats[:1] if first_only else floats
        if not self.active:
            raise TypeError(f"'{signature.name}' returns no floats, and outputs names no argument")
        self._results = frozenset(i for i in self.active if i < count)
        # A workspace needs a shadow too, or derivatives that pass through it would be lost.
        self._parameters = frozenset([*inputs, *outputs]) | {
            i for i, port in enumerate(signature.parameters) if port.writes != "no" and port.may_hold_floats
        }
        self._stored = [i for i in sorted(self._results) if signature.results[i].is_memory]

    def convert(self, arguments: Sequence[object]) -> list[Any]:
        self.signature.check_count(arguments)
        values = [convert(port, argument) for port, argument in zip(self.signature.parameters, arguments)]
        for i in (*self.inputs, *self.outputs):
            if values[i] is None or values[i].dtype.kind not in "fc":
                given = "None" if values[i] is None else values[i].dtype
                raise TypeError(f"{self.signature.parameters[i].label} must hold floats, not {given}")
        return values

    def _write(self, *requests: Request) -> str:
        is_llvm = self._function.program.is_llvm
        return "".join(request.write_llvm() if is_llvm else request.write_mlir() for request in requests)

    def _compile(self, *requests: Request, prelude: str = "") -> _Compiled:
        return _Compiled(self._function, self._options, requests[-1].signature, prelude + self._write(*requests))

    def explain(self, forward: bool) -> tuple[bytes, bytes]:
        """Give the compiler's report on a sweep, as text and as HTML."""
        request, prelude = (self._forward_request, "") if forward else self._reverse_request
        # Results that travel through memory follow the parameters.
        names = [port.label.rpartition(" of ")[0] for port in self.signature.parameters]
        names += [""] * len(self.signature.results)
        functions = (self.signature.name, request.callee.symbol)
        return self._function.program.explain(
            prelude + self._write(request),
            self.signature.symbol,
            request.signature.symbol,
            dict.fromkeys(functions, names),
        )

    @cached_property
    def _primal(self) -> _Compiled:
        return _Compiled(self._function, self._options, self.signature)

    @cached_property
    def _forward_request(self) -> Request:
        return Request(self.signature, True, self._parameters, self._results)

    @cached_property
    def _forward(self) -> tuple[Request, _Compiled]:
        return self._forward_request, self._compile(self._forward_request)

    @cached_property
    def _reverse_request(self) -> tuple[Request, str]:
        callee, prelude = store_results(self.signature, self._stored) if self._stored else (self.signature, "")
        targets = range(len(self.signature.parameters), len(callee.parameters))
        return Request(callee, False, self._parameters.union(targets), self._results.difference(self._stored)), prelude

    @cached_property
    def _reverse(self) -> _Compiled:
        request, prelude = self._reverse_request
        return self._compile(request, prelude=prelude)

    @cached_property
    def _second(self) -> tuple[Request, _Compiled]:
        inner, prelude = self._reverse_request
        parameters = {inner.positions[i] for i in inner.parameters} | {inner.positions[i] + 1 for i in inner.companions}
        adjoints = range(len(inner.callee.results), len(inner.signature.results))
        outer = Request(inner.signature, True, frozenset(parameters), frozenset(adjoints))
        return outer, self._compile(inner, outer, prelude=prelude)

    def compile(self, sweep: str) -> None:
        """Compile "forward", "reverse" or "second" now, which raises what the compiler refuses."""
        getattr(self, f"_{sweep}")

    def _protect(self, values: Sequence[Any]) -> list[Any]:
        return [_Fresh(value) if i in self.outputs else value for i, value in enumerate(values)]

    def _pair(self, request: Request, values: Sequence[Any], given: Mapping[int, Any]) -> dict[int, Any]:
        """The tangent or shadow of each argument. It is a copy, since one equal to its primal means "constant"."""
        return {
            i: _Fresh(given[i]) if i in given else values[i] if isinstance(values[i], _Zeros) else _Zeros(bare)
            for i in request.companions
            for bare in [values[i].array if isinstance(values[i], _Fresh) else values[i]]
        }

    def primal(self, values: Sequence[Any]) -> list[Any]:
        results, left = self._primal(self._protect(values))
        return results + [_detach(left[i]) for i in self.outputs]

    def forward(self, values: Sequence[Any], tangents: Mapping[int, Any]) -> tuple[list[Any], list[Any]]:
        """Give the values and the tangents of the active ones. An input that `tangents` lacks has tangent zero."""
        request, compiled = self._forward
        results, left = compiled(request.arrange(self._protect(values), self._pair(request, values, tangents), {}))
        primals, found = request.separate(results)
        for i in self._stored:
            if _native.address(found[i]) == _native.address(primals[i]):
                found[i] = np.zeros_like(primals[i])
        for i in self.outputs:
            found[len(primals)] = _detach(left[request.positions[i] + 1])
            primals.append(_detach(left[request.positions[i]]))
        return primals, [found[i] for i in self.active]

    def _arrange_reverse(self, values: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        request, _ = self._reverse_request
        count = len(self.signature.results)
        by_value = dict(zip(self.active, seeds))
        shadows = {self.outputs[i - count]: seed for i, seed in by_value.items() if i >= count}
        shadows |= {position: by_value[i] for position, i in enumerate(self._stored, len(values))}
        values = [*self._protect(values), *(_Zeros(by_value[i]) for i in self._stored)]
        return request.arrange(values, self._pair(request, values, shadows), by_value)

    def reverse(self, values: Sequence[Any], seeds: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Give the values and the gradients by the inputs. Each seed has the dtype and shape of its value."""
        request, _ = self._reverse_request
        results, left = self._reverse(self._arrange_reverse(values, seeds))
        primals, found = request.separate(results)
        primals += [_detach(left[request.positions[i]]) for i in self.outputs]
        return primals, [found[i] if i in found else _detach(left[request.positions[i] + 1]) for i in self.inputs]

    def second(
        self, values: Sequence[Any], seeds: Sequence[Any], tangents: Mapping[int, Any]
    ) -> tuple[list[Any], list[Any]]:
        """Give the results, and the tangents of the gradients that `reverse` gives."""
        inner, _ = self._reverse_request
        outer, compiled = self._second
        arranged = self._arrange_reverse(values, seeds)
        directions = {inner.positions[i]: tangent for i, tangent in tangents.items()}
        results, left = compiled(outer.arrange(arranged, self._pair(outer, arranged, directions), {}))
        primals, moved = outer.separate(results)
        found = dict(zip(inner.adjoints, moved.values()))
        return primals[: len(self.signature.results)], [
            found[i] if i in found else left[outer.positions[inner.positions[i] + 1] + 1] for i in self.inputs
        ]


def convert_like(port: Port, role: str, given: object, primal: Any) -> Any:
    """Check and convert the tangent or cotangent of a primal."""
    primal = np.asarray(primal, port.dtype)
    label = f"the {role} of {port.label}"
    if given is None:
        return np.zeros_like(primal)
    value = convert(replace(port, label=label, dtype=primal.dtype), given)
    if value.shape != primal.shape:
        raise ValueError(f"{label} must have shape {primal.shape}, not {value.shape}")
    return value
