// What a derivative rule is given: the arguments of the methods of
// DifferentiableOpInterface and LinearOpInterface.

#ifndef AD_DIALECT_RULEBUILDER_H
#define AD_DIALECT_RULEBUILDER_H

#include "Dialect/AD.h"
#include "Dialect/Offsets.h"
#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// Where an allocation lives.
enum class Storage : uint8_t { Stack, Heap, Tape };

/// Where the bits of an integer operand end up.
struct BitMove {
  /// The result holds `(operand << shift) & mask`; a negative shift is to the
  /// right.
  int shift = 0;
  uint64_t mask = ~uint64_t{0};
  /// The sum of the widths (32, 64) of the floats for which this is a known
  /// idiom, whose rule gives a tangent. For others it is as `scramble`.
  unsigned idiomWidths = 0;
};

/// The shadows and tangents that accompany a list of values across a call or a
/// region's border. They follow the values: shadows first, each `width` times.
struct Companions {
  SmallVector<unsigned> shadowed;
  SmallVector<std::pair<unsigned, Type>> active;
  /// The types of the values and their companions.
  SmallVector<Type> types;
  /// How many of those, at the end, are tangents.
  unsigned tangents = 0;
};

/// Collects how values and memory flow through one op. A result that is not
/// mentioned is inactive and points to nothing, so describe every one that can
/// be either.
class FlowBuilder {
public:
  virtual ~FlowBuilder() = default;

  /// `result` is arithmetic on `operands`: its tangent depends on theirs.
  virtual void compute(ValueRange operands, Value result) = 0;
  /// `result` is, or holds lanes of, the bits of `source`: a cast, a choice, a
  /// shuffle or a view.
  virtual void copy(Value source, Value result) = 0;
  /// `result` is an integer made from the bits of `source` in a way that has no
  /// derivative. It may be compared or used as an index, but not made a float.
  virtual void scramble(Value source, Value result) = 0;
  /// `result` is the number that the integer `source` denotes.
  virtual void convert(Value source, Value result) = 0;
  /// `result` is `base` plus one of `bytes`, if `base` is an address.
  virtual void offset(Value base, Offsets bytes, Value result) = 0;
  /// `result` is an integer that holds some of the bits of `source`.
  virtual void moveBits(Value source, Value result, const BitMove &move) = 0;

  /// `result` is new memory.
  virtual void allocate(Value result, Storage storage) = 0;
  /// The op frees `memory`. If it `resizes`, it asks the allocator for the
  /// size.
  virtual void free(Value memory, bool resizes = false) = 0;
  /// `result` is the address of a global or a function.
  virtual void addressOf(FlatSymbolRefAttr symbol, Value result) = 0;
  /// `result` points to memory that the request was not given a shadow for.
  virtual void foreign(Value result) = 0;

  /// `memory` is a pointer, or a memref of which any element may be meant.
  virtual void load(Value memory, Value result) = 0;
  virtual void store(Value value, Value memory) = 0;
  /// The op reads any elements of type `element` at or after `memory`, and they
  /// flow into `result` if there is one.
  virtual void readArray(Value memory, Type element, Value result) = 0;
  /// The op writes such elements, computed from `operands` and from the arrays
  /// that it reads.
  virtual void writeArray(Value memory, Type element, ValueRange operands) = 0;
  /// `bytes` is null if the size is not known as a value.
  virtual void copyMemory(Value target, Value source, Value bytes) = 0;
  /// The op writes inactive bytes. Its rule has to clear their tangents.
  virtual void overwrite(Value memory, Value bytes) = 0;

  /// The op has no derivative by definition (output, say). It may write
  /// integers and inactive pointers to what `written` leads to, but no floats.
  virtual void inactive(ValueRange written) = 0;
  /// Nothing is known of the op: it is an error if active data can reach it.
  virtual void opaque() = 0;
  /// The op calls `callee`, whose body is differentiated too.
  virtual void call(FunctionOpInterface callee, ValueRange operands,
                    ValueRange results) = 0;
  /// The op calls a function with custom rules, which may read and write all
  /// that its operands lead to.
  virtual void customCall() = 0;

  /// The operation that defines a symbol of the module, or null.
  virtual Operation *lookup(FlatSymbolRefAttr symbol) = 0;
};

/// Builds linear ops. A null tangent is a symbolic zero: every method accepts
/// one, and may return one.
class LinearBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Creates an op that is linear in its tangent operands. It must implement
  /// LinearOpInterface. Its other operands are primal values.
  template <typename Op, typename... Args>
  Op linear(Args &&...args) {
    Op op = Op::create(*this, getLoc(), std::forward<Args>(args)...);
    markLinear(op);
    return op;
  }
  void markLinear(Operation *op);

  /// An explicit zero tangent. A tensor takes one of `sizes` per dynamic size.
  Value zero(Type type, ValueRange sizes = {});
  /// Records the dynamic sizes of a tensor, for the transposes that need them.
  /// `setTangent` does this, so only a rule's intermediate values need it.
  Value sized(Value tangent, ValueRange sizes);
  Value orZero(Value tangent, Type type) {
    return tangent ? tangent : zero(type);
  }
  Value add(Value left, Value right);
  Value negate(Value tangent);
  /// `partial` times `tangent`, which have the same type.
  Value scale(Value partial, Value tangent);
  /// `condition` is an i1, or a vector of them.
  Value select(Value condition, Value ifTrue, Value ifFalse);
  /// Widens or narrows the floats of `tangent`.
  Value convert(Value tangent, Type type);
  /// Regroups the same floats: f32 to vector<1xf32>, say.
  Value reshape(Value tangent, Type type);
};

/// Builds the derivative of one op, in one direction. Methods take values of
/// the original op unless they say otherwise. Ops made with the plain builder
/// methods belong to the primal sweep.
class RuleBuilder : public LinearBuilder {
public:
  using LinearBuilder::LinearBuilder;
  virtual ~RuleBuilder() = default;

  /// The value in the function being built.
  virtual Value primal(Value value) = 0;

  /// The type of the value's tangent. For integers and pointers that carry the
  /// bits of active floats, it is the type of those floats. Null if the value
  /// is not active.
  virtual Type tangentType(Value value) = 0;
  bool isActive(Value value) { return static_cast<bool>(tangentType(value)); }
  virtual Value tangent(Value value) = 0;
  /// Whether an active integer is sure to hold float bits, and is not just read
  /// from memory that holds floats as well.
  virtual bool holdsFloatBits(Value value) = 0;
  /// A tangent that is never set is zero.
  virtual void setTangent(Value value, Value tangent) = 0;

  /// Whether the value may be the address of memory with a shadow.
  virtual bool hasShadow(Value value) = 0;
  /// The shadow, which is the primal if there is none.
  virtual Value shadow(Value value) = 0;
  virtual void setShadow(Value value, Value shadow) = 0;
  /// An i1 that says whether `memory` has a shadow in this run; null if it
  /// always has. Only for memory that `hasShadow`.
  virtual Value shadowCondition(Value memory) = 0;

  /// Whether the linear part of this op can read `memory` and find what it
  /// holds now. If not, a rule that needs it has to make a copy.
  virtual bool staysUnchanged(Value memory) = 0;

  /// Runs `body` under `shadowCondition(memory)`, or not at all if there is no
  /// shadow. `body` returns a tangent or null, and so does this.
  virtual Value ifShadowed(Value memory, function_ref<Value()> body) = 0;

  /// The rules of a load and a store, for tangents and shadows alike. `indices`
  /// are values of the function being built.
  virtual LogicalResult load(Value memory, ValueRange indices,
                             Value result) = 0;
  virtual LogicalResult store(Value value, Value memory,
                              ValueRange indices) = 0;
  /// Writes `tangent`, of float type `type`, where `writeArray` said.
  virtual LogicalResult storeTangent(Value tangent, Type type,
                                     Value memory) = 0;
  /// The rule of a block copy. `bytes` is an i64 of the function being built.
  /// Without a `source` it is the rule of `overwrite`. Between memrefs `bytes`
  /// is null, and the elements that both have are copied.
  virtual LogicalResult copyMemory(Value target, Value source, Value bytes) = 0;

  /// Whether the shadow of the allocation `memory` is ours alone: the caller
  /// cannot see it, and no op asks its allocator about it.
  virtual bool ownsShadow(Value memory) = 0;
  /// The address of the shadow of a global, of the same type as `address`.
  virtual FailureOr<Value> globalShadow(FlatSymbolRefAttr global,
                                        Value address) = 0;
  /// Says that the `bytes` bytes of a new allocation may be read before they
  /// are written, so that each replay of a tape has to start them from zero.
  virtual LogicalResult beginLifetime(Value memory, Value bytes) = 0;

  /// The operation that defines a symbol of the module, or null.
  virtual Operation *lookup(FlatSymbolRefAttr symbol) = 0;
  /// Whether freeing `memory` has to free a shadow too.
  virtual bool freesShadow(Value memory) = 0;
  /// Declares a library function in the module unless it is there already.
  virtual FailureOr<FlatSymbolRefAttr> declare(StringRef name,
                                               LLVM::LLVMFunctionType type) = 0;

  // The rule of an op with regions, or of a call that `flow.call` or
  // `flow.customCall` described, runs once for all directions and builds the
  // primal too.

  virtual Companions companions(ValueRange values) = 0;
  /// The primals of `values`, then the companions that `shape` lists.
  virtual SmallVector<Value> gather(ValueRange values,
                                    const Companions &shape) = 0;
  /// Takes `built` as the primals and companions of `values`.
  virtual void bind(ValueRange values, const Companions &shape,
                    ValueRange built) = 0;
  /// Linearizes all but the terminator, at the insertion point.
  virtual LogicalResult linearizeBlock(Block &block) = 0;
  virtual LogicalResult linearizeCall(FunctionOpInterface callee) = 0;

  /// Refuses the op. Give the reason and the way out; the chain from the active
  /// input is added.
  virtual LogicalResult refuse(const Twine &message) = 0;
};

/// Builds the transpose of one linear op. Methods take values of that op.
class TransposeBuilder : public LinearBuilder {
public:
  using LinearBuilder::LinearBuilder;
  virtual ~TransposeBuilder() = default;

  /// Whether the operand is a tangent, not a primal value.
  virtual bool isLinear(Value value) = 0;
  /// A primal operand, in the function being built.
  virtual Value primal(Value value) = 0;
  /// The adjoint of a result. An op without side effects is only transposed if
  /// one of its results has an adjoint.
  virtual Value adjoint(Value result) = 0;
  /// The dynamic sizes of a tangent, if `LinearBuilder::sized` gave or took it.
  virtual SmallVector<Value> dynamicSizes(Value tangent) = 0;
  Value zeroLike(Value tangent) {
    return zero(tangent.getType(), dynamicSizes(tangent));
  }
  /// Replaces the adjoint that an operand has so far, to update it in place.
  virtual void setAdjoint(Value operand, Value adjoint) = 0;
  /// Adds to the adjoint of an operand.
  virtual void accumulate(Value operand, Value adjoint) = 0;
};

} // namespace mlir::ad

#endif // AD_DIALECT_RULEBUILDER_H
