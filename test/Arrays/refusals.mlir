// What the rules of arrays refuse.
// RUN: split-file %s %t
// RUN: not ad-opt %t/regroup.mlir --ad-differentiate 2>&1 | FileCheck %t/regroup.mlir
// RUN: not ad-opt %t/bits.mlir --ad-differentiate 2>&1 | FileCheck %t/bits.mlir
// RUN: not ad-opt %t/nested.mlir --ad-differentiate 2>&1 | FileCheck %t/nested.mlir
// RUN: not ad-opt %t/scalable.mlir --ad-differentiate 2>&1 | FileCheck %t/scalable.mlir
// RUN: not ad-opt %t/gather.mlir --ad-differentiate 2>&1 | FileCheck %t/gather.mlir
// RUN: not ad-opt %t/integers.mlir --ad-differentiate 2>&1 | FileCheck %t/integers.mlir
// RUN: not ad-opt %t/padding.mlir --ad-differentiate 2>&1 | FileCheck %t/padding.mlir
// RUN: not ad-opt %t/body.mlir --ad-differentiate 2>&1 | FileCheck %t/body.mlir
// RUN: not ad-opt %t/unranked.mlir --ad-differentiate 2>&1 | FileCheck %t/unranked.mlir

//--- regroup.mlir
func.func @f(%v: vector<2xf64>) -> vector<4xf32> {
  // CHECK: regroup.mlir:[[@LINE+2]]:{{.*}} error: one value holds active floats of different widths
  %r = vector.bitcast %v : vector<2xf64> to vector<4xf32>
  return %r : vector<4xf32>
}
func.func @g(%v: vector<2xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>) -> vector<4xf32>
  return
}

//--- bits.mlir
func.func @f(%v: tensor<2xf64>) -> tensor<2xf64> {
  %bits = tensor.bitcast %v : tensor<2xf64> to tensor<2xi64>
  // CHECK: bits.mlir:[[@LINE+1]]:{{.*}} error: the bits of active floats are regrouped here
  %r = tensor.bitcast %bits : tensor<2xi64> to tensor<2xf64>
  return %r : tensor<2xf64>
}
func.func @g(%v: tensor<2xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
  return
}

//--- nested.mlir
func.func @f(%v: vector<2xf64>) -> vector<2xf64> {
  // CHECK: nested.mlir:[[@LINE+1]]:{{.*}} error: active data reaches 'tensor.from_elements', which has no derivative rule
  %t = tensor.from_elements %v : tensor<vector<2xf64>>
  %r = tensor.extract %t[] : tensor<vector<2xf64>>
  return %r : vector<2xf64>
}
func.func @g(%v: vector<2xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>) -> vector<2xf64>
  return
}

//--- scalable.mlir
func.func @f(%v: vector<[2]xf64>) -> f64 {
  // CHECK: scalable.mlir:[[@LINE+1]]:{{.*}} error: a reduction of a scalable vector is only differentiated if it is a sum
  %r = vector.reduction <mul>, %v : vector<[2]xf64> into f64
  return %r : f64
}
func.func @g(%v: vector<[2]xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<[2]xf64>, vector<[2]xf64>) -> f64
  return
}

//--- gather.mlir
func.func @f(%v: vector<[2]xf64>) -> vector<[2]xf64> {
  %m = memref.alloca() : memref<64xf64>
  %c0 = arith.constant 0 : index
  %at = vector.step : vector<[2]xindex>
  %all = arith.constant dense<true> : vector<[2]xi1>
  // CHECK: gather.mlir:[[@LINE+1]]:{{.*}} error: a gather or a scatter of a scalable vector has no derivative rule
  %r = vector.gather %m[%c0][%at], %all, %v : memref<64xf64>, vector<[2]xindex>, vector<[2]xi1>, vector<[2]xf64> into vector<[2]xf64>
  return %r : vector<[2]xf64>
}
func.func @g(%v: vector<[2]xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<[2]xf64>, vector<[2]xf64>) -> vector<[2]xf64>
  return
}

//--- integers.mlir
func.func @f(%v: vector<2xf64>) -> vector<2xf64> {
  %m = memref.alloca() : memref<2xi64>
  %c0 = arith.constant 0 : index
  %bits = arith.bitcast %v : vector<2xf64> to vector<2xi64>
  // CHECK: integers.mlir:[[@LINE+1]]:{{.*}} error: a memref of integers holds the bits of active floats
  vector.store %bits, %m[%c0] : memref<2xi64>, vector<2xi64>
  %back = vector.load %m[%c0] : memref<2xi64>, vector<2xi64>
  %r = arith.bitcast %back : vector<2xi64> to vector<2xf64>
  return %r : vector<2xf64>
}
func.func @g(%v: vector<2xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>) -> vector<2xf64>
  return
}

//--- padding.mlir
func.func @f(%v: vector<2xf64>) -> vector<3x2xf64> {
  %m = memref.alloca() : memref<2xvector<2xf64>>
  %c0 = arith.constant 0 : index
  // CHECK: padding.mlir:[[@LINE+1]]:{{.*}} error: a transfer from a memref of vectors has active padding
  %r = vector.transfer_read %m[%c0], %v : memref<2xvector<2xf64>>, vector<3x2xf64>
  return %r : vector<3x2xf64>
}
func.func @g(%v: vector<2xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>) -> vector<3x2xf64>
  return
}

//--- body.mlir
func.func @f(%v: f64) -> f64 {
  %m = memref.alloca() : memref<i64>
  %bits = arith.bitcast %v : f64 to i64
  // CHECK: body.mlir:[[@LINE+1]]:{{.*}} error: a memref of integers holds the bits of active floats
  linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%m : memref<i64>) {
  ^bb0(%old: i64):
    linalg.yield %bits : i64
  }
  %back = memref.load %m[] : memref<i64>
  %r = arith.bitcast %back : i64 to f64
  return %r : f64
}
func.func @g(%v: f64) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return
}

//--- unranked.mlir
func.func @f(%v: tensor<*xf64>) -> tensor<2xf64> {
  %shape = arith.constant dense<2> : tensor<1xindex>
  // CHECK: unranked.mlir:[[@LINE+1]]:{{.*}} error: an active tensor of unknown rank is reshaped
  %r = tensor.reshape %v(%shape) : (tensor<*xf64>, tensor<1xindex>) -> tensor<2xf64>
  return %r : tensor<2xf64>
}
func.func @g(%v: tensor<*xf64>) {
  %d = ad.forward @f(%v, %v) [dup] -> [dupnoneed] : (tensor<*xf64>, tensor<*xf64>) -> tensor<2xf64>
  return
}
