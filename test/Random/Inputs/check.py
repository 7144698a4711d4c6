#!/usr/bin/env python3
"""Checks the derivatives of random programs against an independent oracle. See docs/testing.md.

    check.py --build build --seeds 1-20000 --reduce failures

A seed fixes a program, and the level, tape and mode that it gets from those allowed.
"""

import argparse
import itertools
import random
import re
import resource
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True
from batch import Batch, Outcome, Setting, Tools, Trial, build_harness, with_request  # noqa: E402
from c_programs import CGenerator  # noqa: E402
from generator import Program  # noqa: E402
from mlir_programs import MLIRGenerator  # noqa: E402
from mlir_requests import request  # noqa: E402

# How often each is drawn. The cheap ones come up most, so that a run covers more programs.
LEVELS = {"O0": 12, "O1": 1, "O2": 2, "O3": 1, "Os": 1}
TAPES = {"planned": 3, "everything": 1}
MODES = {
    "forward": 10,
    "reverse": 30,
    "forward_wide": 4,
    "reverse_wide": 4,
    "split_forward": 4,
    "split_reverse": 6,
    "reused_forward": 2,
    "reused_reverse": 2,
    "forward_over_forward": 2,
    "forward_over_reverse": 3,
    "reverse_over_forward": 2,
    "reverse_over_reverse": 2,
}
REFUSALS = ("refused", "stopped")

Work = tuple[Setting, list[tuple[int, str]]]
Result = tuple[Setting, Trial, Outcome]


def generate(options: argparse.Namespace, seed: int, omitted: frozenset[int] = frozenset()) -> Program:
    return (MLIRGenerator if options.language == "mlir" else CGenerator)(seed, omitted, options.features).program()


def check(tools: Tools, setting: Setting, trials: Sequence[Trial], execute: bool = True) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        return Batch(tools, setting, Path(folder)).check(trials, execute)


def plan(options: argparse.Namespace) -> Iterator[Work]:
    """Gathers the seeds that drew the same setting into batches."""
    waiting: dict[Setting, list[tuple[int, str]]] = defaultdict(list)
    for seed in options.seeds:
        rng = random.Random(f"setting {seed}")
        level, tape, mode = (
            rng.choices(allowed, [weights[name] for name in allowed])[0]
            for allowed, weights in ((options.levels, LEVELS), (options.tapes, TAPES), (options.modes, MODES))
        )
        setting = Setting(level, tape)
        waiting[setting].append((seed, mode))
        if len(waiting[setting]) == options.batch:
            yield setting, waiting.pop(setting)
    yield from waiting.items()


def check_seeds(options: argparse.Namespace, tools: Tools, work: Work) -> list[Result]:
    setting, seeds = work
    trials = [Trial(generate(options, seed), mode) for seed, mode in seeds]
    return [(setting, *pair) for pair in zip(trials, check(tools, setting, trials))]


def check_files(options: argparse.Namespace, tools: Tools) -> Iterator[list[Result]]:
    """Runs each kept program with the setting and mode in its first line."""
    batches = defaultdict(list)
    for path in options.files:
        text = path.read_text()
        level, tape, mode = text.split()[1:4]
        twin, mlir = (path.with_suffix(".twin").read_text(), text) if path.suffix == ".mlir" else (text, "")
        program = Program(re.findall(r"program_(\w+)", text)[0], twin, mlir)
        batches[Setting(level, tape), bool(mlir)].append(Trial(program, mode))
    for (setting, _), trials in batches.items():
        yield [(setting, *pair) for pair in zip(trials, check(tools, setting, trials))]


def kind_of(outcome: Outcome) -> str:
    return (
        outcome.verdict
        if outcome.verdict in ("wrong", "leak")
        else re.sub(r"\d+", "N", f"{outcome.verdict} {outcome.detail}")
    )


def reduce(options: argparse.Namespace, tools: Tools, result: Result) -> None:
    """Omits statements and subexpressions, outermost first, while the failure stays."""
    setting, trial, outcome = result
    omitted: frozenset[int] = frozenset()
    for part in range(trial.program.parts):
        smaller = Trial(generate(options, int(trial.program.name), omitted | {part}), trial.mode)
        if (smaller.program.c, smaller.program.mlir) == (trial.program.c, trial.program.mlir):
            continue
        found = check(tools, setting, [smaller], execute=outcome.verdict not in ("refused", "crash"))[0]
        if kind_of(found) == kind_of(outcome):
            trial, outcome, omitted = smaller, found, omitted | {part}
    program, head = trial.program, f"// {setting.level} {setting.tape} {trial.mode}\n"
    options.reduce.mkdir(parents=True, exist_ok=True)
    stem = options.reduce / program.name
    if program.mlir:
        stem.with_suffix(".mlir").write_text(head + program.mlir)
        stem.with_suffix(".twin").write_text(program.c)
        stem.with_suffix(".request.mlir").write_text(program.mlir + request(program.name, trial.mode))
    else:
        stem.with_suffix(".inc").write_text(head + program.c)
        stem.with_suffix(".request.c").write_text('#include "requests.h"\n' + with_request(trial))
    print(f"reduced {stem}: {outcome.verdict} {outcome.detail}", flush=True)


class Tally:
    def __init__(self) -> None:
        self.rows: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, result: Result) -> None:
        setting, trial, outcome = result
        column = "refused" if outcome.verdict in REFUSALS else "right" if outcome.verdict == "right" else "failed"
        names = [f"level {setting.level}", f"tape {setting.tape}", f"mode {trial.mode}"]
        for name in ["all", *names, *(f"feature {feature}" for feature in trial.program.features)]:
            self.rows[name].update(["programs", column, *["non-zero"] * (outcome == Outcome("right"))])

    def print(self, in_full: bool) -> None:
        columns = ("programs", "right", "non-zero", "refused", "failed")
        print(f"{'':28}" + "".join(f"{column:>10}" for column in columns))
        for name in sorted(self.rows) if in_full else ["all"]:
            print(f"{name:28}" + "".join(f"{self.rows[name][column]:10}" for column in columns))
        used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        print(f"{sum(usage.ru_utime + usage.ru_stime for usage in used):.1f} s of CPU time")


def parse_seeds(text: str) -> list[int]:
    ranges = ([int(bound) for bound in piece.split("-")] for piece in text.split(","))
    return list(dict.fromkeys(itertools.chain.from_iterable(range(r[0], r[-1] + 1) for r in ranges)))


def make_parser(description: str) -> argparse.ArgumentParser:
    """The options that choose the programs and the compiler."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--seeds", type=parse_seeds, default="1-100", help="such as 1-100,250")
    for name, known in (("levels", LEVELS), ("tapes", TAPES), ("modes", MODES)):
        parser.add_argument(f"--{name}", nargs="+", choices=known, default=list(known))
    parser.add_argument("--features", nargs="+", default=[], help="use these in every program")
    parser.add_argument("--flags", default="", help="more flags for Clang")
    parser.add_argument("--batch", type=int, default=16, help="programs per translation unit")
    parser.set_defaults(language="c")
    return parser


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="reduced programs to run instead of random ones")
    parser.add_argument("--build", type=Path, default="build", help="holds bin/ad-opt and lib/ADPlugin.so")
    parser.add_argument("--language", choices=("c", "mlir"), default="c")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reduce", type=Path, metavar="FOLDER", help="write each failure there, reduced")
    parser.add_argument("--refusals", type=float, default=0, metavar="PERCENT", help="tolerate this many")
    parser.add_argument("--table", action="store_true", help="count by feature, level, tape and mode")
    return parser.parse_args()


def make_tools(options: argparse.Namespace) -> Tools:
    plugin, ad_opt = (str(options.build.resolve() / path) for path in ("lib/ADPlugin.so", "bin/ad-opt"))
    harness = build_harness(options.clang, options.build / "test" / "Random")
    return Tools(options.clang, plugin, ad_opt, tuple(options.flags.split()), harness)


def main() -> int:
    options, tally = parse_options(), Tally()
    tools = make_tools(options)
    # An interrupt is for this process alone, so that it does not look like a crash of the compiler.
    with ProcessPoolExecutor(options.jobs, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)) as pool:
        batches = (
            check_files(options, tools)
            if options.files
            else pool.map(partial(check_seeds, options, tools), plan(options))
        )
        try:
            for result in itertools.chain.from_iterable(batches):
                setting, trial, outcome = result
                tally.add(result)
                if outcome.verdict == "right":
                    continue
                where = f"{trial.program.name} {setting.level} {setting.tape} {trial.mode}"
                print(
                    f"{where} {outcome.verdict} {outcome.detail} [{' '.join(sorted(trial.program.features))}]",
                    flush=True,
                )
                if options.reduce and not options.files:
                    reduce(options, tools, result)
        except KeyboardInterrupt:
            print("interrupted")
        pool.shutdown(cancel_futures=True)
    tally.print(options.table)
    total = tally.rows["all"]
    return int(total["failed"] > 0 or 100 * total["refused"] > options.refusals * total["programs"])


if __name__ == "__main__":
    sys.exit(main())
