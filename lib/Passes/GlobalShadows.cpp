// Shadows of globals and of what they point to. They last for one request.

#include "Linearizer.h"
#include "ShadowWindows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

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

static Value distance(ImplicitLocOpBuilder &b, Value to, Value from) {
  auto integer = [&](Value address) -> Value {
    return address.getType().isInteger(64)
               ? address
               : LLVM::PtrToIntOp::create(b, b.getI64Type(), address);
  };
  Value end = integer(to);
  return arith::SubIOp::create(b, end, integer(from));
}

static Value isInside(ImplicitLocOpBuilder &b, Value offset,
                      LLVM::GlobalOp global) {
  auto size = static_cast<int64_t>(
      DataLayout::closest(global).getTypeSize(global.getType()));
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, offset,
                               arith::ConstantIntOp::create(b, size, 64));
}

/// A shadow starts as zero, so it lacks the pointers that were there before.
LogicalResult Linearizer::findGlobalShadow(Value pointer) {
  const Cell *cell = analysis.getGraph().find(pointer);
  Type type = pointer.getType();
  if (!cell ||
      !(isMemoryType(type) || (type.isInteger(64) && cell->integerAddress)))
    return success();
  llvm::SaveAndRestore keep(lane);
  for (const Target &target : cell->targets) {
    auto global = target.object->isFoundByPointer && target.object->shadowed
                      ? dyn_cast<LLVM::GlobalOp>(target.object->site)
                      : nullptr;
    if (!global)
      continue;
    auto resolve = [&](Value address) -> Value {
      return global.getThreadLocal_() ? LLVM::ThreadlocalAddressOp::create(
                                            *this, address.getType(), address)
                                      : address;
    };
    Value start = LLVM::AddressOfOp::create(*this, global);
    for (lane = 0; lane < whole.request.width; ++lane) {
      FailureOr<Value> own =
          globalShadow(FlatSymbolRefAttr::get(global.getSymNameAttr()), start);
      if (failed(own))
        return failure();
      Value offset = distance(*this, primal(pointer), resolve(start));
      Value found = LLVM::GEPOp::create(*this, start.getType(), getI8Type(),
                                        resolve(*own), ValueRange(offset));
      if (!isMemoryType(type))
        found = LLVM::PtrToIntOp::create(*this, type, found);
      setShadow(pointer,
                LLVM::SelectOp::create(*this, isInside(*this, offset, global),
                                       found, shadow(pointer)));
    }
  }
  return success();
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

  for (const Object &object : analysis.getGraph().objects) {
    auto global = object.origin == Object::Origin::Global
                      ? dyn_cast<LLVM::GlobalOp>(object.site)
                      : nullptr;
    bool isForeseen = llvm::any_of(cell->targets,
                                   [&](const Target &target) {
                                     return target.object == &object;
                                   }) &&
                      object.isFoundByPointer;
    if (!global || isForeseen || object.readOnly || object.inactive ||
        global.getThreadLocal_() || global->hasAttr(attr::generated) ||
        !holdsFloats(object) || !(object.shadowed || hasShadow(pointer)))
      continue;
    Value start = LLVM::AddressOfOp::create(*this, global);
    Value offset = distance(*this, primal(pointer), start);
    Value misses = isInside(*this, offset, global);
    // A pointer that the request stored itself has the right shadow.
    if (object.shadowed) {
      FailureOr<Value> own =
          globalShadow(FlatSymbolRefAttr::get(global.getSymNameAttr()), start);
      if (failed(own))
        return failure();
      misses = arith::AndIOp::create(
          *this, misses,
          arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, offset,
                                distance(*this, shadow(pointer), *own)));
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
      !allocation->hasAttr(attr::sizeOperand) ||
      (hasTape && allocation->hasAttr(attr::ownedShadow)))
    return success();
  Value bytes = allocation->getOperand(getCount(allocation, attr::sizeOperand));
  if (mapsWindow(allocation)) {
    buildFreeOnClose(*this, windowList(), shadow(memory), bytes);
    return success();
  }
  auto type = LLVM::LLVMFunctionType::get(memory.getType(), {getI64Type()});
  FailureOr<FlatSymbolRefAttr> malloc = declare("malloc", type);
  if (failed(malloc))
    return failure();
  InsertionGuard guard(*this);
  setInsertionPoint(allocation);
  Value block = LLVM::CallOp::create(*this, type, *malloc, bytes).getResult();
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
