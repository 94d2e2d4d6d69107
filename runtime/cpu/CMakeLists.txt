solder_layer(solder_cpu CpuDevice.cpp PerfMap.cpp Threads.cpp VectorMath.cpp)
target_link_libraries(solder_cpu PUBLIC solder_device solder_host Threads::Threads ${CMAKE_DL_LIBS})

# Built by clang 22 without optimization, this file's calls of libmvec give pow(x, x) for pow(x, y).
set_source_files_properties(VectorMath.cpp PROPERTIES COMPILE_OPTIONS -O2)
