// The vector dialect.
// RUN: %check

#matmul = {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (j, i)>],
           iterator_types = ["parallel", "parallel", "reduction"]}
#rows = {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
         iterator_types = ["parallel", "reduction"]}
#peaks = {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
          iterator_types = ["parallel", "reduction"], kind = #vector.kind<maxnumf>}
!grid = memref<4x6xf64, strided<[6, 1], offset: 0>>

func.func @case_lanes(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c23 = arith.constant 23 : index
  %a_flat = affine.vector_load %x[0] : !x, vector<12xf64>
  %a = vector.shape_cast %a_flat : vector<12xf64> to vector<3x4xf64>
  %b = affine.vector_load %x[12] : !x, vector<2xf64>
  %column_flat = affine.vector_load %x[14] : !x, vector<3xf64>
  %column = vector.shape_cast %column_flat : vector<3xf64> to vector<3x1xf64>
  %corner = vector.extract_strided_slice %a {offsets = [1], sizes = [2], strides = [1]} : vector<3x4xf64> to vector<2x4xf64>
  %mixed = vector.shuffle %corner, %a [4, 0, 0] : vector<2x4xf64>, vector<3x4xf64>
  %patched = vector.insert_strided_slice %b, %mixed {offsets = [2, 1], strides = [1]} : vector<2xf64> into vector<3x4xf64>
  %stretched = vector.broadcast %column : vector<3x1xf64> to vector<3x4xf64>
  %product = arith.mulf %patched, %stretched : vector<3x4xf64>
  %row = vector.extract %product[1] : vector<4xf64> from vector<3x4xf64>
  %even, %odd = vector.deinterleave %row : vector<4xf64> -> vector<2xf64>
  %n = memref.dim %x, %c0 : !x
  %at = arith.remui %n, %c23 : index
  %lane = vector.extract %odd[%at] : f64 from vector<2xf64>
  %parts:2 = vector.to_elements %even : vector<2xf64>
  %pair = vector.from_elements %lane, %parts#0 : vector<2xf64>
  %point = vector.broadcast %lane : f64 to vector<f64>
  %bent = math.exp %point : vector<f64>
  %points = vector.shuffle %bent, %point [1, 0] : vector<f64>, vector<f64>
  %woven = vector.interleave %pair, %points : vector<2xf64> -> vector<4xf64>
  %moved = vector.insert %parts#1, %woven[%at] : f64 into vector<4xf64>
  %r = vector.insert %moved, %product[0] : vector<4xf64> into vector<3x4xf64>
  %flat = vector.shape_cast %r : vector<3x4xf64> to vector<12xf64>
  affine.vector_store %flat, %x[0] : !x, vector<12xf64>
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func @case_reductions(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %a_flat = affine.vector_load %x[0] : !x, vector<12xf64>
  %a = vector.shape_cast %a_flat : vector<12xf64> to vector<2x3x2xf64>
  %start = affine.vector_load %x[12] : !x, vector<3xf64>
  %pair = affine.vector_load %x[15] : !x, vector<2xf64>
  %sum = vector.multi_reduction <add>, %a, %start [0, 2] : vector<2x3x2xf64> to vector<3xf64>
  %product = vector.multi_reduction <mul>, %a, %sum [0, 2] : vector<2x3x2xf64> to vector<3xf64>
  %mask = vector.create_mask %c2, %c2, %c1 : vector<2x3x2xi1>
  %low = vector.mask %mask { vector.multi_reduction <minimumf>, %a, %pair [1, 2] : vector<2x3x2xf64> to vector<2xf64> } : vector<2x3x2xi1> -> vector<2xf64>
  %grid = vector.outerproduct %low, %product : vector<2xf64>, vector<3xf64>
  %scanned, %ends = vector.scan <add>, %grid, %pair {inclusive = false, reduction_dim = 1} : vector<2x3xf64>, vector<2xf64>
  %running, %totals = vector.scan <mul>, %scanned, %start {inclusive = true, reduction_dim = 0} : vector<2x3xf64>, vector<3xf64>
  %peak = vector.reduction <maxnumf>, %ends : vector<2xf64> into f64
  %axpy = vector.outerproduct %totals, %peak, %sum : vector<3xf64>, f64
  %r = vector.outerproduct %pair, %axpy, %running {kind = #vector.kind<mul>} : vector<2xf64>, vector<3xf64>
  %flat = vector.shape_cast %r : vector<2x3xf64> to vector<6xf64>
  affine.vector_store %flat, %x[0] : !x, vector<6xf64>
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func @case_products(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %a_flat = affine.vector_load %x[0] : !x, vector<6xf64>
  %a = vector.shape_cast %a_flat : vector<6xf64> to vector<2x3xf64>
  %b_flat = affine.vector_load %x[6] : !x, vector<6xf64>
  %b = vector.shape_cast %b_flat : vector<6xf64> to vector<2x3xf64>
  %start_flat = affine.vector_load %x[12] : !x, vector<4xf64>
  %start = vector.shape_cast %start_flat : vector<4xf64> to vector<2x2xf64>
  %v = affine.vector_load %x[16] : !x, vector<3xf64>
  %plain = vector.contract #matmul %a, %b, %start : vector<2x3xf64>, vector<2x3xf64> into vector<2x2xf64>
  %mask = vector.create_mask %c2, %c1, %c2 : vector<2x2x3xi1>
  %masked = vector.mask %mask { vector.contract #matmul %b, %a, %plain : vector<2x3xf64>, vector<2x3xf64> into vector<2x2xf64> } : vector<2x2x3xi1> -> vector<2x2xf64>
  %first = vector.extract %masked[0] : vector<2xf64> from vector<2x2xf64>
  %dots = vector.contract #rows %a, %b, %first : vector<2x3xf64>, vector<2x3xf64> into vector<2xf64>
  %largest = vector.contract #peaks %a, %v, %dots : vector<2x3xf64>, vector<3xf64> into vector<2xf64>
  %r = vector.outerproduct %largest, %dots, %masked : vector<2xf64>, vector<2xf64>
  %flat = vector.shape_cast %r : vector<2x2xf64> to vector<4xf64>
  affine.vector_store %flat, %x[0] : !x, vector<4xf64>
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Indices repeat in the gather and in the scatter.
func.func @case_memory(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c6 = arith.constant 6 : index
  %c10 = arith.constant 10 : index
  %c12 = arith.constant 12 : index
  %c17 = arith.constant 17 : index
  %filler = affine.vector_load %x[20] : !x, vector<4xf64>
  %mask = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %indices = arith.constant dense<[3, 9, 3, 0]> : vector<4xi32>
  %a = vector.gather %x[%c1][%indices], %mask, %filler : !x, vector<4xi32>, vector<4xi1>, vector<4xf64> into vector<4xf64>
  %b = vector.maskedload %x[%c6], %mask, %a : !x, vector<4xi1>, vector<4xf64> into vector<4xf64>
  %c = vector.expandload %x[%c10], %mask, %b : !x, vector<4xi1>, vector<4xf64> into vector<4xf64>
  %d = vector.fma %a, %b, %c : vector<4xf64>
  vector.scatter %x[%c2][%indices], %mask, %d : !x, vector<4xi32>, vector<4xi1>, vector<4xf64>
  vector.maskedstore %x[%c12], %mask, %d : !x, vector<4xi1>, vector<4xf64>
  vector.compressstore %x[%c17], %mask, %d : !x, vector<4xi1>, vector<4xf64>
  %grid = memref.reinterpret_cast %x to offset: [0], sizes: [4, 6], strides: [6, 1] : !x to memref<4x6xf64, strided<[6, 1], offset: 0>>
  %block = vector.load %grid[%c1, %c2] : !grid, vector<2x2xf64>
  %bent = math.tanh %block : vector<2x2xf64>
  vector.store %bent, %grid[%c2, %c3] : !grid, vector<2x2xf64>
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// Transposed, broadcast and out of bounds, in a loop that tapes the vectors.
func.func @case_transfers(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %grid = memref.reinterpret_cast %x to offset: [0], sizes: [4, 6], strides: [6, 1] : !x to memref<4x6xf64, strided<[6, 1], offset: 0>>
  scf.for %i = %c2 to %c4 step %c1 {
    %padding = memref.load %x[%i] : !x
    %mask = vector.create_mask %c2, %i : vector<2x3xi1>
    %turned = vector.transfer_read %grid[%i, %c4], %padding, %mask {permutation_map = affine_map<(i, j) -> (j, i)>} : !grid, vector<3x2xf64>
    %repeated = vector.transfer_read %grid[%i, %c1], %padding {permutation_map = affine_map<(i, j) -> (i, 0)>, in_bounds = [false, true]} : !grid, vector<3x2xf64>
    %product = arith.mulf %turned, %repeated : vector<3x2xf64>
    vector.transfer_write %product, %grid[%c1, %c4] {permutation_map = affine_map<(i, j) -> (j, i)>} : vector<3x2xf64>, !grid
  }
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

func.func @case_tensors(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  %one = arith.constant 1.0 : f64
  %t = call @take(%x, %c0, %c10) : (!x, index, index) -> tensor<?xf64>
  %indices = arith.constant dense<[3, 1, 3, 0]> : vector<4xindex>
  %r = scf.for %i = %c0 to %c10 step %c4 iter_args(%current = %t) -> tensor<?xf64> {
    %left = arith.subi %c10, %i : index
    %mask = vector.create_mask %left : vector<4xi1>
    %a = vector.mask %mask { vector.transfer_read %current[%i], %one {in_bounds = [true]} : tensor<?xf64>, vector<4xf64> } : vector<4xi1> -> vector<4xf64>
    %b = vector.gather %current[%c1][%indices], %mask, %a : tensor<?xf64>, vector<4xindex>, vector<4xi1>, vector<4xf64> into vector<4xf64>
    %product = arith.mulf %a, %b : vector<4xf64>
    %next = vector.mask %mask { vector.transfer_write %product, %current[%i] {in_bounds = [true]} : vector<4xf64>, tensor<?xf64> } : vector<4xi1> -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  }

  %score = call @score(%r) : (tensor<?xf64>) -> f64
  return %score : f64
}
