# The headers for users are compiled in, so that -fplugin= needs no -I.
set(headers "")
foreach(name ad.h ad.hpp enzyme/enzyme)
  set(path ${PROJECT_SOURCE_DIR}/include/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND headers "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT Headers.inc CONTENT "@headers@" @ONLY)

# opt and lld cannot load Clang's library, so the plugin does not link it: it
# refers weakly to what Clang has already loaded.
find_program(MLIR_AD_OBJCOPY llvm-objcopy HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_library(ADPluginClang OBJECT Clang.cpp)
target_include_directories(ADPluginClang PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ClangWeak.o
  COMMAND ${MLIR_AD_OBJCOPY} --wildcard --weaken-symbol=*5clang*
          $<TARGET_OBJECTS:ADPluginClang> ClangWeak.o
  DEPENDS ADPluginClang $<TARGET_OBJECTS:ADPluginClang>
  VERBATIM)

add_library(ADPlugin MODULE ClangWeak.o EnzymeOptions.cpp Plugin.cpp
            Prefetch.cpp VectorMath.cpp)
set_target_properties(ADPlugin PROPERTIES PREFIX "")
target_compile_definitions(ADPlugin PRIVATE MLIR_AD_VERSION="${PROJECT_VERSION}")

# Loading the shared MLIR would add 20 to 40 ms to every compilation, so the
# plugin has its own copy of the parts that it uses.
get_property(upstream GLOBAL PROPERTY MLIR_ALL_LIBS)
foreach(part ${upstream})
  get_target_property(type ${part} TYPE)
  if(type MATCHES "STATIC|SHARED" AND NOT part STREQUAL "MLIR")
    list(APPEND mlir_parts $<TARGET_FILE:${part}>)
  endif()
endforeach()
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
add_dependencies(ADPlugin MLIRAD)
target_link_libraries(ADPlugin PRIVATE $<TARGET_FILE:MLIRAD> -Wl,--start-group
                      ${mlir_parts} -Wl,--end-group LLVM ${CMAKE_DL_LIBS})
target_link_options(ADPlugin PRIVATE LINKER:--as-needed,--gc-sections,-Bsymbolic-functions
                    LINKER:--version-script=${exports})
set_target_properties(ADPlugin PROPERTIES LINK_DEPENDS ${exports})
