// Optimises LLVM IR, links it into this process, and calls it.

#include "Compile.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/IPO/Internalize.h"

#include <dlfcn.h>

using namespace llvm;
namespace python = mlir::ad::python;
using python::Executable;
using python::Report;

//===----------------------------------------------------------------------===//
// What compiled code finds in place of the C library's ways out
//===----------------------------------------------------------------------===//

static void stopOnExit(int status) {
  char message[64];
  std::snprintf(message, sizeof(message), "the program called exit(%d)",
                status);
  python::stop(message);
}

static void stopOnAbort() { python::stop("the program called abort()"); }

static void stopOnAssertion(const char *condition, const char *file,
                            unsigned line, const char *) {
  char message[2048];
  std::snprintf(message, sizeof(message),
                "%s:%u:0: error: assertion failed: %s", file, line, condition);
  python::stop(message);
}

/// If the stack is about to overflow, makes it do so now.
[[gnu::noinline]] static void probeStack() {
  constexpr size_t page = 4096;
  volatile char room[4 * page];
  // Unless the array escapes, the optimiser keeps only the bytes it writes.
  asm volatile("" : : "r"(room) : "memory");
  for (size_t end = sizeof(room); end; end -= page)
    room[end - page] = 0;
}

/// Calls the allocator with room to spare. A stack overflow inside it would
/// leave its lock taken.
template <typename Result, typename... Arguments>
struct WithRoom {
  template <Result (*allocator)(Arguments...)>
  static void *get() {
    Result (*wrapper)(Arguments...) = [](Arguments... arguments) {
      probeStack();
      return allocator(arguments...);
    };
    return reinterpret_cast<void *>(wrapper);
  }
};

/// The pthread key of each thread's spare tape chunk. If each executable made
/// its own, keys would run out and chunks would pile up.
static int32_t tapeCacheKey = -1;

static void *getReplacement(StringRef name) {
  return StringSwitch<void *>(name)
      .Case(python::stopSymbol, reinterpret_cast<void *>(&python::stop))
      .Cases({"exit", "_exit", "_Exit", "quick_exit"},
             reinterpret_cast<void *>(&stopOnExit))
      .Case("abort", reinterpret_cast<void *>(&stopOnAbort))
      .Case("__assert_fail", reinterpret_cast<void *>(&stopOnAssertion))
      .Case("malloc", WithRoom<void *, size_t>::get<std::malloc>())
      .Case("calloc", WithRoom<void *, size_t, size_t>::get<std::calloc>())
      .Case("realloc", WithRoom<void *, void *, size_t>::get<std::realloc>())
      .Case("free", WithRoom<void, void *>::get<std::free>())
      .Cases({"_Znwm", "_Znam"},
             WithRoom<void *, size_t>::get < ::operator new>())
      .Cases({"_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm"},
             WithRoom<void, void *>::get < ::operator delete>())
      .Case("__ad_cache_key", &tapeCacheKey)
      .Default(nullptr);
}

namespace {
/// Finds symbols in the caller's libraries, then in those of this extension,
/// which are the C and C++ runtimes. Nothing is added to the global scope.
class Libraries : public orc::DefinitionGenerator {
public:
  LogicalResult open(ArrayRef<std::string> paths, Report &report) {
    // They stay open: their threads and handlers may outlive the executable.
    for (const std::string &path : paths) {
      void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (!handle)
        return report.error(Twine("cannot load a library: ") + dlerror());
      handles.push_back(handle);
    }
    handles.push_back(RTLD_DEFAULT);
    if (void *vectorMath = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_LOCAL))
      handles.push_back(vectorMath);
    return success();
  }

  void *find(StringRef name) const {
    name.consume_front("\01");
    if (void *replacement = getReplacement(name))
      return replacement;
    for (void *handle : handles)
      if (void *address = dlsym(handle, name.str().c_str()))
        return address;
    return nullptr;
  }

  Error tryToGenerate(orc::LookupState &, orc::LookupKind,
                      orc::JITDylib &library, orc::JITDylibLookupFlags,
                      const orc::SymbolLookupSet &wanted) override {
    orc::SymbolMap found;
    for (const auto &[name, flags] : wanted)
      if (void *address = find(*name))
        found[name] = {orc::ExecutorAddr::fromPtr(address),
                       JITSymbolFlags::Exported};
    return found.empty() ? Error::success()
                         : library.define(absoluteSymbols(std::move(found)));
  }

private:
  SmallVector<void *> handles;
};
} // namespace

/// Makes `function` stop with `message`, or else with its own argument.
static void defineAsStop(Function &function, StringRef message = "") {
  function.deleteBody();
  function.setLinkage(GlobalValue::InternalLinkage);
  function.setComdat(nullptr);
  function.removeFnAttr(Attribute::Memory);
  function.removeFnAttr(Attribute::WillReturn);
  IRBuilder<> b(BasicBlock::Create(function.getContext(), "", &function));
  FunctionCallee stop = function.getParent()->getOrInsertFunction(
      python::stopSymbol, b.getVoidTy(), b.getPtrTy(), b.getPtrTy());
  Value *text = message.empty() ? cast<Value>(function.getArg(0))
                                : b.CreateGlobalString(message);
  b.CreateCall(stop, {text, Constant::getNullValue(b.getPtrTy())});
  b.CreateUnreachable();
}

static void redirectRuntime(Module &module, const Libraries &libraries) {
  if (Function *fail = module.getFunction("__ad_fail"))
    defineAsStop(*fail);
  if (GlobalVariable *key = module.getNamedGlobal("__ad_cache_key")) {
    key->setInitializer(nullptr);
    key->setComdat(nullptr);
    key->setLinkage(GlobalValue::ExternalLinkage);
    key->setVisibility(GlobalValue::DefaultVisibility);
    key->setDSOLocal(false);
  }
  for (Function &function : module) {
    if (!function.isDeclaration() || function.isIntrinsic())
      continue;
    // Libraries are too far away for a relative address.
    function.setVisibility(GlobalValue::DefaultVisibility);
    function.setDSOLocal(false);
    // A function that is missing is only an error if it is reached. The JIT
    // supplies `atexit` itself.
    if (!function.hasExternalWeakLinkage() && function.getName() != "atexit" &&
        !libraries.find(function.getName()))
      defineAsStop(function, ("'" + function.getName() +
                              "' has no body; add its source to the module, or "
                              "its library to shared_libs")
                                 .str());
  }
}

//===----------------------------------------------------------------------===//
// Entries
//===----------------------------------------------------------------------===//

namespace {
/// Reads or writes values one after another, with aggregates taken apart.
struct FrameCursor {
  IRBuilder<> &b;
  Value *frame;
  size_t offset = 0;

  static unsigned countMembers(Type *type) {
    return type->isArrayTy() ? type->getArrayNumElements()
                             : type->getStructNumElements();
  }

  Value *advance(Type *type) {
    const DataLayout &layout = b.GetInsertBlock()->getDataLayout();
    Value *address = b.CreatePtrAdd(frame, b.getInt64(offset));
    // As in NumPy: a long double is padded, a row of three doubles is not.
    offset += type->isVectorTy() ? layout.getTypeStoreSize(type)
                                 : layout.getTypeAllocSize(type);
    return address;
  }

  Value *read(Type *type) {
    if (!type->isAggregateType())
      return b.CreateAlignedLoad(type, advance(type), Align(1));
    Value *whole = PoisonValue::get(type);
    for (unsigned i = 0; i < countMembers(type); ++i)
      whole = b.CreateInsertValue(
          whole, read(ExtractValueInst::getIndexedType(type, i)), i);
    return whole;
  }

  void write(Value *value) {
    Type *type = value->getType();
    if (type->isIntegerTy(1))
      write(b.CreateZExt(value, b.getInt8Ty()));
    else if (!type->isAggregateType())
      b.CreateAlignedStore(value, advance(type), Align(1));
    else
      for (unsigned i = 0; i < countMembers(type); ++i)
        write(b.CreateExtractValue(value, i));
  }
};
} // namespace

static std::string getEntryName(size_t index) {
  return "mlir_ad.entry." + std::to_string(index);
}

static void defineEntry(Function &callee, size_t index,
                        Executable::Entry &entry) {
  IRBuilder<> b(callee.getContext());
  Function *function = Function::Create(
      FunctionType::get(b.getVoidTy(), b.getPtrTy(), /*isVarArg=*/false),
      GlobalValue::ExternalLinkage, getEntryName(index), callee.getParent());
  for (StringRef name : {"target-cpu", "target-features", "probe-stack"})
    if (callee.hasFnAttribute(name))
      function->addFnAttr(callee.getFnAttribute(name));
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", function));
  FrameCursor cursor{b, function->getArg(0)};
  SmallVector<Value *> arguments;
  for (Type *type : callee.getFunctionType()->params())
    arguments.push_back(cursor.read(type));
  entry.inputBytes = cursor.offset;
  CallInst *call = b.CreateCall(&callee, arguments);
  call->setCallingConv(callee.getCallingConv());
  if (!call->getType()->isVoidTy())
    cursor.write(call);
  entry.resultBytes = cursor.offset - entry.inputBytes;
  b.CreateRetVoid();
}

static LogicalResult defineEntries(Module &module,
                                   const python::CompileOptions &options,
                                   std::vector<Executable::Entry> &entries,
                                   Report &report) {
  SmallVector<Function *> plain, checked;
  for (const std::string &name : options.entries) {
    Function *function = module.getFunction(name);
    if (!function || function->isDeclaration())
      return report.error("'" + name + "' did not survive lowering");
    entries.emplace_back().accesses = python::describeAccesses(*function);
    plain.push_back(function);
    if (is_contained(options.bounded, name))
      checked.push_back(function);
  }
  python::checkBounds(checked);
  Function **next = checked.begin();
  for (auto [index, name, function] : enumerate(options.entries, plain))
    defineEntry(is_contained(options.bounded, name) ? **next++ : *function,
                index, entries[index]);
  internalizeModule(module, [](const GlobalValue &symbol) {
    return symbol.getName().starts_with("mlir_ad.entry.");
  });
  return success();
}

//===----------------------------------------------------------------------===//
// Compiling
//===----------------------------------------------------------------------===//

static Expected<orc::JITTargetMachineBuilder> describeHost(unsigned optLevel) {
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (host) {
    host->setCodeGenOptLevel(
        CodeGenOpt::getLevel(optLevel).value_or(CodeGenOptLevel::Default));
    host->setRelocationModel(Reloc::PIC_).setCodeModel(CodeModel::Small);
    host->getOptions().TrapUnreachable = true;
  }
  return host;
}

std::unique_ptr<TargetMachine> python::createHostMachine(unsigned optLevel,
                                                         Report &report) {
  auto host = describeHost(optLevel);
  auto machine = host ? host->createTargetMachine() : host.takeError();
  if (machine)
    return std::move(*machine);
  (void)report.error(toString(machine.takeError()));
  return nullptr;
}

void python::runLLVMPasses(Module &module, StringRef pipeline,
                           TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  PassBuilder builder(&machine, tuning);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return module.getContext().emitError(toString(std::move(error)));
  passes.run(module, modules);
}

static Error link(std::unique_ptr<orc::LLJIT> &result,
                  orc::ThreadSafeModule module,
                  std::unique_ptr<Libraries> libraries, unsigned optLevel,
                  MutableArrayRef<Executable::Entry> entries, Report &report) {
  auto host = describeHost(optLevel);
  if (!host)
    return host.takeError();
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(*host).create();
  if (!jit)
    return jit.takeError();
  orc::ExecutionSession &session = (*jit)->getExecutionSession();
  session.setErrorReporter(
      [&](Error error) { (void)report.error(toString(std::move(error))); });
  orc::JITDylib &main = (*jit)->getMainJITDylib();
  main.addGenerator(std::move(libraries));
  if (Error error = (*jit)->addIRModule(std::move(module)))
    return error;
  for (auto [index, entry] : enumerate(entries)) {
    auto address = (*jit)->lookup(getEntryName(index));
    if (!address)
      return address.takeError();
    entry.address = address->toPtr<void (*)(char *)>();
  }
  if (Error error = (*jit)->initialize(main))
    return error;
  session.setErrorReporter(consumeError);
  result = std::move(*jit);
  return Error::success();
}

LogicalResult Executable::compile(Program &program,
                                  const CompileOptions &options,
                                  Report &report) {
  auto libraries = std::make_unique<Libraries>();
  auto machine = createHostMachine(options.optLevel, report);
  if (!machine || failed(libraries->open(options.libraries, report)))
    return failure();
  auto context = report.createLLVMContext();
  auto module = lowerToLLVM(program, options, *machine, *context, report);
  if (!module || failed(defineEntries(*module, options, entries, report)))
    return failure();
  redirectRuntime(*module, *libraries);
  StripDebugInfo(*module);
  std::string problems;
  raw_string_ostream stream(problems);
  if (verifyModule(*module, &stream))
    return report.error("internal error in mlir-ad: invalid code: " + problems);
  runLLVMPasses(*module, "default<O" + std::to_string(options.optLevel) + ">",
                *machine);
  if (Error error = link(
          jit, orc::ThreadSafeModule(std::move(module), std::move(context)),
          std::move(libraries), options.optLevel, entries, report))
    return report.error(toString(std::move(error)));
  return success();
}

std::optional<python::Stop> Executable::call(size_t entry, char *frame) const {
  return runTrapped([&] { entries[entry].address(frame); });
}

Executable::Executable() = default;

Executable::~Executable() {
  // This runs the program's own destructors.
  if (jit)
    runTrapped(
        [&] { consumeError(jit->deinitialize(jit->getMainJITDylib())); });
}
