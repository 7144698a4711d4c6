// Summarizes each function once, and walks the summaries.

#include "Callees.h"
#include "Analysis/Tables.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::ad;

/// The candidates that only a request's caller could pass swamp the analysis if
/// they are both more and larger than this.
constexpr size_t maxFarFunctions = 256, maxFarOps = 100000;
/// Then the smallest that have floats are kept, up to this many ops.
constexpr size_t keptFarOps = 10000;

FlatSymbolRefAttr ad::directCallee(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return call.getCalleeAttr();
  if (auto call = dyn_cast<LLVM::CallOp>(op))
    return call.getCalleeAttr();
  if (auto call = dyn_cast<LLVM::InvokeOp>(op))
    return call.getCalleeAttr();
  return {};
}

bool ad::isIndirectCall(Operation *op) {
  return isa<func::CallIndirectOp, LLVM::CallOp, LLVM::InvokeOp>(op) &&
         !directCallee(op);
}

static Operation *addressedBy(Operation *op, SymbolTable &symbols) {
  if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
    return symbols.lookup(address.getGlobalName());
  auto address = dyn_cast<func::ConstantOp>(op);
  return address ? symbols.lookup(address.getValue()) : nullptr;
}

Callees::Callees(ModuleOp module, SymbolTable &symbols) : symbols(symbols) {
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast_or_null<FunctionOpInterface>(
            op->hasAttr(attr::addressTaken) ? op : addressedBy(op, symbols)))
      addressTaken.insert(function);
  });
}

FunctionOpInterface Callees::body(Operation *symbol) const {
  if (!symbol)
    return {};
  for (StringRef rule : {attr::like, attr::forwardRule, attr::reverseRule})
    if (symbol->hasAttr(rule))
      return {};
  if (auto copy = symbol->getAttrOfType<FlatSymbolRefAttr>(attr::body))
    symbol = symbols.lookup(copy.getAttr());
  if (!isa_and_nonnull<func::FuncOp, LLVM::LLVMFuncOp>(symbol))
    return {};
  auto function = cast<FunctionOpInterface>(symbol);
  auto native = dyn_cast<LLVM::LLVMFuncOp>(symbol);
  return function.isExternal() || (native && native.isVarArg()) ? nullptr
                                                                : function;
}

SmallVector<FunctionOpInterface> Callees::candidates(Operation *call) const {
  ValueRange operands = cast<CallOpInterface>(call).getArgOperands();
  return llvm::filter_to_vector(
      addressTaken.getArrayRef(), [&](FunctionOpInterface each) {
        auto native = dyn_cast<LLVM::LLVMFuncOp>(*each);
        return isa<func::CallIndirectOp>(call) != static_cast<bool>(native) &&
               !(native && native.isVarArg()) &&
               llvm::equal(each.getArgumentTypes(), operands.getTypes()) &&
               llvm::equal(each.getResultTypes(), call->getResultTypes());
      });
}

bool Callees::reachesRequest(Operation *symbol, bool indirectly) {
  llvm::SetVector<FunctionOpInterface> seen;
  auto visit = [&](Operation *callee) {
    if (FunctionOpInterface function = body(callee))
      seen.insert(function);
  };
  visit(symbol);
  for (size_t i = 0; i < seen.size(); ++i) {
    const Summary &summary = summarize(seen[i]);
    if (summary.hasRequest)
      return true;
    llvm::for_each(summary.direct, visit);
    if (indirectly)
      llvm::for_each(summary.indirect, visit);
  }
  return false;
}

llvm::SetVector<Operation *> Callees::reachedBy(ArrayRef<Request> requests) {
  llvm::SetVector<Operation *> seen;
  for (const Request &request : requests)
    seen.insert(symbols.lookup(request.callee.getAttr()));
  for (size_t i = 0; i < seen.size(); ++i) {
    if (!seen[i])
      continue;
    for (StringRef name :
         {attr::body, attr::forwardRule, attr::augmentRule, attr::reverseRule})
      if (auto other = seen[i]->getAttrOfType<FlatSymbolRefAttr>(name))
        seen.insert(symbols.lookup(other.getAttr()));
    const Summary &summary = summarize(seen[i]);
    seen.insert_range(summary.direct);
    seen.insert_range(summary.indirect);
  }
  return seen;
}

size_t Callees::grow(Operation *start,
                     ArrayRef<llvm::SetVector<Operation *> Summary::*> edges,
                     llvm::SetVector<Operation *> &seen, size_t limit) {
  size_t next = seen.size(), ops = 0;
  seen.insert(start);
  for (; next < seen.size() && ops <= limit; ++next) {
    Operation *symbol = seen[next];
    if (!symbol)
      continue;
    if (FunctionOpInterface function = body(symbol);
        function && function != symbol)
      seen.insert(function);
    const Summary &summary = summarize(symbol);
    ops += summary.size;
    for (auto edge : edges)
      seen.insert_range(summary.*edge);
  }
  return ops;
}

DenseSet<Operation *> Callees::findFarFetched(Operation *root) {
  llvm::SetVector<Operation *> all, near;
  size_t ops = grow(root, {&Summary::direct, &Summary::indirect}, all);
  if (ops <= maxFarOps)
    return {};
  size_t nearOps = grow(root, {&Summary::direct, &Summary::named}, near);
  auto isFar = [&](Operation *function) {
    return all.contains(function) && !near.contains(function);
  };
  if (ops <= maxFarOps + nearOps ||
      static_cast<size_t>(llvm::count_if(addressTaken, isFar)) <=
          maxFarFunctions)
    return {};

  auto keep = [&](Operation *function, size_t limit) {
    size_t known = near.size();
    size_t cost = grow(function, &Summary::direct, near, limit);
    return std::pair(cost, known);
  };
  auto forget = [&](size_t known) {
    while (near.size() > known)
      near.pop_back();
  };
  DenseSet<Operation *> dropped;
  SmallVector<std::pair<size_t, Operation *>> far;
  for (Operation *function : addressTaken)
    if (isFar(function)) {
      auto [cost, known] = keep(function, keptFarOps);
      bool computes = llvm::any_of(
          near.getArrayRef().drop_front(known),
          [&](Operation *each) { return each && summarize(each).hasFloats; });
      forget(known);
      if (computes)
        far.emplace_back(cost, function);
      else
        dropped.insert(function);
    }
  llvm::sort(far, [](auto left, auto right) {
    return std::pair(left.first,
                     SymbolTable::getSymbolName(left.second).getValue()) <
           std::pair(right.first,
                     SymbolTable::getSymbolName(right.second).getValue());
  });
  size_t room = keptFarOps;
  for (Operation *function : llvm::make_second_range(far)) {
    auto [cost, known] = keep(function, room);
    if (cost <= room) {
      room -= cost;
    } else {
      forget(known);
      dropped.insert(function);
    }
  }
  return dropped;
}

const Callees::Summary &Callees::summarize(Operation *function) {
  auto [known, isNew] = summaries.try_emplace(function);
  Summary &summary = known->second;
  if (!isNew)
    return summary;
  if (auto held = function->getAttrOfType<StringAttr>(heldFunctionsName))
    for (StringRef name : llvm::split(held.getValue(), '\n'))
      summary.named.insert(symbols.lookup(name));
  function->walk([&](Operation *op) {
    ++summary.size;
    summary.hasFloats |= llvm::any_of(op->getResultTypes(), isFloatLike);
    summary.hasRequest |= isRequest(op);
    if (FlatSymbolRefAttr callee = directCallee(op))
      summary.direct.insert(symbols.lookup(callee.getAttr()));
    else if (isIndirectCall(op))
      for (FunctionOpInterface each : candidates(op))
        summary.indirect.insert(each);
    else if (Operation *symbol = addressedBy(op, symbols))
      summary.named.insert(symbol);
  });
  return summary;
}
