// Explains the plan of a tape: what is stored and how large it is, and what the
// reverse sweep computes or loads again.

#include "../Passes/SharedLoads.h"
#include "../Passes/TapePlan.h"
#include "Explainer.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using Topic = RequestReport::Topic;

static bool isLoop(Operation *op) { return isa<scf::ForOp, scf::WhileOp>(op); }

static Operation *findLoop(Block *block) {
  Operation *op = block->getParentOp();
  while (op && !isLoop(op))
    op = op->getParentOp();
  return op;
}

static std::string describeBytes(int64_t bytes) {
  return std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
}

/// How often something in `block` happens, for a reader at `line`.
static std::string describeRate(Block *block, const SourceLine &line) {
  Operation *loop = findLoop(block);
  if (!loop)
    return "per call";
  return "per iteration of the loop at " +
         describeLine(findSourceLine(loop->getLoc()), line);
}

static std::string describeSize(Type type, Operation *scope) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return describeBytes(sizeOnTape(type, scope));
  int64_t element = sizeOnTape(tensor.getElementType(), scope);
  return tensor.hasStaticShape()
             ? describeBytes(element * tensor.getNumElements())
             : describeBytes(element) + " an element";
}

/// Lists the stored values of a block, with equal ones of a line counted.
static void noteStoredValues(Block *block, const BlockPlan &plan,
                             RequestReport &report) {
  std::map<std::pair<SourceLine, std::string>, unsigned> counts;
  for (const Residual &residual : plan.residuals) {
    if (!residual.value)
      continue;
    Operation *op = residual.value.getDefiningOp();
    if (op && op->hasAttr(attr::table))
      continue;
    SourceLine line =
        findSourceLine((op ? op : block->getParentOp())->getLoc());
    std::string text;
    llvm::raw_string_ostream(text)
        << (op ? "the result of " + describeOp(op) : "a value of the loop")
        << " (" << residual.type << ", "
        << describeSize(residual.type, block->getParentOp()) << ") "
        << describeRate(block, line);
    ++counts[{line, text}];
  }
  for (const auto &[key, count] : counts)
    report.add(key.first, Topic::Taped,
               (count > 1 ? std::to_string(count) + " times " : "") +
                   key.second);
}

/// The bytes of one iteration, or of one call. It is the most if arms differ,
/// and leaves out what inner loops and the elements of tensors take.
static int64_t countBytes(const FunctionPlan &plan, Block *block) {
  auto found = plan.blocks.find(block);
  if (found == plan.blocks.end())
    return 0;
  const BlockPlan &own = found->second;
  int64_t bytes = 8 * own.links;
  for (const Residual &residual : own.residuals) {
    bytes += sizeOnTape(residual.type, block->getParentOp());
    if (residual.value || residual.index || isLoop(residual.scope))
      continue;
    // Flat residuals have been counted as exports; a record has not.
    auto inRecord = [](const FunctionPlan &owner, Block &inner) {
      auto known = owner.blocks.find(&inner);
      return known != owner.blocks.end() && !known->second.records.empty()
                 ? countBytes(owner, &inner)
                 : 0;
    };
    int64_t most = 0;
    if (const FunctionPlan *callee = plan.callees.lookup(residual.scope);
        callee && !callee->isRecursive)
      most = inRecord(*callee, func::FuncOp(callee->primal).front());
    for (Region &region : residual.scope->getRegions())
      for (Block &arm : region)
        most = std::max(most, inRecord(plan, arm));
    bytes += most;
  }
  return bytes;
}

/// Notes the size of each loop's iterations, in `totals` too.
static void noteLoops(const FunctionPlan &plan, RequestReport &report,
                      std::map<SourceLine, int64_t> &totals) {
  func::FuncOp primal = plan.primal;
  primal.walk([&](Operation *op) {
    int64_t bytes =
        isLoop(op) ? countBytes(plan, &op->getRegion(0).front()) : 0;
    if (!bytes)
      return;
    SourceLine line = findSourceLine(op->getLoc());
    totals[line] = std::max(totals[line], bytes);
    report.add(line, Topic::Taped,
               "this loop stores " + describeBytes(bytes) + " per iteration" +
                   (isa<scf::ForOp>(op)
                        ? ""
                        : ", in linked pieces, because its count "
                          "is not known before it starts"));
  });
}

/// Notes the blocks that rules have put on the tape: shadows, and copies.
static bool noteStorage(const FunctionPlan &plan, RequestReport &report) {
  bool found = false;
  func::FuncOp primal = plan.primal;
  primal.walk([&](TapeAllocOp storage) {
    SourceLine line = findSourceLine(storage.getLoc());
    found = true;
    if (auto loop = storage->getAttrOfType<LocationAttr>(attr::table))
      return report.add(line, Topic::Taped,
                        "each element that is read here, once per run of the "
                        "loop at " +
                            describeLine(findSourceLine(loop), line));
    APInt bytes;
    std::string size = matchPattern(storage.getBytes(), m_ConstantInt(&bytes))
                           ? describeBytes(bytes.getSExtValue())
                           : "a size known at run time";
    report.add(line, Topic::Taped,
               "the shadow or a copy of a block (" + size + ") " +
                   describeRate(storage->getBlock(), line));
  });
  return found;
}

/// Goes back from the slots that are read to the values that are stored.
static void noteRepeatedOps(const FunctionPlan &plan, RequestReport &report) {
  llvm::SetVector<Value> needed;
  for (func::FuncOp linear : plan.linearSweeps())
    linear.walk([&](TapeReadOp read) {
      needed.insert(plan.slots.lookup(static_cast<int64_t>(read.getSlot())));
    });
  std::map<SourceLine, std::vector<std::string>> recomputed;
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i].getDefiningOp();
    if (!op || plan.stored.contains(needed[i]) ||
        op->hasTrait<OpTrait::ConstantLike>())
      continue;
    needed.insert_range(op->getOperands());
    SourceLine line = findSourceLine(op->getLoc());
    if (op->hasAttr(tapeAccessMark))
      continue;
    if (op->hasAttr(attr::reloadable))
      report.add(line, Topic::Reloaded,
                 "read again from memory, which does not change meanwhile");
    // Arithmetic on indices and addresses costs next to nothing.
    else if (isFloatLike(needed[i].getType()) &&
             !llvm::is_contained(recomputed[line], describeOp(op)))
      recomputed[line].push_back(describeOp(op));
  }
  for (const auto &[line, names] : recomputed)
    report.add(line, Topic::Recomputed,
               "the reverse sweep runs " + joinWords(names));
}

RequestReport *Explainer::reportOn(Operation *request) const {
  auto found = llvm::find_if(
      watched, [&](const Watched &each) { return each.request == request; });
  return found == watched.end() ? nullptr : found->report;
}

void Explainer::noteLoop(Operation *request, Location loop, StringRef fate) {
  RequestReport *report = reportOn(request);
  if (!report)
    return;
  SourceLine line = findSourceLine(loop);
  report->add(line, Topic::Taped,
              ("this loop " + fate + ", so its tape does not add up").str());
  report->summary.push_back(
      ("The loop at " + describeLine(line, report->place) + " " + fate + ".")
          .str());
}

void Explainer::noteTape(Operation *request,
                         const std::deque<FunctionPlan> &plans, bool whole) {
  if (!reportOn(request))
    return;
  RequestReport &report = *reportOn(request);
  std::map<SourceLine, int64_t> loops;
  bool hasStorage = false, hasTensors = false, recurses = false;
  for (const FunctionPlan &plan : plans) {
    func::FuncOp primal = plan.primal;
    primal.walk([&](Block *block) {
      if (auto own = plan.blocks.find(block); own != plan.blocks.end())
        noteStoredValues(block, own->second, report);
    });
    noteLoops(plan, report, loops);
    noteRepeatedOps(plan, report);
    hasStorage |= noteStorage(plan, report);
    recurses |= plan.isRecursive && !plan.stored.empty();
    hasTensors |= llvm::any_of(plan.stored, [](Value value) {
      return isa<TensorType>(value.getType());
    });
  }

  if (!whole)
    return;
  std::vector<std::string> parts;
  for (const auto &[line, bytes] : loops)
    parts.push_back(describeBytes(bytes) + " per iteration at " +
                    describeLine(line, report.place));
  if (recurses)
    parts.emplace_back("a record per recursive call");
  if (hasTensors)
    parts.emplace_back("whole tensors");
  if (hasStorage)
    parts.emplace_back("blocks of memory");
  report.summary.push_back(parts.empty()
                               ? "The tape does not grow with the input."
                               : "The tape takes " + joinWords(parts) + ".");
}
