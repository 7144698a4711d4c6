# RUN: %pytest %s
"""Each kind of op runs on an array that is just long enough, and stops on a shorter one."""

import numpy as np
import pytest

from mlir_ad import ExecutionEngine, ExecutionError, Module

TEMPLATE = """
func.func @NAME(%m: memref<?xf64>, %t: tensor<?xf64>, %four: tensor<?xf64>, %bytes: memref<?xi8>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = tensor.dim %four, %c0 : tensor<?xf64>
  %zero = arith.constant 0.0 : f64
  %zeros = arith.constant dense<0.0> : vector<8xf64>
  %mask = vector.create_mask %c4 : vector<8xi1>
  BODY
  return %r : f64
}
"""
LANE = "\n%r = vector.extract %v[3] : f64 from vector<8xf64>"
# Each needs four elements, and gives one of them.
BODIES = {
    "reinterpret_cast": """
        %v = memref.reinterpret_cast %m to offset: [0], sizes: [2, 2], strides: [2, 1]
            : memref<?xf64> to memref<2x2xf64>
        %r = memref.load %v[%c1, %c1] : memref<2x2xf64>""",
    "view": """
        %v = memref.view %bytes[%c0][%c4] : memref<?xi8> to memref<?xf64>
        %r = memref.load %v[%c1] : memref<?xf64>""",
    "subview": """
        %v = memref.subview %m[0] [%c4] [1] : memref<?xf64> to memref<?xf64, strided<[1]>>
        %r = memref.load %v[%c0] : memref<?xf64, strided<[1]>>""",
    "reshape": """
        %shape = tensor.from_elements %c2, %c2 : tensor<2xindex>
        %v = tensor.reshape %t(%shape) : (tensor<?xf64>, tensor<2xindex>) -> tensor<?x?xf64>
        %r = tensor.extract %v[%c1, %c1] : tensor<?x?xf64>""",
    "expand_shape": """
        %v = tensor.expand_shape %t [[0, 1]] output_shape [2, %c2] : tensor<?xf64> into tensor<2x?xf64>
        %r = tensor.extract %v[%c0, %c1] : tensor<2x?xf64>""",
    "insert_slice": """
        %v = tensor.insert_slice %four into %t[0] [%c4] [1] : tensor<?xf64> into tensor<?xf64>
        %r = tensor.extract %v[%c1] : tensor<?xf64>""",
    "concat": """
        %n = tensor.dim %t, %c0 : tensor<?xf64>
        %a = tensor.expand_shape %t [[0, 1]] output_shape [1, %n] : tensor<?xf64> into tensor<1x?xf64>
        %b = tensor.expand_shape %four [[0, 1]] output_shape [1, %c4] : tensor<?xf64> into tensor<1x?xf64>
        %v = tensor.concat dim(0) %a, %b : (tensor<1x?xf64>, tensor<1x?xf64>) -> tensor<2x?xf64>
        %r = tensor.extract %v[%c1, %c1] : tensor<2x?xf64>""",
    "softmax": """
        %v = linalg.softmax dimension(0) ins(%four : tensor<?xf64>) outs(%t : tensor<?xf64>) -> tensor<?xf64>
        %quarter = tensor.extract %v[%c1] : tensor<?xf64>
        %half = arith.addf %quarter, %quarter : f64
        %r = arith.addf %half, %half : f64""",
    "maskedload": "%v = vector.maskedload %m[%c0], %mask, %zeros"
    ": memref<?xf64>, vector<8xi1>, vector<8xf64> into vector<8xf64>" + LANE,
    "gather": """
        %at = arith.constant dense<[3, 2, 1, 0, 9, 9, 9, 9]> : vector<8xi32>
        %v = vector.gather %m[%c0][%at], %mask, %zeros
            : memref<?xf64>, vector<8xi32>, vector<8xi1>, vector<8xf64> into vector<8xf64>"""
    + LANE,
    "masked_transfer": "%v = vector.transfer_read %m[%c0], %zero, %mask {in_bounds = [true]}"
    ": memref<?xf64>, vector<8xf64>" + LANE,
    "transfer": """
        %v = vector.transfer_read %t[%c0], %zero {in_bounds = [true]} : tensor<?xf64>, vector<4xf64>
        %r = vector.extract %v[3] : f64 from vector<4xf64>""",
}


@pytest.fixture(scope="module")
def engine():
    text = "".join(TEMPLATE.replace("NAME", name).replace("BODY", body) for name, body in BODIES.items())
    return ExecutionEngine(Module.parse(text))


@pytest.mark.parametrize("name", BODIES)
def test_one_element_short(engine, name):
    def run(x):
        return engine.invoke(name, x, x, np.ones(4), x.view(np.int8))

    assert run(np.ones(4)) == 1
    with pytest.raises(ExecutionError, match="do not fit"):
        run(np.ones(3))
