# RUN: %pytest %s
"""Contexts, modules, pass managers and their diagnostics."""

import copy
import doctest
import gc
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import mlir_ad
from mlir_ad import MLIRError, grad
from mlir_ad.execution_engine import ExecutionEngine
from mlir_ad.ir import Context, Module
from mlir_ad.passmanager import PassManager

CUBE = """
func.func @cube(%x: f64) -> f64 {
  %xx = arith.mulf %x, %x : f64
  %y = arith.mulf %xx, %x : f64
  return %y : f64
}
func.func @slope(%x: f64) -> f64 {
  %dx = ad.autodiff @cube(%x) [active] : (f64) -> f64
  return %dx : f64
}
"""
OPAQUE = """func.func private @unknown(f64) -> f64
func.func @f(%x: f64) -> f64 {
  %y = func.call @unknown(%x) : (f64) -> f64
  return %y : f64
}
func.func @df(%x: f64) -> f64 {
  %dx = ad.autodiff @f(%x) [active] : (f64) -> f64
  return %dx : f64
}
func.func @fine(%x: f64) -> f64 {
  return %x : f64
}
"""
LLVM_IR = """
define double @f(ptr %x, double %y) {
  %a = load double, ptr %x
  %r = fmul double %a, %y
  ret double %r
}
"""


def test_the_docstring():
    assert doctest.testmod(mlir_ad) == (0, 3)


def test_upstream_style():
    with Context() as context:
        assert Context.current is context
        module = Module.parse(CUBE)
        manager = PassManager.parse("builtin.module(ad-differentiate)")
        manager.add("func.func(cse),canonicalize")
        manager.run(module.operation)
    assert Context.current is None and module.context is context
    assert "ad.autodiff" not in str(module) and "func.func(cse)" in str(manager)
    assert ExecutionEngine(module).invoke("slope", 2.0) == 12


@pytest.mark.parametrize(
    "pipeline", ["ad-pipeline", "any(ad-pipeline{tape-everything})", "ad-differentiate,convert-to-llvm"]
)
def test_lowered_modules_run_and_differentiate(pipeline):
    module = Module.parse(CUBE)
    PassManager.parse(pipeline).run(module)
    assert "llvm.func @slope" in str(module)
    assert ExecutionEngine(module, opt_level=0).invoke("slope", 2) == grad(module, "cube")(2) == 12


def test_files_and_bytecode(tmp_path):
    stream = io.BytesIO()
    Module.parse(CUBE).write_bytecode(stream)
    assert Module.parse(stream.getvalue()).functions == ["cube", "slope"]
    with pytest.raises(MLIRError):
        Module.parse(stream.getvalue()[:40])
    path = tmp_path / "naïve.mlir"
    path.write_text("\n  func.nonsense")
    with pytest.raises(MLIRError) as caught:
        Module.parseFile(path)
    assert caught.value.location == (str(path), 2, 3)


def test_llvm_ir(tmp_path):
    path = tmp_path / "f.ll"
    path.write_text(LLVM_IR)
    for source in (LLVM_IR, path):
        module = Module.from_llvm_ir(source)
        assert "llvm.fmul" in str(module)
        assert grad(module, "f", (0, 1))([3], 5) == ([5], 3)
    # The llvm dialect goes through MLIR's own request ops.
    assert grad(Module.parse(str(module)), "f", (0, 1))([3], 5) == ([5], 3)
    with pytest.raises(MLIRError, match="expected type") as caught:
        Module.from_llvm_ir("\ndefine @f() {}")
    assert caught.value.location.line == 2
    with pytest.raises(MLIRError, match="not valid LLVM IR"):
        Module.from_llvm_ir("define i32 @f() {\n %a = add i32 %a, 1\n ret i32 %a\n}")
    with pytest.raises(MLIRError, match="the module is for aarch64"):
        ExecutionEngine(Module.from_llvm_ir('target triple = "aarch64-linux-gnu"' + LLVM_IR))


def test_a_refusal_has_its_location_and_notes():
    module = Module.parse(OPAQUE)
    before = str(module)
    for attempt in (
        lambda: PassManager.parse("ad-differentiate").run(module),
        lambda: ExecutionEngine(module),
        lambda: grad(module, "f"),
    ):
        with pytest.raises(MLIRError, match="<string>:3:8: error: .*unknown") as caught:
            attempt()
        error = caught.value
        assert error.location.line == 3 and error.notes and error.notes[0].severity == "note"
        assert error.error_diagnostics[0].message == error.message
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert str(module) == before
    assert grad(module, "fine")(1.0) == 1


@pytest.mark.parametrize("pipeline", ["no-such-pass", "builtin.module(cse", "cse{nonsense=1}", "\0", "))"])
def test_bad_pipelines(pipeline):
    with pytest.raises(ValueError) as caught:
        PassManager.parse(pipeline)
    assert isinstance(caught.value, MLIRError)


def test_a_pipeline_for_another_op():
    with pytest.raises(MLIRError, match="can't run 'func.func' pass manager"):
        PassManager("func.func").run(Module.parse(CUBE))


def test_objects_outlive_their_makers():
    manager = PassManager.parse("ad-pipeline", context=Context())
    with Context():
        module = Module.parse(CUBE)
    gradient, slope = grad(module, "cube"), ExecutionEngine(module).lookup("slope")
    manager.run(module)
    del module, manager
    gc.collect()
    assert gradient(2.0) == slope(2.0) == 12


def test_threads_share_a_context():
    context = Context()
    with ThreadPoolExecutor(3) as pool:
        slopes = pool.map(lambda x: grad(Module.parse(CUBE, context), "cube")(x), range(6))
    assert list(slopes) == [3 * x * x for x in range(6)]


def test_objects_of_the_wrong_kind():
    module = Module.parse(CUBE)
    for message, attempt in [
        ("use Module.parse, Module.from_llvm_ir or", Module),
        ("must be str or bytes, not NoneType", lambda: Module.parse(None)),
        ("Context", lambda: Module.parse(CUBE, context=module)),
        ("must be str or bytes, not int", lambda: PassManager.parse(3)),
        ("Module, not str", lambda: PassManager().run(CUBE)),
        ("expected a mlir_ad.Module, not NoneType", lambda: ExecutionEngine(None)),
        ("shared_libs", lambda: ExecutionEngine(module, shared_libs="libm.so.6")),
        ("expected a mlir_ad.Module, not str", lambda: grad(CUBE, "cube")),
        ("a function is given by its name", lambda: grad(module, len)),
        ("cannot be pickled or copied", lambda: copy.deepcopy(module)),
        ("cannot be pickled or copied", lambda: pickle.dumps(module, protocol=0)),
    ]:
        with pytest.raises(TypeError, match=message):
            attempt()
    with pytest.raises(ValueError, match=r"no function 'cubed' \(it has: cube, slope\)"):
        grad(module, "cubed")
    with pytest.raises(ValueError, match="opt_level"):
        ExecutionEngine(module, opt_level=7)
    with pytest.raises(MLIRError, match="cannot load a library"):
        ExecutionEngine(module, shared_libs=["libmissing.so"])


def test_a_crash_of_the_compiler_is_an_error():
    context = Context()
    with pytest.raises(MLIRError, match="the compiler stopped.*stack overflow"):
        Module.parse("module attributes {a.b = " + "[" * 2_000_000, context)
    assert grad(Module.parse(CUBE, context), "cube")(1.0) == 3


def test_symbols_stay_text():
    module = Module.parse(CUBE.replace("@cube", r'@"a \"b\" é}"'))
    assert grad(module, 'a "b" é}')(2.0) == 12
