// Structured ops on tensors.
// RUN: %check

#ij = affine_map<(i, j) -> (i, j)>
#ji = affine_map<(i, j) -> (j, i)>
#i = affine_map<(i, j) -> (i)>
#j = affine_map<(i, j) -> (j)>
#each = affine_map<(i) -> (i)>

func.func @case_dynamic_layer(%x: !x) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [2, 3], strides: [3, 1] : !x to memref<2x3xf64, strided<[3, 1], offset: 0>>
  %a_static = bufferization.to_tensor %a_view restrict : memref<2x3xf64, strided<[3, 1], offset: 0>> to tensor<2x3xf64>
  %a = tensor.cast %a_static : tensor<2x3xf64> to tensor<?x?xf64>
  %b_view = memref.reinterpret_cast %x to offset: [6], sizes: [3, 4], strides: [4, 1] : !x to memref<3x4xf64, strided<[4, 1], offset: 6>>
  %b_static = bufferization.to_tensor %b_view restrict : memref<3x4xf64, strided<[4, 1], offset: 6>> to tensor<3x4xf64>
  %b = tensor.cast %b_static : tensor<3x4xf64> to tensor<?x?xf64>
  %bias_view = memref.reinterpret_cast %x to offset: [18], sizes: [4], strides: [1] : !x to memref<4xf64, strided<[1], offset: 18>>
  %bias_static = bufferization.to_tensor %bias_view restrict : memref<4xf64, strided<[1], offset: 18>> to tensor<4xf64>
  %bias = tensor.cast %bias_static : tensor<4xf64> to tensor<?xf64>
  %m = tensor.dim %a, %c0 : tensor<?x?xf64>
  %n = tensor.dim %b, %c1 : tensor<?x?xf64>
  %empty = tensor.empty(%m, %n) : tensor<?x?xf64>
  %rows = linalg.broadcast ins(%bias : tensor<?xf64>) outs(%empty : tensor<?x?xf64>) dimensions = [0]
  %p = linalg.matmul ins(%a, %b : tensor<?x?xf64>, tensor<?x?xf64>) outs(%rows : tensor<?x?xf64>) -> tensor<?x?xf64>
  %h = math.tanh %p : tensor<?x?xf64>
  %s = linalg.softmax dimension(1) ins(%h : tensor<?x?xf64>) outs(%empty : tensor<?x?xf64>) -> tensor<?x?xf64>
  %r = linalg.elementwise kind=#linalg.elementwise_kind<div> indexing_maps = [#ij, #ij, #ij]
      ins(%p, %s : tensor<?x?xf64>, tensor<?x?xf64>) outs(%empty : tensor<?x?xf64>) -> tensor<?x?xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %score = call @score(%flat) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func @case_products(%x: !x) -> f64 {
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [2, 2, 3], strides: [6, 3, 1] : !x to memref<2x2x3xf64, strided<[6, 3, 1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<2x2x3xf64, strided<[6, 3, 1], offset: 0>> to tensor<2x2x3xf64>
  %b_view = memref.reinterpret_cast %x to offset: [8], sizes: [2, 3, 2], strides: [6, 2, 1] : !x to memref<2x3x2xf64, strided<[6, 2, 1], offset: 8>>
  %b = bufferization.to_tensor %b_view restrict : memref<2x3x2xf64, strided<[6, 2, 1], offset: 8>> to tensor<2x3x2xf64>
  %c_view = memref.reinterpret_cast %x to offset: [16], sizes: [2, 2, 2], strides: [4, 2, 1] : !x to memref<2x2x2xf64, strided<[4, 2, 1], offset: 16>>
  %c = bufferization.to_tensor %c_view restrict : memref<2x2x2xf64, strided<[4, 2, 1], offset: 16>> to tensor<2x2x2xf64>
  %m_view = memref.reinterpret_cast %x to offset: [3], sizes: [2, 2], strides: [2, 1] : !x to memref<2x2xf64, strided<[2, 1], offset: 3>>
  %m = bufferization.to_tensor %m_view restrict : memref<2x2xf64, strided<[2, 1], offset: 3>> to tensor<2x2xf64>
  %v_view = memref.reinterpret_cast %x to offset: [20], sizes: [2], strides: [1] : !x to memref<2xf64, strided<[1], offset: 20>>
  %v = bufferization.to_tensor %v_view restrict : memref<2xf64, strided<[1], offset: 20>> to tensor<2xf64>
  %batched = linalg.batch_matmul ins(%a, %b : tensor<2x2x3xf64>, tensor<2x3x2xf64>) outs(%c : tensor<2x2x2xf64>) -> tensor<2x2x2xf64>
  %reduced = linalg.batch_reduce_matmul ins(%batched, %c : tensor<2x2x2xf64>, tensor<2x2x2xf64>) outs(%m : tensor<2x2xf64>) -> tensor<2x2xf64>
  %turned = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
      ins(%reduced, %m : tensor<2x2xf64>, tensor<2x2xf64>) outs(%m : tensor<2x2xf64>) -> tensor<2x2xf64>
  %many = linalg.contract indexing_maps = [affine_map<(b, i, j, k) -> (i, k, b)>, affine_map<(b, i, j, k) -> (j, k)>, affine_map<(b, i, j, k) -> (j, b, i)>]
      ins(%c, %turned : tensor<2x2x2xf64>, tensor<2x2xf64>) outs(%batched : tensor<2x2x2xf64>) -> tensor<2x2x2xf64>
  %columns = linalg.batch_matvec ins(%many, %m : tensor<2x2x2xf64>, tensor<2x2xf64>) outs(%m : tensor<2x2xf64>) -> tensor<2x2xf64>
  %right = linalg.matvec ins(%columns, %v : tensor<2x2xf64>, tensor<2xf64>) outs(%v : tensor<2xf64>) -> tensor<2xf64>
  %left = linalg.vecmat ins(%right, %m : tensor<2xf64>, tensor<2x2xf64>) outs(%v : tensor<2xf64>) -> tensor<2xf64>
  %all = tensor.cast %left : tensor<2xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// Strides and dilations, with a dynamic image.
func.func @case_convolution(%x: !x) -> f64 {
  %image_view = memref.reinterpret_cast %x to offset: [0], sizes: [1, 11, 2], strides: [22, 2, 1] : !x to memref<1x11x2xf64, strided<[22, 2, 1], offset: 0>>
  %image_static = bufferization.to_tensor %image_view restrict : memref<1x11x2xf64, strided<[22, 2, 1], offset: 0>> to tensor<1x11x2xf64>
  %image = tensor.cast %image_static : tensor<1x11x2xf64> to tensor<?x?x2xf64>
  %kernel_view = memref.reinterpret_cast %x to offset: [12], sizes: [2, 2, 3], strides: [6, 3, 1] : !x to memref<2x2x3xf64, strided<[6, 3, 1], offset: 12>>
  %kernel = bufferization.to_tensor %kernel_view restrict : memref<2x2x3xf64, strided<[6, 3, 1], offset: 12>> to tensor<2x2x3xf64>
  %start_view = memref.reinterpret_cast %x to offset: [5], sizes: [1, 4, 3], strides: [12, 3, 1] : !x to memref<1x4x3xf64, strided<[12, 3, 1], offset: 5>>
  %start_static = bufferization.to_tensor %start_view restrict : memref<1x4x3xf64, strided<[12, 3, 1], offset: 5>> to tensor<1x4x3xf64>
  %start = tensor.cast %start_static : tensor<1x4x3xf64> to tensor<?x?x3xf64>
  %taps_view = memref.reinterpret_cast %x to offset: [18], sizes: [2, 3], strides: [3, 1] : !x to memref<2x3xf64, strided<[3, 1], offset: 18>>
  %taps = bufferization.to_tensor %taps_view restrict : memref<2x3xf64, strided<[3, 1], offset: 18>> to tensor<2x3xf64>
  %wide = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}
      ins(%image, %kernel : tensor<?x?x2xf64>, tensor<2x2x3xf64>) outs(%start : tensor<?x?x3xf64>) -> tensor<?x?x3xf64>
  %window = tensor.empty() : tensor<2xf64>
  %short = tensor.extract_slice %start[0, 0, 0] [1, 3, 3] [1, 1, 1] : tensor<?x?x3xf64> to tensor<1x3x3xf64>
  %deep = linalg.depthwise_conv_1d_nwc_wc ins(%wide, %taps : tensor<?x?x3xf64>, tensor<2x3xf64>) outs(%short : tensor<1x3x3xf64>) -> tensor<1x3x3xf64>
  %low = linalg.pooling_nwc_min ins(%wide, %window : tensor<?x?x3xf64>, tensor<2xf64>) outs(%deep : tensor<1x3x3xf64>) -> tensor<1x3x3xf64>
  %sum = linalg.pooling_nwc_sum ins(%wide, %window : tensor<?x?x3xf64>, tensor<2xf64>) outs(%low : tensor<1x3x3xf64>) -> tensor<1x3x3xf64>
  %flat = tensor.collapse_shape %sum [[0, 1, 2]] : tensor<1x3x3xf64> into tensor<9xf64>
  %all = tensor.cast %flat : tensor<9xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// Two outputs that read each other, a captured scalar, a scalar operand and an index.
func.func @case_outputs(%x: !x) -> f64 {
  %zero = arith.constant 0.0 : f64
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [2, 3], strides: [3, 1] : !x to memref<2x3xf64, strided<[3, 1], offset: 0>>
  %a_static = bufferization.to_tensor %a_view restrict : memref<2x3xf64, strided<[3, 1], offset: 0>> to tensor<2x3xf64>
  %a = tensor.cast %a_static : tensor<2x3xf64> to tensor<?x?xf64>
  %b_view = memref.reinterpret_cast %x to offset: [6], sizes: [3, 2], strides: [2, 1] : !x to memref<3x2xf64, strided<[2, 1], offset: 6>>
  %b = bufferization.to_tensor %b_view restrict : memref<3x2xf64, strided<[2, 1], offset: 6>> to tensor<3x2xf64>
  %start_view = memref.reinterpret_cast %x to offset: [12], sizes: [2], strides: [1] : !x to memref<2xf64, strided<[1], offset: 12>>
  %start_static = bufferization.to_tensor %start_view restrict : memref<2xf64, strided<[1], offset: 12>> to tensor<2xf64>
  %start = tensor.cast %start_static : tensor<2xf64> to tensor<?xf64>
  %gain = affine.load %x[20] : !x
  %shift = affine.load %x[21] : !x
  %r:2 = linalg.generic {indexing_maps = [#ji, affine_map<(i, j) -> ()>, #ij, #i], iterator_types = ["parallel", "reduction"]}
      ins(%b, %shift : tensor<3x2xf64>, f64) outs(%a, %start : tensor<?x?xf64>, tensor<?xf64>) {
  ^bb0(%in: f64, %offset: f64, %old: f64, %sum: f64):
    %j = linalg.index 1 : index
    %number = arith.index_cast %j : index to i32
    %weight = arith.sitofp %number : i32 to f64
    %scaled = math.fma %gain, %in, %offset : f64
    %new = math.fma %scaled, %old, %weight : f64
    %positive = arith.cmpf ogt, %in, %zero : f64
    %less = arith.subf %sum, %new : f64
    %next = arith.select %positive, %less, %sum : f64
    linalg.yield %new, %next : f64, f64
  } -> (tensor<?x?xf64>, tensor<?xf64>)
  %both = linalg.generic {indexing_maps = [#i, #ij], iterator_types = ["parallel", "parallel"]}
      ins(%r#1 : tensor<?xf64>) outs(%r#0 : tensor<?x?xf64>) {
  ^bb0(%in: f64, %old: f64):
    %new = arith.mulf %in, %old : f64
    linalg.yield %new : f64
  } -> tensor<?x?xf64>
  %flat = tensor.collapse_shape %both [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %score = call @score(%flat) : (tensor<?xf64>) -> f64
  return %score : f64
}

// An argmax over two loops, whose index then gathers, with repeats.
func.func @case_argmax(%x: !x) -> f64 {
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [3, 2, 3], strides: [6, 3, 1] : !x to memref<3x2x3xf64, strided<[6, 3, 1], offset: 0>>
  %a_static = bufferization.to_tensor %a_view restrict : memref<3x2x3xf64, strided<[6, 3, 1], offset: 0>> to tensor<3x2x3xf64>
  %a = tensor.cast %a_static : tensor<3x2x3xf64> to tensor<?x?x?xf64>
  %start_view = memref.reinterpret_cast %x to offset: [18], sizes: [2], strides: [1] : !x to memref<2xf64, strided<[1], offset: 18>>
  %start = bufferization.to_tensor %start_view restrict : memref<2xf64, strided<[1], offset: 18>> to tensor<2xf64>
  %table_view = memref.reinterpret_cast %x to offset: [10], sizes: [3], strides: [1] : !x to memref<3xf64, strided<[1], offset: 10>>
  %table_static = bufferization.to_tensor %table_view restrict : memref<3xf64, strided<[1], offset: 10>> to tensor<3xf64>
  %table = tensor.cast %table_static : tensor<3xf64> to tensor<?xf64>
  %first = arith.constant dense<0> : tensor<2xindex>
  %best:2 = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (j)>, affine_map<(i, j, k) -> (j)>],
                            iterator_types = ["reduction", "parallel", "reduction"]}
      ins(%a : tensor<?x?x?xf64>) outs(%start, %first : tensor<2xf64>, tensor<2xindex>) {
  ^bb0(%in: f64, %peak: f64, %at: index):
    %k = linalg.index 2 : index
    %value = math.sinh %in : f64
    %keeps = arith.cmpf oge, %peak, %value : f64
    %next = arith.select %keeps, %peak, %value : f64
    %where = arith.select %keeps, %at, %k : index
    linalg.yield %next, %where : f64, index
  } -> (tensor<2xf64>, tensor<2xindex>)
  %empty = tensor.empty() : tensor<2x3xf64>
  %r = linalg.generic {indexing_maps = [#i, #i, #ij], iterator_types = ["parallel", "parallel"]}
      ins(%best#0, %best#1 : tensor<2xf64>, tensor<2xindex>) outs(%empty : tensor<2x3xf64>) {
  ^bb0(%peak: f64, %at: index, %unused: f64):
    %j = linalg.index 1 : index
    %picked = tensor.extract %table[%at] : tensor<?xf64>
    %own = tensor.extract %table[%j] : tensor<?xf64>
    %new = math.fma %picked, %peak, %own : f64
    linalg.yield %new : f64
  } -> tensor<2x3xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<2x3xf64> into tensor<6xf64>
  %all = tensor.cast %flat : tensor<6xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// A diagonal is written and read; the last iteration wins; a body has a branch; a product has a zero.
func.func @case_odd_shapes(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f64
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [3, 3], strides: [3, 1] : !x to memref<3x3xf64, strided<[3, 1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<3x3xf64, strided<[3, 1], offset: 0>> to tensor<3x3xf64>
  %v_view = memref.reinterpret_cast %x to offset: [9], sizes: [3], strides: [1] : !x to memref<3xf64, strided<[1], offset: 9>>
  %v = bufferization.to_tensor %v_view restrict : memref<3xf64, strided<[1], offset: 9>> to tensor<3xf64>
  %diagonal = linalg.generic {indexing_maps = [#each, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      ins(%v : tensor<3xf64>) outs(%a : tensor<3x3xf64>) {
  ^bb0(%in: f64, %old: f64):
    %new = arith.mulf %in, %old : f64
    linalg.yield %new : f64
  } -> tensor<3x3xf64>
  %last = linalg.generic {indexing_maps = [#ij, affine_map<(i, j) -> (j, j)>, #i], iterator_types = ["parallel", "reduction"]}
      ins(%a, %diagonal : tensor<3x3xf64>, tensor<3x3xf64>) outs(%v : tensor<3xf64>) {
  ^bb0(%in: f64, %corner: f64, %old: f64):
    %new = arith.mulf %in, %corner : f64
    linalg.yield %new : f64
  } -> tensor<3xf64>
  %bent = linalg.map ins(%last : tensor<3xf64>) outs(%v : tensor<3xf64>) (%in: f64, %old: f64) {
    %positive = arith.cmpf ogt, %in, %zero : f64
    %new = scf.if %positive -> f64 {
      %root = math.sqrt %in : f64
      scf.yield %root : f64
    } else {
      scf.yield %in : f64
    }
    linalg.yield %new : f64
  }
  %holed = tensor.insert %zero into %diagonal[%c1, %c2] : tensor<3x3xf64>
  %product = linalg.reduce { arith.mulf } ins(%holed : tensor<3x3xf64>) outs(%bent : tensor<3xf64>) dimensions = [0]
  %all = tensor.cast %product : tensor<3xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// A recurrent network: tensors in a loop, a branch and on the tape.
func.func @case_recurrent(%x: !x) -> f64 {
  %c1 = arith.constant 1 : index
  %w_view = memref.reinterpret_cast %x to offset: [0], sizes: [3, 3], strides: [3, 1] : !x to memref<3x3xf64, strided<[3, 1], offset: 0>>
  %w_static = bufferization.to_tensor %w_view restrict : memref<3x3xf64, strided<[3, 1], offset: 0>> to tensor<3x3xf64>
  %w = tensor.cast %w_static : tensor<3x3xf64> to tensor<?x?xf64>
  %h0_view = memref.reinterpret_cast %x to offset: [9], sizes: [3], strides: [1] : !x to memref<3xf64, strided<[1], offset: 9>>
  %h0_static = bufferization.to_tensor %h0_view restrict : memref<3xf64, strided<[1], offset: 9>> to tensor<3xf64>
  %h0 = tensor.cast %h0_static : tensor<3xf64> to tensor<?xf64>
  %last = affine.for %t = 0 to 3 iter_args(%h = %h0) -> tensor<?xf64> {
    %mixed = linalg.matvec ins(%w, %h : tensor<?x?xf64>, tensor<?xf64>) outs(%h0 : tensor<?xf64>) -> tensor<?xf64>
    %odd = arith.cmpi eq, %t, %c1 : index
    %next = scf.if %odd -> tensor<?xf64> {
      %squashed = linalg.tanh ins(%mixed : tensor<?xf64>) outs(%h : tensor<?xf64>) -> tensor<?xf64>
      scf.yield %squashed : tensor<?xf64>
    } else {
      %gated = linalg.mul ins(%mixed, %h : tensor<?xf64>, tensor<?xf64>) outs(%h : tensor<?xf64>) -> tensor<?xf64>
      scf.yield %gated : tensor<?xf64>
    }
    affine.yield %next : tensor<?xf64>
  }

  %score = call @score(%last) : (tensor<?xf64>) -> f64
  return %score : f64
}

func.func @case_packing(%x: !x) -> f64 {
  %one = arith.constant 1.0 : f64
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [3, 5], strides: [5, 1] : !x to memref<3x5xf64, strided<[5, 1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<3x5xf64, strided<[5, 1], offset: 0>> to tensor<3x5xf64>
  %filler = affine.load %x[20] : !x
  %tiles = tensor.empty() : tensor<3x2x2x2xf64>
  %plain = linalg.pack %a padding_value(%one : f64) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 2]
      into %tiles : tensor<3x5xf64> -> tensor<3x2x2x2xf64>
  %padded = linalg.pack %a padding_value(%filler : f64) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 2]
      into %tiles : tensor<3x5xf64> -> tensor<3x2x2x2xf64>
  %product = arith.mulf %plain, %padded : tensor<3x2x2x2xf64>
  %empty = tensor.empty() : tensor<5x4xf64>
  %r = linalg.unpack %product inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %empty : tensor<3x2x2x2xf64> -> tensor<5x4xf64>
  %flat = tensor.collapse_shape %r [[0, 1]] : tensor<5x4xf64> into tensor<20xf64>
  %all = tensor.cast %flat : tensor<20xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}

// The norm of a zero vector has gradient zero.
func.func @case_zero_norm(%x: !x) -> f64 {
  %a_view = memref.reinterpret_cast %x to offset: [0], sizes: [3], strides: [1] : !x to memref<3xf64, strided<[1], offset: 0>>
  %a = bufferization.to_tensor %a_view restrict : memref<3xf64, strided<[1], offset: 0>> to tensor<3xf64>
  %nothing = arith.subf %a, %a : tensor<3xf64>
  %start = arith.constant dense<0.0> : tensor<f64>
  %square = linalg.dot ins(%nothing, %nothing : tensor<3xf64>, tensor<3xf64>) outs(%start : tensor<f64>) -> tensor<f64>
  %norm = linalg.sqrt ins(%square : tensor<f64>) outs(%start : tensor<f64>) -> tensor<f64>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> ()>, #each], iterator_types = ["parallel"]}
      ins(%norm : tensor<f64>) outs(%a : tensor<3xf64>) {
  ^bb0(%in: f64, %old: f64):
    %new = arith.addf %in, %old : f64
    linalg.yield %new : f64
  } -> tensor<3xf64>
  %all = tensor.cast %r : tensor<3xf64> to tensor<?xf64>
  %score = call @score(%all) : (tensor<?xf64>) -> f64
  return %score : f64
}
