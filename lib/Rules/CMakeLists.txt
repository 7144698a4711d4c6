# Float arithmetic, vector lanes and library functions.
mlir_ad_sources(
  BlasCall.cpp
  BlasRules.cpp
  ComplexFunctions.cpp
  Expr.cpp
  Formulas.cpp
  InlineAssembly.cpp
  JuliaFunctions.cpp
  Lanes.cpp
  LibraryFunctions.cpp
  LibraryTables.cpp
  MathFunctions.cpp
  MemoryWriters.cpp
  RustFunctions.cpp
  ScalarRules.cpp
  X86Intrinsics.cpp
  X86MaskedAccess.cpp)

# Memory, integers, calls, control flow and the ad dialect itself.
mlir_ad_sources(
  ADRules.cpp
  Allocators.cpp
  BitIdioms.cpp
  CallRules.cpp
  IntegerRules.cpp
  MemRefRules.cpp
  PointerRules.cpp
  Rules.cpp
  SCFRules.cpp)

# Tensors, vectors, structured ops and complex numbers.
mlir_ad_sources(
  ArrayRules.cpp
  Arrays.cpp
  BufferizationRules.cpp
  ComplexFormulas.cpp
  ComplexRules.cpp
  LinalgBody.cpp
  LinalgNest.cpp
  LinalgRules.cpp
  LinalgTransposes.cpp
  TensorRules.cpp
  VectorMemoryRules.cpp
  VectorRules.cpp)
