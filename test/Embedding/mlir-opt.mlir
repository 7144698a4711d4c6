// Upstream's mlir-opt loads the dialect and the passes. The dialect plugin alone brings both.

// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(ad-differentiate)' | FileCheck %s --implicit-check-not='= ad.'
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --pass-pipeline='builtin.module(ad-pipeline)' \
// RUN:   | mlir-runner -e main --entry-point-result=f32 | FileCheck %s --check-prefix=RAN

// What remains is upstream's own: it lowers with upstream's passes.
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --pass-pipeline='builtin.module(ad-differentiate)' \
// RUN:   | mlir-opt --convert-scf-to-cf --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner -e main --entry-point-result=f32 | FileCheck %s --check-prefix=RAN

// RUN: mkdir -p %t && cp %plugin %t
// RUN: not mlir-opt %s --load-dialect-plugin=%t/ADPlugin.so 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: error: ADPlugin.so needs ADDialectPlugin.so in its folder

// CHECK: func.func @main
// RAN: 8.000000e+01

func.func @fifth_power(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%p = %x) -> f32 {
    %next = arith.mulf %p, %x : f32
    scf.yield %next : f32
  }
  return %y : f32
}

func.func @main() -> f32 {
  %x = arith.constant 2.0 : f32
  %one = arith.constant 1.0 : f32
  %slope = ad.reverse @fifth_power(%x, %one) [active] -> [activenoneed] : (f32, f32) -> f32
  return %slope : f32
}
