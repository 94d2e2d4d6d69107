cmake_minimum_required(VERSION 3.25)
project(Solder VERSION 0.1.0 DESCRIPTION "A JIT tensor-expression fusion compiler" LANGUAGES C CXX)

option(SOLDER_BUILD_TOOLS "Build solder and solder-opt" ${PROJECT_IS_TOP_LEVEL})
option(SOLDER_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(SOLDER_BUILD_PYTHON "Build the Python module" OFF)

include(cmake/Settings.cmake)
include(cmake/Mlir.cmake)

# One target a layer. Each depends only on those above it here.
add_subdirectory(runtime)
add_subdirectory(compiler/trace)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(compiler/codegen)
add_subdirectory(compiler/jit)
add_subdirectory(compiler/api)

if(SOLDER_BUILD_PYTHON)
  add_subdirectory(compiler/python)
endif()
if(SOLDER_BUILD_TOOLS OR SOLDER_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(SOLDER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
