# Only this test links the stand-in, so the runtime finds it already loaded under the driver's name.
add_library(stand-in-driver SHARED StandInDefaults.cpp StandInDriver.cpp)
set_target_properties(stand-in-driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(stand-in-driver PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(stand-in-driver SYSTEM PUBLIC ${SOLDER_CUDA_INCLUDE_DIR})

solder_test(driver-test SOURCES DriverTest.cpp LIBS solder_runtime stand-in-driver)
# A real driver in LD_LIBRARY_PATH must not come first.
target_link_options(driver-test PRIVATE LINKER:--disable-new-dtags)
