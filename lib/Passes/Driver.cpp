// Replaces a request with calls of its sweeps.

#include "Driver.h"
#include "Dialect/ReplayAttributes.h"
#include "Rules/MemRefUtils.h"
#include "ShadowWindows.h"
#include "TapeRecord.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
class Driver {
public:
  Driver(const Request &request, SymbolTable &symbols)
      : request(request), symbols(symbols), b(request.op->getLoc(), request.op),
        resultTypes(
            cast<FunctionOpInterface>(symbols.lookup(request.callee.getAttr()))
                .getResultTypes()) {}

  void forward(func::FuncOp derivative, bool hasRing) {
    clearGlobalShadows();
    SmallVector<Value> operands = primalOperands();
    llvm::append_range(operands, request.tangents);
    ValueRange results;
    if (hasRing) {
      Value ring = buildOpenRing(b);
      results = callWithCleanup(derivative, operands,
                                [&] { buildCloseRing(b, ring); });
      buildCloseRing(b, ring);
    } else {
      results = func::CallOp::create(b, derivative, operands).getResults();
    }
    Companions shape =
        companionsFor(resultTypes, request.results, request.width);
    ValueRange shadows = results.drop_front(resultTypes.size());
    ValueRange tangents = results.take_back(shape.tangents);
    for (auto [i, activity] : llvm::enumerate(request.results)) {
      if (needsPrimal(activity))
        outputs.push_back(results[i]);
      if (isDifferentiated(activity))
        llvm::append_range(
            outputs, take(isMemoryType(resultTypes[i]) ? shadows : tangents));
    }
  }

  void joined(const PlannedSweeps &sweeps) {
    Value tape = TapeCreateOp::create(b, pointerType(), false);
    SmallVector<Value> operands = runPrimal(sweeps, tape);
    llvm::append_range(operands, request.seeds);
    auto release = [&] { TapeReleaseOp::create(b, tape); };
    llvm::append_range(outputs,
                       callWithCleanup(sweeps.adjoint, operands, release));
    release();
  }

  /// A detached tape starts with the address of a record that holds a key of
  /// the request, the operands of the linear sweeps, the shadows and the
  /// windows.
  LogicalResult record(const PlannedSweeps &sweeps) {
    Value tape = TapeCreateOp::create(b, pointerType(), true);
    outputs.push_back(tape);
    SmallVector<Value> saved{key()};
    llvm::append_range(saved, runPrimal(sweeps, tape));
    llvm::append_range(saved, request.shadows);
    for (FlatSymbolRefAttr list : windowLists())
      saved.push_back(buildMoveWindows(b, list, tape));
    FailureOr<TapeRecord> layout =
        TapeRecord::get(ValueRange(saved).getTypes(), request.op);
    if (failed(layout))
      return failure();
    LLVM::StoreOp::create(b, layout->pack(b, tape, saved), tape);
    return success();
  }

  LogicalResult replay(const PlannedSweeps &sweeps) {
    bool forwards = isa<ForwardOp>(request.op);
    func::FuncOp sweep = forwards ? sweeps.tangent : sweeps.adjoint;
    if (!sweep)
      return request.op->emitError(
          "a function with a custom rule is on this tape, which can therefore "
          "only be replayed in reverse; use joined forward mode");
    SmallVector<Type> types{b.getI64Type()};
    size_t count = sweeps.residuals + sweeps.passed.size();
    llvm::append_range(types, sweep.getArgumentTypes().take_front(count));
    llvm::append_range(types, ValueRange(request.shadows).getTypes());
    size_t firstWindows = types.size();
    types.append(windowLists().size(), pointerType());
    FailureOr<TapeRecord> layout = TapeRecord::get(types, request.op);
    if (failed(layout))
      return failure();

    Value saved = LLVM::LoadOp::create(b, pointerType(), request.tape);
    failIfDifferent(
        layout->load(b, saved, 0), key(),
        "this tape was recorded for another function, or with other "
        "activities; give both halves the same");
    if (sweeps.recordsShadows)
      for (auto [i, shadow] : llvm::enumerate(request.shadows))
        failIfDifferent(layout->load(b, saved, 1 + count + i), shadow,
                        "this function keeps pointers to its shadows on the "
                        "tape; pass the same shadows to both halves");
    SmallVector<Value> operands;
    for (size_t i : llvm::seq(count))
      operands.push_back(layout->load(b, saved, 1 + i));
    size_t firstShadow = 1 + request.primals.size();
    for (auto [i, argument] : llvm::enumerate(sweeps.passed))
      if (argument >= firstShadow)
        operands[sweeps.residuals + i] =
            request.shadows[argument - firstShadow];

    for (auto [type, activity] : llvm::zip(resultTypes, request.results))
      if (!forwards && hasDynamicSizes(type) && isFloatLike(type) &&
          !isDifferentiated(activity))
        return request.op->emitError(
            "a float result of dynamic size needs a seed when a tape is "
            "replayed; make it active and seed it with zeros");

    clearGlobalShadows();
    for (size_t i : llvm::seq(firstWindows, types.size()))
      buildClearWindows(b, layout->load(b, saved, i));
    if (forwards)
      replayForward(sweep, std::move(operands));
    else
      replayReverse(sweep, std::move(operands));
    if (!request.keepsTape)
      TapeReleaseOp::create(b, request.tape);
    else if (forwards)
      setFlag(TapeReleaseOp::create(b, request.tape), attr::replayed);
    return success(outputs.size() == request.op->getNumResults() ||
                   succeeded(request.op->emitError(
                       "split mode cannot give the shadow of a result; return "
                       "the data through a dup argument")));
  }

  void finish() {
    if (request.op->hasAttr(attr::tagged) && !isa<RecordOp>(request.op))
      WordForgetOp::create(b);
    closeWindows();
    request.op->replaceAllUsesWith(outputs);
    request.op->erase();
  }

private:
  Type pointerType() { return LLVM::LLVMPointerType::get(b.getContext()); }

  /// Removes and returns one value per direction.
  ValueRange take(ValueRange &values) const {
    ValueRange taken = values.take_front(request.width);
    values = values.drop_front(request.width);
    return taken;
  }

  SmallVector<Value> primalOperands() const {
    SmallVector<Value> operands(request.primals);
    llvm::append_range(operands, request.shadows);
    return operands;
  }

  Value key() {
    return arith::ConstantIntOp::create(
        b, static_cast<int64_t>(llvm::xxh3_64bits(request.key())), 64);
  }

  void failIfDifferent(Value left, Value right, StringRef message) {
    Value differs;
    if (isa<BaseMemRefType>(left.getType()))
      differs = arith::CmpIOp::create(
          b, arith::CmpIPredicate::ne,
          memref::ExtractAlignedPointerAsIndexOp::create(b, left),
          memref::ExtractAlignedPointerAsIndexOp::create(b, right));
    else
      differs = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, left, right);
    OpBuilder inside = scf::IfOp::create(b, differs, true).getThenBodyBuilder();
    FailOp::create(inside, b.getLoc(), message);
  }

  SmallVector<FlatSymbolRefAttr> windowLists() const {
    auto lists = request.op->getAttrOfType<ArrayAttr>(windowListName);
    return lists ? llvm::to_vector(lists.getAsRange<FlatSymbolRefAttr>())
                 : SmallVector<FlatSymbolRefAttr>();
  }

  void closeWindows() {
    for (FlatSymbolRefAttr list : windowLists())
      buildCloseWindows(b, list);
  }

  void clearGlobalShadows() {
    // A call that unwound has left its windows open.
    closeWindows();
    auto names = request.op->getAttrOfType<ArrayAttr>(attr::globalShadows);
    if (!names)
      return;
    for (auto name : names.getAsRange<FlatSymbolRefAttr>()) {
      Operation *global = symbols.lookup(name.getAttr());
      if (auto buffer = dyn_cast<memref::GlobalOp>(global)) {
        fillWithZeros(b, memref::GetGlobalOp::create(b, buffer.getType(),
                                                     name.getValue()));
        continue;
      }
      auto bytes = cast<LLVM::GlobalOp>(global);
      Value address = LLVM::AddressOfOp::create(b, bytes);
      if (bytes.getThreadLocal_())
        address =
            LLVM::ThreadlocalAddressOp::create(b, address.getType(), address);
      auto size = static_cast<int64_t>(
          cast<LLVM::LLVMArrayType>(bytes.getType()).getNumElements());
      LLVM::MemsetOp::create(b, address, arith::ConstantIntOp::create(b, 0, 8),
                             arith::ConstantIntOp::create(b, size, 64), false);
    }
  }

  /// Calls a sweep, and runs `cleanUp` if that unwinds.
  ValueRange callWithCleanup(func::FuncOp primal, ValueRange operands,
                             function_ref<void()> cleanUp) {
    auto personality =
        symbols.getOp()->getAttrOfType<FlatSymbolRefAttr>(attr::personality);
    if (!personality)
      return func::CallOp::create(b, primal, operands).getResults();
    Type exception = LLVM::LLVMStructType::getLiteral(
        b.getContext(), {pointerType(), b.getI32Type()});
    auto invoke = InvokeOp::create(b, b.getI1Type(), exception,
                                   primal.getResultTypes(), ValueRange(),
                                   personality, b.getUnitAttr(), UnitAttr());
    auto guard = GuardOp::create(b, invoke.getUnwound());
    OpBuilder::InsertionGuard keep(b);
    b.createBlock(&invoke.getRegion());
    YieldOp::create(b, func::CallOp::create(b, primal, operands).getResults());
    b.createBlock(&guard.getRegion());
    cleanUp();
    closeWindows();
    LLVM::ResumeOp::create(b, invoke.getException());
    return invoke.getValues();
  }

  /// Returns what the linear sweeps take before their tangents or adjoints.
  SmallVector<Value> runPrimal(const PlannedSweeps &sweeps, Value tape) {
    clearGlobalShadows();
    SmallVector<Value> operands{tape};
    llvm::append_range(operands, primalOperands());
    if (sweeps.takesSeeds)
      llvm::append_range(operands, request.seeds);
    ValueRange results = callWithCleanup(
        sweeps.primal, operands, [&] { TapeReleaseOp::create(b, tape); });
    if (request.op->hasAttr(attr::displaced))
      setFlag(TapeReleaseOp::create(b, tape), attr::displaced);
    for (auto [i, activity] : llvm::enumerate(request.results))
      if (needsPrimal(activity))
        outputs.push_back(results[i]);
    SmallVector<Value> handed(results.take_back(sweeps.residuals));
    for (unsigned argument : sweeps.passed)
      handed.push_back(operands[argument]);
    return handed;
  }

  void replayForward(func::FuncOp sweep, SmallVector<Value> operands) {
    llvm::append_range(operands, request.tangents);
    ValueRange tangents = func::CallOp::create(b, sweep, operands).getResults();
    for (auto [type, activity] : llvm::zip(resultTypes, request.results))
      if (isFloatLike(type))
        if (ValueRange taken = take(tangents); isDifferentiated(activity))
          llvm::append_range(outputs, taken);
  }

  void replayReverse(func::FuncOp sweep, SmallVector<Value> operands) {
    ValueRange seeds = request.seeds;
    for (auto [type, activity] : llvm::zip(resultTypes, request.results)) {
      if (isDifferentiated(activity))
        llvm::append_range(operands, take(seeds));
      else if (isFloatLike(type))
        operands.append(request.width, createZero(b, b.getLoc(), type));
    }
    llvm::append_range(outputs,
                       func::CallOp::create(b, sweep, operands).getResults());
  }

  const Request &request;
  SymbolTable &symbols;
  ImplicitLocOpBuilder b;
  ArrayRef<Type> resultTypes;
  SmallVector<Value> outputs;
};
} // namespace

void ad::replaceForwardRequest(const Request &request, func::FuncOp derivative,
                               bool hasRing, SymbolTable &symbols) {
  // An earlier replacement may have changed the operands.
  Request current(request.op);
  Driver driver(current, symbols);
  driver.forward(derivative, hasRing);
  driver.finish();
}

LogicalResult ad::replaceTapedRequest(const Request &request,
                                      const PlannedSweeps &sweeps,
                                      SymbolTable &symbols) {
  Request current(request.op);
  Driver driver(current, symbols);
  if (current.mode == Request::Mode::Reverse)
    driver.joined(sweeps);
  else if (failed(current.tape ? driver.replay(sweeps) : driver.record(sweeps)))
    return failure();
  driver.finish();
  return success();
}
