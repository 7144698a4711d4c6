// Lowers scf to cf, with counted loops in the form that LLVM vectorises.

#include "Steps.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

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

LogicalResult mlir::ad::lowerStructuredControlFlow(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  patterns.add(lowerFor, /*benefit=*/10);
  ConversionTarget target(*context);
  target.addIllegalOp<scf::ForallOp, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
                      scf::ParallelOp, scf::WhileOp, scf::ExecuteRegionOp>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(module, target, std::move(patterns));
}
