mlir_ad_sources(ADDialect.cpp InternalOps.cpp LinearBuilder.cpp Offsets.cpp
                RequestOps.cpp Zeros.cpp)
