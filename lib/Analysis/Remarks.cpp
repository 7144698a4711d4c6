// Prints the results of the analysis as remarks.

#include "Analysis/ActivityAnalysis.h"

using namespace mlir;
using namespace mlir::ad;

static std::string describe(const Slot &slot, MLIRContext *context) {
  std::string text;
  llvm::raw_string_ostream out(text);
  const Offsets &offsets = slot.offsets;
  out << slot.cell.size << " bytes at " << offsets.phase;
  if (!offsets.isExact())
    out << " + " << offsets.stride << "k";
  if (!offsets.isExact() && offsets.low != -Offsets::limit)
    out << " from " << offsets.low;
  if (!offsets.isExact() && offsets.high != Offsets::limit)
    out << " to " << offsets.high;
  out << ":" << (holdsActiveData(slot) ? " active" : "");
  for (Kinds kind = 1; kind < kinds::Pointer; kind <<= 1)
    if (slot.cell.kinds & kind)
      out << " " << kinds::typeOf(kind, context);
  if (slot.cell.kinds & kinds::Pointer)
    out << " pointer";
  if (!slot.cell.kinds)
    out << (slot.untyped ? " untyped" : " integer");
  for (const Target &target : slot.cell.targets)
    out << " -> #" << target.object->number;
  return text;
}

void ad::emitActivityRemarks(const ActivityAnalysis &analysis) {
  const FlowGraph &graph = analysis.getGraph();
  for (func::FuncOp function : graph.functions)
    function.walk([&](Operation *op) {
      for (Value result : op->getResults()) {
        if (analysis.hasShadow(result))
          emitRemark(op->getLoc())
              << (analysis.mayLackShadow(result) ? "may have" : "has")
              << " a shadow";
        if (Type type = analysis.tangentType(result)) {
          InFlightDiagnostic remark = emitRemark(op->getLoc());
          remark << "active, as " << type;
          analysis.explain(graph.find(result),
                           *remark.getUnderlyingDiagnostic());
        }
      }
    });
  Operation *root = graph.root;
  for (const Object &object : graph.objects) {
    if (!object.shadowed)
      continue;
    InFlightDiagnostic remark =
        emitRemark((object.site ? object.site : root)->getLoc());
    remark << "memory #" << object.number << " has a shadow";
    for (const Slot &slot : object.slots)
      remark << "; " << describe(slot, root->getContext());
  }
}
