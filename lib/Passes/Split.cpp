// The split stage: separates each linearized function into a primal sweep and a
// linear function, which meet only in the slots of a tape.

#include "Dialect/ReplayAttributes.h"
#include "Passes/Stages.h"
#include "PrimalFacts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// The load of `store`'s own address among the terms of `sum`, if the sum has
/// no other use.
static LoadOp findOwnTerm(Value sum, StoreOp store, unsigned depth = 0) {
  Operation *term = sum.getDefiningOp();
  if (!term || !sum.hasOneUse() || term->getBlock() != store->getBlock())
    return {};
  if (auto load = dyn_cast<LoadOp>(term))
    return load.getMemory() == store.getMemory() && !load.getMixed() &&
                   llvm::equal(load.getIndices(), store.getIndices())
               ? load
               : nullptr;
  if (!isa<arith::AddFOp>(term) || depth > 8)
    return {};
  LoadOp found = findOwnTerm(term->getOperand(0), store, depth + 1);
  return found ? found : findOwnTerm(term->getOperand(1), store, depth + 1);
}

/// Turns `d[i] = d[i] + t` into an accumulation, whose transpose only reads.
static void formAccumulation(StoreOp store) {
  LoadOp load = store.getMixed() || store->hasAttr(attr::tagged)
                    ? nullptr
                    : findOwnTerm(store.getValue(), store);
  if (!load || load == store.getValue().getDefiningOp())
    return;
  for (Operation *op = load; op != store; op = op->getNextNode())
    if (op->walk([](Operation *inner) {
            bool writes = isa<CallOpInterface>(inner) ||
                          (inner->hasAttr(attr::linear) &&
                           !isa<LoadOp>(inner) && !isMemoryEffectFree(inner));
            return writes ? WalkResult::interrupt() : WalkResult::advance();
          }).wasInterrupted())
      return;
  Operation *sum = *load->user_begin();
  sum->getResult(0).replaceAllUsesWith(
      sum->getOperand(sum->getOperand(0) == load ? 1 : 0));
  sum->erase();
  load.erase();
  LinearBuilder builder(store.getLoc(), store);
  builder
      .linear<AccumulateOp>(store.getValue(), store.getMemory(),
                            store.getIndices(), false)
      ->setDiscardableAttrs(store->getDiscardableAttrDictionary());
  store.erase();
}

/// Partials that repeat, or that a loop does not change, are taped once.
static void shareWork(func::FuncOp function) {
  function.walk([](LoopLikeOpInterface loop) {
    moveLoopInvariantCode(
        loop.getLoopRegions(),
        [&](Value value, Region *) {
          return loop.isDefinedOutsideOfLoop(value);
        },
        [](Operation *op, Region *) {
          return op->getNumRegions() == 0 && isPure(op);
        },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

static void simplify(func::FuncOp function) {
  // A tangent of dynamic size may only enter a region by way of `ad.sized`.
  if (!function.walk([](SizedOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    shareWork(function);
  relaxPartials(function);
  SmallVector<StoreOp> stores;
  function.walk([&](StoreOp store) { stores.push_back(store); });
  llvm::for_each(stores, formAccumulation);
}

namespace {
/// The halves of one function. `linear` is null if it would do nothing.
struct Halves {
  func::FuncOp primal, linear;
};
using HalvesByName = DenseMap<Attribute, Halves>;

class FunctionSplitter {
public:
  FunctionSplitter(const HalvesByName &halves,
                   const DenseSet<Operation *> &withLinearPart)
      : halves(halves), withLinearPart(withLinearPart) {}

  void run(func::FuncOp function) {
    auto [primal, linear] = halves.lookup(function.getSymNameAttr());
    auto forward = OpBuilder::atBlockEnd(&primal.front());
    OpBuilder tangential(function.getContext());
    unsigned count = getCount(function, attr::tangentArgs);
    tape = primal.getArgument(0);
    primals.map(function.getArguments().drop_back(count),
                primal.getArguments().drop_front());
    if (linear) {
      tangential.setInsertionPointToEnd(&linear.front());
      linearTape = linear.getArgument(0);
      tangents.map(function.getArguments().take_back(count),
                   linear.getArguments().drop_front());
    }
    auto [results, linearResults] =
        splitBlock(function.front(), forward, tangential);
    func::ReturnOp::create(forward, function.getLoc(), results);
    if (linear)
      func::ReturnOp::create(tangential, function.getLoc(), linearResults);
    for (auto [slot, value] : llvm::enumerate(slots)) {
      Value built = primals.lookup(value);
      forward.setInsertionPoint(built.getParentBlock()->getTerminator());
      TapeWriteOp::create(forward, value.getLoc(), tape, built, slot);
    }
  }

private:
  using Parts = std::pair<SmallVector<Value>, SmallVector<Value>>;

  Parts partition(ValueRange values) {
    Parts parts;
    for (Value value : values) {
      if (Value tangent = tangents.lookupOrNull(value))
        parts.second.push_back(tangent);
      else
        parts.first.push_back(primals.lookup(value));
    }
    return parts;
  }

  Value read(Value value, OpBuilder &linear) {
    Operation *definition = value.getDefiningOp();
    if (definition && definition->hasTrait<OpTrait::ConstantLike>())
      return linear.clone(*definition)->getResult(0);
    auto [known, isNew] = slotOf.try_emplace(value, slots.size());
    if (isNew)
      slots.push_back(value);
    return TapeReadOp::create(linear, value.getLoc(), value.getType(),
                              linearTape, known->second);
  }

  /// Returns the operands of the terminator.
  Parts splitBlock(Block &block, OpBuilder &forward, OpBuilder &linear) {
    for (Operation &op : block.without_terminator()) {
      if (op.hasAttr(attr::linear)) {
        llvm::SetVector<Value> used(op.operand_begin(), op.operand_end());
        getUsedValuesDefinedAbove(op.getRegions(), used);
        IRMapping operands;
        for (Value operand : used)
          operands.map(operand, tangents.contains(operand)
                                    ? tangents.lookup(operand)
                                    : read(operand, linear));
        tangents.map(op.getResults(), linear.clone(op, operands)->getResults());
      } else if (auto call = dyn_cast<func::CallOp>(op);
                 call && halves.contains(call.getCalleeAttr().getAttr())) {
        splitCall(call, forward, linear);
      } else if (isa<scf::IfOp, scf::ForOp, scf::WhileOp, InvokeOp>(op)) {
        splitControlFlow(&op, forward, linear);
      } else {
        clonePrimal(&op, forward);
      }
    }
    return partition(block.getTerminator()->getOperands());
  }

  void mapResults(Operation *op, Operation *primal, ValueRange linear) {
    primals.map(op->getResults().take_front(primal->getNumResults()),
                primal->getResults());
    tangents.map(op->getResults().take_back(linear.size()), linear);
  }

  void splitCall(func::CallOp call, OpBuilder &forward, OpBuilder &linear) {
    Halves callee = halves.lookup(call.getCalleeAttr().getAttr());
    auto [operands, linearOperands] = partition(call.getOperands());
    operands.insert(operands.begin(), tape);
    auto first =
        func::CallOp::create(forward, call.getLoc(), callee.primal, operands);
    if (!callee.linear)
      return mapResults(call, first, {});
    linearOperands.insert(linearOperands.begin(), linearTape);
    auto second = func::CallOp::create(linear, call.getLoc(), callee.linear,
                                       linearOperands);
    setCount(first, attr::scope, ++scopes);
    setCount(second, attr::scope, scopes);
    mapResults(call, first, second.getResults());
  }

  /// The linear counterpart of `op`, with empty blocks.
  Operation *createCounterpart(Operation *op, ValueRange inits, TypeRange types,
                               OpBuilder &linear) {
    Location loc = op->getLoc();
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      auto replay = ReplayOp::create(linear, loc, types, linearTape, inits,
                                     scopes, false);
      replay.getRegion().emplaceBlock().addArguments(
          types, SmallVector<Location>(types.size(), loc));
      inheritLoopKind(op, replay);
      return replay;
    }
    // Once a call with a linear part has unwound, no linear sweep runs.
    Value condition = isa<InvokeOp>(op)
                          ? arith::ConstantIntOp::create(linear, loc, 1, 1)
                          : read(op->getOperand(0), linear);
    auto choice = scf::IfOp::create(linear, loc, types, condition, true, true);
    setCount(choice, attr::scope, scopes);
    if (op->hasAttr(attr::shadowCheck))
      setFlag(choice, attr::shadowCheck);
    if (isa<InvokeOp>(op)) {
      LinearBuilder never(loc, choice.elseBlock(), choice.elseBlock()->end());
      scf::YieldOp::create(never, llvm::map_to_vector(types, [&](Type type) {
                             return never.zero(type);
                           }));
    }
    return choice;
  }

  void splitControlFlow(Operation *op, OpBuilder &forward, OpBuilder &linear) {
    unsigned count = getCount(op, attr::tangentResults);
    TypeRange types = op->getResultTypes();
    auto [operands, inits] = partition(op->getOperands());
    Operation *primal = forward.insert(
        Operation::create(op->getLoc(), op->getName(), types.drop_back(count),
                          operands, op->getDiscardableAttrDictionary(),
                          op->getPropertiesStorage(), {}, op->getNumRegions()));
    primal->removeAttr(attr::tangentResults);
    Operation *counterpart = nullptr;
    if (withLinearPart.contains(op)) {
      setCount(primal, attr::scope, ++scopes);
      counterpart =
          createCounterpart(op, inits, types.take_back(count), linear);
    }

    for (auto [i, region] : llvm::enumerate(op->getRegions())) {
      if (region.empty()) {
        if (counterpart)
          scf::IfOp::ensureTerminator(counterpart->getRegion(i), linear,
                                      op->getLoc());
        continue;
      }
      Block &block = region.front();
      OpBuilder inner(op->getContext()), innerLinear(op->getContext());
      inner.createBlock(&primal->getRegion(i));
      auto arguments = block.getArguments().drop_back(inits.size());
      for (BlockArgument argument : arguments)
        primals.map(argument, inner.getBlock()->addArgument(argument.getType(),
                                                            argument.getLoc()));
      // The second region of a while loop only forwards its arguments.
      if (isa<scf::WhileOp>(op) && i == 1) {
        scf::YieldOp::create(inner, op->getLoc(),
                             inner.getBlock()->getArguments());
        continue;
      }
      if (counterpart) {
        innerLinear.setInsertionPointToEnd(&counterpart->getRegion(i).front());
        tangents.map(block.getArguments().take_back(inits.size()),
                     innerLinear.getBlock()->getArguments());
      }
      auto [yielded, linearYielded] = splitBlock(block, inner, innerLinear);
      Operation *exit = block.getTerminator();
      inner.create(exit->getLoc(), exit->getName().getIdentifier(), yielded);
      if (isa_and_nonnull<ReplayOp>(counterpart))
        YieldOp::create(innerLinear, exit->getLoc(), linearYielded);
      else if (counterpart)
        scf::YieldOp::create(innerLinear, exit->getLoc(), linearYielded);
    }
    mapResults(op, primal,
               counterpart ? ValueRange(counterpart->getResults())
                           : ValueRange());
  }

  /// Shadows have to last until the linear sweep, so the tape takes them over.
  void clonePrimal(Operation *op, OpBuilder &b) {
    if (auto owned = op->getAttrOfType<BoolAttr>(attr::freesShadow)) {
      if (!owned.getValue())
        deferFree(op, b);
    } else if (op->hasAttr(attr::ownedShadow)) {
      primals.map(op->getResult(0), allocateShadow(op, b));
    } else if (isa<TapeDeferOp>(op) && op->hasAttr(attr::displaced) &&
               op->getOperand(0).getDefiningOp<LLVM::ZeroOp>()) {
      b.clone(*op, primals)->setOperand(0, tape);
    } else {
      b.clone(*op, primals);
    }
    if (op->hasAttr(attr::replayed) && !isa<TapeDeferOp, TapeReleaseOp>(op))
      listForClearing(op, b);
  }

  /// Tells the tape of a shadow in which a forward replay leaves tangents.
  void listForClearing(Operation *op, OpBuilder &builder) {
    ImplicitLocOpBuilder b(op->getLoc(), builder);
    Value shadow = primals.lookup(op->getResult(0)), bytes;
    if (auto type = dyn_cast<MemRefType>(shadow.getType())) {
      if (!type.getLayout().isIdentity() || !isFloatLike(type.getElementType()))
        return;
      bytes = arith::ConstantIndexOp::create(
          b, DataLayout::closest(op)
                 .getTypeSize(type.getElementType())
                 .getFixedValue());
      for (int64_t axis : llvm::seq(type.getRank()))
        bytes = b.createOrFold<arith::MulIOp>(
            bytes, b.createOrFold<memref::DimOp>(shadow, axis));
      bytes = arith::IndexCastOp::create(b, b.getI64Type(), bytes);
    } else if (op->hasAttr(attr::sizeOperand)) {
      bytes = asI64(op->getOperand(getCount(op, attr::sizeOperand)), b);
    } else {
      return;
    }
    // A negative size: the caller may keep this shadow, unless the tape frees
    // it.
    if (auto isHidden = op->getAttrOfType<BoolAttr>(attr::replayed);
        isHidden && !isHidden.getValue())
      bytes = arith::SubIOp::create(b, arith::ConstantIntOp::create(b, 0, 64),
                                    bytes);
    setFlag(TapeDeferOp::create(b, tape, shadow, bytes, nullptr),
            attr::replayed);
  }

  Value asI64(Value value, OpBuilder &b) {
    value = primals.lookup(value);
    if (value.getType().isInteger(64))
      return value;
    return arith::ExtUIOp::create(b, value.getLoc(), b.getI64Type(), value);
  }

  Value allocateShadow(Operation *op, OpBuilder &b) {
    auto type = dyn_cast<MemRefType>(op->getResult(0).getType());
    if (!type)
      return TapeAllocOp::create(
          b, op->getLoc(), tape.getType(), tape,
          asI64(op->getOperand(getCount(op, attr::sizeOperand)), b),
          getCount(op, attr::ownedShadow));
    SmallVector<Value> operands = partition(op->getOperands()).first;
    ValueRange all = operands;
    Value buffer = memref::AllocOp::create(
        b, op->getLoc(), type, all.take_front(type.getNumDynamicDims()),
        all.drop_front(type.getNumDynamicDims()),
        op->getAttrOfType<IntegerAttr>("alignment"));
    TapeDeferOp::create(b, op->getLoc(), tape, buffer, ValueRange(), nullptr);
    return buffer;
  }

  void deferFree(Operation *op, OpBuilder &b) {
    ValueRange operands = op->getOperands();
    auto deallocator = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    if (auto inner = dyn_cast<TapeDeferOp>(op)) {
      operands = operands.drop_front();
      deallocator = inner.getDeallocatorAttr();
    }
    auto extra = llvm::map_to_vector(
        operands.drop_front(), [&](Value each) { return asI64(each, b); });
    TapeDeferOp::create(b, op->getLoc(), tape, primals.lookup(operands.front()),
                        extra, deallocator);
  }

  const HalvesByName &halves;
  const DenseSet<Operation *> &withLinearPart;
  Value tape, linearTape;
  IRMapping primals, tangents;
  SmallVector<Value> slots;
  DenseMap<Value, size_t> slotOf;
  unsigned scopes = 0;
};
} // namespace

/// Splits `root` and the linearized functions that it calls.
static Halves split(func::FuncOp root, SymbolTable &symbols) {
  llvm::SetVector<func::FuncOp> functions;
  functions.insert(root);
  DenseMap<Operation *, SmallVector<Operation *>> callers;
  SmallVector<Operation *> work{root};
  for (size_t i = 0; i < functions.size(); ++i) {
    simplify(functions[i]);
    functions[i]->walk([&](Operation *op) {
      if (op->hasAttr(attr::linear) || getCount(op, attr::tangentResults) ||
          getCount(op, attr::tangentArgs))
        work.push_back(op);
      if (auto call = dyn_cast<func::CallOp>(op);
          call && op->hasAttr(attr::tangentResults)) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        functions.insert(callee);
        callers[callee].push_back(op);
      }
    });
  }
  DenseSet<Operation *> withLinearPart;
  while (!work.empty()) {
    Operation *op = work.pop_back_val();
    if (!withLinearPart.insert(op).second)
      continue;
    if (isa<func::FuncOp>(op))
      llvm::append_range(work, callers[op]);
    else
      work.push_back(op->getParentOp());
  }

  HalvesByName halves;
  for (func::FuncOp function : functions) {
    unsigned inputs = getCount(function, attr::tangentArgs);
    unsigned outputs = getCount(function, attr::tangentResults);
    auto withTape = [&](ArrayRef<Type> types) {
      SmallVector<Type> all{LLVM::LLVMPointerType::get(root.getContext())};
      llvm::append_range(all, types);
      return all;
    };
    Halves &made = halves[function.getSymNameAttr()];
    made.primal = createDerivedFunction(
        function, "primal",
        withTape(function.getArgumentTypes().drop_back(inputs)),
        function.getResultTypes().drop_back(outputs), symbols);
    for (unsigned i : llvm::seq(function.getNumArguments()))
      if (Attribute mark = function.getArgAttr(i, attr::shadow))
        made.primal.setArgAttr(i + 1, attr::shadow, mark);
    if (withLinearPart.contains(function))
      made.linear = createDerivedFunction(
          function, "tangent",
          withTape(function.getArgumentTypes().take_back(inputs)),
          function.getResultTypes().take_back(outputs), symbols);
  }
  for (func::FuncOp function : functions)
    FunctionSplitter(halves, withLinearPart).run(function);
  return halves.lookup(root.getSymNameAttr());
}

LogicalResult ad::splitRequests(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<Operation *, Halves> made;
  for (const Request &request : Request::collect(module, attr::linearized)) {
    func::FuncOp root = request.function(attr::linearized, symbols);
    if (!root)
      continue;
    if (!made.contains(root))
      made[root] = split(root, symbols);
    request.op->setAttr(attr::linearized, UnitAttr::get(module.getContext()));
    request.setFunction(attr::primalSweep, made[root].primal);
    request.setFunction(attr::tangentSweep, made[root].linear);
  }
  eraseUnusedFunctions(module);
  return success();
}
