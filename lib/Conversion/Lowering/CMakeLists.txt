# The runtime is written in MLIR and compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Runtime.mlir Widths.mlir)
file(READ Runtime.mlir runtime)
file(READ Widths.mlir widths)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/Conversion/Runtime.mlir.inc
     CONTENT "R\"mlir(@runtime@@widths@)mlir\"\n" @ONLY)

mlir_ad_sources(
  Allocas.cpp
  Bufferize.cpp
  DebugScopes.cpp
  LowerADOps.cpp
  LowerBlockOps.cpp
  LowerLinearOps.cpp
  LowerTapeOps.cpp
  LowerToLLVM.cpp
  MathToLibm.cpp
  Pipelines.cpp
  Runtime.cpp
  StructuredToBranches.cpp
  Unwinding.cpp
  WordPairs.cpp
  Words.cpp)
