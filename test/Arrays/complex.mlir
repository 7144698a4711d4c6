// The complex dialect.
// RUN: %check

!z = complex<f64>
#ij = affine_map<(i, j) -> (i, j)>

func.func private @get(%x: !x, %i: index) -> !z {
  %re = affine.load %x[symbol(%i) * 2] : !x
  %im = affine.load %x[symbol(%i) * 2 + 1] : !x
  %z = complex.create %re, %im : !z
  return %z : !z
}

func.func private @put(%z: !z, %x: !x, %i: index) {
  %re = complex.re %z : !z
  %im = complex.im %z : !z
  affine.store %re, %x[symbol(%i) * 2] : !x
  affine.store %im, %x[symbol(%i) * 2 + 1] : !x
  return
}

func.func @case_unary(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c10 = arith.constant 10 : index
  %c11 = arith.constant 11 : index
  %z0 = call @get(%x, %c0) : (!x, index) -> !z
  %cos = complex.cos %z0 : !z
  call @put(%cos, %x, %c0) : (!z, !x, index) -> ()
  %z1 = call @get(%x, %c1) : (!x, index) -> !z
  %exp = complex.exp %z1 : !z
  call @put(%exp, %x, %c1) : (!z, !x, index) -> ()
  %z2 = call @get(%x, %c2) : (!x, index) -> !z
  %expm1 = complex.expm1 %z2 : !z
  call @put(%expm1, %x, %c2) : (!z, !x, index) -> ()
  %z3 = call @get(%x, %c3) : (!x, index) -> !z
  %log = complex.log %z3 : !z
  call @put(%log, %x, %c3) : (!z, !x, index) -> ()
  %z4 = call @get(%x, %c4) : (!x, index) -> !z
  %log1p = complex.log1p %z4 : !z
  call @put(%log1p, %x, %c4) : (!z, !x, index) -> ()
  %z5 = call @get(%x, %c5) : (!x, index) -> !z
  %neg = complex.neg %z5 : !z
  call @put(%neg, %x, %c5) : (!z, !x, index) -> ()
  %z6 = call @get(%x, %c6) : (!x, index) -> !z
  %rsqrt = complex.rsqrt %z6 : !z
  call @put(%rsqrt, %x, %c6) : (!z, !x, index) -> ()
  %z7 = call @get(%x, %c7) : (!x, index) -> !z
  %sign = complex.sign %z7 : !z
  call @put(%sign, %x, %c7) : (!z, !x, index) -> ()
  %z8 = call @get(%x, %c8) : (!x, index) -> !z
  %sin = complex.sin %z8 : !z
  call @put(%sin, %x, %c8) : (!z, !x, index) -> ()
  %z9 = call @get(%x, %c9) : (!x, index) -> !z
  %sqrt = complex.sqrt %z9 : !z
  call @put(%sqrt, %x, %c9) : (!z, !x, index) -> ()
  %z10 = call @get(%x, %c10) : (!x, index) -> !z
  %tan = complex.tan %z10 : !z
  call @put(%tan, %x, %c10) : (!z, !x, index) -> ()
  %z11 = call @get(%x, %c11) : (!x, index) -> !z
  %tanh = complex.tanh %z11 : !z
  call @put(%tanh, %x, %c11) : (!z, !x, index) -> ()
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func @case_binary(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %c10 = arith.constant 10 : index
  %c11 = arith.constant 11 : index
  %w = call @get(%x, %c11) : (!x, index) -> !z
  %three = arith.constant 3 : i32
  %z0 = call @get(%x, %c0) : (!x, index) -> !z
  %add = complex.add %z0, %w : !z
  call @put(%add, %x, %c0) : (!z, !x, index) -> ()
  %z1 = call @get(%x, %c1) : (!x, index) -> !z
  %sub = complex.sub %z1, %w : !z
  call @put(%sub, %x, %c1) : (!z, !x, index) -> ()
  %z2 = call @get(%x, %c2) : (!x, index) -> !z
  %mul = complex.mul %z2, %w : !z
  call @put(%mul, %x, %c2) : (!z, !x, index) -> ()
  %z3 = call @get(%x, %c3) : (!x, index) -> !z
  %div = complex.div %z3, %w : !z
  call @put(%div, %x, %c3) : (!z, !x, index) -> ()
  %z4 = call @get(%x, %c4) : (!x, index) -> !z
  %pow = complex.pow %z4, %w : !z
  call @put(%pow, %x, %c4) : (!z, !x, index) -> ()
  %z5 = call @get(%x, %c5) : (!x, index) -> !z
  %atan2 = complex.atan2 %z5, %w : !z
  call @put(%atan2, %x, %c5) : (!z, !x, index) -> ()
  %z6 = call @get(%x, %c6) : (!x, index) -> !z
  %powi = complex.powi %z6, %three : !z, i32
  call @put(%powi, %x, %c6) : (!z, !x, index) -> ()
  %size = complex.abs %w : !z
  %angle = complex.angle %w : !z
  %polar = complex.create %size, %angle : !z
  %mirrored = complex.conj %polar : !z
  %same = complex.eq %w, %polar : !z
  %picked = arith.select %same, %w, %mirrored : !z
  call @put(%picked, %x, %c10) : (!z, !x, index) -> ()
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// A product of complex matrices, on tensors and on buffers.
func.func @case_matrices(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c10 = arith.constant 10 : index
  %a = tensor.generate %c2 {
  ^bb0(%i: index, %j: index):
    %at = affine.apply affine_map<(i, j) -> (i * 2 + j)>(%i, %j)
    %z = func.call @get(%x, %at) : (!x, index) -> !z
    tensor.yield %z : !z
  } : tensor<?x2x!z>
  %p = linalg.matmul ins(%a, %a : tensor<?x2x!z>, tensor<?x2x!z>) outs(%a : tensor<?x2x!z>) -> tensor<?x2x!z>
  %buffer = memref.alloc(%c2) : memref<?x2x!z>
  %square = memref.alloc(%c2) : memref<?x2x!z>
  bufferization.materialize_in_destination %p in writable %buffer : (tensor<?x2x!z>, memref<?x2x!z>) -> ()
  memref.copy %buffer, %square : memref<?x2x!z> to memref<?x2x!z>
  linalg.matmul ins(%buffer, %buffer : memref<?x2x!z>, memref<?x2x!z>) outs(%square : memref<?x2x!z>)
  %corner = memref.load %square[%c0, %c1] : memref<?x2x!z>
  memref.dealloc %buffer : memref<?x2x!z>
  memref.dealloc %square : memref<?x2x!z>
  call @put(%corner, %x, %c10) : (!z, !x, index) -> ()
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}
