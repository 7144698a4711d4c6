# Float arithmetic, vector lanes and library functions.
mlir_ad_sources(
  ComplexFunctions.cpp
  Expr.cpp
  Formulas.cpp
  Lanes.cpp
  LibraryFunctions.cpp
  LibraryTables.cpp
  MathFunctions.cpp
  MemoryWriters.cpp
  ScalarRules.cpp
  X86Intrinsics.cpp)
