// Shadows of globals and of what they point to. They last for one request.

#include "Linearizer.h"
#include "ShadowWindows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

FlatSymbolRefAttr Linearizer::windowList() {
  while (whole.windows.size() <= lane)
    whole.windows.push_back(createWindowList(whole.symbols));
  return cast<FlatSymbolRefAttr>(whole.windows[lane]);
}

static bool holdsFloats(const Object &object) {
  return llvm::any_of(object.slots, [](const Slot &slot) {
    return slot.cell.kinds & kinds::Floats;
  });
}

LogicalResult Linearizer::checkGlobalAliases(Value pointer) {
  const Cell *cell = analysis.getGraph().find(pointer);
  auto isBehindGlobal = [](const Target &target) {
    const Object *root = target.object;
    while (root->isExternal() && root->parent)
      root = root->parent;
    return target.object->isExternal() &&
           root->origin == Object::Origin::Global &&
           holdsFloats(*target.object);
  };
  if (!cell || cell->frozen || !isMemoryType(pointer.getType()) ||
      llvm::none_of(cell->targets, isBehindGlobal))
    return success();

  auto distance = [&](Value to, Value from) -> Value {
    Value end = LLVM::PtrToIntOp::create(*this, getI64Type(), to);
    return arith::SubIOp::create(
        *this, end, LLVM::PtrToIntOp::create(*this, getI64Type(), from));
  };
  for (const Object &object : analysis.getGraph().objects) {
    auto global = object.origin == Object::Origin::Global
                      ? dyn_cast<LLVM::GlobalOp>(object.site)
                      : nullptr;
    if (!global || object.readOnly || object.inactive ||
        global.getThreadLocal_() || global->hasAttr(attr::generated) ||
        !holdsFloats(object) || !(object.shadowed || hasShadow(pointer)))
      continue;
    Value start = LLVM::AddressOfOp::create(*this, global);
    Value offset = distance(primal(pointer), start);
    auto size = static_cast<int64_t>(
        DataLayout::closest(global).getTypeSize(global.getType()));
    Value misses =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, offset,
                              arith::ConstantIntOp::create(*this, size, 64));
    // A pointer that the request stored itself has the right shadow.
    if (object.shadowed) {
      FailureOr<Value> own =
          globalShadow(FlatSymbolRefAttr::get(global.getSymNameAttr()), start);
      if (failed(own))
        return failure();
      misses = arith::AndIOp::create(
          *this, misses,
          arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, offset,
                                distance(shadow(pointer), *own)));
    }
    OpBuilder inside =
        scf::IfOp::create(*this, misses, true).getThenBodyBuilder();
    FailOp::create(inside, getLoc(),
                   ("this pointer leads to the global '" + sourceName(global) +
                    "', which holds active data and is also used by name; use "
                    "it in one way only, or pass it as a dup argument")
                       .str());
  }
  return success();
}

LogicalResult Linearizer::retainShadows(Operation *last) {
  // A tape releases the shadows that it has taken over.
  bool hasTape = whole.request.mode != Request::Mode::Forward;
  if (analysis.frees(current) &&
      llvm::any_of(current->getOperands(),
                   [&](Value memory) { return analysis.isRetained(memory); }))
    for (Operation *op = last->getNextNode(), *next; op; op = next) {
      next = op->getNextNode();
      op->walk([](Operation *inner) {
        if (inner->hasAttr(attr::freesShadow))
          inner->erase();
      });
    }

  if (current->getNumResults() != 1 ||
      !analysis.isRetained(current->getResult(0)))
    return success();
  Value memory = current->getResult(0);
  Operation *allocation = shadow(memory).getDefiningOp();
  if (analysis.getGraph().find(memory)->targets.front().object->site !=
          current ||
      (hasTape && allocation->hasAttr(attr::ownedShadow)))
    return success();
  auto type = LLVM::LLVMFunctionType::get(memory.getType(), {getI64Type()});
  FailureOr<FlatSymbolRefAttr> malloc = declare("malloc", type);
  if (failed(malloc))
    return failure();
  InsertionGuard guard(*this);
  setInsertionPoint(allocation);
  Value block =
      LLVM::CallOp::create(
          *this, type, *malloc,
          allocation->getOperand(getCount(allocation, attr::sizeOperand)))
          .getResult();
  buildFreeOnClose(*this, windowList(), block);
  allocation->replaceAllUsesWith(ValueRange(block));
  allocation->erase();
  setShadow(memory, block);
  return success();
}

FailureOr<Value> Linearizer::globalShadow(FlatSymbolRefAttr name,
                                          Value address) {
  Operation *global = lookup(name);
  FlatSymbolRefAttr &known = whole.globalShadows[{global, lane}];
  OpBuilder detached(getContext());
  std::string shadowName = (name.getValue() + ".shadow").str();
  if (auto buffer = dyn_cast<memref::GlobalOp>(global)) {
    if (!known)
      known =
          FlatSymbolRefAttr::get(whole.symbols.insert(memref::GlobalOp::create(
              detached, global->getLoc(), shadowName, getStringAttr("private"),
              buffer.getType(), getUnitAttr(), false,
              buffer.getAlignmentAttr())));
    return memref::GetGlobalOp::create(*this, address.getType(),
                                       known.getValue())
        .getResult();
  }

  auto native = dyn_cast<LLVM::GlobalOp>(global);
  auto opaque =
      native ? dyn_cast<LLVM::LLVMStructType>(native.getType()) : nullptr;
  int64_t size =
      !native || (opaque && opaque.isOpaque())
          ? 0
          : static_cast<int64_t>(
                DataLayout::closest(global).getTypeSize(native.getType()));
  if (size == 0)
    return mlir::emitError(getLoc())
           << "the global '" << sourceName(global)
           << "' receives active data, but its size is unknown here; declare "
              "it "
              "with its size, or pass it as a dup argument";
  if (!known) {
    auto type = LLVM::LLVMArrayType::get(getI8Type(), size);
    auto shadow = LLVM::GlobalOp::create(
        detached, global->getLoc(), type, false, LLVM::Linkage::Internal,
        shadowName, Attribute(), 16, native.getAddrSpace(), true,
        native.getThreadLocal_());
    detached.createBlock(&shadow.getInitializerRegion());
    LLVM::ReturnOp::create(
        detached, getUnknownLoc(),
        LLVM::ZeroOp::create(detached, getUnknownLoc(), type));
    known = FlatSymbolRefAttr::get(whole.symbols.insert(shadow));
  }
  return LLVM::AddressOfOp::create(*this, address.getType(), known).getResult();
}
