// The ops of Ops.td, and the marks of parallel loops.

#include "Parallel/Ops.h"
#include "Parallel/Parallel.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

#define GET_OP_CLASSES
#include "Parallel/Ops.cpp.inc"

template <typename... Ops>
static void addOps(Dialect &dialect) {
  (RegisteredOperationName::insert<Ops>(dialect), ...);
}

void ad::registerParallelOps(Dialect &dialect) {
  addOps<
#define GET_OP_LIST
#include "Parallel/Ops.cpp.inc"
      >(dialect);
}

Parallelism ad::getParallelism(Operation *op) {
  if (!isa<scf::ForOp>(op))
    return Parallelism::None;
  auto kind = op->getAttrOfType<StringAttr>(attr::parallel);
  if (!kind)
    return Parallelism::None;
  return kind == "team" ? Parallelism::Team : Parallelism::Chunks;
}

void ad::setParallelism(Operation *loop, Parallelism kind) {
  if (kind == Parallelism::None)
    loop->removeAttr(attr::parallel);
  else
    loop->setAttr(attr::parallel,
                  StringAttr::get(loop->getContext(), kind == Parallelism::Team
                                                          ? "team"
                                                          : "chunks"));
}
