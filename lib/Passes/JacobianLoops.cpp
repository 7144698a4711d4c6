// Expands an `ad.autodiff` whose derivatives are large, or of a size that only
// the run knows. The function runs once, and its tape is replayed in a loop.

#include "Autodiff.h"
#include "Passes/Stages.h"
#include "Rules/Arrays.h"
#include "Rules/MemRefUtils.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the code shows that a function allocates its result `number`.
static bool returnsNewBuffer(Operation *symbol, unsigned number,
                             unsigned depth = 0) {
  constexpr unsigned maxCallDepth = 8;
  auto function = dyn_cast_or_null<func::FuncOp>(symbol);
  if (!function || function.isExternal() || depth == maxCallDepth)
    return false;
  return llvm::all_of(function.getOps<func::ReturnOp>(), [&](auto exit) {
    Value buffer = exit.getOperand(number);
    while (auto cast = buffer.getDefiningOp<memref::CastOp>())
      buffer = cast.getSource();
    if (auto call = buffer.getDefiningOp<func::CallOp>())
      return returnsNewBuffer(
          SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr()),
          cast<OpResult>(buffer).getResultNumber(), depth + 1);
    return isa_and_nonnull<memref::AllocOp, AutodiffOp>(buffer.getDefiningOp());
  });
}

/// Only values take seeds, so this gives the returned memrefs as tensors.
static FunctionOpInterface returnValues(FunctionOpInterface callee) {
  SmallVector<Type> types(callee.getResultTypes());
  if (llvm::none_of(types, isMemoryType))
    return callee;
  for (Type &type : types)
    if (auto buffer = dyn_cast<MemRefType>(type))
      type = RankedTensorType::get(buffer.getShape(), buffer.getElementType());
  SymbolTable symbols(callee->getParentOp());
  func::FuncOp wrapper = createDerivedFunction(
      callee, "values", callee.getArgumentTypes(), types, symbols);
  auto b = ImplicitLocOpBuilder::atBlockEnd(callee.getLoc(), &wrapper.front());
  SmallVector<Value> results =
      createCall(b, b.getLoc(), callee, wrapper.getArguments());
  llvm::SetVector<Value> owned;
  for (auto [i, result] : llvm::enumerate(results)) {
    if (!isMemoryType(result.getType()))
      continue;
    if (returnsNewBuffer(callee, i))
      owned.insert(result);
    result = bufferization::ToTensorOp::create(b, types[i], result, true);
  }
  for (Value buffer : owned)
    memref::DeallocOp::create(b, buffer);
  func::ReturnOp::create(b, results);
  return wrapper;
}

namespace {
class JacobianLoops {
public:
  JacobianLoops(AutodiffOp op, FunctionOpInterface callee)
      : op(op), b(op.getLoc(), op), callee(returnValues(callee)),
        activities(getActivities(op.getArgActivities())) {}

  SmallVector<Value> run(bool byColumns);

private:
  void record();
  SmallVector<Value> replay(bool forwards, ArrayRef<Value> directions);
  void sweep(bool byColumns, unsigned port);

  Sizes sizesOf(Value value) {
    return isa<ShapedType>(value.getType()) ? getSizes(b, value) : Sizes();
  }
  Value zeroLike(Value value) {
    return createZero(b, b.getLoc(), value.getType(),
                      createDynamicSizes(b, b.getLoc(), value));
  }
  SmallVector<Value> origin(Type type) {
    return SmallVector<Value>(cast<ShapedType>(type).getRank(),
                              arith::ConstantIndexOp::create(b, 0));
  }
  Value toArray(Value value);
  Value fromArray(Value array, Type type);
  ArrayAttr resultActivities(Activity floats, Activity others) {
    return getActivitiesAttr(
        b.getContext(),
        llvm::map_to_vector(callee.getResultTypes(), [&](Type type) {
          return isFloatLike(type) ? floats : others;
        }));
  }

  AutodiffOp op;
  ImplicitLocOpBuilder b;
  FunctionOpInterface callee;
  SmallVector<Activity> activities;
  Value tape;
  /// The active arguments with their shadows or null, and the float results.
  SmallVector<Value> arguments, shadows, results;
  /// One array per result and active argument.
  SmallVector<Value> jacobians;
};
} // namespace

/// Only a tensor takes an index that is not a constant in each axis.
Value JacobianLoops::toArray(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return value;
  Value empty = createArray(b, sizesOf(value), type.getElementType(), false);
  return vector::TransferWriteOp::create(b, value, empty, origin(type))
      .getResult();
}

Value JacobianLoops::fromArray(Value array, Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector::TransferReadOp::create(
        b, vector, array, origin(type),
        createZero(b, b.getLoc(), vector.getElementType()));
  return isa<ShapedType>(type) ? array : readElement(b, array, {});
}

void JacobianLoops::record() {
  SmallVector<Value> operands;
  for (auto [input, activity] : llvm::zip(op.getInputs(), activities)) {
    operands.push_back(input);
    if (activity != Activity::Active)
      continue;
    arguments.push_back(input);
    shadows.emplace_back();
    if (isMemoryType(input.getType())) {
      activity = Activity::Dup;
      operands.push_back(shadows.back() = createAutodiffShadow(b, input));
    }
  }
  SmallVector<Type> types{b.getType<LLVM::LLVMPointerType>()};
  llvm::copy_if(callee.getResultTypes(), std::back_inserter(types),
                isFloatLike);
  auto first = RecordOp::create(
      b, types, callee.getName(), operands,
      getActivitiesAttr(b.getContext(), activities),
      resultActivities(Activity::Active, Activity::ConstNoNeed));
  tape = first.getResult(0);
  results = first.getResults().drop_front();
}

/// Takes a tangent per argument and gives one per result, or the reverse.
SmallVector<Value> JacobianLoops::replay(bool forwards,
                                         ArrayRef<Value> directions) {
  SmallVector<Value> operands;
  SmallVector<Activity> given(activities);
  SmallVector<Type> adjointTypes;
  unsigned port = 0;
  for (auto [input, activity] : llvm::zip(op.getInputs(), given)) {
    operands.push_back(input);
    if (activity == Activity::Const)
      continue;
    if (forwards) {
      activity = Activity::Dup;
      operands.push_back(directions[port]);
    } else if (shadows[port]) {
      fillWithZeros(b, operands.emplace_back(shadows[port]));
    } else {
      adjointTypes.push_back(input.getType());
    }
    ++port;
  }
  ArrayAttr list = getActivitiesAttr(b.getContext(), given);
  if (forwards)
    return ForwardOp::create(
               b, ValueRange(results).getTypes(), callee.getName(), operands,
               list,
               resultActivities(Activity::DupNoNeed, Activity::ConstNoNeed), 1,
               tape, /*keep_tape=*/true)
        .getResults();
  llvm::append_range(operands, directions);
  ValueRange adjoints =
      ReverseOp::create(
          b, adjointTypes, callee.getName(), operands, list,
          resultActivities(Activity::ActiveNoNeed, Activity::ConstNoNeed), 1,
          tape, /*keep_tape=*/true)
          .getResults();
  SmallVector<Value> all(shadows);
  for (Value &each : all)
    if (!each) {
      each = adjoints.front();
      adjoints = adjoints.drop_front();
    }
  return all;
}

/// Fills the columns of one argument, or the rows of one result.
void JacobianLoops::sweep(bool byColumns, unsigned port) {
  ArrayRef<Value> seeded = byColumns ? arguments : results;
  SmallVector<Value *> filled;
  for (size_t other : llvm::seq(byColumns ? results.size() : arguments.size()))
    filled.push_back(&jacobians[byColumns ? (other * arguments.size()) + port
                                          : (port * arguments.size()) + other]);
  auto isTensor = [](Value array) { return isa<TensorType>(array.getType()); };
  auto tensors = [&] {
    return llvm::filter_to_vector(llvm::make_pointee_range(filled), isTensor);
  };
  auto rebind = [&](ValueRange values) {
    for (Value *array : filled)
      if (isTensor(*array)) {
        *array = values.front();
        values = values.drop_front();
      }
  };

  auto oneLine = [&](ValueRange at, ValueRange carried) {
    rebind(carried);
    auto directions =
        llvm::map_to_vector(seeded, [&](Value each) { return zeroLike(each); });
    Type type = seeded[port].getType();
    Value unit = arith::ConstantOp::create(
        b, b.getFloatAttr(getElementTypeOrSelf(type), 1));
    if (isa<ShapedType>(type))
      unit =
          fromArray(writeElement(b, unit, toArray(directions[port]), at), type);
    directions[port] = unit;
    for (auto [array, found] :
         llvm::zip(filled, replay(byColumns, directions))) {
      Value line = toArray(found), whole = *array;
      SmallVector<Value> inits(isTensor(whole), whole);
      auto copyOne = [&](ValueRange along, ValueRange sum) {
        SmallVector<Value> place(byColumns ? along : at);
        llvm::append_range(place, byColumns ? at : along);
        Value element = convertFloat(b, readElement(b, line, along),
                                     getElementTypeOrSelf(whole));
        return SmallVector<Value>(
            sum.size(),
            writeElement(b, element, sum.empty() ? whole : sum[0], place));
      };
      for (Value next : buildLoops(b, sizesOf(line), inits, copyOne))
        *array = next;
    }
    return SmallVector<Value>(tensors());
  };
  rebind(buildLoops(b, sizesOf(seeded[port]), tensors(), oneLine));
}

SmallVector<Value> JacobianLoops::run(bool byColumns) {
  record();
  for (Value result : results)
    for (Value argument : arguments) {
      Type type = op.getType(jacobians.size());
      Sizes sizes = sizesOf(result);
      llvm::append_range(sizes, sizesOf(argument));
      SmallVector<Value> dynamic = decomposeMixedValues(sizes).second;
      auto buffer = dyn_cast<MemRefType>(type);
      jacobians.push_back(
          buffer ? memref::AllocOp::create(b, buffer, dynamic)
                 : createArray(b, sizes, getElementTypeOrSelf(type), false));
    }
  for (unsigned port : llvm::seq(byColumns ? arguments.size() : results.size()))
    sweep(byColumns, port);
  TapeReleaseOp::create(b, tape);
  for (Value shadow : shadows)
    if (shadow)
      freeAutodiffShadow(b, shadow);
  for (auto [array, type] : llvm::zip(jacobians, op.getResultTypes()))
    array = fromArray(array, type);
  return jacobians;
}

SmallVector<Value> ad::buildJacobianLoops(AutodiffOp op,
                                          FunctionOpInterface callee,
                                          bool byColumns) {
  op.getContext()->loadDialect<bufferization::BufferizationDialect>();
  return JacobianLoops(op, callee).run(byColumns);
}
