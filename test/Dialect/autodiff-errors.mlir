// RUN: ad-opt %s --ad-differentiate --split-input-file --verify-diagnostics

func.func private @f(tensor<?xf64>) -> tensor<?xf64> attributes {ad.forward_rule = @rule}
func.func @request(%x: tensor<?xf64>) -> tensor<?x?xf64> {
  // expected-error @below {{needs the results of @f, which reaches a custom rule, to be values of a fixed number of floats, at most 1024; use 'ad.forward' or 'ad.reverse'}}
  %d = ad.autodiff @f(%x) [active] : (tensor<?xf64>) -> tensor<?x?xf64>
  return %d : tensor<?x?xf64>
}

// -----

!tiled = memref<8xf64, affine_map<(i) -> (i floordiv 4, i mod 4)>>
func.func private @f(!tiled) -> f64
func.func @request(%x: !tiled) -> memref<8xf64> {
  // expected-error @below {{which is not strided; use 'ad.reverse'}}
  %d = ad.autodiff @f(%x) [active] : (!tiled) -> memref<8xf64>
  return %d : memref<8xf64>
}
