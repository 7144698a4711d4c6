"""The requests of each mode for an MLIR program, as requests.h has them for C."""

X, Y, K, OUT = "memref<8xf64>", "memref<4xf32>", "memref<4xf64>", "memref<3xf64>"
# The values of `enum step` in job.h, for each split mode's second halves.
REPLAYS = {"split_reverse": [2], "split_forward": [4], "reused_reverse": [1, 4], "reused_forward": [3, 2]}


def operands(*sets: int, seeds: int = 0) -> tuple[str, str]:
    """The operands of a request on these sets of buffers, and their types."""
    names = [*(f"%x{i}" for i in sets), *(f"%y{i}" for i in sets), "%k", *["%one"] * seeds]
    return ", ".join(names), ", ".join([X] * len(sets) + [Y] * len(sets) + [K] + ["f64"] * seeds)


def sweep(op: str, callee: str, sets: list[int], result: str, outputs: list[str], extra: str = "") -> str:
    """`outputs` names the results. `extra` is a tape operand, attributes or both, around a `|`."""
    lanes = 1 if len(sets) == 4 else len(sets) - 1
    names, types = operands(*sets, seeds=lanes if op == "reverse" else 0)
    tape, _, attributes = extra.partition("|")
    activities = ", ".join(["dup"] * (4 if len(sets) == 4 else 2) + ["const"])
    assigned = f"{', '.join(outputs)} = " if outputs else ""
    results = ", ".join("!llvm.ptr" if name == "%recorded" else "f64" for name in outputs)
    call = f"{assigned}ad.{op} @{callee}({names}) {tape}"
    return f"{call} [{activities}] -> [{result}] {attributes} : ({types}) -> ({results})"


def report(*slots: int) -> list[str]:
    return [f"affine.store %r{slot}, %out[{slot}] : {OUT}" for slot in slots]


def split(f: str, mode: str) -> list[str]:
    lines = ["%index = arith.index_cast %step : i32 to index", "%next = scf.index_switch %index -> !llvm.ptr"]
    for step in REPLAYS[mode]:
        extra = "tape(%tape : !llvm.ptr)|" + "{keep_tape}" * (step in (1, 3))
        if step <= 2:
            body = [sweep("reverse", f, [0, 1], "activenoneed", [], extra)]
        else:
            body = [sweep("forward", f, [0, 1], "dupnoneed", ["%r1"], extra), *report(1)]
        lines += [f"case {step} {{", *body, "scf.yield %tape : !llvm.ptr", "}"]
    record = sweep("record", f, [0, 1], "active", ["%recorded", "%r0"])
    return [*lines, "default {", record, *report(0), "scf.yield %recorded : !llvm.ptr", "}", "return %next : !llvm.ptr"]


def request(name: str, mode: str) -> str:
    f, one, before = f"program_{name}", "%one = arith.constant 1.0 : f64", []
    if mode in REPLAYS:
        body = split(f, mode)
    else:
        outer, _, inner = mode.removesuffix("_wide").partition("_over_")
        sets, extra = ([0, 1, 2], "|{width = 2}") if mode.endswith("_wide") else ([0, 1], "")
        if inner:
            tangent = [sweep("forward", f, sets, "dupnoneed", ["%t"])]
            gradient = [sweep("reverse", f, sets, "activenoneed", []), "%t = arith.constant 0.0 : f64"]
            f, sets = f"inner_{name}", [0, 2, 1, 3]
            head = f"func.func private @{f}(%x0: {X}, %x1: {X}, %y0: {Y}, %y1: {Y}, %k: {K}) -> f64 {{"
            before = [head, one, *(tangent if inner == "forward" else gradient), "return %t : f64", "}"]
        slots = range(1 if outer == "reverse" else 3 if extra else 2)
        call = sweep(outer, f, sets, "active" if outer == "reverse" else "dup", [f"%r{i}" for i in slots], extra)
        body = [call, *report(*slots), "return %tape : !llvm.ptr"]
    buffers = ", ".join(f"%x{i}: {X}, %y{i}: {Y}" for i in range(4))
    head = f"func.func @entry_{name}(%step: i32, %tape: !llvm.ptr, %out: {OUT}, %k: {K}, {buffers}) -> !llvm.ptr"
    return "\n".join([*before, head + " attributes {llvm.emit_c_interface} {", one, *body, "}\n"])
