// Refusals of types and symbols that a derivative cannot work with.
// RUN: ad-opt %s --ad-differentiate --split-input-file --verify-diagnostics=only-expected -o /dev/null

func.func @f(%x: vector<[2]xf64>, %c: i32) -> f64 {
  // expected-error @below {{scalable vectors have no derivative rules}}
  %y = llvm.extractelement %x[%c : i32] : vector<[2]xf64>
  return %y : f64
}
func.func @request(%x: vector<[2]xf64>, %c: i32) -> f64 {
  %d = ad.forward @f(%x, %x, %c) [dup, const] -> [dupnoneed] : (vector<[2]xf64>, vector<[2]xf64>, i32) -> f64
  return %d : f64
}

// -----

func.func @f(%x: vector<[2]xf64>, %c: i32) -> vector<[2]xf64> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  // expected-error @below {{which the tape cannot hold}}
  %y = scf.for %i = %zero to %c step %one iter_args(%v = %x) -> vector<[2]xf64> : i32 {
    %square = arith.mulf %v, %v : vector<[2]xf64>
    scf.yield %square : vector<[2]xf64>
  }
  return %y : vector<[2]xf64>
}
func.func @request(%x: vector<[2]xf64>, %c: i32, %seed: vector<[2]xf64>) -> vector<[2]xf64> {
  %d = ad.reverse @f(%x, %c, %seed) [active, const] -> [activenoneed] : (vector<[2]xf64>, i32, vector<[2]xf64>) -> vector<[2]xf64>
  return %d : vector<[2]xf64>
}

// -----

func.func @f(%x: tensor<*xf64>, %buffer: memref<*xf64>) {
  // expected-error @below {{an active tensor goes to a buffer of unknown rank}}
  bufferization.materialize_in_destination %x in writable %buffer : (tensor<*xf64>, memref<*xf64>) -> ()
  return
}
func.func @request(%x: tensor<*xf64>, %m: memref<*xf64>) {
  ad.forward @f(%x, %x, %m, %m) [dup, dup] -> [] : (tensor<*xf64>, tensor<*xf64>, memref<*xf64>, memref<*xf64>) -> ()
  return
}

// -----

func.func private @j1(i32)
llvm.func @j0(f64) -> f64
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{the derivative calls the library function 'j1', but the module has something else}}
  %y = llvm.call @j0(%x) : (f64) -> f64
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{'llvm.amdgcn.fract', which has no derivative rule}}
  %y = llvm.call_intrinsic "llvm.amdgcn.fract"(%x) : (f64) -> f64
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}

// -----

func.func @f(%x: tensor<2xf64>, %n: index) -> tensor<2xf64> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %n step %one iter_args(%v = %x) -> tensor<2xf64> {
    %budget = arith.constant 0 : i64
    // expected-warning @below {{taped whole: it is parallel or carries tensors}}
    ad.checkpoint %budget
    %sine = math.sin %v : tensor<2xf64>
    scf.yield %sine : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}
func.func @request(%x: tensor<2xf64>, %n: index) -> tensor<2xf64> {
  %d = ad.reverse @f(%x, %n, %x) [active, const] -> [activenoneed] : (tensor<2xf64>, index, tensor<2xf64>) -> tensor<2xf64>
  return %d : tensor<2xf64>
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{active data reaches 'llvm.unheard', which has no derivative rule}}
  %y = llvm.call_intrinsic "llvm.unheard"(%x) : (f64) -> f64
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}
