// Makes the debug locations of generated functions valid for LLVM.
//
// A generated function holds ops of one or more source functions. LLVM wants it
// to have a subprogram that no other function has, with every location inside
// it. So it gets an artificial one, and its ops count as inlined there.

#include "Steps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;
using LLVM::DISubprogramAttr;

static DISubprogramAttr getSubprogram(Attribute scope) {
  if (auto block = dyn_cast_if_present<LLVM::DILexicalBlockAttr>(scope))
    return getSubprogram(block.getScope());
  if (auto block = dyn_cast_if_present<LLVM::DILexicalBlockFileAttr>(scope))
    return getSubprogram(block.getScope());
  return dyn_cast_if_present<DISubprogramAttr>(scope);
}

/// The subprogram that a location is in once inlining is taken into account.
static DISubprogramAttr getOutermostSubprogram(Location location) {
  if (auto call = dyn_cast<CallSiteLoc>(location)) {
    DISubprogramAttr caller = getOutermostSubprogram(call.getCaller());
    return caller ? caller : getOutermostSubprogram(call.getCallee());
  }
  if (auto name = dyn_cast<NameLoc>(location))
    return getOutermostSubprogram(name.getChildLoc());
  auto fused = dyn_cast<FusedLoc>(location);
  if (!fused)
    return {};
  if (DISubprogramAttr own = getSubprogram(fused.getMetadata()))
    return own;
  for (Location part : fused.getLocations())
    if (DISubprogramAttr found = getOutermostSubprogram(part))
      return found;
  return {};
}

static DISubprogramAttr makeArtificial(LLVM::LLVMFuncOp function,
                                       DISubprogramAttr model) {
  MLIRContext *context = function.getContext();
  auto flags =
      LLVM::DISubprogramFlags::Definition | LLVM::DISubprogramFlags::Optimized;
  return DISubprogramAttr::get(
      context, DistinctAttr::create(UnitAttr::get(context)),
      model.getCompileUnit(), model.getFile(), function.getSymNameAttr(),
      function.getSymNameAttr(), model.getFile(), model.getLine(),
      model.getLine(), flags, LLVM::DISubroutineTypeAttr::get(context, {}),
      /*retainedNodes=*/{}, /*annotations=*/{});
}

/// A loop's own locations are in the subprogram that it came from.
static void dropLoopLocations(Operation *op) {
  auto loop = op->getAttrOfType<LLVM::LoopAnnotationAttr>("loop_annotation");
  if (!loop)
    return;
  op->setAttr("loop_annotation",
              LLVM::LoopAnnotationAttr::get(
                  op->getContext(), loop.getDisableNonforced(),
                  loop.getVectorize(), loop.getInterleave(), loop.getUnroll(),
                  loop.getUnrollAndJam(), loop.getLicm(), loop.getDistribute(),
                  loop.getPipeline(), loop.getPeeled(), loop.getUnswitch(),
                  loop.getMustProgress(), loop.getIsVectorized(), FusedLoc(),
                  FusedLoc(), loop.getParallelAccesses()));
}

static void repair(LLVM::LLVMFuncOp function, DenseSet<Attribute> &taken) {
  MLIRContext *context = function.getContext();
  DISubprogramAttr own = getOutermostSubprogram(function.getLoc());
  if (function.isExternal()) {
    if (own && own.getCompileUnit())
      function->setLoc(UnknownLoc::get(context));
    return;
  }
  DISubprogramAttr model = own && own.getCompileUnit() ? own : nullptr;
  auto declared = dyn_cast<FusedLoc>(function.getLoc());
  bool valid = model && declared && declared.getMetadata() == own;
  function.getBody().walk([&](Operation *op) {
    DISubprogramAttr scope = getOutermostSubprogram(op->getLoc());
    valid &= !scope || scope == own;
    if (!model && scope && scope.getCompileUnit())
      model = scope;
  });
  if (!model)
    return;

  valid = valid && taken.insert(own.getId()).second;
  if (!valid)
    own = makeArtificial(function, model);
  auto atLine = [&](unsigned line) -> Location {
    StringAttr file =
        own.getFile() ? own.getFile().getName() : StringAttr::get(context);
    return FusedLoc::get({FileLineColLoc::get(file, line, 0)}, own, context);
  };
  Location start = atLine(own.getLine()), nowhere = atLine(0);
  if (!valid)
    function->setLoc(start);
  function.getBody().walk([&](Operation *op) {
    // Line 0 says "no line"; a call must have some location.
    if (!getOutermostSubprogram(op->getLoc()))
      op->setLoc(nowhere);
    else if (!valid)
      op->setLoc(CallSiteLoc::get(op->getLoc(), start));
    if (!valid && op->getNumSuccessors() != 0)
      dropLoopLocations(op);
  });
}

void mlir::ad::repairDebugScopes(ModuleOp module) {
  DenseSet<Attribute> taken;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    repair(function, taken);
}
