"""Writes the functions that hold requests, in the language of the module: MLIR or LLVM IR.

In both, such a function has the operands and results of `ad.forward` or `ad.reverse`, so requests can nest.
"""

import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from ._signatures import Port, Signature

_T = TypeVar("_T")


def _quote(symbol: str) -> str:
    """A reference to a symbol, which both languages escape alike."""
    plain = (string.ascii_letters + string.digits + "._").encode()
    return '@"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in symbol.encode()) + '"'


def _types(ports: Iterable[Port]) -> str:
    return ", ".join(port.text for port in ports)


def _names(stem: str, count: int) -> list[str]:
    return [f"%{stem}{i}" for i in range(count)]


def _write_mlir_function(signature: Signature, body: Iterable[str]) -> str:
    """A function of arguments %a0, %a1, ..., whose body defines the results %r0, %r1, ..."""
    parameters = ", ".join(f"%a{i}: {port.text}" for i, port in enumerate(signature.parameters))
    results = ", ".join(_names("r", len(signature.results)))
    ending = f"return {results} : {_types(signature.results)}" if results else "return"
    head = f"func.func {_quote(signature.symbol)}({parameters}) -> ({_types(signature.results)})"
    return "\n".join([head + " {", *body, ending, "}\n"])


def _write_mlir_call(op: str, signature: Signature, extra: str = "") -> str:
    """An op that takes the first arguments and gives all results, as `signature` lists them."""
    results = ", ".join(_names("r", len(signature.results)))
    operands = ", ".join(_names("a", len(signature.parameters)))
    types = f"({_types(signature.parameters)}) -> ({_types(signature.results)})"
    return f"{results}{' = ' * bool(results)}{op}({operands}) {extra} : {types}"


def store_results(callee: Signature, results: Sequence[int]) -> tuple[Signature, str]:
    """A function that also copies these memref results to new last arguments, where they can have seeds."""
    targets = [callee.results[i] for i in results]
    signature = replace(callee, symbol=f"{callee.symbol}.stored", parameters=(*callee.parameters, *targets))
    copies = [
        f"memref.copy %r{i}, %a{position} : {callee.results[i].text} to {callee.results[i].text}"
        for position, i in enumerate(results, len(callee.parameters))
    ]
    call = _write_mlir_call(f"func.call {_quote(callee.symbol)}", callee)
    return signature, _write_mlir_function(signature, [call, *copies])


@dataclass(frozen=True)
class Request:
    """The derivative of `callee` in one mode, by the parameters and of the results at these positions."""

    callee: Signature
    forward: bool
    parameters: frozenset[int]
    results: frozenset[int]

    def has_companion(self, position: int) -> bool:
        """Whether a tangent or a shadow follows this parameter."""
        return position in self.parameters and (self.forward or self.callee.parameters[position].is_memory)

    @cached_property
    def positions(self) -> list[int]:
        """Where each parameter of the callee is among the request's."""
        return [i + sum(map(self.has_companion, range(i))) for i in range(len(self.callee.parameters))]

    @cached_property
    def companions(self) -> list[int]:
        """The parameters of the callee that a tangent or a shadow follows."""
        return [i for i in sorted(self.parameters) if self.has_companion(i)]

    @cached_property
    def adjoints(self) -> list[int]:
        """The parameters of the callee whose adjoints are the last results."""
        return [i for i in sorted(self.parameters) if not self.has_companion(i)]

    def arrange(self, primals: Sequence[_T], companions: Mapping[int, _T], seeds: Mapping[int, _T]) -> list[_T]:
        """Put arguments, their tangents or shadows, and the seeds of results in the order of the request."""
        arranged = list(primals)
        for i in reversed(self.companions):
            arranged.insert(i + 1, companions[i])
        return arranged if self.forward else arranged + [seeds[i] for i in sorted(self.results)]

    def separate(self, results: Sequence[_T]) -> tuple[list[_T], dict[int, _T]]:
        """Give the primal results, and either their tangents or the adjoints of parameters, by position."""
        count = len(self.callee.results)
        if not self.forward:
            return list(results[:count]), dict(zip(self.adjoints, results[count:]))
        primals = list(results)
        return primals, {i: primals.pop(i + 1) for i in sorted(self.results)}

    @cached_property
    def signature(self) -> Signature:
        callee = self.callee
        shadows = {i: replace(port, const=False) for i, port in enumerate(callee.parameters)}
        parameters = self.arrange(callee.parameters, shadows, dict(enumerate(callee.results)))
        results = [port for i, port in enumerate(callee.results) for _ in range(1 + self._has_tangent(i))]
        results += [callee.parameters[i] for i in self.adjoints]
        symbol = f"{callee.symbol}.{'jvp' if self.forward else 'vjp'}.request"
        return replace(callee, symbol=symbol, parameters=tuple(parameters), results=tuple(results))

    def _has_tangent(self, result: int) -> bool:
        return self.forward and result in self.results

    def write_mlir(self) -> str:
        arguments = [
            "const" if i not in self.parameters else "dup" if self.has_companion(i) else "active"
            for i in range(len(self.callee.parameters))
        ]
        results = [
            "const" if i not in self.results else "dup" if self.forward else "active"
            for i in range(len(self.callee.results))
        ]
        op = f"ad.{'forward' if self.forward else 'reverse'} {_quote(self.callee.symbol)}"
        activities = f"[{', '.join(arguments)}] -> [{', '.join(results)}]"
        return _write_mlir_function(self.signature, [_write_mlir_call(op, self.signature, activities)])

    def write_llvm(self) -> str:
        return _LLVMWriter(self).write()


def _llvm_result_type(results: Sequence[Port]) -> str:
    return "void" if not results else results[0].text if len(results) == 1 else f"{{{_types(results)}}}"


class _LLVMWriter:
    """Uses the C interface, on a root that takes active scalars and gives all results through pointers.

    That way any result can have a seed, and no struct has to follow the C ABI.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.callee = request, request.callee
        self.root = _quote(request.signature.symbol + ".root")
        self.lines: list[str] = []

    def _in_slot(self, i: int) -> bool:
        return i in self.request.parameters and not self.callee.parameters[i].is_memory

    def _write_root(self) -> None:
        callee = self.callee
        # Arrays that are written to are copies, so nothing aliases them.
        parameters = [
            f"ptr noalias %a{i}" if port.is_memory or self._in_slot(i) else f"{port.text} %a{i}"
            for i, port in enumerate(callee.parameters)
        ]
        parameters += [f"ptr noalias %out{i}" for i in range(len(callee.results))]
        self.lines.append(f"define internal void {self.root}({', '.join(parameters)}) {{")
        operands = []
        for i, port in enumerate(callee.parameters):
            if self._in_slot(i):
                self.lines.append(f"%v{i} = load {port.text}, ptr %a{i}")
            operands.append(f"{port.text} %{'v' if self._in_slot(i) else 'a'}{i}")
        whole = _llvm_result_type(callee.results)
        self.lines.append(
            f"{'%r = ' * bool(callee.results)}call {whole} {_quote(callee.symbol)}({', '.join(operands)})"
        )
        for i, port in enumerate(callee.results):
            if len(callee.results) > 1:
                self.lines.append(f"%r{i} = extractvalue {whole} %r, {i}")
            self.lines.append(f"store {port.text} %r{i if len(callee.results) > 1 else ''}, ptr %out{i}")
        self.lines += ["ret void", "}"]

    def _slot(self, name: str, port: Port, value: str = "zeroinitializer") -> str:
        self.lines += [f"{name} = alloca {port.text}", f"store {port.text} {value}, ptr {name}"]
        return f"ptr {name}"

    def _write_operands(self) -> list[str]:
        request, operands = self.request, [f"ptr {self.root}"]
        for i, (port, position) in enumerate(zip(self.callee.parameters, request.positions)):
            primal, companion = f"%a{position}", f"%a{position + 1}"
            if i not in request.parameters:
                operands += ["ptr @enzyme_const", f"{port.text} {primal}"]
            elif port.is_memory:
                operands += [f"ptr {primal}", f"ptr {companion}"]
            else:
                tangent = companion if request.forward else "zeroinitializer"
                operands += [self._slot(f"%x{i}", port, primal), self._slot(f"%dx{i}", port, tangent)]
        seeds = iter(_names("a", len(request.signature.parameters))[len(request.positions) + len(request.companions) :])
        for i, port in enumerate(self.callee.results):
            if i in request.results:
                operands += [self._slot(f"%y{i}", port), self._slot(f"%dy{i}", port, next(seeds, "zeroinitializer"))]
            else:
                operands += ["ptr @enzyme_const", self._slot(f"%y{i}", port)]
        return operands

    def _write_return(self) -> None:
        request, results = self.request, self.request.signature.results
        slots = []
        for i in range(len(self.callee.results)):
            slots += [f"%y{i}", f"%dy{i}"] if request.forward and i in request.results else [f"%y{i}"]
        slots += [f"%dx{i}" for i in request.adjoints]
        whole, value = _llvm_result_type(results), "poison" if results else ""
        for i, (port, slot) in enumerate(zip(results, slots)):
            self.lines.append(f"%r{i} = load {port.text}, ptr {slot}")
            if len(results) > 1:
                self.lines.append(f"%packed{i} = insertvalue {whole} {value}, {port.text} %r{i}, {i}")
            value = f"%packed{i}" if len(results) > 1 else f"%r{i}"
        self.lines += [f"ret {whole} {value}", "}"]

    def write(self) -> str:
        signature = self.request.signature
        entry = f"@__enzyme_{'fwddiff' if self.request.forward else 'autodiff'}_from_python"
        self.lines.append(f"declare void {entry}(...)")
        self._write_root()
        parameters = ", ".join(f"{port.text} %a{i}" for i, port in enumerate(signature.parameters))
        self.lines.append(f"define {_llvm_result_type(signature.results)} {_quote(signature.symbol)}({parameters}) {{")
        operands = self._write_operands()
        self.lines.append(f"call void (...) {entry}({', '.join(operands)})")
        self._write_return()
        return "\n".join(self.lines) + "\n"
