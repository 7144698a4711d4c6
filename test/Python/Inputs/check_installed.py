"""Use each part of the package that is installed in the environment that the argument names."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import mlir_ad

package = Path(mlir_ad.__file__).parent
for path in (package, mlir_ad.plugin_path(), mlir_ad.include_path(), Path(shutil.which("ad-opt"))):
    assert path.resolve().is_relative_to(Path(sys.argv[1]).resolve()), path
assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
assert metadata.version("mlir-ad") == mlir_ad.__version__

Path("cube.c").write_text("""
#include <ad.h>
double cube(const double *x, size_t n, void *data) { return *x * *x * *x; }
int main(void) {
  double x = 2, slope;
  ad_gradient(cube, &x, 1, NULL, &slope);
  return slope != 12;
}
""")
module = mlir_ad.compile_c("cube.c")
assert mlir_ad.grad(module, "cube")([2.0], 1, None) == [12]

plugin, include = f"-fpass-plugin={mlir_ad.plugin_path()}", f"-I{mlir_ad.include_path()}"
subprocess.run(["clang-22", plugin, include, "cube.c", "-o", "by-plugin"], check=True)
subprocess.run(["./by-plugin"], check=True)

subprocess.run(["clang-22", include, "-S", "-emit-llvm", "cube.c"], check=True)
subprocess.run(["ad-opt", "cube.ll", "--ad-pipeline", "--emit-llvm", "-o", "out.ll"], check=True)
subprocess.run(["clang-22", "out.ll", "-o", "by-tool"], check=True)
subprocess.run(["./by-tool"], check=True)
