"""Checks each `@case_*(%x: memref<?xf64>) -> f64` of a file in every mode.

usage: check.py FILE SCRATCH [CASE...]. The program that it builds, modes.c, compares
derivatives with finite differences, under AddressSanitizer.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
REQUESTS = """
func.func @NAME_value(%x: !x) -> f64 {
  %y = call @case_NAME(%x) : (!x) -> f64
  return %y : f64
}
func.func @NAME_forward(%x: !x, %u: !x, %v: !x) -> f64 {
  %du, %dv = ad.forward @case_NAME(%x, %u, %v) [dup] -> [dupnoneed] {width = 2} : (!x, !x, !x) -> (f64, f64)
  %d = arith.subf %du, %dv : f64
  return %d : f64
}
func.func @NAME_reverse(%x: !x, %dx: !x) -> f64 {
  %one = arith.constant 1.0 : f64
  %y = ad.reverse @case_NAME(%x, %dx, %one) [dup] -> [active] : (!x, !x, f64) -> f64
  return %y : f64
}
func.func @NAME_split(%x: !x, %dx: !x, %u: !x) -> f64 {
  %one = arith.constant 1.0 : f64
  %tape = ad.record @case_NAME(%x, %dx) [dup] -> [activenoneed] : (!x, !x) -> !llvm.ptr
  call @spoil(%x) : (!x) -> ()
  ad.reverse @case_NAME(%x, %dx, %one) tape(%tape : !llvm.ptr) [dup] -> [activenoneed] {keep_tape}
      : (!x, !x, f64) -> ()
  call @swap(%dx, %u) : (!x, !x) -> ()
  %d = ad.forward @case_NAME(%x, %dx) tape(%tape : !llvm.ptr) [dup] -> [dupnoneed] : (!x, !x) -> f64
  call @swap(%dx, %u) : (!x, !x) -> ()
  return %d : f64
}
func.func @NAME_second(%x: !x, %dx: !x, %u: !x, %ddx: !x) -> f64 {
  %d = ad.forward @NAME_reverse(%x, %u, %dx, %ddx) [dup, dup] -> [dupnoneed] : (!x, !x, !x, !x) -> f64
  return %d : f64
}
func.func @NAME_twice(%x: !x, %dx: !x, %h: !x, %u: !x) -> f64 {
  %y = ad.reverse @NAME_reverse(%x, %h, %dx, %u) [dup, dup] -> [const] : (!x, !x, !x, !x) -> f64
  return %y : f64
}
"""


def main():
    source, scratch = Path(sys.argv[1]).read_text(), Path(sys.argv[2])
    names = sys.argv[3:] or re.findall(r"func\.func @case_(\w+)", source)
    scratch.mkdir(parents=True, exist_ok=True)
    requests = re.sub(r"(func\.func @NAME.*) \{", r"\1 attributes {llvm.emit_c_interface} {", REQUESTS)
    helpers = (HERE / "helpers.mlir").read_text()
    # The alias shares the first line, so that messages have the file's line numbers.
    text = "!x = memref<?xf64> " + source + helpers + "".join(requests.replace("NAME", name) for name in names)
    (scratch / "all.mlir").write_text(text)
    (scratch / "cases.h").write_text("".join(f"CASE({name})\n" for name in names))
    for command in [
        ["ad-opt", "all.mlir", "--ad-pipeline", "--emit-llvm", "-o", "all.ll"],
        ["opt", "all.ll", "-passes=forceattrs", "-force-attribute=sanitize_address", "-o", "all.bc"],
        ["clang", "-fsanitize=address", "-Wno-override-module", "-I.", "all.bc", str(HERE / "modes.c"), "-lm"],
        ["./a.out"],
    ]:
        if subprocess.run(command, cwd=scratch, check=False).returncode:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
