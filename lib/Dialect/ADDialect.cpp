// Registration of the dialect, and the syntax that its ops share.

#include "Dialect/AD.h"
#include "Parallel/Parallel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

static ParseResult parseActivities(OpAsmParser &parser, ArrayAttr &list) {
  SmallVector<Activity> activities;
  auto parseOne = [&]() -> ParseResult {
    SMLoc where = parser.getCurrentLocation();
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    std::optional<Activity> activity = symbolizeActivity(word);
    if (!activity)
      return parser.emitError(where)
             << "unknown activity '" << word
             << "'; expected const, active, dup, constnoneed, activenoneed or "
                "dupnoneed";
    activities.push_back(*activity);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  list = getActivitiesAttr(parser.getContext(), activities);
  return success();
}

static void printActivities(OpAsmPrinter &printer, Operation *,
                            ArrayAttr list) {
  printer << '[';
  llvm::interleaveComma(getActivities(list), printer, [&](Activity activity) {
    printer << stringifyActivity(activity);
  });
  printer << ']';
}

#include "Dialect/ADDialect.cpp.inc"
#include "Dialect/ADEnums.cpp.inc"
#include "Dialect/ADInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Dialect/ADAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "Dialect/ADOps.cpp.inc"

namespace {
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *op, Region *, bool,
                       IRMapping &) const override {
    return isRequest(op) || isa<StopGradientOp, TapeReleaseOp, TapeTrimOp>(op);
  }
};
} // namespace

void ADDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Dialect/ADOps.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Dialect/ADAttributes.cpp.inc"
      >();
  registerParallelOps(*this);
  addInterfaces<Inliner>();
}

SmallVector<Activity> ad::getActivities(ArrayAttr list) {
  return llvm::map_to_vector(list, [](Attribute activity) {
    return cast<ActivityAttr>(activity).getValue();
  });
}

ArrayAttr ad::getActivitiesAttr(MLIRContext *context, ArrayRef<Activity> list) {
  SmallVector<Attribute> attributes;
  for (Activity activity : list)
    attributes.push_back(ActivityAttr::get(context, activity));
  return ArrayAttr::get(context, attributes);
}

bool ad::isMemoryType(Type type) {
  return isa<LLVM::LLVMPointerType, BaseMemRefType>(type);
}

bool ad::isFloatLike(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  return !isMemoryType(type) && isa<FloatType>(element);
}

Type ad::getWordType(MLIRContext *context) {
  return VectorType::get(2, IntegerType::get(context, 64));
}

bool ad::isWordType(Type type) {
  return type == getWordType(type.getContext());
}

bool ad::hasDynamicSizes(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

bool ad::isRequest(Operation *op) {
  return isa<ForwardOp, ReverseOp, RecordOp, AutodiffOp>(op);
}
