# find_package(Solder): the targets Solder::solder and Solder::runtime.

if(TARGET Solder::solder)
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/SolderTargets.cmake)

# Only <solder/c_api.h> and <solder/runtime.h> include DLPack's header, so it may be absent.
find_path(SOLDER_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(SOLDER_DLPACK_INCLUDE_DIR)
  set_property(TARGET Solder::solder Solder::runtime
               APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${SOLDER_DLPACK_INCLUDE_DIR})
endif()
