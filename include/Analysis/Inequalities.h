// Proofs about indices and addresses, from the loops and branches around them.

#ifndef AD_ANALYSIS_INEQUALITIES_H
#define AD_ANALYSIS_INEQUALITIES_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DynamicAPInt.h"
#include "llvm/ADT/PointerIntPair.h"

#include <map>

namespace mlir::ad {

/// A sum of products of integers, which are values read as signed.
class Polynomial {
public:
  /// A value, and whether it is meant as it will be at a later time.
  using Symbol = llvm::PointerIntPair<Value, 1, bool>;
  using Monomial = SmallVector<Symbol, 2>;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Polynomial(int64_t constant = 0);
  explicit Polynomial(Symbol symbol);

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const = default;

  Polynomial replace(function_ref<Polynomial(Symbol)> replacement) const;
  /// With `replacement` for `value`.
  Polynomial with(Value value, const Polynomial &replacement) const;
  bool mentions(function_ref<bool(Value)> test) const;
  size_t degree() const;

  std::map<Monomial, llvm::DynamicAPInt> terms;

private:
  void add(const Monomial &monomial, const llvm::DynamicAPInt &factor);
};

/// Polynomials that are not negative.
using Inequalities = SmallVector<Polynomial, 8>;

/// The bytes from `start` up to `end`, as offsets from `base`.
struct Extent {
  Value base;
  Polynomial start, end;
};

/// Takes it that 64-bit counters and offsets do not wrap around; narrower
/// arithmetic has to show that. Each prover does a bounded amount of work, and
/// proves nothing after that.
class Prover {
public:
  /// What holds whenever `block` runs.
  Inequalities factsAt(Block *block);
  /// What an integer equals whenever `block` runs.
  Polynomial valueAt(Value value, Block *block);
  /// What a plain load, store, fill or copy reads, or else writes.
  std::optional<Extent> extentOf(Operation *op, bool isWritten);

  /// Whether the facts cannot all hold.
  bool contradict(const Inequalities &facts);
  bool imply(Inequalities facts, const Polynomial &notNegative);
  /// Whether they give `condition` the value `truth`, where `block` runs.
  bool decide(const Inequalities &facts, Value condition, bool truth,
              Block *block);

private:
  struct Scope {
    Inequalities facts;
    DenseMap<Value, Polynomial> values;
  };

  Scope &scopeOf(Block *block);
  void assume(Value condition, bool truth, Block *block);
  Polynomial expand(Value value, Block *block);
  /// Equal to the value modulo its width.
  Polynomial residue(Value value, Block *block);
  Polynomial extremum(Operation *op, Block *block);
  std::optional<Extent> pointerExtent(Value pointer, const Polynomial &bytes,
                                      Block *block);
  std::optional<Extent> elementExtent(Value memory, ValueRange indices,
                                      Block *block);
  bool isWithin(const Polynomial &number, int64_t low, int64_t high,
                Block *block);

  std::map<Block *, Scope> scopes;
  unsigned depth = 0;
  size_t work = 0;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_INEQUALITIES_H
