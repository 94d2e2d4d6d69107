# Compiler and linker settings for every target, and the function that declares a layer.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffunction-sections>")
add_link_options(LINKER:--gc-sections)

# lld links LLVM's archives in a second, where GNU ld takes a minute.
find_program(SOLDER_LLD NAMES ld.lld HINTS /usr/lib/llvm-22/bin)
if(SOLDER_LLD)
  cmake_path(GET SOLDER_LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

# Code that includes MLIR is left out: its headers would poison memory that the uninstrumented
# archives then use.
set(SOLDER_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
if(SOLDER_SANITIZE)
  set(flags -fsanitize=${SOLDER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # That check reads the bytes before a callee, and a generated kernel may start its mapping.
    list(APPEND flags -fno-sanitize=function)
  endif()
  add_compile_options("$<$<NOT:$<BOOL:$<TARGET_PROPERTY:SOLDER_USES_MLIR>>>:${flags}>")
  add_link_options(-fsanitize=${SOLDER_SANITIZE})
endif()

find_package(Threads REQUIRED)

# solder_layer(NAME SOURCES...): an internal static library, whose headers are included by their
# path from the project's root.
function(solder_layer name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                            ${PROJECT_SOURCE_DIR}/runtime/include)
endfunction()

# Adds each folder below the current one that has a CMakeLists.txt.
function(solder_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
