solder_layer(solder_cpu CpuDevice.cpp Threads.cpp VectorMath.cpp)
target_link_libraries(solder_cpu PUBLIC solder_device solder_host Threads::Threads ${CMAKE_DL_LIBS})
