// Enzyme's command-line options, so that build lines written for it still work.

#include "Plugin.h"

#include "llvm/Support/CommandLine.h"

#include <list>

using namespace llvm;

static cl::opt<bool> enable("enzyme-enable", cl::init(true),
                            cl::desc("Resolve requests for derivatives"));
static cl::opt<bool> print("enzyme-print",
                           cl::desc("Print the IR of derivatives"));

// These tune or work around an analysis that we do not have.
[[maybe_unused]] static const auto ignored = [] {
  std::list<cl::opt<std::string>> options;
  for (StringRef name : {"enzyme-loose-types",
                         "enzyme-strict-aliasing",
                         "enzyme-max-type-offset",
                         "enzyme-max-type-depth",
                         "enzyme-max-int-offset",
                         "enzyme-strong-zero",
                         "enzyme-global-activity",
                         "enzyme-globals-default-inactive",
                         "enzyme-emptyfn-inactive",
                         "enzyme-inline",
                         "enzyme-inline-count",
                         "enzyme-fast-math",
                         "enzyme-assume-unknown-nofree",
                         "enzyme-runtime-error",
                         "enzyme-runtime-activity",
                         "enzyme-preopt",
                         "enzyme-postopt",
                         "enzyme-attributor",
                         "enzyme-noalias",
                         "enzyme-lapack-copy",
                         "enzyme-blas-copy",
                         "enzyme-type-warning",
                         "enzyme-rematerialize",
                         "enzyme-mincut-cache",
                         "enzyme-max-cache",
                         "enzyme-zero-cache",
                         "enzyme-cache-always",
                         "enzyme-coalese",
                         "enzyme-phi-restructure",
                         "enzyme-detect-readthrow",
                         "enzyme-print-activity",
                         "enzyme-print-type",
                         "enzyme-print-perf"})
    options.emplace_back(name, cl::ValueOptional, cl::Hidden,
                         cl::desc("Accepted and not needed"));
  return options;
}();

bool mlir::ad::isPluginEnabled() { return enable; }
bool mlir::ad::isPrintingRequested() { return print; }
