// Gives a request private, structured copies of the functions that it reaches.
// A copy per call site is what makes the analysis tell call sites apart.

#include "Analysis/ActivityAnalysis.h"
#include "Analysis/Tables.h"
#include "Callees.h"
#include "Conversion/Expand.h"
#include "Conversion/Structure.h"
#include "Driver.h"
#include "Parallel/Parallel.h"
#include "Passes/Stages.h"
#include "Rules/KnownFunctions.h"
#include "Rules/Mpi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

using namespace mlir;
using namespace mlir::ad;

/// Repeated copies may add this many ops, and as many again as the first copies
/// have, before call sites start to share.
constexpr size_t copyAllowance = 20000;

/// Whether the call is how a front end spells `ad.checkpoint`.
static bool isCheckpointCall(Operation *call, Operation *callee) {
  auto like = callee ? callee->getAttrOfType<StringAttr>(attr::like) : nullptr;
  return like && like == checkpointFunction && call->use_empty() &&
         call->getNumOperands() == 1 &&
         call->getOperand(0).getType().isInteger(64);
}

namespace {
class Specializer {
public:
  Specializer(SymbolTable &symbols, Callees &callees)
      : symbols(symbols), callees(callees) {}

  FailureOr<func::FuncOp> run(const Request &request) {
    Operation *callee = symbols.lookup(request.callee.getAttr());
    FunctionOpInterface source = callees.body(callee);
    bool inactive = callee->hasAttr(attr::inactive);
    farFetched = callees.findFarFetched(callee);
    func::FuncOp root =
        source && !inactive ? copyOf(source) : forwarder(callee, request.op);
    if (!root)
      return failure();
    // The root has the request's activities, so recursion gets another copy.
    work.push_back({root, nullptr, nullptr});
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way.
    for (size_t i = 0; i < work.size(); ++i)
      if (failed(specializeCalls(work[i])))
        return failure();
    auto copies =
        llvm::map_to_vector(work, [](Copy &copy) { return copy.function; });
    if (failed(scalarizeAggregates(copies)))
      return failure();
    recordMpiCalls(copies, symbols);
    prepareParallelism(copies, request.mode != Request::Mode::Forward, symbols);
    expandForRules(copies);
    return root;
  }

private:
  struct Copy {
    func::FuncOp function;
    Operation *source;
    const Copy *caller;
  };

  /// A body for a callee that has none of its own to copy.
  func::FuncOp forwarder(Operation *symbol, Operation *request) {
    auto callee = cast<FunctionOpInterface>(symbol);
    func::FuncOp function =
        createDerivedFunction(callee, "copy", callee.getArgumentTypes(),
                              callee.getResultTypes(), symbols);
    auto builder = OpBuilder::atBlockEnd(&function.front());
    Operation *call =
        directCall(builder, request->getLoc(), callee, function.getArguments());
    func::ReturnOp::create(builder, request->getLoc(), call->getResults());
    return function;
  }

  static Operation *directCall(OpBuilder &builder, Location loc,
                               FunctionOpInterface callee,
                               ValueRange operands) {
    if (auto function = dyn_cast<func::FuncOp>(*callee))
      return func::CallOp::create(builder, loc, function, operands);
    return LLVM::CallOp::create(builder, loc, cast<LLVM::LLVMFuncOp>(*callee),
                                operands);
  }

  /// The copy that the calling convention would make for a `byval` argument.
  static void copyByValueArguments(FunctionOpInterface source,
                                   func::FuncOp function) {
    auto builder = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(),
                                                      &function.front());
    for (BlockArgument argument : function.getArguments()) {
      auto type = source.getArgAttrOfType<TypeAttr>(
          argument.getArgNumber(), LLVM::LLVMDialect::getByValAttrName());
      if (!type)
        continue;
      auto size = static_cast<int64_t>(
          DataLayout::closest(function).getTypeSize(type.getValue()));
      Value bytes =
          LLVM::ConstantOp::create(builder, builder.getI64Type(), size);
      Value slot = LLVM::AllocaOp::create(builder, argument.getType(),
                                          builder.getI8Type(), bytes, 64);
      argument.replaceAllUsesWith(slot);
      LLVM::MemcpyOp::create(builder, slot, argument, bytes, false);
    }
  }

  /// The primal may store an undefined value that it never uses, but the tests
  /// of what a shadow holds would branch on it.
  static void defineUndefinedValues(func::FuncOp function) {
    function.walk([](Operation *op) {
      if (!isa<ub::PoisonOp, LLVM::PoisonOp, LLVM::UndefOp>(op))
        return;
      OpBuilder b(op);
      Type type = op->getResult(0).getType();
      if (type.isIntOrIndexOrFloat())
        op->replaceAllUsesWith(
            arith::ConstantOp::create(b, op->getLoc(), b.getZeroAttr(type)));
      else if (isa<LLVM::LLVMPointerType>(type))
        op->replaceAllUsesWith(LLVM::ZeroOp::create(b, op->getLoc(), type));
      if (op->use_empty())
        op->erase();
    });
  }

  func::FuncOp cloneBody(FunctionOpInterface source) {
    func::FuncOp function =
        createDerivedFunction(source, "copy", source.getArgumentTypes(),
                              source.getResultTypes(), symbols);
    function.eraseBody();
    IRMapping mapping;
    source.getFunctionBody().cloneInto(&function.getBody(), mapping);
    StringRef noAlias = LLVM::LLVMDialect::getNoAliasAttrName();
    for (unsigned i : llvm::seq(source.getNumArguments()))
      if (Attribute promise = source.getArgAttr(i, noAlias))
        function.setArgAttr(i, noAlias, promise);
    return function;
  }

  func::FuncOp copyOf(FunctionOpInterface source) {
    auto [known, isNew] = structured.try_emplace(source);
    auto &[pattern, size] = known->second;
    if (isNew) {
      pattern = cloneBody(source);
      if (auto native = dyn_cast<LLVM::LLVMFuncOp>(*source))
        if (FlatSymbolRefAttr personality = native.getPersonalityAttr())
          pattern->setAttr(attr::personality, personality);
      copyByValueArguments(source, pattern);
      if (failed(structureFunction(pattern)))
        return {};
      defineUndefinedValues(pattern);
      pattern.walk([&, &size = size](Operation *) { ++size; });
      allowance += 2 * size;
    }
    allowance -= std::min(allowance, size);
    return cloneBody(pattern);
  }

  func::FuncOp calleeFor(const Copy &caller, FunctionOpInterface source,
                         bool inactive, bool speculative) {
    auto fits = [&](func::FuncOp copy) {
      return copy->hasAttr(attr::inactive) == inactive &&
             copy->hasAttr(attr::speculative) == speculative;
    };
    for (const Copy *above = &caller; above; above = above->caller)
      if (above->source == source && fits(above->function))
        return above->function;
    // Most candidates of an indirect call are never called, so they share.
    func::FuncOp &latest = latestCopy[{source, (2 * inactive) + speculative}];
    if (latest && (speculative || allowance < structured[source].second))
      return latest;
    latest = copyOf(source);
    if (!latest)
      return {};
    if (inactive)
      setFlag(latest, attr::inactive);
    if (speculative)
      setFlag(latest, attr::speculative);
    work.push_back({latest, source, &caller});
    return latest;
  }

  /// Compares the callee with each candidate, and calls the match directly.
  void expandIndirectCall(Operation *call) {
    ImplicitLocOpBuilder builder(call->getLoc(), call);
    auto pointer = LLVM::LLVMPointerType::get(call->getContext());
    auto asPointer = [&](Value value) -> Value {
      if (value.getType() == pointer)
        return value;
      return UnrealizedConversionCastOp::create(builder, pointer, value)
          .getResult(0);
    };
    Value callee = asPointer(call->getOperand(0));
    SmallVector<std::pair<FunctionOpInterface, Value>> arms;
    for (FunctionOpInterface each : callees.candidates(call)) {
      if (farFetched.contains(each)) {
        setFlag(call, callsBackName);
        continue;
      }
      if (callees.reachesRequest(each, false))
        continue;
      Value address;
      if (auto native = dyn_cast<LLVM::LLVMFuncOp>(*each))
        address = LLVM::AddressOfOp::create(builder, native);
      else
        address = asPointer(func::ConstantOp::create(
            builder, each.getFunctionType(), each.getName()));
      arms.emplace_back(each,
                        LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::eq,
                                             callee, address));
    }
    for (auto [each, matches] : arms) {
      builder.setInsertionPoint(call);
      auto choice = scf::IfOp::create(builder, call->getResultTypes(), matches,
                                      true, true);
      choice->setAttr(attr::candidate,
                      FlatSymbolRefAttr::get(SymbolTable::getSymbolName(each)));
      call->replaceAllUsesWith(choice);
      builder.setInsertionPointToEnd(choice.thenBlock());
      Operation *direct =
          directCall(builder, call->getLoc(), each,
                     cast<CallOpInterface>(call).getArgOperands());
      scf::YieldOp::create(builder, direct->getResults());
      builder.setInsertionPointToEnd(choice.elseBlock());
      call->moveBefore(scf::YieldOp::create(builder, call->getResults()));
    }
  }

  static SmallVector<Operation *> callsIn(func::FuncOp function) {
    SmallVector<Operation *> calls;
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<func::CallOp, func::CallIndirectOp, LLVM::CallOp>(op))
        calls.push_back(op);
      return isa<GuardOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
    return calls;
  }

  LogicalResult specializeCalls(const Copy &copy) {
    for (Operation *call : callsIn(copy.function))
      if (isIndirectCall(call))
        expandIndirectCall(call);
    for (Operation *call : callsIn(copy.function)) {
      FlatSymbolRefAttr name = directCallee(call);
      Operation *symbol = name ? symbols.lookup(name.getAttr()) : nullptr;
      FunctionOpInterface source = callees.body(symbol);
      if (isCheckpointCall(call, symbol)) {
        OpBuilder builder(call);
        CheckpointOp::create(builder, call->getLoc(), call->getOperand(0));
        call->erase();
      }
      if (!source)
        continue;
      bool inactive = copy.function->hasAttr(attr::inactive) ||
                      symbol->hasAttr(attr::inactive) ||
                      source->hasAttr(attr::inactive);
      bool speculative = copy.function->hasAttr(attr::speculative) ||
                         call->getParentOp()->hasAttr(attr::candidate);
      func::FuncOp callee = calleeFor(copy, source, inactive, speculative);
      if (!callee)
        return failure();
      OpBuilder builder(call);
      call->replaceAllUsesWith(func::CallOp::create(
          builder, call->getLoc(), callee, call->getOperands()));
      call->erase();
    }
    return success();
  }

  SymbolTable &symbols;
  Callees &callees;
  DenseSet<Operation *> farFetched;
  std::deque<Copy> work;
  /// Each source function once structured, and its number of ops.
  DenseMap<Operation *, std::pair<func::FuncOp, size_t>> structured;
  DenseMap<std::pair<Operation *, unsigned>, func::FuncOp> latestCopy;
  size_t allowance = copyAllowance;
};
} // namespace

LogicalResult ad::specializeRequests(ModuleOp module) {
  SmallVector<AutodiffOp> questions;
  module.walk([&](AutodiffOp op) { questions.push_back(op); });
  for (AutodiffOp op : questions)
    if (failed(expandAutodiff(op)))
      return failure();

  SymbolTable symbols(module);
  Callees callees(module, symbols);
  std::vector<Request> pending =
      Request::collect(module, {}, attr::specialized);
  std::vector<Request> innermost;
  // A cycle that only a guess at an indirect call closes is no reason to stop.
  for (bool indirectly : {true, false})
    if (innermost.empty())
      llvm::copy_if(pending, std::back_inserter(innermost),
                    [&](const Request &request) {
                      return !callees.reachesRequest(
                          symbols.lookup(request.callee.getAttr()), indirectly);
                    });
  if (innermost.empty() && !pending.empty())
    return pending.front().op->emitError()
           << "'"
           << sourceName(symbols.lookup(pending.front().callee.getAttr()))
           << "' leads to a request for its own derivative, so the nesting has "
              "no end; give each order of derivative a function of its own";

  // Requests that share a derivative have to agree.
  llvm::SetVector<Operation *> inner;
  if (innermost.size() < pending.size())
    inner = callees.reachedBy(pending);
  llvm::StringSet<> nested;
  for (const Request &request : innermost)
    if (inner.contains(request.op->getParentOfType<FunctionOpInterface>()))
      nested.insert(request.key());

  llvm::StringMap<func::FuncOp> roots;
  for (const Request &request : innermost) {
    if (nested.contains(request.key()))
      setFlag(request.op, nestedMark);
    func::FuncOp &root = roots[request.key()];
    if (!root) {
      FailureOr<func::FuncOp> made = Specializer(symbols, callees).run(request);
      if (failed(made))
        return failure();
      root = *made;
    }
    request.setFunction(attr::specialized, root);
  }
  eraseUnusedFunctions(module);
  return success();
}
