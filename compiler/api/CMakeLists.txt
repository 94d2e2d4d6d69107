add_library(solder SHARED
  Allocation.cpp Assign.cpp At.cpp Attention.cpp CApi.cpp Carried.cpp Claim.cpp Composites.cpp
  Copy.cpp DeadBuffers.cpp Device.cpp DLPack.cpp Einsum.cpp Eval.cpp Evaluation.cpp Exit.cpp
  Extents.cpp Files.cpp Function.cpp Graph.cpp Handle.cpp Host.cpp Memory.cpp Numbers.cpp
  OlderLibc.cpp Ops.cpp Profile.cpp Random.cpp Reads.cpp Record.cpp Scopes.cpp Settings.cpp
  Shape.cpp Sharing.cpp Slabs.cpp Slices.cpp Specializer.cpp StreamState.cpp Tensor.cpp
  TraceBuilder.cpp Value.cpp Windows.cpp
  standard/Axes.cpp standard/Creation.cpp standard/DataShapes.cpp standard/DTypes.cpp
  standard/Elementwise.cpp standard/Statistics.cpp)
add_library(Solder::solder ALIAS solder)
target_include_directories(solder PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                         $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
target_compile_features(solder INTERFACE cxx_std_17)
target_link_libraries(solder PRIVATE solder_jit solder_report solder_tensor_files solder_trace)
set_property(SOURCE Settings.cpp PROPERTY COMPILE_DEFINITIONS SOLDER_VERSION="${PROJECT_VERSION}")

# LLVM stays hidden, so that a host may hold another copy. The library is never unloaded, since
# threads and CUDA graphs may still refer to its code.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(solder PRIVATE LINKER:--version-script=${exports} LINKER:--exclude-libs,ALL
                                   LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
# See Exit.cpp.
target_link_options(solder PRIVATE LINKER:--wrap=__cxa_atexit LINKER:--wrap=atexit)
# See OlderLibc.cpp.
target_link_options(solder PRIVATE LINKER:--wrap=arc4random)
set_target_properties(solder PROPERTIES LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR})
