"""Prints a module of functions with random control flow, and a main that prints their results.

Usage: random_cfg.py SEED COUNT. Every block spends fuel, so each function returns. Blocks use
their arguments and the values of their dominators, and log their visits in memory.
"""

import random
import sys

CONSTANTS = [f"  %c{i} = arith.constant {i} : i64" for i in range(40)]


def find_dominators(successors):
    reachable, stack = {0}, [0]
    while stack:
        for target in set(successors[stack.pop()]) - reachable:
            reachable.add(target)
            stack.append(target)
    dominators = {block: set(reachable) for block in reachable} | {0: {0}}
    for _ in reachable:
        for block in reachable - {0}:
            sets = [dominators[p] for p in reachable if block in successors[p]]
            dominators[block] = set.intersection(*sets) | {block}
    return dominators


def make_graph(rng):
    size = rng.choice([3, 6, 10, 20, 90])
    backward = rng.choice([0, 0.1, 0.3])
    reach = rng.choice([2, 4, size])

    def pick(block):
        if rng.random() < backward:
            return rng.randint(0, block)
        return size if rng.random() < 0.1 else min(size, block + rng.randint(1, reach))

    # The first successor is taken when the fuel is spent, so it leads onward.
    return [[block + 1] + [pick(block) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 7]))] for block in range(size)] + [
        []
    ]


def make_function(rng, name):
    successors = make_graph(rng)
    dominators = find_dominators(successors)
    arity = [rng.randint(0, 2) for _ in successors]
    lines = [f"func.func @{name}(%x: i64, %log: memref<2xi64>) -> i64 {{", *CONSTANTS]
    lines += ["  %sum = arith.constant 0 : index", "  %spent = arith.constant 1 : index"]

    def jump(target, values):
        passed = [rng.choice(values) for _ in range(arity[target])]
        types = ", ".join("i64" for _ in passed)
        return f"^b{target}" + (f"({', '.join(passed)} : {types})" if passed else "")

    lines.append(f"  cf.br {jump(0, ['%x', '%c1'])}")
    for b, targets in enumerate(successors):
        values = ["%x"] + [f"%v{d}" for d in sorted(dominators[b] - {b})]
        values += [f"%a{d}_{i}" for d in sorted(dominators[b]) for i in range(arity[d])]
        arguments = ", ".join(f"%a{b}_{i}: i64" for i in range(arity[b]))
        lines += [
            f"^b{b}({arguments}):",
            f"  %m{b} = arith.muli {rng.choice(values)}, %c{rng.randrange(3, 40, 2)} : i64",
            f"  %v{b} = arith.addi %m{b}, {rng.choice(values)} : i64",
        ]
        values.append(f"%v{b}")
        if not targets:
            lines.append(f"  return %v{b} : i64")
            continue
        if len(targets) == 1:
            lines.append(f"  cf.br {jump(targets[0], values)}")
            continue
        lines.append(f"  %k{b} = func.call @choose(%log, %v{b}, %c{len(targets)}) : (memref<2xi64>, i64, i64) -> i64")
        jumps = [jump(target, values) for target in targets]
        if len(targets) > 2:
            cases = "".join(f", {i}: {jumps[i]}" for i in range(1, len(jumps)))
            lines.append(f"  cf.switch %k{b} : i64, [default: {jumps[0]}{cases}]")
        else:
            test, first, second = rng.choice([("eq", *jumps), ("ne", *jumps[::-1])])
            lines.append(f"  %t{b} = arith.cmpi {test}, %k{b}, %c0 : i64")
            lines.append(f"  cf.cond_br %t{b}, {first}, {second}")
    return "\n".join([*lines, "}"])


PRELUDE = """
llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.mlir.global internal constant @format("%ld %ld\\0A\\00")

// Mixes the value into the log, and picks one of `count` ways: 0 once the fuel is spent.
func.func @choose(%log: memref<2xi64>, %value: i64, %count: i64) -> i64 {
  %sum = arith.constant 0 : index
  %spent = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %shift = arith.constant 33 : i64
  %fuel = arith.constant 200 : i64
  %factor = arith.constant 6364136223846793005 : i64
  %old = memref.load %log[%sum] : memref<2xi64>
  %steps = memref.load %log[%spent] : memref<2xi64>
  %more = arith.addi %steps, %one : i64
  %a = arith.addi %old, %value : i64
  %b = arith.addi %a, %more : i64
  %new = arith.muli %b, %factor : i64
  memref.store %new, %log[%sum] : memref<2xi64>
  memref.store %more, %log[%spent] : memref<2xi64>
  %high = arith.shrui %new, %shift : i64
  %way = arith.remui %high, %count : i64
  %empty = arith.cmpi ugt, %more, %fuel : i64
  %result = arith.select %empty, %zero, %way : i64
  return %result : i64
}
"""


def make_main(count):
    calls = "".join(
        f"""
    memref.store %x, %log[%sum] : memref<2xi64>
    memref.store %c0, %log[%spent] : memref<2xi64>
    %r{i} = func.call @f{i}(%x, %log) : (i64, memref<2xi64>) -> i64
    %l{i} = memref.load %log[%sum] : memref<2xi64>
    llvm.call @printf(%format, %r{i}, %l{i}) vararg(!llvm.func<i32 (ptr, ...)>)
        : (!llvm.ptr, i64, i64) -> i32"""
        for i in range(count)
    )
    return f"""
func.func @main() -> i32 {{
{chr(10).join(CONSTANTS)}
  %sum = arith.constant 0 : index
  %spent = arith.constant 1 : index
  %format = llvm.mlir.addressof @format : !llvm.ptr
  %log = memref.alloca() : memref<2xi64>
  scf.for %x = %c1 to %c20 step %c1 : i64 {{{calls}
  }}
  %status = arith.constant 0 : i32
  return %status : i32
}}"""


def main():
    rng, count = random.Random(int(sys.argv[1])), int(sys.argv[2])
    print(PRELUDE)
    for i in range(count):
        print(make_function(rng, f"f{i}"))
    print(make_main(count))


main()
