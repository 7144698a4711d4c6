// A tiled product on tensors, and rows of a buffer that linalg fills.
// RUN: %run-loops %s %t 40
// RUN: cat %s %S/Inputs/entries.mlir | ad-opt --ad-differentiate | FileCheck %s

// CHECK-LABEL: func.func private @f.adjoint(
// CHECK-COUNT-2: scf.parallel
// CHECK: return

func.func @f(%x: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f64
  %all = bufferization.to_tensor %x restrict : memref<?xf64> to tensor<?xf64>
  %flat = tensor.extract_slice %all[0] [32] [1] : tensor<?xf64> to tensor<32xf64>
  %matrix = tensor.expand_shape %flat [[0, 1]] output_shape [8, 4] : tensor<32xf64> into tensor<8x4xf64>
  %vector = tensor.extract_slice %all[30] [4] [1] : tensor<?xf64> to tensor<4xf64>
  %start = tensor.extract_slice %all[32] [8] [1] : tensor<?xf64> to tensor<8xf64>
  %product = scf.forall (%i) = (0) to (8) step (2) shared_outs(%out = %start) -> tensor<8xf64> {
    %rows = tensor.extract_slice %matrix[%i, 0] [2, 4] [1, 1] : tensor<8x4xf64> to tensor<2x4xf64>
    %own = tensor.extract_slice %out[%i] [2] [1] : tensor<8xf64> to tensor<2xf64>
    %tile = linalg.matvec ins(%rows, %vector : tensor<2x4xf64>, tensor<4xf64>)
        outs(%own : tensor<2xf64>) -> tensor<2xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %out[%i] [2] [1] : tensor<2xf64> into tensor<8xf64>
    }
  }
  %sum = scf.parallel (%i) = (%c0) to (%c8) step (%c1) init (%zero) -> f64 {
    %window = memref.subview %x[%i] [6] [1] : memref<?xf64> to memref<6xf64, strided<[1], offset: ?>>
    %first = memref.subview %x[0] [6] [1] : memref<?xf64> to memref<6xf64, strided<[1]>>
    %dot = memref.alloca() : memref<f64>
    memref.store %zero, %dot[] : memref<f64>
    linalg.dot ins(%window, %first : memref<6xf64, strided<[1], offset: ?>>, memref<6xf64, strided<[1]>>)
        outs(%dot : memref<f64>)
    %weight = memref.load %dot[] : memref<f64>
    %element = tensor.extract %product[%i] : tensor<8xf64>
    %term = arith.mulf %weight, %element : f64
    scf.reduce(%term : f64) {
    ^bb0(%left: f64, %right: f64):
      %both = arith.addf %left, %right : f64
      scf.reduce.return %both : f64
    }
  }
  return %sum : f64
}
