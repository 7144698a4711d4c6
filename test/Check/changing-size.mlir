// A result whose size changes between the points of a difference gives no verdict.
// RUN: ad-opt %s --ad-pipeline=check --emit-llvm -o %t.ll
// RUN: %clang -w %t.ll -lm -o %t && %t 2>&1 | FileCheck %s
// CHECK: is not checked: the size of its result depends on its inputs

func.func private @repeat(%x: f64) -> tensor<?xf64> {
  %two = arith.constant 2.0 : f64
  %few = arith.constant 1 : index
  %many = arith.constant 3 : index
  %isTwo = arith.cmpf oeq, %x, %two : f64
  %count = arith.select %isTwo, %few, %many : index
  %copies = tensor.splat %x[%count] : tensor<?xf64>
  return %copies : tensor<?xf64>
}

func.func @main() -> i32 {
  %two = arith.constant 2.0 : f64
  %y, %dy = ad.forward @repeat(%two, %two) [dup] -> [dup] : (f64, f64) -> (tensor<?xf64>, tensor<?xf64>)
  %status = arith.constant 0 : i32
  return %status : i32
}
