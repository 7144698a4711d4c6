// A malformed request is refused with the argument at fault and the way out.
// RUN: ad-opt %s --split-input-file --verify-diagnostics

func.func @request() {
  // expected-error @below {{@f does not name a function}}
  ad.forward @f() [] -> [] : () -> ()
  return
}

// -----

llvm.func @f(f64, ...)
func.func @request(%x: f64) {
  // expected-error @below {{@f is variadic; wrap the call in a function with fixed arguments}}
  ad.forward @f(%x) [const] -> [] : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{has width 1025, but the limit is 1024; split it into several requests}}
  ad.forward @f(%x) [const] -> [constnoneed] {width = 1025} : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{lists 2 argument activities, but @f has 1; give one per argument}}
  ad.forward @f(%x) [const, const] -> [constnoneed] : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{lists 0 result activities, but @f has 1; give one per result}}
  ad.reverse @f(%x) [const] -> [] : (f64) -> ()
  return
}

// -----

func.func private @f(i32)
func.func @request(%n: i32) {
  // expected-error @below {{argument #0 of @f is 'dup', but 'i32' has no derivative; use 'const'}}
  ad.forward @f(%n, %n) [dup] -> [] : (i32, i32) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{argument #0 of @f is 'active', but forward mode carries tangents; use 'dup'}}
  ad.forward @f(%x) [active] -> [constnoneed] : (f64) -> ()
  return
}

// -----

func.func private @f() -> memref<?xf64>
func.func @request() {
  // expected-error @below {{result #0 of @f is 'dupnoneed', but reverse mode cannot seed returned memory}}
  ad.reverse @f() [] -> [dupnoneed] : () -> ()
  return
}

// -----

func.func private @f(memref<?xf64>)
func.func @request(%m: memref<?xf64>) {
  // expected-error @below {{argument #0 of @f is 'active', but 'memref<?xf64>' is memory; use 'dup' and pass its shadow}}
  ad.reverse @f(%m) [active] -> [] : (memref<?xf64>) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{argument #0 of @f is 'dup', but 'f64' is a value; use 'active'}}
  ad.reverse @f(%x, %x) [dup] -> [constnoneed] : (f64, f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{result #0 of @f is 'dupnoneed', but 'f64' is a value; use 'active'}}
  ad.reverse @f(%x) [const] -> [dupnoneed] : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{argument #0 of @f is 'activenoneed', but that is only for results; use 'active'}}
  ad.reverse @f(%x) [activenoneed] -> [constnoneed] : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{has 'keep_tape' but no tape}}
  ad.reverse @f(%x) [const] -> [constnoneed] {keep_tape} : (f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64, %p: !llvm.ptr) {
  // expected-error @below {{result #0 of @f is 'dup', but replaying a tape gives no primal results; use 'dupnoneed'}}
  %y:2 = ad.forward @f(%x, %x) tape(%p : !llvm.ptr) [dup] -> [dup] : (f64, f64) -> (f64, f64)
  return
}

// -----

func.func private @f(memref<?xf64>)
func.func @request(%m: memref<?xf64>) {
  // expected-error @below {{operand count is 1, but the activities of @f need 2: argument #0, the shadow of argument #0}}
  ad.reverse @f(%m) [dup] -> [] : (memref<?xf64>) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{operand count is 2, but the activities of @f need 4: argument #0, the seed of result #0 (3 times)}}
  ad.reverse @f(%x, %x) [const] -> [activenoneed] {width = 3} : (f64, f64) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64, %n: i32) {
  // expected-error @below {{operand #1 is the tangent of argument #0 of @f, so its type must be 'f64', not 'i32'}}
  ad.forward @f(%x, %n) [dup] -> [constnoneed] : (f64, i32) -> ()
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{result count is 1, but the activities of @f need 2: result #0, the adjoint of argument #0}}
  %y = ad.reverse @f(%x, %x) [active] -> [active] : (f64, f64) -> f64
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{result #0 is the tape of @f, so its type must be '!llvm.ptr', not 'f64'}}
  %t = ad.record @f(%x) [active] -> [activenoneed] : (f64) -> f64
  return
}

// -----

func.func private @f(f64) -> f64
func.func @request(%x: f64) {
  // expected-error @below {{argument #0 of @f is 'dup', but 'ad.autodiff' sets up its own seeds and shadows; use 'active' or 'const'}}
  %d = ad.autodiff @f(%x) [dup] : (f64) -> f64
  return
}

// -----

func.func private @f(i32) -> f64
func.func @request(%n: i32) {
  // expected-error @below {{argument #0 of @f is 'active', but 'i32' has no derivative; use 'const'}}
  %d = ad.autodiff @f(%n) [active] : (i32) -> f64
  return
}

// -----

llvm.func @f(!llvm.ptr) -> f64
func.func @request(%p: !llvm.ptr) {
  // expected-error @below {{'!llvm.ptr' is not a float or a ranked array of floats; use 'ad.reverse'}}
  %d = ad.autodiff @f(%p) [active] : (!llvm.ptr) -> f64
  return
}

// -----

func.func private @f(f64) -> complex<f64>
func.func @request(%x: f64) {
  // expected-error @below {{result #0 of @f has type 'complex<f64>', which is not a real float, or a ranked array of them}}
  %d = ad.autodiff @f(%x) [active] : (f64) -> f64
  return
}

// -----

func.func private @f(memref<?xf64>) -> vector<2xf64>
func.func @request(%m: memref<?xf64>) {
  // expected-error @below {{result #0 is the derivative of result #0 by argument #0 of @f, so its type must be 'memref<2x?xf64>'}}
  %d = ad.autodiff @f(%m) [active] : (memref<?xf64>) -> memref<?xf64>
  return
}

// -----

func.func @request(%m: memref<?xf64>) {
  // expected-error @below {{takes a value, but 'memref<?xf64>' is memory; apply it to what is loaded}}
  %s = ad.stop_gradient %m : memref<?xf64>
  return
}
