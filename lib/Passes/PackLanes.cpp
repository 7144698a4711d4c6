// Each direction of a wide request repeats the same linear ops, so the n-th op
// of a kind in one direction has a twin in each of the others. Twins become one
// vector op, and so do the values that loops and branches carry for them.
//
// Each direction has its own shadow, so a vector is gathered where it is loaded
// and scattered where it is stored. A connected set of ops is packed only if it
// saves more than that costs.

#include "PackLanes.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;

/// Costs in halves of an instruction, since a product and a sum often fuse.
constexpr int64_t arithmeticCost = 1, shuffleCost = 2;
/// A loop is taken to repeat eight times; deeper ones than this weigh the same.
constexpr unsigned maxWeighedDepth = 7;

namespace {
/// A linear op on scalars, or one value that a loop or a branch carries.
struct Member {
  Operation *op;
  SmallVector<OpOperand *, 3> inputs;
  SmallVector<Value, 2> outputs;

  bool isCarried() const { return op->getNumRegions(); }
};

/// Members that do the same, in order of direction.
struct Twins {
  SmallVector<const Member *> members;
  bool isPacked = false;

  const Member &first() const { return *members.front(); }
  SmallVector<Value> input(size_t i) const {
    return llvm::map_to_vector(
        members, [&](const Member *each) { return each->inputs[i]->get(); });
  }
  SmallVector<Value> output(size_t i) const {
    return llvm::map_to_vector(
        members, [&](const Member *each) { return each->outputs[i]; });
  }
};
} // namespace

static bool fitsLane(Value value) {
  return value.getType().isF32() || value.getType().isF64();
}

static bool isPrimalInput(OpOperand *input) {
  return input->getOperandNumber() == 0 &&
         isa<ScaleOp, arith::SelectOp>(input->getOwner());
}

/// LLVM runs the iterations of such a loop in lanes, which needs no gathering.
static bool vectorisesItself(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  auto isSerial = [](Operation *inner) {
    return isa<scf::ForOp, scf::WhileOp, CallOpInterface>(inner)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return loop &&
         llvm::all_of(loop.getRegionIterArgs(),
                      [](BlockArgument carried) {
                        return !fitsLane(carried) || isSum(carried);
                      }) &&
         !loop.getBody()->walk<WalkOrder::PreOrder>(isSerial).wasInterrupted();
}

static int64_t frequency(Block *block) {
  unsigned depth = 0;
  for (Operation *above = block->getParentOp(); above;
       above = above->getParentOp())
    depth += isa<scf::ForOp, scf::WhileOp>(above);
  return int64_t{1} << (3 * std::min(depth, maxWeighedDepth));
}

static void addMembers(Operation *op, std::vector<Member> &members) {
  auto carry = [&](ArrayRef<MutableArrayRef<OpOperand>> inputs,
                   ArrayRef<ValueRange> outputs) {
    for (size_t i : llvm::seq(outputs.front().size())) {
      if (!fitsLane(outputs.front()[i]))
        continue;
      Member &member = members.emplace_back(Member{op});
      for (MutableArrayRef<OpOperand> list : inputs)
        member.inputs.push_back(&list[i]);
      for (ValueRange list : outputs)
        member.outputs.push_back(list[i]);
    }
  };
  auto yielded = [&](unsigned region) {
    return op->getRegion(region).front().getTerminator()->getOpOperands();
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    carry({op->getOpOperands().take_back(op->getNumResults()), yielded(0)},
          {loop.getRegionIterArgs(), op->getResults()});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    carry({op->getOpOperands(), yielded(1)},
          ValueRange(loop.getBeforeArguments()));
    carry(yielded(0).drop_front(),
          {loop.getAfterArguments(), op->getResults()});
  } else if (isa<scf::IfOp>(op) && op->getNumResults()) {
    carry({yielded(0), yielded(1)}, ValueRange(op->getResults()));
  } else if (isa<ScaleOp, arith::AddFOp, arith::NegFOp, arith::SelectOp,
                 arith::ExtFOp, arith::TruncFOp>(op) &&
             op->hasAttr(attr::linear) && fitsLane(op->getResult(0)) &&
             fitsLane(op->getOperands().back())) {
    members.push_back(
        {op,
         llvm::to_vector<3>(llvm::make_pointer_range(op->getOpOperands())),
         {op->getResult(0)}});
  }
}

namespace {
class Packer {
public:
  Packer(func::FuncOp function, unsigned width)
      : function(function), width(width), b(function.getLoc(), function) {}

  void run() {
    function.walk<WalkOrder::PreOrder>(
        [&](Operation *op) { order.try_emplace(op, order.size() + 1); });
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (vectorisesItself(op))
        return WalkResult::skip();
      addMembers(op, members);
      return WalkResult::advance();
    });
    findTwins();
    choose();
    auto chosen = llvm::make_filter_range(
        twins, [](const Twins &each) { return each.isPacked; });
    SmallVector<Operation *> joined;
    for (const Twins &each : chosen)
      joined.push_back(defineVector(each));
    for (auto [each, op] : llvm::zip(chosen, joined))
      connect(each, op);
    function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
            op->erase();
        });
  }

private:
  /// No linear op mixes two directions, so a few marks tell them all.
  DenseMap<Value, unsigned> findDirections() {
    llvm::EquivalenceClasses<Value> linked;
    for (const Member &member : members) {
      for (Value output : member.outputs)
        linked.unionSets(member.outputs.front(), output);
      for (OpOperand *input : member.inputs)
        if (!isPrimalInput(input) && !matchPattern(input->get(), m_Constant()))
          linked.unionSets(member.outputs.front(), input->get());
    }
    DenseMap<Value, unsigned> directions;
    function.walk([&](Operation *op) {
      if (op->hasAttr(attr::lane) && op->getNumResults() == 1 &&
          !directions.contains(op->getResult(0)))
        for (Value value : linked.members(op->getResult(0)))
          directions[value] = getCount(op, attr::lane);
    });
    return directions;
  }

  static bool doTheSame(const Member *left, const Member *right) {
    auto attributes = [](Operation *op) {
      NamedAttrList list(op->getAttrDictionary());
      list.erase(attr::lane);
      return list.getDictionary(op->getContext());
    };
    return attributes(left->op) == attributes(right->op);
  }

  void findTwins() {
    DenseMap<Value, unsigned> directions = findDirections();
    using Kind = std::tuple<Block *, Operation *, OperationName, Type>;
    llvm::MapVector<Kind, SmallVector<SmallVector<const Member *, 1>, 0>> kinds;
    for (const Member &member : members) {
      Value output = member.outputs.front();
      auto direction = directions.find(output);
      if (direction == directions.end())
        continue;
      auto &lists = kinds[{output.getParentBlock(),
                           member.isCarried() ? member.op : nullptr,
                           member.op->getName(), output.getType()}];
      lists.resize(width);
      lists[direction->second].push_back(&member);
    }
    for (auto &lists : llvm::make_second_range(kinds)) {
      if (!llvm::all_equal(llvm::map_range(
              lists, [](const auto &list) { return list.size(); })))
        continue;
      for (size_t i : llvm::seq(lists.front().size())) {
        Twins found{llvm::map_to_vector(
            lists, [&](const auto &list) { return list[i]; })};
        if (llvm::all_of(found.members, [&](const Member *member) {
              return doTheSame(member, &found.first());
            }))
          twins.push_back(std::move(found));
      }
    }
  }

  /// Sets `isPacked` on the connected sets that gain by it.
  void choose() {
    DenseMap<Value, std::pair<unsigned, unsigned>> makers;
    for (auto [i, each] : llvm::enumerate(twins))
      for (auto [j, output] : llvm::enumerate(each.first().outputs))
        makers[output] = {i, j};

    llvm::IntEqClasses sets(twins.size());
    SmallVector<int64_t> gains(twins.size());
    DenseSet<OpOperand *> internal;
    DenseSet<Value> gathered;
    int64_t others = width - 1;
    for (auto [i, each] : llvm::enumerate(twins)) {
      if (!each.first().isCarried())
        gains[i] +=
            others * arithmeticCost * frequency(each.first().op->getBlock());
      for (auto [j, input] : llvm::enumerate(each.first().inputs)) {
        SmallVector<Value> values = each.input(j);
        auto maker = makers.find(values.front());
        if (maker != makers.end() &&
            twins[maker->second.first].output(maker->second.second) == values) {
          sets.join(i, maker->second.first);
          internal.insert(input);
        } else if (!matchPattern(values.front(), m_Constant()) &&
                   gathered.insert(values.front()).second) {
          gains[i] -= (llvm::all_equal(values) ? 1 : others * shuffleCost) *
                      frequency(values.front().getParentBlock());
        }
      }
    }
    for (auto [i, each] : llvm::enumerate(twins))
      for (Value output : each.first().outputs)
        if (llvm::any_of(output.getUses(), [&](OpOperand &use) {
              return !internal.contains(&use);
            }))
          gains[i] -= others * shuffleCost * frequency(output.getParentBlock());

    sets.compress();
    SmallVector<int64_t> totals(sets.getNumClasses());
    for (auto [i, gain] : llvm::enumerate(gains))
      totals[sets[i]] += gain;
    for (auto [i, each] : llvm::enumerate(twins))
      each.isPacked = totals[sets[i]] > 0;
  }

  Value index(size_t lane) {
    return arith::ConstantIntOp::create(b, static_cast<int64_t>(lane), 32);
  }

  /// Makes the vector that stands for the outputs, and returns its op. A scalar
  /// op stays for the users that come before that.
  Operation *defineVector(const Twins &each) {
    const Member &first = each.first();
    Operation *op = first.op;
    for (const Member *member : each.members)
      if (order.lookup(op) < order.lookup(member->op))
        op = member->op;
    auto precedes = [&, last = order.lookup(op)](Operation *user) {
      return order.lookup(user) <= last;
    };
    b.setLoc(op->getLoc());
    b.setInsertionPointAfter(op);
    if (!first.isCarried())
      op = b.clone(*op);

    for (auto [i, output] : llvm::enumerate(first.outputs)) {
      SmallVector<Value> scalars = each.output(i);
      Value vector = first.isCarried() ? output : op->getResult(0);
      auto uses = llvm::map_to_vector(scalars, [](Value scalar) {
        return llvm::to_vector(llvm::make_pointer_range(scalar.getUses()));
      });
      vector.setType(VectorType::get(width, vector.getType()));
      b.setInsertionPointAfterValue(vector);
      for (auto [lane, scalar] : llvm::enumerate(scalars)) {
        Value part = LLVM::ExtractElementOp::create(b, vector, index(lane));
        lanes[part] = {vector, lane};
        lanes[scalar] = {vector, lane};
        for (OpOperand *use : uses[lane])
          if (first.isCarried() || !precedes(use->getOwner()))
            use->set(part);
      }
    }
    return op;
  }

  Value gather(ArrayRef<Value> values) {
    Value known = lanes.lookup(values.front()).first;
    if (known && llvm::all_of(llvm::enumerate(values), [&](auto each) {
          return lanes.lookup(each.value()) == std::pair(known, each.index());
        }))
      return known;
    auto type = VectorType::get(width, values.front().getType());
    bool isUniform = llvm::all_equal(values);
    if (FloatAttr number;
        isUniform && matchPattern(values.front(), m_Constant(&number)))
      return arith::ConstantOp::create(b, DenseElementsAttr::get(type, number));
    Value vector = LLVM::PoisonOp::create(b, type);
    for (size_t lane : llvm::seq<size_t>(isUniform ? 1 : width))
      vector =
          LLVM::InsertElementOp::create(b, vector, values[lane], index(lane));
    if (!isUniform)
      return vector;
    return LLVM::ShuffleVectorOp::create(b, vector, vector,
                                         SmallVector<int32_t>(width, 0));
  }

  void connect(const Twins &each, Operation *op) {
    const Member &first = each.first();
    b.setLoc(op->getLoc());
    for (auto [i, input] : llvm::enumerate(first.inputs)) {
      OpOperand &use = first.isCarried() ? *input : op->getOpOperand(i);
      b.setInsertionPoint(use.getOwner());
      SmallVector<Value> values = each.input(i);
      use.set(gather(values));
      if (!first.isCarried())
        continue;
      // The other members now carry nothing, and LLVM drops them.
      Value zero = createZero(b, b.getLoc(), values.front().getType());
      for (const Member *member : llvm::drop_begin(each.members))
        member->inputs[i]->set(zero);
    }
  }

  func::FuncOp function;
  unsigned width;
  ImplicitLocOpBuilder b;
  std::vector<Member> members;
  std::vector<Twins> twins;
  /// The ops that were there before packing, numbered from one.
  DenseMap<Operation *, size_t> order;
  /// The vector that holds a scalar, and in which lane.
  DenseMap<Value, std::pair<Value, size_t>> lanes;
};
} // namespace

void ad::packLanes(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(attr::generated))
      continue;
    unsigned width = 0;
    function.walk([&](Operation *op) {
      if (op->hasAttr(attr::lane))
        width = std::max(width, getCount(op, attr::lane) + 1);
    });
    if (width < 2)
      continue;
    // Each direction has made its own copy of a partial.
    IRRewriter rewriter(module.getContext());
    DominanceInfo dominance(function);
    eliminateCommonSubExpressions(rewriter, dominance, function);
    Packer(function, width).run();
  }
}
