mlir_ad_sources(Expand.cpp LinalgOps.cpp TensorOps.cpp VectorOps.cpp)
