// Differentiates and runs a function through the C API, in each way to register
// the dialect and to name the passes.

#include "mlir-ad-c/AD.h"
#include "mlir-c/ExecutionEngine.h"

#include <stdio.h>

static const char program[] =
    "func.func @f(%x: f64) -> f64 {\n"
    "  %y = math.sin %x : f64\n"
    "  return %y : f64\n"
    "}\n"
    "func.func @slope(%x: f64) -> f64 {\n"
    "  %dx = ad.autodiff @f(%x) [active] : (f64) -> f64\n"
    "  return %dx : f64\n"
    "}\n";

static MlirStringRef text(const char *string) {
  return mlirStringRefCreateFromCString(string);
}

static void complain(MlirStringRef part, void *unused) {
  fwrite(part.data, 1, part.length, stderr);
}

static bool addPasses(MlirPassManager passes, bool byName) {
  MlirOpPassManager top = mlirPassManagerGetAsOpPassManager(passes);
  if (!byName) {
    mlirPassManagerAddOwnedPass(passes, mlirCreateADDifferentiatePass());
    mlirADAddLowerToLLVMPipeline(top);
    return true;
  }
  mlirRegisterADPasses();
  return mlirLogicalResultIsSuccess(mlirParsePassPipeline(
      top, text("builtin.module(ad-pipeline)"), complain, NULL));
}

static bool run(MlirContext context, bool byName) {
  MlirModule module = mlirModuleCreateParse(context, text(program));
  MlirPassManager passes = mlirPassManagerCreate(context);
  if (mlirModuleIsNull(module) || !addPasses(passes, byName) ||
      mlirLogicalResultIsFailure(
          mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))))
    return false;
  MlirExecutionEngine engine =
      mlirExecutionEngineCreate(module, 2, 0, NULL, false, false);
  if (mlirExecutionEngineIsNull(engine))
    return false;
  double (*slope)(double) =
      (double (*)(double))mlirExecutionEngineLookup(engine, text("slope"));
  printf("%.6f\n", slope(1.0));
  mlirExecutionEngineDestroy(engine);
  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return true;
}

int main(void) {
  MlirDialectHandle ad = mlirGetDialectHandle__ad__();
  MlirStringRef name = mlirDialectHandleGetNamespace(ad);
  printf("%.*s\n", (int)name.length, name.data);

  MlirContext registered = mlirContextCreate();
  mlirDialectHandleRegisterDialect(ad, registered);

  MlirContext loaded = mlirContextCreate();
  mlirDialectHandleLoadDialect(ad, loaded);

  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirDialectHandleInsertDialect(ad, registry);
  MlirContext inserted = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);

  return !(run(registered, false) && run(loaded, true) && run(inserted, true));
}
