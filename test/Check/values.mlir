// The checking mode on MLIR's own types. Stopping a gradient makes it disagree.
// RUN: ad-opt %s --ad-pipeline=check --emit-llvm -o %t.ll 2>&1 | FileCheck %s --check-prefix=BUILD
// RUN: %clang -w %t.ll -lm -o %t && %t 2>&1 | FileCheck %s --implicit-check-not=warning

memref.global "private" constant @x : memref<3xf64> = dense<[1.0, 2.0, 3.0]>

func.func private @buffers(%x: memref<3xf64>, %y: memref<3xf64>) {
  affine.for %i = 0 to 3 {
    %v = affine.load %x[%i] : memref<3xf64>
    %s = math.sin %v : f64
    affine.store %s, %y[2 - %i] : memref<3xf64>
  }
  return
}

func.func private @stopped(%a: f64, %v: vector<2xf64>) -> vector<2xf64> {
  %held = ad.stop_gradient %v : vector<2xf64>
  %all = vector.broadcast %a : f64 to vector<2xf64>
  %product = arith.mulf %all, %held : vector<2xf64>
  return %product : vector<2xf64>
}

func.func private @tensors(%t: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %e = math.exp %t : tensor<2x2xf32>
  return %e : tensor<2x2xf32>
}

func.func private @half(%h: f16) -> f16 {
  return %h : f16
}

func.func @main() -> i32 {
  %one = arith.constant 1.0 : f64
  %x = memref.get_global @x : memref<3xf64>
  %dx = memref.alloca() : memref<3xf64>
  %y = memref.alloca() : memref<3xf64>
  %dy = memref.alloca() : memref<3xf64>
  memref.copy %x, %dx : memref<3xf64> to memref<3xf64>
  memref.copy %x, %y : memref<3xf64> to memref<3xf64>
  memref.copy %x, %dy : memref<3xf64> to memref<3xf64>
  // CHECK: values.mlir:[[@LINE+1]]:3: note: the derivative of 'buffers' agrees
  ad.reverse @buffers(%x, %dx, %y, %dy) [dup, dup] -> [] : (memref<3xf64>, memref<3xf64>, memref<3xf64>, memref<3xf64>) -> ()
  // CHECK: note: the derivative of 'buffers' agrees
  ad.forward @buffers(%x, %dx, %y, %dy) [dup, dup] -> [] : (memref<3xf64>, memref<3xf64>, memref<3xf64>, memref<3xf64>) -> ()

  %v = arith.constant dense<[0.0, 4.0]> : vector<2xf64>
  // CHECK: warning: {{.*}} in argument 2: the gradient of element 1 of argument 2 (at 4) is 0, but they give 4
  %r:2 = ad.reverse @stopped(%one, %v, %v) [active, active] -> [activenoneed] : (f64, vector<2xf64>, vector<2xf64>) -> (f64, vector<2xf64>)
  // CHECK: warning: {{.*}} in argument 2: the tangent of element 1 of the result is 0, but they give 4
  %f = ad.forward @stopped(%one, %one, %v, %v) [dup, dup] -> [dupnoneed] : (f64, f64, vector<2xf64>, vector<2xf64>) -> vector<2xf64>

  %t = arith.constant dense<[[0.5, 1.0], [-1.0, 2.0]]> : tensor<2x2xf32>
  // CHECK: note: the derivative of 'tensors' agrees
  %g = ad.reverse @tensors(%t, %t) [active] -> [activenoneed] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>

  %h = arith.constant 1.0 : f16
  // BUILD: warning: the derivative of 'half' is not checked: finite differences cannot go through 'f16'
  %d = ad.autodiff @half(%h) [active] : (f16) -> f16
  %zero = arith.constant 0 : i32
  return %zero : i32
}
