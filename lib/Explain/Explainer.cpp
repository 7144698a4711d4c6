// Follows each request through the stages, and reports its run-time checks.

#include "Explainer.h"
#include "Analysis/ActivityAnalysis.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::ad;
using Topic = RequestReport::Topic;

void RequestReport::add(const SourceLine &line, Topic topic,
                        const Twine &text) {
  std::vector<Note> &own = notes[line.file.empty() ? place : line];
  Note note{topic, text.str()};
  if (!llvm::is_contained(own, note))
    own.insert(llvm::upper_bound(own, note, llvm::less_first()), note);
}

static bool isInLibrary(StringRef file) {
  return llvm::any_of(ArrayRef<StringRef>{"usr/include/", "/include/c++/",
                                          "/lib/clang/", "/rustc/",
                                          "/rust/deps/", "/registry/src/",
                                          "rust/mlir-ad/src/", "/share/julia/"},
                      [&](StringRef folder) { return file.contains(folder); });
}

SourceLine ad::findSourceLine(Location location) {
  SourceLine found;
  // A call site lists its callee first.
  location->walk([&](Location part) {
    auto place = dyn_cast<FileLineColLoc>(part);
    if (auto name = dyn_cast<NameLoc>(part); name && found.file.empty())
      found.file = name.getName().str();
    if (!place || !place.getLine())
      return WalkResult::advance();
    bool isOwn = !isInLibrary(place.getFilename());
    if (isOwn || !found.line)
      found = {place.getFilename().str(), place.getLine()};
    return isOwn ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

std::string ad::describeLine(const SourceLine &line, const SourceLine &from) {
  if (!line.line)
    return line.file.empty() ? "an unknown line" : "'" + line.file + "'";
  return (line.file == from.file ? "line " : line.file + ":") +
         std::to_string(line.line);
}

std::string ad::describeOp(Operation *op) {
  StringRef name = op->getName().stripDialect();
  name.consume_front("intr.");
  if (auto callee = op->getAttrOfType<FlatSymbolRefAttr>("callee"))
    if (Operation *symbol = SymbolTable::lookupNearestSymbolFrom(op, callee))
      name = sourceName(symbol);
  return ("'" + name + "'").str();
}

std::string ad::joinWords(ArrayRef<std::string> words) {
  if (words.size() < 2)
    return llvm::join(words, "");
  return llvm::join(words.drop_back(), ", ") + " and " + words.back();
}

void Explainer::noteActivity(ModuleOp module) {
  watched.clear();
  SymbolTable symbols(module);
  DenseSet<Operation *> roots;
  for (const Request &request : Request::collect(module, attr::specialized)) {
    func::FuncOp root = request.function(attr::specialized, symbols);
    // Equal requests share their derivative, as do the halves of split mode.
    if (!root || !roots.insert(root).second)
      continue;
    RequestReport &report = explanation.requests.emplace_back();
    StringRef mode = request.mode == Request::Mode::Forward   ? "Forward"
                     : request.mode == Request::Mode::Reverse ? "Reverse"
                                                              : "Split";
    report.title = (mode + " mode of '" + sourceName(root) + "'").str();
    report.place = findSourceLine(request.op->getLoc());
    watched.push_back({request.op,
                       request.op->getParentOfType<FunctionOpInterface>(),
                       request.op->getLoc(), &report});
    explainActivity(
        request,
        ActivityAnalysis(root, request.arguments,
                         request.builtResults(root.getResultTypes()), symbols),
        explanation.argumentNames[sourceName(root).str()], report);
    if (request.mode == Request::Mode::Forward)
      report.summary.emplace_back("Forward mode needs no tape.");
  }
}

/// What the op tests at run time; nothing if it is not a check.
static std::string describeCheck(Operation *op) {
  if (isa<FailOp, RequireOp>(op))
    return "may stop with: " + op->getAttrOfType<StringAttr>("message").str();
  if (op->hasAttr(attr::candidate))
    return "compares the callee with each function that it may be";
  if (auto test = dyn_cast<scf::IfOp>(op);
      test && op->hasAttr(attr::shadowCheck)) {
    auto loop = op->getParentOfType<LoopLikeOpInterface>();
    std::string text = "tests whether a pointer has a shadow";
    if (!loop)
      return text;
    return text + (loop.isDefinedOutsideOfLoop(test.getCondition())
                       ? ", once before the loop"
                       : ", in each iteration");
  }
  auto scale = dyn_cast<ScaleOp>(op);
  if (scale && !scale.getPlain() &&
      !matchPattern(scale.getPartial(), m_Constant()) &&
      !matchPattern(scale.getTangent(), m_Constant()))
    return "tests for zero, so that zero times infinity is zero";
  return "";
}

void Explainer::noteChecks(ModuleOp module) {
  SymbolTable symbols(module);
  for (const Watched &each : watched) {
    llvm::SetVector<Operation *> reached;
    auto visit = [&](Operation *op) {
      if (std::string check = describeCheck(op); !check.empty())
        each.report->add(findSourceLine(op->getLoc()), Topic::Check, check);
      if (auto call = dyn_cast<func::CallOp>(op))
        if (Operation *callee = symbols.lookup(call.getCallee());
            callee && callee->hasAttr(attr::generated))
          reached.insert(callee);
    };
    // An inner request's function may be gone, once it has been inlined.
    if (llvm::is_contained(llvm::make_pointer_range(*module.getBody()),
                           each.function))
      each.function->walk([&](Operation *op) {
        if (op->getLoc() == each.location)
          visit(op);
      });
    for (size_t i = 0; i < reached.size(); ++i)
      reached[i]->walk(visit);
  }
}

void ad::explainRequests(ModuleOp module, bool tapeEverything,
                         Explanation &explanation) {
  MLIRContext *context = module.getContext();
  context->loadDialect<ADDialect, cf::ControlFlowDialect>();
  std::vector<std::pair<SourceLine, std::string>> errors;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors.emplace_back(findSourceLine(diagnostic.getLocation()),
                          diagnostic.str());
  });
  OwningOpRef<ModuleOp> copy = module.clone();
  Explainer explainer(explanation);
  if (succeeded(differentiateModule(*copy, tapeEverything, /*check=*/false,
                                    &explainer)))
    return;
  RequestReport &refusals = explanation.requests.emplace_back();
  refusals.title = "Differentiation failed, so the reports above are partial";
  for (const auto &[line, message] : errors)
    refusals.summary.push_back("At " + describeLine(line, {}) + ": " + message);
}

namespace {
struct ExplainPass : PassWrapper<ExplainPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExplainPass)

  ExplainPass(Explanation &explanation, bool tapeEverything)
      : explanation(explanation), tapeEverything(tapeEverything) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<ADDialect, cf::ControlFlowDialect>();
  }
  void runOnOperation() override {
    explainRequests(getOperation(), tapeEverything, explanation);
    markAllAnalysesPreserved();
  }

  Explanation &explanation;
  bool tapeEverything;
};
} // namespace

std::unique_ptr<Pass> ad::createExplainPass(Explanation &explanation,
                                            bool tapeEverything) {
  return std::make_unique<ExplainPass>(explanation, tapeEverything);
}

std::optional<std::string> ad::getExplainPathFromEnvironment() {
  std::string text = llvm::sys::Process::GetEnv("MLIR_AD_OPTIONS").value_or("");
  SmallVector<StringRef> words;
  llvm::SplitString(text, words, ", ");
  for (StringRef word : words)
    if (auto [name, path] = word.split('='); name == "explain")
      return path.str();
  return std::nullopt;
}
