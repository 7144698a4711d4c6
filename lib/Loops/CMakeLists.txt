mlir_ad_runtime(LoopsRuntime Checkpoints.cpp Runtime/Runtime.c Runtime/Watched.h)
mlir_ad_sources(Checkpoints.cpp Fuse.cpp Interchange.cpp LockStep.cpp Outline.cpp
                Recurrences.cpp Versions.cpp)
