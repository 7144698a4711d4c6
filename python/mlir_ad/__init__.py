"""Automatic differentiation of MLIR, LLVM IR, C and C++, on NumPy arrays.

>>> import mlir_ad
>>> module = mlir_ad.Module.parse('''
...     func.func @square(%x: f64) -> f64 {
...       %y = arith.mulf %x, %x : f64
...       return %y : f64
...     }''')
>>> mlir_ad.grad(module, "square")(3.0)
6.0
"""

from . import _native
from ._diagnostics import Diagnostic, ExecutionError, Location, MLIRError, MLIRWarning
from .derivatives import Explanation, explain, grad, hessian, jacobian, jvp, value_and_grad, vjp
from .execution_engine import ExecutionEngine
from .ir import Context, Module
from .passmanager import PassManager
from .toolchain import compile_c, include_path, plugin_path

__version__: str = _native.VERSION
__all__ = [
    "Context",
    "Diagnostic",
    "ExecutionEngine",
    "ExecutionError",
    "Explanation",
    "Location",
    "MLIRError",
    "MLIRWarning",
    "Module",
    "PassManager",
    "compile_c",
    "explain",
    "grad",
    "hessian",
    "include_path",
    "jacobian",
    "jvp",
    "plugin_path",
    "value_and_grad",
    "vjp",
]
