// Affine nests, whose derivatives are affine nests.
// RUN: %check
// RUN: ad-opt %t/all.mlir --ad-differentiate | FileCheck %s

// CHECK-LABEL: func private @case_tiles.adjoint
// CHECK-NOT:   {{scf.for|scf.if|memref.load|memref.store}}
// CHECK:       affine.for {{.*}} step 5
// CHECK:       affine.for {{.*}} max
// CHECK:       affine.if
// CHECK:       affine.store {{.*}} mod 7
// CHECK-NOT:   {{scf.for|scf.if|memref.load|memref.store}}
// CHECK:       return
func.func @case_tiles(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f64
  %n = memref.dim %x, %c0 : !x
  %total = affine.for %tile = 1 to %n step 5 iter_args(%outer = %one) -> f64 {
    %part = affine.for %i = affine_map<(t) -> (t)>(%tile) to min affine_map<(t)[n] -> (t + 5, n)>(%tile)[%n] iter_args(%sum = %outer) -> f64 {
      %west = affine.load %x[%i - 1] : !x
      affine.if affine_set<(i)[n] : (n - 3 - i >= 0)>(%i)[%n] {
        %far = affine.load %x[%i mod 7] : !x
        %new = math.fma %west, %far, %sum : f64
        %bounded = math.sin %new : f64
        affine.store %bounded, %x[%i] : !x
      }
      %next = arith.mulf %sum, %west : f64
      %wave = math.cos %next : f64
      affine.yield %wave : f64
    }
    affine.yield %part : f64
  }
  return %total : f64
}

// A triangle with steps, an empty loop, and indices that are taken apart.
func.func @case_triangle(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : !x
  affine.for %i = 0 to 7 step 2 {
    affine.for %j = max affine_map<(i) -> (i - 3, 1)>(%i) to affine_map<(i) -> (i * 2)>(%i) step 3 {
      %parts:2 = affine.delinearize_index %j into (4, 3) : index, index
      %at = affine.linearize_index [%parts#1, %parts#0] by (3, 4) : index
      %a = memref.load %x[%at] : !x
      %b = affine.load %x[symbol(%n) - 1 - %j floordiv 2] : !x
      %new = arith.mulf %a, %b : f64
      affine.store %new, %x[%i + %j] : !x
    }
  }
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}
