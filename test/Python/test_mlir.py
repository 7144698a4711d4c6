# RUN: %pytest %s
"""Derivatives of functions on scalars, memrefs and vectors, against closed forms."""

import resource

import numpy as np
import pytest
from conftest import close

from mlir_ad import ExecutionError, Module, explain, grad, hessian, jacobian, jvp, value_and_grad, vjp

# The sum of scale * x[i]^2 * y[i] over the first n elements.
WEIGHTED = """
func.func @f(%x: TYPE, %scale: f64, %n: index, %y: TYPE) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f64 {
    %a = memref.load %x[%i] : TYPE
    %b = memref.load %y[%i] : TYPE
    %aa = arith.mulf %a, %a : f64
    %term = arith.mulf %aa, %b : f64
    %next = arith.addf %sum, %term : f64
    scf.yield %next : f64
  }
  %r = arith.mulf %total, %scale : f64
  return %r : f64
}
"""
SQUARES = """
func.func @into(%x: memref<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf64>
    %aa = arith.mulf %a, %a : f64
    affine.store %aa, %y[%i] : memref<?xf64>
  }
  return
}
func.func @fresh(%x: memref<?xf64>) -> memref<?xf64> {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  %y = memref.alloc(%n) : memref<?xf64>
  func.call @into(%x, %y) : (memref<?xf64>, memref<?xf64>) -> ()
  return %y : memref<?xf64>
}
func.func @second(%x: memref<?xf64>, %y: memref<?xf64>) -> memref<?xf64> {
  return %y : memref<?xf64>
}
"""
SEVERAL = """
func.func @f(%x: f64, %y: f32) -> (f64, i32, f32) {
  %wide = arith.extf %y : f32 to f64
  %product = arith.mulf %x, %wide : f64
  %square = arith.mulf %y, %y : f32
  %seven = arith.constant 7 : i32
  return %product, %seven, %square : f64, i32, f32
}
func.func @lanes(%v: vector<3xf64>) -> vector<3xf64> {
  %r = math.sin %v : vector<3xf64>
  return %r : vector<3xf64>
}
func.func @count(%x: f64) -> i32 {
  %n = arith.fptosi %x : f64 to i32
  return %n : i32
}
"""


@pytest.mark.parametrize(
    "type_", ["memref<?xf64>", "memref<3xf64>", "memref<?xf64, strided<[?], offset: ?>>", "memref<3xf64, strided<[2]>>"]
)
def test_memrefs(type_, rng):
    module = Module.parse(WEIGHTED.replace("TYPE", type_))
    x, y, v = rng.normal(size=6)[::-2], rng.normal(size=3), rng.normal(size=3)
    value, (by_y, by_scale, by_x) = value_and_grad(module, "f", (-1, 1, 0))(x, 2, 3, y)
    close([value, by_scale], [2 * x**2 @ y, x**2 @ y])
    close([by_x, by_y], [4 * x * y, 2 * x**2])
    # The same array as two arguments, or as its own tangent, is two variables.
    close(grad(module, "f")(y, 2, 3, y), 4 * y * y)
    close(jvp(module, "f")((y, 2, 3, v), (y, 1, None, None))[1], 5 * y**2 @ v)
    (xx, xs), (sx, ss) = hessian(module, "f", (0, 1))(x, 2, 3, y)
    close(xx, np.diag(4 * y))
    close([xs, sx], [2 * x * y] * 2)
    assert ss == 0
    with pytest.raises(ExecutionError, match="out-of-bounds"):
        grad(module, "f")(x, 2, 4, y)


def test_written_and_returned_memrefs(rng):
    module, x, w = Module.parse(SQUARES), rng.normal(size=3), rng.normal(size=3)
    for name, arguments in [("into", (x, np.zeros(3))), ("fresh", (x,))]:
        for mode in ("forward", "reverse"):
            close(jacobian(module, name, mode=mode)(*arguments), np.diag(2 * x))
        value, pullback = vjp(module, name, 0)(*arguments)
        close([value, pullback(w), pullback(x)], [x * x, 2 * x * w, 2 * x * x])
    for mode in ("forward", "reverse"):
        close(jacobian(module, "second", (0, 1), mode=mode)(x, w), [np.zeros((3, 3)), np.eye(3)])
        close(jacobian(module, "second", 0, mode=mode)(x, w), np.zeros((3, 3)))


def test_repeated_calls_do_not_grow_memory():
    module, x = Module.parse(SQUARES), np.ones(1 << 17)
    forward, pullback = jvp(module, "fresh", 0), vjp(module, "fresh")(x)[1]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(100):
        forward(x, x)
        pullback(x)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 40_000


def test_a_pullback_keeps_its_point():
    x = np.array([1.0, 2.0])
    value, pullback = vjp(Module.parse(SQUARES), "fresh")(x)
    x[:] = value[:] = 0
    close(pullback([1, 1]), [[2, 4]])


def test_several_results():
    module = Module.parse(SEVERAL)
    assert jvp(module, "f")((2, 3), (1, 1)) == ((6, 7, 9), (5, None, 6))
    assert vjp(module, "f")(2, 3)[1]((1, None, 2)) == (3, 14)
    assert jacobian(module, "f", (0, 1))(2, 3) == ((3, 2), (0, 6))
    assert value_and_grad(module, "f", 1, has_aux=True)(2, 3) == ((6, (7, 9)), 2)
    assert grad(module, "f", has_aux=True)(2, 3) == (3, (7, 9))
    close(jacobian(module, "lanes")([1, 2, 3]), np.diag(np.cos([1, 2, 3])))


def test_requests_that_make_no_sense():
    module = Module.parse(SEVERAL + "func.func @one(%x: f64, %n: i32) -> f64 { return %x : f64 }")
    for message, attempt in [
        ("grad needs one float, but 'f' gives 2", lambda: grad(module, "f")),
        ("hessian needs a real scalar, but result 0 of 'lanes' is a vector", lambda: hessian(module, "lanes")),
        ("'count' neither returns nor writes floats", lambda: grad(module, "count")),
        ("outputs names argument 0 of 'f', which is passed by value", lambda: jvp(module, "f", 0, outputs=0)),
        ("'count' returns no floats, and outputs names no argument", lambda: jvp(module, "count", (), outputs=())),
        ("has_aux is set, but 'one' has only one result", lambda: grad(module, "one", has_aux=True)),
        ("argument 1 of 'one' has no derivative, so its tangent", lambda: jvp(module, "one")((2, 3), (1, 1))),
        ("expected 2 tangents, not 1", lambda: jvp(module, "f")((2, 3), (1,))),
        ("expected 3 cotangents", lambda: vjp(module, "f")(2, 3)[1](1)),
        ("the tangent of argument 0 of 'f' must be a number", lambda: jvp(module, "f", 0)((2, 3), "one")),
    ]:
        with pytest.raises(TypeError, match=message):
            attempt()
    with pytest.raises(ValueError, match="mode must be"):
        jacobian(module, "f", mode="sideways")


def test_an_explanation_quotes_source_that_is_in_no_file():
    report = explain(Module.parse(SQUARES), "into")
    assert "Argument 1 is an output" in report.text and "<string>:7: %aa = arith.mulf" in report.text
