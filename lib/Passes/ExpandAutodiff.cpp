// Expands `ad.autodiff` into the requests that take seeds and shadows.
//
// The function runs once. Forward mode carries one direction per input float,
// and reverse mode one per output float; the narrower of the two is used.
// Where both would be wide, JacobianLoops.cpp takes over.

#include "Autodiff.h"
#include "Conversion/Structure.h"
#include "Rules/Arrays.h"
#include "Rules/MemRefUtils.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

/// The widest request that the verifiers accept.
static constexpr int64_t maxWidth = 1024;
/// Each direction is a copy of the linear code, so more than this make a loop.
static constexpr int64_t maxUnrolled = 8;

static ArrayRef<int64_t> getShape(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.getShape() : ArrayRef<int64_t>();
}

/// The number of floats in a value of `type`, capped just above the widest
/// request. An unknown number counts as too many.
static int64_t countFloats(Type type) {
  const int64_t tooMany = maxWidth + 1;
  int64_t count = 1;
  for (int64_t size : getShape(type))
    count = ShapedType::isDynamic(size)
                ? tooMany
                : std::min(count * std::min(size, tooMany), tooMany);
  return count;
}

static SmallVector<int64_t> getPosition(int64_t number, Type type) {
  return getShape(type).empty()
             ? SmallVector<int64_t>()
             : delinearize(number, computeStrides(getShape(type)));
}

Value ad::createAutodiffShadow(ImplicitLocOpBuilder &builder, Value memory) {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  auto type = cast<MemRefType>(memory.getType());
  Value shadow;
  if (type.getLayout().isIdentity()) {
    shadow = memref::AllocOp::create(
        builder, type, decomposeMixedValues(getSizes(builder, memory)).second);
  } else {
    auto layout = memref::ExtractStridedMetadataOp::create(builder, memory);
    Value length = arith::AddIOp::create(builder, layout.getOffset(), index(1));
    for (auto [size, stride] :
         llvm::zip(layout.getSizes(), layout.getStrides())) {
      Value steps = arith::SubIOp::create(builder, size, index(1));
      Value reach = arith::MulIOp::create(builder, steps, stride);
      length = arith::AddIOp::create(
          builder, length, arith::MaxSIOp::create(builder, reach, index(0)));
    }
    auto flat =
        MemRefType::get({ShapedType::kDynamic}, type.getElementType(),
                        MemRefLayoutAttrInterface(), type.getMemorySpace());
    shadow = memref::ReinterpretCastOp::create(
        builder, type, memref::AllocOp::create(builder, flat, length),
        layout.getConstifiedMixedOffset(), layout.getConstifiedMixedSizes(),
        layout.getConstifiedMixedStrides());
  }
  fillWithZeros(builder, shadow);
  return shadow;
}

void ad::freeAutodiffShadow(ImplicitLocOpBuilder &builder, Value shadow) {
  auto view = shadow.getDefiningOp<memref::ReinterpretCastOp>();
  memref::DeallocOp::create(builder, view ? view.getSource() : shadow);
}

Value ad::convertFloat(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  // Formats of one width, such as f16 and bf16, meet in a wider one.
  unsigned width = type.getIntOrFloatBitWidth();
  if (value.getType().getIntOrFloatBitWidth() == width)
    value = arith::ExtFOp::create(builder, builder.getF64Type(), value);
  if (value.getType().getIntOrFloatBitWidth() < width)
    return arith::ExtFOp::create(builder, type, value);
  return arith::TruncFOp::create(builder, type, value);
}

namespace {
/// Which modes the custom rules that a function reaches allow.
struct Modes {
  bool forward = true, reverse = true;
  /// A reverse rule may free what its tape holds, so it runs once per tape.
  bool hasRules = false;
};
} // namespace

static Modes findModes(Operation *callee) {
  Modes modes;
  llvm::SetVector<Operation *> reached;
  reached.insert(callee);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *function = reached[i];
    bool forward = function->hasAttr(attr::forwardRule);
    bool reverse = function->hasAttr(attr::reverseRule);
    if (forward || reverse)
      modes = {modes.forward && forward, modes.reverse && reverse, true};
    else if (!function->hasAttr(attr::inactive))
      function->walk([&](CallOpInterface call) {
        if (Operation *next = call.resolveCallable())
          reached.insert(next);
      });
  }
  return modes;
}

namespace {
class Expander {
public:
  Expander(AutodiffOp op, FunctionOpInterface callee);

  LogicalResult run();

private:
  void expandForward(int64_t width);
  void expandReverse(int64_t width);

  Value createUnit(Type type, int64_t number);
  Value extractFloat(Value value, ArrayRef<int64_t> position, Type type);
  Value assemble(Type type, ArrayRef<Value> floats);
  Value stackRows(Type type, Type resultType, Value argument, ValueRange rows);
  Value createEmpty(ShapedType type, Value argument);

  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }

  SmallVector<Value> indices(ArrayRef<int64_t> position) {
    return llvm::map_to_vector(position, [&](int64_t i) { return index(i); });
  }

  SmallVector<Activity> getResultActivities(Activity differentiated) const {
    return llvm::map_to_vector(allResultTypes, [&](Type type) {
      return isFloatLike(type) && !resultTypes.empty() ? differentiated
                                                       : Activity::ConstNoNeed;
    });
  }

  AutodiffOp op;
  FunctionOpInterface callee;
  ImplicitLocOpBuilder builder;
  SmallVector<Activity> activities;
  SmallVector<Value> activeInputs;
  SmallVector<Type> allResultTypes, resultTypes;
  /// One per result and active argument.
  SmallVector<Value> derivatives;
};
} // namespace

Expander::Expander(AutodiffOp op, FunctionOpInterface callee)
    : op(op), callee(callee), builder(op.getLoc(), op),
      activities(getActivities(op.getArgActivities())),
      allResultTypes(callee.getResultTypes()),
      resultTypes(llvm::make_filter_range(allResultTypes, isFloatLike)) {
  for (auto [input, activity] : llvm::zip(op.getInputs(), activities))
    if (activity == Activity::Active)
      activeInputs.push_back(input);
}

/// A constant whose float of this number is 1, if it has one; the rest are 0.
Value Expander::createUnit(Type type, int64_t number) {
  Type element = getElementTypeOrSelf(type);
  SmallVector<Attribute> floats;
  for (int64_t i = 0, count = countFloats(type); i < count; ++i)
    floats.push_back(builder.getFloatAttr(element, i == number ? 1 : 0));
  auto shaped = dyn_cast<ShapedType>(type);
  return arith::ConstantOp::create(
      builder, shaped ? DenseElementsAttr::get(shaped, floats)
                      : cast<TypedAttr>(floats.front()));
}

/// An uninitialised memref or tensor whose last sizes are those of `argument`.
Value Expander::createEmpty(ShapedType type, Value argument) {
  SmallVector<Value> sizes;
  for (auto [i, size] : llvm::enumerate(getShape(argument.getType()))) {
    if (ShapedType::isStatic(size))
      continue;
    if (isa<MemRefType>(type))
      sizes.push_back(memref::DimOp::create(builder, argument, i));
    else
      sizes.push_back(tensor::DimOp::create(builder, argument, i));
  }
  if (auto memref = dyn_cast<MemRefType>(type))
    return memref::AllocOp::create(builder, memref, sizes);
  return tensor::EmptyOp::create(builder, type, sizes);
}

/// The float of `value` at `position`, converted to `type`.
Value Expander::extractFloat(Value value, ArrayRef<int64_t> position,
                             Type type) {
  if (isa<VectorType>(value.getType()))
    value = vector::ExtractOp::create(builder, value, position);
  else if (isa<TensorType>(value.getType()))
    value = tensor::ExtractOp::create(builder, value, indices(position));
  return convertFloat(builder, value, type);
}

Value Expander::assemble(Type type, ArrayRef<Value> floats) {
  if (isa<VectorType>(type))
    return vector::FromElementsOp::create(builder, type, floats);
  if (isa<TensorType>(type))
    return tensor::FromElementsOp::create(builder, type, floats);
  return floats.front();
}

/// Builds a derivative of `type` from the gradients, by `argument`, of each
/// float of a result. Frees the gradients that are memory.
Value Expander::stackRows(Type type, Type resultType, Value argument,
                          ValueRange rows) {
  Type rowType = argument.getType();
  if (type == rowType && rows.size() == 1)
    return rows.front();
  if (!isa<MemRefType, TensorType>(rowType)) {
    SmallVector<Value> floats;
    auto vector = dyn_cast<VectorType>(rowType);
    for (Value row : rows)
      for (int64_t i = 0; i < (vector ? vector.getNumElements() : 1); ++i)
        floats.push_back(extractFloat(row, getPosition(i, rowType),
                                      getElementTypeOrSelf(type)));
    return assemble(type, floats);
  }
  Value whole = createEmpty(cast<ShapedType>(type), argument);
  for (auto [number, row] : llvm::enumerate(rows)) {
    SmallVector<int64_t> position = getPosition(number, resultType);
    if (isa<MemRefType>(type)) {
      forEachElement(builder, row, [&](ValueRange at) {
        SmallVector<Value> target = indices(position);
        llvm::append_range(target, at);
        memref::StoreOp::create(
            builder, memref::LoadOp::create(builder, row, at), whole, target);
      });
      freeAutodiffShadow(builder, row);
      continue;
    }
    size_t rank = getShape(type).size();
    OpFoldResult one = builder.getIndexAttr(1);
    SmallVector<OpFoldResult> sizes(position.size(), one);
    llvm::append_range(sizes, tensor::getMixedSizes(builder, op.getLoc(), row));
    position.resize(rank, 0);
    whole = tensor::InsertSliceOp::create(
        builder, row, whole, getAsIndexOpFoldResult(op.getContext(), position),
        sizes, SmallVector<OpFoldResult>(rank, one));
  }
  return whole;
}

void Expander::expandReverse(int64_t width) {
  SmallVector<Value> operands;
  SmallVector<Type> adjointTypes;
  SmallVector<SmallVector<Value>> gradients;
  for (auto [input, activity] : llvm::zip(op.getInputs(), activities)) {
    operands.push_back(input);
    if (activity != Activity::Active)
      continue;
    gradients.emplace_back();
    if (!isMemoryType(input.getType())) {
      adjointTypes.append(width, input.getType());
      continue;
    }
    activity = Activity::Dup;
    for (int64_t lane = 0; lane < width; ++lane)
      gradients.back().push_back(
          operands.emplace_back(createAutodiffShadow(builder, input)));
  }
  int64_t first = 0;
  for (Type type : resultTypes) {
    for (int64_t lane = 0; lane < width; ++lane)
      operands.push_back(createUnit(type, lane - first));
    first += countFloats(type);
  }
  MLIRContext *context = op.getContext();
  ValueRange adjoints =
      ReverseOp::create(builder, adjointTypes, op.getCallee(), operands,
                        getActivitiesAttr(context, activities),
                        getActivitiesAttr(context, getResultActivities(
                                                       Activity::ActiveNoNeed)),
                        width, Value())
          .getResults();
  for (SmallVector<Value> &lanes : gradients) {
    if (!lanes.empty())
      continue;
    lanes = adjoints.take_front(width);
    adjoints = adjoints.drop_front(width);
  }

  first = 0;
  for (Type type : resultTypes) {
    for (auto [input, lanes] : llvm::zip(activeInputs, gradients))
      derivatives.push_back(
          stackRows(op.getType(derivatives.size()), type, input,
                    ArrayRef(lanes).slice(first, countFloats(type))));
    first += countFloats(type);
  }
}

void Expander::expandForward(int64_t width) {
  SmallVector<Value> operands;
  int64_t first = 0;
  for (auto [input, activity] : llvm::zip(op.getInputs(), activities)) {
    operands.push_back(input);
    if (activity != Activity::Active)
      continue;
    activity = Activity::Dup;
    for (int64_t lane = 0; lane < width; ++lane)
      operands.push_back(createUnit(input.getType(), lane - first));
    first += countFloats(input.getType());
  }
  SmallVector<Type> tangentTypes;
  for (Type type : resultTypes)
    tangentTypes.append(width, type);
  MLIRContext *context = op.getContext();
  ValueRange tangents =
      ForwardOp::create(
          builder, tangentTypes, op.getCallee(), operands,
          getActivitiesAttr(context, activities),
          getActivitiesAttr(context, getResultActivities(Activity::DupNoNeed)),
          width, Value())
          .getResults();

  for (auto [number, resultType] : llvm::enumerate(resultTypes)) {
    ValueRange lanes = tangents.slice(number * width, width);
    for (Value input : activeInputs) {
      Type type = op.getType(derivatives.size());
      ValueRange columns = lanes.take_front(countFloats(input.getType()));
      lanes = lanes.drop_front(columns.size());
      if (type == resultType && columns.size() == 1) {
        derivatives.push_back(columns.front());
        continue;
      }
      SmallVector<Value> floats;
      for (int64_t row = 0; row < countFloats(resultType); ++row)
        for (Value column : columns)
          floats.push_back(extractFloat(column, getPosition(row, resultType),
                                        getElementTypeOrSelf(type)));
      derivatives.push_back(assemble(type, floats));
    }
  }
}

LogicalResult Expander::run() {
  Modes modes = findModes(callee);
  // Memrefs and complex numbers get their derivatives as adjoints.
  bool takesColumns = true;
  int64_t inputs = 0, outputs = 0;
  for (Value input : activeInputs) {
    auto memref = dyn_cast<MemRefType>(input.getType());
    if (memref && !memref.isStrided())
      return op.emitOpError() << "cannot make a shadow of " << memref
                              << ", which is not strided; use 'ad.reverse'";
    takesColumns &= !memref && isa<FloatType>(getElementTypeOrSelf(input));
    inputs += countFloats(input.getType());
  }
  for (Type type : allResultTypes)
    if (holdsNumbers(type))
      outputs += isMemoryType(type) ? maxWidth + 1 : countFloats(type);
  bool byColumns = takesColumns && inputs <= maxWidth && modes.forward &&
                   (inputs <= outputs || !modes.reverse);

  // Tangents of any size serve as they are if they have the derivative's type.
  bool hasPlainColumns = byColumns && activeInputs.size() == 1 && inputs == 1 &&
                         resultTypes.size() == op.getNumResults() &&
                         llvm::equal(resultTypes, op.getResultTypes());
  bool unrolls =
      outputs <= maxWidth &&
      (modes.hasRules || (byColumns ? inputs : outputs) <= maxUnrolled);
  if (op.getNumResults() == 0) {
    // Only the side effects are left, and they need no shadows.
    activities.assign(activities.size(), Activity::Const);
    resultTypes.clear();
    expandForward(1);
  } else if (!unrolls && !hasPlainColumns) {
    if (modes.hasRules)
      return op.emitOpError()
             << "needs the results of " << op.getCalleeAttr()
             << ", which reaches a custom rule, to be values of a fixed number "
             << "of floats, at most " << maxWidth
             << "; use 'ad.forward' or 'ad.reverse'";
    derivatives = buildJacobianLoops(op, callee, byColumns);
  } else if (byColumns) {
    expandForward(std::max<int64_t>(inputs, 1));
  } else {
    expandReverse(std::max<int64_t>(outputs, 1));
  }
  op->replaceAllUsesWith(derivatives);
  op.erase();
  return success();
}

LogicalResult ad::expandAutodiff(AutodiffOp op) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(
      op, op.getCalleeAttr());
  if (!callee)
    return op.emitOpError()
           << op.getCalleeAttr() << " does not name a function";
  op.getContext()->loadDialect<tensor::TensorDialect, vector::VectorDialect>();
  return Expander(op, callee).run();
}
