// Loops that count become scf.for; the others become do-while loops.
// RUN: ad-opt %s --ad-structure | FileCheck %s
// RUN: ad-opt %s --ad-structure --ad-structure | FileCheck %s

llvm.func @abort()

// A bounds check is a guard, not a second exit.
// CHECK-LABEL: func @counted
// CHECK-SAME: (%[[X:.*]]: f64, %[[N:.*]]: i64, %[[SIZE:.*]]: i64)
// CHECK: %[[COUNT:.*]] = arith.minui %[[N]]
// CHECK: %[[R:.*]] = scf.for %[[I:.*]] = %{{.*}} to %[[COUNT]] step %{{.*}} iter_args(%[[P:[a-z0-9]+]] = %[[X]]) -> (f64) : i64
// CHECK-NEXT: %[[OUT:.*]] = llvm.icmp "uge" %[[I]], %[[SIZE]]
// CHECK-NEXT: ad.guard %[[OUT]]
// CHECK: llvm.call @abort
// CHECK: llvm.fmul %[[P]], %[[X]]
// CHECK-NEXT: scf.yield
// CHECK: return %[[R]], %[[N]]
func.func @counted(%x: f64, %n: i64, %size: i64) -> (f64, i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  llvm.br ^head(%zero, %x, %x, %x : i64, f64, f64, f64)
^head(%i: i64, %p: f64, %invariant: f64, %unused: f64):
  %inside = llvm.icmp "ult" %i, %size : i64
  llvm.cond_br %inside, ^body, ^fail
^fail:
  llvm.call @abort() : () -> ()
  llvm.unreachable
^body:
  %q = llvm.fmul %p, %invariant : f64
  %more = llvm.fadd %unused, %q : f64
  %next = llvm.add %i, %one overflow<nuw> : i64
  %done = llvm.icmp "eq" %next, %n : i64
  llvm.cond_br %done, ^exit, ^head(%next, %q, %invariant, %more : i64, f64, f64, f64)
^exit:
  return %q, %next : f64, i64
}

// Without nuw the bound may be 0, which is not 0 iterations.
// CHECK-LABEL: func @may_wrap
// CHECK: scf.while
func.func @may_wrap(%x: f64, %n: i64) -> f64 {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  llvm.br ^head(%zero, %x : i64, f64)
^head(%i: i64, %p: f64):
  %q = llvm.fmul %p, %x : f64
  %next = llvm.add %i, %one : i64
  %again = llvm.icmp "ne" %next, %n : i64
  llvm.cond_br %again, ^head(%next, %q : i64, f64), ^exit
^exit:
  llvm.return %q : f64
}

// CHECK-LABEL: func @tested_first
// CHECK: %[[R:.*]] = scf.for {{.*}} -> (f64) {
// CHECK: return %[[R]]
func.func @tested_first(%x: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  cf.br ^head(%c0, %x : index, f64)
^head(%i: index, %p: f64):
  %done = arith.cmpi sge, %i, %n : index
  cf.cond_br %done, ^exit, ^body
^body:
  %q = math.sin %p : f64
  %next = arith.addi %i, %c2 : index
  cf.br ^head(%next, %q : index, f64)
^exit:
  return %p : f64
}

// CHECK-LABEL: func @native_while
// CHECK: %[[R:.*]]:2 = scf.while {{.*}} : (f64, f32) -> (f64, f32)
// CHECK: scf.if
// CHECK: } do {
// CHECK-NEXT: ^bb0(%[[A:.*]]: f64, %[[B:.*]]: f32):
// CHECK-NEXT: scf.yield %[[A]], %[[B]]
// CHECK: return %[[R]]#1
func.func @native_while(%x: f64, %limit: f32) -> f32 {
  %r = scf.while (%p = %x) : (f64) -> f32 {
    %narrow = arith.truncf %p : f64 to f32
    %small = arith.cmpf olt, %narrow, %limit : f32
    scf.condition(%small) %narrow : f32
  } do {
  ^bb0(%narrow: f32):
    %wide = arith.extf %narrow : f32 to f64
    %q = math.exp %wide : f64
    scf.yield %q : f64
  }
  return %r : f32
}

// These folds would keep values, but not derivatives.
// CHECK-LABEL: func @no_float_folds
// CHECK: arith.mulf
// CHECK: arith.select
func.func @no_float_folds(%x: f64, %a: i64, %b: i64) -> (f64, i64) {
  %zero = arith.constant 0.0 : f64
  %product = arith.mulf %x, %zero fastmath<fast> : f64
  %same = arith.cmpi eq, %a, %b : i64
  %bits = arith.select %same, %a, %b : i64
  return %product, %bits : f64, i64
}
