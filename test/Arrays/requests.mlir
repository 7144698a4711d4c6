// The public ops on tensors, memrefs and complex numbers, against closed forms.
// RUN: ad-opt %s --ad-pipeline --emit-llvm -o %t.ll
// RUN: %clang -fsanitize=address -Wno-override-module %t.ll -lm -o %t
// RUN: %t | FileCheck %s --match-full-lines

!t = tensor<?xf64>
!tt = tensor<?x?xf64>
!m = memref<?xf64>
!z = complex<f64>

llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.mlir.global internal constant @format("%g \00")
llvm.mlir.global internal constant @newline("\0A\00")

func.func @show(%t: !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %t, %c0 : !t
  %format = llvm.mlir.addressof @format : !llvm.ptr
  scf.for %i = %c0 to %n step %c1 {
    %zero = arith.constant 0.0 : f64
    %signed = tensor.extract %t[%i] : !t
    %value = arith.addf %signed, %zero : f64
    llvm.call @printf(%format, %value) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, f64) -> i32
  }
  %newline = llvm.mlir.addressof @newline : !llvm.ptr
  llvm.call @printf(%newline) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr) -> i32
  return
}

func.func @show_matrix(%t: !tt) {
  %flat = tensor.collapse_shape %t [[0, 1]] : !tt into !t
  call @show(%flat) : (!t) -> ()
  return
}

func.func @show_pair(%a: f64, %b: f64) {
  %pair = tensor.from_elements %a, %b : tensor<2xf64>
  %t = tensor.cast %pair : tensor<2xf64> to !t
  call @show(%t) : (!t) -> ()
  return
}

func.func private @sum(%t: !t) -> f64 {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %total = linalg.reduce { arith.addf } ins(%t : !t) outs(%zero : tensor<f64>) dimensions = [0]
  %y = tensor.extract %total[] : tensor<f64>
  return %y : f64
}

// t0 times the sum of squares.
func.func private @cubic(%t: !t) -> f64 {
  %c0 = arith.constant 0 : index
  %squares = arith.mulf %t, %t : !t
  %total = call @sum(%squares) : (!t) -> f64
  %first = tensor.extract %t[%c0] : !t
  %y = arith.mulf %first, %total : f64
  return %y : f64
}
func.func private @cubic_gradient(%t: !t) -> !t {
  %g = ad.autodiff @cubic(%t) [active] : (!t) -> !t
  return %g : !t
}

// The same in affine loops on a memref.
func.func private @buffered(%m: !m) -> f64 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %m, %c0 : !m
  %y = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f64 {
    %first = affine.load %m[0] : !m
    %value = affine.load %m[%i] : !m
    %square = arith.mulf %value, %value : f64
    %next = math.fma %first, %square, %sum : f64
    affine.yield %next : f64
  }
  return %y : f64
}
func.func private @buffered_gradient(%m: !m) -> !m {
  %g = ad.autodiff @buffered(%m) [active] : (!m) -> !m
  return %g : !m
}

func.func @hessians(%t: !t) {
  // CHECK: 16 4 6
  %g = call @cubic_gradient(%t) : (!t) -> !t
  call @show(%g) : (!t) -> ()
  // CHECK-NEXT: 6 4 6 4 2 0 6 0 2
  %h = ad.autodiff @cubic_gradient(%t) [active] : (!t) -> !tt
  call @show_matrix(%h) : (!tt) -> ()
  // CHECK-NEXT: 6 4 6 4 2 0 6 0 2
  %m = bufferization.to_buffer %t read_only : !t to !m
  %buffer = ad.autodiff @buffered_gradient(%m) [active] : (!m) -> memref<?x?xf64>
  %again = bufferization.to_tensor %buffer restrict : memref<?x?xf64> to !tt
  call @show_matrix(%again) : (!tt) -> ()
  memref.dealloc %buffer : memref<?x?xf64>
  return
}

// v0 * t + v1 * v1, and the sum of t.
func.func private @line(%v: vector<2xf64>, %t: !t) -> (!t, f64) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %t, %c0 : !t
  %parts:2 = vector.to_elements %v : vector<2xf64>
  %slope = tensor.splat %parts#0[%n] : !t
  %square = arith.mulf %parts#1, %parts#1 : f64
  %offset = tensor.splat %square[%n] : !t
  %r = math.fma %slope, %t, %offset : !t
  %total = call @sum(%t) : (!t) -> f64
  return %r, %total : !t, f64
}

func.func @jacobians(%t: !t) {
  %v = arith.constant dense<[2.0, 5.0]> : vector<2xf64>
  // By columns: the arguments are few.
  // CHECK-NEXT: 1 10 2 10 3 10
  %tall, %none = ad.autodiff @line(%v, %t) [active, const] : (vector<2xf64>, !t) -> (tensor<?x2xf64>, vector<2xf64>)
  %plain = tensor.cast %tall : tensor<?x2xf64> to !tt
  call @show_matrix(%plain) : (!tt) -> ()
  // CHECK-NEXT: 1 10 2 10 3 10
  // CHECK-NEXT: 2 0 0 0 2 0 0 0 2
  // CHECK-NEXT: 1 1 1
  %j:4 = ad.autodiff @line(%v, %t) [active, active] : (vector<2xf64>, !t) -> (tensor<?x2xf64>, !tt, vector<2xf64>, !t)
  %same = tensor.cast %j#0 : tensor<?x2xf64> to !tt
  call @show_matrix(%same) : (!tt) -> ()
  call @show_matrix(%j#1) : (!tt) -> ()
  call @show(%j#3) : (!t) -> ()

  // A wide split request.
  // CHECK-NEXT: 1 1 1
  // CHECK-NEXT: 4 4 4
  %one = arith.constant 1.0 : f64
  %four = arith.constant 4.0 : f64
  %tape = ad.record @sum(%t) [active] -> [activenoneed] {width = 2} : (!t) -> !llvm.ptr
  %d:2 = ad.reverse @sum(%t, %one, %four) tape(%tape : !llvm.ptr) [active] -> [activenoneed] {width = 2}
      : (!t, f64, f64) -> (!t, !t)
  call @show(%d#0) : (!t) -> ()
  call @show(%d#1) : (!t) -> ()
  return
}

// The rules of t * w say that the slope in t is w * w, to show that they ran.
func.func private @weigh(%t: !t, %w: !t) -> !t
    attributes {ad.forward_rule = @weigh_forward, ad.augment_rule = @weigh_augment, ad.reverse_rule = @weigh_reverse} {
  %r = arith.mulf %t, %w : !t
  return %r : !t
}
func.func private @weigh_forward(%t: !t, %dt: !t, %w: !t, %dw: !t) -> (!t, !t) {
  %r = arith.mulf %t, %w : !t
  %square = arith.mulf %w, %w : !t
  %dr = math.fma %square, %dt, %dw : !t
  return %r, %dr : !t, !t
}
func.func private @weigh_augment(%t: !t, %w: !t) -> (!llvm.ptr, !t) {
  %nothing = llvm.mlir.zero : !llvm.ptr
  %r = arith.mulf %t, %w : !t
  return %nothing, %r : !llvm.ptr, !t
}
func.func private @weigh_reverse(%t: !t, %w: !t, %seed: !t, %saved: !llvm.ptr) -> (!t, !t) {
  %square = arith.mulf %w, %w : !t
  %dt = arith.mulf %square, %seed : !t
  return %dt, %seed : !t, !t
}
func.func private @weighted(%t: !t) -> f64 {
  %w = ad.stop_gradient %t : !t
  %r = call @weigh(%t, %w) : (!t, !t) -> !t
  %y = call @sum(%r) : (!t) -> f64
  return %y : f64
}

// A function without a body, and with a rule for reverse mode only.
func.func private @cbrt(f64) -> f64 attributes {ad.augment_rule = @cbrt_augment, ad.reverse_rule = @cbrt_reverse}
func.func private @cbrt_augment(%x: f64) -> (!llvm.ptr, f64) {
  %nothing = llvm.mlir.zero : !llvm.ptr
  %y = call @cbrt(%x) : (f64) -> f64
  return %nothing, %y : !llvm.ptr, f64
}
func.func private @cbrt_reverse(%x: f64, %seed: f64, %saved: !llvm.ptr) -> f64 {
  %dx = arith.mulf %x, %seed : f64
  return %dx : f64
}

// Doubles a buffer in place; its rules triple the shadow.
func.func private @scale(%m: !m, %factor: f64) {
  linalg.map ins(%m : !m) outs(%m : !m) (%in: f64, %old: f64) {
    %new = arith.mulf %in, %factor : f64
    linalg.yield %new : f64
  }
  return
}
func.func private @double(%m: !m)
    attributes {ad.forward_rule = @double_forward, ad.augment_rule = @double_augment, ad.reverse_rule = @double_reverse} {
  %two = arith.constant 2.0 : f64
  call @scale(%m, %two) : (!m, f64) -> ()
  return
}
func.func private @double_forward(%m: !m, %dm: !m) {
  %saved = call @double_augment(%m, %dm) : (!m, !m) -> !llvm.ptr
  call @double_reverse(%m, %dm, %saved) : (!m, !m, !llvm.ptr) -> ()
  return
}
func.func private @double_augment(%m: !m, %dm: !m) -> !llvm.ptr {
  call @double(%m) : (!m) -> ()
  %nothing = llvm.mlir.zero : !llvm.ptr
  return %nothing : !llvm.ptr
}
func.func private @double_reverse(%m: !m, %dm: !m, %saved: !llvm.ptr) {
  %three = arith.constant 3.0 : f64
  call @scale(%dm, %three) : (!m, f64) -> ()
  return
}
func.func private @doubled(%t: !t) -> f64 {
  %m = bufferization.to_buffer %t : !t to !m
  call @double(%m) : (!m) -> ()
  %r = bufferization.to_tensor %m restrict : !m to !t
  %y = call @sum(%r) : (!t) -> f64
  return %y : f64
}

func.func @rules(%t: !t) {
  // CHECK-NEXT: 3 3 3
  %threes = ad.autodiff @doubled(%t) [active] : (!t) -> !t
  call @show(%threes) : (!t) -> ()
  // CHECK-NEXT: 12 18
  %sum:2 = ad.forward @doubled(%t, %t) [dup] -> [dup] : (!t, !t) -> (f64, f64)
  call @show_pair(%sum#0, %sum#1) : (f64, f64) -> ()
  // CHECK-NEXT: 1 4 9
  %g = ad.autodiff @weighted(%t) [active] : (!t) -> !t
  call @show(%g) : (!t) -> ()
  // CHECK-NEXT: 14 36
  %y, %dy = ad.forward @weighted(%t, %t) [dup] -> [dup] : (!t, !t) -> (f64, f64)
  call @show_pair(%y, %dy) : (f64, f64) -> ()
  // CHECK-NEXT: 14 14
  %slope = ad.autodiff @cbrt(%y) [active] : (f64) -> f64
  call @show_pair(%y, %slope) : (f64, f64) -> ()
  return
}

// The real part of z * z, where the second factor is held constant.
func.func private @square(%z: !z) -> f64 {
  %held = ad.stop_gradient %z : !z
  %product = complex.mul %z, %held : !z
  %y = complex.re %product : !z
  return %y : f64
}

func.func @main() -> i32 {
  %point = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf64>
  %t = tensor.cast %point : tensor<3xf64> to !t
  call @hessians(%t) : (!t) -> ()
  call @jacobians(%t) : (!t) -> ()
  call @rules(%t) : (!t) -> ()
  // CHECK-NEXT: 3 -4
  %z = complex.constant [3.0, 4.0] : !z
  %g = ad.autodiff @square(%z) [active] : (!z) -> !z
  %re = complex.re %g : !z
  %im = complex.im %g : !z
  call @show_pair(%re, %im) : (f64, f64) -> ()
  %status = arith.constant 0 : i32
  return %status : i32
}
