// The discardable attributes by which one stage speaks to the next. Internal.

#ifndef AD_DIALECT_STAGEATTRIBUTES_H
#define AD_DIALECT_STAGEATTRIBUTES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::ad {
namespace attr {

// On requests: the functions that the stages have made for them so far.
inline constexpr StringLiteral specialized = "ad.specialized";
inline constexpr StringLiteral linearized = "ad.linearized";
inline constexpr StringLiteral primalSweep = "ad.primal_sweep";
inline constexpr StringLiteral tangentSweep = "ad.tangent_sweep";
inline constexpr StringLiteral adjointSweep = "ad.adjoint_sweep";
/// On requests: the shadows of globals, which start as zero.
inline constexpr StringLiteral globalShadows = "ad.global_shadows";

/// Unit, on functions that a stage made and that may go once unused.
inline constexpr StringLiteral generated = "ad.generated";
/// Symbol, on the `scf.if` that calls this function if an indirect callee is
/// it.
inline constexpr StringLiteral candidate = "ad.candidate";
/// Unit, on a function that is only reached through such a choice.
inline constexpr StringLiteral speculative = "ad.speculative";
/// On a global: the globals whose addresses its initializer holds.
inline constexpr StringLiteral pointsTo = "ad.points_to";

/// Unit, on an op that is linear in its tangent operands.
inline constexpr StringLiteral linear = "ad.linear";
/// On functions, calls and control flow that mix primals and tangents: how many
/// of the trailing arguments and results are tangents.
inline constexpr StringLiteral tangentArgs = "ad.tangent_args";
inline constexpr StringLiteral tangentResults = "ad.tangent_results";
/// Integer that pairs a call or control-flow op of the primal sweep with its
/// counterparts in the linear sweeps.
inline constexpr StringLiteral scope = "ad.scope";
/// On an `scf.for` that stands for a parallel or an affine loop. The loops of
/// the linear sweeps inherit them.
inline constexpr StringLiteral parallel = "ad.parallel";
inline constexpr StringLiteral affine = "ad.affine";
/// Unit, on a linear access to bytes that may hold floats of either width, and
/// on a request that has one.
inline constexpr StringLiteral tagged = "ad.tagged";
/// Unit, on an `scf.if` that tests whether a pointer has a shadow.
inline constexpr StringLiteral shadowCheck = "ad.shadow_check";
/// On a linear access: the numbers of the objects whose shadows it may touch.
inline constexpr StringLiteral objects = "ad.objects";
/// The same for the source of an `ad.copy`, whose `objects` are its target's.
inline constexpr StringLiteral sourceObjects = "ad.source_objects";
/// Boolean, on an `ad.scale` whose partial may not be finite: true if that can
/// happen at a singular point, false if only by overflow.
inline constexpr StringLiteral singular = "ad.singular";
/// Unit, on an `ad.scale` that need not test its partial for zero.
inline constexpr StringLiteral finiteTangent = "ad.finite_tangent";
/// Unit, on a load from memory that keeps its value until the request returns.
inline constexpr StringLiteral reloadable = "ad.reloadable";
/// Unit, on a load in an outermost loop from memory that keeps its value until
/// the iteration ends.
inline constexpr StringLiteral steady = "ad.steady";
/// The numbers of primal objects. On a load or a loop: they have to last as
/// long as the tape if it runs again. On an allocation or release: it is
/// theirs.
inline constexpr StringLiteral lasting = "ad.lasting";
/// On an outermost loop: the numbers of the objects that carry nothing from one
/// iteration to the next, nor out of the loop.
inline constexpr StringLiteral scratch = "ad.scratch";
/// Integer, on an op with effects in a loop that is checkpointed: a `Rerun`.
inline constexpr StringLiteral rerun = "ad.rerun";
/// Unit, on a loop that is checkpointed, on the op that asks for that, and on
/// the allocations of a collector that have to last for it.
inline constexpr StringLiteral checkpointed = "ad.checkpointed";
/// Unit, on a call that asks the allocator for the size of a shadow.
inline constexpr StringLiteral shadowSize = "ad.shadow_size";
/// Unit, on an argument that is a shadow.
inline constexpr StringLiteral shadow = "ad.shadow";

/// Alignment, on the allocation of a shadow that is ours alone; it moves to the
/// tape if there is one. The size of a call is its operand `ad.size_operand`.
inline constexpr StringLiteral ownedShadow = "ad.owned_shadow";
inline constexpr StringLiteral sizeOperand = "ad.size_operand";
/// Boolean, on an op that frees a shadow: whether the shadow is ours alone.
inline constexpr StringLiteral freesShadow = "ad.frees_shadow";

} // namespace attr

/// What becomes of an op with effects when its iteration is run again.
enum class Rerun : uint8_t {
  /// It runs again, on memory that is the same then or is the iteration's own.
  Repeat,
  /// It runs again, once snapshots have restored the memory that it touches.
  Restore,
  /// The same for a copy, of which only this end is not the iteration's own.
  RestoreSource,
  RestoreTarget,
  /// It does not run again. Its results come from a log.
  Recall,
};

/// The value of an integer attribute, or zero if the op has none.
inline unsigned getCount(Operation *op, StringRef name) {
  auto count = op->getAttrOfType<IntegerAttr>(name);
  return count ? count.getValue().getLimitedValue(1U << 30) : 0;
}

inline void setCount(Operation *op, StringRef name, size_t count) {
  op->setAttr(name, IntegerAttr::get(IntegerType::get(op->getContext(), 64),
                                     static_cast<int64_t>(count)));
}

inline void setFlag(Operation *op, StringRef name) {
  op->setAttr(name, UnitAttr::get(op->getContext()));
}

/// Marks a loop that is derived from `original` as the same kind of loop.
inline void inheritLoopKind(Operation *original, Operation *derived) {
  for (StringRef name : {attr::parallel, attr::affine})
    if (Attribute kind = original->getAttr(name))
      derived->setAttr(name, kind);
}

} // namespace mlir::ad

#endif // AD_DIALECT_STAGEATTRIBUTES_H
