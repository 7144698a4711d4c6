// The table of Julia's runtime functions, as its import step spells them.
//
// In forward mode a shadow is a Julia object, rooted wherever its primal is. In
// reverse mode it has to last until the reverse sweep: it is tape storage,
// which the collector never sees, unless the caller can reach it.

#include "Rules/JuliaFunctions.h"
#include "CoreRules.h"
#include "Rules/KnownFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

/// Tape storage starts with a zero header, which a write barrier takes for that
/// of a young object.
constexpr int64_t headerBytes = 16;
/// A `Memory` is a length and a pointer.
constexpr int64_t memoryBytes = 16;

/// The runtime's functions that only inspect objects, or make some without
/// floats.
constexpr StringLiteral harmless[] = {"alloc_string",
                                      "box_char",
                                      "box_int16",
                                      "box_int32",
                                      "box_int64",
                                      "box_int8",
                                      "box_uint16",
                                      "box_uint32",
                                      "box_uint64",
                                      "box_uint8",
                                      "egal__unboxed",
                                      "excstack_state",
                                      "f_fieldtype",
                                      "f_isa",
                                      "f_isdefined",
                                      "f_issubtype",
                                      "f_nfields",
                                      "f_sizeof",
                                      "f_typeof",
                                      "f_apply_type",
                                      "gc_add_finalizer_th",
                                      "gc_collect",
                                      "gc_enable",
                                      "gc_is_enabled",
                                      "gc_safepoint",
                                      "get_pgcstack",
                                      "hrtime",
                                      "isa",
                                      "object_id",
                                      "object_id_",
                                      "restore_excstack",
                                      "stored_inline",
                                      "subtype",
                                      "types_equal"};

static bool isTaped(Operation *call) {
  return matchPattern(call->getOperands().back(), m_One());
}

static Value integer(RuleBuilder &b, int64_t number, unsigned width = 64) {
  return arith::ConstantIntOp::create(b, number, width);
}

/// Calls a function that returns `result`, or nothing if that is null.
static FailureOr<LLVM::CallOp> callRuntime(RuleBuilder &b, StringRef name,
                                           ValueRange operands,
                                           Type result = {}) {
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : LLVM::LLVMVoidType::get(b.getContext()),
      llvm::to_vector(operands.getTypes()));
  FailureOr<FlatSymbolRefAttr> callee = b.declare(name, type);
  if (failed(callee))
    return failure();
  return LLVM::CallOp::create(b, type, *callee, operands);
}

/// Gives `memory` a shadow of zeros on the tape, after `offset` more.
static LogicalResult shadowOnTape(RuleBuilder &b, Value memory, Value bytes,
                                  int64_t offset) {
  Value total = b.createOrFold<arith::AddIOp>(bytes, integer(b, offset));
  FailureOr<LLVM::CallOp> block =
      callRuntime(b, "malloc", total, memory.getType());
  if (failed(block))
    return failure();
  setCount(*block, attr::ownedShadow, headerBytes);
  setCount(*block, attr::sizeOperand, 0);
  LLVM::MemsetOp::create(b, block->getResult(), integer(b, 0, 8), total, false);
  b.setShadow(memory, LLVM::GEPOp::create(b, memory.getType(), b.getI8Type(),
                                          block->getResult(),
                                          ValueRange(integer(b, offset))));
  return success();
}

/// Each call may collect, and make the objects old. Julia's code takes them for
/// young, and fills them without a barrier.
static LogicalResult shadowOnHeap(RuleBuilder &b, Operation *call) {
  Value object = call->getResult(0), primal = b.primal(object);
  Value taped = b.primal(call->getOperands().back());
  if (failed(callRuntime(b, julia::root, {primal, taped})))
    return failure();
  Value shadow = repeatOnShadows(b, call)->getResult(0);
  b.setShadow(object, shadow);
  if (isTaped(call) && (failed(callRuntime(b, julia::root, {shadow, taped})) ||
                        failed(callRuntime(b, julia::pin, shadow)) ||
                        failed(callRuntime(b, julia::barrier, shadow))))
    return failure();
  return callRuntime(b, julia::barrier, primal);
}

static LogicalResult keepObject(RuleBuilder &b, Operation *call) {
  Value object = b.primal(call->getResult(0));
  Value taped = b.primal(call->getOperands().back());
  return failure(failed(callRuntime(b, julia::root, {object, taped})) ||
                 failed(callRuntime(b, julia::pin, object)) ||
                 failed(callRuntime(b, julia::barrier, object)));
}

static KnownFunction allocation(bool isMemory) {
  return {[](FlowBuilder &flow, Operation *call) {
            flow.allocate(call->getResult(0), Storage::Heap);
          },
          [=](RuleBuilder &b, Operation *call) {
            Value object = call->getResult(0);
            if (!b.hasShadow(object))
              return success();
            if (!isTaped(call) || !b.ownsShadow(object))
              return shadowOnHeap(b, call);
            return shadowOnTape(b, object,
                                isMemory ? integer(b, memoryBytes)
                                         : b.primal(call->getOperand(1)),
                                headerBytes);
          },
          keepObject};
}

/// The elements are an object of their own, so that no index seems to reach the
/// header.
static void describeElements(FlowBuilder &flow, Operation *call) {
  flow.allocate(call->getResult(0), Storage::Heap);
  flow.store(call->getResult(0), call->getOperand(0));
}

static LogicalResult linearizeElements(RuleBuilder &b, Operation *call) {
  Value field = call->getOperand(0), data = call->getResult(0);
  Value bytes = b.primal(call->getOperand(1));
  if (!b.hasShadow(field))
    return success();
  if (!isTaped(call) || !b.ownsShadow(field)) {
    Value own = repeatOnShadows(b, call)->getResult(0);
    LLVM::MemsetOp::create(b, own, integer(b, 0, 8), bytes, false);
    if (b.hasShadow(data))
      b.setShadow(data, own);
    return success();
  }
  if (b.hasShadow(data) && failed(shadowOnTape(b, data, bytes, 0)))
    return failure();
  LLVM::StoreOp::create(b, b.shadow(data), b.shadow(field));
  return success();
}

static LogicalResult linearizeRoot(RuleBuilder &b, Operation *call) {
  if (!isTaped(call) && b.hasShadow(call->getOperand(0)))
    repeatOnShadows(b, call);
  return success();
}

static LogicalResult linearizeBarrier(RuleBuilder &b, Operation *call) {
  if (b.hasShadow(call->getOperand(0)))
    repeatOnShadows(b, call);
  return success();
}

/// Base has many such calls on paths that never run, so only the run refuses.
static LogicalResult linearizeCheck(RuleBuilder &b, Operation *call) {
  if (call->getParentOfType<FunctionOpInterface>()->hasAttr(attr::inactive))
    return success();
  Value stops = integer(b, 0, 1);
  for (Value operand : call->getOperands().drop_front(2)) {
    if (!isMemoryType(operand.getType())) {
      stops = b.isActive(operand) ? integer(b, 1, 1) : stops;
    } else if (b.hasShadow(operand)) {
      Value differs = LLVM::ICmpOp::create(
          b, LLVM::ICmpPredicate::ne, b.shadow(operand), b.primal(operand));
      stops = arith::OrIOp::create(b, stops, differs);
    }
  }
  return callRuntime(
      b, julia::stopIf,
      {stops, b.primal(call->getOperand(0)), b.primal(call->getOperand(1))});
}

static LogicalResult linearizeGraft(RuleBuilder &b, Operation *call) {
  b.setTangent(call->getResult(0), b.tangent(call->getOperand(1)));
  return success();
}

static void describeForeignResult(FlowBuilder &flow, Operation *call) {
  for (Value result : call->getResults())
    if (isMemoryType(result.getType()))
      flow.foreign(result);
}

static bool isHarmless(StringRef name) {
  return (name.consume_front("ijl_") || name.consume_front("jl_")) &&
         llvm::is_contained(harmless, name);
}

/// `signature` has a letter for the result and for each operand: p for a
/// pointer, i for an integer, f for a float and v for no result. A final `*`
/// stands for any more operands.
static bool fits(Operation *call, StringRef signature) {
  if (!call)
    return true;
  std::string own = call->getNumResults() == 0 ? "v" : "";
  for (Type type : llvm::concat<Type>(llvm::to_vector(call->getResultTypes()),
                                      llvm::to_vector(call->getOperandTypes())))
    own += isMemoryType(type) ? 'p' : isFloatLike(type) ? 'f' : 'i';
  return signature.consume_back("*") ? StringRef(own).starts_with(signature)
                                     : own == signature;
}

std::optional<KnownFunction> ad::lookupJuliaFunction(StringRef name,
                                                     Operation *call) {
  auto noFlow = [](FlowBuilder &, Operation *) {};
  auto noRule = [](RuleBuilder &, Operation *) { return success(); };
  auto is = [&](StringRef known, StringRef signature) {
    return name == known && fits(call, signature);
  };
  if (is(julia::newObject, "ppii") || is(julia::newMemory, "ppii"))
    return allocation(name == julia::newMemory);
  if (is(julia::elements, "ppii"))
    return KnownFunction{describeElements, linearizeElements, noRule};
  if (is(julia::root, "vpi"))
    return KnownFunction{noFlow, linearizeRoot, nullptr, /*isQuiet=*/true};
  if (is(julia::barrier, "vp"))
    return KnownFunction{noFlow, linearizeBarrier, nullptr, /*isQuiet=*/true};
  if (is(julia::check, "vpp*"))
    return KnownFunction{noFlow, linearizeCheck, nullptr, /*isQuiet=*/true};
  if (is(julia::graft, "fff"))
    return KnownFunction{[](FlowBuilder &flow, Operation *op) {
                           flow.compute(op->getOperand(1), op->getResult(0));
                         },
                         linearizeGraft, nullptr, /*isQuiet=*/true};
  if (name == julia::typeTag || name == julia::inert)
    return KnownFunction{noFlow, noRule, nullptr, /*isQuiet=*/true};
  if (name == julia::native)
    return KnownFunction{describeForeignResult, noRule, nullptr,
                         /*isQuiet=*/false, /*writesUnseen=*/true};
  if (name.starts_with(julia::constant) || isHarmless(name))
    return KnownFunction{describeForeignResult, noRule};
  return std::nullopt;
}
