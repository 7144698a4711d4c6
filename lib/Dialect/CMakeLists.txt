mlir_ad_sources(ADDialect.cpp InternalOps.cpp RequestOps.cpp)
