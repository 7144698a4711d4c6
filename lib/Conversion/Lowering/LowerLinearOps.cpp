// Lowers the accesses to shadow memory, and `ad.require`.

#include "Conversion/Lowering.h"
#include "Dialect/StageAttributes.h"
#include "ShadowWords.h"
#include "Steps.h"
#include "Words.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// Reads and writes the place that an `ad.load`, `ad.store` or `ad.accumulate`
/// names.
class Place {
public:
  template <typename Op>
  Place(Emitter &b, Op op)
      : b(b), op(op), memory(op.getMemory()), indices(op.getIndices()) {}

  Value read(Type type) {
    if (isa<MemRefType>(memory.getType()))
      return memref::LoadOp::create(b, memory, indices);
    auto load = LLVM::LoadOp::create(b, type, memory, alignment());
    copyAliasScopes(load);
    return load;
  }

  void write(Value value) {
    if (isa<MemRefType>(memory.getType()))
      memref::StoreOp::create(b, value, memory, indices);
    else
      copyAliasScopes(LLVM::StoreOp::create(b, value, memory, alignment()));
  }

private:
  unsigned alignment() { return std::max(1U, getCount(op, "alignment")); }

  void copyAliasScopes(LLVM::AliasAnalysisOpInterface access) {
    access.setAliasScopes(op->getAttrOfType<ArrayAttr>("alias_scopes"));
    access.setNoAliasScopes(op->getAttrOfType<ArrayAttr>("noalias_scopes"));
    cast<LLVM::AccessGroupOpInterface>(*access).setAccessGroups(
        op->getAttrOfType<ArrayAttr>("access_groups"));
  }

  Emitter &b;
  Operation *op;
  Value memory;
  ValueRange indices;
};
} // namespace

template <typename Op>
static Words::Place wordAt(Op op) {
  return {op.getMemory(), op.getMixed(), op->hasAttr(attr::tagged)};
}

/// Lowers what `op` does with words, and returns whether that is all it does.
static bool lowerWords(Operation *op, Runtime &runtime) {
  Emitter b(op);
  Words words(b, runtime);
  Value result;
  if (auto cast = dyn_cast<WordCastOp>(op)) {
    result = words.cast(cast.getInput(), cast.getType(), cast.getChecked());
  } else if (auto sum = dyn_cast<WordAddOp>(op)) {
    Words::Word left = words.open(sum.getLeft());
    result = words.close(words.add(left, words.open(sum.getRight())));
  } else if (isa<WordForgetOp>(op)) {
    words.forget();
  } else {
    auto load = dyn_cast<LoadOp>(op);
    Type type = load ? load.getType() : op->getOperand(0).getType();
    Value memory = op->getOperand(load ? 0 : 1);
    if (isa<MemRefType>(memory.getType()))
      return false;
    if (!isWordType(type)) {
      Type element = getElementTypeOrSelf(type);
      if (auto evicts = op->getAttrOfType<BoolAttr>(attr::tagged);
          evicts && (element.isF32() || element.isF64()))
        words.claim(memory, type, evicts.getValue());
      return false;
    }
    if (load)
      result = words.close(words.load(wordAt(load)));
    else if (auto store = dyn_cast<StoreOp>(op))
      words.store(words.open(store.getValue()), wordAt(store));
    else
      words.accumulate(words.open(op->getOperand(0)),
                       wordAt(llvm::cast<AccumulateOp>(op)));
  }
  if (result)
    op->replaceAllUsesWith(ValueRange(result));
  op->erase();
  return true;
}

static LogicalResult lower(LoadOp op) {
  Emitter b(op);
  Value value = Place(b, op).read(op.getType());
  op.replaceAllUsesWith(op.getMixed() ? tangentOfWord(b, value) : value);
  op.erase();
  return success();
}

static LogicalResult lower(StoreOp op) {
  Emitter b(op);
  Place place(b, op);
  Value value = op.getValue();
  if (op.getMixed())
    value = overwriteWord(b, place.read(value.getType()), value);
  place.write(value);
  op.erase();
  return success();
}

static LogicalResult lower(AccumulateOp op) {
  Type type = op.getValue().getType();
  if (!isFloatLike(type) && !isa<ComplexType>(type) && !type.isInteger(8))
    return op.emitOpError("cannot add values of type ") << type;
  Emitter b(op);
  Place place(b, op);
  Value old = place.read(type);
  Value sum = op.getMixed() ? tangentOfWord(b, old) : old;
  if (isa<ComplexType>(type)) {
    b.getContext()->loadDialect<complex::ComplexDialect>();
    sum = complex::AddOp::create(b, sum, op.getValue(), derivativeFlags);
  } else if (type.isInteger(8)) {
    // A swapped byte of an adjoint: one of the two is zero.
    sum = arith::OrIOp::create(b, sum, op.getValue());
  } else {
    sum = arith::AddFOp::create(b, sum, op.getValue(), derivativeFlags);
  }
  place.write(op.getMixed() ? overwriteWord(b, old, sum) : sum);
  op.erase();
  return success();
}

static LogicalResult lower(SizedOp op) {
  op.replaceAllUsesWith(op.getTangent());
  op.erase();
  return success();
}

static LogicalResult lower(RequireOp op) {
  Emitter b(op);
  Value broken = b.compare(arith::CmpIPredicate::eq, op.getCondition(),
                           b.zero(b.getI1Type()));
  b.ifThen(broken, [&] { FailOp::create(b, op.getMessageAttr()); });
  op.replaceAllUsesWith(op.getTangent());
  op.erase();
  return success();
}

/// A requirement binds only if its tangent is used, and a use by dead code does
/// not count.
static void dropUnusedRequirements(Operation *root) {
  llvm::SetVector<Operation *> scopes;
  root->walk([&](RequireOp op) {
    Operation *function = op->getParentOfType<FunctionOpInterface>();
    scopes.insert(function && root->isAncestor(function) ? function : root);
  });
  IRRewriter rewriter(root->getContext());
  for (Operation *scope : scopes)
    (void)runRegionDCE(rewriter, scope->getRegions());
}

LogicalResult mlir::ad::lowerLinearOps(Operation *root) {
  dropUnusedRequirements(root);
  auto module = dyn_cast<ModuleOp>(root);
  Runtime runtime(module ? module : root->getParentOfType<ModuleOp>());
  bool hasWords = false, hasRequests = false;
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    if (op->getRawDictionaryAttrs().contains(attr::linear))
      op->removeDiscardableAttr(attr::linear);
    hasRequests |= isRequest(op);
    if (isa<LoadOp, StoreOp, AccumulateOp, WordCastOp, WordAddOp, WordForgetOp>(
            op) &&
        lowerWords(op, runtime)) {
      hasWords = true;
      return WalkResult::advance();
    }
    return TypeSwitch<Operation *, LogicalResult>(op)
        .Case<LoadOp, StoreOp, AccumulateOp, RequireOp, SizedOp>(
            [](auto op) { return lower(op); })
        .Case<CopyOp, MirrorOp>(
            [&](auto op) { return lowerBlockOp(op, runtime); })
        .Default([](Operation *) { return success(); });
  });
  if (module && hasWords && hasRequests)
    separateWordPairs(module);
  return failure(result.wasInterrupted());
}
