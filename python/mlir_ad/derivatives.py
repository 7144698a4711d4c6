"""Derivatives of a module's functions, with the conventions of JAX.

Each function here takes a module and the name of a function, and gives a callable that takes that function's
arguments. The callable changes no argument, releases the GIL while compiled code runs, and may be shared by
threads. These keywords are common to all:

argnums
    The arguments to differentiate by: a position or a C parameter's name, or a tuple of those, which gives
    a tuple of derivatives.
outputs
    The arrays whose final contents count as further results. By default there are none if the function returns
    floats, and otherwise they are the arrays that it writes.
checks, shared_libs
    As for `ExecutionEngine`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ._arguments import Array
from ._diagnostics import Diagnostic, ExecutionError, MLIRError
from ._sweeps import Options, Positions, Sweeps, convert_like, find_positions, get_signature, guess_outputs
from .execution_engine import encode_libraries
from .ir import Module, StrPath, get_snapshot

__all__ = ["Explanation", "explain", "grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]


class _Target:
    """A function of a module, with the keywords that do not say what to differentiate by."""

    def __init__(
        self, module: Module, name: str, outputs: Positions | None, checks: bool, shared_libs: Iterable[StrPath]
    ) -> None:
        self._function = get_snapshot(module).find(name)
        self._options = Options(bool(checks), encode_libraries(shared_libs))
        self.signature = get_signature(self._function)
        self._outputs = None if outputs is None else find_positions(self.signature, outputs, "outputs")

    def _find_all_inputs(self) -> tuple[int, ...]:
        """The arguments that hold floats. Outputs are left out, unless the function works in place."""
        floats = tuple(i for i, port in enumerate(self.signature.parameters) if port.is_float)
        outputs = guess_outputs(self.signature, ()) if self._outputs is None else self._outputs
        return tuple(i for i in floats if i not in outputs) or floats

    def by(self, argnums: Positions | None, first_only: bool = False) -> Sweeps:
        inputs = self._find_all_inputs() if argnums is None else find_positions(self.signature, argnums, "argnums")
        outputs = guess_outputs(self.signature, inputs) if self._outputs is None else self._outputs
        key = (self._options, inputs, outputs, first_only)
        return self._function.remember(key, lambda: Sweeps(self._function, *key))


def _one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def _like_argnums(argnums: Positions | None, values: Sequence[Any]) -> Any:
    return tuple(values) if argnums is None or isinstance(argnums, tuple | list | range) else values[0]


def _get_scalar_seeder(sweeps: Sweeps, what: str) -> Callable[[Sequence[Any]], list[Any]]:
    """Check that there is one real number to differentiate, and give the function that makes its seed."""
    port = sweeps.ports[sweeps.active[0]]
    if len(sweeps.active) > 1:
        raise TypeError(
            f"{what} needs one float, but '{sweeps.signature.name}' gives {len(sweeps.active)} results with floats; "
            "use jacobian or vjp" + (", or has_aux=True for the first alone" if what == "grad" else "")
        )
    output = sweeps.active[0] - len(sweeps.signature.results)
    if (output < 0 and any(size != 1 for size in port.shape)) or (port.dtype is not None and port.dtype.kind == "c"):
        raise TypeError(f"{what} needs a real scalar, but {port.label} is a {port.text}; use jacobian or vjp")
    if output < 0:
        seeds = [np.ones([1] * len(port.shape), port.dtype)]
        return lambda values: seeds

    def seed_output(values: Sequence[Any]) -> list[Any]:
        array = values[sweeps.outputs[output]]
        if array.size != 1:
            raise TypeError(f"{what} needs a scalar, but {port.label} has shape {array.shape}; use jacobian or vjp")
        return [np.ones_like(array)]

    return seed_output


def _check_real(sweeps: Sweeps, what: str) -> None:
    for port in [*(sweeps.signature.parameters[i] for i in sweeps.inputs), *(sweeps.ports[i] for i in sweeps.active)]:
        if port.dtype is not None and port.dtype.kind == "c":
            raise TypeError(f"{what} takes real numbers only, but {port.label} is complex; use jvp or vjp")


def _check_repeats(sweeps: Sweeps, first: Sequence[Any], again: Sequence[Any]) -> None:
    """Sweeps can only be combined if each ran the same computation, up to reassociation."""
    for port, old, new in zip(sweeps.ports, map(np.asarray, first), map(np.asarray, again)):
        if port.kind == "pointer" and not old.dtype.kind == "f" or old.tobytes() == new.tobytes():
            continue
        tolerance = math.sqrt(np.finfo(old.dtype).eps) if old.dtype.kind in "fc" else 0
        if old.shape != new.shape or not np.allclose(old, new, tolerance, tolerance**2, equal_nan=True):
            message = (
                f"{port.label} changed when the function ran again on the same arguments; "
                "pass its state or its random numbers as arguments"
            )
            raise ExecutionError(Diagnostic("error", sweeps.signature.location, message))


def _get_units(like: Any) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each index of an array, with the array that is one there. The same array is used for all."""
    unit = np.zeros(like.shape, like.dtype)
    for index in np.ndindex(*unit.shape):
        unit[index] = 1
        yield index, unit
        unit[index] = 0


def _finish(blocks: Sequence[Array], argnums: Positions) -> Any:
    return _like_argnums(argnums, [block if block.ndim else block.item() for block in blocks])


def value_and_grad(
    module: Module,
    name: str,
    argnums: Positions = 0,
    *,
    has_aux: bool = False,
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the callable gives `(value, gradient)`, as `scipy.optimize.minimize(jac=True)` wants.

    If the function has several results, the value is a tuple of them all.
    """
    sweeps = _Target(module, name, outputs, checks, shared_libs).by(argnums, first_only=bool(has_aux))
    seed = _get_scalar_seeder(sweeps, "grad")
    if has_aux and len(sweeps.ports) < 2:
        raise TypeError(f"has_aux is set, but '{name}' has only one result")
    sweeps.compile("reverse")

    def value_and_gradient(*arguments: object) -> tuple[Any, Any]:
        values = sweeps.convert(arguments)
        primals, gradients = sweeps.reverse(values, seed(values))
        if has_aux:
            primals = [primals.pop(sweeps.active[0]), _one_or_all(primals)]
        return _one_or_all(primals), _like_argnums(argnums, gradients)

    return value_and_gradient


def grad(
    module: Module,
    name: str,
    argnums: Positions = 0,
    *,
    has_aux: bool = False,
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[..., Any]:
    """Give the gradient of a function whose value is one real number, by one reverse sweep.

    A gradient has the shape of its argument. With `has_aux`, only the first float result is differentiated,
    and the callable gives `(gradient, the other results)`.

    Raises `MLIRError` if the function cannot be differentiated. `help(mlir_ad.derivatives)` has the other keywords.
    """
    both = value_and_grad(
        module, name, argnums, has_aux=has_aux, outputs=outputs, checks=checks, shared_libs=shared_libs
    )

    def gradient(*arguments: object) -> Any:
        value, gradients = both(*arguments)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def _as_arguments(given: object, count: int) -> Sequence[Any]:
    """A tuple lists arguments. So does a list, unless one argument is expected and the list may be that."""
    if isinstance(given, tuple) or isinstance(given, list) and count > 1:
        return given
    return given if isinstance(given, list) and len(given) == 1 and isinstance(given[0], np.ndarray) else (given,)


def jvp(
    module: Module,
    name: str,
    argnums: Positions | None = None,
    *,
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[[Any, Any], tuple[Any, Any]]:
    """Give `f(primals, tangents) -> (value, tangent of the value)`, by one forward sweep.

    `primals` is the tuple of arguments. `tangents` has one entry for each of `argnums`; or without `argnums`,
    one for each argument, which is None for a constant. A tuple of one may be given as its element.
    """
    target = _Target(module, name, outputs, checks, shared_libs)
    parameters = target.signature.parameters
    fixed = None if argnums is None else target.by(argnums)
    if fixed:
        fixed.compile("forward")

    def push_forward(primals: object, tangents: object) -> tuple[Any, Any]:
        positions = fixed.inputs if fixed else range(len(parameters))
        listed = _as_arguments(tangents, len(positions))
        if len(listed) != len(positions):
            each = "of argnums" if fixed else f"argument of '{name}', with None for a constant"
            raise TypeError(f"expected {len(positions)} tangents, not {len(listed)}: one for each {each}")
        given = {i: tangent for i, tangent in zip(positions, listed) if tangent is not None}
        for i in () if fixed else given:
            if not parameters[i].is_float and parameters[i].dtype is not None:
                raise TypeError(f"{parameters[i].label} has no derivative, so its tangent must be None")
        sweeps = fixed or target.by(tuple(given))
        values = sweeps.convert(_as_arguments(primals, len(parameters)))
        checked = {i: convert_like(parameters[i], "tangent", tangent, values[i]) for i, tangent in given.items()}
        results, moved = sweeps.forward(values, checked)
        by_result = dict(zip(sweeps.active, moved))
        return _one_or_all(results), _one_or_all([by_result.get(i) for i in range(len(results))])

    return push_forward


def vjp(
    module: Module,
    name: str,
    argnums: Positions | None = None,
    *,
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[..., tuple[Any, Callable[[Any], Any]]]:
    """Give `f(*arguments) -> (value, pullback)`, where `pullback(cotangent)` is one reverse sweep.

    The cotangent has the structure of the value; None in it is zero. Without `argnums`, the pullback gives
    a tuple with a gradient for each argument that holds floats and is no output, and None for the others.
    It runs the function again, on a copy of the arguments, and may be called any number of times.
    """
    sweeps = _Target(module, name, outputs, checks, shared_libs).by(argnums)
    sweeps.compile("reverse")

    def linearize(*arguments: object) -> tuple[Any, Callable[[Any], Any]]:
        values = [value if value is None else value.copy() for value in sweeps.convert(arguments)]
        results = sweeps.primal(values)
        kept = [np.array(result) for result in results]

        def pull_back(cotangent: object) -> Any:
            listed = _as_arguments(cotangent, len(kept))
            if len(listed) != len(kept):
                raise TypeError(f"expected {len(kept)} cotangents, one for each result of '{name}', not {len(listed)}")
            seeds = [convert_like(sweeps.ports[i], "cotangent", listed[i], kept[i]) for i in sweeps.active]
            again, gradients = sweeps.reverse(values, seeds)
            _check_repeats(sweeps, kept, again)
            if argnums is not None:
                return _like_argnums(argnums, gradients)
            return tuple(map(dict(zip(sweeps.inputs, gradients)).get, range(len(values))))

        return _one_or_all(
            [result.copy() if isinstance(result, np.ndarray) else result for result in results]
        ), pull_back

    return linearize


def _fill_by_columns(sweeps: Sweeps, values: Sequence[Any], results: Sequence[Any], blocks: list[list[Array]]) -> None:
    for column, i in enumerate(sweeps.inputs):
        for index, unit in _get_units(values[i]):
            again, tangents = sweeps.forward(values, {i: unit})
            _check_repeats(sweeps, results, again)
            for row, tangent in zip(blocks, tangents):
                row[column][(slice(None),) * np.ndim(tangent) + index] = tangent


def _fill_by_rows(sweeps: Sweeps, values: Sequence[Any], results: Sequence[Any], blocks: list[list[Array]]) -> None:
    zeros = [np.zeros_like(results[i], sweeps.ports[i].dtype) for i in sweeps.active]
    for number, row in enumerate(blocks):
        for index, unit in _get_units(zeros[number]):
            again, gradients = sweeps.reverse(values, [*zeros[:number], unit, *zeros[number + 1 :]])
            _check_repeats(sweeps, results, again)
            for block, gradient in zip(row, gradients):
                block[index] = gradient


def _choose_mode(sweeps: Sweeps, inputs: int, outputs: int) -> str:
    """The mode with fewer sweeps; or the other, if a custom rule exists only for that one."""
    first, second = ("forward", "reverse") if inputs <= outputs else ("reverse", "forward")
    try:
        sweeps.compile(first)
    except MLIRError as refusal:
        try:
            sweeps.compile(second)
        except MLIRError:
            raise refusal from None
        return second
    return first


def jacobian(
    module: Module,
    name: str,
    argnums: Positions = 0,
    *,
    mode: Literal["auto", "forward", "reverse"] = "auto",
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[..., Any]:
    """Give the Jacobian, whose shape is that of the result followed by that of the argument.

    Several float results give a tuple, by result first and then by `argnums`. It takes a forward sweep per
    element of the arguments or a reverse sweep per element of the results; "auto" takes the fewer.
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
    sweeps = _Target(module, name, outputs, checks, shared_libs).by(argnums)
    _check_real(sweeps, "jacobian")
    if mode != "auto":
        sweeps.compile(mode)

    def compute_jacobian(*arguments: object) -> Any:
        values = sweeps.convert(arguments)
        results = sweeps.primal(values)
        rows = [np.asarray(results[i], sweeps.ports[i].dtype) for i in sweeps.active]
        columns = [values[i] for i in sweeps.inputs]
        blocks = [[np.empty(y.shape + x.shape, np.result_type(y.dtype, x.dtype)) for x in columns] for y in rows]
        sizes = sum(x.size for x in columns), sum(y.size for y in rows)
        chosen = _choose_mode(sweeps, *sizes) if mode == "auto" else mode
        (_fill_by_columns if chosen == "forward" else _fill_by_rows)(sweeps, values, results, blocks)
        return _one_or_all([_finish(row, argnums) for row in blocks])

    return compute_jacobian


def hessian(
    module: Module,
    name: str,
    argnums: Positions = 0,
    *,
    outputs: Positions | None = None,
    checks: bool = True,
    shared_libs: Iterable[StrPath] = (),
) -> Callable[..., Any]:
    """Give the Hessian of a function whose value is one real number, by a forward-over-reverse sweep per element.

    Its shape is that of the argument, twice. A tuple of `argnums` gives a tuple of tuples of blocks.
    """
    sweeps = _Target(module, name, outputs, checks, shared_libs).by(argnums)
    seed = _get_scalar_seeder(sweeps, "hessian")
    _check_real(sweeps, "hessian")
    sweeps.compile("second")

    def compute_hessian(*arguments: object) -> Any:
        values = sweeps.convert(arguments)
        seeds, inputs = seed(values), [values[i] for i in sweeps.inputs]
        blocks = [[np.empty(x.shape + y.shape, np.result_type(x.dtype, y.dtype)) for y in inputs] for x in inputs]
        first = None
        for row, i in zip(blocks, sweeps.inputs):
            for index, unit in _get_units(values[i]):
                results, moved = sweeps.second(values, seeds, {i: unit})
                first = first or results
                _check_repeats(sweeps, first, results)
                for block, tangent in zip(row, moved):
                    block[index] = tangent
        return _like_argnums(argnums, [_finish(row, argnums) for row in blocks])

    return compute_hessian


@dataclass(frozen=True)
class Explanation:
    """What `explain` gives. It prints as `text`; `html` is a self-contained page with the annotated source."""

    text: str
    html: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def explain(
    module: Module,
    name: str,
    argnums: Positions = 0,
    *,
    mode: Literal["forward", "reverse"] = "reverse",
    outputs: Positions | None = None,
) -> Explanation:
    """Say by source line what is active, where derivatives end, and what is taped, recomputed and checked.

    If the function cannot be differentiated, the explanation goes as far as it can and ends with the reason.
    """
    if mode not in ("forward", "reverse"):
        raise ValueError(f"mode must be 'forward' or 'reverse', not {mode!r}")
    text, page = _Target(module, name, outputs, True, ()).by(argnums).explain(mode == "forward")
    return Explanation(text.decode(errors="replace"), page.decode())
