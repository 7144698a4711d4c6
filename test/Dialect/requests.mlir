// The public ops survive a round trip through text and through bytecode.
// RUN: ad-opt %s | ad-opt | FileCheck %s
// RUN: ad-opt %s --mlir-print-op-generic | ad-opt | FileCheck %s
// RUN: ad-opt %s --emit-bytecode | ad-opt | FileCheck %s

func.func private @f(f64, memref<?xf64>, i32) -> (f64, i1)
func.func private @g(vector<3xf32>, f64) -> vector<2xf64>
llvm.func @h(!llvm.ptr, i64)

// CHECK-LABEL: func @sweeps
func.func @sweeps(%x: f64, %m: memref<?xf64>, %n: i32) {
  // CHECK: ad.forward @f({{.*}}) [dup, dupnoneed, const] -> [dup, const] :
  %0:3 = ad.forward @f(%x, %x, %m, %m, %n) [dup, dupnoneed, const] -> [dup, const]
      : (f64, f64, memref<?xf64>, memref<?xf64>, i32) -> (f64, f64, i1)
  // CHECK: ad.reverse @f({{.*}}) [active, dup, const] -> [activenoneed, constnoneed] {width = 2 : i64}
  %1:2 = ad.reverse @f(%x, %m, %m, %m, %n, %x, %x)
      [active, dup, const] -> [activenoneed, constnoneed] {width = 2}
      : (f64, memref<?xf64>, memref<?xf64>, memref<?xf64>, i32, f64, f64) -> (f64, f64)
  // CHECK: ad.stop_gradient %{{.*}} : f64
  %2 = ad.stop_gradient %x : f64
  return
}

// An integer argument of LLVM IR may carry a pointer, so it may have a shadow.
// CHECK-LABEL: func @split
func.func @split(%p: !llvm.ptr, %i: i64) {
  // CHECK: %[[TAPE:.*]] = ad.record @h({{.*}}) [dup, dup] -> [] :
  %tape = ad.record @h(%p, %p, %i, %i) [dup, dup] -> []
      : (!llvm.ptr, !llvm.ptr, i64, i64) -> !llvm.ptr
  // CHECK: ad.reverse @h({{.*}}) tape(%[[TAPE]] : !llvm.ptr) [dup, dup] -> [] {keep_tape}
  ad.reverse @h(%p, %p, %i, %i) tape(%tape : !llvm.ptr) [dup, dup] -> [] {keep_tape}
      : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  // CHECK: ad.tape.release %[[TAPE]]
  ad.tape.release %tape
  return
}

// CHECK-LABEL: func @jacobian
func.func @jacobian(%v: vector<3xf32>, %x: f64) {
  // CHECK: ad.autodiff @g({{.*}}) [active, active] : (vector<3xf32>, f64) -> (vector<2x3xf32>, vector<2xf64>)
  %0:2 = ad.autodiff @g(%v, %x) [active, active]
      : (vector<3xf32>, f64) -> (vector<2x3xf32>, vector<2xf64>)
  return
}
