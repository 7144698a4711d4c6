// What the cases may call. Their argument has 24 elements.

// Folds a value into a score that depends on order and curvature.
func.func private @fold(%sum: f64, %value: f64) -> f64 {
  %keep = arith.constant 0.9 : f64
  %wave = math.sin %value : f64
  %next = math.fma %keep, %sum, %wave : f64
  return %next : f64
}

// %n elements from %start on.
func.func private @take(%x: !x, %start: index, %n: index) -> tensor<?xf64> {
  %t = tensor.generate %n {
  ^bb0(%i: index):
    %at = arith.addi %start, %i : index
    %value = memref.load %x[%at] : !x
    tensor.yield %value : f64
  } : tensor<?xf64>
  return %t : tensor<?xf64>
}

func.func private @score(%t: tensor<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %n = tensor.dim %t, %c0 : tensor<?xf64>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f64 {
    %value = tensor.extract %t[%i] : tensor<?xf64>
    %next = func.call @fold(%sum, %value) : (f64, f64) -> f64
    scf.yield %next : f64
  }
  return %total : f64
}

func.func private @score_buffer(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %x, %c0 : !x
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f64 {
    %value = memref.load %x[%i] : !x
    %next = func.call @fold(%sum, %value) : (f64, f64) -> f64
    scf.yield %next : f64
  }
  return %total : f64
}

func.func private @spoil(%x: !x) {
  %nan = arith.constant 0x7FF8000000000000 : f64
  linalg.fill ins(%nan : f64) outs(%x : !x)
  return
}

func.func private @swap(%a: !x, %b: !x) {
  affine.for %i = 0 to 24 {
    %p = affine.load %a[%i] : !x
    %q = affine.load %b[%i] : !x
    affine.store %q, %a[%i] : !x
    affine.store %p, %b[%i] : !x
  }
  return
}
