// The functions by which Julia's import step speaks to its table of rules.
// `taped` is a constant i1: whether the request is for reverse mode.

#ifndef AD_RULES_JULIAFUNCTIONS_H
#define AD_RULES_JULIAFUNCTIONS_H

#include "Rules/KnownFunctions.h"

namespace mlir::ad {
/// The table. A null `call` matches by name alone.
std::optional<KnownFunction> lookupJuliaFunction(StringRef name,
                                                 Operation *call);
} // namespace mlir::ad

namespace mlir::ad::julia {

/// `ptr (ptr type, i64 bytes, i1 taped)`: a new object, filled with zeros.
inline constexpr StringLiteral newObject = "__ad_julia_new_object";
/// The same for the header of a `Memory` with `bytes` bytes of elements.
inline constexpr StringLiteral newMemory = "__ad_julia_new_memory";
/// `ptr (ptr field, i64 bytes, i1 taped)`: the elements of a new `Memory`,
/// whose address the runtime has put in that field of the header.
inline constexpr StringLiteral elements = "__ad_julia_elements";
/// `void (ptr object, i1 taped)`: keeps the object alive until this call runs
/// again or its function returns.
inline constexpr StringLiteral root = "__ad_julia_root";
/// `void (ptr object)`: keeps it alive until the request returns.
inline constexpr StringLiteral pin = "__ad_julia_pin";
/// `void (ptr object)`: a reference has been stored in the object.
inline constexpr StringLiteral barrier = "__ad_julia_barrier";
/// `ptr (ptr object)`: its type tag.
inline constexpr StringLiteral typeTag = "__ad_julia_type_tag";
/// `ptr (ptr global)`: the object in a global, which leads to no floats.
inline constexpr StringLiteral inert = "__ad_julia_inert";
/// The same for any other object. Each has a function, with this prefix.
inline constexpr StringLiteral constant = "__ad_julia_constant.";
/// `void (ptr callee, ptr message, ...)`: stops if the other operands are
/// active, or lead to active data.
inline constexpr StringLiteral check = "__ad_julia_check";
/// `void (i1 condition, ptr callee, ptr message)`: how it stops.
inline constexpr StringLiteral stopIf = "__ad_julia_stop_if";
/// The rule of a function that writes no floats, and whose result is constant.
inline constexpr StringLiteral native = "__ad_julia_native";
/// The rule of a function that gives its first argument, with the tangent of
/// the second.
inline constexpr StringLiteral graft = "__ad_julia_graft";

} // namespace mlir::ad::julia

#endif // AD_RULES_JULIAFUNCTIONS_H
