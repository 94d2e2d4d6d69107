if(NOT SOLDER_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  add_test(NAME python.${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -rs ${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # pytest gives 5 when a file is skipped whole, for want of an optional package.
  set_tests_properties(python.${name} PROPERTIES TIMEOUT 1200 SKIP_RETURN_CODE 5
    ENVIRONMENT "${SOLDER_TEST_ENVIRONMENT};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endforeach()
