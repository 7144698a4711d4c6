"""The parameters and results of a module's functions, in NumPy's terms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ._diagnostics import Location

DType = np.dtype[Any]

_NAMED_ELEMENTS: dict[str, type[np.generic]] = {
    "i1": np.bool_,
    "index": np.int64,
    "f16": np.float16,
    "half": np.float16,
    "f32": np.float32,
    "float": np.float32,
    "f64": np.float64,
    "double": np.float64,
    "f80": np.longdouble,
    "x86_fp80": np.longdouble,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}


def _get_dtype(element: str | dict[str, Any] | None) -> DType | None:
    """The dtype of a number in MLIR's or LLVM's spelling, or of a C struct."""
    if element is None:
        return None
    if isinstance(element, dict):
        return _get_record(element)
    if integer := re.fullmatch(r"([su]?)i(8|16|32|64)", element):
        return np.dtype(f"{'uint' if integer[1] == 'u' else 'int'}{integer[2]}")
    return np.dtype(_NAMED_ELEMENTS[element]) if element in _NAMED_ELEMENTS else None


def _get_record(record: dict[str, Any]) -> DType | None:
    formats = []
    for field in record["fields"]:
        dtype = _get_dtype(field["element"])
        if dtype is None or not field["size"]:
            return None
        count = field["size"] // dtype.itemsize
        formats.append(dtype if count == 1 else np.dtype((dtype, count)))
    if not formats:
        return None
    names = [field["name"] or f"field {i}" for i, field in enumerate(record["fields"])]
    offsets = [field["offset"] for field in record["fields"]]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": record["size"]})


def get_leaves(dtype: DType, start: int = 0) -> Iterator[tuple[int, DType]]:
    """The offset and type of each number in a dtype."""
    if dtype.subdtype:
        for offset in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from get_leaves(dtype.base, start + offset)
    elif dtype.fields:
        for field in dtype.fields.values():
            yield from get_leaves(field[0], start + field[1])
    else:
        yield start, dtype


def _get_uniform(record: DType) -> DType | None:
    """The one type of all members, if the record is just an array of them."""
    leaves = [leaf for _, leaf in get_leaves(record)]
    return leaves[0] if leaves == [leaves[0]] * (record.itemsize // leaves[0].itemsize) else None


@dataclass(frozen=True)
class Port:
    """A parameter or a result."""

    kind: Literal["scalar", "vector", "tensor", "memref", "pointer", "other"]
    text: str
    """The type as the IR spells it."""
    label: str
    """What messages call it."""
    name: str = ""
    dtype: DType | None = None
    """None for a pointer to anything."""
    record: DType | None = None
    """The struct that a pointer points to. If its members have one type, `dtype` is that."""
    signless: bool = False
    shape: tuple[int | None, ...] = ()
    strides: tuple[int | None, ...] | None = None
    """In elements; None for row-major order."""
    offset: int | None = 0
    const: bool = False
    writes: str = "no"
    """Whether the function writes to the memory: "yes", "maybe" or "no"."""

    @staticmethod
    def from_native(described: dict[str, Any], label: str) -> "Port":
        element = described.get("element")
        dtype = _get_dtype(element)
        record = dtype if isinstance(element, dict) else None
        uniform = None if record is None else _get_uniform(record)
        return Port(
            kind="other" if element and dtype is None else described["kind"],
            text=described["text"],
            label=label,
            name=described.get("name", ""),
            dtype=dtype if uniform is None else uniform,
            record=record,
            signless=isinstance(element, str) and element.startswith("i"),
            shape=tuple(described.get("shape", ())),
            strides=tuple(described["strides"]) if "strides" in described else None,
            offset=described.get("offset", 0),
            const=described.get("const", False),
        )

    @property
    def is_memory(self) -> bool:
        """Whether a derivative is a shadow, not a value."""
        return self.kind in ("memref", "pointer")

    @property
    def has_descriptor(self) -> bool:
        """Whether compiled code takes it as two addresses, an offset, sizes and strides."""
        return self.kind in ("memref", "tensor")

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and self.dtype.kind in "fc"

    @property
    def may_hold_floats(self) -> bool:
        return self.dtype is None or any(leaf.kind in "fc" for _, leaf in get_leaves(self.dtype))

    def with_access(self, access: dict[str, str] | None) -> "Port":
        """Add what the compiler has seen the function do through the pointer."""
        if access is None:
            return self
        port = replace(self, writes="no" if self.const and access["writes"] == "maybe" else access["writes"])
        # An access of integers says little: floats are copied that way too.
        seen = _get_dtype(access.get("element"))
        return replace(port, dtype=seen) if self.dtype is None and seen is not None and seen.kind == "f" else port


@dataclass(frozen=True)
class Signature:
    symbol: str
    name: str
    """The name in the source."""
    parameters: tuple[Port, ...]
    results: tuple[Port, ...]
    location: Location | None
    lowered: bool
    """Whether the function is in LLVM IR or in the llvm dialect."""
    variadic: bool = False

    @staticmethod
    def from_native(described: dict[str, Any]) -> "Signature":
        name = described.get("demangled", described["symbol"]).partition("(")[0] or described["symbol"]

        def label(i: int, parameter: dict[str, Any]) -> str:
            return f"argument {i} ('{parameter['name']}')" if parameter.get("name") else f"argument {i}"

        return Signature(
            symbol=described["symbol"],
            name=name,
            parameters=tuple(
                Port.from_native(port, f"{label(i, port)} of '{name}'")
                for i, port in enumerate(described["parameters"])
            ),
            results=tuple(
                Port.from_native(port, f"result {i} of '{name}'") for i, port in enumerate(described["results"])
            ),
            location=Location(*described["location"]) if described["location"] else None,
            lowered=described["lowered"],
            variadic=described["variadic"],
        )

    def find_obstacle(self) -> str | None:
        """Why Python cannot call the function, if it cannot."""
        if self.variadic:
            return f"'{self.name}' is variadic; call it from a function with fixed parameters"
        for port in self.parameters + self.results:
            if port.kind == "other":
                what = "is a struct by value, or leads to pointers or to a type that NumPy lacks"
                if not self.lowered:
                    what = f"has type {port.text}, which NumPy cannot represent"
                return f"{port.label} {what}; call the function from one that takes numbers and arrays of numbers"
        return None

    def with_accesses(self, accesses: Sequence[dict[str, str] | None]) -> "Signature":
        """Add what the compiler says of each parameter of the lowered function."""
        parameters, position = [], 0
        for port in self.parameters:
            data = position + port.has_descriptor
            parameters.append(port.with_access(accesses[data] if data < len(accesses) else None))
            position += 3 + 2 * len(port.shape) if port.has_descriptor else 1
        return replace(self, parameters=tuple(parameters))

    def check_count(self, arguments: Sequence[object]) -> None:
        if len(arguments) != len(self.parameters):
            listed = ", ".join(port.name or port.text for port in self.parameters)
            count = len(self.parameters)
            raise TypeError(
                f"'{self.name}' takes {count} argument{'s' * (count != 1)} ({listed}), not {len(arguments)}"
            )
