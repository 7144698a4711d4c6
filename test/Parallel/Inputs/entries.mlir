// The derivatives of a file's @f that loops.c calls.

!array = memref<?xf64>

func.func @value(%x: !array) -> f64 {
  %y = call @f(%x) : (!array) -> f64
  return %y : f64
}

func.func @gradient(%x: !array, %dx: !array) {
  %seed = arith.constant 1.0 : f64
  ad.reverse @f(%x, %dx, %seed) [dup] -> [activenoneed] : (!array, !array, f64) -> ()
  return
}

func.func @tangent(%x: !array, %dx: !array) -> f64 {
  %dy = ad.forward @f(%x, %dx) [dup] -> [dupnoneed] : (!array, !array) -> f64
  return %dy : f64
}

func.func private @steepness(%x: !array) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %x, %c0 : !array
  %dx = memref.alloc(%n) : !array
  scf.for %i = %c0 to %n step %c1 {
    memref.store %zero, %dx[%i] : !array
  }
  call @gradient(%x, %dx) : (!array, !array) -> ()
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%before = %zero) -> f64 {
    %slope = memref.load %dx[%i] : !array
    %after = math.fma %slope, %slope, %before : f64
    scf.yield %after : f64
  }
  memref.dealloc %dx : !array
  return %sum : f64
}

func.func @curvature(%x: !array, %dx: !array) {
  %seed = arith.constant 1.0 : f64
  ad.reverse @steepness(%x, %dx, %seed) [dup] -> [activenoneed] : (!array, !array, f64) -> ()
  return
}
