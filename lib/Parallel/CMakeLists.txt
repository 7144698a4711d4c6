mlir_ad_runtime(ParallelRuntime Helpers.cpp Runtime/Runtime.c Runtime/Layout.h
                Runtime/Sums.h Runtime/Waiting.h)

mlir_ad_sources(
  Access.cpp
  Atomics.cpp
  Calls.cpp
  Helpers.cpp
  LinearForm.cpp
  Loops.cpp
  Lower.cpp
  Nests.cpp
  Ops.cpp
  Ordering.cpp
  Prepare.cpp
  Races.cpp
  Ranges.cpp
  Rules.cpp
  Tensors.cpp)
