add_library(ADPlugin MODULE Plugin.cpp)
set_target_properties(ADPlugin PROPERTIES PREFIX "")
target_compile_definitions(ADPlugin PRIVATE MLIR_AD_VERSION="${PROJECT_VERSION}")
target_link_libraries(ADPlugin PRIVATE MLIRAD)
