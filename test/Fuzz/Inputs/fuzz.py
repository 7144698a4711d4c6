"""Feeds ad-opt malformed input, which must get an error or a valid result.

Each seed gives one input, the same on every run. A failing one is kept in --keep.
"""

import argparse
import collections
import pathlib
import random
import re
import subprocess
import sys

import mutate

TESTS = pathlib.Path(__file__).resolve().parents[2]
KINDS = ["mlir", "ll", "bc", "request"]


def run(command, data):
    return subprocess.run(command, input=data, capture_output=True, timeout=120)


def without_comments(text):
    return re.sub(rb"(?m)^\s*(//|;).*\n", b"", text)


def load_samples(tools):
    """The sample cases, and small programs of the tests as unoptimised LLVM IR."""
    mlir = [without_comments(path.read_bytes()) for path in sorted(TESTS.glob("cases/mlir/*.mlir"))]
    ll = [without_comments(path.read_bytes()) for path in sorted(TESTS.glob("cases/llvm/*.ll"))]
    for name in ["markers", "rules", "structs", "struct-rules"]:
        command = [tools / "clang", "-w", "-S", "-emit-llvm", "-o", "-", f"-I{TESTS}/cases"]
        text = subprocess.check_output([*command, "-xc", "-"], input=(TESTS / f"Plugin/{name}.c").read_bytes())
        ll.append(without_comments(text))
    return {"mlir": mlir, "ll": ll, "bc": [run([tools / "llvm-as"], text).stdout for text in ll]}


def make_input(kind, seed, samples):
    rng = random.Random(f"{kind} {seed}")
    if kind == "request":
        return mutate.mangled_request(rng)
    edit = mutate.edit_bytes if kind == "bc" else mutate.mutate_text
    return edit(rng, rng.choice(samples[kind]))


def judge(options, data):
    """Gives the outcome, and what is wrong with it if anything."""
    try:
        done = run([options.ad_opt, "--ad-pipeline", "--emit-llvm"], data)
    except subprocess.TimeoutExpired:
        return "failed", "it hangs"
    messages = done.stderr.decode(errors="replace")
    if done.returncode not in (0, 1) or re.search("internal error|Sanitizer|runtime error", messages):
        return "failed", f"status {done.returncode}\n{messages[:1500]}"
    if done.returncode == 1:
        is_clean = options.expect in messages and not done.stdout
        return ("refused", None) if is_clean else ("failed", "no message, or half an output")
    verified = run([options.llvm_tools / "llvm-as", "-o", "/dev/null"], done.stdout)
    if verified.returncode:
        return "failed", "invalid output\n" + verified.stderr.decode(errors="replace")[:500]
    return "accepted", None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ad-opt", default=TESTS.parent / "build/bin/ad-opt")
    parser.add_argument("--llvm-tools", type=pathlib.Path, default="/usr/lib/llvm-22/bin")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs=2, type=int, default=[1, 1000], metavar=("FIRST", "LAST"))
    parser.add_argument("--keep", type=pathlib.Path, default=".")
    parser.add_argument("--expect", default="error", help="what each refusal has to say")
    options = parser.parse_args()
    samples = load_samples(options.llvm_tools)
    failures = 0
    for kind in options.kinds:
        outcomes = collections.Counter()
        for seed in range(options.seeds[0], options.seeds[1] + 1):
            data = make_input(kind, seed, samples)
            outcome, problem = judge(options, data)
            outcomes[outcome] += 1
            if problem:
                options.keep.mkdir(parents=True, exist_ok=True)
                path = options.keep / f"fuzz-{seed}.{kind}"
                path.write_bytes(data)
                print(f"{path}: {problem}", flush=True)
        print(f"{kind}:", ", ".join(f"{n} {what}" for what, n in sorted(outcomes.items())), flush=True)
        failures += outcomes["failed"]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
