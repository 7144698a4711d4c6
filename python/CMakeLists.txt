# The Python package. It is put together in python/mlir_ad of the build tree,
# from where it can be imported, and from where a wheel takes it.

if(SKBUILD)
  set(needed REQUIRED)
endif()
find_package(Python3 3.10 ${needed} COMPONENTS Interpreter Development.Module)
if(Python3_FOUND)
  # The interpreter's own pybind11 suits it best; the system's is the fallback.
  execute_process(COMMAND ${Python3_EXECUTABLE} -m pybind11 --cmakedir
                  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_QUIET)
  set(PYBIND11_NOPYTHON ON)
  find_package(pybind11 2.10 ${needed} CONFIG HINTS ${pybind11_hint})
endif()
if(NOT pybind11_FOUND)
  message(WARNING "The Python package is left out: it needs Python 3.10 or "
                  "later with its headers, and pybind11")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/mlir_ad)
Python3_add_library(ADPython MODULE WITH_SOABI
  native/Bindings.cpp
  native/Checks.cpp
  native/Executable.cpp
  native/Lower.cpp
  native/Memory.cpp
  native/Pointers.cpp
  native/Program.cpp
  native/Signatures.cpp
  native/Trap.cpp)
target_link_libraries(ADPython PRIVATE MLIRAD pybind11::pybind11_headers)
set_source_files_properties(native/Bindings.cpp PROPERTIES COMPILE_DEFINITIONS
  "MLIR_AD_VERSION=\"${PROJECT_VERSION}\";MLIR_AD_CLANG=\"${MLIR_AD_CLANG}\"")
set_target_properties(ADPython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH ${LLVM_LIBRARY_DIR} BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(ADPython ADPlugin ad-opt)

# Links, so that an edit of a Python file needs no build.
file(MAKE_DIRECTORY ${package}/include ${package}/lib)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mlir_ad
     mlir_ad/*.py mlir_ad/*.pyi mlir_ad/py.typed)
file(GLOB stale ${package}/*.py ${package}/*.pyi)
if(stale)
  file(REMOVE ${stale})
endif()
foreach(name ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mlir_ad/${name} ${package}/${name} SYMBOLIC)
endforeach()
foreach(name ad.h ad.hpp enzyme)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/${name} ${package}/include/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ADPlugin.so ${package}/lib/ADPlugin.so SYMBOLIC)

if(SKBUILD)
  set(MLIR_AD_BUILD ${PROJECT_BINARY_DIR})
  include(wheel/Contents.cmake)
endif()

# What the tests, the examples and a wheel need from PyPI, for this interpreter.
set(environment ${PROJECT_BINARY_DIR}/python-env)
add_custom_command(
  OUTPUT ${environment}/ready
  COMMAND ${Python3_EXECUTABLE} -m venv ${environment}
  COMMAND ${environment}/bin/python -m pip install -q --no-compile
          -r ${CMAKE_CURRENT_SOURCE_DIR}/requirements-dev.txt
  COMMAND ${CMAKE_COMMAND} -E touch ${environment}/ready
  DEPENDS requirements-dev.txt
  COMMENT "Installing Python packages in ${environment}"
  VERBATIM)
add_custom_target(python-env DEPENDS ${environment}/ready)

add_custom_target(python-wheel
  COMMAND ${environment}/bin/python -m pip wheel --no-deps --no-build-isolation
          --config-settings=cmake.source-dir=python/wheel
          --config-settings=cmake.define.MLIR_AD_BUILD=${PROJECT_BINARY_DIR}
          --wheel-dir=${PROJECT_BINARY_DIR}/wheel ${PROJECT_SOURCE_DIR}
  VERBATIM USES_TERMINAL)
add_dependencies(python-wheel ADPython python-env)
