# RUN: %pytest %s
"""Derivatives of functions on tensors and complex numbers, against closed forms."""

from pathlib import Path

import numpy as np
import pytest
from conftest import close

from mlir_ad import ExecutionError, Module, grad, hessian, jacobian, jvp, value_and_grad, vjp

LAYER = """
func.func @layer(%a: tensor<MxNxf64>, %x: tensor<Nxf64>, %b: tensor<Mxf64>) -> tensor<Mxf64> {
  %y = linalg.matvec ins(%a, %x : tensor<MxNxf64>, tensor<Nxf64>) outs(%b : tensor<Mxf64>) -> tensor<Mxf64>
  %z = math.sin %y : tensor<Mxf64>
  return %z : tensor<Mxf64>
}
func.func @total(%a: tensor<MxNxf64>, %x: tensor<Nxf64>, %b: tensor<Mxf64>) -> tensor<f64> {
  %z = func.call @layer(%a, %x, %b) : (tensor<MxNxf64>, tensor<Nxf64>, tensor<Mxf64>) -> tensor<Mxf64>
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.reduce { arith.addf } ins(%z : tensor<Mxf64>) outs(%zero : tensor<f64>) dimensions = [0]
  return %sum : tensor<f64>
}
"""
COMPLEX = """
func.func @norm(%z: complex<f64>) -> f64 {
  %r = complex.abs %z : complex<f64>
  return %r : f64
}
func.func @square(%z: complex<f64>) -> complex<f64> {
  %r = complex.mul %z, %z : complex<f64>
  return %r : complex<f64>
}
"""


@pytest.mark.parametrize("sizes", ["23", "??"])
def test_a_layer(sizes, rng):
    module = Module.parse(LAYER.replace("M", sizes[0]).replace("N", sizes[1]))
    a, x, b, w = rng.normal(size=(3, 2)).T, rng.normal(size=3), rng.normal(size=2), rng.normal(size=2)
    original, y = b.copy(), a @ x + b
    by_a, by_x, by_b = grad(module, "total", (0, 1, 2))(a, x, b)
    close(by_a, np.outer(np.cos(y), x))
    close(by_x, np.cos(y) @ a)
    close(by_b, np.cos(y))
    close(hessian(module, "total", 1)(a, x, b), -a.T * np.sin(y) @ a)
    for mode in ("forward", "reverse"):
        close(jacobian(module, "layer", 1, mode=mode)(a, x, b), np.cos(y)[:, None] * a)
    close(jvp(module, "layer")((a, x, b), (None, x, w)), [np.sin(y), np.cos(y) * (a @ x + w)])
    close(vjp(module, "layer")(a, x, b)[1](w)[1], w * np.cos(y) @ a)
    assert (b == original).all()
    with pytest.raises(ExecutionError if "?" in sizes else ValueError):
        grad(module, "total")(a, b, b)


def test_the_example_network(rng):
    module = Module.parseFile(Path(__file__).parents[2] / "examples/python/network.mlir")
    w1, b1, w2, b2, x = (rng.normal(size=shape) for shape in [(2, 5), 5, (5, 3), 3, (4, 2)])
    labels = np.array([0, 2, 1, 2])
    hidden = np.tanh(x @ w1 + b1)
    chances = np.exp(hidden @ w2 + b2)
    chances /= chances.sum(axis=1, keepdims=True)
    outer = (chances - np.eye(3)[labels]) / 4
    inner = outer @ w2.T * (1 - hidden**2)

    loss, gradients = value_and_grad(module, "loss", (0, 1, 2, 3))(w1, b1, w2, b2, x, labels)
    close(loss, -np.log(chances[range(4), labels]).mean())
    for found, expected in zip(gradients, [x.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)]):
        close(found, expected)


def test_complex_numbers():
    module = Module.parse(COMPLEX)
    close(grad(module, "norm")(3 + 4j), 0.6 + 0.8j)
    close(jvp(module, "square")(1 + 2j, 1j), [-3 + 4j, -4 + 2j])
    close(vjp(module, "square", 0)(1 + 2j)[1](1), 2 - 4j)
    with pytest.raises(TypeError, match="jacobian takes real numbers only"):
        jacobian(module, "norm")
