// Taking the prepared copies to MLIR, and giving the stubs their request ops.

#include "Prepare.h"

#include "Passes/Check.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Transforms/Utils/GlobalStatus.h"

namespace mlir::ad {
using llvm::ad::Mode;
using llvm::ad::Stub;

/// Makes each location a function's name around a place in a file, which is all
/// that messages need. Debug scopes stay only if the user's module has them.
static void simplifyLocations(ModuleOp module, bool keepScopes) {
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FusedLoc fused) -> std::optional<std::pair<Attribute, WalkResult>> {
        Attribute scope = fused.getMetadata();
        while (auto block =
                   dyn_cast_or_null<LLVM::DILexicalBlockFileAttr>(scope))
          scope = block.getScope();
        auto function = dyn_cast_or_null<LLVM::DISubprogramAttr>(scope);
        if (!function)
          return std::nullopt;
        Location place = UnknownLoc::get(fused.getContext());
        auto given = fused.findInstanceOf<FileLineColLoc>();
        if (given && given.getLine())
          place = given;
        else if (function.getLine() || keepScopes)
          place = FileLineColLoc::get(function.getFile().getName(),
                                      function.getLine(), 0);
        if (StringAttr name = function.getName())
          place = NameLoc::get(name, place);
        if (keepScopes)
          place = FusedLoc::get(place, fused.getMetadata(), fused.getContext());
        return {{place, WalkResult::skip()}};
      });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

static Location getLocation(MLIRContext *context, const llvm::ad::Site &site) {
  Location place = UnknownLoc::get(context);
  if (site.location)
    place = FileLineColLoc::get(
        context, llvm::ad::getPath(site.location->getFile()),
        site.location.getLine(), site.location.getCol());
  return NameLoc::get(
      StringAttr::get(context, llvm::ad::getSourceName(*site.function)), place);
}

static Operation *createRequest(OpBuilder &builder, Location loc,
                                const Stub &stub, StringRef root,
                                ValueRange operands, TypeRange results) {
  MLIRContext *context = builder.getContext();
  if (stub.mode == Mode::Release)
    return TapeReleaseOp::create(builder, loc, operands.front());
  if (stub.mode == Mode::Trim)
    return TapeTrimOp::create(builder, loc);
  ArrayAttr arguments = getActivitiesAttr(context, stub.arguments);
  ArrayAttr outputs = getActivitiesAttr(context, stub.results);
  if (stub.mode == Mode::Record)
    return RecordOp::create(builder, loc, results, root, operands, arguments,
                            outputs, stub.width);
  Value tape;
  if (stub.mode == Mode::SplitForward || stub.mode == Mode::SplitReverse) {
    tape = operands.back();
    operands = operands.drop_back();
  }
  bool keepTape = tape && stub.keepTape;
  if (stub.mode == Mode::Forward || stub.mode == Mode::SplitForward)
    return ForwardOp::create(builder, loc, results, root, operands, arguments,
                             outputs, stub.width, tape, keepTape);
  return ReverseOp::create(builder, loc, results, root, operands, arguments,
                           outputs, stub.width, tape, keepTape);
}

static SmallVector<Type> getFlatResults(LLVM::LLVMFuncOp function) {
  Type type = function.getFunctionType().getReturnType();
  if (auto record = dyn_cast<LLVM::LLVMStructType>(type))
    return llvm::to_vector(record.getBody());
  return llvm::to_vector(function.getResultTypes());
}

static void fillStub(LLVM::LLVMFuncOp function, const Stub &stub,
                     StringRef root) {
  OpBuilder builder(function.getContext());
  Location loc = getLocation(function.getContext(), stub.site);
  function->setLoc(loc);
  function->setAttr(
      attr::sourceName,
      builder.getStringAttr(llvm::ad::getSourceName(*stub.site.function)));
  function->removeAttr(attr::bodyHint);
  function.setPublic();
  builder.setInsertionPointToStart(function.addEntryBlock(builder));
  Operation *request =
      createRequest(builder, loc, stub, root, function.getArguments(),
                    getFlatResults(function));
  if (stub.resultInSlot)
    request->setAttr(attr::resultFirst, builder.getUnitAttr());
  ValueRange results = request->getResults();
  if (results.size() < 2) {
    LLVM::ReturnOp::create(builder, loc, results);
    return;
  }
  Value packed =
      LLVM::PoisonOp::create(builder, loc, function.getResultTypes().front());
  for (auto [index, result] : llvm::enumerate(results))
    packed = LLVM::InsertValueOp::create(builder, loc, packed, result,
                                         ArrayRef<int64_t>(index));
  LLVM::ReturnOp::create(builder, loc, packed);
}

/// A rule has several results, which an LLVM function can only pack.
static StringAttr unpackResults(SymbolTable &symbols, LLVM::LLVMFuncOp rule) {
  SmallVector<Type> types = getFlatResults(rule);
  if (types.size() < 2)
    return rule.getNameAttr();
  OpBuilder builder(rule.getContext());
  Location loc = rule.getLoc();
  auto flat = func::FuncOp::create(
      loc, (rule.getName() + ".flat").str(),
      builder.getFunctionType(rule.getArgumentTypes(), types));
  flat.setPrivate();
  builder.setInsertionPointToStart(flat.addEntryBlock());
  Value packed =
      LLVM::CallOp::create(builder, loc, rule, flat.getArguments()).getResult();
  SmallVector<Value> results;
  for (int64_t index : llvm::seq<int64_t>(types.size()))
    results.push_back(
        LLVM::ExtractValueOp::create(builder, loc, packed, index));
  func::ReturnOp::create(builder, loc, results);
  return symbols.insert(flat);
}

static void attachFacts(SymbolTable &symbols, Operation *symbol,
                        const llvm::ad::SymbolFacts &facts) {
  Builder builder(symbol->getContext());
  for (StringRef name : facts.flags)
    symbol->setAttr(name, builder.getUnitAttr());
  for (const auto &[name, text] : facts.strings)
    symbol->setAttr(name, builder.getStringAttr(text));
  for (const auto &[name, target] : facts.symbols) {
    auto function = symbols.lookup<LLVM::LLVMFuncOp>(target);
    symbol->setAttr(
        name, FlatSymbolRefAttr::get(name == attr::body
                                         ? function.getNameAttr()
                                         : unpackResults(symbols, function)));
  }
  SmallVector<Attribute> pointees;
  for (const std::string &name : facts.pointsTo)
    pointees.push_back(FlatSymbolRefAttr::get(symbol->getContext(), name));
  if (!pointees.empty())
    symbol->setAttr("ad.points_to", builder.getArrayAttr(pointees));
}

/// Whether the user's module stores the variable's address or passes it on.
static bool isAddressTaken(llvm::GlobalValue *symbol) {
  auto *variable = dyn_cast_or_null<llvm::GlobalVariable>(symbol);
  llvm::GlobalStatus status;
  return variable && !variable->isConstant() &&
         llvm::GlobalStatus::analyzeGlobal(variable, status);
}

static void completeModule(ModuleOp module, llvm::ad::Program &program,
                           llvm::ad::Prepared &prepared) {
  simplifyLocations(module, program.getDebugUnit());
  for (auto flags :
       llvm::make_early_inc_range(module.getOps<LLVM::ModuleFlagsOp>()))
    flags.erase();
  SymbolTable symbols(module);
  for (Operation *symbol : llvm::to_vector(
           llvm::make_pointer_range(module.getBody()->getOperations())))
    if (auto name = dyn_cast<SymbolOpInterface>(symbol))
      attachFacts(symbols, symbol, prepared.facts.lookup(name.getName()));
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (isAddressTaken(prepared.originals.lookup(global.getName())))
      global->setAttr(attr::addressTaken, UnitAttr::get(module.getContext()));
  for (auto [stub, root] : llvm::zip(program.stubs, prepared.roots))
    fillStub(symbols.lookup<LLVM::LLVMFuncOp>(stub.declaration->getName()),
             stub, root);
  if (!prepared.personality.empty())
    module->setAttr(
        attr::personality,
        FlatSymbolRefAttr::get(module.getContext(), prepared.personality));
}

} // namespace mlir::ad

mlir::OwningOpRef<mlir::ModuleOp>
llvm::ad::importPrepared(Program &program, Prepared &prepared,
                         mlir::MLIRContext &context) {
  context.loadDialect<mlir::ad::ADDialect>();
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::translateLLVMIRToModule(
      std::move(prepared.module), &context, /*emitExpensiveWarnings=*/false,
      /*dropDICompositeTypeElements=*/true, /*loadAllDialects=*/true,
      /*preferUnregisteredIntrinsics=*/false, /*importStructsAsLiterals=*/true);
  if (module)
    mlir::ad::completeModule(*module, program, prepared);
  return module;
}
