// The C API.

#include "mlir-ad-c/AD.h"
#include "Conversion/Lowering.h"
#include "Passes/Passes.h"
#include "Registration.h"

#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::ad;

// Upstream's macro would register the dialect without its rules.
MlirDialectHandle mlirGetDialectHandle__ad__() {
  static const MlirDialectRegistrationHooks hooks = {
      [](MlirDialectRegistry registry) { registerAD(*unwrap(registry)); },
      [](MlirContext context) {
        DialectRegistry registry;
        registerAD(registry);
        unwrap(context)->appendDialectRegistry(registry);
        return wrap(unwrap(context)->getOrLoadDialect<ADDialect>());
      },
      [] { return wrap(ADDialect::getDialectNamespace()); }};
  return {&hooks};
}

void mlirRegisterADPasses() { registerPassesAndPipelines(); }

MlirPass mlirCreateADDifferentiatePass() {
  return wrap(createDifferentiatePass().release());
}

void mlirADAddLowerToLLVMPipeline(MlirOpPassManager passes) {
  buildLowerToLLVMPipeline(*unwrap(passes));
}
