# In Python, since the files under test should come from the libraries that people save them with.
find_package(Python 3.11 COMPONENTS Interpreter)
if(NOT Python_FOUND)
  return()
endif()
find_program(SOLDER_PTXAS ptxas HINTS ${SOLDER_CUDA_INCLUDE_DIR}/../bin)

set(environment ${SOLDER_TEST_ENVIRONMENT} SOLDER_TOOL=$<TARGET_FILE:solder-cli>
                SOLDER_LIBRARY=$<TARGET_FILE:solder> SOLDER_PTXAS=${SOLDER_PTXAS}
                SOLDER_LLM=$<TARGET_FILE:example-llm>)
foreach(name files help inspect llm plans ptxas run bench tidy)
  add_test(NAME tools/${name} COMMAND Python::Interpreter -m pytest -q -rs -p no:cacheprovider
                                      ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  # pytest exits with 5 when a whole file is skipped for want of a package or a program.
  set_tests_properties(tools/${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900
    SKIP_RETURN_CODE 5 SKIP_REGULAR_EXPRESSION "No module named pytest")
endforeach()
# The sanitizers need more address space than the tests of large files allow.
set_tests_properties(tools/bench tools/files tools/llm PROPERTIES LABELS python)
