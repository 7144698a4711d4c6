"""Diagnostics of the compiler and of compiled code, as exceptions and warnings."""

import inspect
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A place in a source file. A line or column of 0 is unknown."""

    filename: str
    line: int
    column: int

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


@dataclass(frozen=True)
class Diagnostic:
    """One message. `severity` is "error", "warning", "remark" or "note"."""

    severity: str
    location: Location | None
    message: str
    notes: tuple["Diagnostic", ...] = ()

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return "\n".join([f"{place}{self.severity}: {self.message}", *map(str, self.notes)])


class MLIRError(Exception):
    """Code could not be read, differentiated or compiled.

    `error_diagnostics` lists every error. `message`, `location` and `notes` are those of the first.
    """

    def __init__(self, first: Diagnostic, *others: Diagnostic) -> None:
        super().__init__(first, *others)
        self.error_diagnostics = [first, *others]
        self.message = first.message
        self.location = first.location
        self.notes = first.notes

    def __str__(self) -> str:
        return "\n".join(map(str, self.error_diagnostics))


class ExecutionError(MLIRError, RuntimeError):
    """Compiled code stopped before it returned: a check failed, or it faulted, aborted or exited."""


class MLIRWarning(UserWarning):
    """A warning or remark of the compiler, which is in `diagnostic`."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic


_LINE = re.compile(
    r"(?:(?P<file>.+?):(?P<line>\d+):(?P<column>\d+): |[\w+.-]+: )?"
    r"(?:fatal )?(?P<severity>error|warning|note): (?P<message>.*)"
)


def parse_text(text: str) -> list[Diagnostic]:
    """Read messages in a compiler's format. Notes go with the message before them, and other lines are dropped."""
    found: list[Diagnostic] = []
    for match in filter(None, map(_LINE.fullmatch, text.splitlines())):
        location = Location(match["file"], int(match["line"]), int(match["column"])) if match["file"] else None
        diagnostic = Diagnostic(match["severity"], location, match["message"])
        if diagnostic.severity == "note" and found:
            found[-1] = replace(found[-1], notes=(*found[-1].notes, diagnostic))
        else:
            found.append(diagnostic)
    return found


def _from_native(record: dict[str, Any]) -> Diagnostic:
    # LLVM's diagnostics have no notes, so ours follow the message as lines of text.
    lines = record["message"].strip().split("\n")
    end = next((i for i, line in enumerate(lines) if i and "note: " in line and _LINE.fullmatch(line)), len(lines))
    notes = [*map(_from_native, record["notes"]), *(note for line in lines[end:] for note in parse_text(line))]
    location = Location(*record["location"]) if record["location"] else None
    return Diagnostic(record["severity"], location, "\n".join(lines[:end]), tuple(notes))


def _caller_level() -> int:
    """The `stacklevel` at which a warning of our caller points outside this package."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level


def report(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise the errors, or if there is none, issue the rest as warnings."""
    unique = list(dict.fromkeys(diagnostics))
    if errors := [diagnostic for diagnostic in unique if diagnostic.severity == "error"]:
        raise MLIRError(*errors)
    for diagnostic in unique:
        warnings.warn(MLIRWarning(diagnostic), stacklevel=_caller_level())


def deliver(records: list[dict[str, Any]]) -> None:
    """Report the diagnostics of the extension module, which calls this."""
    report(map(_from_native, records))
