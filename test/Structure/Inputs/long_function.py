"""Prints a loop whose body is COUNT branches in a row; every other one may return."""

import sys

count = int(sys.argv[1])
print("func.func @f(%x: f64, %limit: f64) -> f64 {\n  cf.br ^b0(%x : f64)")
for i in range(count):
    other = f"^b{i + 1}" if i % 2 else "^exit"
    print(f"""^b{i}(%v{i}: f64):
  %c{i} = arith.cmpf olt, %v{i}, %limit : f64
  cf.cond_br %c{i}, ^a{i}, {other}(%v{i} : f64)
^a{i}:
  %w{i} = math.exp %v{i} : f64
  cf.br ^b{i + 1}(%w{i} : f64)""")
print(f"^b{count}(%next: f64):\n  cf.br ^b0(%next : f64)")
print("^exit(%result: f64):\n  return %result : f64\n}")
