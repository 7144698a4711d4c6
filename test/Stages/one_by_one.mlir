// Each stage runs alone, on the text that the one before it printed.
// RUN: ad-opt %s --ad-specialize -o %t.0
// RUN: ad-opt %t.0 --ad-analyze -o /dev/null 2>&1 | FileCheck %s --check-prefix=ANALYZE
// RUN: ad-opt %t.0 --ad-linearize -o %t.1 && FileCheck %s --check-prefix=LINEAR < %t.1
// RUN: ad-opt %t.1 --ad-split -o %t.2 && FileCheck %s --check-prefix=SPLIT < %t.2
// RUN: ad-opt %t.2 --ad-transpose -o %t.3 && FileCheck %s --check-prefix=TRANSPOSE < %t.3
// RUN: ad-opt %t.3 --ad-plan-tape -o %t.4 && FileCheck %s --check-prefix=PLAN < %t.4
// RUN: ad-opt %t.3 --ad-plan-tape=tape-everything -o %t.5 && FileCheck %s --check-prefix=ALL < %t.5
// RUN: ad-opt %t.4 --ad-pipeline --emit-llvm -o %t.4.ll && %clang -w %t.4.ll -o %t.4.exe -lm && %t.4.exe
// RUN: ad-opt %t.5 --ad-pipeline --emit-llvm -o %t.5.ll && %clang -w %t.5.ll -o %t.5.exe -lm && %t.5.exe

// ANALYZE: remark: active, as 'f64'
// ANALYZE: note: the active data starts at argument 1 of 'cubes'
// ANALYZE: remark: memory #1 has a shadow; {{.*}}8 bytes at 0: f64

// LINEAR-LABEL: func private @cubes.forward
// LINEAR: ad.load
// LINEAR: ad.scale

// SPLIT-LABEL: func private @cubes.primal
// SPLIT-NOT: ad.scale
// SPLIT: ad.tape.write
// SPLIT-LABEL: func private @cubes.tangent
// SPLIT: ad.replay
// SPLIT: ad.tape.read

// TRANSPOSE-LABEL: func private @cubes.adjoint
// TRANSPOSE: ad.replay {{.*}}reversed
// TRANSPOSE: ad.accumulate

// The input is still there, so nothing is stored.
// PLAN-NOT: ad.reverse
// PLAN-NOT: ad.tape.alloc
// PLAN-LABEL: func private @cubes.adjoint
// PLAN: scf.for
// PLAN: memref.load

// The arrays are reserved before the loop.
// ALL-LABEL: func private @cubes.primal
// ALL: ad.tape.alloc
// ALL: scf.for
// ALL-NOT: ad.tape.alloc
// ALL-LABEL: func private @cubes.adjoint
// ALL-NOT: memref.load

func.func @cubes(%x: memref<2xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f64
  %total = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %zero) -> f64 {
    %value = memref.load %x[%i] : memref<2xf64>
    %square = arith.mulf %value, %value : f64
    %next = math.fma %square, %value, %sum : f64
    scf.yield %next : f64
  }
  return %total : f64
}

memref.global "private" @x : memref<2xf64> = dense<[2.0, 3.0]>
memref.global "private" @dx : memref<2xf64> = dense<0.0>

func.func @main() -> i32 {
  %c1 = arith.constant 1 : index
  %seed = arith.constant 2.0 : f64
  %want = arith.constant 54.0 : f64
  %x = memref.get_global @x : memref<2xf64>
  %dx = memref.get_global @dx : memref<2xf64>
  %y = ad.reverse @cubes(%x, %dx, %seed) [dup] -> [active] : (memref<2xf64>, memref<2xf64>, f64) -> f64
  %got = memref.load %dx[%c1] : memref<2xf64>
  %wrong = arith.cmpf une, %got, %want : f64
  %status = arith.extui %wrong : i1 to i32
  return %status : i32
}
