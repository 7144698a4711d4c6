#!/usr/bin/env python3
"""Plants faults in a scratch copy of the tree, and reports which the random C programs catch.

    plant.py --scratch /tmp/planted --seeds 1-500

The copy is built once; an environment variable switches each fault on. A fault is caught by
a program that fails with it and is right without it.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True
import check  # noqa: E402
from batch import HERE, Tools  # noqa: E402

ROOT = HERE.parents[2]
MAKE = "sh -c 'cmake -S . -B build -G Ninja && ninja -C build ADPlugin'"


@dataclass(frozen=True)
class Fault:
    """In `wrong`, `$` stands for the code `right`, and PLANTED says whether the fault is switched on."""

    name: str
    file: str
    right: str
    wrong: str

    @property
    def switch(self) -> str:
        return "AD_PLANTED_" + self.name.upper().replace("-", "_")

    def apply(self, text: str) -> str | None:
        """Ignores how the code is laid out. Gives None unless it occurs exactly once."""
        pattern = r"\s*".join(map(re.escape, self.right.split()))
        wrong = self.wrong.replace("PLANTED", f'(::getenv("{self.switch}") != nullptr)')
        changed, count = re.subn(pattern, lambda found: wrong.replace("$", found[0]), text)
        return changed if count == 1 else None


RULES, PASSES = "lib/Rules/ADRules.cpp", "lib/Passes/"
FAULTS = [
    Fault("dropped-zeroing", RULES, "b.linear<StoreOp>(b.zero(type), memory,", "if (!PLANTED) $"),
    Fault("arguments-never-alias", "lib/Analysis/Reloads.cpp", "bool isShared = !object.isOwn()", "$ && !PLANTED"),
    Fault(
        "load-not-taped",
        PASSES + "MinimumCut.cpp",
        "op->hasAttr(attr::reloadable)",
        "($ || (PLANTED && isa<LLVM::LoadOp>(op)))",
    ),
    Fault("loop-not-reversed", PASSES + "LoopOrder.cpp", "areDisjoint(left, right)", "($ || PLANTED)"),
    Fault(
        "zero-times-nan",
        PASSES + "ZeroGuards.cpp",
        "analysis.infinite.contains(op))",
        "(PLANTED && (op.setPlain(true), true)) || $",
    ),
    Fault(
        "constant-taken-as-active", PASSES + "ShadowMemory.cpp", "if (!analysis.mayLackShadow(memory)", "$ || PLANTED"
    ),
    Fault(
        "else-arm-forgotten",
        PASSES + "Transpose.cpp",
        "if (after[0][i] == after[1][i]",
        "$ || (PLANTED && after[0][i] == before[i])",
    ),
    Fault("copy-not-transposed", RULES, "source && !op.getTransposed()", "$ && !PLANTED"),
    Fault("second-order-term-lost", RULES, "sum = b.add(sum, term);", "if (!PLANTED || factor == left) $"),
    Fault(
        "shadow-not-freed", "lib/Rules/Allocators.cpp", "freeShadow(b, call, call->getOperand(0));", "if (!PLANTED) $"
    ),
]


def plant(scratch: Path) -> list[Fault]:
    """Copies the tree with every fault in it, and gives those that still fit the code."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    planted = []
    for name in listed.split("\0"):
        source, copy = ROOT / name, scratch / name
        if not source.is_file():
            continue
        content = source.read_bytes()
        for fault in FAULTS:
            if fault.file == name and (changed := fault.apply(content.decode())):
                content = changed.encode()
                planted.append(fault)
        # A file that has not changed keeps its time, so a second run builds little.
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            shutil.copymode(source, copy)
    return planted


def hunt(options: argparse.Namespace, tools: Tools, fault: Fault) -> str | None:
    count = 0
    for work in check.plan(options):
        os.environ[fault.switch] = "1"
        results = check.check_seeds(options, tools, work)
        del os.environ[fault.switch]
        for setting, trial, outcome in results:
            count += 1
            if (
                outcome.verdict not in ("right", "refused")
                and check.check(tools, setting, [trial])[0].verdict == "right"
            ):
                return f"{outcome.verdict} in program {count} of the run (seed {trial.program.name}, {trial.mode})"
    return None


def main() -> int:
    parser = check.make_parser(__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="a folder outside the tree")
    parser.add_argument("--make", default=MAKE, help="the command that makes build/lib/ADPlugin.so there")
    parser.add_argument("--faults", nargs="+", choices=[fault.name for fault in FAULTS])
    options = parser.parse_args()
    scratch = options.scratch.resolve()
    if scratch.is_relative_to(ROOT):
        parser.error("--scratch must be outside the tree")
    planted = plant(scratch)
    if subprocess.run(shlex.split(options.make), cwd=scratch, stdout=sys.stderr).returncode != 0:
        sys.exit("error: the copy with the faults does not build")
    options.build = scratch / "build"
    tools, caught = check.make_tools(options), 0
    faults = [fault for fault in FAULTS if not options.faults or fault.name in options.faults]
    for fault in faults:
        found = hunt(options, tools, fault) if fault in planted else None
        caught += found is not None
        missed = "MISSED" if fault in planted else f"not planted: {fault.file} has changed"
        print(f"{fault.name:26} {found or missed}", flush=True)
    print(f"caught {caught} of {len(faults)}")
    return int(caught != len(faults))


if __name__ == "__main__":
    sys.exit(main())
