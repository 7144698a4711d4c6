// Unwind edges become flags, and paths that cannot return become guards.
// RUN: ad-opt %s --ad-structure | FileCheck %s

llvm.func @personality(...) -> i32
llvm.func @work(f64) -> f64
llvm.func @release(f64)
llvm.func @throw()
!exception = !llvm.struct<(ptr, i32)>

// Both calls share a pad, and a call in the cleanup has a pad of its own.
// CHECK-LABEL: func @cleanup
// CHECK: %[[UNWOUND:[a-z_0-9]+]], %{{.*}}, %[[Y:.*]] = ad.invoke @personality() {cleanup}
// CHECK-NEXT: llvm.call @work
// CHECK: ad.guard %[[UNWOUND]]
// CHECK: llvm.invoke @release
// CHECK-DAG: llvm.resume
// CHECK-DAG: llvm.landingpad
// CHECK: ad.invoke @personality() {cleanup}
// CHECK-NEXT: llvm.call @work(%[[Y]])
// CHECK: ad.guard
// CHECK-NOT: scf.if
func.func @cleanup(%x: f64) -> f64 attributes {ad.personality = @personality} {
  %null = llvm.mlir.zero : !llvm.ptr
  %y = llvm.invoke @work(%x) to ^second unwind ^pad(%x : f64) : (f64) -> f64
^second:
  %z = llvm.invoke @work(%y) to ^done unwind ^pad(%y : f64) : (f64) -> f64
^done:
  llvm.return %z : f64
^pad(%held: f64):
  %exception = llvm.landingpad cleanup : !exception
  llvm.invoke @release(%held) to ^resume unwind ^terminate : (f64) -> ()
^resume:
  llvm.resume %exception : !exception
^terminate:
  %second = llvm.landingpad (catch %null : !llvm.ptr) : !exception
  llvm.unreachable
}

// CHECK-LABEL: func @caught_here
// CHECK: scf.if
// CHECK-NEXT: ad.invoke @personality(%{{.*}}) {catches}
// CHECK-NEXT: llvm.call @throw
// CHECK-NOT: ad.guard
// CHECK: llvm.fneg
func.func @caught_here(%x: f64, %bad: i1) -> f64 attributes {ad.personality = @personality} {
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.cond_br %bad, ^throw, ^done(%x : f64)
^throw:
  llvm.invoke @throw() to ^never unwind ^pad : () -> ()
^never:
  llvm.unreachable
^pad:
  %exception = llvm.landingpad (catch %null : !llvm.ptr) : !exception
  %y = llvm.fneg %x : f64
  llvm.br ^done(%y : f64)
^done(%r: f64):
  llvm.return %r : f64
}

// CHECK-LABEL: func @never_returns
// CHECK-DAG: %[[POISON:.*]] = ub.poison : f64
// CHECK-DAG: %[[TRUE:.*]] = arith.constant true
// CHECK: ad.guard %[[TRUE]]
// CHECK: llvm.call @release
// CHECK: return %[[POISON]]
func.func @never_returns(%x: f64) -> f64 {
  llvm.br ^forever
^forever:
  llvm.call @release(%x) : (f64) -> ()
  llvm.br ^forever
}
