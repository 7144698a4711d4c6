// Structs and arrays are expanded into their leaves.
// RUN: ad-opt %s --ad-structure | FileCheck %s

!pair = !llvm.struct<(f64, array<2 x f32>)>
llvm.func @external(!pair) -> !pair

// CHECK-LABEL: func private @step
// CHECK-SAME: (%{{.*}}: f64, %{{.*}}: f32, %{{.*}}: f32, %{{.*}}: i1 {llvm.zeroext}) -> (f64, f32, f32)
// CHECK-COUNT-3: llvm.select
// CHECK-NOT: llvm.struct
func.func private @step(%p: !pair, %reset: i1 {llvm.zeroext}) -> !pair {
  %zero = llvm.mlir.zero : !pair
  %r = llvm.select %reset, %zero, %p : i1, !pair
  return %r : !pair
}

// The member that never changes is not carried, and a public function keeps its type.
// CHECK-LABEL: func @loop
// CHECK-SAME: -> !llvm.struct
// CHECK: scf.for {{.*}} -> (f64)
// CHECK: call @step({{.*}}) : (f64, f32, f32, i1) -> (f64, f32, f32)
// CHECK-COUNT-3: llvm.insertvalue
// CHECK-NEXT: llvm.call @external
// CHECK-COUNT-3: llvm.extractvalue
func.func @loop(%p: !pair, %n: index, %reset: i1) -> !pair {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%q = %p) -> !pair {
    %x = llvm.extractvalue %q[0] : !pair
    %y = math.sin %x : f64
    %next = llvm.insertvalue %y, %q[0] : !pair
    scf.yield %next : !pair
  }
  %s = call @step(%r, %reset) : (!pair, i1) -> !pair
  %t = llvm.call @external(%s) : (!pair) -> !pair
  return %t : !pair
}

// CHECK-LABEL: func @memory
// CHECK: llvm.load %{{.*}} {alignment = 1 : i64} : !llvm.ptr -> i8
// CHECK: llvm.load %{{.*}} {alignment = 1 : i64} : !llvm.ptr -> f64
// CHECK-COUNT-2: llvm.store %{{.*}} {alignment = 1 : i64}
// CHECK-COUNT-2: llvm.store %{{.*}} {alignment = 4 : i64} : f32
func.func @memory(%from: !llvm.ptr, %to: !llvm.ptr) {
  %packed = llvm.load %from {alignment = 8} : !llvm.ptr -> !llvm.struct<packed (i8, f64)>
  llvm.store %packed, %to : !llvm.struct<packed (i8, f64)>, !llvm.ptr
  %table = llvm.mlir.constant(dense<[1.0, 2.0]> : tensor<2xf32>) : !llvm.array<2 x f32>
  llvm.store %table, %from {alignment = 16} : !llvm.array<2 x f32>, !llvm.ptr
  return
}

// CHECK-LABEL: func private @requested(%{{.*}}: !llvm.struct
func.func private @requested(%p: !pair) -> f64 {
  %x = llvm.extractvalue %p[0] : !pair
  return %x : f64
}

func.func @request(%p: !pair) -> f64 {
  %d = ad.forward @requested(%p, %p) [dup] -> [dupnoneed] : (!pair, !pair) -> f64
  return %d : f64
}

llvm.func @personality(...) -> i32

// CHECK-LABEL: func @invoke
// CHECK: ad.invoke {{.*}} -> (i1, !llvm.struct<(ptr, i32)>, f64, f32, f32)
func.func @invoke(%p: !pair) -> !pair attributes {ad.personality = @personality} {
  %r = llvm.invoke @external(%p) to ^done unwind ^pad : (!pair) -> !pair
^done:
  return %r : !pair
^pad:
  %exception = llvm.landingpad cleanup : !llvm.struct<(ptr, i32)>
  llvm.resume %exception : !llvm.struct<(ptr, i32)>
}
