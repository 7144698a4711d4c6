// What the stages share: the view of a request, and their generated functions.

#include "Analysis/ActivityAnalysis.h"
#include "Passes/Stages.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

Request::Request(Operation *op) : op(op) {
  ValueRange inputs;
  llvm::TypeSwitch<Operation *>(op).Case<ForwardOp, ReverseOp, RecordOp>(
      [&](auto request) {
        callee = request.getCalleeAttr();
        arguments = getActivities(request.getArgActivities());
        results = getActivities(request.getResultActivities());
        width = request.getWidth();
        inputs = request.getInputs();
      });
  llvm::TypeSwitch<Operation *>(op).Case<ForwardOp, ReverseOp>([&](auto sweep) {
    tape = sweep.getTape();
    keepsTape = sweep.getKeepTape();
  });
  mode = tape || isa<RecordOp>(op) ? Mode::Split
         : isa<ForwardOp>(op)      ? Mode::Forward
                                   : Mode::Reverse;

  for (Activity activity : arguments) {
    Value primal = inputs.front();
    primals.push_back(primal);
    inputs = inputs.drop_front();
    if (activity != Activity::Dup && activity != Activity::DupNoNeed)
      continue;
    llvm::append_range(isMemoryType(primal.getType()) ? shadows : tangents,
                       inputs.take_front(width));
    inputs = inputs.drop_front(width);
  }
  seeds = inputs;
}

std::vector<Request> Request::collect(ModuleOp module, StringRef has,
                                      StringRef lacks) {
  std::vector<Request> requests;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != module && op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (isa<ForwardOp, ReverseOp, RecordOp>(op) &&
        (has.empty() || op->hasAttr(has)) &&
        (lacks.empty() || !op->hasAttr(lacks)))
      requests.emplace_back(op);
    return WalkResult::advance();
  });
  return requests;
}

func::FuncOp Request::function(StringRef name, SymbolTable &symbols) const {
  auto symbol = op->getAttrOfType<FlatSymbolRefAttr>(name);
  return symbol ? symbols.lookup<func::FuncOp>(symbol.getAttr()) : nullptr;
}

void Request::setFunction(StringRef name, func::FuncOp function) const {
  op->setAttr(name, FlatSymbolRefAttr::get(function.getSymNameAttr()));
}

std::string Request::key() const {
  std::string text = std::to_string(static_cast<int>(mode)) + ":" +
                     std::to_string(width) + ":";
  auto describe = [&](Activity activity) {
    text += isDifferentiated(activity) ? 'd' : 'c';
    if (mode != Mode::Split && !needsPrimal(activity))
      text += '-';
  };
  llvm::for_each(arguments, describe);
  text += ':';
  if (mode != Mode::Split)
    llvm::for_each(results, describe);
  return text + ":" + callee.getValue().str();
}

SmallVector<Activity> Request::builtResults(TypeRange types) const {
  if (mode != Mode::Split)
    return results;
  return llvm::map_to_vector(types, [](Type type) {
    return isFloatLike(type) ? Activity::Active : Activity::Const;
  });
}

Companions ad::companionsFor(TypeRange types, ArrayRef<Activity> activities,
                             unsigned width) {
  Companions shape;
  llvm::append_range(shape.types, types);
  for (auto [i, type] : llvm::enumerate(types))
    if (isDifferentiated(activities[i]) && isMemoryType(type)) {
      shape.shadowed.push_back(i);
      shape.types.append(width, type);
    }
  for (auto [i, type] : llvm::enumerate(types))
    if (isDifferentiated(activities[i]) && !isMemoryType(type)) {
      shape.active.emplace_back(i, type);
      shape.types.append(width, type);
      shape.tangents += width;
    }
  return shape;
}

func::FuncOp ad::createDerivedFunction(Operation *like, StringRef suffix,
                                       TypeRange arguments, TypeRange results,
                                       SymbolTable &symbols) {
  MLIRContext *context = like->getContext();
  StringRef name = SymbolTable::getSymbolName(like);
  if (like->hasAttr(attr::generated))
    name = name.rsplit('.').first;
  auto function =
      func::FuncOp::create(like->getLoc(), (name + "." + suffix).str(),
                           FunctionType::get(context, arguments, results));
  function.setPrivate();
  function.addEntryBlock();
  setFlag(function, attr::generated);
  function->setAttr(attr::sourceName,
                    StringAttr::get(context, sourceName(like)));
  if (Attribute names = like->getAttr("ad.argument_names"))
    function->setAttr("ad.argument_names", names);
  symbols.insert(function);
  return function;
}

SmallVector<Value> ad::createCall(OpBuilder &builder, Location loc,
                                  FunctionOpInterface callee,
                                  ValueRange operands) {
  if (auto function = dyn_cast<func::FuncOp>(*callee))
    return func::CallOp::create(builder, loc, function, operands).getResults();
  auto call = LLVM::CallOp::create(builder, loc,
                                   cast<LLVM::LLVMFuncOp>(*callee), operands);
  if (!call.getResult() ||
      !isa<LLVM::LLVMStructType>(call.getResult().getType()))
    return call->getResults();
  SmallVector<Value> members;
  auto type = cast<LLVM::LLVMStructType>(call.getResult().getType());
  for (int64_t i : llvm::seq<int64_t>(std::ssize(type.getBody())))
    members.push_back(
        LLVM::ExtractValueOp::create(builder, loc, call.getResult(), i));
  return members;
}

/// `erase` alone would visit an op once for each region around it.
static void eraseInnermostFirst(Operation *root) {
  root->dropAllReferences();
  root->walk([](Operation *op) { op->erase(); });
}

void ad::eraseUnusedFunctions(ModuleOp module) {
  DenseMap<Attribute, Operation *> unused;
  SmallVector<Operation *> work;
  for (Operation &op : *module.getBody()) {
    if (isa<func::FuncOp>(op) && op.hasAttr(attr::generated))
      unused[SymbolTable::getSymbolName(&op)] = &op;
    else
      work.push_back(&op);
  }
  while (!work.empty())
    work.pop_back_val()->walk([&](Operation *op) {
      auto keep = [&](FlatSymbolRefAttr symbol) {
        if (Operation *used = unused.lookup(symbol.getAttr())) {
          unused.erase(symbol.getAttr());
          work.push_back(used);
        }
      };
      if (auto call = dyn_cast<func::CallOp>(op))
        keep(call.getCalleeAttr());
      else if (isRequest(op))
        keep(op->getAttrOfType<FlatSymbolRefAttr>("callee"));
      for (NamedAttribute named : op->getDiscardableAttrs())
        if (auto symbol = dyn_cast<FlatSymbolRefAttr>(named.getValue()))
          keep(symbol);
    });
  for (auto [name, function] : unused)
    eraseInnermostFirst(function);
}
