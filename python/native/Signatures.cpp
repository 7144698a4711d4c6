// Describes the parameters and results of functions, for `_signatures.py`.

#include "Program.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DebugProgramInstruction.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace mlir::ad::python {
namespace json = llvm::json;
namespace dwarf = llvm::dwarf;

template <typename T>
static std::string toString(const T &printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

//===----------------------------------------------------------------------===//
// MLIR
//===----------------------------------------------------------------------===//

static json::Value describeSize(int64_t size) {
  return ShapedType::isDynamic(size) ? json::Value(nullptr) : json::Value(size);
}

static json::Array describeSizes(ArrayRef<int64_t> sizes) {
  return json::Array(llvm::map_range(sizes, describeSize));
}

static StringRef getKind(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.isScalable() || vector.getElementType().isInteger(1)
               ? "other"
               : "vector";
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.getEncoding() ? "other" : "tensor";
  if (auto memref = dyn_cast<MemRefType>(type))
    return memref.isStrided() ? "memref" : "other";
  if (isa<LLVM::LLVMPointerType>(type))
    return "pointer";
  return isa<ShapedType>(type) ? "other" : "scalar";
}

static json::Object describe(Type type) {
  StringRef kind = getKind(type);
  json::Object result{{"kind", kind}, {"text", toString(type)}};
  if (kind == "other" || kind == "pointer")
    return result;
  result["element"] = toString(getElementTypeOrSelf(type));
  if (auto shaped = dyn_cast<ShapedType>(type))
    result["shape"] = describeSizes(shaped.getShape());
  if (auto memref = dyn_cast<MemRefType>(type);
      memref && !memref.getLayout().isIdentity()) {
    auto [strides, offset] = memref.getStridesAndOffset();
    result["strides"] = describeSizes(strides);
    result["offset"] = describeSize(offset);
  }
  return result;
}

json::Array describeFunctions(ModuleOp module) {
  json::Array all;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (function.isExternal() || !isa<func::FuncOp, LLVM::LLVMFuncOp>(function))
      continue;
    json::Array parameters, results;
    for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
      json::Object parameter = describe(type);
      if (function.getArgAttr(i, "llvm.byval") ||
          function.getArgAttr(i, "llvm.sret"))
        parameter["kind"] = "other";
      parameters.push_back(std::move(parameter));
    }
    for (Type type : function.getResultTypes())
      results.push_back(describe(type));
    auto lowered = dyn_cast<LLVM::LLVMFuncOp>(*function);
    all.push_back(json::Object{{"symbol", function.getName().str()},
                               {"lowered", static_cast<bool>(lowered)},
                               {"variadic", lowered && lowered.isVarArg()},
                               {"location", describe(function.getLoc())},
                               {"parameters", std::move(parameters)},
                               {"results", std::move(results)}});
  }
  return all;
}

//===----------------------------------------------------------------------===//
// LLVM IR
//===----------------------------------------------------------------------===//

/// Looks through typedefs, qualifiers and enumerations. Null is `void`.
static llvm::DIType *strip(llvm::DIType *type, bool *isConst = nullptr) {
  while (type) {
    switch (type->getTag()) {
    case dwarf::DW_TAG_const_type:
      if (isConst)
        *isConst = true;
      [[fallthrough]];
    case dwarf::DW_TAG_typedef:
    case dwarf::DW_TAG_volatile_type:
    case dwarf::DW_TAG_restrict_type:
    case dwarf::DW_TAG_atomic_type:
      type = cast<llvm::DIDerivedType>(type)->getBaseType();
      break;
    case dwarf::DW_TAG_enumeration_type:
      type = cast<llvm::DICompositeType>(type)->getBaseType();
      break;
    default:
      return type;
    }
  }
  return nullptr;
}

/// The name of a number's type, in MLIR's spelling.
static std::string getElement(llvm::DIBasicType &type) {
  uint64_t bits = type.getSizeInBits();
  switch (type.getEncoding()) {
  case dwarf::DW_ATE_float:
    if (bits == 128 && type.getName() == "long double")
      return "f80";
    return type.getName() == "__bf16" ? "bf16" : "f" + std::to_string(bits);
  case dwarf::DW_ATE_complex_float:
    return "complex<f" + std::to_string(bits / 2) + ">";
  case dwarf::DW_ATE_boolean:
    return "i1";
  case dwarf::DW_ATE_signed:
    return "si" + std::to_string(bits);
  case dwarf::DW_ATE_unsigned:
    return "ui" + std::to_string(bits);
  default:
    return "i" + std::to_string(bits);
  }
}

static json::Value describeMemory(llvm::DIType *type, bool *isConst);

static json::Value describeRecord(llvm::DICompositeType &record) {
  json::Array fields;
  for (llvm::DINode *node : record.getElements()) {
    auto *member = dyn_cast<llvm::DIDerivedType>(node);
    if (!member || member->isStaticMember() ||
        !llvm::is_contained({dwarf::DW_TAG_member, dwarf::DW_TAG_inheritance},
                            member->getTag()))
      continue;
    if (member->isBitField())
      return nullptr;
    fields.push_back(json::Object{
        {"name", member->getName().str()},
        {"offset", member->getOffsetInBits() / 8},
        {"size", member->getSizeInBits() / 8},
        {"element", describeMemory(member->getBaseType(), nullptr)}});
  }
  return json::Object{{"size", record.getSizeInBits() / 8},
                      {"fields", std::move(fields)}};
}

/// The name of a number's type, or a record's size and fields. An array counts
/// as its element. Null for what NumPy cannot hold, such as a pointer.
static json::Value describeMemory(llvm::DIType *type, bool *isConst) {
  type = strip(type, isConst);
  if (auto *basic = dyn_cast_or_null<llvm::DIBasicType>(type))
    return getElement(*basic);
  auto *composite = dyn_cast_or_null<llvm::DICompositeType>(type);
  if (!composite || composite->isForwardDecl() ||
      composite->getTag() == dwarf::DW_TAG_union_type)
    return nullptr;
  if (composite->getTag() == dwarf::DW_TAG_array_type)
    return describeMemory(composite->getBaseType(), isConst);
  return describeRecord(*composite);
}

/// `declared` is the type in the source, if that is known.
static json::Object describe(llvm::Type *type, llvm::DIType *declared) {
  json::Object result{{"kind", "other"}, {"text", toString(*type)}};
  declared = strip(declared);
  auto *basic = dyn_cast_or_null<llvm::DIBasicType>(declared);
  if (type->isPointerTy()) {
    auto *pointer = dyn_cast_or_null<llvm::DIDerivedType>(declared);
    if (declared && !pointer)
      return result;
    result["kind"] = "pointer";
    bool isConst = false;
    if (pointer && strip(pointer->getBaseType(), &isConst)) {
      json::Value element = describeMemory(pointer->getBaseType(), &isConst);
      if (element.getAsNull())
        result["kind"] = "other";
      result["element"] = std::move(element);
    }
    result["const"] = isConst;
  } else if (basic && basic->getEncoding() != dwarf::DW_ATE_complex_float) {
    result["kind"] = "scalar";
    result["element"] = getElement(*basic);
  } else if (!declared && (type->isIntegerTy() || type->isFloatingPointTy())) {
    result["kind"] = "scalar";
    result["element"] = toString(*type);
  }
  return result;
}

/// The parameters' names in the source, or else in the IR.
static SmallVector<std::string> getParameterNames(llvm::Function &function) {
  auto names = llvm::map_to_vector(
      function.args(), [](llvm::Argument &a) { return a.getName().str(); });
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    for (llvm::DbgVariableRecord &record :
         llvm::filterDbgVars(instruction.getDbgRecordRange())) {
      llvm::DILocalVariable *variable = record.getVariable();
      unsigned number = variable->getArg();
      if (number && number <= names.size() &&
          variable->getScope() == function.getSubprogram())
        names[number - 1] = variable->getName();
    }
  }
  return names;
}

static json::Object describe(llvm::Function &function) {
  llvm::DISubprogram *source = function.getSubprogram();
  // The result first. It is empty with line tables alone.
  SmallVector<llvm::DIType *> declared;
  if (source && source->getType())
    llvm::append_range(declared, source->getType()->getTypeArray());
  // The C ABI splits some structs into several parameters.
  bool isSplit =
      !declared.empty() && declared.size() != function.arg_size() + 1;
  declared.resize(function.arg_size() + 1);

  json::Array parameters, results;
  for (auto [argument, name] :
       llvm::zip(function.args(), getParameterNames(function))) {
    json::Object parameter =
        describe(argument.getType(), declared[argument.getArgNo() + 1]);
    if (argument.hasPointeeInMemoryValueAttr() ||
        (isSplit && parameter.getString("kind") != "scalar"))
      parameter["kind"] = "other";
    parameter["name"] = name;
    parameters.push_back(std::move(parameter));
  }
  if (!function.getReturnType()->isVoidTy())
    results.push_back(describe(function.getReturnType(), declared.front()));

  json::Value location = nullptr;
  if (source)
    location = json::Array{source->getFilename().str(), source->getLine(), 0};
  return json::Object{{"symbol", function.getName().str()},
                      {"demangled", llvm::demangle(function.getName())},
                      {"lowered", true},
                      {"variadic", function.isVarArg()},
                      {"location", std::move(location)},
                      {"parameters", std::move(parameters)},
                      {"results", std::move(results)}};
}

json::Array describeFunctions(llvm::Module &module) {
  json::Array all;
  for (llvm::Function &function : module) {
    // Inline functions and templates would be most of a C++ module.
    bool isOfHeader = function.hasLinkOnceLinkage();
    if (!function.isDeclarationForLinker() && !isOfHeader && function.hasName())
      all.push_back(describe(function));
  }
  return all;
}

} // namespace mlir::ad::python
