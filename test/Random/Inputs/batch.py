"""Builds and runs a batch of programs that share a level and a tape setting."""

import hashlib
import os
import re
import resource
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from generator import Program
from mlir_requests import request

HERE = Path(__file__).resolve().parent
CPU_SECONDS = 120
# Fresh and freed memory holds garbage, and the heap's statistics are exact.
STRICT_HEAP = "glibc.malloc.perturb=184:glibc.malloc.tcache_count=0"


@dataclass(frozen=True)
class Setting:
    level: str
    tape: str


@dataclass(frozen=True)
class Trial:
    program: Program
    mode: str


@dataclass(frozen=True)
class Outcome:
    """The verdict is right, refused, stopped (refused at run time), wrong, leak, fault, crash or oracle."""

    verdict: str
    detail: str = ""


class BuildFailure(Exception):
    def __init__(self, outcome: Outcome, output: str) -> None:
        self.outcome, self.output = outcome, output


def run(command: Sequence[str | Path], **environment: str) -> subprocess.CompletedProcess[str]:
    # A limit on CPU time, unlike a timeout, holds on a busy machine.
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | environment, preexec_fn=limit
    )


def build(blame: str, command: Sequence[str | Path], **environment: str) -> None:
    done = run(command, **environment)
    if done.returncode == 0:
        return
    crashed = done.returncode != 1 or re.search("Stack dump|internal error|' op ", done.stderr)
    errors = re.findall("error: (.*)", done.stderr) or [f"status {done.returncode}"]
    raise BuildFailure(Outcome("crash" if crashed and blame == "refused" else blame, errors[0][:300]), done.stderr)


def read_outcome(text: str) -> Outcome:
    if stop := re.search("error: (.*)", text):
        return Outcome("stopped", stop[1][:300])
    verdict, detail = re.split(r"[:,]? |$", text.strip(), maxsplit=1)
    if verdict not in ("right", "wrong", "leak", "oracle"):
        return Outcome("fault", " ".join(text.split()))
    return Outcome(verdict, detail)


@dataclass(frozen=True)
class Tools:
    clang: str
    plugin: str
    ad_opt: str
    flags: tuple[str, ...]
    harness: Path


def build_harness(clang: str, folder: Path) -> Path:
    """Gives the object file, which is kept in `folder` for as long as its sources stay the same."""
    sources = b"".join(path.read_bytes() for path in sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")]))
    harness = folder / f"harness-{hashlib.sha256(sources).hexdigest()[:16]}.o"
    if not harness.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = harness.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++20", "-O1", "-fno-exceptions", "-fno-strict-aliasing", "-ffp-contract=off", "-r"]
        build("oracle", [clang, *flags, HERE / "harness.cpp", HERE / "oracle.cpp", "-o", unfinished])
        unfinished.rename(harness)
    return harness


class Batch:
    def __init__(self, tools: Tools, setting: Setting, folder: Path) -> None:
        self.tools, self.setting, self.folder = tools, setting, folder
        self.outcomes: dict[str, Outcome] = {}
        self.objects: list[Path] = []

    def differentiate(self, trials: Sequence[Trial]) -> Path:
        tools, everything = self.tools, self.setting.tape == "everything"
        output = self.folder / f"{len(self.objects)}.o"
        flags = ["-w", f"-{self.setting.level}", "-ffp-contract=off", *tools.flags, "-c", "-o", str(output)]
        if trials[0].program.mlir:
            source, lowered = self.folder / "batch.mlir", self.folder / "batch.ll"
            source.write_text("".join(t.program.mlir + request(t.program.name, t.mode) for t in trials))
            pipeline = "--ad-pipeline" + "=tape-everything" * everything
            build("refused", [tools.ad_opt, source, "--mlir-disable-threading", pipeline, "--emit-llvm", "-o", lowered])
            build("crash", [tools.clang, *flags, lowered])
        else:
            source = self.folder / "batch.c"
            source.write_text("".join(f'#line 1 "{t.program.name}.c"\n{with_request(t)}' for t in trials))
            flags += ["-gline-tables-only", f"-fpass-plugin={tools.plugin}", "-include", str(HERE / "requests.h")]
            build("refused", [tools.clang, *flags, source], MLIR_AD_OPTIONS="tape-everything" * everything)
        return output

    def compile(self, trials: Sequence[Trial]) -> None:
        """Sets aside the programs that an error names, or else halves the batch."""
        if not trials:
            return
        try:
            self.objects.append(self.differentiate(trials))
        except BuildFailure as failure:
            if len(trials) == 1:
                self.outcomes[trials[0].program.name] = failure.outcome
                return
            named = [t for t in trials if re.search(rf"\b{t.program.name}\.c:", failure.output)]
            first = named if 0 < len(named) < len(trials) else trials[: len(trials) // 2]
            self.compile(first)
            self.compile([t for t in trials if t not in first])

    def execute(self, trials: Sequence[Trial]) -> None:
        texts, rows = ['#include "oracle.h"'], []
        for trial in trials:
            name = trial.program.name
            if trial.program.mlir:
                declaration, entry = f"MLIRRequest _mlir_ciface_entry_{name}", f"call_mlir<_mlir_ciface_entry_{name}>"
            else:
                declaration, entry = f"void entry_{name}(job *)", f"entry_{name}"
            texts.append(f'extern "C" {declaration};\nnamespace twin {{\n#line 1 "{name}.c"\n{trial.program.c}}}')
            rows.append(f'{{"{name}", "{trial.mode}", {entry}, (void *)twin::program_{name}}},')
        source, binary = self.folder / "oracle.cpp", self.folder / "batch"
        source.write_text("\n".join([*texts, "extern const trial trials[] = {", *rows, "{}};\n"]))
        flags = ["-w", "-fno-exceptions", "-Wno-c++11-narrowing", "-Wno-non-pod-varargs", f"-I{HERE}", "-lm"]
        build("oracle", [self.tools.clang, source, *self.objects, self.tools.harness, *flags, "-o", binary])
        output = run([binary], GLIBC_TUNABLES=STRICT_HEAP).stdout
        for name, text in re.findall(r"^@(\w+) ([^@]*)", output, re.MULTILINE):
            self.outcomes[name] = read_outcome(text)

    def check(self, trials: Sequence[Trial], execute: bool) -> list[Outcome]:
        self.compile(trials)
        failure = Outcome("oracle", "the harness did not report")
        built = [trial for trial in trials if trial.program.name not in self.outcomes]
        if built and execute:
            try:
                self.execute(built)
            except BuildFailure as error:
                failure = error.outcome
        return [self.outcomes.get(trial.program.name, failure) for trial in trials]


def with_request(trial: Trial) -> str:
    name = trial.program.name
    return f"{trial.program.c}{trial.mode}(entry_{name}, program_{name})\n"
