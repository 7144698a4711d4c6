// Gradients and Jacobians of `ad.autodiff` serve as values, so the modes of the
// check nest around them.
// RUN: %check

!t = tensor<?xf64>

func.func private @energy(%t: !t) -> f64 {
  %square = arith.mulf %t, %t : !t
  %y = call @score(%square) : (!t) -> f64
  return %y : f64
}

func.func @case_gradient(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %t = call @take(%x, %c0, %c4) : (!x, index, index) -> !t
  %g = ad.autodiff @energy(%t) [active] : (!t) -> !t

  %score = call @score(%g) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func private @wave(%t: !t, %s: f64) -> !t {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %t, %c0 : !t
  %all = tensor.splat %s[%n] : !t
  %product = arith.mulf %t, %all : !t
  %r = math.sin %product : !t
  return %r : !t
}

func.func @case_jacobian(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %t = call @take(%x, %c0, %c3) : (!x, index, index) -> !t
  %s = affine.load %x[5] : !x
  %j = ad.autodiff @wave(%t, %s) [active, const] : (!t, f64) -> tensor<?x?xf64>
  %flat = tensor.collapse_shape %j [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %score = call @score(%flat) : (tensor<?xf64>) -> f64
  return %score : f64
}
