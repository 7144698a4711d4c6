// A classifier with one hidden layer, in linalg on tensors of any size.
// train_network.py trains it.

!matrix = tensor<?x?xf64>
!vector = tensor<?xf64>
#both = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#none = affine_map<(i, j) -> ()>

// x w + b
func.func private @dense(%x: !matrix, %w: !matrix, %b: !vector) -> !matrix {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !matrix
  %columns = tensor.dim %b, %c0 : !vector
  %empty = tensor.empty(%rows, %columns) : !matrix
  %bias = linalg.broadcast ins(%b : !vector) outs(%empty : !matrix) dimensions = [0]
  %y = linalg.matmul ins(%x, %w : !matrix, !matrix) outs(%bias : !matrix) -> !matrix
  return %y : !matrix
}

func.func @logits(%w1: !matrix, %b1: !vector, %w2: !matrix, %b2: !vector, %x: !matrix) -> !matrix {
  %sums = func.call @dense(%x, %w1, %b1) : (!matrix, !matrix, !vector) -> !matrix
  %hidden = linalg.tanh ins(%sums : !matrix) outs(%sums : !matrix) -> !matrix
  %logits = func.call @dense(%hidden, %w2, %b2) : (!matrix, !matrix, !vector) -> !matrix
  return %logits : !matrix
}

// The mean cross-entropy between the softmax of the logits and the labels.
func.func @loss(%w1: !matrix, %b1: !vector, %w2: !matrix, %b2: !vector, %x: !matrix,
                %labels: tensor<?xi64>) -> f64 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %lowest = arith.constant 0xFFF0000000000000 : f64
  %logits = func.call @logits(%w1, %b1, %w2, %b2, %x) : (!matrix, !vector, !matrix, !vector, !matrix) -> !matrix
  %rows = tensor.dim %x, %c0 : !matrix
  %empty = tensor.empty(%rows) : !vector
  %floor = linalg.fill ins(%lowest : f64) outs(%empty : !vector) -> !vector
  %peaks = linalg.reduce { arith.maximumf } ins(%logits : !matrix) outs(%floor : !vector) dimensions = [1]
  %zeros = linalg.fill ins(%zero : f64) outs(%empty : !vector) -> !vector
  %sums = linalg.generic {indexing_maps = [#both, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%logits, %peaks : !matrix, !vector) outs(%zeros : !vector) {
  ^bb0(%logit: f64, %peak: f64, %sum: f64):
    %shifted = arith.subf %logit, %peak : f64
    %weight = math.exp %shifted : f64
    %next = arith.addf %sum, %weight : f64
    linalg.yield %next : f64
  } -> !vector

  %start = tensor.from_elements %zero : tensor<f64>
  %total = linalg.generic {indexing_maps = [#both, #row, #row, #row, #none],
                           iterator_types = ["reduction", "reduction"]}
      ins(%logits, %peaks, %sums, %labels : !matrix, !vector, !vector, tensor<?xi64>) outs(%start : tensor<f64>) {
  ^bb0(%logit: f64, %peak: f64, %sum: f64, %label: i64, %partial: f64):
    %column = linalg.index 1 : index
    %class = arith.index_cast %column : index to i64
    %is_label = arith.cmpi eq, %class, %label : i64
    %log = math.log %sum : f64
    %normaliser = arith.addf %peak, %log : f64
    %surprise = arith.subf %normaliser, %logit : f64
    %term = arith.select %is_label, %surprise, %zero : f64
    %next = arith.addf %partial, %term : f64
    linalg.yield %next : f64
  } -> tensor<f64>
  %sum = tensor.extract %total[] : tensor<f64>
  %count = arith.index_cast %rows : index to i64
  %divisor = arith.sitofp %count : i64 to f64
  %mean = arith.divf %sum, %divisor : f64
  return %mean : f64
}
