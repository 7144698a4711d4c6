// The rules of BLAS routines. Tangents and adjoints are BLAS calls on shadows.

#include "BlasCall.h"
#include "Dialect/StageAttributes.h"
#include "LibraryTables.h"
#include "Rules/Mpi.h"
#include "Rules/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::blas;
using Predicate = arith::CmpIPredicate;

/// On a linear call: the input that is a tangent, as `Symbol::getOperand` names
/// it. The call adds to `C`, unless that is the one.
constexpr StringLiteral tangentInput = "ad.blas_tangent";

static Value createLinear(LinearBuilder &b, const Symbol &library,
                          const Call &call, char tangent) {
  LLVM::CallOp op = library.create(b, call);
  b.markLinear(op);
  setCount(op, tangentInput, tangent);
  return op.getResult();
}

static Value getFloat(LinearBuilder &b, const Symbol &library, double number) {
  Type type = library.getElementType(b.getContext());
  return arith::ConstantOp::create(b, b.getFloatAttr(type, number));
}

//===----------------------------------------------------------------------===//
// Transposes
//===----------------------------------------------------------------------===//

static void transpose(TransposeBuilder &b, LLVM::CallOp op,
                      const Symbol &library) {
  using enum Routine;
  Call call = library.read(b, op, [&](Value value) {
    return b.isLinear(value) ? value : b.primal(value);
  });
  auto [routine, m, n, k, alpha, beta, x, y, z] = call;
  auto tangent = static_cast<char>(getCount(op, tangentInput));
  auto add = [&](const Call &reversed, char input) {
    return createLinear(b, library, reversed, input);
  };
  if (tangent == 'C') {
    add(call, 'C');
  } else if (routine == Dot) {
    if (Value adjoint = b.adjoint(op.getResult()))
      add({Axpy, {}, n, {}, adjoint, {}, x, {}, y}, 'x');
  } else if (tangent == 'x') {
    b.accumulate(alpha, add({Dot, {}, n, {}, {}, {}, x, z}, 'B'));
  } else if (routine == Axpy) {
    add({Axpy, {}, n, {}, alpha, {}, z, {}, x}, 'A');
  } else if (routine == Gemv && tangent == 'A') {
    add({Ger, m, n, {}, alpha, {}, z, y, x}, 'A');
  } else if (routine == Gemv) {
    add({Gemv, n, m, {}, alpha, beta, transposed(b, x), z, y}, 'B');
  } else if (routine == Ger && tangent == 'A') {
    add({Gemv, m, n, {}, alpha, getFloat(b, library, 1), z, y, x}, 'A');
  } else if (routine == Ger) {
    add({Gemv,
         n,
         m,
         {},
         alpha,
         getFloat(b, library, 1),
         transposed(b, z),
         x,
         y},
        'A');
  } else if (tangent == 'A') {
    add({Gemm, m, k, n, alpha, beta, z, transposed(b, y), x}, 'A');
  } else {
    add({Gemm, k, n, m, alpha, beta, transposed(b, x), z, y}, 'B');
  }
}

void ad::attachBlasTransposes(MLIRContext *context) {
  struct Model : LinearOpInterface::ExternalModel<Model, LLVM::CallOp> {
    LogicalResult transpose(Operation *op, TransposeBuilder &b) const {
      if (succeeded(transposeMpiMove(b, op)))
        return success();
      auto call = cast<LLVM::CallOp>(op);
      std::optional<Symbol> library =
          Symbol::parse(call.getCallee().value_or(""), op);
      if (!library || !op->hasAttr(tangentInput))
        return op->emitError("is applied to tangents, but only calls of BLAS "
                             "and MPI have a transpose");
      ::transpose(b, call, *library);
      return success();
    }
  };
  LLVM::CallOp::attachInterface<Model>(*context);
}

//===----------------------------------------------------------------------===//
// Forward rules
//===----------------------------------------------------------------------===//

namespace {

/// The size of an array. A vector has no `columns`.
struct Shape {
  Value rows, columns;
};

/// Builds the tangent of one call.
class Rule {
public:
  Rule(RuleBuilder &builder, const Symbol &library, Operation *op)
      : b(builder), library(library), op(op),
        element(library.getElementType(op->getContext())),
        pointer(LLVM::LLVMPointerType::get(op->getContext())) {}

  LogicalResult run();

private:
  Value integer(int64_t number) {
    return arith::ConstantIntOp::create(b, number, 64);
  }
  Value choose(Value condition, Value ifTrue, Value ifFalse) {
    return b.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  Value is(Predicate predicate, Value value, int64_t number) {
    return b.createOrFold<arith::CmpIOp>(predicate, value, integer(number));
  }
  Value atLeast(int64_t least, Value value) {
    return b.createOrFold<arith::MaxSIOp>(value, integer(least));
  }
  Value times(Value left, Value right) {
    return b.createOrFold<arith::MulIOp>(left, right);
  }

  LogicalResult declare();
  Shape getShape(char array);
  Array &getArray(Call &of, char array) {
    return array == 'A' ? of.a : array == 'B' ? of.b : of.c;
  }
  /// The length of the lines in which a matrix is stored, and their number.
  std::pair<Value, Value> getLines(const Array &matrix, Shape shape);
  Array allocate(const Array &like, Shape shape);
  Array keep(char array);
  void forEachLine(Value count, const Array &source, const Array &target,
                   function_ref<void(const Array &, const Array &)> body);
  Value getScalarTangent(char scalar);
  Value ifShadowed(char array, function_ref<Value(Array)> body);
  Value add(const Call &term, char tangent) {
    return createLinear(b, library, term, tangent);
  }

  void linearizeReduction();
  void linearizeUpdate(const Array &shadow);
  Call getScaling(const Array &array, Value factor);
  void addMultiple(Value tangent, const Array &primal, const Array &shadow);
  void addProduct(const Array &shadow);

  RuleBuilder &b;
  const Symbol &library;
  Operation *op;
  Type element, pointer;
  Call call{};
  SmallVector<Value> buffers;
};

} // namespace

static LLVM::LLVMFunctionType getMallocType(Builder &b) {
  return LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMPointerType>(),
                                     {b.getI64Type()});
}

static LLVM::LLVMFunctionType getFreeType(Builder &b) {
  return LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                     {b.getType<LLVM::LLVMPointerType>()});
}

/// Declares all that the tangent may call, and its transpose after it.
LogicalResult Rule::declare() {
  using enum Routine;
  for (Routine routine : {Dot, Axpy, Copy, Gemv, Ger, Gemm})
    if (failed(library.declare(b, routine)))
      return failure();
  return success(succeeded(b.declare("malloc", getMallocType(b))) &&
                 succeeded(b.declare("free", getFreeType(b))));
}

Shape Rule::getShape(char array) {
  auto pick = [&](Shape a, Shape other, Shape c) {
    return array == 'A' ? a : array == 'B' ? other : c;
  };
  Value m = call.m, n = call.n, k = call.k;
  switch (call.routine) {
  case Routine::Gemv:
    return pick({m, n}, {n}, {m});
  case Routine::Ger:
    return pick({m}, {n}, {m, n});
  case Routine::Gemm:
    return pick({m, k}, {k, n}, {m, n});
  default:
    return {n};
  }
}

std::pair<Value, Value> Rule::getLines(const Array &matrix, Shape shape) {
  Value length = choose(matrix.rowMajor, shape.columns, shape.rows);
  Value count = choose(matrix.rowMajor, shape.rows, shape.columns);
  return {atLeast(0, length), atLeast(0, count)};
}

/// A dense array that lasts as long as the linear part needs it: like the
/// shadow of a temporary, it moves to the tape if there is one.
Array Rule::allocate(const Array &like, Shape shape) {
  Value stride = integer(1), count = atLeast(0, shape.rows);
  if (shape.columns) {
    auto [length, lines] = getLines(like, shape);
    stride = atLeast(1, length);
    count = times(stride, lines);
  }
  Value bytes = times(count, integer(element.getIntOrFloatBitWidth() / 8));
  auto buffer = LLVM::CallOp::create(b, getMallocType(b), "malloc", bytes);
  setCount(buffer, attr::ownedShadow, 16);
  buffers.push_back(buffer.getResult());
  return {buffer.getResult(), stride, like.rowMajor};
}

/// The array as it is now, for the linear part to read.
Array Rule::keep(char array) {
  Array source = getArray(call, array);
  if (array != 'C' && b.staysUnchanged(library.getOperand(op, array)))
    return source;
  Shape shape = getShape(array);
  Array copy = allocate(source, shape);
  auto copyLine = [&](Value length, const Array &from, const Array &to) {
    library.create(b, {Routine::Copy, {}, length, {}, {}, {}, from, {}, to});
  };
  if (!shape.columns) {
    copyLine(shape.rows, source, copy);
    return copy;
  }
  auto [length, lines] = getLines(source, shape);
  forEachLine(lines, source, copy, [&](const Array &from, const Array &to) {
    copyLine(length, from, to);
  });
  return copy;
}

void Rule::forEachLine(Value count, const Array &source, const Array &target,
                       function_ref<void(const Array &, const Array &)> body) {
  Value zero = integer(0), one = integer(1);
  auto loop = scf::ForOp::create(b, zero, count, one);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  auto getLine = [&](const Array &matrix) {
    Value offset = times(loop.getInductionVar(), matrix.stride);
    return Array{LLVM::GEPOp::create(b, pointer, element, matrix.data, offset),
                 one};
  };
  Array from = getLine(source);
  body(from, getLine(target));
}

Value Rule::getScalarTangent(char scalar) {
  Value operand = library.getOperand(op, scalar);
  if (!operand)
    return {};
  if (operand.getType() == element)
    return b.isActive(operand) ? b.tangent(operand) : Value();
  return b.ifShadowed(operand, [&]() -> Value {
    return b.linear<ad::LoadOp>(element, b.shadow(operand), ValueRange());
  });
}

/// Runs `body` on the shadow of an array, if the call has the array.
Value Rule::ifShadowed(char array, function_ref<Value(Array)> body) {
  Value operand = library.getOperand(op, array);
  if (!operand)
    return {};
  return b.ifShadowed(operand, [&] {
    Array shadow = getArray(call, array);
    shadow.data = b.shadow(operand);
    size_t outer = buffers.size();
    Value result = body(shadow);
    for (; buffers.size() > outer; buffers.pop_back())
      LLVM::CallOp::create(b, getFreeType(b), "free", buffers.back())
          ->setAttr(attr::freesShadow, b.getBoolAttr(true));
    return result;
  });
}

void Rule::linearizeReduction() {
  auto dot = [&](char primal, char tangent) {
    return ifShadowed(tangent, [&](const Array &shadow) {
      return add({Routine::Dot, {}, call.n, {}, {}, {}, keep(primal), shadow},
                 'B');
    });
  };
  Value result = op->getResult(0);
  if (call.routine == Routine::Dot) {
    Value first = dot('B', 'A');
    return b.setTangent(result, b.add(first, dot('A', 'B')));
  }
  // The norm of a zero vector has slope zero.
  Value norm = b.primal(result), one = getFloat(b, library, 1);
  Value isZero = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, norm,
                                       getFloat(b, library, 0));
  Value slope = arith::DivFOp::create(b, one, choose(isZero, one, norm));
  b.setTangent(result, b.scale(slope, dot('A', 'A')));
}

/// The call that multiplies an array of the shape of `c`. It is an empty
/// `gemm`, which unlike `scal` clears a NaN if the factor is zero.
Call Rule::getScaling(const Array &array, Value factor) {
  Array matrix = array;
  Shape shape = getShape('C');
  if (!shape.columns) {
    Value step = b.createOrFold<arith::MaxSIOp>(
        array.stride, times(array.stride, integer(-1)));
    shape = {atLeast(0, shape.rows), integer(1)};
    matrix.rowMajor = is(Predicate::ne, step, 1);
    matrix.stride = atLeast(1, choose(matrix.rowMajor, step, shape.rows));
  }
  Array empty = matrix;
  empty.data = LLVM::ZeroOp::create(b, pointer);
  return {Routine::Gemm,
          shape.rows,
          shape.columns,
          integer(0),
          getFloat(b, library, 0),
          factor,
          empty,
          empty,
          matrix};
}

/// Adds `tangent` times `primal` to `shadow`. Both have the shape of `c`.
void Rule::addMultiple(Value tangent, const Array &primal,
                       const Array &shadow) {
  Shape shape = getShape('C');
  auto addLine = [&](Value length, const Array &from, const Array &to) {
    add({Routine::Axpy, {}, length, {}, tangent, {}, from, {}, to}, 'x');
  };
  if (!shape.columns)
    return addLine(shape.rows, primal, shadow);
  auto [length, lines] = getLines(shadow, shape);
  forEachLine(lines, primal, shadow, [&](const Array &from, const Array &to) {
    addLine(length, from, to);
  });
}

/// Adds the tangent of `alpha a b`, or of `alpha a` if there is no `b`.
void Rule::addProduct(const Array &shadow) {
  Call term = call;
  term.c = shadow;
  term.beta = getFloat(b, library, 1);
  if (call.routine == Routine::Copy) {
    term.routine = Routine::Axpy;
    term.alpha = term.beta;
  }
  for (auto [tangent, other] : {std::pair('A', 'B'), std::pair('B', 'A')}) {
    ifShadowed(tangent, [&](const Array &input) {
      Call partial = term;
      getArray(partial, tangent) = input;
      if (call.b.data)
        getArray(partial, other) = keep(other);
      return add(partial, tangent);
    });
  }

  Value tangent = getScalarTangent('x');
  if (!tangent)
    return;
  if (!call.b.data)
    return addMultiple(tangent, keep('A'), shadow);
  Call product = call;
  product.alpha = term.beta;
  product.beta = getFloat(b, library, 0);
  product.c = allocate(call.c, getShape('C'));
  if (call.routine == Routine::Ger)
    library.create(b, getScaling(product.c, product.beta));
  library.create(b, product);
  addMultiple(tangent, product.c, shadow);
}

void Rule::linearizeUpdate(const Array &shadow) {
  // BLAS leaves `c` as it is in these cases, where the terms below would not.
  if (call.routine == Routine::Scal)
    call.n = choose(is(Predicate::sgt, call.c.stride, 0), call.n, integer(0));
  if (call.routine == Routine::Gemv)
    call.m = choose(is(Predicate::sgt, call.n, 0), call.m, integer(0));
  if (call.routine == Routine::Copy) {
    Value moves = arith::OrIOp::create(
        b,
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, call.a.data,
                             call.c.data),
        arith::CmpIOp::create(b, Predicate::ne, call.a.stride, call.c.stride));
    call.n = choose(moves, call.n, integer(0));
  }

  bool scales = call.routine == Routine::Scal;
  Value factor = scales ? call.alpha : call.beta;
  if (call.routine == Routine::Copy)
    factor = getFloat(b, library, 0);
  Value tangent = getScalarTangent(scales ? 'x' : 'y');
  if (factor && !matchPattern(factor, m_OneFloat()))
    add(getScaling(shadow, factor), 'C');
  if (tangent)
    addMultiple(tangent, keep('C'), shadow);
  if (!scales)
    addProduct(shadow);
}

LogicalResult Rule::run() {
  if (failed(declare()))
    return failure();
  Value output = library.getOperand(op, 'C');
  if (output ? !b.hasShadow(output) : !b.isActive(op->getResult(0)))
    return success();
  // An update goes before its primal, which overwrites what it needs.
  OpBuilder::InsertionGuard guard(b);
  if (output)
    b.setInsertionPoint(&*std::prev(b.getInsertionPoint()));
  call = library.read(b, op, [&](Value value) { return b.primal(value); });
  if (!output)
    linearizeReduction();
  ifShadowed('C', [&](const Array &shadow) {
    linearizeUpdate(shadow);
    return Value();
  });
  return success();
}

static void describe(const Symbol &library, FlowBuilder &flow, Operation *op) {
  Type element = library.getElementType(op->getContext());
  Value output = library.getOperand(op, 'C');
  SmallVector<Value> scalars;
  for (char member : {'A', 'B', 'C', 'x', 'y'}) {
    Value operand = library.getOperand(op, member);
    if (!operand || (member == 'C' && library.getRoutine() == Routine::Copy))
      continue;
    if (operand.getType() == element)
      scalars.push_back(operand);
    else
      flow.readArray(operand, element, output ? Value() : op->getResult(0));
  }
  if (output)
    flow.writeArray(output, element, scalars);
}

std::optional<KnownFunction> ad::lookupBlasFunction(StringRef name,
                                                    Operation *call) {
  std::optional<Symbol> library = Symbol::parse(name, call);
  if (!library)
    return std::nullopt;
  return KnownFunction{std::bind_front(describe, *library),
                       [symbol = *library](RuleBuilder &b, Operation *op) {
                         return Rule(b, symbol, op).run();
                       }};
}
