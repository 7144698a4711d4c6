# RUN: %pytest %s
"""Derivatives of C and C++ functions, against closed forms."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import close
from numpy.testing import assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import mlir_ad
from mlir_ad import ExecutionEngine, ExecutionError, MLIRError, grad, hessian, jacobian, jvp, value_and_grad, vjp

ROSENBROCK = """#include <math.h>
double rosen(const double *x, int n) {
  double sum = 0;
  for (int i = 0; i + 1 < n; i++)
    sum += 100 * pow(x[i + 1] - x[i] * x[i], 2) + (1 - x[i]) * (1 - x[i]);
  return sum;
}
"""


def test_every_derivative(compile_text, rng):
    module, x, v = compile_text(ROSENBROCK), rng.normal(size=5), rng.normal(size=5)
    value, gradient = value_and_grad(module, "rosen")(x, 5)
    close(value, rosen(x))
    close(gradient, rosen_der(x))
    close(hessian(module, "rosen")(x, 5), rosen_hess(x))
    close(jvp(module, "rosen")((x, 5), (v, None)), (rosen(x), rosen_der(x) @ v))
    close(jvp(module, "rosen", "x")((x, 5), x)[1], rosen_der(x) @ x)
    close(vjp(module, "rosen", 0)(x, 5)[1](2), 2 * rosen_der(x))
    for mode in ("auto", "forward"):
        close(jacobian(module, "rosen", mode=mode)(x, 5), rosen_der(x))
    with ThreadPoolExecutor(4) as pool:
        points = rng.normal(size=(40, 300))
        close(list(pool.map(grad(module, "rosen"), points, [300] * 40)), [rosen_der(each) for each in points])


def test_a_length_that_is_too_large(compile_text):
    gradient = grad(compile_text(ROSENBROCK), "rosen")
    for length in (4, 1000, 2**31 - 1):
        with pytest.raises(ExecutionError, match=r"out-of-bounds access: argument 0 \('x'\) of 'rosen', which has 3"):
            gradient(np.ones(3), length)
    close(gradient([1, 1, 1], 3), np.zeros(3))
    close(gradient([], 0), np.zeros(0))


def test_scalars(compile_text):
    module = compile_text("""
        #include <stdbool.h>
        double f(double a, signed char k, float b, bool negate, unsigned long n) {
          if (a == 1.0) return a * a;
          return (negate ? -1 : 1) * a * a * b * k * n;
        }
        long double wide(long double x) { return x * x; }""")
    arguments = (3.0, -2, 0.5, True, 5)
    assert grad(module, "f", ("a", "b"))(*arguments) == (30, 90)
    assert grad(module, "f")(1, 0, 0, False, 0) == 2
    assert hessian(module, "f", (0, 2))(*arguments) == ((10, 60), (60, 0))
    assert vjp(module, "f")(*arguments)[1](2) == (60, None, 180, None, None)
    assert grad(module, "wide")(1.5) == 3
    with pytest.raises(OverflowError, match=r"argument 4 \('n'\)"):
        grad(module, "f")(3.0, 1, 1, True, -1)
    for argnums, error, message in [
        (1, TypeError, "int8 has no derivative"),
        (5, ValueError, "takes 5 arguments"),
        ("c", ValueError, "no parameter of that name"),
        ((0, "a"), ValueError, "twice"),
        (0.0, TypeError, "not a float"),
    ]:
        with pytest.raises(error, match=message):
            grad(module, "f", argnums)


def test_outputs(compile_text, rng):
    module = compile_text("""
        int affine(int m, int n, const double a[m][n], const double *x, double *y) {
          for (int i = 0; i < m; i++) {
            y[i] = 0;
            for (int j = 0; j < n; j++) y[i] += a[i][j] * x[j];
          }
          return 7;
        }
        void square(double *x, int n) { for (int i = 0; i < n; i++) x[i] *= x[i]; }
        void product(const double *x, double *y) { *y = x[0] * x[1]; }""")
    a, x, y, w = rng.normal(size=(2, 3)), rng.normal(size=3), np.zeros(2), rng.normal(size=2)
    for mode in ("forward", "reverse"):
        by_a, by_x = jacobian(module, "affine", ("a", "x"), mode=mode)(2, 3, a, x, y)
        close(by_x, a)
        close(by_a, np.einsum("ik,j->ikj", np.eye(2), x))
        close(jacobian(module, "square", mode=mode)(x, 3), np.diag(2 * x))
    (status, value), pullback = vjp(module, "affine")(2, 3, a, x, y)
    assert status == 7 and not y.any()
    close(value, a @ x)
    close(pullback((None, w))[3], w @ a)
    close(jvp(module, "affine", "x", outputs="y")((2, 3, a, x, y), x)[1][1], a @ x)
    close(hessian(module, "product")([2, 3], [0]), [[0, 1], [1, 0]])
    with pytest.raises(TypeError, match=r"grad needs a scalar, but .*'y'.* has shape \(2,\)"):
        grad(module, "affine", "x")(2, 3, a, x, y)
    with pytest.raises(ValueError, match=r"the cotangent of .*'y'.* must have shape \(2,\), not \(3,\)"):
        pullback((None, x))


@pytest.mark.parametrize("checks", [True, False])
def test_workspaces_and_inputs_that_are_overwritten(compile_text, checks):
    module = compile_text("""
        double f(double *x, double *work, const int *order, int n) {
          for (int i = 0; i < n; i++) { work[i] = x[order[i]] * x[i]; }
          double sum = 0;
          for (int i = 0; i < n; i++) { sum += work[i]; x[i] = 0; }
          return sum;
        }""")
    x, work = np.array([2.0, 3]), np.zeros(2)
    close(grad(module, "f", checks=checks)(x, work, np.array([1, 0]), 2), [6, 4])
    close(hessian(module, "f", checks=checks)(x, work, [1, 0], 2), [[0, 2], [2, 0]])
    assert_array_equal([x, work], [[2, 3], [0, 0]])


def test_structs(compile_text):
    module = compile_text("""
        typedef struct { double x, y[2]; } Point;
        struct Sample { int count; double weight; };
        double f(const Point *p, const struct Sample *s) { return p->x * p->y[1] * s[1].weight * s[1].count; }
        double by_value(Point p) { return p.x; }
        double rows(double **a) { return a[0][0]; }
        double variadic(double x, ...) { return x; }""")
    gradient = grad(module, "f")
    samples = np.array([(0, 0), (2, 0.5)], np.dtype([("n", "i4"), ("w", "f8")], align=True))
    close(gradient([2, 0, 3], samples), [3, 0, 2])
    close(gradient([2, 0, 3], [(0, 0), (2, 0.5)]), [3, 0, 2])
    with pytest.raises(ValueError, match="points to structs of 3 numbers"):
        gradient([2, 0], samples)
    with pytest.raises(TypeError, match=r"argument 1 \('s'\) of 'f' must have dtype"):
        gradient([2, 0, 3], np.zeros(4))
    with pytest.raises(TypeError, match=r"argument 0 .* must hold floats, not None"):
        gradient(None, samples)
    for name, message in [("by_value", "struct by value"), ("rows", "leads to pointers"), ("variadic", "variadic")]:
        with pytest.raises(TypeError, match=message):
            grad(module, name)


def test_cxx(compile_text):
    module = compile_text(
        """
        #include <stdexcept>
        #include <vector>
        namespace model {
        double energy(const double *x, int n) {
          if (n < 0) throw std::invalid_argument("negative length");
          std::vector<double> copy(x, x + n);
          double product = 1;
          for (double value : copy) product *= value;
          return product;
        }
        }
        double twin(double x) { return x; }
        float twin(float x) { return x; }""",
        ".cpp",
    )
    close(grad(module, "model::energy")([2, 3, 4], 3), [12, 8, 6])
    with pytest.raises(ExecutionError, match="negative length"):
        grad(module, "model::energy")([2], -1)
    with pytest.raises(ValueError, match="overloaded; name one of _Z4twind, _Z4twinf"):
        grad(module, "twin")


def test_diagnostics(compile_text, tmp_path):
    with pytest.raises(MLIRError, match="redefinition") as caught:
        compile_text("int x = 1;\nint x = 2;")
    assert caught.value.location.line == 2 and caught.value.notes[0].location.line == 1
    with pytest.warns(mlir_ad.MLIRWarning, match="careful") as warned:
        compile_text("#warning careful")
    assert warned[0].filename.endswith("conftest.py")
    with pytest.raises(MLIRError, match="unknown") as caught:
        grad(compile_text("double unknown(double);\ndouble f(double x) {\n  return unknown(2 * x);\n}"), "f")
    assert caught.value.location.line == 3 and caught.value.location.filename.endswith("model2.c")
    assert caught.value.notes and "note" not in caught.value.message
    with pytest.raises(MLIRError, match="unknown argument"):
        compile_text("", flags=["--nonsense"])
    with pytest.raises(MLIRError, match="made no code"):
        compile_text("", ".txt")
    with pytest.raises(FileNotFoundError, match="takes the path of a source file, and there is none at"):
        mlir_ad.compile_c(tmp_path / "absent.c")
    with pytest.raises(TypeError, match="needs at least one source file"):
        mlir_ad.compile_c()


def test_without_clang(compile_text, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(FileNotFoundError, match="compile_c needs clang-22 on PATH"):
        compile_text("")


def test_a_stop_of_generated_code(compile_text):
    module = compile_text("""double unknown(double);
        static double twice(double x) { return 2 * x; }
        double (*table[])(double) = {twice, unknown};
        double f(double x, int i) { return table[i](x); }
        void set(double (*g)(double)) { table[0] = g; }""")
    gradient = grad(module, "f")
    with pytest.raises(ExecutionError) as caught:
        gradient(1, 1)
    assert caught.value.location.line == 4
    assert gradient(1, 0) == 2


def test_several_files_rules_and_libraries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "library.c").write_text("double outside(double x) { return x * x; }")
    subprocess.run(["clang", "-shared", "library.c", "-o", "library.so"], check=True)
    (tmp_path / "-rule.c").write_text("""
        double outside(double);
        typedef struct { double value, tangent; } Dual;
        static Dual forward(double x, double dx) { return (Dual){outside(x), 2 * x * dx}; }
        void *__enzyme_register_derivative_outside[] = {outside, forward};
        double inner(double x) { return SCALE * outside(x); }""")
    (tmp_path / "a b.c").write_text("""
        double __enzyme_fwddiff(void *, ...);
        double inner(double);
        double f(const double *x) { return inner(x[0]) + x[1]; }
        double slope(double x) { return __enzyme_fwddiff((void *)inner, x, 1.0); }""")
    module, libraries = mlir_ad.compile_c("-rule.c", "a b.c", flags=["-DSCALE=3"]), ["./library.so"]
    # Reverse mode would take fewer sweeps, but has no rule.
    close(jacobian(module, "f", shared_libs=libraries)([2, 0]), [12, 1])
    assert ExecutionEngine(module, shared_libs=libraries).invoke("slope", 2) == 12
    mlir_ad.PassManager.parse("ad-pipeline").run(module)
    assert "llvm.call @__enzyme_fwddiff" not in str(module)
    assert ExecutionEngine(module, shared_libs=libraries).invoke("slope", 2) == 12


def test_a_function_with_state(compile_text):
    module = compile_text("static int calls; double f(const double *x) { return ++calls * x[0] * x[1]; }")
    with pytest.raises(ExecutionError, match="changed when the function ran again"):
        hessian(module, "f")([1, 2])


def test_explanations(compile_text):
    module = compile_text("""double unknown(double);
        double f(const double *x, double k) { return x[0] < 1 ? x[1] : (int)k; }
        double g(double x) { return unknown(x); }""")
    report = mlir_ad.explain(module, "f", ("x", "k"))
    assert "Argument 0 ('x') reaches an output." in str(report)
    assert "Argument 1 ('k') reaches no output" in report.text and "x[0] &lt; 1" in report.html
    assert "Differentiation failed" in mlir_ad.explain(module, "g", mode="forward").text


def test_union_of_widths(compile_text):
    module = compile_text("""
union number { double wide; float narrow[2]; };
double f(double x, int n) {
  union number all[4];
  if (n) all[n].wide = x * x; else all[n].narrow[0] = all[n].narrow[1] = x;
  all[2 * n + 1] = all[n];
  all[2] = all[2 * n + 1];
  return n ? all[2 * n].wide * x : all[n + 2].narrow[1] * 2;
}""")
    gradient = grad(module, "f", 0)
    assert (gradient(2.0, 1), gradient(2.0, 0)) == (12, 2)
