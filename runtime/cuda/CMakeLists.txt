# Only headers are needed: the driver is loaded at run time.
find_path(SOLDER_CUDA_INCLUDE_DIR cuda.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include
  DOC "The folder that holds cuda.h and nvtx3, from a CUDA toolkit or NVIDIA's wheels"
  REQUIRED)

solder_layer(solder_cuda Assembler.cpp Context.cpp CudaDevice.cpp Driver.cpp Graphs.cpp Modules.cpp
             ProfilerRange.cpp Recordings.cpp)
target_include_directories(solder_cuda SYSTEM PUBLIC ${SOLDER_CUDA_INCLUDE_DIR})
target_link_libraries(solder_cuda PUBLIC solder_device PRIVATE ${CMAKE_DL_LIBS})
