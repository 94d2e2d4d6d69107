find_file(SOLDER_LIBDEVICE libdevice.10.bc
  HINTS ENV CUDA_HOME ENV CUDA_PATH ${CMAKE_PREFIX_PATH} PATHS /usr/local/cuda /usr/lib/cuda
  PATH_SUFFIXES nvvm/libdevice DOC "NVIDIA's math library as bitcode" REQUIRED)
set_source_files_properties(Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS SOLDER_LIBDEVICE="${SOLDER_LIBDEVICE}" OBJECT_DEPENDS ${SOLDER_LIBDEVICE})

solder_layer(solder_codegen
  Callers.cpp Compile.cpp Faults.cpp HostImage.cpp HostLinker.cpp Import.cpp Isolation.cpp
  KernelNames.cpp LineInfo.cpp LlvmPasses.cpp
  LowerGathers.cpp LowerProducts.cpp LowerRandom.cpp LowerReductions.cpp LowerScans.cpp LowerScatters.cpp
  LowerSelections.cpp LowerViews.cpp PlanBuilder.cpp Ptx.cpp Reports.cpp Rounding.cpp ScalarBody.cpp
  Scattered.cpp Sorter.cpp SpecialFunctions.cpp TensorBuilder.cpp UpdatesInPlace.cpp)
target_link_libraries(solder_codegen PUBLIC solder_trace
                                     PRIVATE solder_device solder_pipeline solder_host)
target_link_options(solder_codegen INTERFACE LINKER:--wrap=malloc LINKER:--undefined=__wrap_malloc)
solder_use_mlir(solder_codegen)
