// Lowers `ad.guard` and `ad.invoke`.
//
// A call inside scf, or a `func.call`, cannot name a landing pad. So an
// `ad.invoke` first becomes an `scf.execute_region` that starts by invoking a
// placeholder, which keeps the pad alive and in view of every analysis. Once
// all control flow is flat, the calls of the region take the placeholder's
// place.

#include "Emitter.h"
#include "Runtime.h"
#include "Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

constexpr StringLiteral placeholderName = "__ad_unwind_scope";
/// Integer that pairs a placeholder with the calls and resumes of its region.
constexpr StringLiteral scopeMark = "unwind_scope";

static void setPersonality(Operation *op, FlatSymbolRefAttr personality) {
  Operation *function = op->getParentOfType<FunctionOpInterface>();
  if (auto lowered = dyn_cast_if_present<LLVM::LLVMFuncOp>(function)) {
    if (!lowered.getPersonality())
      lowered.setPersonalityAttr(personality);
  } else if (function && !function->hasAttr("llvm.personality")) {
    function->setAttr("llvm.personality", personality);
  }
}

/// Canonicalization would inline a region of one block and drop its terminator,
/// even if that is `llvm.resume`.
static scf::ExecuteRegionOp createOpaqueRegion(Emitter &b, TypeRange types) {
  auto region = scf::ExecuteRegionOp::create(b, types);
  region.setNoInline(true);
  return region;
}

LogicalResult mlir::ad::lowerGuard(GuardOp op) {
  FlatSymbolRefAttr personality;
  for (Operation *outer = op; outer && !personality;
       outer = outer->getParentOp())
    personality = outer->getAttrOfType<FlatSymbolRefAttr>(attr::personality);
  if (personality)
    op.walk([&](Operation *inner) {
      if (isa<LLVM::LandingpadOp, LLVM::ResumeOp>(inner))
        setPersonality(op, personality);
    });
  if (op.getRegion().getNumArguments() != 0)
    return op.emitOpError("takes no body arguments");

  Emitter b(op);
  Region &region = createOpaqueRegion(b, {}).getRegion();
  region.takeBody(op.getRegion());
  Block *cold = &region.front();
  Block *done = b.createBlock(&region, region.end());
  scf::YieldOp::create(b);
  b.createBlock(cold);
  cf::CondBranchOp::create(b, op.getCondition(), cold, ValueRange(), done,
                           ValueRange(), ArrayRef<int32_t>{1, 1 << 20});
  op.erase();
  return success();
}

LogicalResult mlir::ad::lowerInvoke(InvokeOp op, Runtime &runtime) {
  setPersonality(op, op.getPersonalityAttr());
  Emitter b(op);
  auto scope = createOpaqueRegion(b, op.getResultTypes());
  Region &region = scope.getRegion();
  region.takeBody(op.getRegion());
  Type exceptionType = op.getException().getType();
  auto poison = [&](Type type) -> Value {
    return ub::PoisonOp::create(b, type);
  };
  auto flag = [&](bool value) -> Value {
    return arith::ConstantOp::create(b, b.getBoolAttr(value));
  };

  Block *body = &region.front();
  Operation *yield = body->getTerminator();
  b.setInsertionPoint(yield);
  SmallVector<Value> results{flag(false), poison(exceptionType)};
  llvm::append_range(results, yield->getOperands());
  scf::YieldOp::create(b, results);
  yield->erase();

  Block *pad = b.createBlock(&region, region.end());
  // LLVM wants a pad to have a clause or to be a cleanup.
  Value exception = LLVM::LandingpadOp::create(
      b, exceptionType, op.getCleanup() || op.getClauses().empty(),
      op.getClauses());
  results = {flag(true), exception};
  llvm::append_range(results,
                     llvm::map_range(op.getValues().getTypes(), poison));
  scf::YieldOp::create(b, results);

  b.createBlock(body);
  LLVM::InvokeOp::create(b, runtime.getHelper(placeholderName), ValueRange(),
                         body, ValueRange(), pad, ValueRange());
  op.replaceAllUsesWith(scope.getResults());
  op.erase();
  return success();
}

static bool isPlaceholder(LLVM::InvokeOp invoke) {
  return invoke.getCallee() == placeholderName;
}

static bool mayUnwind(Operation *op) {
  if (auto call = dyn_cast<LLVM::CallOp>(op))
    return !call.getNoUnwind() &&
           !call.getCallee().value_or("").starts_with("llvm.");
  return isa<func::CallOp, func::CallIndirectOp, LLVM::ResumeOp>(op);
}

void mlir::ad::markUnwindingCalls(ModuleOp module) {
  Builder b(module);
  int64_t count = 0;
  // Inner scopes come first, and keep their calls.
  module.walk([&](scf::ExecuteRegionOp scope) {
    auto placeholder =
        dyn_cast<LLVM::InvokeOp>(scope.getRegion().front().back());
    if (!placeholder || !isPlaceholder(placeholder))
      return;
    Attribute mark = b.getI64IntegerAttr(count++);
    placeholder->setAttr(scopeMark, mark);
    auto pad = cast<LLVM::LandingpadOp>(placeholder.getUnwindDest()->front());
    scope.walk([&](Operation *op) {
      if (mayUnwind(op) && !op->hasAttr(scopeMark))
        op->setAttr(scopeMark, mark);
      // As in inlining: an inner pad also stops what the outer one would.
      auto inner = dyn_cast<LLVM::LandingpadOp>(op);
      if (inner && inner != pad) {
        inner->insertOperands(inner->getNumOperands(), pad->getOperands());
        inner.setCleanup(inner.getCleanup() || pad.getCleanup());
      }
    });
  });
}

static void convertToInvoke(LLVM::CallOp call, Block *pad) {
  Block *block = call->getBlock();
  Block *rest = block->splitBlock(std::next(call->getIterator()));
  Emitter b(call);
  auto invoke = LLVM::InvokeOp::create(
      b, call.getCalleeFunctionType(), call.getCalleeAttr(),
      call.getCalleeOperands(), rest, ValueRange(), pad, ValueRange());
  invoke.setCConv(call.getCConv());
  invoke.setArgAttrsAttr(call.getArgAttrsAttr());
  invoke.setResAttrsAttr(call.getResAttrsAttr());
  call->replaceAllUsesWith(invoke);
  call.erase();
}

static void connectScope(LLVM::InvokeOp placeholder,
                         ArrayRef<Operation *> members) {
  Block *pad = placeholder.getUnwindDest();
  // A resume cannot branch to a pad, so it joins the code just after it.
  Operation *landing = &pad->front();
  Block *handler = pad->splitBlock(landing->getNextNode());
  Value exception = landing->getResult(0);
  exception.replaceAllUsesWith(
      handler->addArgument(exception.getType(), exception.getLoc()));
  Emitter b(landing);
  b.setInsertionPointToEnd(pad);
  LLVM::BrOp::create(b, exception, handler);

  for (Operation *member : members) {
    if (auto call = dyn_cast<LLVM::CallOp>(member)) {
      convertToInvoke(call, pad);
      continue;
    }
    b.setInsertionPoint(member);
    LLVM::BrOp::create(b, member->getOperands(), handler);
    member->erase();
  }
  b.setInsertionPoint(placeholder);
  LLVM::BrOp::create(b, placeholder.getNormalDestOperands(),
                     placeholder.getNormalDest());
  placeholder.erase();
}

void mlir::ad::connectUnwindingCalls(ModuleOp module) {
  Operation *declaration = module.lookupSymbol(placeholderName);
  if (!declaration)
    return;
  IRRewriter rewriter(module.getContext());
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    SmallVector<LLVM::InvokeOp> placeholders;
    DenseMap<Attribute, SmallVector<Operation *>> members;
    function.walk([&](Operation *op) {
      auto invoke = dyn_cast<LLVM::InvokeOp>(op);
      if (invoke && op->hasAttr(scopeMark))
        placeholders.push_back(invoke);
      else if (Attribute mark = op->getDiscardableAttr(scopeMark))
        members[mark].push_back(op);
    });
    for (LLVM::InvokeOp placeholder : placeholders)
      connectScope(placeholder, members[placeholder->getAttr(scopeMark)]);
    // The pad of a scope without calls is unreachable now.
    if (!placeholders.empty())
      (void)eraseUnreachableBlocks(rewriter, function->getRegions());
  }
  if (SymbolTable::symbolKnownUseEmpty(declaration, module))
    declaration->erase();
}
