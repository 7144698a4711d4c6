// The table of functions that allocate and free memory. A shadow comes from the
// allocator of its primal, so that a caller can free both alike.

#include "CoreRules.h"
#include "Rules/KnownFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;

/// What malloc promises.
constexpr uint64_t defaultAlignment = 16;

static Type pointerType(Builder &b) {
  return LLVM::LLVMPointerType::get(b.getContext());
}

static FailureOr<LLVM::CallOp> callLibrary(RuleBuilder &b, StringRef name,
                                           Type result, Value operand) {
  auto type = LLVM::LLVMFunctionType::get(result, {operand.getType()});
  FailureOr<FlatSymbolRefAttr> callee = b.declare(name, type);
  if (failed(callee))
    return failure();
  return LLVM::CallOp::create(b, type, *callee, operand);
}

/// A call that fails gives null, and then its shadow needs no bytes.
static Value unlessNull(RuleBuilder &b, Value memory, Value bytes) {
  Value isNull =
      LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, b.primal(memory),
                           LLVM::ZeroOp::create(b, memory.getType()));
  return arith::SelectOp::create(
      b, isNull, arith::ConstantOp::create(b, b.getZeroAttr(bytes.getType())),
      bytes);
}

static LogicalResult mallocShadow(RuleBuilder &b, Value memory, Value bytes) {
  FailureOr<LLVM::CallOp> shadow =
      callLibrary(b, "malloc", pointerType(b), unlessNull(b, memory, bytes));
  if (failed(shadow))
    return failure();
  adoptShadow(b, memory, *shadow, 0, defaultAlignment);
  return success();
}

static void describeAllocation(FlowBuilder &flow, Operation *call) {
  flow.allocate(call->getResult(0), Storage::Heap);
}

static KnownFunction allocation(unsigned sizeOperand) {
  return {describeAllocation, [=](RuleBuilder &b, Operation *call) {
            Value memory = call->getResult(0);
            if (!b.hasShadow(memory))
              return success();
            Value bytes =
                unlessNull(b, memory, b.primal(call->getOperand(sizeOperand)));
            Operation *shadow = repeatOnShadows(b, call);
            shadow->setOperand(sizeOperand, bytes);
            shadow->removeAttr("res_attrs");
            adoptShadow(b, memory, shadow, sizeOperand, defaultAlignment);
            return success();
          }};
}

static LogicalResult linearizeCalloc(RuleBuilder &b, Operation *call) {
  Value memory = call->getResult(0);
  if (!b.hasShadow(memory))
    return success();
  Value bytes =
      b.createOrFold<arith::MulIOp>(asBytes(b, b.primal(call->getOperand(0))),
                                    asBytes(b, b.primal(call->getOperand(1))));
  if (failed(mallocShadow(b, memory, bytes)))
    return failure();
  return b.beginLifetime(memory, unlessNull(b, memory, bytes));
}

static void describeRealloc(FlowBuilder &flow, Operation *call) {
  describeAllocation(flow, call);
  flow.copyMemory(call->getResult(0), call->getOperand(0), {});
  flow.free(call->getOperand(0), true);
}

/// The old shadow has to outlive the call, so this allocates, copies and frees.
static LogicalResult linearizeRealloc(RuleBuilder &b, Operation *call) {
  Value old = call->getOperand(0), memory = call->getResult(0);
  Value bytes = asBytes(b, b.primal(call->getOperand(1)));
  if (b.hasShadow(memory) && failed(mallocShadow(b, memory, bytes)))
    return failure();
  if (!b.hasShadow(old))
    return success();

  // A call that fails keeps the old block, unless it was asked for no bytes.
  Value null = LLVM::ZeroOp::create(b, pointerType(b));
  Value moved = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                      unlessNull(b, memory, bytes), bytes);
  if (Value condition = b.shadowCondition(old))
    moved = arith::AndIOp::create(b, moved, condition);
  Value oldShadow = LLVM::SelectOp::create(b, moved, b.shadow(old), null);
  FailureOr<LLVM::CallOp> size =
      callLibrary(b, "malloc_usable_size", b.getI64Type(), oldShadow);
  if (failed(size))
    return failure();
  setFlag(*size, attr::shadowSize);
  if (failed(b.copyMemory(memory, old,
                          arith::MinUIOp::create(b, size->getResult(), bytes))))
    return failure();
  FailureOr<LLVM::CallOp> release = callLibrary(
      b, "free", LLVM::LLVMVoidType::get(b.getContext()), oldShadow);
  if (succeeded(release))
    (*release)->setAttr(attr::freesShadow, b.getBoolAttr(false));
  return release;
}

/// At the next order, the bytes that a shadow's own shadow has are the limit.
static LogicalResult linearizeUsableSize(RuleBuilder &b, Operation *call) {
  Value size = call->getResult(0);
  if (call->hasAttr(attr::shadowSize) && b.hasShadow(call->getOperand(0))) {
    Value least = arith::MinUIOp::create(
        b, b.primal(size), repeatOnShadows(b, call)->getResult(0));
    b.bind(size, {}, least);
  }
  return success();
}

/// A shadow window is large and mostly untouched, so its shadow is mapped too.
static LogicalResult linearizeWindow(RuleBuilder &b, Operation *call) {
  Value memory = call->getResult(0);
  if (!b.hasShadow(memory))
    return success();
  Value bytes = unlessNull(b, memory, b.primal(call->getOperand(0)));
  Operation *shadow = repeatOnShadows(b, call);
  shadow->setOperand(0, bytes);
  setCount(shadow, attr::sizeOperand, 0);
  checkAllocated(b, shadow->getResult(0), bytes);
  b.setShadow(memory, shadow->getResult(0));
  return b.beginLifetime(memory, bytes);
}

/// `signature` has a letter for the result and each leading operand: p for a
/// pointer, i for an integer and v for none.
static bool fits(Operation *call, StringRef signature) {
  if (!call)
    return true;
  auto is = [](Type type, char letter) {
    return letter == 'p' ? isa<LLVM::LLVMPointerType>(type) : type.isInteger();
  };
  bool result = signature[0] == 'v'
                    ? call->getNumResults() == 0
                    : call->getNumResults() == 1 &&
                          is(call->getResultTypes()[0], signature[0]);
  signature = signature.drop_front();
  return result && call->getNumOperands() >= signature.size() &&
         llvm::all_of(llvm::enumerate(signature), [&](auto letter) {
           return is(call->getOperandTypes()[letter.index()], letter.value());
         });
}

std::optional<KnownFunction> ad::lookupAllocator(StringRef name,
                                                 Operation *call) {
  // Placement forms of new and delete take a pointer, and do not allocate.
  bool isNew =
      (name.starts_with("_Znwm") || name.starts_with("_Znam")) &&
      (name.size() == 5 || name.substr(5).starts_with("St11align_val_t") ||
       name.substr(5) == "RKSt9nothrow_t");
  if ((isNew || name == "malloc" || name == "valloc") && fits(call, "pi"))
    return allocation(0);
  if ((name == "aligned_alloc" || name == "memalign") && fits(call, "pii"))
    return allocation(1);
  if (name == "calloc" && fits(call, "pii"))
    return KnownFunction{describeAllocation, linearizeCalloc};
  if (name == "realloc" && fits(call, "ppi"))
    return KnownFunction{describeRealloc, linearizeRealloc};
  if (name == "malloc_usable_size" && fits(call, "ip"))
    return KnownFunction{[](FlowBuilder &flow, Operation *call) {
                           flow.free(call->getOperand(0), true);
                         },
                         linearizeUsableSize};

  if (name == "__ad_window_map" && fits(call, "pi"))
    return KnownFunction{describeAllocation, linearizeWindow};

  bool isDelete =
      (name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv")) &&
      llvm::is_contained({"", "m", "St11align_val_t", "mSt11align_val_t"},
                         name.substr(6));
  if ((isDelete || name == "free" || name == "__ad_window_unmap") &&
      fits(call, "vp"))
    return KnownFunction{[](FlowBuilder &flow, Operation *call) {
                           flow.free(call->getOperand(0));
                         },
                         [](RuleBuilder &b, Operation *call) {
                           freeShadow(b, call, call->getOperand(0));
                           return success();
                         }};
  return std::nullopt;
}
