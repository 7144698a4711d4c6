# What a wheel holds, taken from the build in MLIR_AD_BUILD.

get_filename_component(root ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)
install(DIRECTORY ${root}/python/mlir_ad DESTINATION . COMPONENT Wheel
        PATTERN __pycache__ EXCLUDE)
install(PROGRAMS ${MLIR_AD_BUILD}/python/mlir_ad/_native.${Python3_SOABI}.so
        DESTINATION mlir_ad COMPONENT Wheel)
install(PROGRAMS ${MLIR_AD_BUILD}/lib/ADPlugin.so ${MLIR_AD_BUILD}/lib/ADDialectPlugin.so
        DESTINATION mlir_ad/lib COMPONENT Wheel)
install(FILES ${root}/include/ad.h ${root}/include/ad.hpp
        DESTINATION mlir_ad/include COMPONENT Wheel)
install(DIRECTORY ${root}/include/enzyme DESTINATION mlir_ad/include COMPONENT Wheel)
install(PROGRAMS ${MLIR_AD_BUILD}/bin/ad-opt DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT Wheel)
