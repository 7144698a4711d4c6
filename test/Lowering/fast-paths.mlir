// The common linear ops become code that LLVM vectorises or deletes.

// RUN: ad-opt %s --ad-lower | FileCheck %s
// RUN: ad-opt %s --ad-lower --emit-llvm | %clang -O2 -S -emit-llvm -x ir - -o - | FileCheck %s --check-prefix=OPT

// OPT-LABEL: define {{.*}} @transposed(
// OPT: fadd reassoc nsz contract <2 x double>
func.func @transposed(%t: !llvm.ptr, %s: !llvm.ptr, %n: i64) {
  ad.copy %t from %s : !llvm.ptr, %n {period = 8, fields = array<i64: 0, 1, 64>, transposed} : !llvm.ptr
  return
}

// CHECK-LABEL: func @whole(
// CHECK-NOT: scf.
// CHECK: llvm.intr.memmove
// CHECK-NOT: scf.
// CHECK: llvm.intr.memset
func.func @whole(%t: !llvm.ptr, %s: !llvm.ptr, %n: i64) {
  ad.copy %t from %s : !llvm.ptr, %n {period = 8, fields = array<i64: 0, 1, 32, 4, 1, 32>} : !llvm.ptr
  ad.mirror %t, %n {period = 1, fields = array<i64>} : !llvm.ptr
  return
}

// CHECK-LABEL: func @small(
// CHECK-NOT: scf.
// CHECK: return
func.func @small(%t: !llvm.ptr, %s: !llvm.ptr) {
  %n = arith.constant 32 : i64
  ad.copy %t from %s : !llvm.ptr, %n {period = 16, fields = array<i64: 8, 1, 64>, transposed} : !llvm.ptr
  return
}

#domain = #llvm.alias_scope_domain<id = distinct[0]<>>
#scope = #llvm.alias_scope<id = distinct[1]<>, domain = #domain>
// CHECK-LABEL: func @guarded(
// CHECK: llvm.load {{.*}} {alignment = 1 : i64}
// CHECK: llvm.load {{.*}} {alias_scopes = [{{.*}}], alignment = 8 : i64}
// CHECK: llvm.store {{.*}} {alias_scopes = [{{.*}}], alignment = 8 : i64}
// CHECK-NOT: ad.
// OPT-LABEL: define {{.*}} @guarded(
// OPT: fmul reassoc nsz contract <2 x double>
func.func @guarded(%t: !llvm.ptr, %s: !llvm.ptr {ad.shadow}, %p: f64, %n: i32) attributes {ad.generated} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    %from = llvm.getelementptr %s[%i] : (!llvm.ptr, i32) -> !llvm.ptr, f64
    %to = llvm.getelementptr %t[%i] : (!llvm.ptr, i32) -> !llvm.ptr, f64
    %d = ad.load %from[] {ad.linear} : !llvm.ptr, f64
    %r = ad.scale %p, %d : f64
    ad.accumulate %r, %to[] {alignment = 8, alias_scopes = [#scope]} : !llvm.ptr, f64
  }
  return
}

// CHECK-LABEL: func @plain(
// CHECK-NOT: arith.select
// CHECK-NOT: __ad_fail
// CHECK: return
func.func @plain(%p: f64, %d: f64, %c: i1) -> f64 {
  %two = arith.constant 2.0 : f64
  %a = ad.scale %p, %d {plain} : f64
  %b = ad.scale %two, %a : f64
  %unused = ad.require %c, %b, "unused" : f64
  %dead = arith.negf %unused : f64
  %r = ad.stop_gradient %b : f64
  return %r : f64
}

// OPT-LABEL: define {{.*}} @idle(
// OPT-NEXT: ret void
func.func @idle(%n: i64) {
  %tape = ad.tape.create
  %unused = ad.tape.alloc %tape, %n {alignment = 8}
  ad.tape.release %tape
  return
}
