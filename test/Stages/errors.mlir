// RUN: ad-opt %s --split-input-file --ad-differentiate --verify-diagnostics=only-expected -o /dev/null

func.func private @unknown(f64) -> f64

// expected-note @below {{the active data starts at argument 1 of 'f'}}
func.func @f(%x: f64) -> f64 {
  // expected-note @below {{it flows on here}}
  %square = arith.mulf %x, %x : f64
  // expected-error @below {{active data reaches 'unknown', which has no body here}}
  %y = call @unknown(%square) : (f64) -> f64
  return %y : f64
}

func.func @request(%x: f64) -> f64 {
  // expected-note @below {{in 'f', for the derivative that is requested here}}
  %dx = ad.autodiff @f(%x) [active] : (f64) -> f64
  return %dx : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{active data reaches 'llvm.inline_asm'}}
  %y = llvm.inline_asm "fsin", "=t,0" %x : (f64) -> f64
  return %y : f64
}

func.func @request(%x: f64) -> f64 {
  %dx = ad.autodiff @f(%x) [active] : (f64) -> f64
  return %dx : f64
}

// -----

func.func @f(%x: f64, %work: memref<f64>) -> f64 {
  // expected-error @below {{active data is stored in memory that has no shadow}}
  memref.store %x, %work[] : memref<f64>
  %y = memref.load %work[] : memref<f64>
  return %y : f64
}

func.func @request(%x: f64, %work: memref<f64>) -> f64 {
  %dx = ad.autodiff @f(%x, %work) [active, const] : (f64, memref<f64>) -> f64
  return %dx : f64
}

// -----

func.func @f(%x: f32) -> f32 {
  %one = arith.constant 1 : i32
  %bits = arith.bitcast %x : f32 to i32
  // expected-note @below {{the bits are changed here}}
  %half = arith.shrui %bits, %one : i32
  // expected-error @below {{mantissa bits of an active float return to a float}}
  %y = arith.bitcast %half : i32 to f32
  return %y : f32
}

func.func @request(%x: f32) -> f32 {
  %dx = ad.autodiff @f(%x) [active] : (f32) -> f32
  return %dx : f32
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{'f' leads to a request for its own derivative}}
  %dx = ad.autodiff @f(%x) [active] : (f64) -> f64
  return %dx : f64
}

// -----

func.func private @root(f64) -> f64 attributes {ad.forward_rule = @root_forward}
func.func private @root_forward(f64, f64) -> (f64, f64)

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{'root' has a custom rule, but none for reverse mode}}
  %y = call @root(%x) : (f64) -> f64
  return %y : f64
}

func.func @request(%x: f64) -> f64 {
  %dx = ad.reverse @f(%x, %x) [active] -> [activenoneed] : (f64, f64) -> f64
  return %dx : f64
}
