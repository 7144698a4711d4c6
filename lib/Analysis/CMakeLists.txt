mlir_ad_sources(ActivityAnalysis.cpp BlockLayout.cpp ByteSwaps.cpp Facts.cpp FlowGraph.cpp
                Members.cpp Messages.cpp Problems.cpp Remarks.cpp Solver.cpp Threads.cpp Traces.cpp Widths.cpp)
