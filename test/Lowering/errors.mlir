// RUN: ad-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect \
// RUN:   --ad-lower --ad-lower-to-llvm

func.func @f(%m: memref<2xf64>) {
  // expected-error @+1 {{needs one index per dimension}}
  %r = ad.load %m[] : memref<2xf64>, f64
  return
}

// -----

func.func @f(%m: memref<f64>, %x: f32) {
  // expected-error @+1 {{accesses 'f32' in 'memref<f64>'}}
  ad.store %x, %m[] : memref<f64>, f32
  return
}

// -----

func.func @f(%p: !llvm.ptr, %i: index) {
  // expected-error @+1 {{takes no indices with a pointer}}
  %r = ad.load %p[%i] : !llvm.ptr, f64
  return
}

// -----

func.func @f(%p: !llvm.ptr, %x: f32) {
  // expected-error @+1 {{is mixed, so it must access f64}}
  ad.accumulate %x, %p[] {mixed} : !llvm.ptr, f32
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{needs fields of three: offset, count and kind}}
  ad.copy %p, %n {period = 8, fields = array<i64: 0, 1>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{needs a positive period}}
  ad.copy %p, %n {period = 0, fields = array<i64>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{needs fields of three}}
  ad.copy %p, %n {period = 8, fields = array<i64: 0, 1>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{unknown kind 7}}
  ad.copy %p, %n {period = 8, fields = array<i64: 0, 1, 7>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{empty or outside the period}}
  ad.mirror %p, %n {period = 8, fields = array<i64: 8, 1, 64>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %x: f64) {
  // expected-error @+1 {{initial values and body arguments that match}}
  %r = ad.replay %p[0] (%x) : (f64) -> f64 {
    ad.yield %x : f64
  }
  return
}

// -----

func.func @f(%x: f64) {
  // expected-error @+1 {{yields values that do not match}}
  %r:2 = ad.invoke @f() : () -> (i1, i32) {
    ad.yield %x : f64
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs a body that ends in 'ad.yield'}}
  %r:2 = ad.invoke @f() : () -> (i1, i32) {
    llvm.unreachable
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{takes no body arguments}}
  %r:2 = ad.invoke @f() : () -> (i1, i32) {
  ^bb0(%x: f64):
    ad.yield
  }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @+1 {{takes no body arguments}}
  ad.guard %c {
  ^bb0(%x: f64):
    llvm.unreachable
  }
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{has fields that overlap}}
  ad.copy %p, %n {period = 16, fields = array<i64: 0, 1, 64, 4, 1, 32>} : !llvm.ptr
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{cannot add values of type 'i64'}}
  ad.accumulate %n, %p[] : !llvm.ptr, i64
  return
}

// -----

func.func @f(%n: i64) {
  // expected-error @+1 {{cannot multiply values of type 'i64'}}
  %r = ad.scale %n, %n : i64
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{alignment that is a power of two}}
  %r = ad.tape.alloc %p, %n {alignment = 24}
  return
}

// -----

func.func @f(%p: !llvm.ptr, %m: memref<*xf64>) {
  // expected-error @+1 {{on the tape; use a ranked memref}}
  ad.tape.defer %p, %m[] : memref<*xf64>
  return
}

// -----

func.func @f(%p: !llvm.ptr, %n: i64) {
  // expected-error @+1 {{needs a deallocator that takes a pointer}}
  ad.tape.defer %p, %p[] {deallocator = @f} : !llvm.ptr
  return
}

// -----

// expected-error @+1 {{must be in a function}}
%tape = ad.tape.create

// -----

func.func @f(%p: !llvm.ptr) {
  // expected-error @+1 {{cannot be lowered before the tape is planned}}
  %r = ad.tape.read %p[0] : f64
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{has not been differentiated; run --ad-differentiate}}
  ad.forward @f() [] -> [] : () -> ()
  return
}

// -----

func.func @f(%m: memref<*xf64>) {
  // expected-error @+1 {{cannot be lowered without a rank}}
  memref.copy %m, %m : memref<*xf64> to memref<*xf64>
  return
}

// -----

func.func @f(%v: vector<[2]xf64>) {
  // expected-error @+1 {{cannot be lowered for 'vector<[2]xf64>'}}
  %r = math.erf %v : vector<[2]xf64>
  return
}

// -----

func.func @f(%x: f64) {
  // expected-error @+1 {{has no lowering to LLVM here}}
  %r = "other.op"(%x) : (f64) -> f64
  return
}
