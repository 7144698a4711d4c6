// A gated recurrence in the nn dialect, and its derivatives.

// Starting from 1, five times: h = mix(sigmoid(x * h), h, x).
func.func @value(%x: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %one = arith.constant 1.0 : f64
  %last = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %one) -> f64 {
    %product = arith.mulf %x, %h : f64
    %gate = nn.sigmoid %product
    %next = nn.mix %gate, %h, %x
    scf.yield %next : f64
  }
  return %last : f64
}

func.func @forward(%x: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %slope = ad.forward @value(%x, %one) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %slope : f64
}

func.func @reverse(%x: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %slope = ad.reverse @value(%x, %one) [active] -> [activenoneed] : (f64, f64) -> f64
  return %slope : f64
}

func.func @second(%x: f64) -> f64 {
  %curvature = ad.autodiff @reverse(%x) [active] : (f64) -> f64
  return %curvature : f64
}
