// Loops with a memory budget, and with stack memory of their own.
// RUN: %check

func.func @case_checkpoints(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = arith.constant 100 : index
  %bytes = arith.constant 1024 : i64
  %rate = arith.constant 0.01 : f64
  scf.for %t = %c0 to %steps step %c1 {
    ad.checkpoint %bytes
    affine.for %i = 0 to 23 {
      %here = affine.load %x[%i] : !x
      %next = affine.load %x[%i + 1] : !x
      %wave = math.sin %next : f64
      %new = math.fma %rate, %wave, %here : f64
      affine.store %new, %x[%i] : !x
    }
  }
  %r = call @score_buffer(%x) : (!x) -> f64
  return %r : f64
}

func.func @case_scope(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0.0 : f64
  %r = scf.for %n = %c1 to %c5 step %c1 iter_args(%sum = %zero) -> f64 {
    %part = memref.alloca_scope -> f64 {
      %local = memref.alloca(%n) : !x
      scf.for %i = %c0 to %n step %c1 {
        %value = memref.load %x[%i] : !x
        %shifted = arith.addf %value, %sum : f64
        memref.store %shifted, %local[%i] : !x
      }
      %score = func.call @score_buffer(%local) : (!x) -> f64
      memref.alloca_scope.return %score : f64
    }
    scf.yield %part : f64
  }
  return %r : f64
}
