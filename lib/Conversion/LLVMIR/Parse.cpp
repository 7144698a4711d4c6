// Matching a request's markers and operands with its function's parameters.

#include "ABI.h"
#include "Request.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InstIterator.h"

namespace llvm::ad {
namespace {

/// A marker that gives one parameter its activity.
struct ActivityMarker {
  Activity activity;
  bool strided = false;
};

std::optional<ActivityMarker> getActivityMarker(StringRef name) {
  return StringSwitch<std::optional<ActivityMarker>>(name)
      .Case("enzyme_const", ActivityMarker{Activity::Const})
      .Case("enzyme_out", ActivityMarker{Activity::Active})
      .Case("enzyme_dup", ActivityMarker{Activity::Dup})
      .Case("enzyme_dupnoneed", ActivityMarker{Activity::DupNoNeed})
      .Case("enzyme_dupv", ActivityMarker{Activity::Dup, true})
      .Case("enzyme_dupnoneedv", ActivityMarker{Activity::DupNoNeed, true})
      .Default(std::nullopt);
}

/// The operands that are still to be matched.
struct Cursor {
  SmallVector<unsigned> operands;
  unsigned position = 0;
  /// How much of a struct in memory has been matched with registers.
  uint64_t offset = 0;

  bool atEnd() const { return position == operands.size(); }
  unsigned peek() const { return operands[position]; }
};

class Parser {
public:
  Parser(CallBase &call, Mode mode, Function &callee)
      : call(call), layout(call.getDataLayout()), request{mode, &callee},
        name("'" + getSourceName(callee) + "'") {}

  Expected<Request> parse() {
    if (failed(parseOptions()) || failed(parseResultActivity()) ||
        failed(parseParameters()) || failed(parseTail()))
      return createStringError(message);
    return request;
  }

private:
  LogicalResult fail(const Twine &text) {
    message = text.str();
    return failure();
  }
  std::string markerAt(unsigned index) {
    return getMarkerName(trace(call.getArgOperand(index)));
  }
  ConstantInt *constantAt(unsigned index) {
    return dyn_cast<ConstantInt>(trace(call.getArgOperand(index)));
  }
  bool isForward() const {
    return request.mode == Mode::Forward || request.mode == Mode::SplitForward;
  }
  bool isSplit() const {
    return request.mode != Mode::Forward && request.mode != Mode::Reverse;
  }

  LogicalResult parseOptions();
  LogicalResult parseValuedOption(StringRef marker, unsigned index);
  LogicalResult parseResultActivity();
  LogicalResult parseParameters();
  LogicalResult parseParameter(Argument &formal, const std::string &what);
  LogicalResult checkActivity(Argument &formal, ActivityMarker marker,
                              const std::string &what);
  LogicalResult parseTail();
  bool converts(unsigned index, Type *type);
  FailureOr<Operand> take(Cursor &cursor, Type *type, const Twine &what,
                          bool inMemory = false, bool byReference = false);

  CallBase &call;
  const DataLayout &layout;
  Request request;
  std::string name, message;
  Cursor primals, shadows;
  bool interleaved = false, noResult = false;
  std::optional<bool> activeResult;
  ActivityMarker previous{Activity::Dup};
};

} // namespace

bool isKnownMarker(StringRef name) {
  static constexpr StringLiteral options[] = {
      "width", "tape", "allocated", "primal_return", "const_return",
      "active_return", "dup_return", "noret", "nofree", "interleave", "byref",
      // These ask for what always holds.
      "runtime_activity", "strong_zero", "not_overwritten"};
  return getActivityMarker(name) ||
         (name.consume_front("enzyme_") && is_contained(options, name));
}

LogicalResult Parser::parseValuedOption(StringRef marker, unsigned index) {
  bool isTape = marker == "enzyme_tape";
  if (index == call.arg_size() || !markerAt(index).empty() ||
      !(isTape ? call.getArgOperand(index)->getType()->isPointerTy()
               : call.getArgOperand(index)->getType()->isIntegerTy()))
    return fail(marker + " must be followed by " +
                (isTape ? "a pointer" : "an integer"));
  ConstantInt *number = constantAt(index);
  if (marker == "enzyme_width") {
    if (!number || number->isZero() || number->getValue().ugt(1 << 16))
      return fail("enzyme_width must be followed by a positive constant");
    request.width = number->getZExtValue();
    return success();
  }
  if (!isSplit())
    return fail(marker + " is only for the two halves of split mode");
  if (isTape) {
    request.tape = Operand{index};
    request.tapeInBlock = true;
  } else if (number && number->getValue().slt(tapeBlockSize)) {
    return fail("enzyme_allocated gives " + Twine(number->getSExtValue()) +
                " bytes, which is too small: the tape needs " +
                Twine(tapeBlockSize) + "; ask __enzyme_augmentsize");
  }
  return success();
}

/// Takes out the markers that speak of the whole call, wherever they are.
LogicalResult Parser::parseOptions() {
  StringSet<> seen;
  for (unsigned index = getCalleeIndex(call) + 1; index < call.arg_size();
       ++index) {
    std::string marker = markerAt(index);
    if (marker.empty() || marker == "enzyme_byref" ||
        getActivityMarker(marker)) {
      (interleaved ? shadows : primals).operands.push_back(index);
    } else if (marker == "enzyme_width" || marker == "enzyme_tape" ||
               marker == "enzyme_allocated") {
      if (!seen.insert(marker).second)
        return fail(marker + " may appear only once");
      if (failed(parseValuedOption(marker, ++index)))
        return failure();
    } else if (marker == "enzyme_primal_return") {
      if (isSplit())
        return fail("enzyme_primal_return is not for split mode: "
                    "__enzyme_augmentfwd gives the value");
      request.returnsPrimal = true;
    } else if (marker == "enzyme_const_return") {
      activeResult = false;
    } else if (marker == "enzyme_active_return" ||
               marker == "enzyme_dup_return") {
      activeResult = true;
    } else if (marker == "enzyme_noret") {
      noResult = true;
    } else if (marker == "enzyme_nofree") {
      request.keepTape = true;
    } else if (marker == "enzyme_interleave") {
      interleaved = true;
    } else if (!isKnownMarker(marker)) {
      return fail("unknown marker '" + marker +
                  "'; rename the variable if it is an ordinary argument");
    }
  }
  return success();
}

LogicalResult Parser::parseResultActivity() {
  Type *type = getResultType(*request.callee);
  if (request.mode == Mode::Record)
    request.returnsPrimal = !noResult;
  if (type->isVoidTy()) {
    request.returnsPrimal = false;
    return success();
  }
  bool byDefault = true;
  if (type->isPointerTy())
    byDefault = request.mode != Mode::Reverse;
  // An integer may be a small struct with floats in it.
  if (type->isIntOrIntVectorTy())
    byDefault = request.mode == Mode::Forward && !request.returnsPrimal &&
                call.getType() == type;
  request.activeResult = activeResult.value_or(byDefault);

  if (!request.callee->hasStructRetAttr() || !request.activeResult ||
      isForward())
    return success();
  for (unsigned lane = 0; lane < request.width; ++lane) {
    FailureOr<Operand> seed =
        take(primals, PointerType::getUnqual(call.getContext()),
             "the pointer to the seed of the struct that " + name + " returns");
    if (failed(seed))
      return failure();
    request.seeds.push_back(*seed);
  }
  return success();
}

/// Whether the operand stands for a value of `type`, allowing for what `...`
/// promotes and for literals.
bool Parser::converts(unsigned index, Type *type) {
  Value *operand = call.getArgOperand(index);
  Type *given = operand->getType();
  if (given == type)
    return true;
  if (given->isDoubleTy() && type->isFloatTy())
    return isa<ConstantFP, FPExtInst>(operand);
  if (!given->isIntegerTy())
    return false;
  ConstantInt *literal = constantAt(index);
  if (type->isPointerTy())
    return literal && literal->isZero();
  return type->isIntegerTy() &&
         (type->isIntegerTy(1) || (literal && !literal->isNegative()) ||
          (given->isIntegerTy(32) && type->getIntegerBitWidth() < 32));
}

FailureOr<Operand> Parser::take(Cursor &cursor, Type *type, const Twine &what,
                                bool inMemory, bool byReference) {
  if (cursor.atEnd())
    return fail("too few arguments: " + what + " is missing");
  unsigned index = cursor.peek();
  if (std::string marker = markerAt(index); !marker.empty())
    return fail(what + " is missing: found " + marker + " in its place");

  // The markers can use up the registers in which the function gets a struct.
  if (Type *record = call.getParamByValType(index); record && !inMemory) {
    Operand piece{index, cursor.offset};
    uint64_t size = layout.getTypeAllocSize(record);
    if (size > 16 && !type->isVectorTy())
      return fail(what + " must be a " + describe(type) +
                  ", but a struct is passed by value");
    cursor.offset += alignTo(layout.getTypeAllocSize(type).getFixedValue(), 8);
    if (cursor.offset >= size) {
      cursor.offset = 0;
      ++cursor.position;
    }
    return piece;
  }

  ++cursor.position;
  Type *given = call.getArgOperand(index)->getType();
  if (byReference && !inMemory && given->isPointerTy())
    return Operand{index, 0};
  if (!converts(index, type))
    return fail(what + " must be a " + describe(type) + ", but a " +
                describe(given) + " is passed");
  return Operand{index};
}

LogicalResult Parser::checkActivity(Argument &formal, ActivityMarker marker,
                                    const std::string &what) {
  Type *type = formal.getType();
  if (marker.activity == Activity::Active) {
    if (type->isPointerTy())
      return fail("enzyme_out is for floating values, but " + what + " is " +
                  (formal.hasByValAttr() ? "a struct in memory" : "a pointer") +
                  "; use enzyme_dup and pass a pointer to its shadow after it");
    if (!type->isFPOrFPVectorTy())
      return fail("enzyme_out is for floating values, but " + what + " is a " +
                  describe(type) + "; use enzyme_const");
    if (isForward())
      return fail("enzyme_out is for reverse mode; use enzyme_dup for " + what +
                  " and pass its tangent after it");
  } else if (marker.activity != Activity::Const) {
    if (marker.strided && !type->isPointerTy())
      return fail("enzyme_dupv is for pointers, but " + what + " is a " +
                  describe(type));
    if (type->isFPOrFPVectorTy() && !isForward() &&
        request.mode != Mode::Record)
      return fail("in reverse mode enzyme_dup is for pointers, but " + what +
                  " is a " + describe(type) +
                  "; use enzyme_out, and its gradient is returned");
  }
  return success();
}

/// Whether a derivative of the function for each use of it costs little.
static bool isSmallLeaf(const Function &function) {
  constexpr unsigned maxInstructions = 200;
  return !function.isDeclaration() &&
         function.getInstructionCount() <= maxInstructions &&
         none_of(instructions(function), [](const Instruction &each) {
           auto *call = dyn_cast<CallBase>(&each);
           Function *callee = call ? call->getCalledFunction() : nullptr;
           return call && !(callee && callee->isDeclaration());
         });
}

LogicalResult Parser::parseParameter(Argument &formal,
                                     const std::string &what) {
  Type *type = formal.getType();
  std::optional<ActivityMarker> marker;
  std::optional<unsigned> stride;
  bool byReference = false;
  while (!primals.atEnd() && !markerAt(primals.peek()).empty()) {
    std::string text = markerAt(primals.peek());
    std::optional<ActivityMarker> next = getActivityMarker(text);
    if (marker && next)
      break;
    ++primals.position;
    if (next)
      marker = next;
    byReference |= !next;
    if (next && !next->strided)
      continue;
    if (primals.atEnd() ||
        !call.getArgOperand(primals.peek())->getType()->isIntegerTy())
      return fail(text + " must be followed by a size in bytes");
    if (next)
      stride = primals.peek();
    ++primals.position;
  }

  if (!marker && interleaved)
    marker = ActivityMarker{previous.activity};
  else if (!marker && type->isFPOrFPVectorTy())
    marker = ActivityMarker{isForward() ? Activity::Dup : Activity::Active};
  else if (!marker)
    marker =
        ActivityMarker{type->isPointerTy() ? Activity::Dup : Activity::Const};
  previous = *marker;
  if (failed(checkActivity(formal, *marker, what)))
    return failure();

  bool inMemory = formal.hasByValAttr();
  FailureOr<Operand> primal = take(primals, type, what, inMemory, byReference);
  if (failed(primal))
    return failure();
  Parameter &parameter = request.parameters.emplace_back(
      Parameter{&formal, marker->activity, *primal});
  // The halves of split mode must agree on their root.
  if (Value *value = trace(call.getArgOperand(primal->index));
      !isSplit() && value->getType() == type && !primal->offset &&
      (isa<Function>(value) ||
       (isa<ConstantInt>(value) && marker->activity == Activity::Const)))
    parameter.known = cast<Constant>(value);
  if (marker->activity == Activity::Const ||
      marker->activity == Activity::Active)
    return success();

  std::string shadowName =
      (type->isFPOrFPVectorTy() ? "the tangent of " : "the shadow of ") + what;
  for (unsigned lane = 0; lane < request.width; ++lane) {
    if (stride && lane > 0) {
      parameter.shadows.push_back(
          {parameter.shadows.front().index, std::nullopt, stride, lane});
      continue;
    }
    FailureOr<Operand> shadow = take(interleaved ? shadows : primals, type,
                                     shadowName, inMemory, byReference);
    if (failed(shadow))
      return failure();
    if (inMemory && call.isByValArgument(shadow->index) && !isForward() &&
        request.mode != Mode::Record)
      return fail(shadowName + " is passed by value, so its gradient would be "
                               "lost; pass a pointer to it");
    parameter.shadows.push_back(*shadow);
  }
  // LLVM may not drop the products with a zero in a unit vector, but we may.
  auto isZero = [&](const Operand &tangent) {
    auto *literal = dyn_cast<ConstantFP>(call.getArgOperand(tangent.index));
    return literal && literal->isZero();
  };
  if (request.mode == Mode::Forward && all_of(parameter.shadows, isZero) &&
      isSmallLeaf(*request.callee)) {
    parameter.activity = Activity::Const;
    parameter.shadows.clear();
  }
  // A recording serves both modes, and takes no tangents.
  if (request.mode == Mode::Record && type->isFPOrFPVectorTy()) {
    parameter.activity = Activity::Active;
    parameter.shadows.clear();
  }
  return success();
}

LogicalResult Parser::parseParameters() {
  unsigned number = 0;
  for (Argument &formal : request.callee->args())
    if (!formal.hasStructRetAttr() &&
        failed(parseParameter(formal, "argument " + std::to_string(++number) +
                                          " of " + name)))
      return failure();
  return success();
}

/// The seeds and the tape of a second half, and then nothing.
LogicalResult Parser::parseTail() {
  Cursor &rest = interleaved ? shadows : primals;
  if (request.mode == Mode::SplitReverse && request.activeResult) {
    for (unsigned lane = 0; lane < request.width; ++lane) {
      for (Leaf leaf : getLeaves(request.callee->getReturnType(), layout)) {
        if (!leaf.type->isFPOrFPVectorTy())
          continue;
        FailureOr<Operand> seed =
            take(rest, leaf.type, "the seed of the result of " + name);
        if (failed(seed))
          return failure();
        request.seeds.push_back(*seed);
      }
    }
  }
  if (isSplit() && request.mode != Mode::Record && !request.tape) {
    FailureOr<Operand> tape =
        take(rest, PointerType::getUnqual(call.getContext()), "the tape");
    if (failed(tape))
      return failure();
    request.tape = *tape;
  }
  if (primals.atEnd() && shadows.atEnd())
    return success();
  if (request.callee->isVarArg())
    return fail(name + " is variadic; differentiate a function that calls it");
  return fail("too many arguments: " + name + " takes " +
              Twine(request.parameters.size()) +
              ", and only enzyme_dup arguments are followed by a shadow");
}

Expected<Request> parseRequest(CallBase &call, Mode mode, Function &callee) {
  return Parser(call, mode, callee).parse();
}

} // namespace llvm::ad
