// Putting a comparison with finite differences before each request.
//
// The runtime forks once for each run that it needs. The code built here does
// one run: it passes every float by the runtime, and calls the function or a
// request of its own.

#include "CheckedModule.h"

#include "Analysis/ActivityAnalysis.h"
#include "Conversion/Structure.h"
#include "Passes/Check.h"
#include "Passes/Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

/// The float that `type` is made of, if the check can go through all of them.
static FloatType getFloat(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return getFloat(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(type); vector && vector.isScalable())
    return {};
  if (auto shaped = dyn_cast<ShapedType>(type))
    return shaped.hasRank() ? getFloat(shaped.getElementType()) : nullptr;
  return dyn_cast<FloatType>(type);
}

static bool isPointer(Value value) {
  return value.getType() == LLVM::LLVMPointerType::get(value.getContext());
}

namespace {
/// Builds the function that does one run, for one direction of a request.
class RunBuilder {
public:
  RunBuilder(CheckedModule &checked, const Request &request,
             func::FuncOp function, unsigned lane);
  void build();

private:
  Value number(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 32);
  }
  Value argumentNumber(size_t index) {
    return number(static_cast<int64_t>(index) +
                  (request.op->hasAttr(attr::resultFirst) ? 0 : 1));
  }
  /// Replaces each float in `value` by what the runtime's `hook` makes of it. A
  /// memref changes in place.
  Value map(Value value, StringRef hook, Value argument = {});
  Value mapElements(Value container, StringRef hook, Value argument);
  Value makePrivate(Value value);
  void passArguments();
  void passSeeds();
  void runFunction();
  void runDerivative();
  Operation *createRequest(SmallVector<Value> operands);

  CheckedModule &checked;
  const Request &request;
  FunctionOpInterface callee;
  ImplicitLocOpBuilder b;
  unsigned lane;
  bool isForward;
  Value step;
  SmallVector<Value> primals, seeds;
  /// For each argument, its tangents or shadows.
  SmallVector<SmallVector<Value>> companions;
};
} // namespace

RunBuilder::RunBuilder(CheckedModule &checked, const Request &request,
                       func::FuncOp function, unsigned lane)
    : checked(checked), request(request),
      callee(checked.symbols.lookup<FunctionOpInterface>(
          request.callee.getAttr())),
      b(ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &function.front())),
      lane(lane), isForward(request.mode == Request::Mode::Forward),
      step(function.getArgument(0)) {
  ValueRange rest = function.getArguments().drop_front();
  for (Activity activity : request.arguments) {
    bool isDup = activity == Activity::Dup || activity == Activity::DupNoNeed;
    primals.push_back(rest.front());
    companions.emplace_back(rest.slice(1, isDup ? request.width : 0));
    rest = rest.drop_front(1 + companions.back().size());
  }
  seeds = rest;
}

Value RunBuilder::mapElements(Value container, StringRef hook, Value argument) {
  bool isTensor = isa<TensorType>(container.getType());
  SmallVector<Value> sizes;
  for (int64_t i : llvm::seq(cast<ShapedType>(container.getType()).getRank()))
    sizes.push_back(isTensor ? Value(tensor::DimOp::create(b, container, i))
                             : memref::DimOp::create(b, container, i));
  SmallVector<Value> zeros(sizes.size(), arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> ones(sizes.size(), arith::ConstantIndexOp::create(b, 1));
  scf::LoopNest loops = scf::buildLoopNest(
      b, b.getLoc(), zeros, sizes, ones,
      isTensor ? ValueRange(container) : ValueRange(),
      [&](OpBuilder &, Location, ValueRange at,
          ValueRange carried) -> scf::ValueVector {
        if (isTensor)
          return {tensor::InsertOp::create(
              b,
              map(tensor::ExtractOp::create(b, carried[0], at), hook, argument),
              carried[0], at)};
        memref::StoreOp::create(
            b, map(memref::LoadOp::create(b, container, at), hook, argument),
            container, at);
        return {};
      });
  return isTensor ? loops.results.front() : container;
}

Value RunBuilder::map(Value value, StringRef hook, Value argument) {
  Type type = value.getType();
  if (isa<ComplexType>(type)) {
    Value real = map(complex::ReOp::create(b, value), hook, argument);
    Value imaginary = map(complex::ImOp::create(b, value), hook, argument);
    return complex::CreateOp::create(b, type, real, imaginary);
  }
  if (auto vector = dyn_cast<VectorType>(type)) {
    SmallVector<int64_t> strides = computeStrides(vector.getShape());
    for (int64_t i : llvm::seq(vector.getNumElements())) {
      SmallVector<int64_t> at = delinearize(i, strides);
      value = vector::InsertOp::create(
          b, map(vector::ExtractOp::create(b, value, at), hook, argument),
          value, at);
    }
    return value;
  }
  if (isa<ShapedType>(type))
    return mapElements(value, hook, argument);
  auto convert = [&](Value from, Type to) -> Value {
    if (from.getType() == to)
      return from;
    if (from.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
      return arith::ExtFOp::create(b, to, from);
    return arith::TruncFOp::create(b, to, from);
  };
  SmallVector<Value> operands(argument ? 1 : 0, argument);
  operands.push_back(convert(value, b.getF64Type()));
  return convert(checked.call(b, hook, operands), type);
}

/// A memref may be a constant, or be passed twice.
Value RunBuilder::makePrivate(Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  if (!type || !type.getLayout().isIdentity())
    return value;
  SmallVector<Value> sizes;
  for (int64_t i : llvm::seq(type.getRank()))
    if (type.isDynamicDim(i))
      sizes.push_back(memref::DimOp::create(b, value, i));
  Value copy = memref::AllocOp::create(b, type, sizes);
  memref::CopyOp::create(b, value, copy);
  return copy;
}

void RunBuilder::passArguments() {
  for (auto [i, primal] : llvm::enumerate(primals)) {
    bool isActive = isDifferentiated(request.arguments[i]);
    if (isPointer(primal)) {
      primal = checked.call(
          b, "pointer",
          {argumentNumber(i), primal, isActive ? companions[i][lane] : primal});
    } else if (isActive) {
      primal = map(makePrivate(primal), "input", argumentNumber(i));
      for (Value &companion : companions[i])
        companion = makePrivate(companion);
      if (isForward)
        companions[i][lane] = map(companions[i][lane], "tangent");
    }
  }
}

/// In the order of the outputs: the results, then the memrefs.
void RunBuilder::passSeeds() {
  for (size_t i = lane; i < seeds.size(); i += request.width)
    seeds[i] = map(seeds[i], "seed");
  for (SmallVector<Value> &shadows : companions)
    if (!shadows.empty() && isa<MemRefType>(shadows[lane].getType()))
      map(shadows[lane], "seed");
}

void RunBuilder::runFunction() {
  Operation *call = nullptr;
  if (auto native = dyn_cast<LLVM::LLVMFuncOp>(*callee))
    call = LLVM::CallOp::create(b, native, primals);
  else
    call = func::CallOp::create(b, callee.getName(), callee.getResultTypes(),
                                primals);
  if (llvm::any_of(request.shadows, isPointer))
    call->setAttr(watchedName, b.getUnitAttr());
  for (auto [result, activity] : llvm::zip(call->getResults(), request.results))
    if (isDifferentiated(activity) && getFloat(result.getType()))
      map(makePrivate(result), "output", number(CheckResult));
  for (auto [i, primal] : llvm::enumerate(primals))
    if (!companions[i].empty() && isa<MemRefType>(primal.getType()))
      map(primal, "output", argumentNumber(i));
}

/// A request that gives nothing but derivatives.
Operation *RunBuilder::createRequest(SmallVector<Value> operands) {
  SmallVector<Activity> activities;
  SmallVector<Type> types;
  for (auto [type, activity] :
       llvm::zip(callee.getResultTypes(), request.results)) {
    activities.push_back(!isDifferentiated(activity) ? Activity::ConstNoNeed
                         : isForward                 ? Activity::DupNoNeed
                                                     : Activity::ActiveNoNeed);
    if (isForward && isDifferentiated(activity))
      types.append(request.width, type);
  }
  for (auto [primal, activity] : llvm::zip(primals, request.arguments))
    if (!isForward && !isMemoryType(primal.getType()) &&
        isDifferentiated(activity))
      types.append(request.width, primal.getType());
  ArrayAttr arguments = getActivitiesAttr(b.getContext(), request.arguments);
  ArrayAttr results = getActivitiesAttr(b.getContext(), activities);
  if (isForward)
    return ForwardOp::create(b, types, callee.getName(), operands, arguments,
                             results, request.width, Value(), false);
  Value tape;
  if (request.mode == Request::Mode::Split)
    tape = RecordOp::create(b, request.op->getResultTypes().front(),
                            callee.getName(), operands, arguments, results,
                            request.width)
               .getResult(0);
  llvm::append_range(operands, seeds);
  return ReverseOp::create(b, types, callee.getName(), operands, arguments,
                           results, request.width, tape, false);
}

void RunBuilder::runDerivative() {
  SmallVector<Value> operands;
  for (auto [primal, others] : llvm::zip(primals, companions)) {
    operands.push_back(primal);
    llvm::append_range(operands, others);
  }
  ValueRange results = createRequest(std::move(operands))->getResults();
  auto passResult = [&] {
    if (getFloat(results[lane].getType()))
      map(makePrivate(results[lane]), "derivative");
    results = results.drop_front(request.width);
  };
  while (isForward && !results.empty())
    passResult();
  for (auto [i, primal] : llvm::enumerate(primals)) {
    if (!isDifferentiated(request.arguments[i]))
      continue;
    if (isa<MemRefType>(primal.getType()))
      map(companions[i][lane], "derivative");
    else if (!isForward && !isPointer(primal))
      passResult();
  }
}

void RunBuilder::build() {
  passArguments();
  if (request.mode == Request::Mode::Split)
    for (auto [type, activity] :
         llvm::zip(callee.getResultTypes(), request.results))
      if (isDifferentiated(activity))
        seeds.append(request.width, createZero(b, b.getLoc(), type));
  if (!isForward)
    passSeeds();
  checked.call(b, "start");
  auto choice =
      scf::IfOp::create(b,
                        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, step,
                                              number(StepDerivative)),
                        /*withElseRegion=*/true);
  b.setInsertionPointToStart(choice.thenBlock());
  runDerivative();
  b.setInsertionPointToStart(choice.elseBlock());
  runFunction();
  b.setInsertionPointAfter(choice);
  checked.call(b, "finish");
  func::ReturnOp::create(b);
}

/// A type of the request's derivatives that the check cannot go through.
static Type findUncheckedType(const Request &request,
                              FunctionOpInterface callee) {
  auto isChecked = [](Type type) {
    FloatType element = getFloat(type);
    return element ? element.getWidth() >= 32
                   : type == LLVM::LLVMPointerType::get(type.getContext());
  };
  for (auto [primal, activity] : llvm::zip(request.primals, request.arguments))
    if (isDifferentiated(activity) && !isChecked(primal.getType()))
      return primal.getType();
  for (auto [type, activity] :
       llvm::zip(callee.getResultTypes(), request.results))
    if (isDifferentiated(activity) &&
        (!isChecked(type) || (request.mode == Request::Mode::Split &&
                              (hasDynamicSizes(type) || isMemoryType(type)))))
      return type;
  return {};
}

static int getFlags(CheckedModule &checked, const Request &request,
                    Operation *callee) {
  bool hasSingle = false, hasWider = false;
  auto note = [&](Type type) {
    if (FloatType element = getFloat(type))
      (element.getWidth() <= 32 ? hasSingle : hasWider) = true;
  };
  llvm::for_each(request.op->getOperandTypes(), note);
  for (Operation *symbol : checked.reachedFrom(callee))
    symbol->walk(
        [&](Operation *op) { llvm::for_each(op->getResultTypes(), note); });
  return (request.mode == Request::Mode::Forward ? CheckForward : 0) |
         (request.mode == Request::Mode::Split ? CheckOwnSeeds : 0) |
         (hasSingle ? CheckSingle : 0) |
         (hasSingle && !hasWider ? CheckOnlySingle : 0);
}

/// Calls `run`, from which no exception may go on into the program.
static void callRun(CheckedModule &checked, ImplicitLocOpBuilder b,
                    func::FuncOp run, ValueRange operands) {
  auto personality =
      checked.module->getAttrOfType<FlatSymbolRefAttr>(attr::personality);
  if (personality) {
    Type exception = LLVM::LLVMStructType::getLiteral(
        b.getContext(),
        {LLVM::LLVMPointerType::get(b.getContext()), b.getI32Type()});
    auto invoke =
        InvokeOp::create(b, b.getI1Type(), exception, TypeRange(), ValueRange(),
                         personality, b.getUnitAttr(), UnitAttr());
    checked.call(b, "abandon");
    b.createBlock(&invoke.getRegion());
    b.setInsertionPoint(YieldOp::create(b, ValueRange()));
  }
  func::CallOp::create(b, run, operands);
}

static std::string describePlace(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return (place.getFilename().getValue() + ":" + Twine(place.getLine()) + ":" +
          Twine(place.getColumn()) + ": ")
      .str();
}

static void insertCheck(CheckedModule &checked, const Request &request) {
  auto callee =
      checked.symbols.lookup<FunctionOpInterface>(request.callee.getAttr());
  if (Type type = findUncheckedType(request, callee)) {
    emitWarning(request.op->getLoc())
        << "the derivative of '" << sourceName(callee)
        << "' is not checked: finite differences cannot go through " << type;
    return;
  }
  // The other ranks would get the messages of every run.
  if (llvm::any_of(checked.reachedFrom(callee.getOperation()),
                   [](Operation *symbol) {
                     return SymbolTable::getSymbolName(symbol)
                         .strref()
                         .starts_with_insensitive("MPI_");
                   })) {
    emitWarning(request.op->getLoc())
        << "the derivative of '" << sourceName(callee)
        << "' is not checked: it calls MPI";
    return;
  }
  ImplicitLocOpBuilder b(request.op->getLoc(), request.op);
  OpBuilder detached(b.getContext());
  auto said = LLVM::GlobalOp::create(
      detached, b.getUnknownLoc(), b.getI32Type(), /*isConstant=*/false,
      LLVM::Linkage::Internal, "__ad_checked", b.getI32IntegerAttr(0));
  checked.symbols.insert(said);
  int flags = getFlags(checked, request, callee);

  for (unsigned lane : llvm::seq(request.width)) {
    Value step = checked.call(b, "begin",
                              {checked.text(b, describePlace(b.getLoc())),
                               checked.text(b, sourceName(callee)),
                               arith::ConstantIntOp::create(b, flags, 32),
                               LLVM::AddressOfOp::create(b, said)});
    SmallVector<Value> operands{step};
    llvm::append_range(operands, request.op->getOperands());
    func::FuncOp run = createDerivedFunction(
        callee, "check", ValueRange(operands).getTypes(), {}, checked.symbols);
    run->setLoc(NameLoc::get(b.getStringAttr(sourceName(callee))));
    RunBuilder(checked, request, run, lane).build();
    auto inChild = scf::IfOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::ne, step,
                              arith::ConstantIntOp::create(b, StepNone, 32)),
        /*withElseRegion=*/false);
    callRun(checked, {b.getLoc(), inChild.getThenBodyBuilder()}, run, operands);
  }
}

/// A check cannot be differentiated, so outer requests get their own copies of
/// the functions that lead to inner ones.
static void separateLevels(CheckedModule &checked, ArrayRef<Request> requests) {
  DenseMap<Operation *, SmallVector<Operation *>> callers;
  SetVector<Operation *> leading;
  for (auto function : checked.module.getOps<FunctionOpInterface>())
    function.walk([&](Operation *op) {
      if (isRequest(op))
        leading.insert(function);
      else if (FlatSymbolRefAttr name = getCalleeName(op))
        callers[checked.symbols.lookup(name.getAttr())].push_back(function);
    });
  for (size_t i = 0; i < leading.size(); ++i)
    leading.insert_range(callers.lookup(leading[i]));

  DenseMap<Operation *, FunctionOpInterface> copies;
  auto pending = llvm::map_to_vector(requests, std::mem_fn(&Request::op));
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    Operation *callee = checked.symbols.lookup(getCalleeName(op).getAttr());
    if (!leading.contains(callee))
      continue;
    FunctionOpInterface &copy = copies[callee];
    if (!copy) {
      copy = checked.copy(cast<FunctionOpInterface>(callee), ".unchecked");
      copy.walk([&](Operation *inner) {
        if (getCalleeName(inner))
          pending.push_back(inner);
      });
    }
    op->setAttr("callee", FlatSymbolRefAttr::get(copy.getNameAttr()));
  }
}

LogicalResult ad::insertChecks(ModuleOp module) {
  SmallVector<AutodiffOp> questions;
  module.walk([&](AutodiffOp op) { questions.push_back(op); });
  for (AutodiffOp op : questions)
    if (failed(expandAutodiff(op)))
      return failure();
  std::vector<Request> requests = Request::collect(module);
  if (requests.empty())
    return success();

  module.getContext()
      ->loadDialect<complex::ComplexDialect, memref::MemRefDialect,
                    scf::SCFDialect, tensor::TensorDialect,
                    vector::VectorDialect>();
  CheckedModule checked(module);
  separateLevels(checked, requests);
  requests = Request::collect(module);
  SetVector<Operation *> differentiated =
      checked.reachedFrom(llvm::map_to_vector(requests, [&](Request &request) {
        return checked.symbols.lookup(request.callee.getAttr());
      }));
  if (failed(checked.addRuntime()))
    return failure();
  // A replay is checked where its tape is recorded.
  for (const Request &request : requests)
    if (!request.tape &&
        !differentiated.contains(
            module.getBody()->findAncestorOpInBlock(*request.op)))
      insertCheck(checked, Request(request.op));
  return success();
}
