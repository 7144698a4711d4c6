// Expands `!llvm.struct` and `!llvm.array` values into their leaves, so that
// each leaf has its own activity, tangent and tape slot.

#include "Steps.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

/// Every leaf becomes an op, so the size of a value is bounded.
static constexpr uint64_t maxLeaves = 1 << 14;

static bool isAggregate(Type type) {
  return isa<LLVM::LLVMStructType, LLVM::LLVMArrayType>(type);
}

static bool hasAggregate(TypeRange types) {
  return llvm::any_of(types, isAggregate);
}

static uint64_t countLeaves(Type type) {
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(type))
    return llvm::SaturatingMultiply<uint64_t>(
        array.getNumElements(), countLeaves(array.getElementType()));
  auto record = dyn_cast<LLVM::LLVMStructType>(type);
  if (!record)
    return 1;
  uint64_t count = 0;
  for (Type member : record.getBody())
    count = llvm::SaturatingAdd(count, countLeaves(member));
  return count;
}

/// The number of the first leaf of the member of `type` at `position`.
static uint64_t findFirstLeaf(Type type, ArrayRef<int64_t> position) {
  uint64_t first = 0;
  for (int64_t index : position) {
    if (auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
      type = array.getElementType();
      first += index * countLeaves(type);
      continue;
    }
    ArrayRef<Type> members = cast<LLVM::LLVMStructType>(type).getBody();
    for (Type member : members.take_front(index))
      first += countLeaves(member);
    type = members[index];
  }
  return first;
}

namespace {
struct Leaf {
  Type type;
  SmallVector<int64_t, 4> position;
  /// Whether it lies in a packed struct, and so may be misaligned.
  bool packed = false;
};
} // namespace

static void appendLeaves(const Leaf &outer, SmallVectorImpl<Leaf> &leaves) {
  auto descend = [&](Type type, int64_t index, bool packed) {
    Leaf member{type, outer.position, outer.packed || packed};
    member.position.push_back(index);
    appendLeaves(member, leaves);
  };
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(outer.type)) {
    if (countLeaves(array) != 0)
      for (uint64_t i = 0; i < array.getNumElements(); ++i)
        descend(array.getElementType(), i, false);
  } else if (auto record = dyn_cast<LLVM::LLVMStructType>(outer.type)) {
    for (auto [i, member] : llvm::enumerate(record.getBody()))
      descend(member, i, record.isPacked());
  } else {
    leaves.push_back(outer);
  }
}

static SmallVector<Leaf> getLeaves(Type type) {
  SmallVector<Leaf> leaves;
  appendLeaves({type, {}}, leaves);
  return leaves;
}

static SmallVector<Type> expandTypes(TypeRange types) {
  SmallVector<Type> expanded;
  for (Type type : types)
    for (const Leaf &leaf : getLeaves(type))
      expanded.push_back(leaf.type);
  return expanded;
}

/// The value of one leaf of an aggregate constant, or null for an unusual one.
static Attribute getLeafAttribute(Attribute value, const Leaf &leaf,
                                  size_t number) {
  for (int64_t index : leaf.position)
    if (auto members = dyn_cast<ArrayAttr>(value))
      value = members[index];
    else if (auto text = dyn_cast<StringAttr>(value))
      return IntegerAttr::get(leaf.type, text.getValue()[index]);
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (elements && elements.getElementType() == leaf.type)
    return elements.getValues<Attribute>()[number];
  auto typed = dyn_cast<TypedAttr>(value);
  return typed && typed.getType() == leaf.type ? value : Attribute();
}

namespace {
/// Rewrites one function, visiting definitions before uses.
class Scalarizer {
public:
  Scalarizer(func::FuncOp function, const DenseSet<StringAttr> &expanded)
      : function(function), expanded(expanded), builder(function.getContext()),
        layout(DataLayout::closest(function)) {}

  void run();

private:
  void visitRegions(Operation *op, bool expandsArguments);
  void visit(Operation *op);
  bool passesValuesOn(Operation *op);
  bool expandValueOp(Operation *op);
  void expandAccess(Operation *op, Value address, Type type);
  bool expandConstant(LLVM::ConstantOp op);
  void keepOpaque(Operation *op);

  SmallVector<Value> expand(ValueRange values);
  SmallVector<Value> extract(Value aggregate);
  void define(ValueRange from, ValueRange to);

  func::FuncOp function;
  const DenseSet<StringAttr> &expanded;
  OpBuilder builder;
  DataLayout layout;
  DenseMap<Value, SmallVector<Value>> leavesOf;
  /// What has been replaced. It is erased last, since `leavesOf` refers to it.
  SmallVector<Operation *> oldOps;
  SmallVector<std::pair<Block *, unsigned>> oldArguments;
};
} // namespace

SmallVector<Value> Scalarizer::extract(Value aggregate) {
  return llvm::map_to_vector(
      getLeaves(aggregate.getType()), [&](Leaf &leaf) -> Value {
        return LLVM::ExtractValueOp::create(builder, aggregate.getLoc(),
                                            aggregate, leaf.position);
      });
}

SmallVector<Value> Scalarizer::expand(ValueRange values) {
  SmallVector<Value> leaves;
  for (Value value : values) {
    if (!isAggregate(value.getType()))
      leaves.push_back(value);
    else if (auto found = leavesOf.find(value); found != leavesOf.end())
      llvm::append_range(leaves, found->second);
    else // The result of an `llvm.invoke` in a guard.
      llvm::append_range(leaves, extract(value));
  }
  return leaves;
}

/// Records that `to` are the leaves of the values `from`, in order.
void Scalarizer::define(ValueRange from, ValueRange to) {
  for (Value value : from) {
    uint64_t count = countLeaves(value.getType());
    if (isAggregate(value.getType()))
      leavesOf[value] = to.take_front(count);
    else
      value.replaceAllUsesWith(to.front());
    to = to.drop_front(count);
  }
}

/// Whether `op` takes any list of values, so that leaves can stand in it.
bool Scalarizer::passesValuesOn(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return expanded.contains(call.getCalleeAttr().getAttr());
  if (isa<func::ReturnOp>(op))
    return expanded.contains(function.getSymNameAttr());
  if (isa<scf::YieldOp, scf::ConditionOp, YieldOp>(op))
    return isa<scf::IfOp, scf::ForOp, scf::WhileOp, InvokeOp>(
        op->getParentOp());
  return isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op);
}

void Scalarizer::expandAccess(Operation *op, Value address, Type type) {
  auto store = dyn_cast<LLVM::StoreOp>(op);
  SmallVector<Value> values =
      store ? expand(store.getValue()) : SmallVector<Value>();
  auto given = op->getAttrOfType<IntegerAttr>("alignment");
  bool isVolatile = op->hasAttr("volatile_");
  Location loc = op->getLoc();
  for (auto [i, leaf] : llvm::enumerate(getLeaves(type))) {
    SmallVector<LLVM::GEPArg> indices = {0};
    for (int64_t index : leaf.position)
      indices.push_back(static_cast<int32_t>(index));
    Value member =
        LLVM::GEPOp::create(builder, loc, address.getType(), type, address,
                            indices, LLVM::GEPNoWrapFlags::inbounds);
    uint64_t alignment =
        leaf.packed ? 1 : layout.getTypeABIAlignment(leaf.type);
    if (given)
      alignment = std::min<uint64_t>(alignment, given.getInt());
    if (store)
      LLVM::StoreOp::create(builder, loc, values[i], member, alignment,
                            isVolatile);
    else
      values.push_back(LLVM::LoadOp::create(builder, loc, leaf.type, member,
                                            alignment, isVolatile));
  }
  define(op->getResults(), values);
}

bool Scalarizer::expandConstant(LLVM::ConstantOp op) {
  SmallVector<Value> values;
  for (auto [i, leaf] : llvm::enumerate(getLeaves(op.getType()))) {
    Attribute value = getLeafAttribute(op.getValue(), leaf, i);
    if (!value)
      return false;
    values.push_back(
        LLVM::ConstantOp::create(builder, op.getLoc(), leaf.type, value));
  }
  define(op->getResults(), values);
  return true;
}

/// Expands an op that builds, picks or moves aggregates. Returns whether it is
/// one.
bool Scalarizer::expandValueOp(Operation *op) {
  if (auto extract = dyn_cast<LLVM::ExtractValueOp>(op)) {
    Value container = extract.getContainer();
    if (!leavesOf.contains(container))
      return false;
    define(op->getResults(),
           llvm::to_vector(ArrayRef(leavesOf[container])
                               .slice(findFirstLeaf(container.getType(),
                                                    extract.getPosition()),
                                      countLeaves(extract.getType()))));
  } else if (auto insert = dyn_cast<LLVM::InsertValueOp>(op)) {
    SmallVector<Value> leaves = expand(insert.getContainer());
    llvm::copy(expand(insert.getValue()),
               leaves.begin() +
                   findFirstLeaf(insert.getType(), insert.getPosition()));
    define(op->getResults(), leaves);
  } else if (auto load = dyn_cast<LLVM::LoadOp>(op)) {
    expandAccess(op, load.getAddr(), load.getType());
  } else if (auto store = dyn_cast<LLVM::StoreOp>(op)) {
    expandAccess(op, store.getAddr(), store.getValue().getType());
  } else if (auto constant = dyn_cast<LLVM::ConstantOp>(op)) {
    return expandConstant(constant);
  } else if (isa<LLVM::SelectOp, arith::SelectOp, LLVM::FreezeOp,
                 StopGradientOp, LLVM::UndefOp, LLVM::PoisonOp, LLVM::ZeroOp,
                 ub::PoisonOp>(op)) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return expand(operand); });
    SmallVector<Value> leaves;
    for (auto [i, type] : llvm::enumerate(expandTypes(op->getResultTypes()))) {
      Operation *copy = builder.clone(*op);
      for (OpOperand &use : copy->getOpOperands())
        if (isAggregate(use.get().getType()))
          use.set(operands[use.getOperandNumber()][i]);
      copy->getResult(0).setType(type);
      leaves.push_back(copy->getResult(0));
    }
    define(op->getResults(), leaves);
  } else {
    return false;
  }
  return true;
}

/// Assembles the aggregates that `op` takes, and takes apart those it gives.
void Scalarizer::keepOpaque(Operation *op) {
  // The clauses of a landing pad must remain constants.
  bool hasClauses = isa<LLVM::LandingpadOp, InvokeOp>(op);
  for (OpOperand &use : op->getOpOperands()) {
    if (hasClauses || !leavesOf.contains(use.get()))
      continue;
    Type type = use.get().getType();
    Value whole = LLVM::PoisonOp::create(builder, op->getLoc(), type);
    for (auto [leaf, value] : llvm::zip(getLeaves(type), expand(use.get())))
      whole = LLVM::InsertValueOp::create(builder, op->getLoc(), whole, value,
                                          leaf.position);
    use.set(whole);
  }
  if (op->hasTrait<OpTrait::IsTerminator>())
    return;
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (isAggregate(result.getType()))
      define(result, extract(result));
}

void Scalarizer::visit(Operation *op) {
  builder.setInsertionPoint(op);
  if (!hasAggregate(op->getOperandTypes()) &&
      !hasAggregate(op->getResultTypes()))
    return visitRegions(op, /*expandsArguments=*/false);

  if (auto invoke = dyn_cast<InvokeOp>(op);
      invoke && hasAggregate(invoke.getValues().getTypes())) {
    // The flag and the exception stay as they are.
    SmallVector<Type> types(op->getResults().take_front(2).getTypes());
    llvm::append_range(types, expandTypes(invoke.getValues().getTypes()));
    auto wider = cast<InvokeOp>(recreate(op, op->getOperands(), types));
    invoke.getUnwound().replaceAllUsesWith(wider.getUnwound());
    invoke.getException().replaceAllUsesWith(wider.getException());
    define(invoke.getValues(), wider.getValues());
    oldOps.push_back(op);
    visit(wider);
  } else if (passesValuesOn(op) && op->hasTrait<OpTrait::IsTerminator>()) {
    op->setOperands(expand(op->getOperands()));
  } else if (passesValuesOn(op)) {
    Operation *wider = recreate(op, expand(op->getOperands()),
                                expandTypes(op->getResultTypes()));
    if (auto call = dyn_cast<func::CallOp>(wider)) {
      call.removeArgAttrsAttr();
      call.removeResAttrsAttr();
    }
    define(op->getResults(), wider->getResults());
    oldOps.push_back(op);
    visitRegions(wider, /*expandsArguments=*/true);
  } else if (expandValueOp(op)) {
    oldOps.push_back(op);
  } else {
    keepOpaque(op);
    visitRegions(op, /*expandsArguments=*/false);
  }
}

void Scalarizer::visitRegions(Operation *op, bool expandsArguments) {
  for (Region &region : op->getRegions()) {
    for (Block *block : getBlocksSortedByDominance(region)) {
      SmallVector<Operation *> ops(llvm::make_pointer_range(*block));
      SmallVector<Value> arguments(block->getArguments());
      builder.setInsertionPointToStart(block);
      if (isa<LLVM::LandingpadOp>(block->front()))
        builder.setInsertionPointAfter(&block->front());
      if (expandsArguments)
        oldArguments.emplace_back(block, arguments.size());
      for (Value argument : arguments) {
        if (expandsArguments) {
          SmallVector<Value> leaves;
          for (Type type : expandTypes(argument.getType()))
            leaves.push_back(block->addArgument(type, argument.getLoc()));
          define(argument, leaves);
        } else if (isAggregate(argument.getType())) {
          define(argument, extract(argument));
        }
      }
      for (Operation *inner : ops)
        visit(inner);
    }
  }
}

void Scalarizer::run() {
  visitRegions(function, expanded.contains(function.getSymNameAttr()));
  for (Operation *op : llvm::reverse(oldOps))
    if (op->use_empty())
      op->erase();
  for (auto [block, count] : oldArguments)
    block->eraseArguments(0, count);
}

/// Gives each leaf of an aggregate no attributes, and keeps those of the rest.
static SmallVector<DictionaryAttr> expandAttributes(TypeRange types,
                                                    ArrayAttr attributes) {
  SmallVector<DictionaryAttr> expanded;
  for (auto [i, type] : llvm::enumerate(types))
    expanded.append(countLeaves(type),
                    attributes && !isAggregate(type)
                        ? cast<DictionaryAttr>(attributes[i])
                        : DictionaryAttr::get(type.getContext()));
  return expanded;
}

static void expandSignature(func::FuncOp function) {
  FunctionType type = function.getFunctionType();
  function.setType(type.clone(expandTypes(type.getInputs()),
                              expandTypes(type.getResults())));
  function.setAllArgAttrs(
      expandAttributes(type.getInputs(), function.getArgAttrsAttr()));
  function.setAllResultAttrs(
      expandAttributes(type.getResults(), function.getResAttrsAttr()));
}

/// The functions that take or give aggregates and are only called from the set.
static DenseSet<StringAttr> findExpandable(ArrayRef<func::FuncOp> functions) {
  DenseSet<StringAttr> names;
  for (func::FuncOp function : functions)
    if (function.isPrivate() && (hasAggregate(function.getArgumentTypes()) ||
                                 hasAggregate(function.getResultTypes())))
      names.insert(function.getSymNameAttr());
  if (names.empty())
    return names;
  auto uses = SymbolTable::getSymbolUses(functions.front()->getParentRegion());
  if (!uses)
    return {};
  DenseSet<Operation *> members(functions.begin(), functions.end());
  for (const SymbolTable::SymbolUse &use : *uses) {
    auto call = dyn_cast<func::CallOp>(use.getUser());
    if (!call || !members.contains(call->getParentOfType<func::FuncOp>()))
      names.erase(use.getSymbolRef().getRootReference());
  }
  return names;
}

/// Whether `function` has an aggregate value; fails if one is too large.
static FailureOr<bool> findAggregates(func::FuncOp function) {
  bool found = false;
  auto isTooLarge = [&](Value value) {
    if (!isAggregate(value.getType()))
      return false;
    found = true;
    if (countLeaves(value.getType()) <= maxLeaves)
      return false;
    emitError(value.getLoc())
        << "cannot differentiate code that holds " << value.getType()
        << " as one value, since it has more than " << maxLeaves
        << " members; pass it by pointer";
    return true;
  };
  WalkResult result = function.walk([&](Block *block) {
    if (llvm::any_of(block->getArguments(), isTooLarge))
      return WalkResult::interrupt();
    for (Operation &op : *block)
      if (llvm::any_of(op.getResults(), isTooLarge))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return found;
}

LogicalResult ad::scalarizeAggregates(ArrayRef<func::FuncOp> functions) {
  SmallVector<func::FuncOp> affected;
  for (func::FuncOp function : functions) {
    FailureOr<bool> found = findAggregates(function);
    if (failed(found))
      return failure();
    if (*found)
      affected.push_back(function);
  }
  DenseSet<StringAttr> expanded = findExpandable(functions);
  for (func::FuncOp function : affected) {
    Scalarizer(function, expanded).run();
    if (expanded.contains(function.getSymNameAttr()))
      expandSignature(function);
    cleanUp(function);
  }
  return success();
}
