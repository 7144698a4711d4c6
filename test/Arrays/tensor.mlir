// The tensor and bufferization dialects, and arithmetic on tensors.
// RUN: %check

func.func @case_borders(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f64
  %a = call @take(%x, %c0, %c4) : (!x, index, index) -> tensor<?xf64>
  %edge = affine.load %x[10] : !x
  %plain = tensor.pad %a low[1] high[%c2] {
  ^bb0(%i: index):
    tensor.yield %zero : f64
  } : tensor<?xf64> to tensor<?xf64>
  %active = tensor.pad %a low[%c2] high[1] {
  ^bb0(%i: index):
    tensor.yield %edge : f64
  } : tensor<?xf64> to tensor<?xf64>
  %varying = tensor.pad %a low[3] high[0] {
  ^bb0(%i: index):
    %mirror = arith.subi %c3, %i : index
    %value = tensor.extract %a[%mirror] : tensor<?xf64>
    tensor.yield %value : f64
  } : tensor<?xf64> to tensor<?xf64>
  %product = math.fma %varying, %active, %plain : tensor<?xf64>
  %same = tensor.splat %edge[%c2] : tensor<?xf64>
  %fixed = arith.constant dense<[1.0, 2.0]> : tensor<2xf64>
  %r = tensor.concat dim(0) %same, %fixed, %product, %a : (tensor<?xf64>, tensor<2xf64>, tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>

  %score = call @score(%r) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func @case_shapes(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %c12 = arith.constant 12 : index
  %one = arith.constant 1.0 : f64
  %a = call @take(%x, %c0, %c12) : (!x, index, index) -> tensor<?xf64>
  %grid = tensor.expand_shape %a [[0, 1]] output_shape [%c4, 3] : tensor<?xf64> into tensor<?x3xf64>
  %column = tensor.extract_slice %grid[0, %c1] [%c2, 1] [2, 1] : tensor<?x3xf64> to tensor<?xf64>
  %bent = math.exp %column : tensor<?xf64>
  %changed = tensor.insert_slice %bent into %grid[%c3, 1] [1, %c2] [1, 1] : tensor<?xf64> into tensor<?x3xf64>
  %shape = tensor.from_elements %c2, %c6 : tensor<2xindex>
  %wide = tensor.reshape %changed(%shape) : (tensor<?x3xf64>, tensor<2xindex>) -> tensor<?x?xf64>
  %p = affine.load %x[20] : !x
  %q = affine.load %x[21] : !x
  %corner = tensor.from_elements %p, %one, %q, %p : tensor<2x2xf64>
  %r = tensor.concat dim(1) %wide, %corner : (tensor<?x?xf64>, tensor<2x2xf64>) -> tensor<?x?xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %score = call @score(%flat) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func @case_indexed(%x: !x) -> f64 {
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [4, 3], strides: [3, 1] : !x to memref<4x3xf64, strided<[3, 1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<4x3xf64, strided<[3, 1], offset: 0>> to tensor<4x3xf64>
  %rows = arith.constant dense<[[2], [0], [2]]> : tensor<3x1xindex>
  %picked = tensor.gather %a[%rows] gather_dims([0]) : (tensor<4x3xf64>, tensor<3x1xindex>) -> tensor<3x3xf64>
  %bent = math.exp %picked : tensor<3x3xf64>
  %slices = tensor.expand_shape %bent [[0], [1, 2]] output_shape [3, 1, 3] : tensor<3x3xf64> into tensor<3x1x3xf64>
  %targets = arith.constant dense<[[3], [1], [0]]> : tensor<3x1xi32>
  %r = tensor.scatter %slices into %a[%targets] scatter_dims([0]) unique : (tensor<3x1x3xf64>, tensor<4x3xf64>, tensor<3x1xi32>) -> tensor<4x3xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<4x3xf64> into tensor<12xf64>
  %all = tensor.cast %flat : tensor<12xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// The arms of a select differ in size, and so do the iterations of a loop.
func.func @case_growth(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c7 = arith.constant 7 : index
  %a = call @take(%x, %c0, %c2) : (!x, index, index) -> tensor<?xf64>
  %r = scf.while (%t = %a) : (tensor<?xf64>) -> tensor<?xf64> {
    %n = tensor.dim %t, %c0 : tensor<?xf64>
    %short = arith.cmpi ult, %n, %c7 : index
    scf.condition(%short) %t : tensor<?xf64>
  } do {
  ^bb0(%t: tensor<?xf64>):
    %n = tensor.dim %t, %c0 : tensor<?xf64>
    %first = arith.cmpi eq, %n, %c4 : index
    %wave = math.cos %t : tensor<?xf64>
    %larger = arith.cmpf ogt, %wave, %t : tensor<?xf64>
    %peaks = arith.select %larger, %wave, %t : tensor<?xi1>, tensor<?xf64>
    %tail = arith.select %first, %a, %peaks : tensor<?xf64>
    %next = tensor.concat dim(0) %wave, %tail : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  }

  %score = call @score(%r) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func @case_arithmetic(%x: !x) -> f64 {
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [2, 2], strides: [2, 1] : !x to memref<2x2xf64, strided<[2, 1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<2x2xf64, strided<[2, 1], offset: 0>> to tensor<2x2xf64>
  %b_view = memref.reinterpret_cast %x to offset: [4], sizes: [2, 2], strides: [2, 1] : !x to memref<2x2xf64, strided<[2, 1], offset: 4>>
  %b = bufferization.to_tensor %b_view restrict : memref<2x2xf64, strided<[2, 1], offset: 4>> to tensor<2x2xf64>
  %ratio = arith.divf %a, %b : tensor<2x2xf64>
  %peak = arith.maximumf %ratio, %b : tensor<2x2xf64>
  %size = math.absf %a : tensor<2x2xf64>
  %power = math.powf %size, %b : tensor<2x2xf64>
  %threes = arith.constant dense<3> : tensor<2x2xi32>
  %cube = math.fpowi %power, %threes : tensor<2x2xf64>, tensor<2x2xi32>
  %wide = arith.extf %cube : tensor<2x2xf64> to tensor<2x2xf80>
  %back = arith.truncf %wide : tensor<2x2xf80> to tensor<2x2xf64>
  %r = math.atan2 %back, %peak : tensor<2x2xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<2x2xf64> into tensor<4xf64>
  %all = tensor.cast %flat : tensor<4xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// The buffer of a tensor is overwritten while the derivative still needs it.
func.func @case_buffers(%x: !x) -> f64 {
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %t = bufferization.to_tensor %x restrict writable : !x to tensor<?xf64>
  %copy = bufferization.alloc_tensor() copy(%t) : tensor<?xf64>
  %square = arith.mulf %t, %copy : tensor<?xf64>
  %view = bufferization.to_buffer %square read_only : tensor<?xf64> to !x
  %first = memref.load %view[%c3] : !x
  %changed = tensor.insert %first into %square[%c5] : tensor<?xf64>
  bufferization.materialize_in_destination %changed in writable %x : (tensor<?xf64>, !x) -> ()
  %score = call @score_buffer(%x) : (!x) -> f64
  return %score : f64
}

// A tensor passes through branches of cf.
func.func @case_branches(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %a = call @take(%x, %c0, %c3) : (!x, index, index) -> tensor<?xf64>
  cf.br ^loop(%c0, %a : index, tensor<?xf64>)
^loop(%i: index, %t: tensor<?xf64>):
  %go = arith.cmpi ult, %i, %c2 : index
  cf.cond_br %go, ^body, ^done
^body:
  %u = math.sin %t : tensor<?xf64>
  %j = arith.addi %i, %c1 : index
  cf.br ^loop(%j, %u : index, tensor<?xf64>)
^done:

  %score = call @score(%t) : (tensor<?xf64>) -> f64
  return %score : f64
}

// Beside tensors: a scope of the stack with a loop in it, and a buffer that grows only to be freed.
func.func @case_neighbours(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %slots = memref.alloca(%c2) : !x
  %small = memref.alloc() : memref<2xf64>
  %t = call @take(%x, %c0, %c3) : (!x, index, index) -> tensor<?xf64>
  %first = memref.alloca_scope -> f64 {
    scf.for %i = %c0 to %c2 step %c1 {
      %value = tensor.extract %t[%i] : tensor<?xf64>
      memref.store %value, %slots[%i] : !x
    }
    %sum = func.call @score_buffer(%slots) : (!x) -> f64
    memref.alloca_scope.return %sum : f64
  }
  memref.store %first, %small[%c0] : memref<2xf64>
  %kept = memref.load %small[%c0] : memref<2xf64>
  %large = memref.realloc %small : memref<2xf64> to memref<8xf64>
  memref.dealloc %large : memref<8xf64>
  %r = tensor.insert %kept into %t[%c1] : tensor<?xf64>

  %score = call @score(%r) : (tensor<?xf64>) -> f64
  return %score : f64
}
