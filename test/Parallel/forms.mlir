// Which protection each kind of shared read gets, and what the options do.
// RUN: ad-opt %s --ad-differentiate --split-input-file | FileCheck %s
// RUN: ad-opt %s --ad-pipeline --split-input-file | FileCheck %s --check-prefix=SERIAL
// RUN: not ad-opt %s --ad-differentiate=threads=many --split-input-file 2>&1 | FileCheck %s --check-prefix=CHOICE

// SERIAL-NOT: {{atomicrmw|__ad_nest|__kmpc}}
// CHOICE: error: unknown choice of threads 'many'; expected any, one or openmp

// CHECK-NOT: atomic_rmw
// CHECK: llvm.call @__ad_nest_enter
// CHECK-NOT: atomic_rmw
// CHECK-LABEL: func.func private @stencil.adjoint(
// CHECK: scf.parallel
func.func @stencil(%x: memref<100xf64>, %y: memref<100xf64>) {
  affine.parallel (%i) = (1) to (99) {
    %left = affine.load %x[%i - 1] : memref<100xf64>
    %right = affine.load %x[%i + 1] : memref<100xf64>
    %both = arith.mulf %left, %right : f64
    affine.store %both, %y[%i] : memref<100xf64>
  }
  return
}

func.func @request(%x: memref<100xf64>, %dx: memref<100xf64>, %y: memref<100xf64>, %dy: memref<100xf64>) {
  ad.reverse @stencil(%x, %dx, %y, %dy) [dup, dup] -> []
      : (memref<100xf64>, memref<100xf64>, memref<100xf64>, memref<100xf64>) -> ()
  return
}

// -----

// An element that the iteration also writes is its own, and a factor is summed in a register.
// CHECK-LABEL: func.func private @scale.adjoint(
// CHECK: scf.parallel
// CHECK-NOT: {{atomic_rmw|__ad_nest|__ad_claim}}
// CHECK: return
func.func @scale(%x: memref<100xf64>, %factor: f64) {
  scf.forall (%i) in (100) {
    %old = memref.load %x[%i] : memref<100xf64>
    %new = arith.mulf %old, %factor : f64
    memref.store %new, %x[%i] : memref<100xf64>
  }
  return
}

func.func @request(%x: memref<100xf64>, %dx: memref<100xf64>, %factor: f64) -> f64 {
  %slope = ad.reverse @scale(%x, %dx, %factor) [dup, active] -> []
      : (memref<100xf64>, memref<100xf64>, f64) -> f64
  return %slope : f64
}

// -----

// Only an address that depends on data may need an atomic.
// CHECK: memref.atomic_rmw addf
// CHECK-LABEL: func.func private @gather.adjoint(
// CHECK: scf.parallel
func.func @gather(%x: memref<?xf64>, %from: memref<100xindex>, %y: memref<100xf64>) {
  scf.forall (%i) in (100) {
    %at = memref.load %from[%i] : memref<100xindex>
    %value = memref.load %x[%at] : memref<?xf64>
    memref.store %value, %y[%i] : memref<100xf64>
  }
  return
}

func.func @request(%x: memref<?xf64>, %dx: memref<?xf64>, %from: memref<100xindex>,
                   %y: memref<100xf64>, %dy: memref<100xf64>) {
  ad.reverse @gather(%x, %dx, %from, %y, %dy) [dup, const, dup] -> []
      : (memref<?xf64>, memref<?xf64>, memref<100xindex>, memref<100xf64>, memref<100xf64>) -> ()
  return
}
