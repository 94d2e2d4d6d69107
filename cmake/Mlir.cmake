# LLVM and MLIR as static archives. Their own CMake targets would pull in the shared libLLVM.

find_program(SOLDER_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
function(solder_llvm_config variable)
  execute_process(COMMAND ${SOLDER_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

solder_llvm_config(llvm_version --version)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "Solder needs LLVM and MLIR 22, but ${SOLDER_LLVM_CONFIG} is "
                      "${llvm_version}. Set SOLDER_LLVM_CONFIG, or run tools/run.sh.")
endif()
solder_llvm_config(SOLDER_LLVM_BIN_DIR --bindir)
solder_llvm_config(SOLDER_LLVM_INCLUDE_DIR --includedir)
solder_llvm_config(llvm_library_dir --libdir)
solder_llvm_config(llvm_archives --link-static --libfiles nvptx native orcjit passes linker
                   frontendopenmp symbolize)
file(GLOB mlir_archives ${llvm_library_dir}/libMLIR*.a)
find_library(SOLDER_ZSTD NAMES libzstd.a zstd REQUIRED)
find_package(ZLIB REQUIRED)

add_library(solder_mlir INTERFACE)
target_include_directories(solder_mlir SYSTEM INTERFACE ${SOLDER_LLVM_INCLUDE_DIR}
                                                        ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(solder_mlir INTERFACE -Wl,--start-group ${mlir_archives} ${llvm_archives}
                      -Wl,--end-group ${SOLDER_ZSTD} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})

# solder_tablegen(FILE.td OUTPUT GENERATOR-FLAGS...): OUTPUT is included by its path from the root.
add_custom_target(solder_generated)
function(solder_tablegen source output)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(path ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
  cmake_path(GET path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  add_custom_command(
    OUTPUT ${path} DEPENDS ${source} DEPFILE ${path}.d
    COMMAND ${SOLDER_LLVM_BIN_DIR}/mlir-tblgen ${ARGN} -I${SOLDER_LLVM_INCLUDE_DIR}
            -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed
            -o ${path} -d ${path}.d)
  string(MAKE_C_IDENTIFIER "solder_${folder}_${output}" target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(solder_generated ${target})
endfunction()

# solder_use_mlir(TARGET): the first such target builds the precompiled header for all of them.
function(solder_use_mlir target)
  target_link_libraries(${target} PRIVATE solder_mlir)
  target_compile_definitions(${target} PRIVATE SOLDER_USES_MLIR)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON SOLDER_USES_MLIR ON)
  add_dependencies(${target} solder_generated)
  get_property(owner GLOBAL PROPERTY SOLDER_PRECOMPILED_HEADER_OWNER)
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/dialects/Precompiled.h)
    set_property(GLOBAL PROPERTY SOLDER_PRECOMPILED_HEADER_OWNER ${target})
  endif()
endfunction()
