// The C API: the dialect's handle and the passes, for use with upstream's
// mlir-c headers.

#ifndef MLIR_AD_C_AD_H
#define MLIR_AD_C_AD_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// `mlirGetDialectHandle__ad__()`. Registering the handle, or inserting it in a
/// registry, adds the rules and the dialects that they cover as well.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(AD, ad);

/// Lets `mlirParsePassPipeline` find `ad-differentiate`, `ad-pipeline` and the
/// rest. It may be called more than once.
MLIR_CAPI_EXPORTED void mlirRegisterADPasses(void);

/// A pass on `builtin.module` that replaces every request with code in upstream
/// dialects.
MLIR_CAPI_EXPORTED MlirPass mlirCreateADDifferentiatePass(void);

/// Adds the passes that take a module from upstream dialects to `llvm`.
MLIR_CAPI_EXPORTED void mlirADAddLowerToLLVMPipeline(MlirOpPassManager passes);

#ifdef __cplusplus
}
#endif

#endif // MLIR_AD_C_AD_H
