// Refusals of native MLIR.
// RUN: ad-opt %s --ad-differentiate --split-input-file --verify-diagnostics=only-expected -o /dev/null

func.func private @rule(%x: f64) -> f64
func.func private @ruled(f64) -> f64 attributes {ad.forward_rule = @rule}
func.func @f(%x: f64) -> f64 {
  // expected-error @+1 {{the custom rule 'rule' of 'ruled' must have the type}}
  %y = call @ruled(%x) : (f64) -> f64
  return %y : f64
}
func.func @request(%x: f64) -> f64 {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %d : f64
}

// -----

func.func @f(%x: memref<f64>) -> memref<f64> {
  return %x : memref<f64>
}
func.func @request(%x: memref<f64>, %tape: !llvm.ptr) -> memref<f64> {
  // expected-error @+1 {{split mode cannot give the shadow of a result}}
  %d = ad.forward @f(%x, %x) tape(%tape : !llvm.ptr) [dup] -> [dupnoneed] : (memref<f64>, memref<f64>) -> memref<f64>
  return %d : memref<f64>
}

// -----

func.func @f(%x: f64, %t: tensor<?xf64>) -> (f64, tensor<?xf64>) {
  return %x, %t : f64, tensor<?xf64>
}
func.func @request(%x: f64, %t: tensor<?xf64>, %tape: !llvm.ptr) -> f64 {
  // expected-error @+1 {{a float result of dynamic size needs a seed when a tape is replayed}}
  %d = ad.reverse @f(%x, %t, %x) tape(%tape : !llvm.ptr) [active, const] -> [activenoneed, constnoneed] : (f64, tensor<?xf64>, f64) -> f64
  return %d : f64
}

// -----

func.func @f(%x: tensor<*xf64>) -> tensor<*xf64> {
  // expected-error @+1 {{an active tensor has no rank}}
  %y = arith.negf %x : tensor<*xf64>
  return %y : tensor<*xf64>
}
func.func @request(%x: tensor<*xf64>) -> tensor<*xf64> {
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] : (tensor<*xf64>, tensor<*xf64>) -> tensor<*xf64>
  return %d : tensor<*xf64>
}

// -----

func.func @f(%x: memref<*xf64>, %y: memref<*xf64>) {
  // expected-error @+1 {{an unranked memref is copied}}
  memref.copy %x, %y : memref<*xf64> to memref<*xf64>
  return
}
func.func @request(%x: memref<*xf64>) {
  ad.reverse @f(%x, %x, %x, %x) [dup, dup] -> [] : (memref<*xf64>, memref<*xf64>, memref<*xf64>, memref<*xf64>) -> ()
  return
}

// -----

func.func @f(%x: f64) -> f64 {
  return %x : f64
}
func.func @request(%x: f64) -> f64 {
  // expected-error @+1 {{this request has attributes of the internal stages that do not fit}}
  %d = ad.forward @f(%x, %x) [dup] -> [dupnoneed] {ad.specialized = 1, ad.linearized = 1} : (f64, f64) -> f64
  return %d : f64
}
