// Offers LLVM's vectorisers the functions of glibc's libmvec, for the calls of
// generated code that may be approximate. `-lm` links that library if needed.

#include "Plugin.h"

#include "Conversion/LLVMIR.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/VFABIDemangler.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;

/// Which functions there are depends on the version of glibc, so only a program
/// for this very system gets any.
static sys::DynamicLibrary openLibrary(const Triple &target) {
  Triple host(sys::getProcessTriple());
  if (target.getArch() != Triple::x86_64 || host.getArch() != Triple::x86_64 ||
      !target.isOSLinux() || target.getEnvironment() != Triple::GNU)
    return sys::DynamicLibrary();
  return sys::DynamicLibrary::getLibrary("libmvec.so.1");
}

/// The name in libm of what the call computes.
static std::string getLibmName(const CallInst &call) {
  Intrinsic::ID intrinsic = call.getIntrinsicID();
  if (intrinsic == Intrinsic::not_intrinsic)
    return call.getCalledFunction()->getName().str();
  return (Intrinsic::getBaseName(intrinsic).rsplit('.').second +
          (call.getType()->isFloatTy() ? "f" : ""))
      .str();
}

/// Whether the call is of a library's pure function of doubles, or of floats.
static bool isMathCall(const CallInst &call) {
  Type *type = call.getType();
  Function *callee = call.getCalledFunction();
  return callee && callee->isDeclaration() && call.doesNotAccessMemory() &&
         (type->isDoubleTy() || type->isFloatTy()) &&
         all_of(call.args(),
                [&](const Use &operand) { return operand->getType() == type; });
}

static void addVariants(CallInst &call, bool hasAVX2,
                        sys::DynamicLibrary &library) {
  Module &module = *call.getModule();
  Type *type = call.getType();
  std::string name = getLibmName(call);
  std::string operands(call.arg_size(), 'v');
  SmallVector<std::string> variants;
  for (auto [isa, bits] : {std::pair('b', 128U), {'d', 256U}}) {
    unsigned lanes = bits / type->getScalarSizeInBits();
    std::string shape = "N" + std::to_string(lanes) + operands + "_";
    std::string symbol = std::string("_ZGV") + isa + shape + name;
    if ((isa == 'd' && !hasAVX2) || !library.getAddressOfSymbol(symbol.c_str()))
      continue;
    auto *vector = FixedVectorType::get(type, lanes);
    SmallVector<Type *> parameters(call.arg_size(), vector);
    if (!module.getNamedValue(symbol))
      Function::Create(FunctionType::get(vector, parameters, false),
                       GlobalValue::ExternalLinkage, symbol, module)
          ->setAttributes(call.getCalledFunction()->getAttributes());
    variants.push_back(("_ZGV_LLVM_" + shape +
                        call.getCalledFunction()->getName() + "(" + symbol +
                        ")")
                           .str());
  }
  VFABI::setVectorVariantNames(&call, variants);
}

PreservedAnalyses mlir::ad::VectorMathPass::run(Function &function,
                                                FunctionAnalysisManager &) {
  SmallVector<CallInst *> calls;
  unsigned mark = function.getContext().getMDKindID(approximateMark);
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&instruction);
        call && call->hasMetadata(mark) && isMathCall(*call) &&
        call->hasApproxFunc() && !call->hasFnAttr(VFABI::MappingsAttrName))
      calls.push_back(call);
  if (calls.empty())
    return PreservedAnalyses::all();
  sys::DynamicLibrary library =
      openLibrary(function.getParent()->getTargetTriple());
  if (!library.isValid())
    return PreservedAnalyses::all();
  bool hasAVX2 = function.getFnAttribute("target-features")
                     .getValueAsString()
                     .contains("+avx2");
  for (CallInst *call : calls)
    addVariants(*call, hasAVX2, library);
  sys::DynamicLibrary::closeLibrary(library);
  return PreservedAnalyses::all();
}
