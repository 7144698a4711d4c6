"""Contexts and modules, under the names of upstream's `mlir.ir`."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from . import _native
from ._diagnostics import Location, MLIRError
from ._signatures import Signature

__all__ = ["Context", "Location", "MLIRError", "Module"]

StrPath = str | os.PathLike[str]
_T = TypeVar("_T")

_entered: ContextVar[tuple["Context", ...]] = ContextVar("mlir_ad.Context", default=())


class _Current:
    def __get__(self, instance: object, owner: object = None) -> "Context | None":
        return next(reversed(_entered.get()), None)


class Context:
    """Owns types and attributes. It has the `ad` dialect, its rules and all upstream dialects.

    Within `with Context():` it is the default for new modules. Without one, each module gets its own.
    A context lives as long as anything that was made in it, and threads may share it.
    """

    current = _Current()
    """The innermost context that this thread has entered, or None."""

    def __init__(self) -> None:
        self._native = _native.Context()
        self.allow_unregistered_dialects = False

    def __enter__(self) -> "Context":
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


def resolve_context(context: Context | None) -> Context:
    """The given context, or else the current one, or else a new one."""
    if context is not None and not isinstance(context, Context):
        raise TypeError(f"context must be a mlir_ad.Context, not {type(context).__name__}")
    return context or Context.current or Context()


def to_bytes(text: str | bytes, what: str) -> bytes:
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    raise TypeError(f"{what} must be str or bytes, not {type(text).__name__}")


def _read(path: StrPath) -> tuple[bytes, bytes]:
    return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"), os.fsencode(path)


@dataclass(frozen=True, eq=False)
class Function:
    """A function as it was before it was lowered, which is how it is called and differentiated."""

    signature: Signature
    program: _native.Program
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def remember(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Give what `make` gave the first time that it was called with this key."""
        if key not in self._cache:
            self._cache.setdefault(key, make())
        found: _T = self._cache[key]
        return found


@dataclass(frozen=True)
class Snapshot:
    """The content of a module at one time. Passes make a new one, so compiled code never sees a change."""

    program: _native.Program
    functions: dict[str, Function]
    lowered: frozenset[str]
    """The symbols of the functions that are in LLVM's types by now."""

    @staticmethod
    def take(program: _native.Program, before: "Snapshot | None" = None) -> "Snapshot":
        signatures = [Signature.from_native(described) for described in program.functions()]
        earlier = before.functions if before else {}
        functions = {
            signature.symbol: (signature.lowered and earlier.get(signature.symbol)) or Function(signature, program)
            for signature in signatures
        }
        return Snapshot(program, functions, frozenset(each.symbol for each in signatures if each.lowered))

    def find(self, name: str) -> Function:
        """The function with this symbol or C++ name, which Python must be able to call."""
        if not isinstance(name, str):
            raise TypeError(f"a function is given by its name, not by a {type(name).__name__}")
        found = [function for function in self.functions.values() if function.signature.name == name]
        if name in self.functions:
            found = [self.functions[name]]
        if not found:
            names = sorted({function.signature.name for function in self.functions.values()})
            listed = ", ".join(names[:20] + ["..."] * (len(names) > 20)) or "none"
            hint = "; a compiler leaves out inline functions and unused static ones" if self.program.is_llvm else ""
            raise ValueError(f"the module defines no function '{name}' (it has: {listed}){hint}")
        if len(found) > 1:
            symbols = ", ".join(function.signature.symbol for function in found)
            raise ValueError(f"'{name}' is overloaded; name one of {symbols}")
        if obstacle := found[0].signature.find_obstacle():
            raise TypeError(obstacle)
        return found[0]


class Module:
    """A module of MLIR. Get one from `parse`, `from_llvm_ir` or `mlir_ad.compile_c`."""

    _snapshot: Snapshot
    _context: Context

    def __init__(self) -> None:
        raise TypeError("use Module.parse, Module.from_llvm_ir or mlir_ad.compile_c to make a module")

    @staticmethod
    def _create(context: Context, program: _native.Program) -> "Module":
        module = Module.__new__(Module)
        module._context, module._snapshot = context, Snapshot.take(program)
        return module

    @staticmethod
    def _parse(source: tuple[bytes, bytes], context: Context | None) -> "Module":
        context = resolve_context(context)
        return Module._create(context, context._native.parse(source, bool(context.allow_unregistered_dialects)))

    @staticmethod
    def _import(sources: Sequence[tuple[bytes, bytes]], context: Context | None) -> "Module":
        context = resolve_context(context)
        return Module._create(context, context._native.import_llvm(list(sources)))

    @staticmethod
    def parse(asm: str | bytes, context: Context | None = None) -> "Module":
        """Read and verify MLIR, as text or bytecode. Raises `MLIRError` if it is invalid."""
        return Module._parse((to_bytes(asm, "the MLIR"), b"<string>"), context)

    @staticmethod
    def parseFile(path: StrPath, context: Context | None = None) -> "Module":
        """Like `parse`, from a file, whose name the diagnostics then carry."""
        return Module._parse(_read(path), context)

    @staticmethod
    def from_llvm_ir(ir: str | bytes | os.PathLike[str], context: Context | None = None) -> "Module":
        """Import LLVM IR: text, bitcode, or the file at a `pathlib.Path`.

        With debug information, diagnostics name source lines and pointers have their element types.
        """
        source = _read(ir) if isinstance(ir, os.PathLike) else (to_bytes(ir, "the LLVM IR"), b"<string>")
        return Module._import([source], context)

    @property
    def context(self) -> Context:
        """The context that the module was made in."""
        return self._context

    @property
    def operation(self) -> "Module":
        """The module itself, so that upstream's `pm.run(module.operation)` works."""
        return self

    @property
    def functions(self) -> list[str]:
        """The names of the functions that have a body."""
        return [function.signature.name for function in self._snapshot.functions.values()]

    def get_asm(self, *, enable_debug_info: bool = False, print_generic_op_form: bool = False) -> str:
        """Print the module, with locations or in generic form if asked to."""
        text = self._snapshot.program.print(bool(enable_debug_info), bool(print_generic_op_form))
        return text.decode(errors="replace")

    def write_bytecode(self, file: BinaryIO) -> None:
        """Write bytecode that `parse` reads."""
        file.write(self._snapshot.program.bytecode())

    def __str__(self) -> str:
        return self.get_asm()

    def __repr__(self) -> str:
        return f"<mlir_ad.Module with functions {self.functions}>"


def get_snapshot(module: Module) -> Snapshot:
    if not isinstance(module, Module):
        raise TypeError(f"expected a mlir_ad.Module, not {type(module).__name__}")
    return module._snapshot
