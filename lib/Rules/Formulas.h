// The derivative of each real function, written once for its arith or math op,
// its LLVM intrinsic and its libm call.

#ifndef AD_LIB_RULES_FORMULAS_H
#define AD_LIB_RULES_FORMULAS_H

#include "Expr.h"
#include "Rules/Rules.h"

#include <algorithm>

namespace mlir::ad {

/// The tangent of a function's result, from its operands and the result.
class Formula {
public:
  /// `rule` takes a `Var` per operand, then the result.
  template <typename Rule>
  Formula(StringRef signature, Rule rule) : signature(signature) {
    this->rule = [rule](ArrayRef<expr::Var> x, const expr::Expr &result) {
      using expr::Expr, expr::Var;
      if constexpr (std::is_invocable_v<Rule, Var, Expr>)
        return rule(x[0], result);
      else if constexpr (std::is_invocable_v<Rule, Var, Var, Expr>)
        return rule(x[0], x[1], result);
      else
        return rule(x[0], x[1], x[2], result);
    };
  }

  size_t getNumOperands() const { return signature.size(); }
  bool fits(TypeRange operands, Type result) const;

  void describe(FlowBuilder &flow, ValueRange operands, Value result) const;
  LogicalResult linearize(RuleBuilder &builder, ValueRange operands,
                          Value result) const;

  expr::Tangent operator()(ArrayRef<expr::Var> operands,
                           const expr::Expr &result) const {
    return rule(operands, result);
  }

private:
  /// A letter per operand: `f` for a float of the result's type, `s` for a
  /// float in which the slope is always zero, `i` for an integer.
  StringRef signature;
  std::function<expr::Tangent(ArrayRef<expr::Var>, const expr::Expr &)> rule;
};

/// The formula of that name, which is libm's if libm has the function.
const Formula *lookupFormula(StringRef name);

/// Refuses unless the tangent of each active float has the float's own type.
LogicalResult checkArithmetic(RuleBuilder &builder, ValueRange operands);

/// The rule of an op that widens or narrows a float.
LogicalResult linearizeConversion(RuleBuilder &builder, Value source,
                                  Value result);

/// A string as a template argument.
template <size_t Size>
struct FormulaName {
  constexpr FormulaName(const char (&name)[Size]) {
    std::copy_n(name, Size, text);
  }
  char text[Size];
};

/// Gives `Op`, which has one result, the formula called `Name`.
template <typename Op, FormulaName Name>
void attachFormula(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Operation *op) {
        lookupFormula(Name.text)->describe(flow, op->getOperands(),
                                           op->getResult(0));
      },
      [](RuleBuilder &b, Operation *op) {
        return lookupFormula(Name.text)->linearize(b, op->getOperands(),
                                                   op->getResult(0));
      });
}

/// Says that `Ops` widen or narrow their first operand.
template <typename... Ops>
void attachConversionRule(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         flow.compute(op->getOperand(0), op->getResult(0));
       },
       [](RuleBuilder &b, Operation *op) {
         return linearizeConversion(b, op->getOperand(0), op->getResult(0));
       }),
   ...);
}

} // namespace mlir::ad

#endif // AD_LIB_RULES_FORMULAS_H
