// Tells LLVM what the plan knows about aliasing, so that it vectorises the
// sweeps without run-time checks.

#include "Conversion/LLVMIR.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;

constexpr StringLiteral scopesName = "alias_scopes";
constexpr StringLiteral disjointName = "noalias_scopes";
/// The lists grow with the square of this.
constexpr size_t maxObjectsPerLoop = 24;

static void addScopes(Operation *op, StringRef name,
                      ArrayRef<Attribute> scopes) {
  SmallVector<Attribute> all(scopes);
  if (auto known = op->getAttrOfType<ArrayAttr>(name))
    llvm::append_range(all, known);
  if (!all.empty())
    op->setAttr(name, ArrayAttr::get(op->getContext(), all));
}

void ad::addAliasScopes(Operation *access, ArrayRef<Attribute> own,
                        ArrayRef<Attribute> avoided) {
  addScopes(access, scopesName, own);
  addScopes(access, disjointName, avoided);
}

/// The numbers of the shadows, or other ones for the primal's blocks.
static SmallVector<int64_t> objectsOf(Operation *op) {
  if (auto shadows = op->getAttrOfType<DenseI32ArrayAttr>(attr::objects))
    return llvm::to_vector_of<int64_t>(shadows.asArrayRef());
  return llvm::map_to_vector(
      op->getAttrOfType<DenseI32ArrayAttr>(blocksMark).asArrayRef(),
      [](int64_t number) { return number << 32; });
}

/// Different objects, and their shadows, do not overlap.
static void separateObjects(ArrayRef<Operation *> accesses) {
  auto domain = LLVM::AliasScopeDomainAttr::get(accesses.front()->getContext());
  llvm::MapVector<int64_t, Attribute> scopes;
  for (Operation *op : accesses)
    for (int64_t object : objectsOf(op))
      if (!scopes.contains(object))
        scopes[object] = LLVM::AliasScopeAttr::get(domain);
  if (scopes.size() < 2 || scopes.size() > maxObjectsPerLoop)
    return;
  for (Operation *op : accesses) {
    SmallVector<Attribute> own, others;
    SmallVector<int64_t> objects = objectsOf(op);
    for (auto [object, scope] : scopes)
      (llvm::is_contained(objects, object) ? own : others).push_back(scope);
    addAliasScopes(op, own, others);
  }
}

/// Whether an access of the tape goes through one of many rows, each once.
static bool streamsRows(Operation *access) {
  auto loop = dyn_cast<scf::ForOp>(access->getParentOp());
  if (!loop || !loop->getParentOfType<LoopLikeOpInterface>())
    return false;
  // The address of a table is loaded again where it is used.
  auto slot = access->getOperands().back().getDefiningOp<LLVM::GEPOp>();
  Operation *start = slot ? slot.getBase().getDefiningOp() : nullptr;
  return slot && !(start && start->hasAttr(attr::reloadable));
}

void ad::addAliasFacts(func::FuncOp sweep, bool isLinear, bool isStep) {
  Attribute longTape = LLVM::AliasScopeAttr::get(
      LLVM::AliasScopeDomainAttr::get(sweep.getContext()),
      StringAttr::get(sweep.getContext(), longTapeScope));
  // Nothing else touches a record, nor writes memory that is reloaded.
  Attribute tape = LLVM::AliasScopeAttr::get(
      LLVM::AliasScopeDomainAttr::get(sweep.getContext()));
  llvm::MapVector<Operation *, SmallVector<Operation *>> byLoop;
  sweep.walk([&](Operation *op) {
    bool isRecord = op->removeAttr(tapeAccessMark) != nullptr;
    bool isTape = isRecord || (isLinear && op->hasAttr(attr::reloadable));
    if (!isa<LoadOp, StoreOp, AccumulateOp, LLVM::LoadOp, LLVM::StoreOp>(op))
      return;
    // Facts of the primal, or of an inner level, do not cover what we add.
    if (auto access = dyn_cast<LLVM::AliasAnalysisOpInterface>(op)) {
      access.setAliasScopes({});
      access.setNoAliasScopes({});
    }
    addScopes(op, isTape ? scopesName : disjointName, tape);
    if (isRecord && !isStep && streamsRows(op))
      addScopes(op, scopesName, longTape);
    if (op->hasAttr(attr::objects))
      byLoop[op->getParentOfType<scf::ForOp>()].push_back(op);
  });
  for (auto &[loop, accesses] : byLoop)
    separateObjects(accesses);
}

void ad::separateBlocks(func::FuncOp derivative) {
  llvm::MapVector<Operation *, SmallVector<Operation *>> byLoop;
  derivative.walk([&](Operation *op) {
    if (auto loop = op->getParentOfType<scf::ForOp>();
        loop && (op->hasAttr(blocksMark) ||
                 (isa<LoadOp, StoreOp>(op) && op->hasAttr(attr::objects))))
      byLoop[loop].push_back(op);
  });
  for (auto &[loop, accesses] : byLoop)
    separateObjects(accesses);
}
