mlir_ad_sources(Activity.cpp Explainer.cpp Print.cpp Tape.cpp)
