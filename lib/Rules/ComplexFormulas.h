// The derivative of each complex function, written once for its op in the
// complex dialect and for its C99 call.

#ifndef AD_LIB_RULES_COMPLEXFORMULAS_H
#define AD_LIB_RULES_COMPLEXFORMULAS_H

#include "Expr.h"

namespace mlir::ad::expr {

struct Complex {
  Complex(Expr re, Expr im) : re(std::move(re)), im(std::move(im)) {}
  Complex(double re) : re(re), im(0.0) {}
  Expr re, im;
};

struct ComplexTangent {
  Tangent re, im;
};

struct ComplexVar : Complex {
  ComplexVar(const Var &re, const Var &im) : Complex(re, im), d{re.d, im.d} {}
  Var real() const { return {re, d.re}; }
  Var imag() const { return {im, d.im}; }
  ComplexTangent d;
};

/// The real functions of a complex number use only the real parts of the
/// result and of its tangent.
struct ComplexFormula {
  size_t numOperands;
  size_t numResultParts;
  ComplexTangent (*tangent)(ArrayRef<ComplexVar> z, const Complex &r);
};

/// The formula of that name, which is C99's if C99 has the function.
const ComplexFormula *lookupComplexFormula(StringRef name);

} // namespace mlir::ad::expr

#endif // AD_LIB_RULES_COMPLEXFORMULAS_H
