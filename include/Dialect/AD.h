// The ad dialect: its ops, attributes and interfaces.

#ifndef AD_DIALECT_AD_H
#define AD_DIALECT_AD_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::ad {
class FlowBuilder;
class RuleBuilder;
class TransposeBuilder;
} // namespace mlir::ad

#include "Dialect/ADDialect.h.inc"
#include "Dialect/ADEnums.h.inc"
#include "Dialect/ADInterfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Dialect/ADAttributes.h.inc"
#define GET_OP_CLASSES
#include "Dialect/ADOps.h.inc"

namespace mlir::ad {

/// Attributes that a front end or a user puts on functions and globals.
namespace attr {
/// Unit, on a function or global: it carries no derivative.
inline constexpr StringLiteral inactive = "ad.inactive";
/// String, on a function: use the rule of the library function of this name.
inline constexpr StringLiteral like = "ad.like";
/// Symbols, on a function: its custom rules. Each takes the function's
/// arguments, with every pointer or memref followed by its shadow.
///  - forward: floats are followed by their tangents too. Returns each result,
///    then its tangent or shadow if it is a float or memory.
///  - augment: returns a pointer for the reverse rule, then each result, then
///    its shadow if it is memory.
///  - reverse: also takes a seed per float result, then that pointer. Returns
///    an adjoint per float argument.
inline constexpr StringLiteral forwardRule = "ad.forward_rule";
inline constexpr StringLiteral augmentRule = "ad.augment_rule";
inline constexpr StringLiteral reverseRule = "ad.reverse_rule";
/// Symbol, on a declaration: the function that holds a copy of its body.
inline constexpr StringLiteral body = "ad.body";
/// Unit, on a function or global: a pointer may lead to it, even if nothing in
/// this module takes its address.
inline constexpr StringLiteral addressTaken = "ad.address_taken";
/// String, on a function or global: its name in the source, for messages.
inline constexpr StringLiteral sourceName = "ad.source_name";
/// String, on a declaration: how to bring its body within reach, for messages.
inline constexpr StringLiteral bodyHint = "ad.body_hint";
/// Unit, on a declaration: it may return twice, as `setjmp` does.
inline constexpr StringLiteral returnsTwice = "ad.returns_twice";
/// Unit, on a global: code outside the source file cannot name it.
inline constexpr StringLiteral fileLocal = "ad.file_local";
/// Symbol, on the module: the personality routine, if requests may unwind.
inline constexpr StringLiteral personality = "ad.personality";
} // namespace attr

/// Whether the activity asks for a derivative.
inline bool isDifferentiated(Activity activity) {
  return activity != Activity::Const && activity != Activity::ConstNoNeed;
}

/// Whether the activity asks for the primal.
inline bool needsPrimal(Activity activity) {
  return activity == Activity::Const || activity == Activity::Active ||
         activity == Activity::Dup;
}

SmallVector<Activity> getActivities(ArrayAttr list);
ArrayAttr getActivitiesAttr(MLIRContext *context, ArrayRef<Activity> list);

/// Whether values of the type refer to memory, and so have shadows.
bool isMemoryType(Type type);

/// Whether the type is a real or complex float, or a vector or tensor of them.
bool isFloatLike(Type type);

/// The type of a tangent of either width; see `ad.word.cast`.
Type getWordType(MLIRContext *context);
bool isWordType(Type type);

/// Whether the type is a ranked tensor with a dynamic size.
bool hasDynamicSizes(Type type);

/// A constant zero. A tensor takes one of `sizes` per dynamic size.
Value createZero(OpBuilder &builder, Location loc, Type type,
                 ValueRange sizes = {});
/// The dynamic sizes of a tensor; none for other values.
SmallVector<Value> createDynamicSizes(OpBuilder &builder, Location loc,
                                      Value value);

/// Whether the op is `ad.forward`, `ad.reverse`, `ad.record` or `ad.autodiff`.
bool isRequest(Operation *op);

} // namespace mlir::ad

#endif // AD_DIALECT_AD_H
