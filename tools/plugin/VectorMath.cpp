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

static void addVariants(IntrinsicInst &call, bool hasAVX2,
                        sys::DynamicLibrary &library) {
  Module &module = *call.getModule();
  Type *type = call.getType();
  std::string name =
      (Intrinsic::getBaseName(call.getIntrinsicID()).rsplit('.').second +
       (type->isFloatTy() ? "f" : ""))
          .str();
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
  SmallVector<IntrinsicInst *> calls;
  unsigned mark = function.getContext().getMDKindID(approximateMark);
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction);
        call && call->hasMetadata(mark) &&
        (call->getType()->isDoubleTy() || call->getType()->isFloatTy()) &&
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
  for (IntrinsicInst *call : calls)
    addVariants(*call, hasAVX2, library);
  sys::DynamicLibrary::closeLibrary(library);
  return PreservedAnalyses::all();
}
