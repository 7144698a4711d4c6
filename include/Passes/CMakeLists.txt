set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name AD)
mlir_ad_generated(MLIRADPassesIncGen)
