mlir_ad_sources(ActivityAnalysis.cpp BlockLayout.cpp Facts.cpp FlowGraph.cpp
                Problems.cpp Remarks.cpp Solver.cpp)
