// Structured ops on buffers, which may be overwritten, be shared, or lack a shadow.
// RUN: %check

#each = affine_map<(i) -> (i)>
!matrix = memref<?x?xf64, strided<[?, ?], offset: ?>>
!row = memref<4xf64, strided<[1], offset: ?>>
memref.global "private" constant @table : memref<4xf64> = dense<[0.5, -1.0, 2.0, 0.25]>

// A step of a blocked factorisation: three parts of one matrix.
func.func @case_blocks(%x: !x) -> f64 {
  %whole = memref.reinterpret_cast %x to offset: [0], sizes: [4, 5], strides: [5, 1] : !x to memref<4x5xf64, strided<[5, 1], offset: 0>>
  %a = memref.subview %whole[2, 0] [2, 2] [1, 1] : memref<4x5xf64, strided<[5, 1], offset: 0>> to memref<2x2xf64, strided<[5, 1], offset: 10>>
  %b = memref.subview %whole[0, 2] [2, 3] [1, 1] : memref<4x5xf64, strided<[5, 1], offset: 0>> to memref<2x3xf64, strided<[5, 1], offset: 2>>
  %c = memref.subview %whole[2, 2] [2, 3] [1, 1] : memref<4x5xf64, strided<[5, 1], offset: 0>> to memref<2x3xf64, strided<[5, 1], offset: 12>>
  affine.for %round = 0 to 2 {
    linalg.matmul ins(%a, %b : memref<2x2xf64, strided<[5, 1], offset: 10>>, memref<2x3xf64, strided<[5, 1], offset: 2>>)
        outs(%c : memref<2x3xf64, strided<[5, 1], offset: 12>>)
    linalg.softmax dimension(1) ins(%c : memref<2x3xf64, strided<[5, 1], offset: 12>>) outs(%b : memref<2x3xf64, strided<[5, 1], offset: 2>>)
  }
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func private @multiply(%in: !row, %out: !row) {
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]} ins(%in : !row) outs(%out : !row) {
  ^bb0(%factor: f64, %old: f64):
    %wave = math.cos %factor : f64
    %new = arith.mulf %wave, %old : f64
    linalg.yield %new : f64
  }
  return
}

// One callee gets separate, equal and overlapping operands.
func.func @case_aliases(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %a = memref.subview %x[%c0] [4] [1] : !x to !row
  %b = memref.subview %x[%c1] [4] [1] : !x to !row
  %c = memref.subview %x[%c8] [4] [1] : !x to !row
  call @multiply(%a, %c) : (!row, !row) -> ()
  call @multiply(%c, %c) : (!row, !row) -> ()
  call @multiply(%a, %b) : (!row, !row) -> ()
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Only the run knows whether an operand is the output, or has no shadow.
func.func @case_chosen(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  %global = memref.get_global @table : memref<4xf64>
  %constant = memref.cast %global : memref<4xf64> to !row
  %a = memref.subview %x[%c0] [4] [1] : !x to !row
  %b = memref.subview %x[%c8] [4] [1] : !x to !row
  scf.for %round = %c0 to %c3 step %c1 {
    %first = arith.cmpi eq, %round, %c0 : index
    %last = arith.cmpi eq, %round, %c2 : index
    %active = arith.select %first, %a, %b : !row
    %in = arith.select %last, %constant, %active : !row
    func.call @multiply(%in, %b) : (!row, !row) -> ()
    %t = bufferization.to_tensor %in restrict : !row to tensor<4xf64>
    %u = math.sin %t : tensor<4xf64>
    bufferization.materialize_in_destination %u in writable %a : (tensor<4xf64>, !row) -> ()
  }
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Two outputs trade places.
func.func @case_rotation(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f64
  %a = memref.subview %x[%c0] [4] [1] : !x to !row
  %b = memref.subview %x[%c4] [4] [1] : !x to !row
  %angle = affine.load %x[20] : !x
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]} outs(%a, %b : !row, !row) {
  ^bb0(%p: f64, %q: f64):
    %new = math.fma %angle, %q, %p : f64
    linalg.yield %q, %new : f64, f64
  }
  %own = memref.alloca() : memref<4xf64>
  linalg.fill ins(%one : f64) outs(%own : memref<4xf64>)
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]} outs(%own, %b : memref<4xf64>, !row) {
  ^bb0(%p: f64, %q: f64):
    %new = arith.mulf %q, %q : f64
    linalg.yield %new, %p : f64, f64
  }
  linalg.copy ins(%own : memref<4xf64>) outs(%a : !row)
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Dynamic sizes, a reused scratch buffer, and a maximum that the old value may win.
func.func @case_scratch(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  %n = memref.dim %x, %c0 : !x
  %m = arith.divui %n, %c6 : index
  %grid = memref.reinterpret_cast %x to offset: [%c0], sizes: [%m, %c6], strides: [%c6, %c1] : !x to !matrix
  %turned = memref.alloc(%c6, %m) : memref<?x?xf64>
  %peaks = memref.alloc(%c6) : !x
  scf.for %round = %c0 to %c2 step %c1 {
    %start = memref.load %x[%round] : !x
    linalg.fill ins(%start : f64) outs(%peaks : !x)
    linalg.transpose ins(%grid : !matrix) outs(%turned : memref<?x?xf64>) permutation = [1, 0]
    linalg.reduce { arith.maxnumf } ins(%turned : memref<?x?xf64>) outs(%peaks : !x) dimensions = [1]
    linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
        ins(%peaks : !x) outs(%grid : !matrix) {
    ^bb0(%peak: f64, %old: f64):
      %new = arith.mulf %peak, %old : f64
      linalg.yield %new : f64
    }
  }
  memref.dealloc %turned : memref<?x?xf64>
  memref.dealloc %peaks : !x
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// A body that reads memory and calls, and a running sum.
func.func @case_loops(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1.0 : f64
  %own = memref.alloca() : memref<4xf64>
  %sum = memref.alloca() : memref<f64>
  memref.store %one, %sum[] : memref<f64>
  linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} outs(%own : memref<4xf64>) {
  ^bb0(%unused: f64):
    %i = linalg.index 0 : index
    %at = arith.muli %i, %c3 : index
    %value = memref.load %x[%at] : !x
    %new = func.call @fold(%value, %value) : (f64, f64) -> f64
    linalg.yield %new : f64
  }
  %out = memref.subview %x[%c1] [4] [1] : !x to !row
  linalg.generic {indexing_maps = [#each, affine_map<(i) -> ()>, #each], iterator_types = ["reduction"]}
      ins(%own : memref<4xf64>) outs(%sum, %out : memref<f64>, !row) {
  ^bb0(%in: f64, %so_far: f64, %unused: f64):
    %next = arith.addf %in, %so_far : f64
    linalg.yield %next, %next : f64, f64
  }
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Sums in a wider type; the elements of a buffer are vectors.
func.func @case_elements(%x: !x) -> f64 {
  %narrow = memref.alloca() : memref<2x2xf64>
  %wide = memref.alloca() : memref<2x2xf80>
  %a = memref.reinterpret_cast %x to offset: [0], sizes: [2, 2], strides: [2, 1] : !x to memref<2x2xf64, strided<[2, 1], offset: 0>>
  linalg.copy ins(%a : memref<2x2xf64, strided<[2, 1], offset: 0>>) outs(%narrow : memref<2x2xf64>)
  linalg.copy ins(%narrow : memref<2x2xf64>) outs(%wide : memref<2x2xf80>)
  linalg.matmul ins(%narrow, %narrow : memref<2x2xf64>, memref<2x2xf64>) outs(%wide : memref<2x2xf80>)
  linalg.copy ins(%wide : memref<2x2xf80>) outs(%a : memref<2x2xf64, strided<[2, 1], offset: 0>>)
  %pairs = memref.alloca() : memref<2xvector<2xf64>>
  %v = affine.vector_load %x[2] : !x, vector<2xf64>
  affine.store %v, %pairs[0] : memref<2xvector<2xf64>>
  affine.store %v, %pairs[1] : memref<2xvector<2xf64>>
  linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} outs(%pairs : memref<2xvector<2xf64>>) {
  ^bb0(%old: vector<2xf64>):
    %new = vector.fma %old, %v, %v : vector<2xf64>
    linalg.yield %new : vector<2xf64>
  }
  %r = affine.load %pairs[1] : memref<2xvector<2xf64>>
  affine.vector_store %r, %x[0] : !x, vector<2xf64>
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func private @accumulate(%a: !matrix, %sum: !matrix) attributes {ad.inactive} {
  linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%sum : !matrix)
  return
}

// What an inactive function adds to has derivative zero; here it is a constant too.
func.func @case_inactive(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1.0 : f64
  %own = memref.alloca() : memref<2x2xf64>
  %zeros = memref.alloca() : memref<2x2xf64>
  %first = affine.load %x[0] : !x
  %sum = memref.cast %own : memref<2x2xf64> to !matrix
  %a = memref.cast %zeros : memref<2x2xf64> to !matrix
  %held = ad.stop_gradient %first : f64
  %nothing = arith.subf %first, %held : f64
  linalg.fill ins(%nothing : f64) outs(%sum : !matrix)
  linalg.fill ins(%one : f64) outs(%a : !matrix)
  call @accumulate(%a, %sum) : (!matrix, !matrix) -> ()
  %corner = memref.load %own[%c0, %c1] : memref<2x2xf64>
  memref.store %corner, %x[%c3] : !x
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Two buffers trade places in each step.
func.func @case_double_buffer(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c24 = arith.constant 24 : index
  %a = memref.alloc(%c24) : !x
  %b = memref.alloc(%c24) : !x
  memref.copy %x, %a : !x to !x
  linalg.copy ins(%x : !x) outs(%b : !x)
  %r:2 = scf.for %t = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b) -> (!x, !x) {
    %w = memref.subview %p[0] [22] [1] : !x to memref<22xf64, strided<[1]>>
    %e = memref.subview %p[2] [22] [1] : !x to memref<22xf64, strided<[1], offset: 2>>
    %o = memref.subview %q[1] [22] [1] : !x to memref<22xf64, strided<[1], offset: 1>>
    linalg.mul ins(%w, %e : memref<22xf64, strided<[1]>>, memref<22xf64, strided<[1], offset: 2>>) outs(%o : memref<22xf64, strided<[1], offset: 1>>)
    scf.yield %q, %p : !x, !x
  }
  %score = call @score_buffer(%r#0) : (!x) -> f64
  memref.dealloc %a : !x
  memref.dealloc %b : !x
  return %score : f64
}
