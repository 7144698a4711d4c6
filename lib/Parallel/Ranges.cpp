// Code that bounds, before a loop nest runs, the addresses that it will touch.

#include "Ranges.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

/// What is assumed of a loop whose length depends on data.
constexpr int64_t usualTripCount = 8;

Ranges::Ranges(Emitter &b, scf::ForOp nest, Value first, Value last)
    : b(b), nest(nest), wide(b.getIntegerType(128)) {
  known[nest.getInductionVar()] = {convertInteger(b, first, wide),
                                   convertInteger(b, last, wide)};
}

Value Ranges::number(int64_t value) {
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(wide, APInt(128, value, /*isSigned=*/true)));
}

Value Ranges::less(Value left, Value right) {
  return b.compare(arith::CmpIPredicate::slt, left, right);
}

Value Ranges::minimum(Value left, Value right) {
  return b.createOrFold<arith::MinSIOp>(left, right);
}

Value Ranges::maximum(Value left, Value right) {
  return b.createOrFold<arith::MaxSIOp>(left, right);
}

Ranges::Interval Ranges::everything(Type type) {
  unsigned width = std::min(widthOf(type), 64U);
  return {number(llvm::minIntN(width)), number(llvm::maxIntN(width))};
}

Ranges::Interval Ranges::choose(Value condition, Interval ifTrue,
                                Interval ifFalse) {
  return {b.select(condition, ifTrue.low, ifFalse.low),
          b.select(condition, ifTrue.high, ifFalse.high)};
}

Ranges::Interval Ranges::fit(Interval exact, Type type) {
  Interval all = everything(type);
  Value wraps = b.createOrFold<arith::OrIOp>(
      less(minimum(exact.low, exact.high), all.low),
      less(all.high, maximum(exact.low, exact.high)));
  return choose(wraps, all, exact);
}

/// Counters are replaced with the bounds of their loops, so that a term and its
/// negative cancel: `i + (n - i)` is `n` for every `i`.
Value Ranges::bound(LinearForm form, bool isUpper) {
  for (size_t i = 0; i < form.terms.size();) {
    auto [value, factor] = *(form.terms.begin() + i);
    scf::ForOp loop = innerLoopOf(value, nest);
    bool isInnermost = loop && llvm::none_of(form.terms, [&](auto term) {
                         scf::ForOp other = innerLoopOf(term.first, nest);
                         return other && loop->isProperAncestor(other);
                       });
    if (!isInnermost) {
      ++i;
      continue;
    }
    form.terms.erase(value);
    if ((factor > 0) == isUpper) {
      form.addEnd(loop, factor);
      form.constant -= factor;
    } else {
      form.addStart(loop, factor);
    }
    i = 0;
  }
  Value sum = number(form.constant);
  for (auto [value, factor] : form.terms) {
    Interval range = ofLeaf(value);
    sum = b.createOrFold<arith::AddIOp>(
        sum,
        b.createOrFold<arith::MulIOp>(
            (factor > 0) == isUpper ? range.high : range.low, number(factor)));
  }
  return sum;
}

Ranges::Interval Ranges::of(Value value) {
  LinearForm form = LinearForm::of(value);
  if (nest.isDefinedOutsideOfLoop(value) ||
      (form.terms.contains(value) && !innerLoopOf(value, nest)))
    return ofLeaf(value);
  return fit({bound(form, false), bound(form, true)}, value.getType());
}

Ranges::Interval Ranges::ofQuotient(Operation *op, bool isRemainder) {
  Interval x = of(op->getOperand(0)), d = of(op->getOperand(1));
  Value one = number(1);
  if (kindOf(op) == Kind::ShiftRight) {
    auto power = [&](Value bits) -> Value {
      return arith::ShLIOp::create(
          b, one, maximum(minimum(bits, number(62)), number(0)));
    };
    d = choose(less(d.high, number(63)), {power(d.low), power(d.high)},
               everything(b.getI64Type()));
  }
  auto divide = [&](Value left, Value right) {
    Type i64 = b.getI64Type();
    return convertInteger(b,
                          b.createOrFold<arith::DivUIOp>(
                              convertInteger(b, left, i64),
                              convertInteger(b, maximum(right, one), i64)),
                          wide);
  };
  Interval result{divide(x.low, d.high), divide(x.high, d.low)};
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    result.high = arith::AddIOp::create(b, result.high, one);
  if (isRemainder) {
    auto rest = [&](Value value, Value divisor) -> Value {
      return arith::SubIOp::create(
          b, value, arith::MulIOp::create(b, result.low, divisor));
    };
    result = choose(less(result.low, result.high),
                    {number(0), arith::SubIOp::create(b, d.high, one)},
                    {rest(x.low, d.high), rest(x.high, d.low)});
  }
  Value unusual =
      b.createOrFold<arith::OrIOp>(less(x.low, number(0)), less(d.low, one));
  Type type = op->getResult(0).getType();
  return choose(unusual, everything(type), fit(result, type));
}

/// As a signed number, true is -1.
Ranges::Interval Ranges::ofComparison(Operation *op) {
  StringRef predicate = predicateOf(op);
  Interval x = of(op->getOperand(0)), y = of(op->getOperand(1));
  Interval yes{number(-1), number(-1)}, no{number(0), number(0)};
  Interval either{yes.low, no.high};
  if (predicate == "eq" || predicate == "ne") {
    Value apart =
        b.createOrFold<arith::OrIOp>(less(x.high, y.low), less(y.high, x.low));
    return choose(apart, predicate == "eq" ? no : yes, either);
  }
  // All the others are `x < y`, with the sides or the answers swapped.
  if (predicate.ends_with("gt") || predicate.ends_with("le"))
    std::swap(x, y);
  if (predicate.ends_with("e"))
    std::swap(yes, no);
  Interval result =
      choose(less(x.high, y.low), yes, choose(less(x.low, y.high), either, no));
  if (predicate.starts_with("u"))
    result = choose(less(minimum(x.low, y.low), number(0)), either, result);
  return result;
}

Ranges::Interval Ranges::ofArithmetic(Operation *op) {
  Type type = op->getResult(0).getType();
  auto unlessNegative = [&](Value low, Interval result) {
    return choose(less(low, number(0)), everything(type), result);
  };
  Interval x = of(op->getOperand(0));
  Interval y = op->getNumOperands() > 1 ? of(op->getOperand(1)) : x;
  switch (kindOf(op)) {
  case Kind::Add:
    return fit({arith::AddIOp::create(b, x.low, y.low),
                arith::AddIOp::create(b, x.high, y.high)},
               type);
  case Kind::Subtract:
    return fit({arith::SubIOp::create(b, x.low, y.high),
                arith::SubIOp::create(b, x.high, y.low)},
               type);
  case Kind::Multiply: {
    Interval all;
    for (Value left : {x.low, x.high})
      for (Value right : {y.low, y.high}) {
        Value product = arith::MulIOp::create(b, left, right);
        all = {all.low ? minimum(all.low, product) : product,
               all.high ? maximum(all.high, product) : product};
      }
    return fit(all, type);
  }
  case Kind::Resize:
    return fit(x, type);
  case Kind::ZeroExtend:
    return type.isInteger(1) || !op->getOperand(0).getType().isInteger(1)
               ? unlessNegative(x.low, fit(x, type))
               : Interval{arith::SubIOp::create(b, number(0), x.high),
                          arith::SubIOp::create(b, number(0), x.low)};
  case Kind::Minimum:
    return {minimum(x.low, y.low), minimum(x.high, y.high)};
  case Kind::Maximum:
    return {maximum(x.low, y.low), maximum(x.high, y.high)};
  case Kind::UnsignedMaximum:
    return unlessNegative(minimum(x.low, y.low),
                          {maximum(x.low, y.low), maximum(x.high, y.high)});
  case Kind::UnsignedMinimum:
    return unlessNegative(
        y.low, choose(less(x.low, number(0)), {number(0), y.high},
                      {minimum(x.low, y.low), minimum(x.high, y.high)}));
  case Kind::Mask:
    return unlessNegative(y.low, {number(0), y.high});
  case Kind::Select: {
    Interval z = of(op->getOperand(2));
    Interval both{minimum(y.low, z.low), maximum(y.high, z.high)};
    return choose(less(x.high, number(0)), y,
                  choose(less(x.low, number(0)), both, z));
  }
  default:
    return everything(type);
  }
}

Ranges::Interval Ranges::ofLeaf(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  Kind kind = kindOf(op);
  Interval result;
  if (isWord(value.getType()) &&
      (nest.isDefinedOutsideOfLoop(value) || getConstantIntValue(value))) {
    std::optional<int64_t> constant = getConstantIntValue(value);
    // The nest may not use the value on this path, so it may be poison.
    result.low = result.high =
        constant
            ? number(*constant)
            : convertInteger(b,
                             LLVM::FreezeOp::create(
                                 b, convertInteger(b, value, b.getI64Type())),
                             wide);
  } else if (kind == Kind::Other || kind == Kind::Offset ||
             !isWord(value.getType()) ||
             !llvm::all_of(op->getOperandTypes(), isWord)) {
    result = everything(value.getType());
  } else if (kind == Kind::Compare) {
    result = ofComparison(op);
  } else if (kind == Kind::Divide || kind == Kind::ShiftRight ||
             kind == Kind::Remainder) {
    result = ofQuotient(op, kind == Kind::Remainder);
  } else {
    result = ofArithmetic(op);
  }
  return known[value] = result;
}

Ranges::Interval Ranges::addresses(const LinearForm &form, int64_t bytes) {
  Value limit = number(int64_t{1} << 62);
  Interval exact{bound(form, false),
                 arith::AddIOp::create(b, bound(form, true), number(bytes))};
  Value wraps = b.createOrFold<arith::OrIOp>(
      less(minimum(exact.low, exact.high), number(0)),
      less(limit, maximum(exact.low, exact.high)));
  auto [low, high] = choose(wraps, {number(0), limit}, exact);
  return {convertInteger(b, low, b.getI64Type()),
          convertInteger(b, high, b.getI64Type())};
}

Value Ranges::repetitions(Operation *op) {
  auto asFloat = [&](Value count) -> Value {
    count = minimum(maximum(count, number(0)), number(int64_t{1} << 62));
    return arith::SIToFPOp::create(b, b.getF64Type(),
                                   convertInteger(b, count, b.getI64Type()));
  };
  auto [first, last] = known.lookup(nest.getInductionVar());
  Value total = asFloat(arith::SubIOp::create(
      b, arith::AddIOp::create(b, last, number(1)), first));
  for (auto loop = op->getParentOfType<scf::ForOp>(); loop != nest;
       loop = loop->getParentOfType<scf::ForOp>()) {
    Value count = number(usualTripCount);
    if (isPredictable(loop.getInductionVar(), nest)) {
      LinearForm length;
      length.addEnd(loop, 1);
      length.addStart(loop, -1);
      count = bound(length, true);
    }
    total = arith::MulFOp::create(b, total, asFloat(count));
  }
  return total;
}
