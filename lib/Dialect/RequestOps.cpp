// Verifiers of the public ops: each request is checked against its callee.

#include "Dialect/AD.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

/// Every direction is a copy of the linear code, so the width is bounded.
static constexpr uint64_t maxWidth = 1024;

/// Whether `type`, or a member of it if it is an aggregate, passes `test`.
static bool anyLeaf(Type type, function_ref<bool(Type)> test) {
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(type))
    return anyLeaf(array.getElementType(), test);
  if (auto record = dyn_cast<LLVM::LLVMStructType>(type))
    return llvm::any_of(record.getBody(),
                        [&](Type member) { return anyLeaf(member, test); });
  return test(type);
}

static bool holdsMemory(Type type) { return anyLeaf(type, isMemoryType); }

static bool holdsFloats(Type type) {
  return anyLeaf(type, [](Type leaf) {
    Type element = getElementTypeOrSelf(leaf);
    if (auto complex = dyn_cast<ComplexType>(element))
      element = complex.getElementType();
    return !isMemoryType(leaf) && isa<FloatType>(element);
  });
}

static bool isDup(Activity activity) {
  return activity == Activity::Dup || activity == Activity::DupNoNeed;
}

static bool isActive(Activity activity) {
  return activity == Activity::Active || activity == Activity::ActiveNoNeed;
}

namespace {
/// An argument or result of the callee, with the activity asked for.
struct Port {
  Type type;
  Activity activity;
  std::string name;
};

/// An operand or result that a request must have, and what it stands for.
struct Slot {
  Type type;
  std::string role;
};

enum class Mode : uint8_t { Forward, Reverse };

/// Checks one request, building the lists of operands and results it needs.
class RequestVerifier {
public:
  RequestVerifier(Operation *op, FlatSymbolRefAttr name) : op(op), name(name) {}

  LogicalResult resolve(SymbolTableCollection &symbols);
  LogicalResult readPorts(ArrayAttr list, ArrayRef<Type> types, StringRef noun,
                          SmallVectorImpl<Port> &ports);
  template <typename RequestOp>
  LogicalResult readRequest(RequestOp request, Mode mode,
                            SymbolTableCollection &symbols);
  LogicalResult checkReplay(bool hasTape, bool keepsTape);
  LogicalResult checkSlots(TypeRange inputs);

  /// Starts a message about the activity of `port`.
  InFlightDiagnostic refuse(const Port &port) {
    return op->emitOpError() << port.name << " of " << name << " is '"
                             << stringifyActivity(port.activity) << "', but ";
  }

  /// Appends one slot per direction for a derivative of `port`.
  void addDerivative(SmallVectorImpl<Slot> &slots, const Port &port,
                     StringRef noun) const {
    slots.append(width,
                 {port.type, ("the " + noun + " of " + port.name).str()});
  }

  FunctionOpInterface callee;
  SmallVector<Port> arguments, results;
  SmallVector<Slot> operandSlots, resultSlots;

private:
  LogicalResult checkActivity(const Port &port, Mode mode, bool isResult);
  LogicalResult checkList(TypeRange actual, ArrayRef<Slot> slots,
                          StringRef noun);

  Operation *op;
  FlatSymbolRefAttr name;
  uint64_t width = 1;
};
} // namespace

LogicalResult RequestVerifier::resolve(SymbolTableCollection &symbols) {
  Operation *symbol = symbols.lookupNearestSymbolFrom(op, name);
  callee = dyn_cast_or_null<FunctionOpInterface>(symbol);
  if (!callee)
    return op->emitOpError() << name << " does not name a function";
  auto function = dyn_cast<LLVM::LLVMFuncOp>(symbol);
  if (function && function.isVarArg())
    return op->emitOpError() << name << " is variadic; wrap the call in a "
                             << "function with fixed arguments";
  return success();
}

LogicalResult RequestVerifier::readPorts(ArrayAttr list, ArrayRef<Type> types,
                                         StringRef noun,
                                         SmallVectorImpl<Port> &ports) {
  if (list.size() != types.size())
    return op->emitOpError()
           << "lists " << list.size() << " " << noun << " activities, but "
           << name << " has " << types.size() << "; give one per " << noun;
  for (auto [i, type, activity] : llvm::enumerate(types, getActivities(list)))
    ports.push_back({type, activity, (noun + " #" + Twine(i)).str()});
  return success();
}

LogicalResult RequestVerifier::checkActivity(const Port &port, Mode mode,
                                             bool isResult) {
  if (!isDifferentiated(port.activity))
    return success();
  bool floats = holdsFloats(port.type), memory = holdsMemory(port.type);
  // In LLVM IR an integer may carry the bits of a pointer or a float.
  bool bits = isa<LLVM::LLVMFuncOp>(callee) && isDup(port.activity) &&
              anyLeaf(port.type, [](Type leaf) {
                return isa<IntegerType>(getElementTypeOrSelf(leaf));
              });
  if (!floats && !memory && !bits)
    return refuse(port) << port.type << " has no derivative; use 'const'";
  if (mode == Mode::Forward) {
    if (isActive(port.activity))
      return refuse(port) << "forward mode carries tangents; use 'dup'";
    return success();
  }
  if (isResult && !floats)
    return refuse(port) << "reverse mode cannot seed returned memory; write to "
                           "a 'dup' argument instead, or use 'const'";
  if (isActive(port.activity) && !floats)
    return refuse(port) << port.type
                        << " is memory; use 'dup' and pass its shadow";
  if (isDup(port.activity) && (isResult || (floats && !memory)))
    return refuse(port) << port.type << " is a value; use 'active'";
  if (!isResult && port.activity == Activity::ActiveNoNeed)
    return refuse(port) << "that is only for results; use 'active'";
  return success();
}

/// Checks the activities, and lists the operands that every mode starts with.
template <typename RequestOp>
LogicalResult RequestVerifier::readRequest(RequestOp request, Mode mode,
                                           SymbolTableCollection &symbols) {
  width = request.getWidth();
  if (width > maxWidth)
    return op->emitOpError() << "has width " << width << ", but the limit is "
                             << maxWidth << "; split it into several requests";
  if (failed(resolve(symbols)) ||
      failed(readPorts(request.getArgActivities(), callee.getArgumentTypes(),
                       "argument", arguments)) ||
      failed(readPorts(request.getResultActivities(), callee.getResultTypes(),
                       "result", results)))
    return failure();
  for (const Port &port : arguments) {
    if (failed(checkActivity(port, mode, /*isResult=*/false)))
      return failure();
    operandSlots.push_back({port.type, port.name});
    if (isDup(port.activity))
      addDerivative(operandSlots, port,
                    holdsMemory(port.type) ? "shadow" : "tangent");
  }
  for (const Port &port : results)
    if (failed(checkActivity(port, mode, /*isResult=*/true)))
      return failure();
  return success();
}

LogicalResult RequestVerifier::checkReplay(bool hasTape, bool keepsTape) {
  if (keepsTape && !hasTape)
    return op->emitOpError("has 'keep_tape' but no tape; pass the tape of "
                           "'ad.record' as 'tape(...)'");
  for (const Port &port : results)
    if (hasTape && needsPrimal(port.activity))
      return refuse(port) << "replaying a tape gives no primal results; use '"
                          << stringifyActivity(port.activity) << "noneed'";
  return success();
}

LogicalResult RequestVerifier::checkList(TypeRange actual, ArrayRef<Slot> slots,
                                         StringRef noun) {
  if (actual.size() != slots.size()) {
    InFlightDiagnostic error = op->emitOpError();
    error << noun << " count is " << actual.size() << ", but the activities of "
          << name << " need " << slots.size();
    for (auto [i, slot] : llvm::enumerate(slots)) {
      // A wide request repeats each derivative; it is named once.
      if (i > 0 && slot.role == slots[i - 1].role)
        continue;
      error << (i == 0 ? ": " : ", ") << slot.role;
      if (i + 1 < slots.size() && slot.role == slots[i + 1].role)
        error << " (" << width << " times)";
    }
    return error;
  }
  for (auto [i, type, slot] : llvm::enumerate(actual, slots))
    if (type != slot.type)
      return op->emitOpError()
             << noun << " #" << i << " is " << slot.role << " of " << name
             << ", so its type must be " << slot.type << ", not " << type;
  return success();
}

LogicalResult RequestVerifier::checkSlots(TypeRange inputs) {
  return success(
      succeeded(checkList(inputs, operandSlots, "operand")) &&
      succeeded(checkList(op->getResultTypes(), resultSlots, "result")));
}

LogicalResult ForwardOp::verifySymbolUses(SymbolTableCollection &symbols) {
  RequestVerifier request(*this, getCalleeAttr());
  if (failed(request.readRequest(*this, Mode::Forward, symbols)) ||
      failed(request.checkReplay(getTape() != nullptr, getKeepTape())))
    return failure();
  for (const Port &port : request.results) {
    if (needsPrimal(port.activity))
      request.resultSlots.push_back({port.type, port.name});
    if (isDup(port.activity))
      request.addDerivative(request.resultSlots, port,
                            holdsMemory(port.type) ? "shadow" : "tangent");
  }
  return request.checkSlots(getInputs().getTypes());
}

LogicalResult ReverseOp::verifySymbolUses(SymbolTableCollection &symbols) {
  RequestVerifier request(*this, getCalleeAttr());
  if (failed(request.readRequest(*this, Mode::Reverse, symbols)) ||
      failed(request.checkReplay(getTape() != nullptr, getKeepTape())))
    return failure();
  for (const Port &port : request.results) {
    if (needsPrimal(port.activity))
      request.resultSlots.push_back({port.type, port.name});
    if (isActive(port.activity))
      request.addDerivative(request.operandSlots, port, "seed");
  }
  for (const Port &port : request.arguments)
    if (isActive(port.activity))
      request.addDerivative(request.resultSlots, port, "adjoint");
  return request.checkSlots(getInputs().getTypes());
}

LogicalResult RecordOp::verifySymbolUses(SymbolTableCollection &symbols) {
  RequestVerifier request(*this, getCalleeAttr());
  if (failed(request.readRequest(*this, Mode::Reverse, symbols)))
    return failure();
  request.resultSlots.push_back(
      {LLVM::LLVMPointerType::get(getContext()), "the tape"});
  for (const Port &port : request.results)
    if (needsPrimal(port.activity))
      request.resultSlots.push_back({port.type, port.name});
  return request.checkSlots(getInputs().getTypes());
}

/// Whether `ad.autodiff` knows how many floats a value of the type holds.
static bool hasFloatShape(Type type) {
  if (auto vector = dyn_cast<VectorType>(type); vector && vector.isScalable())
    return false;
  if (auto shaped = dyn_cast<ShapedType>(type); shaped && !shaped.hasRank())
    return false;
  Type element = getElementTypeOrSelf(type);
  return isFloatLike(element) && !isa<VectorType>(element);
}

/// The type of the derivative of `result` by `argument`: the dimensions of
/// both, with the argument's element type.
static Type getDerivativeType(Type result, Type argument) {
  SmallVector<int64_t> shape;
  for (Type type : {result, argument})
    if (auto shaped = dyn_cast<ShapedType>(type))
      llvm::append_range(shape, shaped.getShape());
  Type element = getElementTypeOrSelf(argument);
  if (auto memref = dyn_cast<MemRefType>(argument))
    return MemRefType::get(shape, element, MemRefLayoutAttrInterface(),
                           memref.getMemorySpace());
  if (isa<MemRefType>(result) && !isa<TensorType>(argument))
    return MemRefType::get(shape, element);
  // A vector cannot hold complex numbers.
  if (isa<TensorType>(argument) || isa<TensorType>(result) ||
      (isa<ComplexType>(element) && isa<VectorType>(result)))
    return RankedTensorType::get(shape, element);
  if (isa<VectorType>(argument) || isa<VectorType>(result))
    return VectorType::get(shape, element);
  return element;
}

LogicalResult AutodiffOp::verifySymbolUses(SymbolTableCollection &symbols) {
  RequestVerifier request(*this, getCalleeAttr());
  if (failed(request.resolve(symbols)) ||
      failed(request.readPorts(getArgActivities(),
                               request.callee.getArgumentTypes(), "argument",
                               request.arguments)))
    return failure();
  for (const Port &port : request.arguments) {
    request.operandSlots.push_back({port.type, port.name});
    if (port.activity == Activity::Const)
      continue;
    if (port.activity != Activity::Active)
      return request.refuse(port) << "'ad.autodiff' sets up its own seeds and "
                                     "shadows; use 'active' or 'const'";
    if (!holdsFloats(port.type) && !holdsMemory(port.type))
      return request.refuse(port)
             << port.type << " has no derivative; use 'const'";
    if (!hasFloatShape(port.type))
      return request.refuse(port) << port.type << " is not a float or a ranked "
                                  << "array of floats; use 'ad.reverse'";
  }
  for (auto [i, type] : llvm::enumerate(request.callee.getResultTypes())) {
    if (!holdsFloats(type) && !holdsMemory(type))
      continue;
    if (!hasFloatShape(type) || isa<ComplexType>(getElementTypeOrSelf(type)))
      return emitOpError() << "result #" << i << " of " << getCalleeAttr()
                           << " has type " << type
                           << ", which is not a real float, "
                           << "or a ranked array of them; use 'ad.forward'";
    for (const Port &port : request.arguments)
      if (port.activity == Activity::Active)
        request.resultSlots.push_back(
            {getDerivativeType(type, port.type),
             ("the derivative of result #" + Twine(i) + " by " + port.name)
                 .str()});
  }
  return request.checkSlots(getInputs().getTypes());
}

LogicalResult StopGradientOp::verify() {
  if (holdsMemory(getType()))
    return emitOpError() << "takes a value, but " << getType()
                         << " is memory; apply it to what is loaded";
  return success();
}
