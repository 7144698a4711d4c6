"""Seeded mutations of MLIR, LLVM IR and bitcode, and mangled requests."""

import random
import re

TOKEN = re.compile(rb'"[^"\n]*"|[%@#!^]?[\w.$-]+|\s+|.', re.S)

# Words that can stand for each other, so that a mutant often gets past the parser.
FAMILIES = [
    b"const active dup constnoneed activenoneed dupnoneed".split(),
    b"ad.forward ad.reverse ad.record ad.autodiff".split(),
    b"f64 f32 f16 i1 i32 i64 index !llvm.ptr vector<2xf64> complex<f64> tensor<?xf64>".split(),
    b"double float half i8 i32 i64 ptr x86_fp80".split(),
    b"0 1 2 3 -1 7 64 65537 4294967296 9223372036854775807".split(),
    b"@enzyme_const @enzyme_dup @enzyme_out @enzyme_width @enzyme_tape @enzyme_dupv".split(),
    b"internal private weak external linkonce_odr available_externally".split(),
]

ATTRIBUTE_NAMES = (
    "width keep_tape ad.inactive ad.like ad.forward_rule ad.augment_rule ad.reverse_rule "
    "ad.body ad.source_name ad.address_taken ad.points_to ad.personality ad.checkpoint"
).split()
ATTRIBUTE_VALUES = ["unit", "0", "2", "-1", '""', '"sin"', '"malloc"', "[]", "[1]", "@nothing"]


def replace_token(rng, data, near_request):
    tokens = TOKEN.findall(data)
    lines = data.split(b"\n")
    places, line = [], 0
    for index, token in enumerate(tokens):
        is_request = b"ad." in lines[line] or b"__enzyme" in lines[line]
        if token.strip() and (is_request or not near_request):
            places.append(index)
        line += token.count(b"\n")
    for index in rng.sample(places, min(len(places), 20)):
        token = tokens[index]
        choices = [word for family in FAMILIES if token in family for word in family]
        if token[:1] in b"%@^" and not choices:
            nearby = tokens if token[:1] == b"@" else tokens[max(0, index - 150) : index]
            choices = [other for other in nearby if other[:1] == token[:1]]
        if choices:
            tokens[index] = rng.choice(choices)
            break
    return b"".join(tokens)


def edit_lines(rng, data):
    lines = data.split(b"\n")
    at = rng.randrange(len(lines))
    line = lines.pop(at)
    for _ in range(rng.randrange(3)):
        lines.insert(max(0, at + rng.randint(-3, 3)), line)
    return b"\n".join(lines)


def drop_token(rng, data):
    tokens = TOKEN.findall(data)
    del tokens[rng.randrange(len(tokens))]
    return b"".join(tokens)


def add_attribute(rng, data):
    """Puts one of our attributes, of any type, on a function or a request."""
    places = [(m.end(), " attributes {%s} ") for m in re.finditer(rb"func .*(?=\{\n)", data)]
    places += [(m.end(), " {%s} ") for m in re.finditer(rb"\](?=\s*: \()", data)]
    if not places:
        return replace_token(rng, data, near_request=True)
    at, form = rng.choice(places)
    symbols = [name.decode() for name in re.findall(rb"@\w+", data)]
    value = rng.choice(rng.choice([ATTRIBUTE_VALUES, symbols]))
    return data[:at] + (form % f"{rng.choice(ATTRIBUTE_NAMES)} = {value}").encode() + data[at:]


def edit_bytes(rng, data):
    at = rng.randrange(len(data))
    if rng.random() < 0.3:
        return data[: at - at % 4]
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def mutate_text(rng, data):
    edits = [edit_lines, drop_token, edit_bytes] + 2 * [add_attribute]
    edits += 3 * [lambda r, d: replace_token(r, d, near_request=True)]
    edits += 4 * [lambda r, d: replace_token(r, d, near_request=False)]
    for edit in rng.choices(edits, k=rng.choice([1, 1, 1, 2])):
        data = edit(rng, data) or b" "
    return data


PRELUDE = """
%three = type { double, double, double }
%opaque = type opaque
@memory = global [8 x double] zeroinitializer
declare double @outside(double)
define double @real(double %x) {
  %y = fmul double %x, %x
  ret double %y
}
define void @store(ptr %p, i32 %n) {
  store double 1.0, ptr %p
  ret void
}
define ptr @same(ptr %p) { ret ptr %p }
define i64 @bits(i64 %b) { ret i64 %b }
define void @none() { ret void }
define float @many(float %x, ...) { ret float %x }
define { double, double } @pair(double %x) { ret { double, double } zeroinitializer }
define { ptr, double } @taped(double %x) { ret { ptr, double } zeroinitializer }
define double @two(double %x, double %y) { ret double %y }
define {} @empty({} %e) { ret {} %e }
define <2 x float> @lanes(<2 x float> %v) { ret <2 x float> %v }
define void @large(ptr sret(%three) %r, ptr byval(%three) %a) {
  %v = load %three, ptr %a
  store %three %v, ptr %r
  ret void
}
"""
REAL, POINTER = "double %x", "ptr %p"
ARGUMENTS = {
    "real": [REAL],
    "outside": [REAL],
    "store": [POINTER, "i32 %n"],
    "same": [POINTER],
    "bits": ["i64 3"],
    "none": [],
    "many": ["float 1.0"],
    "pair": [REAL],
    "taped": [REAL],
    "two": [REAL, REAL],
    "empty": ["{} zeroinitializer"],
    "lanes": ["<2 x float> zeroinitializer"],
    "large": ["ptr byval(%three) %p"],
    "asks": [REAL, POINTER, "i32 %n"],
}
ENTRY_POINTS = (
    4 * "autodiff fwddiff augmentfwd reverse fwdsplit".split()
    + ("augmentsize free_caches call_inactive ignore_derivatives virtualreverse iter double").split()
)
MARKERS = (
    "const out dup dupnoneed dupv width tape allocated primal_return const_return "
    "active_return dup_return noret nofree interleave byref"
).split()
OPERANDS = [REAL, POINTER, "i32 %n", "i32 2", "i64 8", "i32 -1", "i128 1", "ptr null", "ptr poison"]
OPERANDS += ["ptr @memory", "ptr byval(%three) %p", "ptr byval({}) %p", "half 1.0"]
RESULTS = ["void", "double", "float", "ptr", "i64", "i1", "{}", "{ ptr, double }", "%three"]
REGISTRATIONS = (
    "register_gradient register_derivative register_splitderivative inactivefn "
    "inactive_global function_like allocation_like"
).split()


def mangled_request(rng: random.Random) -> bytes:
    """A module that LLVM accepts, with a request that is nearly right."""
    entry, function = rng.choice(ENTRY_POINTS), rng.choice(list(ARGUMENTS))
    operands = [f"ptr @{function}"]
    for argument in ARGUMENTS[function]:
        has_shadow = "ptr" in argument or (entry.startswith("fwd") and argument[0] != "i")
        operands += [argument] * (1 + has_shadow)
    operands += {"reverse": [REAL, POINTER], "fwdsplit": [POINTER]}.get(entry, [])
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        at = rng.randint(0 if rng.random() < 0.1 else 1, max(1, len(operands)))
        marker = f"ptr @enzyme_{rng.choice(MARKERS)}"
        extra = rng.choice([[], [marker], [marker, rng.choice(OPERANDS)], [rng.choice(OPERANDS)]])
        operands[at : at + rng.randrange(2)] = extra
    result = rng.choice(["void", rng.choice(RESULTS)])
    if result == "%three" and rng.random() < 0.7:
        result, operands = "void", ["ptr sret(%three) %p", *operands]

    text = PRELUDE + "".join(f"@enzyme_{name} = external global i32\n" for name in MARKERS)
    for number in range(rng.choice([0, 0, 0, 1, 1, 2])):
        others = rng.choices([*ARGUMENTS, "memory"], k=rng.choice([0, 1, 1, 2, 2, 3]))
        entries = ", ".join(f"ptr @{name}" for name in [function, *others])
        kind = rng.choice(REGISTRATIONS)
        text += f"@__enzyme_{kind}{number} = global [{len(others) + 1} x ptr] [{entries}]\n"
    types = ", ".join(re.sub(r" (byval|sret).*| \S+$", "", each) for each in operands)
    call = f"call {result} ({types}) @__enzyme_{entry}({', '.join(operands)})"
    if result != "void":
        call = f"%r = {call}\n  store {result} %r, ptr %p"
    text += f"declare void @__enzyme_{entry}(...)\n"
    text += f"define void @asks({REAL}, {POINTER}, i32 %n) {{\n  {call}\n  ret void\n}}\n"
    return text.encode()
