"""Checks the derivatives of random C programs against hyper-dual numbers.

    check.py --plugin build/lib/ADPlugin.so --seeds 1-100 --reduce failures

A failure names its seed, level, tape and mode; --reduce also writes the smallest program found
that fails the same way.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.dont_write_bytecode = True
from generate import Generator  # noqa: E402

HERE = Path(__file__).resolve().parent
MODES = "forward,reverse,forward_over_reverse,reverse_over_forward,reverse_over_reverse"


class Failure(Exception):
    """Its arguments are a verdict and a detail."""


def run(stage, command, **environment):
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)
    except subprocess.TimeoutExpired:
        raise Failure(f"{stage} timeout", "") from None
    if done.returncode != 0:
        crashed = done.returncode < 0 or "Stack dump" in done.stderr
        lines = [line for line in done.stderr.splitlines() if "error" in line.lower()]
        detail = (lines or done.stderr.splitlines() or [f"status {done.returncode}"])[0]
        raise Failure(f"{stage} {'crash' if crashed else 'error'}", detail[:300])
    return done.stdout


class Checker:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder

    def evaluate(self, stage, source, flags, **environment):
        """Builds and runs `source`; returns the numbers that it prints for each mode."""
        program = f'-DPROGRAM="{self.folder / "program.inc"}"'
        binary = self.folder / "binary"
        command = [self.options.clang, "-w", "-ffp-contract=off", program, *flags, HERE / source]
        run(stage, [*command, "-lm", "-o", binary], **environment)
        numbers = defaultdict(list)
        for line in run(f"{stage} run", [binary], ASAN_OPTIONS="detect_leaks=0").splitlines():
            mode, number = line.split()
            numbers[mode].append(float(number))
        return numbers

    def load(self, text, *flags):
        (self.folder / "program.inc").write_text(text)
        # Adjoints are summed in another order, and in single precision where the program is.
        self.tolerance = 1e-4 if "NARROW" in text else 1e-9
        self.expected = self.evaluate("oracle", "oracle.cpp", ["-fno-exceptions", *flags])

    def check(self, level, tape, modes):
        flags = [f"-{level}", "-gline-tables-only", f"-fpass-plugin={self.options.plugin}"]
        flags += [f"-D{mode.upper()}" for mode in modes] + self.options.flags.split()
        setting = "tape-everything" if tape == "everything" else ""
        found = self.evaluate("plugin", "derivatives.c", flags, MLIR_AD_OPTIONS=setting)
        for mode in modes:
            scale = max(1, *map(abs, self.expected[mode]))
            for i, (got, want) in enumerate(zip(found[mode], self.expected[mode], strict=True)):
                if not abs(got - want) <= self.tolerance * scale:
                    raise Failure("wrong", f"number {i} is {got:.12g}, expected {want:.12g}")

    def find_failure(self, level, tape, modes):
        """The first mode that fails and how, or None. All modes share a build if they pass."""
        try:
            return self.check(level, tape, modes)
        except Failure as failure:
            if len(modes) == 1:
                return modes[0], *failure.args
            alone = (self.find_failure(level, tape, [mode]) for mode in modes)
            return next(filter(None, alone), (",".join(modes), *failure.args))

    def reduce(self, text, level, tape, mode, verdict):
        """Drops blocks and assignments while the failure stays. Declarations stay with their
        blocks, since they are what initialises memory."""

        def still_fails(lines):
            try:
                self.load("\n".join(lines), "-Werror=return-type")
            except Failure:
                return False
            found = self.find_failure(level, tape, mode.split(","))
            return found is not None and found[1] == verdict

        lines, start = text.splitlines(), 0
        while start < len(lines):
            end = find_statement_end(lines, start)
            if end and still_fails(lines[:start] + lines[end:]):
                del lines[start:end]
            else:
                start += 1
        return "\n".join(lines) + "\n"


def find_statement_end(lines, start):
    if lines[start].endswith("// assignment"):
        return start + 1
    if lines[start] != "{":
        return None
    depths = itertools.accumulate(line.count("{") - line.count("}") for line in lines[start:])
    return start + 1 + list(depths).index(0)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugin", required=True)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--seeds", default="1-10", help="a range, or one number")
    parser.add_argument("--levels", default="O0,O2")
    parser.add_argument("--tapes", default="planned,everything")
    parser.add_argument("--modes", default=MODES)
    parser.add_argument("--features", help="use these in every program")
    parser.add_argument("--flags", default="", help="more flags for Clang")
    parser.add_argument("--reduce", type=Path, metavar="FOLDER")
    return parser.parse_args()


def main():
    options = parse_options()
    bounds = [int(bound) for bound in options.seeds.split("-")]
    settings = list(itertools.product(options.levels.split(","), options.tapes.split(",")))
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(options, Path(folder))
        for seed in range(bounds[0], bounds[-1] + 1):
            text = Generator(seed, options.features and options.features.split(",")).program()
            checker.load(text)
            for level, tape in settings:
                if found := checker.find_failure(level, tape, options.modes.split(",")):
                    failures += 1
                    print(seed, level, tape, *found, text.splitlines()[0], flush=True)
                    if options.reduce:
                        options.reduce.mkdir(exist_ok=True)
                        small = checker.reduce(text, level, tape, *found[:2])
                        (options.reduce / f"{seed}.inc").write_text(small)
                    break
    print(f"{failures} of {bounds[-1] - bounds[0] + 1} programs failed")
    return failures != 0


sys.exit(main())
