cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C CXX)

if(SOLDER_URL)
  include(FetchContent)
  FetchContent_Declare(Solder GIT_REPOSITORY ${SOLDER_URL} GIT_TAG ${SOLDER_COMMIT})
  FetchContent_MakeAvailable(Solder)
else()
  find_package(Solder 0.1 REQUIRED)
endif()

add_executable(lazy lazy.cpp)
target_link_libraries(lazy PRIVATE Solder::solder)

add_executable(planned planned.c)
target_link_libraries(planned PRIVATE Solder::runtime)
