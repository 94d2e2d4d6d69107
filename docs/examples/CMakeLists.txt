# Each example checks its own results, and is a test on every device.
foreach(name softmax decode conjugate-gradients preprocess sampling particle-in-cell monte-carlo)
  add_executable(example-${name} ${name}.cpp)
  target_link_libraries(example-${name} PRIVATE Solder::solder Threads::Threads)
  foreach(device cpu cuda-sim cuda)
    add_test(NAME example-${name}/${device} COMMAND example-${name} ${device})
    set_tests_properties(example-${name}/${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600
      ENVIRONMENT SOLDER_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache)
  endforeach()
endforeach()

# test/tools/test_llm.py compares this one with transformers.
find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
add_executable(example-llm llm.cpp)
target_link_libraries(example-llm PRIVATE Solder::solder CLI11::CLI11 nlohmann_json::nlohmann_json)

target_include_directories(example-preprocess SYSTEM PRIVATE ${SOLDER_DLPACK_INCLUDE_DIR})

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cublas AND TARGET CUDA::cudart_static)
  target_compile_definitions(example-decode PRIVATE EXAMPLE_HAS_CUBLAS)
  target_link_libraries(example-decode PRIVATE CUDA::cublas CUDA::cudart_static)
endif()
