// Brings parallel code into the form that the stages differentiate.

#include "Parallel/Parallel.h"
#include "Steps.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

/// The chunks of a loop whose runtime is not known. Each may have a private
/// buffer to add, so more would cost more.
constexpr int64_t defaultChunks = 64;

LogicalResult ad::chooseThreads(ModuleOp module, StringRef choice) {
  if (choice == "one" || choice == "openmp")
    module->setAttr(openmpChoice,
                    BoolAttr::get(module.getContext(), choice == "openmp"));
  else if (choice != "any")
    return emitError(module.getLoc()) << "unknown choice of threads '" << choice
                                      << "'; expected any, one or openmp";
  return success();
}

static Value callOpenMP(Emitter &b, SymbolTable &symbols, StringRef name,
                        ValueRange operands) {
  auto type = LLVM::LLVMFunctionType::get(b.getI32Type(),
                                          llvm::to_vector(operands.getTypes()));
  if (!symbols.lookup(name)) {
    OpBuilder detached(b.getContext());
    symbols.insert(
        LLVM::LLVMFuncOp::create(detached, b.getUnknownLoc(), name, type));
  }
  return LLVM::CallOp::create(b, type, name, operands).getResult();
}

/// The body of a region takes the address of its thread's global number.
static void raiseTeam(Operation *marker, Operation *body,
                      SymbolTable &symbols) {
  Emitter b(body);
  Value size = TeamSizeOp::create(b, b.getI32Type(), marker->getOperand(0));
  auto team = scf::ForOp::create(
      b, b.i64(0), convertInteger(b, size, b.getI64Type()), b.i64(1));
  setParallelism(team, Parallelism::Team);
  body->moveBefore(team.getBody()->getTerminator());
  b.setInsertionPoint(body);
  Value slot = createPrivateSlot(b, b.getI32Type());
  Value nowhere = LLVM::ZeroOp::create(b, b.ptrType());
  LLVM::StoreOp::create(
      b, callOpenMP(b, symbols, "__kmpc_global_thread_num", nowhere), slot);
  body->setOperand(0, slot);
}

void ad::raiseTeams(ModuleOp module) {
  SymbolTable symbols(module);
  if (!symbols.lookup(teamMarker) && !symbols.lookup("__kmpc_barrier"))
    return;
  for (Operation *call : collect(module, llvm::IsaPred<LLVM::CallOp>)) {
    if (calleeName(call) == "__kmpc_barrier") {
      Emitter b(call);
      BarrierOp::create(b);
      call->erase();
    } else if (calleeName(call) == teamMarker &&
               llvm::all_of(call->getUsers(), llvm::IsaPred<LLVM::CallOp>)) {
      for (Operation *body : llvm::to_vector(call->getUsers()))
        raiseTeam(call, body, symbols);
      call->erase();
    }
  }
}

/// Only the outermost loop of a nest stays parallel.
static void convertLoops(func::FuncOp function, bool isTaped) {
  BoolAttr openmp;
  for (Operation *above = function; above && !openmp;
       above = above->getParentOp())
    openmp = above->getAttrOfType<BoolAttr>(openmpChoice);
  auto isLoop = llvm::IsaPred<scf::ParallelOp, scf::ForallOp>;
  for (Operation *op : collect(function, isLoop)) {
    bool isSerial = openmp && !openmp.getValue();
    for (Operation *above = op; above; above = above->getParentOp())
      isSerial |= isParallel(above);
    if (!isSerial)
      op = shareThroughBuffers(op);
    auto loop = dyn_cast<scf::ParallelOp>(op);
    if (!loop)
      loop = convertToParallel(cast<scf::ForallOp>(op));
    if (!loop) {
      serialize(cast<scf::ForallOp>(op));
      continue;
    }
    if (isSerial || !canSplit(loop)) {
      serialize(loop);
      continue;
    }
    if (isTaped)
      postponeOrderedAtomics(loop);
    Emitter b(loop);
    Value limit =
        openmp ? TeamSizeOp::create(b, b.getI32Type(), b.zero(b.getI32Type()))
               : b.i64(defaultChunks);
    splitIntoChunks(loop, convertInteger(b, limit, b.getIndexType()));
  }
}

static bool sharesWork(Operation *op) {
  StringRef name = calleeName(op);
  return isa<BarrierOp>(op) || name.starts_with("__kmpc_for_static_init") ||
         name.starts_with("__kmpc_dispatch_init") || name == "__kmpc_single";
}

/// The threads of a team that the request did not start would each run a
/// request of their own, and add to the same shadows unguarded.
static void checkForOuterTeam(func::FuncOp root, SymbolTable &symbols) {
  SmallVector<Operation *> serial =
      opsUnder(root.getOperation(), symbols, [](Operation *op) {
        return getParallelism(op) == Parallelism::Team;
      });
  auto *orphan = llvm::find_if(serial, sharesWork);
  if (orphan == serial.end())
    return;
  Emitter b(&root.front().front());
  b.setLoc((*orphan)->getLoc());
  Value threads = callOpenMP(b, symbols, "omp_get_num_threads", {});
  Value one = arith::ConstantIntOp::create(b, 1, 32);
  b.ifThen(b.compare(arith::CmpIPredicate::ne, threads, one), [&] {
    FailOp::create(b, "this OpenMP construct belongs to a parallel region that "
                      "began outside the request; differentiate the function "
                      "that holds the whole region");
  });
}

/// Sums have to take the lock where they may meet an op that does.
static void lockAtomics(func::FuncOp root, bool isTaped, SymbolTable &symbols) {
  auto everything = [&] { return opsUnder(root.getOperation(), symbols); };
  SmallVector<Operation *> loops =
      llvm::filter_to_vector(everything(), isParallel);
  bool hasTeams = llvm::any_of(loops, [](Operation *loop) {
    return getParallelism(loop) == Parallelism::Team;
  });
  for (Operation *op : llvm::filter_to_vector(everything(), [](Operation *op) {
         return isa<LLVM::AtomicCmpXchgOp, LLVM::CallOp>(op) ||
                isFloatUpdate(op);
       }))
    lockOrderedUpdate(op, hasTeams);
  llvm::for_each(opsUnder(loops, symbols), lockAccess);

  // In forward mode the caller's own threads may share shadows.
  if (!isTaped)
    loops = {root};
  for (bool changed = true; changed;) {
    changed = false;
    for (Operation *loop : loops) {
      SmallVector<Operation *> ops = opsUnder(loop, symbols);
      if (isTaped && getParallelism(loop) != Parallelism::Team) {
        // Chunks cannot wait for each other, as they need not run at once.
        if (llvm::any_of(ops, synchronizes))
          setParallelism(loop, Parallelism::None);
      } else if (llvm::any_of(ops, llvm::IsaPred<LockOp>) &&
                 llvm::any_of(ops, isPlainSum)) {
        llvm::for_each(ops, lockSum);
        changed = true;
      }
    }
  }
}

void ad::prepareParallelism(ArrayRef<func::FuncOp> copies, bool isTaped,
                            SymbolTable &symbols) {
  for (func::FuncOp function : copies) {
    recognizeSums(function);
    convertLoops(function, isTaped);
    // Joined forward mode has its tangents done at the primal's barrier.
    function.walk([&](BarrierOp barrier) {
      barrier->removeAttr(attr::linearizes);
      if (isTaped)
        setFlag(barrier, attr::linearizes);
    });
  }
  lockAtomics(copies.front(), isTaped, symbols);
  if (!isTaped)
    return;
  for (func::FuncOp function : copies)
    llvm::for_each(opsUnder(collect(function, isParallel), symbols),
                   readPrivately);
  insertTickets(copies, symbols);
  checkForOuterTeam(copies.front(), symbols);
}
