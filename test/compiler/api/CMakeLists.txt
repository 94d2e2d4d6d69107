solder_test(api-tests ArrayApiTest.cpp AssignTest.cpp CApiTest.cpp CompileTest.cpp EmbeddingTest.cpp
            FilesTest.cpp IndexingTest.cpp LazyTest.cpp PackingTest.cpp ProfileTest.cpp
            OrderingTest.cpp ProductTest.cpp RoundingTest.cpp ScatterTest.cpp ScopesTest.cpp
            StreamsTest.cpp TensorTest.cpp ThreadsTest.cpp TraceBuilderTest.cpp
            LIBS Solder::solder Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(api-tests SYSTEM PRIVATE ${SOLDER_CUDA_INCLUDE_DIR}
                                                    ${SOLDER_DLPACK_INCLUDE_DIR})

add_library(nvtx-spy MODULE NvtxSpy.cpp)
target_include_directories(nvtx-spy SYSTEM PRIVATE ${SOLDER_CUDA_INCLUDE_DIR})
add_dependencies(api-tests nvtx-spy)
set_source_files_properties(ScopesTest.cpp PROPERTIES COMPILE_OPTIONS -g1
                            COMPILE_DEFINITIONS SOLDER_NVTX_SPY="$<TARGET_FILE:nvtx-spy>")

# The headers must suit each compiler that a host program might use.
set(includes -I${PROJECT_SOURCE_DIR}/compiler/api/include -I${PROJECT_SOURCE_DIR}/runtime/include
             -idirafter ${SOLDER_DLPACK_INCLUDE_DIR})
set(example ${PROJECT_SOURCE_DIR}/docs/examples/conjugate-gradients.cpp)
set(strict -fsyntax-only -Wall -Wextra -Wpedantic -Werror)
add_test(NAME api-headers/c COMMAND ${CMAKE_C_COMPILER} -std=c99 ${strict} ${includes} -x c
                                    ${PROJECT_SOURCE_DIR}/compiler/api/include/solder/c_api.h)
find_program(SOLDER_GXX g++)
if(SOLDER_GXX)
  add_test(NAME api-headers/g++ COMMAND ${SOLDER_GXX} -std=c++17 ${strict} ${includes} ${example})
  add_test(NAME api-headers/array-api COMMAND ${SOLDER_GXX} -std=c++17 ${strict} ${includes}
                                              -include solder/array_api.h -x c++ /dev/null)
endif()
find_program(SOLDER_NVCC nvcc HINTS ${SOLDER_CUDA_INCLUDE_DIR}/../bin)
if(SOLDER_GXX AND SOLDER_NVCC)
  list(SUBLIST includes 0 2 own_includes)
  add_test(NAME api-headers/nvcc COMMAND ${SOLDER_NVCC} -std=c++17 -Werror all-warnings -x cu -c
                                         ${own_includes} ${example} -o headers.o)
endif()
