// The entry points of ADPlugin.so for mlir-opt, which lead to the library
// beside it.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

#include <dlfcn.h>

using namespace mlir;

/// If the library is missing, the version is zero, which the host rejects.
template <typename Info>
static Info askDialectPlugin(const char *entry) {
  Dl_info self;
  SmallString<256> path;
  if (dladdr(reinterpret_cast<void *>(&askDialectPlugin<Info>), &self) &&
      !llvm::sys::fs::real_path(self.dli_fname, path))
    llvm::sys::path::remove_filename(path);
  llvm::sys::path::append(path, "ADDialectPlugin.so");
  std::string problem;
  auto library =
      llvm::sys::DynamicLibrary::getPermanentLibrary(path.c_str(), &problem);
  if (void *function = library.getAddressOfSymbol(entry))
    return reinterpret_cast<Info (*)()>(function)();
  llvm::WithColor::error() << "ADPlugin.so needs ADDialectPlugin.so in its "
                              "folder to serve an MLIR tool: "
                           << problem << '\n';
  return {};
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return askDialectPlugin<DialectPluginLibraryInfo>("mlirGetDialectPluginInfo");
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return askDialectPlugin<PassPluginLibraryInfo>("mlirGetPassPluginInfo");
}
