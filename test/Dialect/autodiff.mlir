// ad.autodiff gives every derivative, result by argument, from one call.
// RUN: ad-opt %s --ad-pipeline --emit-llvm | lli | FileCheck %s --match-full-lines

llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.mlir.global internal constant @format("%g %g\0A\00")
memref.global "private" @calls : memref<f64> = dense<0.0>
memref.global "private" @data : memref<4xf64> = dense<[1.0, 2.0, 3.0, 4.0]>

func.func @print(%a: f64, %b: f64) {
  %format = llvm.mlir.addressof @format : !llvm.ptr
  llvm.call @printf(%format, %a, %b) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, f64, f64) -> i32
  return
}

func.func @print_vector(%v: vector<2xf64>) {
  %a = vector.extract %v[0] : f64 from vector<2xf64>
  %b = vector.extract %v[1] : f64 from vector<2xf64>
  call @print(%a, %b) : (f64, f64) -> ()
  return
}

func.func @product(%a: f64, %b: f64) -> f64 {
  %p = arith.mulf %a, %b : f64
  return %p : f64
}

// Gives a * b, a flag and a * a, and counts its calls.
func.func @several(%a: f64, %b: f32) -> (f64, i1, f64) {
  %counter = memref.get_global @calls : memref<f64>
  %one = arith.constant 1.0 : f64
  %old = memref.load %counter[] : memref<f64>
  %new = arith.addf %old, %one : f64
  memref.store %new, %counter[] : memref<f64>
  %wide = arith.extf %b : f32 to f64
  %p = arith.mulf %a, %wide : f64
  %q = arith.mulf %a, %a : f64
  %flag = arith.cmpf olt, %p, %q : f64
  return %p, %flag, %q : f64, i1, f64
}

// Gives (v0 * v1 * s, v1).
func.func @lanes(%v: vector<2xf64>, %s: f64) -> vector<2xf64> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %a = llvm.extractelement %v[%c0 : i32] : vector<2xf64>
  %b = llvm.extractelement %v[%c1 : i32] : vector<2xf64>
  %p = arith.mulf %a, %b : f64
  %q = arith.mulf %p, %s : f64
  %r = llvm.insertelement %q, %v[%c0 : i32] : vector<2xf64>
  return %r : vector<2xf64>
}

// Gives m0 * m1 and m1.
!view = memref<?xf64, strided<[?], offset: ?>>
func.func @memory(%m: !view) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.load %m[%c0] : !view
  %b = memref.load %m[%c1] : !view
  %p = arith.mulf %a, %b : f64
  return %p, %b : f64, f64
}

func.func @print_and_free(%m: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.load %m[%c0] : memref<?xf64>
  %b = memref.load %m[%c1] : memref<?xf64>
  call @print(%a, %b) : (f64, f64) -> ()
  memref.dealloc %m : memref<?xf64>
  return
}

func.func @main() -> i32 {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 5.0 : f64
  // CHECK: 5 3
  %0:2 = ad.autodiff @product(%a, %b) [active, active] : (f64, f64) -> (f64, f64)
  call @print(%0#0, %0#1) : (f64, f64) -> ()

  // CHECK-NEXT: 7 3
  // CHECK-NEXT: 6 0
  %narrow = arith.constant 7.0 : f32
  %1:4 = ad.autodiff @several(%a, %narrow) [active, active] : (f64, f32) -> (f64, f32, f64, f32)
  %dp = arith.extf %1#1 : f32 to f64
  %dq = arith.extf %1#3 : f32 to f64
  call @print(%1#0, %dp) : (f64, f64) -> ()
  call @print(%1#2, %dq) : (f64, f64) -> ()

  // CHECK-NEXT: 3 1
  %2 = ad.autodiff @product(%a, %b) [const, active] : (f64, f64) -> f64
  %counter = memref.get_global @calls : memref<f64>
  %calls = memref.load %counter[] : memref<f64>
  call @print(%2, %calls) : (f64, f64) -> ()

  // Reverse mode, then forward mode.
  // CHECK-NEXT: 12 6
  // CHECK-NEXT: 0 1
  // CHECK-NEXT: 8 0
  // CHECK-NEXT: 12 6
  %v = arith.constant dense<[2.0, 4.0]> : vector<2xf64>
  %3:2 = ad.autodiff @lanes(%v, %a) [active, active]
      : (vector<2xf64>, f64) -> (vector<2x2xf64>, vector<2xf64>)
  %4 = ad.autodiff @lanes(%v, %a) [active, const] : (vector<2xf64>, f64) -> vector<2x2xf64>
  %row0 = vector.extract %3#0[0] : vector<2xf64> from vector<2x2xf64>
  %row1 = vector.extract %3#0[1] : vector<2xf64> from vector<2x2xf64>
  %again = vector.extract %4[0] : vector<2xf64> from vector<2x2xf64>
  call @print_vector(%row0) : (vector<2xf64>) -> ()
  call @print_vector(%row1) : (vector<2xf64>) -> ()
  call @print_vector(%3#1) : (vector<2xf64>) -> ()
  call @print_vector(%again) : (vector<2xf64>) -> ()

  // CHECK-NEXT: 4 2
  // CHECK-NEXT: 0 1
  %data = memref.get_global @data : memref<4xf64>
  %odd = memref.subview %data[1] [2] [2] : memref<4xf64> to memref<2xf64, strided<[2], offset: 1>>
  %view = memref.cast %odd : memref<2xf64, strided<[2], offset: 1>> to !view
  %5:2 = ad.autodiff @memory(%view) [active] : (!view) -> (memref<?xf64>, memref<?xf64>)
  call @print_and_free(%5#0) : (memref<?xf64>) -> ()
  call @print_and_free(%5#1) : (memref<?xf64>) -> ()
  %status = arith.constant 0 : i32
  return %status : i32
}
