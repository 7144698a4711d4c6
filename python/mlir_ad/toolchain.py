"""Clang, and the plugin and headers that come with the package."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from . import _native
from ._diagnostics import Diagnostic, parse_text, report
from .ir import Context, Module, StrPath

__all__ = ["compile_c", "include_path", "plugin_path"]

_CLANG_FLAGS = (
    # An optimiser keeps values but not always slopes, so LLVM's passes wait until after differentiation.
    "-O2 -Xclang -disable-llvm-passes -c -emit-llvm -fPIC "
    # Debug information gives the names and element types of parameters, and the lines of errors.
    "-g -fstandalone-debug "
    # Results are those of NumPy's arithmetic on every CPU, and nobody reads errno.
    "-ffp-contract=off -fno-math-errno "
    "-fno-caret-diagnostics -fno-color-diagnostics"
).split()


def plugin_path() -> Path:
    """The plugin for `clang -fpass-plugin=`, `opt`, `ld.lld` and `mlir-opt`."""
    return Path(__file__).parent / "lib" / "ADPlugin.so"


def include_path() -> Path:
    """The folder with `ad.h`, `ad.hpp` and `enzyme/`."""
    return Path(__file__).parent / "include"


def _find_clang() -> str:
    clang = shutil.which(_native.CLANG) or shutil.which("clang-22")
    if not clang:
        raise FileNotFoundError("compile_c needs clang-22 on PATH; on Debian, install the package of that name")
    return clang


def _compile(path: StrPath, flags: list[str]) -> tuple[bytes, bytes]:
    name = os.fspath(path)
    if not Path(name).is_file():
        raise FileNotFoundError(f"compile_c takes the path of a source file, and there is none at {name[:200]!r}")
    # Clang would take these for an option and for a file of options.
    name = os.path.join(".", name) if name.startswith(("-", "@")) else name
    command = [_find_clang(), *_CLANG_FLAGS, "-isystem", str(include_path()), *flags, name, "-o", "-"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    text = done.stderr.decode(errors="replace")
    diagnostics = parse_text(text)
    if (done.returncode or not done.stdout) and all(each.severity != "error" for each in diagnostics):
        diagnostics.append(Diagnostic("error", None, f"clang made no code of {name}; is it C or C++?\n{text}".strip()))
    report(diagnostics)
    return done.stdout, os.fsencode(name)


def compile_c(*paths: StrPath, flags: Iterable[str] = (), context: Context | None = None) -> Module:
    """Compile C or C++ source files with Clang, and link them into one module.

    Args:
        paths: The files. Their suffixes tell the language.
        flags: More arguments for Clang, such as `["-DN=3", "-I", "include"]`.
        context: That of the module.

    Raises `MLIRError` with Clang's errors. Its warnings become `MLIRWarning`.
    """
    if not paths:
        raise TypeError("compile_c needs at least one source file")
    if isinstance(flags, str):
        raise TypeError("flags must be a list of strings, not one string")
    listed = [os.fspath(flag) for flag in flags]
    return Module._import([_compile(path, listed) for path in paths], context)
