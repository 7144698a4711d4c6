// Rules of ops that move bits: casts, choices and integer arithmetic. An
// integer may carry an address, whose shadow moves as it does, or the bits of
// floats.

#include "BitIdioms.h"
#include "CoreRules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

/// The rule of an op whose result has the bits of its operand.
static LogicalResult linearizeCast(RuleBuilder &b, Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  if (b.hasShadow(result)) {
    Operation *shadow = repeatOnShadows(b, op);
    shadow->setOperand(0, b.shadow(source));
    b.setShadow(result, shadow->getResult(0));
  }
  b.setTangent(result, b.tangent(source));
  return success();
}

static unsigned bitWidth(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64;
}

template <typename... Ops>
static void attachCastRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         Value source = op->getOperand(0), result = op->getResult(0);
         bool resizes =
             !isa<LLVM::BitcastOp>(op) &&
             bitWidth(source.getType()) != bitWidth(result.getType());
         resizes ? flow.scramble(source, result) : flow.copy(source, result);
       },
       [](RuleBuilder &b, Operation *op) { return linearizeCast(b, op); }),
   ...);
}

template <typename Op>
static void attachSelectRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Op op) {
        flow.copy(op.getTrueValue(), op);
        flow.copy(op.getFalseValue(), op);
      },
      [](RuleBuilder &b, Op op) {
        Value condition = b.primal(op.getCondition());
        Value ifTrue = op.getTrueValue(), ifFalse = op.getFalseValue();
        if (b.hasShadow(op))
          b.setShadow(op, Op::create(b, condition, b.shadow(ifTrue),
                                     b.shadow(ifFalse)));
        Type type = b.tangentType(op);
        if (!type)
          return success();
        auto lanes = dyn_cast<VectorType>(condition.getType());
        if (lanes && lanes.getShape() != cast<VectorType>(type).getShape())
          return b.refuse(
              "this selects parts of active floats; select in lanes "
              "as wide as the floats");
        for (Value arm : {ifTrue, ifFalse})
          if (b.tangent(arm) && !isWordType(type) &&
              getElementTypeOrSelf(b.tangent(arm)) !=
                  getElementTypeOrSelf(type))
            return b.refuse("one value holds active floats of different widths "
                            "here; keep them in variables of their own types");
        b.setTangent(op, b.select(condition, b.reshape(b.tangent(ifTrue), type),
                                  b.reshape(b.tangent(ifFalse), type)));
        return success();
      });
}

/// Whether an address in operand `index` may still be one in the result.
static std::optional<Offsets> addressOffsets(BitOp kind, Operation *op,
                                             unsigned index) {
  if (bitWidth(op->getResult(0).getType()) != 64)
    return std::nullopt;
  Offsets other = possibleValues(op->getOperand(1 - index));
  switch (kind) {
  case BitOp::Add:
    return other;
  case BitOp::Sub:
    return index == 0 ? -other : Offsets::multiples(1);
  case BitOp::And:
    // A small mask extracts a tag; its complement rounds down.
    if (other.isExact() && other.phase >= 0)
      return std::nullopt;
    return other.isExact() ? -Offsets::elements(1, -other.phase)
                           : Offsets::multiples(1);
  case BitOp::Or:
    return other.isExact() && other.phase >= 0
               ? Offsets::elements(1, other.phase + 1)
               : Offsets::multiples(1);
  case BitOp::Xor:
    if (other.isExact() && other.phase >= 0)
      return Offsets::multiples(1);
    return std::nullopt;
  }
  return std::nullopt;
}

static void describeBinary(FlowBuilder &flow, Operation *op, BitOp kind) {
  for (unsigned i : {0, 1}) {
    flow.moveBits(op->getOperand(i), op->getResult(0), idiomOf(kind, op, i));
    if (std::optional<Offsets> offsets = addressOffsets(kind, op, i))
      flow.offset(op->getOperand(i), *offsets, op->getResult(0));
  }
}

/// A shadow keeps its distance from its primal, whatever is added or masked.
static LogicalResult linearizeBinary(RuleBuilder &b, Operation *op,
                                     BitOp kind) {
  Value result = op->getResult(0);
  if (b.hasShadow(result)) {
    Value shadow = b.primal(result);
    for (unsigned i : {0, 1}) {
      Value operand = op->getOperand(i);
      if (!b.hasShadow(operand) || !addressOffsets(kind, op, i))
        continue;
      Value distance =
          arith::SubIOp::create(b, b.shadow(operand), b.primal(operand));
      if (kind == BitOp::Sub && i == 1)
        shadow = arith::SubIOp::create(b, shadow, distance);
      else
        shadow = arith::AddIOp::create(b, shadow, distance);
    }
    b.setShadow(result, shadow);
  }
  return linearizeBitIdiom(b, op);
}

template <typename Op, BitOp kind>
static void attachBinaryRule(MLIRContext *context) {
  attachRule<Op>(
      context, [](FlowBuilder &flow, Op op) { describeBinary(flow, op, kind); },
      [](RuleBuilder &b, Op op) { return linearizeBinary(b, op, kind); });
}

/// Shifts and changes of width move whole f32 lanes, when they pack or unpack.
template <typename Op, int direction>
static void attachShiftRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Operation *op) {
        Value source = op->getOperand(0), result = op->getResult(0);
        std::optional<int> shift = constantShift(op, direction);
        if (!shift) {
          for (Value operand : op->getOperands())
            flow.scramble(operand, result);
          // Unlike a product, any shift may be a trick on a float.
          return flow.moveBits(source, result, {});
        }
        flow.moveBits(source, result, laneMove(source, result, *shift));
      },
      [](RuleBuilder &b, Operation *op) {
        return linearizeLaneMove(b, op,
                                 constantShift(op, direction).value_or(0));
      });
}

template <typename... Ops>
static void attachConversionRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         flow.convert(op->getOperand(0), op->getResult(0));
       },
       [](RuleBuilder &, Operation *) { return success(); }),
   ...);
}

template <typename Op>
static void attachRegroupTranspose(MLIRContext *context) {
  attachTranspose<Op>(context, [](TransposeBuilder &b, Op op) {
    Value source = op->getOperand(0);
    b.accumulate(source, isa<LLVM::BitcastOp>(*op)
                             ? b.reshape(b.adjoint(op), source.getType())
                             : b.convert(b.adjoint(op), source.getType()));
  });
}

void ad::attachLLVMIntegerRules(MLIRContext *context) {
  using namespace LLVM;
  attachCastRules<BitcastOp, PtrToIntOp, IntToPtrOp, FreezeOp, SSACopyOp,
                  ExpectOp>(context);
  attachSelectRule<SelectOp>(context);
  attachBinaryRule<AddOp, BitOp::Add>(context);
  attachBinaryRule<SubOp, BitOp::Sub>(context);
  attachBinaryRule<AndOp, BitOp::And>(context);
  attachBinaryRule<OrOp, BitOp::Or>(context);
  attachBinaryRule<XOrOp, BitOp::Xor>(context);
  attachShiftRule<ShlOp, 1>(context);
  attachShiftRule<LShrOp, -1>(context);
  attachShiftRule<AShrOp, -1>(context);
  attachShiftRule<TruncOp, 0>(context);
  attachShiftRule<ZExtOp, 0>(context);
  attachShiftRule<SExtOp, 0>(context);
  attachConversionRules<SIToFPOp, UIToFPOp>(context);
  attachConstantRule<ICmpOp>(context);
  attachRule<PtrMaskOp>(
      context,
      [](FlowBuilder &flow, PtrMaskOp op) {
        flow.offset(op.getPtr(), Offsets::multiples(1), op);
      },
      [](RuleBuilder &b, PtrMaskOp op) {
        Type type = op.getMask().getType();
        Value distance = arith::SubIOp::create(
            b, PtrToIntOp::create(b, type, b.primal(op)),
            PtrToIntOp::create(b, type, b.primal(op.getPtr())));
        b.setShadow(op,
                    GEPOp::create(b, op.getType(), b.getI8Type(),
                                  b.shadow(op.getPtr()), ValueRange(distance)));
        return success();
      });
  attachRegroupTranspose<BitcastOp>(context);
}

void ad::attachArithIntegerRules(MLIRContext *context) {
  using namespace arith;
  attachCastRules<BitcastOp, IndexCastOp, IndexCastUIOp>(context);
  attachSelectRule<SelectOp>(context);
  attachBinaryRule<AddIOp, BitOp::Add>(context);
  attachBinaryRule<SubIOp, BitOp::Sub>(context);
  attachBinaryRule<AndIOp, BitOp::And>(context);
  attachBinaryRule<OrIOp, BitOp::Or>(context);
  attachBinaryRule<XOrIOp, BitOp::Xor>(context);
  attachShiftRule<ShLIOp, 1>(context);
  attachShiftRule<ShRUIOp, -1>(context);
  attachShiftRule<ShRSIOp, -1>(context);
  attachShiftRule<TruncIOp, 0>(context);
  attachShiftRule<ExtUIOp, 0>(context);
  attachShiftRule<ExtSIOp, 0>(context);
  attachConversionRules<SIToFPOp, UIToFPOp>(context);
  attachConstantRule<CmpIOp>(context);

  // The transposes of what LinearBuilder makes.
  attachRegroupTranspose<ExtFOp>(context);
  attachRegroupTranspose<TruncFOp>(context);
  attachTranspose<AddFOp>(context, [](TransposeBuilder &b, AddFOp op) {
    b.accumulate(op.getLhs(), b.adjoint(op));
    b.accumulate(op.getRhs(), b.adjoint(op));
  });
  attachTranspose<NegFOp>(context, [](TransposeBuilder &b, NegFOp op) {
    b.accumulate(op.getOperand(), b.negate(b.adjoint(op)));
  });
  attachTranspose<SelectOp>(context, [](TransposeBuilder &b, SelectOp op) {
    Value condition = b.primal(op.getCondition());
    b.accumulate(op.getTrueValue(), b.select(condition, b.adjoint(op), {}));
    b.accumulate(op.getFalseValue(), b.select(condition, {}, b.adjoint(op)));
  });
}
