// Copies of checked functions that tell the runtime which memory they use.
//
// A pointer does not say how many floats lie behind it. Watching the function
// finds them without the analysis, whose results are what is being checked.

#include "CheckedModule.h"

#include "../Rules/BlasCall.h"
#include "Analysis/ActivityAnalysis.h"
#include "Passes/Check.h"
#include "Rules/KnownFunctions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
class Watcher {
public:
  explicit Watcher(ModuleOp module)
      : checked(module), layout(module), b(module.getLoc(), module) {}

  void watch(ArrayRef<Operation *> calls) {
    pending.assign(calls);
    while (!pending.empty())
      watch(pending.pop_back_val());
  }

private:
  Value number(int64_t value, unsigned width) {
    return arith::ConstantIntOp::create(b, value, width);
  }
  void watch(Operation *op);
  FunctionOpInterface getWatchedCopy(Operation *symbol);
  void accessBytes(Value address, Value bytes, int kind, bool writes);
  void access(Value address, Type type, bool writes);
  void copy(Value target, Value source, Value bytes);
  void escape(Operation *op, StringRef name);
  void watchBlas(Operation *op, const blas::Symbol &symbol);
  void watchDirectCall(Operation *call, Operation *symbol);
  void watchIndirectCall(Operation *call);

  CheckedModule checked;
  DataLayout layout;
  ImplicitLocOpBuilder b;
  SmallVector<Operation *> pending;
  DenseMap<Operation *, FunctionOpInterface> copies;
  std::optional<SetVector<Operation *>> addressTaken;
};
} // namespace

static bool isPointer(Value value) {
  return value.getType() == LLVM::LLVMPointerType::get(value.getContext());
}

/// The pointer that `address` is an offset from; null if that is a variable.
static Value getBase(Value address) {
  for (Operation *op = nullptr; (op = address.getDefiningOp());) {
    if (isa<LLVM::AllocaOp, LLVM::AddressOfOp>(op))
      return {};
    if (!isa<LLVM::GEPOp, LLVM::PtrMaskOp, LLVM::IntToPtrOp, LLVM::PtrToIntOp,
             LLVM::AddOp, LLVM::SubOp, LLVM::AndOp, arith::AddIOp,
             arith::SubIOp, arith::AndIOp>(op))
      break;
    address = op->getOperand(0);
  }
  return address;
}

void Watcher::accessBytes(Value address, Value bytes, int kind, bool writes) {
  Value base = getBase(address);
  if (!base || !isPointer(address))
    return;
  if (base.getType().isInteger())
    base = LLVM::IntToPtrOp::create(b, address.getType(), base);
  if (bytes.getType().getIntOrFloatBitWidth() < 64)
    bytes = arith::ExtUIOp::create(b, b.getI64Type(), bytes);
  if (isPointer(base) && bytes.getType().isInteger(64))
    checked.call(b, "accessBytes",
                 {base, address, bytes, number(kind, 32), number(writes, 32)});
}

void Watcher::access(Value address, Type type, bool writes) {
  Type element = getElementTypeOrSelf(type);
  int kind = KindUntyped;
  if (isa<LLVM::LLVMPointerType>(element))
    kind = KindPointer;
  else if (element.isF32() || element.isF64() || element.isF80())
    kind = static_cast<int>(element.getIntOrFloatBitWidth() / 8);
  else if (isa<FloatType>(element))
    return escape(&*b.getInsertionPoint(), "a float of an unusual width");
  auto bytes = static_cast<int64_t>(
      element.isF80() ? 16 : layout.getTypeSize(type).getKnownMinValue());
  accessBytes(address, number(bytes, 64), kind, writes);
}

void Watcher::copy(Value target, Value source, Value bytes) {
  if (source)
    accessBytes(source, bytes, KindUntyped, /*writes=*/false);
  accessBytes(target, bytes, KindUntyped, /*writes=*/true);
}

void Watcher::escape(Operation *op, StringRef name) {
  for (Value operand : op->getOperands())
    if (Value base = getBase(operand);
        base && isPointer(base) && isPointer(operand))
      checked.call(b, "escape", {base, checked.text(b, name)});
}

void Watcher::watchBlas(Operation *op, const blas::Symbol &symbol) {
  using blas::Routine;
  Type element = symbol.getElementType(b.getContext());
  for (char scalar : {'x', 'y'})
    if (Value given = symbol.getOperand(op, scalar); given && isPointer(given))
      access(given, element, /*writes=*/false);
  blas::Call call = symbol.read(b, op, [](Value value) { return value; });
  auto use = [&](blas::Array array, Value rows, Value columns = {}) {
    if (!array.data)
      return;
    Value count = rows, length = number(1, 64);
    if (columns) {
      count = arith::SelectOp::create(b, array.rowMajor, rows, columns);
      length = arith::SelectOp::create(b, array.rowMajor, columns, rows);
    }
    checked.call(b, "strided",
                 {array.data, count, length, array.stride,
                  number(element.getIntOrFloatBitWidth() / 8, 32)});
  };
  if (call.routine == Routine::Gemv) {
    use(call.a, call.m, call.n), use(call.b, call.n), use(call.c, call.m);
  } else if (call.routine == Routine::Ger) {
    use(call.a, call.m), use(call.b, call.n), use(call.c, call.m, call.n);
  } else if (call.routine == Routine::Gemm) {
    use(call.a, call.m, call.k), use(call.b, call.k, call.n);
    use(call.c, call.m, call.n);
  } else {
    use(call.a, call.n), use(call.b, call.n), use(call.c, call.n);
  }
}

FunctionOpInterface Watcher::getWatchedCopy(Operation *symbol) {
  if (auto body = symbol->getAttrOfType<FlatSymbolRefAttr>(attr::body))
    symbol = checked.symbols.lookup(body.getAttr());
  auto function = dyn_cast_or_null<FunctionOpInterface>(symbol);
  if (!function || function.isExternal())
    return {};
  FunctionOpInterface &known = copies[symbol];
  if (!known) {
    known = checked.copy(function, ".watched");
    known.walk([&](Operation *op) { pending.push_back(op); });
  }
  return known;
}

void Watcher::watchDirectCall(Operation *call, Operation *symbol) {
  if (FunctionOpInterface copy = getWatchedCopy(symbol)) {
    for (auto [i, operand] : llvm::enumerate(
             call->getOperands().take_front(copy.getNumArguments())))
      if (auto type = copy.getArgAttrOfType<TypeAttr>(
              i, LLVM::LLVMDialect::getByValAttrName()))
        access(operand, type.getValue(), /*writes=*/false);
    call->setAttr("callee", FlatSymbolRefAttr::get(copy.getNameAttr()));
    return;
  }
  StringRef name = SymbolTable::getSymbolName(symbol);
  if (std::optional<blas::Symbol> routine = blas::Symbol::parse(name, call))
    return watchBlas(call, *routine);
  bool isLibrary = lookupLibraryFunction(name, call).has_value();
  if (isLibrary && (name.contains("memcpy") || name.contains("memmove")))
    return copy(call->getOperand(0), call->getOperand(1), call->getOperand(2));
  if (isLibrary && name.contains("memset"))
    return copy(call->getOperand(0), {}, call->getOperand(2));
  bool writesFloats = name.contains("read") || name.contains("scanf") ||
                      name.contains("bcopy") || name.contains("bzero");
  if (!symbol->hasAttr(attr::inactive) && (!isLibrary || writesFloats))
    escape(call, "'" + Twine(sourceName(symbol)).str() + "'");
}

void Watcher::watchIndirectCall(Operation *call) {
  Value given = call->getOperand(0), chosen = given;
  if (!isPointer(given))
    return escape(call, "an indirect call");
  if (!addressTaken)
    addressTaken = checked.getAddressTaken();
  ValueRange arguments = cast<CallOpInterface>(call).getArgOperands();
  for (Operation *symbol : *addressTaken) {
    auto function = dyn_cast<LLVM::LLVMFuncOp>(symbol);
    if (!function ||
        !llvm::equal(function.getArgumentTypes(), arguments.getTypes()))
      continue;
    auto copy = dyn_cast_or_null<LLVM::LLVMFuncOp>(
        getWatchedCopy(function).getOperation());
    if (!copy)
      continue;
    Value matches =
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, given,
                             LLVM::AddressOfOp::create(b, function));
    chosen = LLVM::SelectOp::create(b, matches,
                                    LLVM::AddressOfOp::create(b, copy), chosen);
  }
  call->setOperand(0, chosen);
}

/// Whether anything but an access or an offset uses the address.
static bool travels(Value address) {
  return llvm::any_of(address.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return !isa<LLVM::LoadOp, LLVM::GEPOp>(user) &&
           !(isa<LLVM::StoreOp>(user) && use.getOperandNumber() == 1);
  });
}

void Watcher::watch(Operation *op) {
  // A guard never returns, so nothing that it does is compared.
  if (op->getParentOfType<GuardOp>() || isa<FunctionOpInterface>(op))
    return;
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](LLVM::LoadOp load) {
        access(load.getAddr(), load.getType(), /*writes=*/false);
      })
      .Case([&](LLVM::StoreOp store) {
        access(store.getAddr(), store.getValue().getType(), /*writes=*/true);
      })
      .Case<LLVM::AtomicRMWOp, LLVM::AtomicCmpXchgOp>([&](auto atomic) {
        access(atomic.getPtr(), atomic.getVal().getType(), /*writes=*/false);
      })
      .Case<LLVM::MemcpyOp, LLVM::MemmoveOp>([&](auto block) {
        copy(block.getDst(), block.getSrc(), block.getLen());
      })
      .Case(
          [&](LLVM::MemsetOp fill) { copy(fill.getDst(), {}, fill.getLen()); })
      .Case([&](LLVM::CallIntrinsicOp call) { escape(op, call.getIntrin()); })
      .Case([&](CallOpInterface) {
        if (FlatSymbolRefAttr name = getCalleeName(op))
          watchDirectCall(op, checked.symbols.lookup(name.getAttr()));
        else
          watchIndirectCall(op);
      })
      .Case<LLVM::GEPOp, LLVM::PtrMaskOp, LLVM::IntToPtrOp, LLVM::AllocaOp,
            LLVM::AddressOfOp>([&](Operation *) {
        Value result = op->getResult(0), base = getBase(result);
        if (!isPointer(result) || !travels(result))
          return;
        b.setInsertionPointAfter(op);
        if (!base)
          checked.call(b, "forget", result);
        else if (isPointer(base))
          checked.call(b, "derive", {base, result});
      });
}

void ad::watchCheckedMemory(ModuleOp module) {
  SmallVector<Operation *> calls;
  module.walk([&](Operation *op) {
    if (op->removeAttr(watchedName))
      calls.push_back(op);
  });
  if (!calls.empty())
    Watcher(module).watch(calls);
}
