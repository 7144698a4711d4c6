// The linearize stage: copies each function of a request, and after each op
// that meets active data applies the op's forward rule.

#include "Analysis/Messages.h"
#include "Dialect/ReplayAttributes.h"
#include "Driver.h"
#include "Linearizer.h"
#include "PackLanes.h"
#include "Rules/KnownFunctions.h"
#include "ShadowWindows.h"
#include "TapePlan.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ad;

Linearization::Function Linearization::declare(func::FuncOp source,
                                               Companions arguments,
                                               Companions results) {
  func::FuncOp derivative = createDerivedFunction(
      source, "forward", arguments.types, results.types, symbols);
  setCount(derivative, attr::tangentArgs, arguments.tangents);
  setCount(derivative, attr::tangentResults, results.tangents);
  for (size_t i :
       llvm::seq<size_t>(source.getNumArguments(),
                         arguments.types.size() - arguments.tangents))
    derivative.setArgAttr(i, attr::shadow, UnitAttr::get(source.getContext()));
  return functions[source] = {derivative, std::move(arguments),
                              std::move(results)};
}

Linearizer::Linearizer(Linearization &whole, func::FuncOp source)
    : RuleBuilder(source.getLoc(), source.getContext()), whole(whole),
      analysis(whole.analysis), source(source) {}

LogicalResult Linearizer::run() {
  Linearization::Function function = whole.functions[source];
  setInsertionPointToEnd(&function.derivative.front());
  bind(source.getArguments(), function.arguments,
       function.derivative.getArguments());
  // A null shadow would stop being null at the first offset.
  if (source == analysis.getGraph().root)
    for (unsigned i : function.arguments.shadowed)
      for (lane = 0; lane < whole.request.width; ++lane)
        if (Value argument = source.getArgument(i);
            isa<LLVM::LLVMPointerType>(argument.getType()))
          setShadow(argument, orPrimal(shadow(argument), primal(argument)));
  if (source == analysis.getGraph().root)
    checkConstantAliases();
  if (failed(linearizeBlock(source.front())))
    return failure();
  current = source.front().getTerminator();
  setLoc(current->getLoc());
  func::ReturnOp::create(*this,
                         gather(current->getOperands(), function.results));
  return failure(hasFailed);
}

void Linearizer::checkConstantAliases() {
  for (auto [written, read, store] : analysis.constantsThatMustDiffer()) {
    Value same = LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq,
                                      primal(written), primal(read));
    same = arith::AndIOp::create(
        *this, same,
        LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, primal(read),
                             LLVM::ZeroOp::create(*this, read.getType())));
    OpBuilder inside =
        scf::IfOp::create(*this, same, true).getThenBodyBuilder();
    FailOp::create(inside, store->getLoc(),
                   "active data is stored through a const argument and read "
                   "back through another that points to the same memory; pass "
                   "that memory as dup (enzyme_dup) with a shadow");
  }
}

Value Linearizer::shadow(Value value) {
  Value known = shadows.lookup({value, lane});
  return known ? known : primal(value);
}

/// An op that computes with a word knows which width it holds.
Type Linearizer::tangentType(Value value) {
  Type type = analysis.tangentType(value);
  if (!type || !isWordType(type) || !current || current->getNumRegions() ||
      isa<LLVM::StoreOp>(current) ||
      current->hasTrait<OpTrait::IsTerminator>() ||
      analysis.getGraph().callees.contains(current))
    return type;
  Type made = current->getNumResults() == 1
                  ? analysis.tangentType(current->getResult(0))
                  : Type();
  if (made && isWordType(made))
    return type;
  bool isNarrow = isFloatLike(value.getType())
                      ? !value.getType().isF64()
                      : made && getElementTypeOrSelf(made).isF32();
  return isNarrow ? VectorType::get(2, getF32Type()) : Type(getF64Type());
}

/// Whether a tangent can be regrouped as `type`.
static bool haveSameWidth(Type type, Value tangent) {
  return isWordType(type) || isWordType(tangent.getType()) ||
         getElementTypeOrSelf(type) == getElementTypeOrSelf(tangent);
}

SmallVector<Value> Linearizer::sizesOf(Value value) {
  return createDynamicSizes(*this, getLoc(), primal(value));
}

void Linearizer::setTangent(Value value, Value tangent) {
  Type type = analysis.tangentType(value);
  if (!tangent || !type)
    return;
  if (!haveSameWidth(type, tangent))
    hasFailed |= failed(refuse(
        "the bits of an active float are reinterpreted as a float of another "
        "width, which has no derivative; convert the value instead"));
  else
    tangents[{value, lane}] = sized(reshape(tangent, type), sizesOf(value));
}

Companions Linearizer::companions(ValueRange values) {
  Companions shape;
  unsigned width = whole.request.width;
  llvm::append_range(shape.types, values.getTypes());
  for (auto [i, value] : llvm::enumerate(values))
    if (hasShadow(value)) {
      shape.shadowed.push_back(i);
      shape.types.append(width, value.getType());
    }
  for (auto [i, value] : llvm::enumerate(values))
    if (Type type = analysis.tangentType(value)) {
      shape.active.emplace_back(i, type);
      shape.types.append(width, type);
      shape.tangents += width;
    }
  return shape;
}

SmallVector<Value> Linearizer::gather(ValueRange values,
                                      const Companions &shape) {
  llvm::SaveAndRestore keep(lane);
  SmallVector<Value> built =
      llvm::map_to_vector(values, [&](Value value) { return primal(value); });
  for (unsigned i : shape.shadowed)
    for (lane = 0; lane < whole.request.width; ++lane)
      built.push_back(shadow(values[i]));
  for (auto [i, type] : shape.active)
    for (lane = 0; lane < whole.request.width; ++lane) {
      Value known = tangents.lookup({values[i], lane});
      if (known && !haveSameWidth(type, known)) {
        hasFailed |= failed(refuse(
            "one value holds active floats of different widths here; keep them "
            "in variables of their own types"));
        known = {};
      }
      built.push_back(known ? reshape(known, type)
                            : zero(type, sizesOf(values[i])));
    }
  return built;
}

void Linearizer::bind(ValueRange values, const Companions &shape,
                      ValueRange built) {
  llvm::SaveAndRestore keep(lane);
  primals.map(values, built.take_front(values.size()));
  size_t next = values.size();
  for (unsigned i : shape.shadowed)
    for (lane = 0; lane < whole.request.width; ++lane)
      setShadow(values[i], built[next++]);
  for (auto [i, type] : shape.active)
    for (lane = 0; lane < whole.request.width; ++lane)
      setTangent(values[i], built[next++]);
}

LogicalResult Linearizer::linearizeBlock(Block &block) {
  llvm::SaveAndRestore keep(current);
  Location outer = getLoc();
  for (Operation &op : block.without_terminator()) {
    if (analysis.isDormant(&block))
      clone(op, primals);
    else if (failed(linearizeOp(&op)))
      return failure();
  }
  setLoc(outer);
  return success();
}

static bool allocatesShadow(const ActivityAnalysis &analysis, Operation *op) {
  const Cell *cell = op->getNumResults() == 1
                         ? analysis.getGraph().find(op->getResult(0))
                         : nullptr;
  return cell && llvm::any_of(cell->targets, [&](const Target &target) {
           const Object &object = *target.object;
           return object.site == op && object.isOwn() && object.shadowed;
         });
}

/// Notes the direction of the linear ops after `last`.
static void markLane(Operation *last, unsigned lane) {
  for (Operation *made = last->getNextNode(); made; made = made->getNextNode())
    made->walk([&](Operation *op) {
      if (isa<ScaleOp, LoadOp>(op) && op->hasAttr(attr::linear))
        setCount(op, attr::lane, lane);
    });
}

LogicalResult Linearizer::applyRule(DifferentiableOpInterface rule) {
  if (rule->getNumRegions() || analysis.isDifferentiatedCall(rule))
    return rule.linearize(*this);
  clone(*rule, primals);
  llvm::SaveAndRestore keep(lane);
  for (lane = 0; lane < whole.request.width; ++lane) {
    Operation *last = &getInsertionBlock()->back();
    if (failed(rule.linearize(*this)) || failed(retainShadows(last)))
      return failure();
    if (whole.isOutermost && whole.request.width > 1)
      markLane(last, lane);
    if (whole.request.mode == Request::Mode::Split &&
        allocatesShadow(analysis, rule))
      if (Operation *allocation = shadow(rule->getResult(0)).getDefiningOp())
        allocation->setAttr(attr::replayed,
                            getBoolAttr(analysis.allocatesHiddenShadow(rule)));
  }
  return success();
}

/// Does for the ops after `last` what checkpoints need of the current op.
LogicalResult Linearizer::followCheckpoints(Operation *last) {
  if (current->getNumRegions())
    return success();
  auto callee = current->getAttrOfType<FlatSymbolRefAttr>("callee");
  if (callee && current->hasAttr(attr::checkpointed))
    return lookupKnownCallee(lookup(callee), current)->keep(*this, current);
  Block *block = getInsertionBlock();
  if (Attribute rerun = current->getAttr(attr::rerun))
    for (Operation &made : llvm::make_range(
             last ? std::next(last->getIterator()) : block->begin(),
             block->end()))
      made.walk([&](Operation *op) {
        if (!op->getNumRegions() && !op->hasAttr(attr::linear) &&
            !isa<FailOp>(op) && !isMemoryEffectFree(op))
          op->setAttr(attr::rerun, rerun);
      });
  return success();
}

LogicalResult Linearizer::linearizeOp(Operation *op) {
  current = op;
  lane = 0;
  setLoc(op->getLoc());
  const Problem *problem = analysis.problem(op);
  if (problem && failed(report(*problem)))
    return failure();

  auto isUnranked = [&](Value value) {
    return isa<UnrankedTensorType>(value.getType()) && isActive(value);
  };
  if (llvm::any_of(op->getResults(), isUnranked))
    return refuse("an active tensor has no rank; cast it to a ranked type");

  Operation *last =
      getInsertionBlock()->empty() ? nullptr : &getInsertionBlock()->back();
  auto rule = dyn_cast<DifferentiableOpInterface>(op);
  if (!rule || !analysis.isInvolved(op) || analysis.isOpaque(op) ||
      (problem && !problem->isWarning))
    clone(*op, primals);
  else if (failed(followLibraryWrites([&] { return applyRule(rule); })))
    return failure();

  if (isa<LLVM::LoadOp>(op) && (failed(findGlobalShadow(op->getResult(0))) ||
                                failed(checkGlobalAliases(op->getResult(0)))))
    return failure();
  if (whole.facts.isNeedless(op))
    primals.lookup(op)->erase();
  current = op;
  return failure(failed(followCheckpoints(last)) || hasFailed);
}

LogicalResult Linearizer::linearizeCall(FunctionOpInterface callee) {
  func::FuncOp body = analysis.getGraph().callees.lookup(current);
  if (!body)
    return applyCustomRule(callee);
  if (!analysis.isInvolved(body)) {
    clone(*current, primals);
    return success();
  }
  Linearization::Function function = whole.functions.lookup(body);
  if (!function.derivative)
    function =
        whole.declare(body, companions(body.getArguments()),
                      companions(body.front().getTerminator()->getOperands()));
  auto call =
      func::CallOp::create(*this, function.derivative,
                           gather(current->getOperands(), function.arguments));
  setCount(call, attr::tangentResults, function.results.tangents);
  bind(current->getResults(), function.results, call.getResults());
  return success();
}

bool Linearizer::isSpeculative() const {
  for (Operation *above = current; above; above = above->getParentOp())
    if (above->hasAttr(attr::speculative) || above->hasAttr(attr::candidate))
      return true;
  return false;
}

LogicalResult Linearizer::report(const Problem &problem) {
  if (!problem.isWarning && isSpeculative()) {
    FailOp::create(*this, problem.message);
    return success();
  }
  if (problem.isWarning && !whole.reported.insert(current->getLoc()).second)
    return success();
  InFlightDiagnostic diagnostic = problem.isWarning
                                      ? mlir::emitWarning(current->getLoc())
                                      : mlir::emitError(current->getLoc());
  diagnostic << problem.message;
  if (problem.related && problem.related != current)
    diagnostic.attachNote(problem.related->getLoc()) << problem.note;
  analysis.explain(problem.cause, *diagnostic.getUnderlyingDiagnostic());
  diagnostic.attachNote(whole.request.op->getLoc())
      << "in '" << sourceName(source)
      << "', for the derivative that is requested here";
  return success(problem.isWarning);
}

LogicalResult Linearizer::refuse(const Twine &message) {
  return report({message.str(), analysis.activeInput(current)});
}

FailureOr<FlatSymbolRefAttr> Linearizer::declare(StringRef name,
                                                 LLVM::LLVMFunctionType type) {
  Operation *known = whole.symbols.lookup(name);
  if (!known) {
    OpBuilder detached(getContext());
    known = LLVM::LLVMFuncOp::create(detached, getUnknownLoc(), name, type);
    whole.symbols.insert(known);
  }
  auto function = dyn_cast<LLVM::LLVMFuncOp>(known);
  if (function && function.getFunctionType() == type)
    return FlatSymbolRefAttr::get(getContext(), name);
  return mlir::emitError(current->getLoc())
         << "the derivative calls the library function '" << name
         << "', but the module has something else of that name; rename it, or "
            "declare it as an llvm.func of type "
         << type;
}

namespace {
struct Linearized {
  func::FuncOp derivative;
  ArrayAttr globalShadows, windows;
  bool notesWidths, displacesSeeds, hasRing;
};
} // namespace

/// Whether one of the functions calls itself, or one before it.
static bool mayRecurse(ArrayRef<func::FuncOp> functions, SymbolTable &symbols) {
  DenseSet<Operation *> seen;
  bool found = false;
  for (func::FuncOp function : functions) {
    seen.insert(function);
    function.walk([&](func::CallOp call) {
      found |= seen.contains(symbols.lookup(call.getCalleeAttr().getAttr()));
    });
  }
  return found;
}

static FailureOr<Linearized>
linearize(const Request &request, func::FuncOp root, SymbolTable &symbols) {
  bool isOutermost = !request.op->hasAttr(nestedMark);
  SmallVector<Activity> results = request.builtResults(root.getResultTypes());
  ActivityAnalysis analysis(root, request.arguments, results, symbols);
  if (reviseMessages(analysis))
    return linearize(request, root, symbols);
  PrimalFacts facts(request, analysis, isOutermost);
  Linearization whole{request, analysis, facts, symbols, isOutermost};
  whole.declare(
      root,
      companionsFor(root.getArgumentTypes(), request.arguments, request.width),
      companionsFor(root.getResultTypes(), results, request.width));
  for (size_t i = 0; i < whole.functions.size(); ++i)
    if (failed(Linearizer(whole, (whole.functions.begin() + i)->first).run()))
      return failure();
  SmallVector<func::FuncOp> derivatives;
  for (auto &[source, function] : whole.functions)
    derivatives.push_back(function.derivative);
  llvm::for_each(derivatives, classifyPartials);
  // To an outer request, a ring would link all shadows into one.
  bool hasRing = isOutermost && symbols.getOp()->hasAttr(attr::personality) &&
                 request.mode == Request::Mode::Forward &&
                 linkHeapShadows(derivatives, symbols);
  if (request.mode == Request::Mode::Forward) {
    relaxZeroGuards(whole.functions[root].derivative, false, symbols);
    llvm::for_each(derivatives, relaxPartials);
    if (isOutermost && !mayRecurse(derivatives, symbols))
      llvm::for_each(derivatives, interchangeLoops);
    if (isOutermost)
      llvm::for_each(derivatives, separateBlocks);
  }
  SmallVector<Attribute> shadows;
  for (auto [global, shadow] : whole.globalShadows)
    shadows.push_back(shadow);
  return Linearized{whole.functions[root].derivative,
                    ArrayAttr::get(root.getContext(), shadows),
                    ArrayAttr::get(root.getContext(), whole.windows),
                    whole.notesWidths,
                    whole.displacesSeeds,
                    hasRing};
}

LogicalResult ad::linearizeRequests(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<Operation *, FailureOr<Linearized>> made;
  bool anyFailed = false;

  for (const Request &request :
       Request::collect(module, attr::specialized, attr::linearized)) {
    func::FuncOp root = request.function(attr::specialized, symbols);
    if (!root)
      return request.op->emitError("the specialized function is missing");
    if (!made.contains(root))
      made[root] = linearize(request, root, symbols);
    if (failed(made[root])) {
      anyFailed = true;
      continue;
    }
    auto [derivative, shadows, windows, notesWidths, displacesSeeds, hasRing] =
        *made[root];
    if (displacesSeeds)
      setFlag(request.op, attr::displaced);
    if (notesWidths)
      setFlag(request.op, attr::tagged);
    request.op->setAttr(windowListName, windows);
    request.op->setAttr(attr::specialized, UnitAttr::get(module.getContext()));
    request.op->setAttr(attr::globalShadows, shadows);
    request.setFunction(attr::linearized, derivative);
    if (request.mode == Request::Mode::Forward)
      replaceForwardRequest(request, derivative, hasRing, symbols);
  }
  if (anyFailed)
    return failure();
  eraseUnusedFunctions(module);
  return success();
}
