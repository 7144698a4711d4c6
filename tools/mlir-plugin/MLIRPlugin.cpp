// The entry points for mlir-opt's --load-dialect-plugin and --load-pass-plugin.

#include "Registration.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mlir-ad", MLIR_AD_VERSION,
          [](DialectRegistry *registry) {
            ad::registerAD(*registry);
            ad::registerPassesAndPipelines();
          }};
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mlir-ad", MLIR_AD_VERSION,
          ad::registerPassesAndPipelines};
}
