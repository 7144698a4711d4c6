// Explains the analysis: which arguments each line depends on, and where their
// derivatives end.
//
// The analysis only asks what depends on an input. To say why a gradient is
// zero, this also asks what an output depends on.

#include "Analysis/ActivityAnalysis.h"
#include "Explainer.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/PointerUnion.h"

#include <set>

using namespace mlir;
using namespace mlir::ad;
using Topic = RequestReport::Topic;
using Origin = Object::Origin;

namespace {
/// A value, or all of an object. Since it lumps bytes and moments together, a
/// path proves nothing, but the lack of one does.
using Node = llvm::PointerUnion<const Cell *, const Object *>;
using Nodes = llvm::SetVector<Node>;
using Links = DenseMap<Node, SmallVector<Node, 2>>;

struct Argument {
  std::string name;
  bool isMemory, isDifferentiated;
  /// Itself or the memory that it leads to, and all that depends on that.
  Nodes own, dependents;
};

class ActivityExplainer {
public:
  ActivityExplainer(const Request &request, const ActivityAnalysis &analysis,
                    ArrayRef<std::string> names, RequestReport &report);

  void explainLines();
  void explainEnds();
  void summarize();

private:
  void link(Node from, Node to);
  void addEdge(const Edge &edge);
  void findOutputs();
  /// The cell of the active data that the op computes or stores, or null.
  const Cell *findActiveCell(Operation *op) const;
  const Cell *activeCell(Value value) const;
  std::string describeEnd(Operation *op, const Cell *input) const;
  void noteEnd(Operation *op, const Cell *input, const Twine &text);
  std::string summarize(const Argument &argument) const;

  const Request &request;
  const ActivityAnalysis &analysis;
  const FlowGraph &graph;
  RequestReport &report;
  Links successors, predecessors;
  std::vector<Argument> arguments;
  /// What an active result, or a write to memory with a visible shadow, uses.
  Nodes useful, written;
  /// The graph then lacks the op at fault, so no derivative is surely zero.
  bool isRefused = false;
  /// Where active data is turned into something without a derivative.
  SmallVector<std::pair<const Cell *, SourceLine>> ends;
};
} // namespace

static void addClosure(Nodes &nodes, const Links &links) {
  for (size_t i = 0; i < nodes.size(); ++i)
    if (auto found = links.find(nodes[i]); found != links.end())
      nodes.insert_range(found->second);
}

/// The cell, and the objects that it leads to through any number of pointers.
static Nodes withMemory(const Cell *cell) {
  Nodes nodes;
  auto addTargets = [&](const Cell &pointer) {
    for (const Target &target : pointer.targets)
      nodes.insert(static_cast<const Object *>(target.object));
  };
  if (!cell)
    return nodes;
  nodes.insert(cell);
  addTargets(*cell);
  for (size_t i = 1; i < nodes.size(); ++i)
    for (const Slot &slot : cast<const Object *>(nodes[i])->slots)
      addTargets(slot.cell);
  return nodes;
}

ActivityExplainer::ActivityExplainer(const Request &request,
                                     const ActivityAnalysis &analysis,
                                     ArrayRef<std::string> names,
                                     RequestReport &report)
    : request(request), analysis(analysis), graph(analysis.getGraph()),
      report(report) {
  for (const Edge &edge : graph.edges)
    addEdge(edge);
  for (func::FuncOp function : graph.functions)
    function.walk([&](Operation *op) {
      const Problem *problem = analysis.problem(op);
      isRefused |= problem && !problem->isWarning;
    });
  func::FuncOp root = graph.root;
  for (auto [i, value, activity] :
       llvm::enumerate(root.getArguments(), request.arguments)) {
    if (!isMemoryType(value.getType()) && !isFloatLike(value.getType()))
      continue;
    Argument &argument = arguments.emplace_back(
        i < names.size() ? names[i] : "argument " + std::to_string(i + 1),
        isMemoryType(value.getType()), isDifferentiated(activity));
    argument.own = withMemory(graph.find(value));
    // The request may leave a pointer to memory of its own there.
    argument.own.remove_if([](Node node) {
      auto *object = dyn_cast<const Object *>(node);
      return object && object->origin != Origin::Duplicated;
    });
    if (!argument.isDifferentiated)
      continue;
    argument.dependents = argument.own;
    addClosure(argument.dependents, successors);
  }
  findOutputs();
}

void ActivityExplainer::link(Node from, Node to) {
  successors[from].push_back(to);
  predecessors[to].push_back(from);
}

void ActivityExplainer::addEdge(const Edge &edge) {
  auto objects = [](const Cell *pointer) {
    return llvm::map_to_vector(pointer->targets, [](const Target &target) {
      return Node(static_cast<const Object *>(target.object));
    });
  };
  SmallVector<Node> from{Node(static_cast<const Cell *>(edge.from))};
  SmallVector<Node> to{Node(static_cast<const Cell *>(edge.to))};
  switch (edge.kind) {
  case Edge::Load:
    from = objects(edge.from);
    [[fallthrough]];
  case Edge::Compute:
  case Edge::Copy:
  case Edge::Bits:
  case Edge::Offset:
    if (!edge.to->varied)
      return;
    break;
  case Edge::Store:
    if (!edge.from->varied)
      return;
    to = objects(edge.to);
    break;
  case Edge::CopyMemory:
    from = objects(edge.from);
    to = objects(edge.to);
    break;
  case Edge::Custom:
    from = withMemory(edge.from).takeVector();
    to = withMemory(edge.to).takeVector();
    break;
  default:
    return;
  }
  for (Node target : to) {
    auto *object = dyn_cast<const Object *>(target);
    if (!object || object->shadowed)
      for (Node source : from)
        link(source, target);
  }
}

void ActivityExplainer::findOutputs() {
  func::FuncOp root = graph.root;
  Operation *exit = root.front().getTerminator();
  for (auto [result, activity] : llvm::zip(
           exit->getOperands(), request.builtResults(root.getResultTypes())))
    if (isDifferentiated(activity))
      useful.insert_range(withMemory(graph.find(result)));
  for (const Object &object : graph.objects) {
    auto sources = predecessors.find(&object);
    if (!object.escapes || sources == predecessors.end())
      continue;
    written.insert(&object);
    useful.insert_range(sources->second);
  }
  addClosure(useful, predecessors);
}

const Cell *ActivityExplainer::activeCell(Value value) const {
  const Cell *cell = graph.find(value);
  return cell && cell->isActive() ? cell : nullptr;
}

const Cell *ActivityExplainer::findActiveCell(Operation *op) const {
  // What a loop or a call gives is explained inside it.
  if (isa<RegionBranchOpInterface>(op) || graph.callees.contains(op))
    return nullptr;
  for (Value result : op->getResults())
    if (const Cell *cell = activeCell(result))
      return cell;
  return nullptr;
}

void ActivityExplainer::explainLines() {
  struct Facts {
    llvm::SmallSetVector<const Cell *, 4> cells;
    std::set<SourceLine> sources;
  };
  std::map<SourceLine, Facts> lines;
  for (func::FuncOp function : graph.functions)
    function.walk([&](Operation *op) {
      if (const Cell *cell = findActiveCell(op))
        lines[findSourceLine(op->getLoc())].cells.insert(cell);
    });
  // Stores, and the ops that work on whole arrays.
  for (const Edge &edge : graph.edges)
    if (edge.kind == Edge::Store && edge.from->isActive())
      lines[findSourceLine(edge.op->getLoc())].cells.insert(edge.from);

  // Beside real lines, what has none is glue between the request and the code.
  if (llvm::any_of(lines, [](auto &each) { return each.first.line; }))
    std::erase_if(lines, [](auto &each) { return !each.first.line; });

  DenseMap<Operation *, SourceLine> lineOf;
  for (auto &[line, facts] : lines) {
    // The nearest other line in each chain of reasons that computes something.
    for (const Cell *cell : facts.cells)
      for (; cell->source; cell = cell->source) {
        auto [known, isNew] = lineOf.try_emplace(cell->reason);
        if (isNew)
          known->second = findSourceLine(cell->reason->getLoc());
        if (known->second != line && lines.contains(known->second)) {
          facts.sources.insert(known->second);
          break;
        }
      }
    auto touches = [&](const Nodes &nodes) {
      return llvm::any_of(facts.cells,
                          [&](const Cell *c) { return nodes.contains(c); });
    };
    std::vector<std::string> names, sources;
    for (const Argument &argument : arguments)
      if (touches(argument.dependents))
        names.push_back(argument.name);
    for (const SourceLine &source : facts.sources)
      if (sources.size() < 4)
        sources.push_back(describeLine(source, line));
    report.add(line, Topic::Active,
               "depends on " +
                   (names.empty() ? "active memory" : joinWords(names)) +
                   (sources.empty() ? "" : ", through " + joinWords(sources)));
    if (!touches(useful) && !isRefused)
      report.add(line, Topic::Zero, "no output has a derivative by this line");
  }
}

/// An inactive identity is how front ends stop a derivative.
static bool isIdentity(Operation *callee) {
  auto function = dyn_cast<func::FuncOp>(callee);
  return function && !function.isExternal() &&
         llvm::equal(function.getArguments(),
                     function.front().getTerminator()->getOperands());
}

/// Why the op passes on no derivative of `input`; nothing if that is no news.
std::string ActivityExplainer::describeEnd(Operation *op,
                                           const Cell *input) const {
  auto carriesOn = [&](Value result) {
    const Cell *cell = graph.find(result);
    return cell && (cell->varied || cell->hasShadow());
  };
  if (op->getNumRegions() || !op->getNumResults() ||
      llvm::any_of(op->getResults(), carriesOn) || analysis.problem(op))
    return "";
  const char *stopped = "the derivative is stopped here";
  if (isa<StopGradientOp>(op))
    return stopped;
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    Operation *callee = call.resolveCallable();
    if (callee && callee->hasAttr(attr::inactive))
      return isIdentity(callee) ? stopped
                                : describeOp(op) + " is marked inactive";
    if (graph.callees.contains(op) || op->use_empty())
      return "";
  }
  Type result = getElementTypeOrSelf(op->getResult(0));
  // Branches on useful values and the sizes of tensors are everywhere.
  if (result.isInteger(1))
    return useful.contains(input) ? "" : "a comparison has derivative zero";
  if (result.isIndex() && isa_and_present<ShapedType>(input->type))
    return "";
  if (result.isIntOrIndex())
    return describeOp(op) + " gives an integer, which has no derivative";
  return describeOp(op) + " has derivative zero";
}

void ActivityExplainer::noteEnd(Operation *op, const Cell *input,
                                const Twine &text) {
  ends.emplace_back(input, findSourceLine(op->getLoc()));
  report.add(ends.back().second, Topic::Zero, text);
}

void ActivityExplainer::explainEnds() {
  for (func::FuncOp function : graph.functions)
    function.walk([&](Operation *op) {
      bool isCall = isa<CallOpInterface>(op);
      for (Value operand : op->getOperands()) {
        const Cell *input = activeCell(operand);
        // An inactive function may also be handed active memory.
        if (!input && isCall && analysis.hasShadow(operand) &&
            graph.callees.contains(op))
          input = graph.find(operand);
        if (std::string why = input ? describeEnd(op, input) : ""; !why.empty())
          noteEnd(op, input, why);
      }
    });
  for (const Edge &edge : graph.edges)
    if (edge.kind == Edge::Store && edge.from->isActive() &&
        !edge.to->targets.empty() && !edge.to->hasShadow())
      noteEnd(edge.op, edge.from,
              "the value is stored in memory without a shadow, so its "
              "derivative is dropped; pass that memory as dup");
  func::FuncOp root = graph.root;
  Operation *exit = root.front().getTerminator();
  for (auto [result, activity] : llvm::zip(
           exit->getOperands(), request.builtResults(root.getResultTypes())))
    if (const Cell *cell = activeCell(result);
        cell && !isDifferentiated(activity))
      noteEnd(exit, cell, "the request takes this result as const");
}

std::string ActivityExplainer::summarize(const Argument &argument) const {
  if (!argument.isDifferentiated)
    return "is const: no derivative by it is asked for.";
  auto isIn = [](const Nodes &set) {
    return [&set](Node node) { return set.contains(node); };
  };
  bool isWritten = llvm::any_of(argument.own, isIn(written));
  if (llvm::any_of(argument.own, isIn(useful)))
    return isWritten ? "reaches an output, and is one." : "reaches an output.";
  if (isRefused)
    return "may reach an output, by code that cannot be differentiated.";
  std::set<SourceLine> lines;
  for (const auto &[cell, line] : ends)
    if (argument.dependents.contains(cell))
      lines.insert(line);
  if (isWritten && lines.empty())
    return "is an output: active values are written to it.";
  std::vector<std::string> places;
  for (const SourceLine &line : lines)
    places.push_back(describeLine(line, report.place));
  std::string text = "reaches no output, so the derivative by it is zero: ";
  if (!places.empty())
    return text + "its derivative ends at " + joinWords(places) + ".";
  if (argument.dependents.size() > argument.own.size())
    return text + "what is computed from it is not used.";
  return text +
         (argument.isMemory ? "no float is read from it." : "it is not used.");
}

void ActivityExplainer::summarize() {
  for (const Argument &argument : arguments)
    if (!argument.name.empty())
      report.summary.push_back(llvm::toUpper(argument.name.front()) +
                               argument.name.substr(1) + " " +
                               summarize(argument));
}

void ad::explainActivity(const Request &request,
                         const ActivityAnalysis &analysis,
                         ArrayRef<std::string> argumentNames,
                         RequestReport &report) {
  ActivityExplainer explainer(request, analysis, argumentNames, report);
  explainer.explainLines();
  explainer.explainEnds();
  explainer.summarize();
}
