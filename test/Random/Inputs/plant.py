#!/usr/bin/env python3
"""Plants faults in a scratch copy of the tree, one at a time, and reports which the random C programs catch.

    plant.py --scratch /tmp/planted --seeds 1-500

A fault is caught by a program that fails with it and is right without it.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

sys.dont_write_bytecode = True
import check  # noqa: E402
from batch import HERE, Tools  # noqa: E402

ROOT = HERE.parents[2]
MAKE = "sh -c 'cmake -S . -B build -G Ninja && ninja -C build ADPlugin'"


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    right: str
    wrong: str

    def apply(self, text: str) -> str | None:
        """Ignores how the code is laid out. Gives None unless it occurs exactly once."""
        pattern = r"\s*".join(map(re.escape, self.right.split()))
        changed, count = re.subn(pattern, lambda _: self.wrong, text)
        return changed if count == 1 else None


FAULTS = [
    Fault(
        "dropped-zeroing",
        "lib/Rules/ADRules.cpp",
        "b.linear<StoreOp>(b.zero(type), memory, indices, op.getMixed());",
        "",
    ),
    Fault(
        "arguments-never-alias",
        "lib/Analysis/ActivityAnalysis.cpp",
        "if (object.unaliased) return true;",
        "return true;",
    ),
    Fault("load-not-taped", "lib/Passes/MinimumCut.cpp", "op->hasAttr(attr::reloadable)", "isa<LLVM::LoadOp>(op)"),
    Fault("loop-not-reversed", "lib/Passes/LoopOrder.cpp", "areDisjoint(left, right)) continue;", "true) continue;"),
    Fault(
        "zero-times-nan",
        "lib/Passes/ZeroGuards.cpp",
        "if (!op->hasAttr(attr::linear) || analysis.infinite.contains(op)) return;",
        "if (op->hasAttr(attr::linear)) return op.setPlain(true); return;",
    ),
    Fault(
        "constant-taken-as-active", "lib/Passes/ShadowMemory.cpp", "if (!analysis.mayLackShadow(memory))", "if (memory)"
    ),
    Fault("else-arm-forgotten", "lib/Passes/Transpose.cpp", "|| after[1][i] != before[i]", ""),
    Fault("copy-not-transposed", "lib/Rules/ADRules.cpp", "source && !op.getTransposed()", "false"),
    Fault(
        "second-order-term-lost",
        "lib/Rules/ADRules.cpp",
        "{std::pair(left, right), {right, left}}",
        "{std::pair(left, right)}",
    ),
    Fault(
        "realloc-leaks-shadow",
        "lib/Rules/Allocators.cpp",
        "LLVM::LLVMVoidType::get(b.getContext()), oldShadow)",
        "LLVM::LLVMVoidType::get(b.getContext()), null)",
    ),
]


def copy_tree(scratch: Path) -> None:
    """Leaves unchanged files alone, so that a second run builds little."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    for name in filter(None, listed.split("\0")):
        source, copy = ROOT / name, scratch / name
        if source.is_file() and not (copy.exists() and copy.read_bytes() == source.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)


def make_plugin(options: argparse.Namespace, name: str) -> str:
    made = subprocess.run(shlex.split(options.make), cwd=options.scratch, capture_output=True, text=True)
    if made.returncode != 0:
        sys.exit(f"{made.stdout}{made.stderr}error: cannot build '{name}'")
    return str(shutil.copy(options.build / "lib" / "ADPlugin.so", options.build / f"{name}.so"))


def hunt(options: argparse.Namespace, clean: Tools, faulty: Tools) -> str | None:
    count = 0
    for work in check.plan(options):
        for setting, trial, outcome in check.check_seeds(options, faulty, work):
            count += 1
            if outcome.verdict in ("right", "refused") or check.check(clean, setting, [trial])[0].verdict != "right":
                continue
            return f"{outcome.verdict} in program {count} of the run (seed {trial.program.name}, {trial.mode})"
    return None


def main() -> int:
    parser = check.make_parser(__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="a folder outside the tree")
    parser.add_argument("--make", default=MAKE, help="the command that makes build/lib/ADPlugin.so there")
    parser.add_argument("--faults", nargs="+", choices=[fault.name for fault in FAULTS])
    options = parser.parse_args()
    options.scratch = options.scratch.resolve()
    if options.scratch.is_relative_to(ROOT):
        parser.error("--scratch must be outside the tree")
    options.build = options.scratch / "build"
    copy_tree(options.scratch)
    plugin = make_plugin(options, "clean")
    clean = replace(check.make_tools(options), plugin=plugin)
    faults, caught = [fault for fault in FAULTS if not options.faults or fault.name in options.faults], 0
    for fault in faults:
        path = options.scratch / fault.file
        text = path.read_text()
        if (changed := fault.apply(text)) is None:
            print(f"{fault.name:26} not planted: {fault.file} has changed", flush=True)
            continue
        path.write_text(changed)
        try:
            found = hunt(options, clean, replace(clean, plugin=make_plugin(options, "faulty")))
        finally:
            path.write_text(text)
        caught += found is not None
        print(f"{fault.name:26} {found or 'MISSED'}", flush=True)
    print(f"caught {caught} of {len(faults)}")
    return int(caught != len(faults))


if __name__ == "__main__":
    sys.exit(main())
