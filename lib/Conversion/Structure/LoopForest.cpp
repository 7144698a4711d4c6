// Finds the loops of a control-flow graph, and gives each a single header.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::ad::structure;

/// The blocks that `start` reaches within `filter`, in post-order.
static SmallVector<Block *> getPostOrder(Block *start,
                                         function_ref<bool(Block *)> filter) {
  SmallVector<Block *> order;
  DenseSet<Block *> seen = {start};
  SmallVector<std::pair<Block *, unsigned>> path = {{start, 0}};
  while (!path.empty()) {
    auto &[block, next] = path.back();
    if (next == block->getNumSuccessors()) {
      order.push_back(path.pop_back_val().first);
      continue;
    }
    Block *successor = block->getSuccessor(next++);
    if (filter(successor) && seen.insert(successor).second)
      path.emplace_back(successor, 0);
  }
  return order;
}

/// Sends every edge to `entries` through a new header, which takes the number
/// of the entry and the arguments of all. Adds the new blocks of the loop to
/// `members`.
static Block *createDispatch(ArrayRef<Block *> entries,
                             SetVector<Block *> &members) {
  Region *region = entries.front()->getParent();
  Location loc = entries.front()->back().getLoc();
  OpBuilder builder(loc.getContext());
  Block *header =
      builder.createBlock(region, region->end(), builder.getI32Type(), loc);
  members.insert(header);
  SmallVector<unsigned> starts;
  for (Block *entry : entries) {
    starts.push_back(header->getNumArguments());
    for (BlockArgument argument : entry->getArguments())
      header->addArgument(argument.getType(), argument.getLoc());
  }

  for (auto [number, entry] : llvm::enumerate(entries)) {
    for (BlockOperand &edge : llvm::make_early_inc_range(entry->getUses())) {
      auto branch = cast<BranchOpInterface>(edge.getOwner());
      SmallVector<Value> passed(
          branch.getSuccessorOperands(edge.getOperandNumber())
              .getForwardedOperands());
      builder.setInsertionPoint(branch);
      SmallVector<Value> values = {
          arith::ConstantIntOp::create(builder, loc, number, 32)};
      for (Type type : llvm::drop_begin(header->getArgumentTypes()))
        values.push_back(createPoison(builder, loc, type));
      llvm::copy(passed, values.begin() + starts[number]);
      branch.getSuccessorOperands(edge.getOperandNumber())
          .getMutableForwardedOperands()
          .assign(values);
      edge.set(header);
    }
  }

  builder.setInsertionPointToEnd(header);
  for (auto [number, entry] : llvm::enumerate(entries)) {
    ValueRange values =
        header->getArguments().slice(starts[number], entry->getNumArguments());
    if (entry == entries.back()) {
      cf::BranchOp::create(builder, loc, entry, values);
      break;
    }
    Block *next = &region->emplaceBlock();
    members.insert(next);
    Value chosen = arith::CmpIOp::create(
        builder, loc, arith::CmpIPredicate::eq, header->getArgument(0),
        arith::ConstantIntOp::create(builder, loc, number, 32));
    cf::CondBranchOp::create(builder, loc, chosen, entry, values, next, {});
    builder.setInsertionPointToEnd(next);
  }
  return header;
}

LoopForest::LoopForest(Region &region) { findLoops(&region.front(), nullptr); }

unsigned LoopForest::countForwardEdges(Block *block) const {
  return isHeader(block) ? entryEdges.lookup(block)
                         : llvm::range_size(block->getPredecessors());
}

/// Records the strongly connected `members` as a loop, and returns its header.
Block *LoopForest::addLoop(SetVector<Block *> &members, Block *parent) {
  auto countEntryEdges = [&](Block *block) -> unsigned {
    return llvm::count_if(block->getPredecessors(),
                          [&](Block *from) { return !members.contains(from); });
  };
  auto entries =
      llvm::to_vector(llvm::make_filter_range(members, countEntryEdges));
  Block *header =
      entries.size() == 1 ? entries.front() : createDispatch(entries, members);
  for (Block *member : members)
    innermost[member] = header;
  parents[header] = parent;
  entryEdges[header] = countEntryEdges(header);
  return header;
}

/// Finds the loops nested in `loop`: the strongly connected components of its
/// blocks without `start`, by Kosaraju's algorithm.
void LoopForest::findLoops(Block *start, Block *loop) {
  SmallVector<Block *> order = getPostOrder(
      start, [&](Block *block) { return innermost.lookup(block) == loop; });
  order.pop_back();
  DenseSet<Block *> unplaced(order.begin(), order.end());
  for (Block *root : llvm::reverse(order)) {
    if (!unplaced.erase(root))
      continue;
    SetVector<Block *> members;
    members.insert(root);
    for (size_t i = 0; i < members.size(); ++i)
      for (Block *from : members[i]->getPredecessors())
        if (unplaced.erase(from))
          members.insert(from);
    if (members.size() > 1 || llvm::is_contained(root->getSuccessors(), root)) {
      Block *header = addLoop(members, loop);
      findLoops(header, header);
    }
  }
}
