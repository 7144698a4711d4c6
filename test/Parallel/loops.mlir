// RUN: %run-loops %s %t 3000
// RUN: %run-loops %s %t 5 --any-runtime

func.func private @stencil(%x: memref<?xf64>, %y: memref<?xf64>, %rate: f64) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  affine.parallel (%i) = (1) to (symbol(%n) - 1) {
    %left = affine.load %x[%i - 1] : memref<?xf64>
    %right = affine.load %x[%i + 1] : memref<?xf64>
    %both = arith.mulf %left, %right : f64
    %scaled = arith.mulf %both, %rate : f64
    affine.store %scaled, %y[%i] : memref<?xf64>
  }
  return
}

func.func private @pairs(%x: memref<?xf64>) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  %sum, %least = affine.parallel (%i, %j) = (0, 0) to (3, symbol(%n)) step (1, 2)
      reduce ("addf", "minimumf") -> (f64, f64) {
    %a = affine.load %x[%i] : memref<?xf64>
    %b = affine.load %x[%j] : memref<?xf64>
    %product = arith.mulf %a, %b : f64
    affine.yield %product, %product : f64, f64
  }
  return %sum, %least : f64, f64
}

// The sums stay in the loop. The maximum and the product are applied after it.
func.func private @extremes(%x: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f64
  %small = arith.constant 1.0e-4 : f64
  %n = memref.dim %x, %c0 : memref<?xf64>
  %most = memref.alloca() : memref<f64>
  %product = memref.alloca() : memref<f64>
  %sum = memref.alloca() : memref<f64>
  memref.store %one, %most[] : memref<f64>
  memref.store %one, %product[] : memref<f64>
  memref.store %one, %sum[] : memref<f64>
  scf.forall (%i) in (%n) {
    %a = memref.load %x[%i] : memref<?xf64>
    %word = arith.index_cast %i : index to i64
    %place = arith.sitofp %word : i64 to f64
    %tilted = math.fma %small, %place, %a : f64
    %0 = memref.atomic_rmw maximumf %tilted, %most[] : (f64, memref<f64>) -> f64
    %1 = memref.generic_atomic_rmw %sum[] : memref<f64> {
    ^bb0(%current: f64):
      %term = arith.mulf %a, %small : f64
      %next = arith.addf %current, %term : f64
      memref.atomic_yield %next : f64
    }
    %large = arith.cmpf ogt, %a, %one : f64
    scf.if %large {
      %2 = memref.generic_atomic_rmw %product[] : memref<f64> {
      ^bb0(%current: f64):
        %factor = math.fma %a, %small, %one : f64
        %next = arith.mulf %current, %factor : f64
        memref.atomic_yield %next : f64
      }
    }
  }
  %a = memref.load %most[] : memref<f64>
  %b = memref.load %product[] : memref<f64>
  %c = memref.load %sum[] : memref<f64>
  %ab = arith.mulf %a, %b : f64
  %abc = arith.mulf %ab, %c : f64
  return %abc : f64
}

// A counter hands out places, and a running sum is read.
func.func private @prefixes(%x: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f64
  %half = arith.constant 0.5 : f64
  %n = memref.dim %x, %c0 : memref<?xf64>
  %packed = memref.alloc(%n) : memref<?xf64>
  %counter = memref.alloca() : memref<i32>
  %total = memref.alloca() : memref<f64>
  memref.store %none, %counter[] : memref<i32>
  memref.store %zero, %total[] : memref<f64>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %a = memref.load %x[%i] : memref<?xf64>
    %word = memref.atomic_rmw addi %one, %counter[] : (i32, memref<i32>) -> i32
    %place = arith.index_cast %word : i32 to index
    memref.store %a, %packed[%place] : memref<?xf64>
  }
  %square = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%zero) -> f64 {
    %a = memref.load %packed[%i] : memref<?xf64>
    %before = memref.atomic_rmw addf %a, %total[] : (f64, memref<f64>) -> f64
    %middle = math.fma %half, %a, %before : f64
    %term = arith.mulf %middle, %a : f64
    scf.reduce(%term : f64) {
    ^bb0(%left: f64, %right: f64):
      %sum = arith.addf %left, %right : f64
      scf.reduce.return %sum : f64
    }
  }
  memref.dealloc %packed : memref<?xf64>
  %root = math.sqrt %square : f64
  return %root : f64
}

func.func @f(%x: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  %y = memref.alloc(%n) : memref<?xf64>
  memref.copy %x, %y : memref<?xf64> to memref<?xf64>
  %rate = call @extremes(%x) : (memref<?xf64>) -> f64
  call @stencil(%x, %y, %rate) : (memref<?xf64>, memref<?xf64>, f64) -> ()
  %sum, %least = call @pairs(%y) : (memref<?xf64>) -> (f64, f64)
  %root = call @prefixes(%y) : (memref<?xf64>) -> f64
  memref.dealloc %y : memref<?xf64>
  %result = math.fma %sum, %least, %root : f64
  return %result : f64
}
