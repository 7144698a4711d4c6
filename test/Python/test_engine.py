# RUN: %pytest %s
"""Calls on NumPy arrays: what is used in place, converted or refused, and how compiled code stops."""

import gc
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mlir_ad import ExecutionEngine, ExecutionError, MLIRError, Module, PassManager, compile_c

SOURCE = """// Line 1
!any = memref<?xf64, strided<[?], offset: ?>>
func.func @twice(%x: memref<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf64>
    %w = arith.addf %v, %v : f64
    affine.store %w, %y[%i] : memref<?xf64>
  }
  return
}
func.func @address(%x: !any) -> index {
  %p = memref.extract_aligned_pointer_as_index %x : !any -> index
  return %p : index
}
func.func @pick(%x: memref<2x3xf32>, %i: index, %j: i32) -> f32 {
  %k = arith.index_cast %j : i32 to index
  %v = memref.load %x[%i, %k] : memref<2x3xf32>
  return %v : f32
}
func.func @columns(%x: memref<2x?xi32, strided<[1, 2], offset: 5>>, %v: i32) {
  %c1 = arith.constant 1 : index
  memref.store %v, %x[%c1, %c1] : memref<2x?xi32, strided<[1, 2], offset: 5>>
  return
}
func.func @product(%a: tensor<?x?xf64>, %b: tensor<?x?xf64>, %c: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf64>, tensor<?x?xf64>) outs(%c : tensor<?x?xf64>) -> tensor<?x?xf64>
  return %r : tensor<?x?xf64>
}
func.func @sum(%a: tensor<?xf64>, %b: tensor<?xf64>) -> (tensor<?xf64>, tensor<?xf64>, tensor<?xf64>) {
  %r = arith.addf %a, %b : tensor<?xf64>
  return %r, %r, %a : tensor<?xf64>, tensor<?xf64>, tensor<?xf64>
}
memref.global "private" constant @table : memref<2xf64> = dense<[1.0, 2.0]>
func.func @views(%x: memref<4xf64>) -> (memref<2xf64, strided<[2], offset: 1>>, memref<2xf64>) {
  %odd = memref.subview %x[1] [2] [2] : memref<4xf64> to memref<2xf64, strided<[2], offset: 1>>
  %table = memref.get_global @table : memref<2xf64>
  return %odd, %table : memref<2xf64, strided<[2], offset: 1>>, memref<2xf64>
}
func.func @values(%b: i1, %v: vector<2x3xf32>, %z: complex<f64>, %h: f16, %s: i8)
    -> (i1, vector<2x3xf32>, complex<f64>, f16, i8) {
  return %b, %v, %z, %h, %s : i1, vector<2x3xf32>, complex<f64>, f16, i8
}
func.func @divide(%a: i32, %b: i32) -> i32 {
  %q = arith.divsi %a, %b : i32
  return %q : i32
}
func.func @insist(%ok: i1) {
  cf.assert %ok, "it must be so"
  return
}
func.func @release(%x: memref<?xf64>) {
  memref.dealloc %x : memref<?xf64>
  return
}
func.func @lanes(%x: memref<?xf64>, %i: index) -> vector<4xf64> {
  %v = vector.load %x[%i] : memref<?xf64>, vector<4xf64>
  return %v : vector<4xf64>
}
func.func @unranked(%x: memref<*xf64>) {
  return
}
"""
C_SOURCE = """#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
static void put(double *y, int i, double v) { y[i] = v; }
void fill(double *out, int n) { for (int i = 0; i < n; i++) put(out, i, i); }
void clear(double *out, size_t n) { memset(out, 0, n * sizeof *out); }
double first(const double *x) { return x ? x[0] : -1; }
const void *where(const void *p) { return p; }
double either(const double *a, const double *b, int n) {
  double s = 0;
  for (int i = 0; i < n; i++) s += (i & 1 ? a : b)[i];
  return s;
}
double *volatile kept;
void hidden(double *x, int write) { kept = x; if (write) kept[0] = 7; }
void release(double *x) { free(x); }
int quit(int how) {
  assert(how != 0);
  if (how == 1) exit(3);
  if (how == 2) abort();
  if (how == 3) __builtin_trap();
  if (how == 6) __builtin_debugtrap();
  if (how == 4) return *(volatile int *)8;
  volatile char frame[512];
  frame[0] = how;
  return quit(how) + frame[0];
}
double missing(double);
double call_missing(double x) { return missing(x); }
void wait_for(atomic_int *flags) { flags[0] = 1; while (!flags[1]) {} }
static int count;
__attribute__((constructor)) static void start(void) { count = 10; }
int next(void) { return ++count; }
size_t length(const char *text) { return strlen(text); }
"""


@pytest.fixture(scope="module")
def engine():
    return ExecutionEngine(Module.parse(SOURCE))


@pytest.fixture(scope="module")
def c_engine(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "calls.c"
    path.write_text(C_SOURCE)
    return ExecutionEngine(compile_c(path))


def read_only(array):
    array.flags.writeable = False
    return array


def test_arrays_are_not_copied(engine, c_engine):
    x = np.arange(6.0)
    for view in (x, x[1::2], x[::-1], read_only(x[2:])):
        assert engine.invoke("address", view) == view.ctypes.data
    assert c_engine.invoke("where", x) == x.ctypes.data
    assert engine.invoke("twice", x, x) is None
    assert_array_equal(x, 2 * np.arange(6))


@pytest.mark.parametrize(
    "x",
    [
        [1, 2.0, 3],
        range(1, 4),
        np.array([1, 2, 3], np.float32),
        np.array([1, 2, 3], np.int32),
        np.array([1, 2, 3], ">f8"),
        np.array([3.0, 0, 2, 0, 1])[::-2],
        np.frombuffer(b"\0" + np.array([1.0, 2, 3]).tobytes(), offset=1),
        np.ma.array([1.0, 2, 3]),
    ],
)
def test_inputs_are_converted(engine, x):
    y = np.zeros(3)
    engine.invoke("twice", x, y)
    assert_array_equal(y, [2, 4, 6])


def test_outputs_with_other_strides_are_copied_back(engine):
    y = np.zeros((3, 2))
    engine.invoke("twice", [1, 2, 3], y[:, 1])
    assert_array_equal(y, [[0, 2], [0, 4], [0, 6]])
    for order in "CF":
        grid = np.zeros((2, 3), np.int32, order)
        engine.invoke("columns", grid, 9)
        assert_array_equal(grid, [[0, 0, 0], [0, 9, 0]])


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (read_only(np.zeros(3)), ValueError, "is written to, so it cannot be read-only"),
        (np.zeros(3, np.float32), TypeError, "is written to, so it must have dtype float64, not float32"),
        ([0.0, 0.0, 0.0], TypeError, "is written to, so it must be a writeable NumPy array, not a list"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), [3], [0]), ValueError, "is written to.*elements overlap"),
        (np.zeros(3, complex), TypeError, "must have dtype float64, not complex128"),
        (np.zeros((3, 1)), ValueError, r"must have rank 1 for memref<\?xf64>, but has shape \(3, 1\)"),
        (None, TypeError, "must be an array of numbers, not None"),
        ("abc", TypeError, "must be an array of numbers, not a str"),
        ([[1], [2, 3]], TypeError, "cannot be read as an array"),
        (np.ma.array([1.0, 2, 3], mask=[0, 1, 0]), TypeError, "has masked elements"),
    ],
)
def test_arrays_are_refused_by_name(engine, y, error, message):
    with pytest.raises(error, match=f"argument 1 of 'twice' {message}"):
        engine.invoke("twice", np.ones(3), y)


def test_other_refusals(engine):
    grid, x = np.ones((2, 3), np.float32), np.arange(6.0)
    assert engine.invoke("pick", [[1, 2, 3.5], [4, 5, 6]], np.uint8(0), np.int64(2)) == 3.5
    for error, message, call in [
        (TypeError, "argument 0 .* dtype float32, not float64", ("pick", np.ones((2, 3)), 0, 0)),
        (ValueError, "argument 0 .* shape of memref<2x3xf32>", ("pick", grid.T, 0, 0)),
        (TypeError, "argument 1 .* dtype int64, not float64", ("pick", grid, 0.5, 0)),
        (ValueError, "argument 1 .* must be a scalar", ("pick", grid, [0], 0)),
        (OverflowError, "argument 2 .* cannot hold 4294967296", ("pick", grid, 0, 2**32)),
        (TypeError, "'pick' takes 3 arguments .*, not 1", ("pick", grid)),
        (ValueError, "argument 1 .* overlaps another argument", ("twice", x[:3], x[::2])),
        (TypeError, r"argument 0 .* memref<\*xf64>", ("unranked", x)),
    ]:
        with pytest.raises(error, match=message):
            engine.invoke(*call)


def test_tensors_are_values(engine, rng):
    a, b, c = rng.normal(size=(2, 3)), rng.normal(size=(4, 3)).T, np.ones((2, 4))
    assert np.allclose(engine.invoke("product", a, b, c), a @ b + 1)
    assert_array_equal(c, 1)
    x = np.arange(3.0)
    first, second, same = engine.invoke("sum", x, x)
    x[0] = 5
    assert_array_equal([first, second, same], [[0, 2, 4], [0, 2, 4], [0, 1, 2]])
    assert engine.invoke("product", np.ones((0, 3)), b, np.ones((0, 4))).shape == (0, 4)


def test_results_are_freed(engine):
    x = np.ones(1 << 17)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(200):
        engine.invoke("sum", x, x)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 30_000


def test_returned_views_keep_their_memory():
    x = np.arange(4.0)
    odd, table = ExecutionEngine(Module.parse(SOURCE)).invoke("views", x)
    assert np.shares_memory(odd, x)
    del x
    gc.collect()
    assert_array_equal([odd, table], [[1, 3], [1, 2]])


def test_values(engine):
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    flag, lanes, *rest = engine.invoke("values", True, grid, 1 + 2j, 0.5, -3)
    assert flag is True and rest == [1 + 2j, 0.5, -3]
    assert_array_equal(lanes, grid)
    engine.invoke("release", np.ones(3))


@pytest.mark.parametrize(
    ("call", "line", "message"),
    [
        (("twice", np.ones(4), np.ones(3)), 9, r"(?s)out-of-bounds.*argument 1 of 'twice' has shape \(3,\)"),
        (("pick", np.ones((2, 3), np.float32), 0, -1), 19, "out-of-bounds"),
        (("product", np.ones((2, 3)), np.ones((2, 2)), np.ones((2, 2))), 28, "'linalg.matmul' do not fit"),
        (("product", np.ones((2, 3)), np.ones((4, 2)), np.ones((2, 2))), 28, "'linalg.matmul' do not fit"),
        (("sum", np.ones(3), np.ones(2)), 32, "do not fit"),
        (("divide", 1, 0), 45, "division by zero"),
        (("insist", False), 50, "it must be so"),
        (("lanes", np.ones(6), 3), 58, "out-of-bounds"),
    ],
)
def test_stops(engine, call, line, message):
    with pytest.raises(ExecutionError, match=message) as caught:
        engine.invoke(*call)
    assert caught.value.location.line == line


def test_lowered_functions_keep_their_types_and_bounds():
    module = Module.parse(SOURCE)
    PassManager.parse("ad-pipeline").run(module)
    engine, memory, c = ExecutionEngine(module), np.zeros(8), np.zeros((1, 1))
    assert engine.invoke("product", [[2]], [[3]], c) == 6 and c == 0
    with pytest.raises(ExecutionError, match="out-of-bounds access: argument 1 of 'twice', which has 3 elements"):
        engine.invoke("twice", np.ones(8), memory[:3])
    assert not memory[3:].any()


def test_another_calling_convention():
    module = Module.parse("func.func @f(%x: memref<2xf64>) { return }")
    PassManager.parse("convert-func-to-llvm{use-bare-ptr-memref-call-conv}").run(module)
    with pytest.raises(TypeError, match="passes have changed how 'f' is called"):
        ExecutionEngine(module).invoke("f", [1, 2])


def test_pointers_stay_in_their_arrays(c_engine):
    memory = np.full(8, -1.0)
    for name in ("fill", "clear"):
        c_engine.invoke(name, memory[:3], 3)
        with pytest.raises(ExecutionError, match=rf"calls.c:[57]:.*argument 0 \('out'\) of '{name}', which has 3"):
            c_engine.invoke(name, memory[:3], 4)
    assert_array_equal(memory[3:], -1)
    assert c_engine.invoke("either", np.ones(2), np.ones(3), 3) == 3
    with pytest.raises(ExecutionError, match=r"argument 0 \('a'\) of 'either', which has 2"):
        c_engine.invoke("either", np.ones(2), np.ones(9), 4)
    with pytest.raises(ExecutionError, match="frees memory that belongs to Python"):
        c_engine.invoke("release", memory)
    assert c_engine.invoke("first", None) == -1 and c_engine.invoke("length", b"four") == 4
    with pytest.raises(ExecutionError):
        c_engine.invoke("fill", None, 1)


def test_a_write_that_cannot_be_foreseen(c_engine):
    x = read_only(np.zeros(1))
    c_engine.invoke("hidden", x, 0)
    with pytest.raises(ValueError, match="is written to, so it cannot be read-only"):
        c_engine.invoke("hidden", x, 1)
    assert x == 0


@pytest.mark.parametrize(
    ("how", "message"),
    [
        (0, "calls.c:19: error: assertion failed: how != 0"),
        (1, r"exit\(3\)"),
        (2, "abort"),
        (3, "trap"),
        (4, "invalid memory access"),
        (5, "stack overflow"),
        (6, "breakpoint"),
    ],
)
def test_ways_to_end_a_process(c_engine, how, message):
    def attempt():
        for _ in range(2):
            with pytest.raises(ExecutionError, match=message):
                c_engine.invoke("quit", how)

    attempt()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(attempt).result()


def test_faults_of_others_are_left_alone():
    script = "import ctypes, mlir_ad; mlir_ad.Module.parse(''); ctypes.string_at(8)"
    done = subprocess.run([sys.executable, "-X", "faulthandler", "-c", script], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGSEGV and b"Segmentation fault" in done.stderr


def test_other_machine():
    module = Module.parse('module attributes {llvm.target_triple = "riscv64-unknown-linux-gnu"} {}')
    with pytest.raises(MLIRError, match="the module is for riscv64"):
        ExecutionEngine(module)


def test_linking(c_engine):
    assert [c_engine.invoke("next") for _ in range(2)] == [11, 12]
    with pytest.raises(ExecutionError, match="'missing' has no body"):
        c_engine.invoke("call_missing", 1)


def test_the_gil_is_released(c_engine):
    flags = np.zeros(2, np.int32)
    worker = threading.Thread(target=c_engine.invoke, args=("wait_for", flags))
    # With the GIL held, the call would never end.
    signal.alarm(120)
    worker.start()
    while not flags[0]:
        pass
    flags[1] = 1
    worker.join()
    signal.alarm(0)


def test_daemon_threads_at_exit():
    script = """if True:
        import threading, time, mlir_ad
        engine = mlir_ad.ExecutionEngine(mlir_ad.Module.parse("func.func @f() { return }"))
        def spin():
            while True:
                engine.invoke("f")
        for _ in range(4):
            threading.Thread(target=spin, daemon=True).start()
        time.sleep(0.1)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_stack_overflow_in_code_that_allocates(compile_text):
    engine = ExecutionEngine(
        compile_text("""#include <stdlib.h>
        #pragma clang diagnostic ignored "-Winfinite-recursion"
        void *volatile kept;
        void descend(void) { void *block = kept = malloc(2000); free(block); descend(); kept = 0; }""")
    )
    # On a second thread, because the allocator only locks if there is one.
    with ThreadPoolExecutor(1) as pool, pytest.raises(ExecutionError, match="stack overflow"):
        pool.submit(engine.invoke, "descend").result()
