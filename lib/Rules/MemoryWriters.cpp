// The library functions that can overwrite floats: block copies and input.

#include "LibraryTables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::ad;

static Value getI64(RuleBuilder &b, int64_t number) {
  return arith::ConstantIntOp::create(b, number, 64);
}

static Value bytesIf(RuleBuilder &b, Value written, int64_t bytes) {
  Value size = getI64(b, bytes);
  return arith::SelectOp::create(b, written, size, getI64(b, 0));
}

/// An integer of the original op, as an i64 of the function being built.
static Value getCount(RuleBuilder &b, Value count) {
  count = b.primal(count);
  unsigned width = count.getType().getIntOrFloatBitWidth();
  if (width < 64)
    return arith::ExtSIOp::create(b, b.getI64Type(), count);
  if (width > 64)
    return arith::TruncIOp::create(b, b.getI64Type(), count);
  return count;
}

static Value getPointerResult(Operation *call) {
  if (call->getNumResults() == 1 &&
      isa<LLVM::LLVMPointerType>(call->getResult(0).getType()))
    return call->getResult(0);
  return {};
}

static bool returnsEndAndError(Operation *call) {
  SmallVector<Type> types = getResultLeafTypes(call);
  return types.size() == 2 && types[1].isInteger();
}

static bool returnsInteger(Operation *call) {
  return call->getNumResults() == 1 &&
         isa<IntegerType>(call->getResult(0).getType());
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// A copy, or without a `source` a fill, that returns its target if anything.
/// The arguments are positions of operands.
static KnownFunction
getBlockRule(unsigned target, std::optional<unsigned> source, unsigned bytes) {
  return {[=](FlowBuilder &flow, Operation *call) {
            Value to = call->getOperand(target), size = call->getOperand(bytes);
            if (source)
              flow.copyMemory(to, call->getOperand(*source), size);
            else
              flow.overwrite(to, size);
            if (Value result = getPointerResult(call))
              flow.copy(to, result);
          },
          [=](RuleBuilder &b, Operation *call) {
            Value to = call->getOperand(target);
            if (Value result = getPointerResult(call);
                result && b.hasShadow(result))
              b.setShadow(result, b.shadow(to));
            return b.copyMemory(to,
                                source ? call->getOperand(*source) : Value(),
                                getCount(b, call->getOperand(bytes)));
          }};
}

//===----------------------------------------------------------------------===//
// Input. Only what was really read loses its derivative.
//===----------------------------------------------------------------------===//

/// A function that writes `countBytes` bytes to its operand `target`.
static KnownFunction
getInputRule(unsigned target,
             std::function<Value(RuleBuilder &, Operation *)> countBytes) {
  return {[=](FlowBuilder &flow, Operation *call) {
            flow.overwrite(call->getOperand(target), {});
            if (Value stream = getPointerResult(call)) {
              flow.inactive(call->getOperand(0));
              flow.foreign(stream);
            }
          },
          [=](RuleBuilder &b, Operation *call) {
            Value memory = call->getOperand(target);
            if (!b.hasShadow(memory))
              return success();
            return b.copyMemory(memory, {}, countBytes(b, call));
          }};
}

/// For a function that returns a count of items, whose size is an operand.
static KnownFunction getItemInputRule(unsigned size) {
  return getInputRule(0, [size](RuleBuilder &b, Operation *call) -> Value {
    Value items = getCount(b, call->getResult(0));
    return arith::MulIOp::create(b, items, getCount(b, call->getOperand(size)));
  });
}

/// For a function that returns a count of bytes, or a negative error.
static Value countReturnedBytes(RuleBuilder &b, Operation *call) {
  Value bytes = getCount(b, call->getResult(0));
  return arith::MaxSIOp::create(b, bytes, getI64(b, 0));
}

static Value loadAt(RuleBuilder &b, Type type, Value base, Value offset) {
  Value address =
      LLVM::GEPOp::create(b, base.getType(), b.getI8Type(), base, offset);
  return LLVM::LoadOp::create(b, type, address);
}

/// `istream::gcount()`, which libstdc++'s ABI keeps after the vtable pointer.
static Value countStreamBytes(RuleBuilder &b, Operation *call) {
  return loadAt(b, b.getI64Type(), b.primal(call->getOperand(0)), getI64(b, 8));
}

/// `stream >> x` writes `x` unless the stream was exhausted, and writes zero if
/// it finds something other than a number.
static Value countExtractedBytes(RuleBuilder &b, Operation *call, Type type) {
  constexpr int64_t baseOffsetInVtable = -24, stateInBase = 32, badOrFail = 5;
  Value stream = b.primal(call->getOperand(0));
  Value vtable = LLVM::LoadOp::create(b, stream.getType(), stream);
  Value base = loadAt(b, b.getI64Type(), vtable, getI64(b, baseOffsetInVtable));
  Value state = loadAt(b, b.getI32Type(), stream,
                       arith::AddIOp::create(b, base, getI64(b, stateInBase)));
  Value errors = arith::AndIOp::create(
      b, state, arith::ConstantIntOp::create(b, badOrFail, 32));
  Value good = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, errors,
                                     arith::ConstantIntOp::create(b, 0, 32));
  Value number = LLVM::LoadOp::create(b, type, b.primal(call->getOperand(1)));
  Value cleared =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, number,
                            arith::ConstantOp::create(b, b.getZeroAttr(type)));
  Value written = arith::OrIOp::create(b, good, cleared);
  return bytesIf(b, written,
                 type.isF80() ? 16 : type.getIntOrFloatBitWidth() / 8);
}

template <typename Float>
static KnownFunction getExtractionRule() {
  return getInputRule(1, [](RuleBuilder &b, Operation *call) {
    return countExtractedBytes(b, call, Float::get(b.getContext()));
  });
}

/// `std::from_chars` returns the end of the number and an error code.
static KnownFunction getFromCharsRule(int64_t bytes) {
  return {[](FlowBuilder &flow, Operation *call) {
            flow.overwrite(call->getOperand(2), {});
            for (Leaf leaf : getResultLeaves(call).value_or(Leaves()))
              if (leaf.position == 0)
                flow.foreign(leaf.value);
          },
          [bytes](RuleBuilder &b, Operation *call) {
            Value error = getPrimalLeaf(b, call, 1);
            Value written = arith::CmpIOp::create(
                b, arith::CmpIPredicate::eq, error,
                arith::ConstantIntOp::create(b, error.getType(), 0));
            return b.copyMemory(call->getOperand(2), {},
                                bytesIf(b, written, bytes));
          }};
}

namespace {

/// What a conversion of a scanf format writes to its argument.
struct Conversion {
  /// The size of the float; zero for text and integers.
  int64_t floatBytes;
  /// The call has written the argument if it returns more than this.
  int64_t earlier;
};

} // namespace

static std::optional<SmallVector<Conversion>> parseFormat(StringRef format) {
  SmallVector<Conversion> conversions;
  int64_t assigned = 0;
  for (;;) {
    format = format.drop_until([](char c) { return c == '%'; });
    if (!format.consume_front("%"))
      return conversions;
    bool skipped = format.consume_front("*");
    format = format.ltrim("0123456789'");
    StringRef length = format.take_front(format.find_first_not_of("hlLqjztm"));
    format = format.drop_front(length.size());
    if (format.empty() || format.front() == '$')
      return std::nullopt;
    char kind = format.front();
    format = format.drop_front();
    if (kind == '[') {
      format.consume_front("^");
      format.consume_front("]");
      format = format.split(']').second;
    }
    if (kind == '%' || skipped)
      continue;
    int64_t bytes =
        llvm::StringSwitch<int64_t>(length).Case("", 4).Case("l", 8).Default(
            16);
    conversions.push_back(
        {StringRef("aAeEfFgG").contains(kind) ? bytes : 0, assigned});
    assigned += kind == 'n' ? 0 : 1;
  }
}

/// The conversions of a constant format, one for each of `targets`.
template <typename Builder>
static std::optional<SmallVector<Conversion>>
getConversions(Builder &builder, Value format, ValueRange targets) {
  auto address = format.getDefiningOp<LLVM::AddressOfOp>();
  if (!address)
    return std::nullopt;
  auto global = dyn_cast_or_null<LLVM::GlobalOp>(
      builder.lookup(address.getGlobalNameAttr()));
  if (!global || !global.getConstant())
    return std::nullopt;
  auto text = dyn_cast_or_null<StringAttr>(global.getValueOrNull());
  if (!text)
    return std::nullopt;
  auto conversions = parseFormat(text.getValue().split('\0').first);
  if (!conversions || conversions->size() != targets.size())
    return std::nullopt;
  return conversions;
}

static void describeScan(unsigned format, FlowBuilder &flow, Operation *call) {
  ValueRange targets = call->getOperands().drop_front(format + 1);
  auto conversions = getConversions(flow, call->getOperand(format), targets);
  flow.inactive({});
  for (auto [i, target] : llvm::enumerate(targets)) {
    if (conversions && (*conversions)[i].floatBytes == 0)
      flow.inactive(target);
    else
      flow.overwrite(target, {});
  }
}

static LogicalResult linearizeScan(unsigned format, RuleBuilder &b,
                                   Operation *call) {
  ValueRange targets = call->getOperands().drop_front(format + 1);
  auto conversions = getConversions(b, call->getOperand(format), targets);
  for (auto [i, target] : llvm::enumerate(targets)) {
    if (!b.hasShadow(target))
      continue;
    if (!conversions)
      return b.refuse("scanf, fscanf or sscanf writes to active memory with a "
                      "format that is not a constant; read into a variable of "
                      "its own, then assign that");
    auto [floatBytes, earlier] = (*conversions)[i];
    if (floatBytes == 0)
      continue;
    Value count = getCount(b, call->getResult(0));
    Value written = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, count,
                                          getI64(b, earlier));
    if (failed(b.copyMemory(target, {}, bytesIf(b, written, floatBytes))))
      return failure();
  }
  return success();
}

static KnownFunction getScanRule(unsigned format) {
  return {std::bind_front(describeScan, format),
          std::bind_front(linearizeScan, format)};
}

std::optional<KnownFunction> ad::lookupMemoryWriter(StringRef name,
                                                    Operation *call) {
  auto is = [&](std::initializer_list<StringRef> names, StringRef operands) {
    return llvm::is_contained(names, name) &&
           (!call || hasOperands(call, operands));
  };
  if (is({"memcpy", "memmove", "__memcpy_chk", "__memmove_chk"}, "ppi"))
    return getBlockRule(0, 1, 2);
  if (is({"bcopy"}, "ppi"))
    return getBlockRule(1, 0, 2);
  if (is({"memset", "__memset_chk"}, "pii"))
    return getBlockRule(0, std::nullopt, 2);
  if (is({"bzero", "explicit_bzero", "__explicit_bzero_chk"}, "pi"))
    return getBlockRule(0, std::nullopt, 1);

  if (is({"_ZNSi4readEPcl", "_ZNSi8readsomeEPcl"}, "ppi"))
    return getInputRule(1, countStreamBytes);
  if (is({"_ZNSirsERf", "_ZNSi10_M_extractIfEERSiRT_"}, "pp"))
    return getExtractionRule<Float32Type>();
  if (is({"_ZNSirsERd", "_ZNSi10_M_extractIdEERSiRT_"}, "pp"))
    return getExtractionRule<Float64Type>();
  if (is({"_ZNSirsERe", "_ZNSi10_M_extractIeEERSiRT_"}, "pp"))
    return getExtractionRule<Float80Type>();
  if (!call || returnsEndAndError(call)) {
    if (is({"_ZSt10from_charsPKcS0_RfSt12chars_format"}, "ppp"))
      return getFromCharsRule(4);
    if (is({"_ZSt10from_charsPKcS0_RdSt12chars_format"}, "ppp"))
      return getFromCharsRule(8);
  }

  if (call && !returnsInteger(call))
    return std::nullopt;
  if (is({"fread", "fread_unlocked"}, "piip"))
    return getItemInputRule(1);
  if (is({"__fread_chk"}, "piiip"))
    return getItemInputRule(2);
  if (is({"read", "pread", "pread64", "__read_chk"}, "ipi"))
    return getInputRule(1, countReturnedBytes);
  if (is({"getrandom"}, "pii"))
    return getInputRule(0, countReturnedBytes);
  if (!name.consume_front("__isoc99_"))
    name.consume_front("__isoc23_");
  if (is({"scanf"}, "p"))
    return getScanRule(0);
  if (is({"sscanf", "fscanf"}, "pp"))
    return getScanRule(1);
  return std::nullopt;
}
