// Lowers scf to cf, with counted loops in the form that LLVM vectorises.

#include "Steps.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Rewrite/PatternApplicator.h"

using namespace mlir;
using namespace mlir::ad;

/// Unlike upstream's lowering, says that the increment does not wrap. Without
/// that, LLVM finds no trip count for a loop that is narrow or has a step.
static LogicalResult lowerFor(scf::ForOp loop, PatternRewriter &rewriter) {
  Location loc = loop.getLoc();
  Block *before = loop->getBlock();
  Block *after = rewriter.splitBlock(before, loop->getIterator());
  Block *header = &loop.getRegion().front();
  Block *body = rewriter.splitBlock(header, header->begin());
  Operation *yield = loop.getRegion().back().getTerminator();
  rewriter.inlineRegionBefore(loop.getRegion(), after);
  Value index = header->getArgument(0);
  bool isUnsigned = loop.getUnsignedCmp();

  rewriter.setInsertionPointToEnd(before);
  SmallVector<Value> operands{loop.getLowerBound()};
  llvm::append_range(operands, loop.getInitArgs());
  cf::BranchOp::create(rewriter, loc, header, operands);

  rewriter.setInsertionPointToEnd(header);
  Value more = arith::CmpIOp::create(rewriter, loc,
                                     isUnsigned ? arith::CmpIPredicate::ult
                                                : arith::CmpIPredicate::slt,
                                     index, loop.getUpperBound());
  cf::CondBranchOp::create(rewriter, loc, more, body, after);

  rewriter.setInsertionPoint(yield);
  operands = {arith::AddIOp::create(rewriter, loc, index, loop.getStep(),
                                    isUnsigned
                                        ? arith::IntegerOverflowFlags::nuw
                                        : arith::IntegerOverflowFlags::nsw)};
  llvm::append_range(operands, yield->getOperands());
  auto latch = cf::BranchOp::create(rewriter, loc, header, operands);
  for (NamedAttribute attribute : loop->getDiscardableAttrs())
    if (isa<LLVM::LoopAnnotationAttr>(attribute.getValue()))
      latch->setAttr("loop_annotation", attribute.getValue());
  rewriter.eraseOp(yield);
  rewriter.replaceOp(loop, header->getArguments().drop_front());
  return success();
}

static bool isStructured(Operation *op) {
  return isa<scf::ForallOp, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
             scf::ParallelOp, scf::WhileOp, scf::ExecuteRegionOp>(op);
}

/// Each pattern moves the rest of its block to a new one. Upstream's drivers
/// start with the first op, which takes quadratic time; this starts with the
/// last.
LogicalResult mlir::ad::lowerStructuredControlFlow(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  patterns.add(lowerFor, /*benefit=*/10);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(context);
  // A parallel loop becomes other structured ops, which need another round.
  for (bool mayRemain = true; std::exchange(mayRemain, false);) {
    SmallVector<Operation *> ops;
    module.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
      if (isStructured(op))
        ops.push_back(op);
      if (!isa<scf::ForallOp, scf::ParallelOp>(op))
        return WalkResult::advance();
      mayRemain = true;
      return WalkResult::skip();
    });
    for (Operation *op : ops) {
      rewriter.setInsertionPoint(op);
      if (failed(applicator.matchAndRewrite(op, rewriter)))
        return op->emitOpError("cannot be lowered to branches");
    }
  }
  return success();
}
