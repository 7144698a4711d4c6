# The test suite: which files are tests, and what their RUN lines may name.

import os

import lit.formats

config.name = "mlir-ad"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ll", ".c", ".cpp", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.ad_source_dir, "test")
config.test_exec_root = os.path.join(config.ad_build_dir, "test")

# ad-opt comes from the build; FileCheck, not, split-file and opt from LLVM.
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.ad_build_dir, "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)

# A report must fail even a command that is meant to fail. LLVM's allocators poison memory in
# our copies of their code, and reuse it in upstream's.
if config.sanitizer:
    config.environment["ASAN_OPTIONS"] = "abort_on_error=1:allow_user_poisoning=0:malloc_context_size=0"
    config.environment["UBSAN_OPTIONS"] = "abort_on_error=1:print_stacktrace=1"

cases = os.path.join(config.test_source_root, "cases")
plugin = os.path.join(config.ad_build_dir, "lib", "ADPlugin.so")
clang = os.path.join(config.llvm_tools_dir, "clang")
config.substitutions += [
    ("%clangxx", f"{clang}++"),
    ("%clang", clang),
    ("%plugin", plugin),
    ("%python", config.python),
    ("%root", config.ad_source_dir),
    ("%build", config.ad_build_dir),
    ("%cases", cases),
    ("%run-c", f"{config.python} {cases}/run-c --jobs=1 --clang={clang} --plugin={plugin}"),
    ("%run-mlir", f"{config.python} {cases}/run-mlir --jobs=1 --ad-opt=ad-opt"),
]
