// Refusals of what is done to the bits of active floats.
// RUN: ad-opt %s --ad-differentiate --split-input-file --verify-diagnostics=only-expected -o /dev/null

func.func @f(%x: vector<2xf64>, %c: vector<4xi1>) -> vector<2xf64> {
  %zero = arith.constant dense<0> : vector<4xi32>
  %bits = llvm.bitcast %x : vector<2xf64> to vector<4xi32>
  // expected-error @below {{this selects parts of active floats}}
  %kept = arith.select %c, %bits, %zero : vector<4xi1>, vector<4xi32>
  %y = llvm.bitcast %kept : vector<4xi32> to vector<2xf64>
  return %y : vector<2xf64>
}
func.func @request(%x: vector<2xf64>, %c: vector<4xi1>) -> vector<2xf64> {
  %d = ad.forward @f(%x, %x, %c) [dup, const] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>, vector<4xi1>) -> vector<2xf64>
  return %d : vector<2xf64>
}

// -----

func.func @f(%x: vector<2xf64>) -> vector<4xf32> {
  // expected-error @below {{the bits of an active float are reinterpreted as a float of another width}}
  %bits = llvm.bitcast %x : vector<2xf64> to vector<4xf32>
  %y = arith.mulf %bits, %bits : vector<4xf32>
  return %y : vector<4xf32>
}
func.func @request(%x: vector<2xf64>) -> vector<4xf32> {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>) -> vector<4xf32>
  return %d : vector<4xf32>
}

// -----

func.func @f(%x: vector<2xf64>, %c: i1) -> f64 {
  %one = arith.constant 1 : i32
  %place = llvm.alloca %one x vector<2xi64> : (i32) -> !llvm.ptr
  %other = llvm.alloca %one x vector<2xi64> : (i32) -> !llvm.ptr
  scf.if %c {
    %square = arith.mulf %x, %x : vector<2xf64>
    llvm.store %square, %place : vector<2xf64>, !llvm.ptr
  } else {
    %narrow = arith.truncf %x : vector<2xf64> to vector<2xf32>
    llvm.store %narrow, %place : vector<2xf32>, !llvm.ptr
  }
  %bits = llvm.load %place : !llvm.ptr -> i128
  // expected-error @below {{this value copies floats of more than one width}}
  llvm.store %bits, %other : i128, !llvm.ptr
  %wide = llvm.load %other : !llvm.ptr -> f64
  %single = llvm.load %other : !llvm.ptr -> f32
  %widened = arith.extf %single : f32 to f64
  %twice = arith.addf %wide, %wide : f64
  %y = arith.select %c, %twice, %widened : f64
  return %y : f64
}
func.func @request(%x: vector<2xf64>, %c: i1) -> f64 {
  %d = ad.forward @f(%x, %x, %c) [dup, const] -> [dupnoneed] : (vector<2xf64>, vector<2xf64>, i1) -> f64
  return %d : f64
}

// -----

func.func @f(%x: f32, %c: i32) -> f32 {
  %one = arith.constant 1 : i32
  %place = llvm.alloca %one x i32 : (i32) -> !llvm.ptr
  llvm.store %c, %place : i32, !llvm.ptr
  %bits = arith.bitcast %x : f32 to i32
  // expected-error @below {{an active float is exchanged atomically}}
  %old = llvm.cmpxchg %place, %c, %bits monotonic monotonic : !llvm.ptr, i32
  %y = llvm.load %place : !llvm.ptr -> f32
  return %y : f32
}
func.func @request(%x: f32, %c: i32) -> f32 {
  %d = ad.forward @f(%x, %x, %c) [dup, const] -> [dupnoneed] : (f32, f32, i32) -> f32
  return %d : f32
}

// -----

func.func @f(%x: f32) -> f32 {
  %place = memref.alloca() : memref<i32>
  %bits = arith.bitcast %x : f32 to i32
  // expected-error @below {{the bits of an active float are updated atomically as an integer}}
  %old = memref.atomic_rmw assign %bits, %place[] : (i32, memref<i32>) -> i32
  %y = arith.bitcast %old : i32 to f32
  return %y : f32
}
func.func @request(%x: f32) -> f32 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f32, f32) -> f32
  return %d : f32
}

// -----

func.func @f(%x: f64) -> f64 {
  %zero = arith.constant 0 : index
  %bytes = memref.alloca() : memref<8xi8>
  %floats = memref.view %bytes[%zero][] : memref<8xi8> to memref<f64>
  %words = memref.view %bytes[%zero][] : memref<8xi8> to memref<i64>
  %bits = arith.bitcast %x : f64 to i64
  // expected-error @below {{one buffer holds active floats under several element types; use}}
  memref.store %bits, %words[] : memref<i64>
  %y = memref.load %floats[] : memref<f64>
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  %zero = arith.constant 0 : index
  %bytes = memref.alloca() : memref<16xi8>
  %floats = memref.view %bytes[%zero][] : memref<16xi8> to memref<f64>
  %words = memref.view %bytes[%zero][] : memref<16xi8> to memref<1xi64>
  %moved = memref.view %bytes[%zero][] : memref<16xi8> to memref<1xi64>
  memref.store %x, %floats[] : memref<f64>
  // expected-error @below {{under several element types, or addresses of active memory}}
  linalg.copy ins(%words : memref<1xi64>) outs(%moved : memref<1xi64>)
  %y = memref.load %floats[] : memref<f64>
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}
