// Releases the heap shadows of a forward derivative when an exception leaves
// it. The cleanups that free their primals are not differentiated, so each
// shadow is also linked into a ring, which the request empties on its way out.

#include "Driver.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

/// A block starts with the next and the previous one. The head of the ring is
/// on the stack of the request, followed by the head of the request around it.
constexpr StringLiteral runtime = R"mlir(
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)

llvm.mlir.global internal thread_local @__ad_ring(0 : i64) : i64

func.func private @__ad_ring_current() -> !llvm.ptr {
  %global = llvm.mlir.addressof @__ad_ring : !llvm.ptr
  %mine = "llvm.intr.threadlocal.address"(%global) : (!llvm.ptr) -> !llvm.ptr
  return %mine : !llvm.ptr
}

func.func private @__ad_ring_link(%first: !llvm.ptr, %second: !llvm.ptr) {
  %back = llvm.getelementptr %second[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %second, %first : !llvm.ptr, !llvm.ptr
  llvm.store %first, %back : !llvm.ptr, !llvm.ptr
  return
}

func.func private @__ad_ring_open(%head: !llvm.ptr) {
  %current = call @__ad_ring_current() : () -> !llvm.ptr
  %outer = llvm.load %current : !llvm.ptr -> !llvm.ptr
  %outerAt = llvm.getelementptr %head[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %outer, %outerAt : !llvm.ptr, !llvm.ptr
  llvm.store %head, %current : !llvm.ptr, !llvm.ptr
  call @__ad_ring_link(%head, %head) : (!llvm.ptr, !llvm.ptr) -> ()
  return
}

func.func private @__ad_ring_allocate(%bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %links = arith.constant 16 : i64
  %total = llvm.intr.uadd.sat(%bytes, %links) : (i64, i64) -> i64
  %block = llvm.call @malloc(%total) : (i64) -> !llvm.ptr
  %failed = llvm.icmp "eq" %block, %null : !llvm.ptr
  scf.if %failed {
    ad.fail "out of memory for the shadow of an allocation"
  }
  %current = call @__ad_ring_current() : () -> !llvm.ptr
  %head = llvm.load %current : !llvm.ptr -> !llvm.ptr
  %next = llvm.load %head : !llvm.ptr -> !llvm.ptr
  call @__ad_ring_link(%block, %next) : (!llvm.ptr, !llvm.ptr) -> ()
  call @__ad_ring_link(%head, %block) : (!llvm.ptr, !llvm.ptr) -> ()
  %shadow = llvm.getelementptr %block[16] : (!llvm.ptr) -> !llvm.ptr, i8
  return %shadow : !llvm.ptr
}

func.func private @__ad_ring_free(%shadow: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %shadow, %null : !llvm.ptr
  scf.if %exists {
    %block = llvm.getelementptr %shadow[-16] : (!llvm.ptr) -> !llvm.ptr, i8
    %back = llvm.getelementptr %shadow[-8] : (!llvm.ptr) -> !llvm.ptr, i8
    %next = llvm.load %block : !llvm.ptr -> !llvm.ptr
    %previous = llvm.load %back : !llvm.ptr -> !llvm.ptr
    func.call @__ad_ring_link(%previous, %next) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.call @free(%block) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @__ad_ring_close(%head: !llvm.ptr) {
  %first = llvm.load %head : !llvm.ptr -> !llvm.ptr
  %end = scf.while (%block = %first) : (!llvm.ptr) -> !llvm.ptr {
    %more = llvm.icmp "ne" %block, %head : !llvm.ptr
    scf.condition(%more) %block : !llvm.ptr
  } do {
  ^next(%block: !llvm.ptr):
    %next = llvm.load %block : !llvm.ptr -> !llvm.ptr
    llvm.call @free(%block) : (!llvm.ptr) -> ()
    scf.yield %next : !llvm.ptr
  }
  %current = call @__ad_ring_current() : () -> !llvm.ptr
  %outerAt = llvm.getelementptr %head[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %outer = llvm.load %outerAt : !llvm.ptr -> !llvm.ptr
  llvm.store %outer, %current : !llvm.ptr, !llvm.ptr
  return
}
)mlir";

static void addRuntime(SymbolTable &symbols) {
  MLIRContext *context = symbols.getOp()->getContext();
  auto parsed = parseSourceString<ModuleOp>(runtime, ParserConfig(context));
  parsed->walk([&](Operation *op) { op->setLoc(UnknownLoc::get(context)); });
  for (Operation &op : llvm::make_early_inc_range(*parsed->getBody()))
    if (!symbols.lookup(SymbolTable::getSymbolName(&op))) {
      op.remove();
      symbols.insert(&op);
    }
}

bool ad::linkHeapShadows(ArrayRef<func::FuncOp> derivatives,
                         SymbolTable &symbols) {
  SmallVector<LLVM::CallOp> calls;
  bool isThreaded = false, isDeferred = false;
  for (func::FuncOp function : derivatives)
    function.walk([&](Operation *op) {
      isThreaded |= op->hasAttr(attr::parallel);
      auto owned = op->getAttrOfType<BoolAttr>(attr::freesShadow);
      isDeferred |= owned && isa<TapeDeferOp>(op);
      if (auto call = dyn_cast<LLVM::CallOp>(op);
          call &&
          (op->hasAttr(attr::ownedShadow) || (owned && owned.getValue())))
        calls.push_back(call);
    });
  // The ring is one thread's, and a region's threads cannot throw out of it.
  // The tape of an inner request frees through the primal's allocator.
  if (calls.empty() || isThreaded || isDeferred)
    return false;
  addRuntime(symbols);
  for (LLVM::CallOp call : calls) {
    ImplicitLocOpBuilder b(call.getLoc(), call);
    if (call->hasAttr(attr::freesShadow)) {
      func::CallOp::create(b, "__ad_ring_free", TypeRange(),
                           call.getOperand(0));
    } else {
      Value bytes = call.getOperand(getCount(call, attr::sizeOperand));
      if (!bytes.getType().isInteger(64))
        bytes = LLVM::ZExtOp::create(b, b.getI64Type(), bytes);
      call->replaceAllUsesWith(func::CallOp::create(
          b, "__ad_ring_allocate", call->getResultTypes(), bytes));
    }
    call.erase();
  }
  return true;
}

Value ad::buildOpenRing(ImplicitLocOpBuilder &b) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Value head;
  {
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointToStart(&b.getBlock()
                                    ->getParent()
                                    ->getParentOfType<FunctionOpInterface>()
                                    .front());
    head = LLVM::AllocaOp::create(
        b, pointer, pointer, LLVM::ConstantOp::create(b, b.getI64Type(), 3), 8);
  }
  func::CallOp::create(b, "__ad_ring_open", TypeRange(), head);
  return head;
}

void ad::buildCloseRing(ImplicitLocOpBuilder &b, Value ring) {
  func::CallOp::create(b, "__ad_ring_close", TypeRange(), ring);
}
