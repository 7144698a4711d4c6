// Adds the float members that a record's type declares to the caller's objects
// that block copies touch. Nothing may access such a member, and an index into
// its neighbour would then seem to tell what it holds.

#include "Analysis/ActivityAnalysis.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

constexpr uint64_t maxElements = 16;

/// The type of a union names just one of its members, and may pad it.
static bool looksLikeUnion(LLVM::LLVMStructType record) {
  ArrayRef<Type> members = record.getBody();
  auto padding =
      members.size() == 2 ? dyn_cast<LLVM::LLVMArrayType>(members[1]) : nullptr;
  return members.size() == 1 ||
         (padding && padding.getElementType().isInteger(8));
}

static void declare(FlowGraph &graph, const DataLayout &layout, Object &object,
                    Offsets at, Type type) {
  auto sizeOf = [&](Type member) {
    return static_cast<int64_t>(
        llvm::alignTo(layout.getTypeSize(member).getKnownMinValue(),
                      layout.getTypeABIAlignment(member)));
  };
  if (type.isF32() || type.isF64()) {
    graph.slot(object, at, sizeOf(type)).cell.kinds |= kinds::of(type);
  } else if (auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
    Type element = array.getElementType();
    // One stride cannot describe an array in each record of an array.
    if (!at.isExact() && array.getNumElements() <= maxElements)
      for (int64_t i : llvm::seq(static_cast<int64_t>(array.getNumElements())))
        declare(graph, layout, object,
                at + Offsets::exactly(i * sizeOf(element)), element);
    else if (array.getNumElements())
      declare(
          graph, layout, object,
          at + Offsets::elements(sizeOf(element),
                                 static_cast<int64_t>(array.getNumElements())),
          element);
  } else if (auto record = dyn_cast<LLVM::LLVMStructType>(type)) {
    if (looksLikeUnion(record))
      return;
    uint64_t offset = 0;
    for (Type member : record.getBody()) {
      if (!record.isPacked())
        offset = llvm::alignTo(offset, layout.getTypeABIAlignment(member));
      declare(graph, layout, object,
              at + Offsets::exactly(static_cast<int64_t>(offset)), member);
      offset += sizeOf(member);
    }
  }
}

void ad::declareMembers(FlowGraph &graph) {
  DenseSet<Object *> copied;
  for (const Edge &edge : graph.edges)
    if (edge.kind == Edge::CopyMemory)
      for (const Cell *end : {edge.from, edge.to})
        for (const Target &target : end->targets)
          if (target.object->origin == Object::Origin::Duplicated)
            copied.insert(target.object);

  DataLayout layout = DataLayout::closest(graph.root);
  DenseSet<std::tuple<Object *, int64_t, int64_t, Type>> done;
  for (const Edge &edge : graph.edges) {
    auto member = dyn_cast<LLVM::GEPOp>(edge.op);
    auto record =
        member ? dyn_cast<LLVM::LLVMStructType>(member.getElemType()) : nullptr;

    if (edge.kind != Edge::Offset || !record || edge.from->targets.size() != 1)
      continue;
    auto [object, start, widenings] = edge.from->targets.front();
    auto size =
        static_cast<int64_t>(layout.getTypeSize(record).getKnownMinValue());
    if (auto index = dyn_cast<Value>(member.getIndices()[0]);
        index && !matchPattern(index, m_Zero()))
      start = start + Offsets::multiples(size);
    if (copied.contains(object) && (start.isExact() || start.stride >= size) &&
        done.insert({object, start.phase, start.stride, record}).second)
      declare(graph, layout, *object, start, record);
  }
}
