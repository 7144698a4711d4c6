"""Writes ad.copy and ad.mirror for many layouts, or checks the compiled ones against a model."""

import ctypes
import itertools
import random
import struct
import sys

# Period and fields.
LAYOUTS = [
    (8, [(0, 1, 64)]),
    (4, [(0, 1, 32)]),
    (8, [(0, 1, 1)]),
    (8, [(0, 1, 0)]),
    (16, [(0, 1, 80)]),
    (16, [(8, 1, 64)]),
    (24, [(0, 3, 64)]),
    (56, [(32, 2, 64), (8, 3, 32), (24, 1, 1)]),
    (8, []),
]
ACTIONS = {
    "move": "ad.copy %t from %s : !llvm.ptr, %n {{{}}}",
    "clear": "ad.copy %t, %n {{{}}}",
    "transpose": "ad.copy %t from %s : !llvm.ptr, %n {{{}, transposed}}",
    "mirror": "ad.mirror %t from %s : !llvm.ptr, %n {{{}}}",
    "blank": "ad.mirror %t, %n {{{}}}",
}
SIZES = [0, 20, 48, 26, 460]
CONSTANT_SIZES = [None, 20, 460]
SIZE = {0: 8, 1: 8, 32: 4, 64: 8, 80: 10}
MEMORY = 2240


def functions():
    for (i, layout), action, size in itertools.product(enumerate(LAYOUTS), ACTIONS, CONSTANT_SIZES):
        yield f"{action}_{i}_{size}", layout, action, size


def write():
    for name, (period, fields), action, size in functions():
        numbers = ", ".join(str(n) for field in fields for n in field)
        layout = f"period = {period}, fields = array<i64{': ' if fields else ''}{numbers}>"
        count = "%n" if size is None else "%unused"
        print(f"func.func @{name}(%t: !llvm.ptr, %s: !llvm.ptr, {count}: i64) {{")
        if size is not None:
            print(f"  %n = arith.constant {size} : i64")
        print(f"  {ACTIONS[action].format(layout)} : !llvm.ptr\n  return\n}}")


def elements(layout, size):
    period, fields = layout
    for base, (offset, count, kind) in itertools.product(range(0, size, period), fields):
        for i in range(count):
            yield base + offset + i * (16 if kind == 80 else SIZE[kind]), kind


def encode(kind, value):
    if kind == 80:
        return bytes(ctypes.c_longdouble(value))[:10]
    return struct.pack("f" if kind == 32 else "d", value)


def is_address(kind, word):
    return kind < 2 and 0 < int.from_bytes(word, "little") < 1 << 48


def get(memory, at, kind):
    word = bytes(memory[at : at + SIZE[kind]])
    if is_address(kind, word):
        return 0.0
    if kind == 80:
        return ctypes.c_longdouble.from_buffer_copy(word + bytes(6)).value
    return struct.unpack("f" if kind == 32 else "d", word)[0]


def put(memory, at, kind, value):
    if value or not is_address(kind, memory[at : at + SIZE[kind]]):
        memory[at : at + SIZE[kind]] = encode(kind, value)


def model(old, layout, action, size, target, source):
    """Every read is from the old memory, so overlap needs no thought."""
    new = bytearray(old)
    whole = [(at, kind) for at, kind in elements(layout, size) if at + SIZE[kind] <= size]
    if action in ("mirror", "blank"):
        given = old[source : source + size] if action == "mirror" else bytes(size)
        covered = {at + i for at, kind in elements(layout, size) for i in range(SIZE[kind])}
        for at in set(range(size)) - covered:
            new[target + at] = given[at]
        for at, kind in whole:
            if is_address(kind, given[at : at + 8]):
                new[target + at : target + at + 8] = given[at : at + 8]
            elif is_address(kind, old[target + at : target + at + 8]):
                new[target + at : target + at + 8] = bytes(8)
        return new
    for at, kind in whole:
        put(new, target + at, kind, get(old, source + at, kind) if action == "move" else 0.0)
    if action == "transpose":
        for at, kind in whole:
            put(new, source + at, kind, get(new, source + at, kind) + get(old, target + at, kind))
    return new


def fill(layout, action, size, target, source):
    memory = bytearray(random.randbytes(MEMORY))
    for at, kind in elements(layout, MEMORY - layout[0]):
        value = random.randrange(4)
        # Unknown bytes cannot be added to.
        if kind == 0 and action == "transpose" and not target <= at <= target + size - 8:
            value = 0
        memory[at : at + SIZE[kind]] = encode(kind, value)
        if kind < 2 and random.random() < 0.3:
            memory[at : at + 8] = struct.pack("q", 0x7F0000001000 + at)
    return memory


def check(path):
    random.seed(1)
    library = ctypes.CDLL(path)
    for name, layout, action, fixed in functions():
        period = layout[0]
        places = [(0, 0), (0, period), (2 * period, 0), (0, 1344), (1344, period)]
        for size, (target, source) in itertools.product([fixed] if fixed else SIZES, places):
            memory = fill(layout, action, size, target, source)
            expected = model(memory, layout, action, size, target, source)
            buffer = (ctypes.c_char * MEMORY).from_buffer(memory)
            library[name](ctypes.byref(buffer, target), ctypes.byref(buffer, source), ctypes.c_int64(size))
            if memory != expected:
                sys.exit(f"{name} is wrong for {size} bytes from {source} to {target}")


if __name__ == "__main__":
    check(sys.argv[1]) if sys.argv[1:] else write()
