# One file serves mlir-opt as well as Clang, opt and lld.
target_sources(ADPlugin PRIVATE MLIRPlugin.cpp)
