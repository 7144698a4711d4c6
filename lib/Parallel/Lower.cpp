// Puts marked loops back onto threads, each with a tape of its own.

#include "Parallel/Parallel.h"
#include "Runtime/Layout.h"
#include "Steps.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

static bool allocatesFrom(OpOperand &use, SymbolTable &symbols,
                          DenseSet<Value> &seen) {
  Operation *user = use.getOwner();
  if (isa<TapeAllocOp, TapeDeferOp>(user))
    return use.getOperandNumber() == 0;
  func::FuncOp callee = generatedCallee(user, symbols);
  if (!callee)
    return false;
  Value argument = callee.getArgument(use.getOperandNumber());
  return seen.insert(argument).second &&
         llvm::any_of(argument.getUses(), [&](OpOperand &inner) {
           return allocatesFrom(inner, symbols, seen);
         });
}

static void forkTapes(scf::ForOp loop, SymbolTable &symbols, Helpers &helpers) {
  llvm::MapVector<Value, SmallVector<OpOperand *>> uses;
  visitUsedValuesDefinedAbove(loop.getRegion(), [&](OpOperand *use) {
    DenseSet<Value> seen;
    if (isa<LLVM::LLVMPointerType>(use->get().getType()) &&
        allocatesFrom(*use, symbols, seen))
      uses[use->get()].push_back(use);
  });
  for (auto &[parent, inside] : uses) {
    Emitter b(&loop.getBody()->front());
    Value own = createPrivateSlot(b, sizeof(ADTape));
    helpers.call(b, "__ad_tape_fork", {own, parent});
    for (OpOperand *use : inside)
      use->set(own);
    b.setInsertionPoint(loop.getBody()->getTerminator());
    helpers.call(b, "__ad_tape_join", own);
  }
}

/// The list of shadow windows is local to the thread that made the request.
static void shareWindows(ModuleOp module, ArrayRef<Operation *> loops,
                         SymbolTable &symbols, Helpers &helpers) {
  llvm::MapVector<Attribute, SmallVector<Operation *>> callsByList;
  SmallVector<Operation *> ops = opsUnder(loops, symbols);
  for (Operation *op : ops)
    if (calleeName(op).starts_with("__ad_window_"))
      if (auto own =
              op->getOperand(0).getDefiningOp<LLVM::ThreadlocalAddressOp>())
        if (auto list = own.getGlobal().getDefiningOp<LLVM::AddressOfOp>())
          callsByList[list.getGlobalNameAttr()].push_back(op);
  DenseSet<Operation *> shared;
  for (Operation *op : ops)
    shared.insert(generatedCallee(op, symbols));

  for (auto &[list, calls] : callsByList) {
    auto isOwner = [&](Operation *function) {
      return !shared.contains(function);
    };
    auto make = [&](ImplicitLocOpBuilder &b) -> Value {
      Type pointer = b.getType<LLVM::LLVMPointerType>();
      return LLVM::ThreadlocalAddressOp::create(
          b, pointer,
          LLVM::AddressOfOp::create(b, pointer, cast<FlatSymbolRefAttr>(list)));
    };
    Supply lists(module, isOwner, make);
    for (Operation *call : calls) {
      call->setOperand(0, lists.get(call));
      Emitter b(call);
      helpers.call(b, "__ad_lock_storage");
      b.setInsertionPointAfter(call);
      helpers.call(b, "__ad_unlock_storage");
    }
  }
}

static Value castTo(Emitter &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

/// Moves the body of a marked loop, which counts from zero, to a function that
/// OpenMP's threads call. What it captures goes through a record on the stack.
static LogicalResult fork(scf::ForOp loop, SymbolTable &symbols,
                          Helpers &helpers) {
  Emitter b(loop), inside(loop);
  llvm::SetVector<Value> used;
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  auto isConstant = [](Value value) {
    Operation *op = value.getDefiningOp();
    return op && op->hasTrait<OpTrait::ConstantLike>();
  };
  LLVMTypeConverter converter(b.getContext());
  SmallVector<Type> fields;
  for (Value value : used) {
    if (isConstant(value))
      continue;
    fields.push_back(converter.convertType(value.getType()));
    if (!fields.back())
      return loop.emitError("a value of type ")
             << value.getType()
             << " cannot be handed to a thread; lower it first";
  }
  auto type = LLVM::LLVMStructType::getLiteral(b.getContext(), fields);
  Value record = createPrivateSlot(b, type);

  auto outer = loop->getParentOfType<FunctionOpInterface>();
  auto function = func::FuncOp::create(
      loop.getLoc(), (outer.getName() + ".thread").str(),
      b.getFunctionType({b.ptrType(), b.getI64Type()}, {}));
  function.setPrivate();
  symbols.insert(function);
  inside.setInsertionPointToStart(function.addEntryBlock());
  int32_t field = 0;
  auto address = [&](Emitter &at, Value base) {
    return LLVM::GEPOp::create(at, at.ptrType(), type, base,
                               ArrayRef<LLVM::GEPArg>{0, field});
  };
  for (Value value : used) {
    Value own;
    if (isConstant(value)) {
      own = inside.clone(*value.getDefiningOp())->getResult(0);
    } else {
      LLVM::StoreOp::create(b, castTo(b, value, fields[field]),
                            address(b, record));
      own = LLVM::LoadOp::create(inside, fields[field],
                                 address(inside, function.getArgument(0)));
      own = castTo(inside, own, value.getType());
      ++field;
    }
    replaceAllUsesInRegionWith(value, own, loop.getRegion());
  }
  Value counter = loop.getInductionVar();
  counter.replaceAllUsesWith(
      convertInteger(inside, function.getArgument(1), counter.getType()));
  loop.getBody()->getTerminator()->erase();
  function.front().getOperations().splice(function.front().end(),
                                          loop.getBody()->getOperations());
  func::ReturnOp::create(inside);

  Value body = func::ConstantOp::create(b, function.getFunctionType(),
                                        function.getSymName());
  helpers.call(b, "__ad_fork",
               {castTo(b, body, b.ptrType()), record,
                convertInteger(b, loop.getUpperBound(), b.getI64Type()),
                b.i64(getParallelism(loop) == Parallelism::Team)});
  loop.erase();
  return success();
}

/// A frame keeps the stack slots of iterations apart, and frees them, however
/// the loop is lowered.
static void giveFrame(scf::ForOp loop, SymbolTable &symbols) {
  if (loop.getOps<LLVM::AllocaOp>().empty())
    return;
  IRRewriter rewriter(loop);
  auto outer = loop->getParentOfType<FunctionOpInterface>();
  func::CallOp call;
  FailureOr<func::FuncOp> function =
      outlineSingleBlockRegion(rewriter, loop.getLoc(), loop.getRegion(),
                               (outer.getName() + ".chunk").str(), &call);
  if (failed(function))
    return;
  function->setPrivate();
  call.setCallee(symbols.insert(*function));
}

static void restoreParallel(scf::ForOp loop, SymbolTable &symbols) {
  copyCapturedTensors(loop);
  giveFrame(loop, symbols);
  Emitter b(loop);
  auto index = [&](Value value) {
    return convertInteger(b, value, b.getIndexType());
  };
  auto made =
      scf::ParallelOp::create(b, ValueRange(index(loop.getLowerBound())),
                              ValueRange(index(loop.getUpperBound())),
                              ValueRange(index(loop.getStep())));
  b.setInsertionPointToStart(made.getBody());
  Value counter = loop.getInductionVar();
  counter.replaceAllUsesWith(
      convertInteger(b, made.getInductionVars()[0], counter.getType()));
  loop.getBody()->getTerminator()->erase();
  made.getBody()->getOperations().splice(b.getInsertionPoint(),
                                         loop.getBody()->getOperations());
  loop.erase();
}

static StringRef helperFor(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([](TeamSizeOp) { return "__ad_team_size"; })
      .Case([](BarrierOp) { return "__ad_barrier"; })
      .Case([](LockOp) { return "__ad_lock"; })
      .Case([](UnlockOp) { return "__ad_unlock"; })
      .Case([](SpinOp) { return "__ad_spin"; })
      .Default(StringRef());
}

static void replaceWithHelpers(ModuleOp module, Helpers &helpers) {
  for (Operation *op :
       collect(module, [](Operation *op) { return !helperFor(op).empty(); })) {
    Emitter b(op);
    if (Value result = helpers.call(b, helperFor(op), op->getOperands()))
      op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
}

/// The header of a joined tape is in the frame of its function, which the
/// threads of a loop around the request would share.
static void detachTapesInLoops(ModuleOp module) {
  if (auto openmp = module->getAttrOfType<BoolAttr>(openmpChoice);
      openmp && !openmp.getValue())
    return;
  for (Operation *op : collect(module, llvm::IsaPred<TapeCreateOp>))
    for (Operation *above = op; above; above = above->getParentOp())
      if (isa<scf::ParallelOp, scf::ForallOp>(above) ||
          llvm::is_contained({"affine.parallel", "omp.parallel"},
                             above->getName().getStringRef()))
        cast<TapeCreateOp>(op).setDetached(true);
}

LogicalResult ad::lowerParallelism(ModuleOp module) {
  Helpers helpers(module);
  SmallVector<Operation *> loops = collect(module, isParallel);
  if (!loops.empty()) {
    SymbolTable symbols(module);
    shareWindows(module, loops, symbols, helpers);
    for (Operation *loop : loops)
      forkTapes(cast<scf::ForOp>(loop), symbols, helpers);
    for (Operation *op : llvm::reverse(loops)) {
      auto loop = cast<scf::ForOp>(op);
      if (loop.getNumResults() != 0 || !isZeroInteger(loop.getLowerBound()) ||
          !isOneInteger(loop.getStep()))
        return loop.emitError("this loop has an attribute of the internal "
                              "stages that does not fit; remove 'ad.parallel'");
      if (getParallelism(loop) == Parallelism::Chunks)
        restoreParallel(loop, symbols);
      else if (failed(fork(loop, symbols, helpers)))
        return failure();
    }
  }
  detachTapesInLoops(module);
  replaceWithHelpers(module, helpers);
  return success();
}

LogicalResult ad::lowerLoopsToThreads(ModuleOp module) {
  llvm::for_each(collect(module, isFloatUpdate), expandToExchange);
  auto openmp = dyn_cast_or_null<BoolAttr>(module->removeAttr(openmpChoice));
  if (!openmp || !openmp.getValue())
    return success();
  for (Operation *loop : collect(module, llvm::IsaPred<scf::ForallOp>))
    convertToParallel(cast<scf::ForallOp>(loop));
  SymbolTable symbols(module);
  Helpers helpers(module);
  for (Operation *op : collect(module, [](Operation *op) {
         return isa<scf::ParallelOp>(op) &&
                op->getParentOfType<FunctionOpInterface>() &&
                !op->getParentOfType<scf::ParallelOp>();
       })) {
    auto loop = cast<scf::ParallelOp>(op);
    if (!canSplit(loop))
      continue;
    Emitter b(loop);
    Value threads = helpers.call(b, "__ad_team_size", b.zero(b.getI32Type()));
    Value limit = convertInteger(b, threads, b.getIndexType());
    if (failed(fork(splitIntoChunks(loop, limit), symbols, helpers)))
      return failure();
  }
  return success();
}
