add_subdirectory(base)

solder_layer(solder_device Counters.cpp Device.cpp Mutex.cpp Waiting.cpp)
target_link_libraries(solder_device PUBLIC solder_base Threads::Threads)

add_subdirectory(host)
add_subdirectory(cpu)
add_subdirectory(sim)
add_subdirectory(cuda)

find_path(SOLDER_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

solder_layer(solder_runtime
  CBoundary.cpp Call.cpp IndexErrors.cpp Registry.cpp SiteTags.cpp
  aot/StoredProgram.cpp
  exec/Dispatcher.cpp exec/Executable.cpp exec/Matching.cpp exec/Operands.cpp exec/PlanList.cpp
  exec/Replays.cpp exec/SizeBinder.cpp exec/Shapes.cpp exec/Workspaces.cpp
  file/Archive.cpp file/Files.cpp file/PlanChecks.cpp file/PlanFile.cpp)
target_include_directories(solder_runtime SYSTEM PUBLIC ${SOLDER_DLPACK_INCLUDE_DIR})
target_link_libraries(solder_runtime PUBLIC solder_device solder_host
                                     PRIVATE solder_cpu solder_cuda solder_sim)

# libsolder-runtime.so runs plan files. It is never unloaded, since its devices and their threads
# live until the process ends.
add_library(solder-runtime SHARED aot/RuntimeApi.cpp)
add_library(Solder::runtime ALIAS solder-runtime)
target_include_directories(solder-runtime
  INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(solder-runtime PRIVATE solder_runtime)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/aot/Exports.map)
target_link_options(solder-runtime PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(solder-runtime PROPERTIES EXPORT_NAME runtime LINK_DEPENDS ${exports})
