add_executable(ad-opt ad-opt.cpp EmitLLVM.cpp EmitObject.cpp Input.cpp)
target_link_libraries(ad-opt PRIVATE MLIRAD)
