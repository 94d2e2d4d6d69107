find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Google Benchmark is missing, so solder-host-bench is left out")
  return()
endif()

add_executable(solder-host-bench Calls.cpp Compiling.cpp)
target_include_directories(solder-host-bench SYSTEM PRIVATE ${SOLDER_CUDA_INCLUDE_DIR})
target_link_libraries(solder-host-bench PRIVATE Solder::solder benchmark::benchmark_main
                                                ${CMAKE_DL_LIBS})
