// Lowers the storage ops of the tape to inline code and calls of Runtime.mlir.

#include "Dialect/ReplayAttributes.h"
#include "Dialect/StageAttributes.h"
#include "Emitter.h"
#include "Runtime.h"
#include "Steps.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

constexpr int64_t word = 8;
/// A joined tape starts on the stack, so a small one needs no heap.
constexpr int64_t stackBytes = 8 << 10;

// Byte offsets in the `!tape` and the `!deferred` of Runtime.mlir.
namespace header {
constexpr int64_t cursor = 8, end = 16, chunks = 24, deferred = 32, size = 56;
} // namespace header
namespace entry {
constexpr int64_t action = 8, memory = 16, extra = 24;
} // namespace entry

static Value load(Emitter &b, Type type, Value base, int64_t offset) {
  return LLVM::LoadOp::create(b, type, b.advance(base, offset), word);
}

static void store(Emitter &b, Value value, Value base, int64_t offset) {
  LLVM::StoreOp::create(b, value, b.advance(base, offset), word);
}

static Value toInteger(Emitter &b, Value pointer) {
  return LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer);
}

static Value emitAlloc(Emitter &b, Runtime &runtime, Value tape, Value bytes,
                       int64_t alignment) {
  // The cursor stays a multiple of a word, so most allocations need no
  // rounding at run time; the others ask for enough to align within.
  if (alignment > word)
    bytes = LLVM::UAddSat::create(b, bytes, b.i64(alignment - word));
  Value cursor = load(b, b.ptrType(), tape, header::cursor);
  Value end = toInteger(b, load(b, b.ptrType(), tape, header::end));
  Value room = arith::SubIOp::create(b, end, toInteger(b, cursor));
  // Strict, so that even zero bytes of an empty tape have an address.
  Value fits = b.compare(arith::CmpIPredicate::ult, bytes, room);
  // The branch has weights and the helper is not `cold`: the first allocation
  // always calls it, and LLVM would conclude that the whole derivative is cold.
  auto branch = scf::ExecuteRegionOp::create(b, b.ptrType());
  Block *test = b.createBlock(&branch.getRegion());
  Block *slow = b.createBlock(&branch.getRegion());
  auto grow = LLVM::CallOp::create(b, runtime.getHelper("__ad_tape_grow"),
                                   ValueRange{tape, bytes});
  Block *done = b.createBlock(&branch.getRegion(), {}, b.ptrType(), b.getLoc());
  scf::YieldOp::create(b, done->getArguments());
  b.setInsertionPointToEnd(slow);
  cf::BranchOp::create(b, done, grow.getResults());
  b.setInsertionPointToEnd(test);
  cf::CondBranchOp::create(b, fits, done, cursor, slow, ValueRange(),
                           ArrayRef<int32_t>{2000, 1});
  b.setInsertionPointAfter(branch);

  Value start = branch.getResult(0);
  Value rounded = b.createOrFold<arith::AddIOp>(bytes, b.i64(word - 1));
  rounded = b.both(rounded, b.i64(-word));
  store(b, b.advance(start, rounded), tape, header::cursor);
  if (alignment <= word)
    return start;
  Value zero = b.i64(0);
  Value negated = arith::SubIOp::create(b, zero, toInteger(b, start));
  return b.advance(start, b.both(negated, b.i64(alignment - 1)));
}

static LogicalResult lower(TapeAllocOp op, Runtime &runtime) {
  if (!llvm::isPowerOf2_64(op.getAlignment()))
    return op.emitOpError("needs an alignment that is a power of two");
  Emitter b(op);
  if (!op->use_empty())
    op.replaceAllUsesWith(
        emitAlloc(b, runtime, op.getTape(), op.getBytes(), op.getAlignment()));
  return success();
}

static LogicalResult lower(TapeCreateOp op, Runtime &runtime) {
  Emitter b(op);
  if (op.getDetached()) {
    op->replaceAllUsesWith(LLVM::CallOp::create(
        b, runtime.getHelper("__ad_tape_create"), ValueRange()));
    return success();
  }
  auto function = op->getParentOfType<FunctionOpInterface>();
  if (!function)
    return op.emitOpError("must be in a function");
  b.setInsertionPointToStart(&function.front());
  Value tape = LLVM::AllocaOp::create(
      b, b.ptrType(),
      LLVM::LLVMArrayType::get(b.getI64Type(), header::size / word), b.i64(1),
      word);
  Value storage = LLVM::AllocaOp::create(
      b, b.ptrType(), LLVM::LLVMArrayType::get(b.getI8Type(), stackBytes),
      b.i64(1), 2 * word);
  b.setInsertionPoint(op);
  Value zero = b.zero(b.getI8Type());
  LLVM::MemsetOp::create(b, tape, zero, b.i64(header::size),
                         /*isVolatile=*/false);
  store(b, storage, tape, header::cursor);
  store(b, b.advance(storage, stackBytes), tape, header::end);
  op.replaceAllUsesWith(tape);
  return success();
}

static LogicalResult lower(TapeMarkOp op, Runtime &) {
  Emitter b(op);
  auto field = [&](int64_t offset) {
    return load(b, b.ptrType(), op.getTape(), offset);
  };
  op->replaceAllUsesWith(ValueRange{field(header::cursor), field(header::end),
                                    field(header::deferred)});
  return success();
}

static LogicalResult lower(TapeRewindOp op, Runtime &runtime) {
  Emitter b(op);
  auto isAsMarked = [&](int64_t offset, Value marked) -> Value {
    return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq,
                                load(b, b.ptrType(), op.getTape(), offset),
                                marked);
  };
  Value inSameChunk = isAsMarked(header::end, op.getEnd());
  b.ifElse(b.both(inSameChunk, isAsMarked(header::deferred, op.getDeferred())),
           [&](bool isSimple) {
             if (isSimple)
               store(b, op.getCursor(), op.getTape(), header::cursor);
             else
               LLVM::CallOp::create(b, runtime.getHelper("__ad_tape_rewind"),
                                    op->getOperands());
           });
  return success();
}

static LogicalResult lower(TapeReleaseOp op, Runtime &runtime) {
  Emitter b(op);
  Value tape = op.getTape();
  if (op->hasAttr(attr::replayed) || op->hasAttr(attr::displaced)) {
    LLVM::CallOp::create(b,
                         runtime.getHelper(op->hasAttr(attr::replayed)
                                               ? "__ad_tape_clear"
                                               : "__ad_restore_seeds"),
                         tape);
    return success();
  }
  auto release = [&] {
    LLVM::CallOp::create(b, runtime.getHelper("__ad_tape_release"), tape);
  };
  // With this test inline, LLVM deletes a tape that is never used.
  auto has = [&](int64_t list) {
    return b.isNonNull(load(b, b.ptrType(), tape, list));
  };
  if (tape.getDefiningOp<LLVM::AllocaOp>())
    b.ifThen(arith::OrIOp::create(
                 b, ValueRange{has(header::chunks), has(header::deferred)}),
             release);
  else
    release();
  return success();
}

static LogicalResult lower(TapeTrimOp op, Runtime &runtime) {
  Emitter b(op);
  auto cached =
      LLVM::CallOp::create(b, runtime.getHelper("__ad_swap_cache"),
                           ValueRange{LLVM::ZeroOp::create(b, b.ptrType())});
  LLVM::CallOp::create(b, runtime.getHelper("free"), cached.getResult());
  return success();
}

static FailureOr<Type> getDescriptorType(Operation *op, Type memref) {
  Type descriptor;
  if (isa<MemRefType>(memref))
    descriptor = LLVMTypeConverter(op->getContext()).convertType(memref);
  if (!descriptor)
    return op->emitError("cannot keep a value of type ")
           << memref << " on the tape; use a ranked memref with strides";
  return descriptor;
}

static Value convert(Emitter &b, Value value, Type type) {
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

static LogicalResult lower(TapeStoreOp op, Runtime &) {
  FailureOr<Type> type = getDescriptorType(op, op.getValue().getType());
  if (failed(type))
    return failure();
  Emitter b(op);
  if (!op.getValue().getDefiningOp<ub::PoisonOp>())
    store(b, convert(b, op.getValue(), *type), op.getAddress(), 0);
  return success();
}

static LogicalResult lower(TapeLoadOp op, Runtime &) {
  FailureOr<Type> type = getDescriptorType(op, op.getType());
  if (failed(type))
    return failure();
  Emitter b(op);
  op.replaceAllUsesWith(
      convert(b, load(b, *type, op.getAddress(), 0), op.getType()));
  return success();
}

/// Converts a pointer or an i64 to the type of a deallocator's parameter.
static Value toParameter(Emitter &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::AddrSpaceCastOp::create(b, type, value);
  if (type.isIndex())
    return arith::IndexCastOp::create(b, type, value);
  return arith::TruncIOp::create(b, type, value);
}

/// The function that `__ad_tape_release` calls with a deferred entry.
static LLVM::LLVMFuncOp getDeferredFree(TapeDeferOp op, Runtime &runtime,
                                        FunctionOpInterface deallocator) {
  LLVM::LLVMFuncOp &function =
      runtime.deferredFrees[{deallocator, op.getExtra().size()}];
  if (function)
    return function;
  Emitter b(op);
  b.clearInsertionPoint();
  b.setLoc(b.getUnknownLoc());
  function = LLVM::LLVMFuncOp::create(
      b, ("__ad_deferred_" + deallocator.getName()).str(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), b.ptrType()),
      LLVM::Linkage::Internal);
  runtime.getSymbols().insert(function);
  b.setInsertionPointToStart(function.addEntryBlock(b));

  Value record = function.getArgument(0);
  Value memory = load(b, b.ptrType(), record, entry::memory);
  b.ifThen(b.isNonNull(memory), [&] {
    SmallVector<Value> operands;
    for (auto [i, type] : llvm::enumerate(deallocator.getArgumentTypes())) {
      Value value = i == 0 ? memory
                           : load(b, b.getI64Type(), record,
                                  entry::extra + (i - 1) * word);
      operands.push_back(toParameter(b, value, type));
    }
    if (auto callee = dyn_cast<LLVM::LLVMFuncOp>(*deallocator))
      LLVM::CallOp::create(b, callee, operands).setCConv(callee.getCConv());
    else
      func::CallOp::create(b, cast<func::FuncOp>(*deallocator), operands);
  });
  LLVM::ReturnOp::create(b, ValueRange());
  return function;
}

static bool canDeallocate(Operation *symbol, TapeDeferOp op) {
  if (!isa_and_present<LLVM::LLVMFuncOp, func::FuncOp>(symbol))
    return false;
  ArrayRef<Type> types = cast<FunctionOpInterface>(symbol).getArgumentTypes();
  return types.size() == 1 + op.getExtra().size() &&
         isa<LLVM::LLVMPointerType>(types.front()) &&
         llvm::all_of(types.drop_front(), [](Type type) {
           return type.isIndex() || (type.isSignlessInteger() &&
                                     type.getIntOrFloatBitWidth() <= 64);
         });
}

static FailureOr<LLVM::LLVMFuncOp> getAction(TapeDeferOp op, Runtime &runtime) {
  if (op->hasAttr(attr::replayed))
    return runtime.getHelper("__ad_keep_shadow");
  Operation *deallocator =
      op.getDeallocator() ? runtime.getSymbols().lookup(*op.getDeallocator())
                          : runtime.getHelper("free").getOperation();
  if (!canDeallocate(deallocator, op))
    return op.emitOpError("needs a deallocator that takes a pointer and an "
                          "integer per extra operand");
  return getDeferredFree(op, runtime, cast<FunctionOpInterface>(deallocator));
}

static LogicalResult lower(TapeDeferOp op, Runtime &runtime) {
  Emitter b(op);
  Value memory = op.getMemory();
  if (op->hasAttr(attr::displaced) && op.getExtra().size() == 1 &&
      memory.getType() == b.ptrType()) {
    LLVM::CallOp::create(b, runtime.getHelper("__ad_note_seeds"),
                         op->getOperands());
    return success();
  }
  if (!isa<LLVM::LLVMPointerType>(memory.getType())) {
    FailureOr<Type> type = getDescriptorType(op, memory.getType());
    if (failed(type))
      return failure();
    // The allocated pointer is freed; the aligned one is cleared.
    memory = LLVM::ExtractValueOp::create(
        b, convert(b, memory, *type),
        ArrayRef<int64_t>{op->hasAttr(attr::replayed) ? 1 : 0});
  }
  FailureOr<LLVM::LLVMFuncOp> function = getAction(op, runtime);
  if (failed(function))
    return failure();
  Value action = LLVM::AddressOfOp::create(b, *function);

  Value tape = op.getTape();
  Value record =
      emitAlloc(b, runtime, tape,
                b.i64(entry::extra + op.getExtra().size() * word), word);
  store(b, load(b, b.ptrType(), tape, header::deferred), record, 0);
  store(b, action, record, entry::action);
  store(b, toParameter(b, memory, b.ptrType()), record, entry::memory);
  for (auto [i, extra] : llvm::enumerate(op.getExtra()))
    store(b, extra, record, entry::extra + i * word);
  store(b, record, tape, header::deferred);
  return success();
}

LogicalResult mlir::ad::lowerTapeOp(Operation *op, Runtime &runtime) {
  LogicalResult result =
      TypeSwitch<Operation *, LogicalResult>(op)
          .Case<TapeCreateOp, TapeAllocOp, TapeDeferOp, TapeStoreOp, TapeLoadOp,
                TapeMarkOp, TapeRewindOp, TapeReleaseOp, TapeTrimOp>(
              [&](auto op) { return lower(op, runtime); })
          .Default([](Operation *) { return failure(); });
  if (succeeded(result))
    op->erase();
  return result;
}
