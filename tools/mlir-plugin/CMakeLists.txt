# mlir-opt needs our code on top of its own copy of MLIR. It reaches this
# library through ADPlugin.so, which has a private copy.
add_library(ADDialectPlugin MODULE MLIRPlugin.cpp)
set_target_properties(ADDialectPlugin PROPERTIES PREFIX "")
target_compile_definitions(ADDialectPlugin PRIVATE MLIR_AD_VERSION="${PROJECT_VERSION}")
target_link_libraries(ADDialectPlugin PRIVATE MLIRAD)

target_sources(ADPlugin PRIVATE Forward.cpp)
add_dependencies(ADPlugin ADDialectPlugin)
