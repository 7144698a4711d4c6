// Derivatives stay at the level of their ops, where upstream can tile them.
// RUN: ad-opt %s --ad-differentiate | FileCheck %s --implicit-check-not=scf.for

!a = tensor<8x4xf32>
!b = tensor<4x6xf32>
!c = tensor<8x6xf32>

// CHECK-LABEL: func private @layer.adjoint
// CHECK:       linalg.generic
// CHECK:       linalg.matmul
// CHECK:       linalg.matmul
// CHECK-NOT:   linalg.generic
// CHECK:       return
func.func @layer(%a: !a, %b: !b, %c: !c) -> !c {
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
  %r = linalg.tanh ins(%p : !c) outs(%c : !c) -> !c
  return %r : !c
}
func.func @layer_gradient(%a: !a, %b: !b, %c: !c, %seed: !c) -> (!a, !b) {
  %d:2 = ad.reverse @layer(%a, %b, %c, %seed) [active, active, const] -> [activenoneed] : (!a, !b, !c, !c) -> (!a, !b)
  return %d#0, %d#1 : !a, !b
}

!m = memref<?x?x?xf32>

// CHECK-LABEL: func private @batches.adjoint
// CHECK-NOT:   tensor
// CHECK-COUNT-2: linalg.batch_matmul
// CHECK:       return
func.func @batches(%a: !m, %b: !m, %c: !m) {
  linalg.batch_matmul ins(%a, %b : !m, !m) outs(%c : !m)
  return
}
func.func @batches_gradient(%a: !m, %da: !m, %b: !m, %db: !m, %c: !m, %dc: !m) {
  ad.reverse @batches(%a, %da, %b, %db, %c, %dc) [dup, dup, dup] -> [] : (!m, !m, !m, !m, !m, !m) -> ()
  return
}

#matmul = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
           iterator_types = ["parallel", "parallel", "reduction"]}
!v = vector<4x4xf32>

// CHECK-LABEL: func private @registers.adjoint
// CHECK-COUNT-2: vector.contract
func.func @registers(%a: !v) -> !v {
  %r = vector.contract #matmul %a, %a, %a : !v, !v into !v
  return %r : !v
}
func.func @registers_gradient(%a: !v, %seed: !v) -> !v {
  %d = ad.reverse @registers(%a, %seed) [active] -> [activenoneed] : (!v, !v) -> !v
  return %d : !v
}

func.func private @softplus(%x: f32) -> f32 {
  %e = math.exp %x : f32
  %y = math.log1p %e : f32
  return %y : f32
}

// A call and a branch in a body are no reason for loops.
// CHECK-LABEL: func private @activation.adjoint
// CHECK:       linalg.generic
func.func @activation(%c: !c) -> !c {
  %limit = arith.constant 20.0 : f32
  %r = linalg.map ins(%c : !c) outs(%c : !c) (%in: f32, %old: f32) {
    %large = arith.cmpf ogt, %in, %limit : f32
    %new = scf.if %large -> f32 {
      scf.yield %in : f32
    } else {
      %soft = func.call @softplus(%in) : (f32) -> f32
      scf.yield %soft : f32
    }
    linalg.yield %new : f32
  }
  return %r : !c
}
func.func @activation_gradient(%c: !c, %seed: !c) -> !c {
  %d = ad.reverse @activation(%c, %seed) [active] -> [activenoneed] : (!c, !c) -> !c
  return %d : !c
}
