// The notation in which scalar rules are written: `cos(x) * x.d`.

#ifndef AD_LIB_RULES_EXPR_H
#define AD_LIB_RULES_EXPR_H

#include "Dialect/RuleBuilder.h"

#include <functional>
#include <memory>

namespace mlir::ad::expr {

/// Where a rule is being built.
struct Scope {
  RuleBuilder &builder;
  /// The type of every float in the rule: a scalar, a vector or a tensor.
  Type type;
  /// Set once an error has been reported.
  bool failed = false;
};

/// A primal value. Its ops are built when it first meets a tangent that is not
/// zero, so an inactive operand costs no partial.
class Expr {
public:
  /// A value of the function being built.
  Expr(Value value);
  Expr(double constant);
  explicit Expr(std::function<Value(Scope &)> build);

  /// A constant with more digits than a double holds.
  static Expr decimal(StringRef digits);

  Value get(Scope &scope) const;
  /// The number, if this is a constant of the function that a double holds.
  std::optional<double> asConstant() const;

private:
  struct Node;
  std::shared_ptr<Node> node;
};

/// A tangent. A null `value` is zero.
struct Tangent {
  Scope *scope;
  Value value;

  explicit operator bool() const { return static_cast<bool>(value); }
  Tangent zero() const { return {scope, {}}; }
};

/// An operand of a rule, and its tangent `d`.
struct Var : Expr {
  Var(Expr primal, Tangent d) : Expr(std::move(primal)), d(d) {}
  /// `original` is a value of the op being differentiated.
  Var(Scope &scope, Value original);

  Tangent d;
};

Tangent operator+(Tangent left, Tangent right);
Tangent operator-(Tangent left, Tangent right);
Tangent operator-(Tangent tangent);
Tangent operator*(const Expr &partial, Tangent tangent);
Tangent operator/(Tangent tangent, const Expr &divisor);
Tangent select(const Expr &condition, Tangent ifTrue, Tangent ifFalse);

Expr operator+(const Expr &x, const Expr &y);
Expr operator-(const Expr &x, const Expr &y);
Expr operator*(const Expr &x, const Expr &y);
Expr operator/(const Expr &x, const Expr &y);
Expr operator-(const Expr &x);

// Comparisons are false if either side is NaN.
Expr operator<(const Expr &x, const Expr &y);
Expr operator>(const Expr &x, const Expr &y);
Expr operator==(const Expr &x, const Expr &y);
Expr operator&(const Expr &left, const Expr &right);
Expr operator|(const Expr &left, const Expr &right);
Expr isnan(const Expr &x);
Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse);

Expr abs(const Expr &x);
Expr atan2(const Expr &y, const Expr &x);
Expr copysign(const Expr &magnitude, const Expr &sign);
Expr cos(const Expr &x);
Expr cosh(const Expr &x);
Expr exp(const Expr &x);
Expr exp2(const Expr &x);
Expr log(const Expr &x);
Expr pow(const Expr &x, const Expr &y);
Expr round(const Expr &x);
Expr sin(const Expr &x);
Expr sinh(const Expr &x);
Expr sqrt(const Expr &x);
Expr tan(const Expr &x);

// `n` is an integer.
Expr integer(int32_t n);
Expr toFloat(const Expr &n);
Expr plus(const Expr &n, int64_t step);
Expr powi(const Expr &x, const Expr &n);

/// Calls the variant of the libm function `name` for the type of the rule.
Expr libm(StringRef name, ArrayRef<Expr> arguments);

} // namespace mlir::ad::expr

#endif // AD_LIB_RULES_EXPR_H
