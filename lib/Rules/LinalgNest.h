// Makes structured ops from one scalar draft. The draft holds all that a
// derivative may need; each op takes the part that its outputs depend on.

#ifndef AD_LIB_RULES_LINALGNEST_H
#define AD_LIB_RULES_LINALGNEST_H

#include "ArrayRules.h"
#include "Rules/LinalgBody.h"

namespace mlir::ad {

/// On a linear op on buffers: which operands are shadows.
inline constexpr StringLiteral shadowOperands = "ad.shadow_operands";
/// Unit, on such an op: an output may be the same memory as another operand.
inline constexpr StringLiteral aliasedOperands = "ad.aliased_operands";

class Nest {
public:
  /// Who runs the ops: the rule of an op, or the transpose of a linear one.
  enum class Stage : uint8_t { Linearize, Transpose };

  /// An output of a new op. `old` and `next` are values of the draft; `old` is
  /// null if the body does not read it.
  struct Output {
    Value array;
    AffineMap map;
    Value old, next;
  };

  Nest(LinearBuilder &b, linalg::LinalgOp like, Stage stage,
       std::function<OpFoldResult(unsigned loop)> loopSize);
  /// Frees the scratch buffers, at the builder's position.
  ~Nest();
  Nest(const Nest &) = delete;
  Nest &operator=(const Nest &) = delete;

  Block &getDraft() { return draft; }

  /// A value of the draft that stands for an element of an array. `array` is
  /// only called if an op needs that element.
  Value addInput(Type element, AffineMap map, bool isLinear,
                 std::function<Value()> array);
  /// A value of the draft that only an `Output` can supply.
  Value addPlaceholder(Type element);
  /// The array that `addInput` gave `element` for, with its map.
  std::optional<std::pair<Value, AffineMap>> getInput(Value element);

  /// A buffer that lasts as long as the linear ops need it, or an empty tensor.
  Value createScratch(ArrayRef<OpFoldResult> sizes, Type element);
  /// A scratch buffer with what `buffer` holds now.
  Value createCopy(Value buffer);

  /// Builds a structured op. Gives the new tensors, or the buffers again.
  SmallVector<Value> build(ArrayRef<Output> outputs, bool isLinear);

  /// Builds loops that add `term` to the element of `sum` at `indices`, which
  /// no structured op can do.
  Value buildScatter(Value term, ValueRange indices, Value sum);

  /// Sets every element of a shadow or a tensor tangent to zero.
  Value clear(Value array);
  /// Copies one shadow to another.
  void copyShadow(Value from, Value to);
  /// Marks a linear op whose operands are shadows, but for `primals`.
  void mark(Operation *op, ArrayRef<unsigned> primals = {});

  OpFoldResult getLoopSize(unsigned loop) { return loopSize(loop); }
  bool isOnBuffers() const { return onBuffers; }

private:
  struct Input {
    AffineMap map;
    bool isLinear;
    std::function<Value()> make;
    Value array;

    Value get() { return array ? array : array = make(); }
  };

  /// The ops and arguments of the draft that `roots` depend on.
  struct Slice {
    SmallVector<Operation *> ops;
    SmallVector<Value> arguments;
  };
  Slice slice(ValueRange roots);
  Operation *buildNamed(const Output &output, const Slice &body);

  LinearBuilder &b;
  Stage stage;
  bool onBuffers;
  std::function<OpFoldResult(unsigned)> loopSize;
  Block draft;
  DenseMap<Value, Input> inputs;
  SmallVector<Value> buffers;
};

/// Whether a loop is parallel: each of `outputs` has an axis that is its own.
SmallVector<utils::IteratorType> inferIterators(ArrayRef<AffineMap> outputs);

/// Calls `attach` with a null op of each structured kind.
template <typename... Ops, typename Attach>
void forEachOf(Attach attach) {
  (attach(Ops()), ...);
}
template <typename Attach>
void forEachStructuredOp(Attach attach) {
  forEachOf<
#define GET_OP_LIST
#include "mlir/Dialect/Linalg/IR/LinalgStructuredOps.cpp.inc"
      >(attach);
}

} // namespace mlir::ad

#endif // AD_LIB_RULES_LINALGNEST_H
