// Calls of BLAS, apart from how a library spells them.

#ifndef AD_LIB_RULES_BLASCALL_H
#define AD_LIB_RULES_BLASCALL_H

#include "Dialect/RuleBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::ad::blas {

enum class Routine : uint8_t { Dot, Nrm2, Axpy, Scal, Copy, Gemv, Ger, Gemm };

/// A vector and its increment, or a matrix and its leading dimension.
struct Array {
  Value data, stride;
  /// An i1; null for a vector.
  Value rowMajor;
};

/// Integers are i64. A transposed operand is a matrix in the other order.
///   Dot:  a . b                 Nrm2: |a|
///   Axpy: c += alpha a          Scal: c *= alpha        Copy: c = a
///   Gemv: c = alpha a b + beta c, where a is m by n
///   Ger:  c += alpha a b', where c is m by n
///   Gemm: c = alpha a b + beta c, where a is m by k and b is k by n
struct Call {
  Routine routine;
  Value m, n, k, alpha, beta;
  Array a, b, c;
};

/// The same matrix with rows and columns exchanged.
Array transposed(ImplicitLocOpBuilder &builder, Array matrix);

/// A routine, and the conventions of the library that it is called in.
class Symbol {
public:
  /// Fails unless `name` is of a routine and the types of `call`, if there is
  /// one, fit it.
  static std::optional<Symbol> parse(StringRef name, Operation *call);

  Routine getRoutine() const { return routine; }
  Type getElementType(MLIRContext *context) const;

  /// The operand of `call` for a member of `Call`, or null: `A`, `B` and `C`
  /// for the arrays, `x` and `y` for alpha and beta, which may be pointers.
  Value getOperand(Operation *call, char member) const;

  /// Reads the arguments of `call`, each by way of `map`.
  Call read(ImplicitLocOpBuilder &builder, Operation *call,
            function_ref<Value(Value)> map) const;

  /// Makes `other` of the same library available to `create`.
  LogicalResult declare(RuleBuilder &builder, Routine other) const;
  LLVM::CallOp create(ImplicitLocOpBuilder &builder, const Call &call) const;

private:
  /// Fortran takes everything by reference. So that a call needs no stack slots
  /// of its own, ours go through adapters that take CBLAS's arguments.
  enum class Convention : uint8_t { C, Fortran, Adapter };

  Symbol with(Routine other, Convention how) const;
  /// The symbol that `create` calls.
  Symbol getCallee(Routine other) const;
  std::string getName() const;
  /// A letter per parameter.
  StringRef getParameters() const;
  LLVM::LLVMFunctionType getType(MLIRContext *context) const;
  bool fits(Operation *call) const;
  LogicalResult defineAdapter(RuleBuilder &builder,
                              LLVM::LLVMFuncOp adapter) const;
  Call read(ImplicitLocOpBuilder &builder, ValueRange arguments) const;

  Routine routine = Routine::Dot;
  Convention convention = Convention::C;
  bool single = false;
  /// Whether integers have 64 bits.
  bool wide = false;
  StringRef suffix;
};

} // namespace mlir::ad::blas

#endif // AD_LIB_RULES_BLASCALL_H
