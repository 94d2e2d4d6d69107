find_package(GTest REQUIRED)
include(GoogleTest)

# Tests never read or write the user's own caches.
set(SOLDER_TEST_ENVIRONMENT "SOLDER_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache")

# solder_test(NAME SOURCES... [LIBS targets...]): a GoogleTest program, bin/NAME, with a CTest entry
# for each of its tests. CTest reports a GTEST_SKIP() as skipped. The macros SOLDER_SOURCE_DIR and
# SOLDER_BINARY_DIR name the project's folders.
function(solder_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBS")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBS} GTest::gmock GTest::gtest_main)
  # Paths in macros would differ between checkouts, so only the files that use them get them, and
  # the others stay shareable through ccache.
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS arg_SOURCES)
    file(STRINGS ${source} uses REGEX "SOLDER_(SOURCE|BINARY)_DIR")
    if(uses)
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS
        SOLDER_SOURCE_DIR="${PROJECT_SOURCE_DIR}" SOLDER_BINARY_DIR="${PROJECT_BINARY_DIR}")
    endif()
  endforeach()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES ENVIRONMENT ${SOLDER_TEST_ENVIRONMENT} TIMEOUT 600)
endfunction()

solder_add_subfolders()

foreach(folder dialects passes)
  add_test(NAME lit/${folder}
    COMMAND ${SOLDER_LLVM_BIN_DIR}/lit -v -Dbin=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
            -Dllvm=${SOLDER_LLVM_BIN_DIR} -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/lit
            ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endforeach()
