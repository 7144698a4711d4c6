// The run-time code of shadow windows, and calls of it.

#include "ShadowWindows.h"
#include "Dialect/AD.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::ad;

/// A window starts with a page that holds the next window, and the bounds of
/// the memory that it shadows. The constants of mmap and msync are Linux's.
constexpr StringLiteral runtime = R"mlir(
llvm.func @getpagesize() -> i32
llvm.func @__errno_location() -> !llvm.ptr
llvm.func @msync(!llvm.ptr, i64, i32) -> i32
llvm.func @mmap(!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @munmap(!llvm.ptr, i64) -> i32
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)

// An outer request knows these two as an allocator. Gives null if it fails.
llvm.func internal @__ad_window_map(%bytes: i64) -> !llvm.ptr attributes {ad.like = "__ad_window_map"} {
  %null = llvm.mlir.zero : !llvm.ptr
  %readWrite = llvm.mlir.constant(3 : i32) : i32
  %privateAnonymousUnreserved = llvm.mlir.constant(0x4022 : i32) : i32
  %noFile = llvm.mlir.constant(-1 : i32) : i32
  %zero = llvm.mlir.constant(0 : i64) : i64
  %window = llvm.call @mmap(%null, %bytes, %readWrite, %privateAnonymousUnreserved, %noFile, %zero)
      : (!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
  %made = llvm.icmp "sgt" %window, %null : !llvm.ptr
  %result = llvm.select %made, %window, %null : i1, !llvm.ptr
  llvm.return %result : !llvm.ptr
}

llvm.func internal @__ad_window_unmap(%window: !llvm.ptr, %bytes: i64) attributes {ad.like = "__ad_window_unmap"} {
  %status = llvm.call @munmap(%window, %bytes) : (!llvm.ptr, i64) -> i32
  llvm.return
}

func.func private @__ad_window_page() -> i64 {
  %narrow = llvm.call @getpagesize() : () -> i32
  %page = arith.extui %narrow : i32 to i64
  return %page : i64
}

func.func private @__ad_window_bounds(%window: !llvm.ptr) -> (i64, i64) {
  %lowAt = llvm.getelementptr %window[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %highAt = llvm.getelementptr %window[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %low = llvm.load %lowAt : !llvm.ptr -> i64
  %high = llvm.load %highAt : !llvm.ptr -> i64
  return %low, %high : i64, i64
}

// The oldest window that covers the address decides, or else it is its own shadow.
func.func private @__ad_window_find(%list: !llvm.ptr, %pointer: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %page = call @__ad_window_page() : () -> i64
  %address = llvm.ptrtoint %pointer : !llvm.ptr to i64
  %newest = llvm.load %list : !llvm.ptr -> !llvm.ptr
  %end:2 = scf.while (%window = %newest, %shadow = %pointer)
      : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr) {
    %more = llvm.icmp "ne" %window, %null : !llvm.ptr
    scf.condition(%more) %window, %shadow : !llvm.ptr, !llvm.ptr
  } do {
  ^next(%window: !llvm.ptr, %shadow: !llvm.ptr):
    %low, %high = func.call @__ad_window_bounds(%window) : (!llvm.ptr) -> (i64, i64)
    %offset = arith.subi %address, %low : i64
    %size = arith.subi %high, %low : i64
    %within = arith.cmpi ule, %offset, %size : i64
    %isWindow = arith.cmpi ne, %low, %high : i64
    %covers = arith.andi %within, %isWindow : i1
    %skipped = arith.addi %offset, %page : i64
    %here = llvm.getelementptr %window[%skipped] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %best = llvm.select %covers, %here, %shadow : i1, !llvm.ptr
    %older = llvm.load %window : !llvm.ptr -> !llvm.ptr
    scf.yield %older, %best : !llvm.ptr, !llvm.ptr
  }
  return %end#1 : !llvm.ptr
}

// Moves `start` over mapped pages, in steps that double and then halve.
func.func private @__ad_window_edge(%start: i64, %down: i1) -> i64 attributes {ad.inactive} {
  %true = arith.constant true
  %ok = arith.constant 0 : i32
  %async = arith.constant 1 : i32
  %one = arith.constant 1 : i64
  %page = call @__ad_window_page() : () -> i64
  %end:3 = scf.while (%edge = %start, %step = %page, %growing = %true)
      : (i64, i64, i1) -> (i64, i64, i1) {
    %below = arith.subi %edge, %step : i64
    %above = arith.addi %edge, %step : i64
    %first = arith.select %down, %below, %edge : i64
    %pages = llvm.inttoptr %first : i64 to !llvm.ptr
    %status = llvm.call @msync(%pages, %step, %async) : (!llvm.ptr, i64, i32) -> i32
    %mapped = arith.cmpi eq, %status, %ok : i32
    %further = arith.select %down, %below, %above : i64
    %nextEdge = arith.select %mapped, %further, %edge : i64
    %grows = arith.andi %growing, %mapped : i1
    %doubled = arith.shli %step, %one : i64
    %halved = arith.shrui %step, %one : i64
    %nextStep = arith.select %grows, %doubled, %halved : i64
    %more = arith.cmpi uge, %nextStep, %page : i64
    scf.condition(%more) %nextEdge, %nextStep, %grows : i64, i64, i1
  } do {
  ^next(%edge: i64, %step: i64, %growing: i1):
    scf.yield %edge, %step, %growing : i64, i64, i1
  }
  return %end#0 : i64
}

// Returns false if there is no address space for the window.
func.func private @__ad_window_open(%list: !llvm.ptr, %pointer: !llvm.ptr) -> i1 {
  %true = arith.constant true
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %known = call @__ad_window_find(%list, %pointer) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %isNew = llvm.icmp "eq" %known, %pointer : !llvm.ptr
  // An empty container may hold a small number instead.
  %number = llvm.ptrtoint %pointer : !llvm.ptr to i64
  %firstPage = call @__ad_window_page() : () -> i64
  %isAddress = arith.cmpi uge, %number, %firstPage : i64
  %wanted = arith.andi %isNew, %isAddress : i1
  %opened = scf.if %wanted -> i1 {
    %errnoAt = llvm.call @__errno_location() : () -> !llvm.ptr
    %errno = llvm.load %errnoAt : !llvm.ptr -> i32
    %page = func.call @__ad_window_page() : () -> i64
    %address = llvm.ptrtoint %pointer : !llvm.ptr to i64
    %inPage = arith.remui %address, %page : i64
    %start = arith.subi %address, %inPage : i64
    %low = func.call @__ad_window_edge(%start, %true) : (i64, i1) -> i64
    %high = func.call @__ad_window_edge(%start, %false) : (i64, i1) -> i64
    %size = arith.subi %high, %low : i64
    %bytes = arith.addi %size, %page : i64
    %window = llvm.call @__ad_window_map(%bytes) : (i64) -> !llvm.ptr
    llvm.store %errno, %errnoAt : i32, !llvm.ptr
    %made = llvm.icmp "ne" %window, %null : !llvm.ptr
    scf.if %made {
      %older = llvm.load %list : !llvm.ptr -> !llvm.ptr
      %lowAt = llvm.getelementptr %window[1] : (!llvm.ptr) -> !llvm.ptr, i64
      %highAt = llvm.getelementptr %window[2] : (!llvm.ptr) -> !llvm.ptr, i64
      llvm.store %older, %window : !llvm.ptr, !llvm.ptr
      llvm.store %low, %lowAt : i64, !llvm.ptr
      llvm.store %high, %highAt : i64, !llvm.ptr
      llvm.store %window, %list : !llvm.ptr, !llvm.ptr
    }
    scf.yield %made : i1
  } else {
    scf.yield %true : i1
  }
  return %opened : i1
}

// An entry with zero bounds owns a block instead: of malloc, or of `mapped` bytes.
func.func private @__ad_window_keep(%list: !llvm.ptr, %block: !llvm.ptr, %mapped: i64) {
  %bytes = arith.constant 40 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %entry = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %entry, %null : !llvm.ptr
  scf.if %made {
    %older = llvm.load %list : !llvm.ptr -> !llvm.ptr
    %lowAt = llvm.getelementptr %entry[1] : (!llvm.ptr) -> !llvm.ptr, i64
    %highAt = llvm.getelementptr %entry[2] : (!llvm.ptr) -> !llvm.ptr, i64
    %blockAt = llvm.getelementptr %entry[3] : (!llvm.ptr) -> !llvm.ptr, i64
    %zero = arith.constant 0 : i64
    llvm.store %older, %entry : !llvm.ptr, !llvm.ptr
    llvm.store %zero, %lowAt : i64, !llvm.ptr
    llvm.store %zero, %highAt : i64, !llvm.ptr
    llvm.store %block, %blockAt : !llvm.ptr, !llvm.ptr
    %mappedAt = llvm.getelementptr %entry[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %mapped, %mappedAt : i64, !llvm.ptr
    llvm.store %entry, %list : !llvm.ptr, !llvm.ptr
  }
  return
}

func.func private @__ad_window_take(%list: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %newest = llvm.load %list : !llvm.ptr -> !llvm.ptr
  llvm.store %null, %list : !llvm.ptr, !llvm.ptr
  return %newest : !llvm.ptr
}

// Makes the windows read as zero again.
func.func private @__ad_window_clear(%newest: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %dontNeed = arith.constant 4 : i32
  %page = call @__ad_window_page() : () -> i64
  %end = scf.while (%window = %newest) : (!llvm.ptr) -> !llvm.ptr {
    %more = llvm.icmp "ne" %window, %null : !llvm.ptr
    scf.condition(%more) %window : !llvm.ptr
  } do {
  ^next(%window: !llvm.ptr):
    %low, %high = func.call @__ad_window_bounds(%window) : (!llvm.ptr) -> (i64, i64)
    %size = arith.subi %high, %low : i64
    %isWindow = arith.cmpi ne, %low, %high : i64
    scf.if %isWindow {
      %first = llvm.getelementptr %window[%page] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      %status = llvm.call @madvise(%first, %size, %dontNeed) : (!llvm.ptr, i64, i32) -> i32
    }
    %older = llvm.load %window : !llvm.ptr -> !llvm.ptr
    scf.yield %older : !llvm.ptr
  }
  return
}

func.func private @__ad_window_close(%newest: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %page = call @__ad_window_page() : () -> i64
  %end = scf.while (%window = %newest) : (!llvm.ptr) -> !llvm.ptr {
    %more = llvm.icmp "ne" %window, %null : !llvm.ptr
    scf.condition(%more) %window : !llvm.ptr
  } do {
  ^next(%window: !llvm.ptr):
    %older = llvm.load %window : !llvm.ptr -> !llvm.ptr
    %low, %high = func.call @__ad_window_bounds(%window) : (!llvm.ptr) -> (i64, i64)
    %size = arith.subi %high, %low : i64
    %bytes = arith.addi %size, %page : i64
    %zero = arith.constant 0 : i64
    %isBlock = arith.cmpi eq, %high, %zero : i64
    scf.if %isBlock {
      %blockAt = llvm.getelementptr %window[3] : (!llvm.ptr) -> !llvm.ptr, i64
      %block = llvm.load %blockAt : !llvm.ptr -> !llvm.ptr
      %mappedAt = llvm.getelementptr %window[4] : (!llvm.ptr) -> !llvm.ptr, i64
      %mapped = llvm.load %mappedAt : !llvm.ptr -> i64
      %isHeap = arith.cmpi eq, %mapped, %zero : i64
      scf.if %isHeap {
        llvm.call @free(%block) : (!llvm.ptr) -> ()
      } else {
        llvm.call @__ad_window_unmap(%block, %mapped) : (!llvm.ptr, i64) -> ()
      }
      llvm.call @free(%window) : (!llvm.ptr) -> ()
    } else {
      llvm.call @__ad_window_unmap(%window, %bytes) : (!llvm.ptr, i64) -> ()
    }
    scf.yield %older : !llvm.ptr
  }
  return
}

llvm.mlir.global internal thread_local @__ad_windows(0 : i64) : i64
)mlir";

FlatSymbolRefAttr ad::createWindowList(SymbolTable &symbols) {
  MLIRContext *context = symbols.getOp()->getContext();
  auto parsed = parseSourceString<ModuleOp>(runtime, ParserConfig(context));
  parsed->walk([&](Operation *op) { op->setLoc(UnknownLoc::get(context)); });
  StringAttr name;
  for (Operation &op : llvm::make_early_inc_range(*parsed->getBody()))
    if (isa<LLVM::GlobalOp>(op) ||
        !symbols.lookup(SymbolTable::getSymbolName(&op))) {
      op.remove();
      name = symbols.insert(&op);
    }
  return FlatSymbolRefAttr::get(name);
}

static ValueRange callRuntime(ImplicitLocOpBuilder &b, StringRef name,
                              TypeRange results, FlatSymbolRefAttr list,
                              ValueRange more = {}) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  SmallVector<Value> operands{LLVM::ThreadlocalAddressOp::create(
      b, pointer, LLVM::AddressOfOp::create(b, pointer, list))};
  llvm::append_range(operands, more);
  return func::CallOp::create(b, name, results, operands).getResults();
}

Value ad::buildWindowShadow(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                            Value pointer) {
  Value opened =
      callRuntime(b, "__ad_window_open", b.getI1Type(), list, pointer)[0];
  OpBuilder otherwise = scf::IfOp::create(b, opened, true).getElseBodyBuilder();
  FailOp::create(
      otherwise, b.getLoc(),
      "there is no address space for the shadow of the memory that this "
      "global points to; pass that memory as a dup argument");
  return callRuntime(b, "__ad_window_find", pointer.getType(), list,
                     pointer)[0];
}

Value ad::buildIsInWindow(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                          Value pointer, Value shadow) {
  Value found =
      callRuntime(b, "__ad_window_find", pointer.getType(), list, pointer)[0];
  return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, found, shadow);
}

void ad::buildFreeOnClose(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                          Value block, Value mapped) {
  if (!mapped)
    mapped = arith::ConstantIntOp::create(b, 0, 64);
  callRuntime(b, "__ad_window_keep", {}, list, {block, mapped});
}

bool ad::mapsWindow(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  return call && call.getCallee() == "__ad_window_map";
}

void ad::buildCloseWindows(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list) {
  Value windows =
      callRuntime(b, "__ad_window_take",
                  LLVM::LLVMPointerType::get(b.getContext()), list)[0];
  func::CallOp::create(b, "__ad_window_close", TypeRange(), windows);
}

Value ad::buildMoveWindows(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                           Value tape) {
  Value windows = callRuntime(b, "__ad_window_take", tape.getType(), list)[0];
  TapeDeferOp::create(
      b, tape, windows, ValueRange(),
      FlatSymbolRefAttr::get(b.getContext(), "__ad_window_close"));
  return windows;
}

void ad::buildClearWindows(ImplicitLocOpBuilder &b, Value windows) {
  func::CallOp::create(b, "__ad_window_clear", TypeRange(), windows);
}
