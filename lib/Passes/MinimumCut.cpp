// Chooses what to tape by a minimum cut. Each value is an edge, whose capacity
// is the cost of storing it. The source feeds each value with the cost of
// repeating its op, so a value on the sink's side of the cut pays for that
// instead.

#include "MinimumCut.h"
#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"
#include "TapeRecord.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

// Costs, in which an integer op counts one. A stored byte is written, read
// back, and usually misses the cache in between.
constexpr int64_t floatOpCost = 3, loadCost = 5, divisionCost = 12,
                  transcendentalCost = 250, storedByteCost = 10,
                  storedValueCost = 20, argumentCost = 4;
/// A loop is taken to repeat eight times; deeper ones than this weigh the same.
constexpr unsigned maxLoopDepth = 7;
/// A tensor weighs as much as its elements, up to a limit.
constexpr int64_t dynamicSize = 64, maxElements = 1 << 14;
constexpr int64_t infinite = int64_t{1} << 60;

namespace {
/// Dinic's maximum flow, without recursion.
class FlowNetwork {
public:
  static constexpr unsigned source = 0, sink = 1;

  unsigned addNode() {
    out.emplace_back();
    return out.size() - 1;
  }
  void addEdge(unsigned from, unsigned to, int64_t capacity) {
    out[from].push_back(edges.size());
    edges.push_back({to, capacity});
    out[to].push_back(edges.size());
    edges.push_back({from, 0});
  }
  void saturate() {
    while (findLevels())
      block();
  }
  /// After `saturate`, whether the node is on the source's side of the cut.
  bool isReachable(unsigned node) const { return level[node] != 0; }

private:
  struct Arc {
    unsigned to;
    int64_t capacity;
  };

  bool findLevels() {
    level.assign(out.size(), 0);
    level[source] = 1;
    std::vector<unsigned> queue{source};
    for (size_t i = 0; i < queue.size(); ++i)
      for (unsigned arc : out[queue[i]])
        if (edges[arc].capacity > 0 && !level[edges[arc].to]) {
          level[edges[arc].to] = level[queue[i]] + 1;
          queue.push_back(edges[arc].to);
        }
    return level[sink] != 0;
  }

  void block() {
    std::vector<size_t> next(out.size());
    SmallVector<unsigned> path;
    while (true) {
      unsigned node = path.empty() ? source : edges[path.back()].to;
      if (node == sink) {
        int64_t flow = infinite;
        for (unsigned arc : path)
          flow = std::min(flow, edges[arc].capacity);
        for (unsigned arc : path) {
          edges[arc].capacity -= flow;
          edges[arc ^ 1].capacity += flow;
        }
        path.clear();
      } else if (next[node] < out[node].size()) {
        unsigned arc = out[node][next[node]];
        if (edges[arc].capacity > 0 && level[edges[arc].to] == level[node] + 1)
          path.push_back(arc);
        else
          ++next[node];
      } else if (path.empty()) {
        return;
      } else {
        ++next[edges[path.pop_back_val() ^ 1].to];
      }
    }
  }

  std::vector<Arc> edges;
  std::vector<SmallVector<unsigned, 4>> out{2};
  std::vector<unsigned> level;
};
} // namespace

bool ad::isAlwaysAvailable(Value value) {
  if (Operation *op = value.getDefiningOp())
    return op->getNumOperands() == 0 && op->getNumRegions() == 0 && isPure(op);
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value;
}

/// The cost of running `op` again, or `infinite` if that could give another
/// result.
static int64_t repeatCost(Operation *op) {
  if (!op || op->getNumRegions())
    return infinite;
  if (op->hasAttr(attr::reloadable))
    return loadCost;
  // A tensor that views a buffer changes with it.
  bool viewsBuffer =
      llvm::any_of(op->getOperandTypes(), isMemoryType) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  if (!isMemoryEffectFree(op) || isa<CallOpInterface>(op) || viewsBuffer)
    return infinite;
  bool readsFloats = llvm::any_of(op->getOperandTypes(), isFloatLike);
  if (!llvm::all_of(op->getResultTypes(), isFloatLike))
    // Repeated arithmetic may round otherwise once it is contracted or
    // vectorised, so what it decides (a branch, an index) is always taped.
    return readsFloats ? infinite : 1;
  if (isa<arith::DivFOp, LLVM::FDivOp, math::SqrtOp, math::RsqrtOp,
          LLVM::SqrtOp>(op))
    return divisionCost;
  if (isa<math::AbsFOp, math::FmaOp, math::CopySignOp, LLVM::FAbsOp,
          LLVM::FMAOp, LLVM::FMulAddOp, LLVM::CopySignOp, LLVM::MaxNumOp,
          LLVM::MinNumOp>(op))
    return floatOpCost;
  if (APFloat exponent(0.0);
      isa<math::PowFOp, LLVM::PowOp>(op) &&
      matchPattern(op->getOperand(1), m_ConstantFloat(&exponent)) &&
      exponent.isExactlyValue(2))
    return floatOpCost;
  bool isFunction = isa<math::MathDialect>(op->getDialect()) ||
                    op->getName().getStringRef().starts_with("llvm.intr.") ||
                    isa<arith::RemFOp, LLVM::FRemOp>(op);
  return isFunction ? transcendentalCost : floatOpCost;
}

static int64_t weight(Value value) {
  unsigned depth = 0;
  for (Operation *above = value.getParentBlock()->getParentOp();
       !isa<func::FuncOp>(above); above = above->getParentOp())
    depth += isa<scf::ForOp, scf::WhileOp>(above);
  int64_t elements = 1;
  if (auto tensor = dyn_cast<RankedTensorType>(value.getType()))
    for (int64_t size : tensor.getShape())
      elements = std::min(
          maxElements,
          elements * (size < 0 ? dynamicSize
                               : std::clamp<int64_t>(size, 1, maxElements)));
  return elements << (3 * std::min(depth, maxLoopDepth));
}

static int64_t storeCost(Value value, const CutOptions &options) {
  if (options.available.contains(value))
    return 0;
  Operation *owner = value.getParentBlock()->getParentOp();
  if (isa<BlockArgument>(value) && isa<func::FuncOp>(owner))
    return argumentCost;
  Type type = value.getType();
  int64_t bytes = sizeOnTape(
      isa<RankedTensorType>(type) ? getElementTypeOrSelf(type) : type, owner);
  int64_t cost = storedValueCost + (storedByteCost * bytes);
  if (bytes == 0 || options.avoided.contains(value))
    cost *= 1024;
  // A shared slot is written and read each time, but stays in the cache.
  if (unsigned loops = options.shared.lookup(value))
    cost = (cost >> (3 * loops)) + (2 * loadCost);
  return cost * weight(value);
}

DenseSet<Value> ad::chooseStoredValues(ArrayRef<Value> needed,
                                       const CutOptions &options) {
  FlowNetwork network;
  // A value's edge runs from its node to the next one.
  DenseMap<Value, unsigned> nodes;
  SmallVector<Value> values;
  auto nodeOf = [&](Value value) {
    auto [known, isNew] = nodes.try_emplace(value);
    if (isNew) {
      known->second = network.addNode();
      network.addNode();
      values.push_back(value);
    }
    return known->second;
  };
  for (Value value : needed)
    if (!isAlwaysAvailable(value))
      network.addEdge(nodeOf(value) + 1, FlowNetwork::sink, infinite);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way.
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    unsigned node = nodes[value];
    network.addEdge(node, node + 1, storeCost(value, options));
    int64_t cost = options.tapeEverything && !options.avoided.contains(value)
                       ? infinite
                       : repeatCost(value.getDefiningOp());
    network.addEdge(FlowNetwork::source, node,
                    cost == infinite ? cost : cost * weight(value));
    if (cost != infinite)
      for (Value operand : value.getDefiningOp()->getOperands())
        if (!isAlwaysAvailable(operand))
          network.addEdge(nodeOf(operand) + 1, node, infinite);
  }
  network.saturate();

  DenseSet<Value> stored, seen;
  SmallVector<Value> work(needed);
  while (!work.empty()) {
    Value value = work.pop_back_val();
    if (isAlwaysAvailable(value) || !seen.insert(value).second)
      continue;
    if (network.isReachable(nodes[value]))
      stored.insert(value);
    else
      llvm::append_range(work, value.getDefiningOp()->getOperands());
  }
  return stored;
}
