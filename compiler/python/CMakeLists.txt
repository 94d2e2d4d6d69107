# The extension module solder._core. The package is laid out in <build>/python, ready to import.

# A wheel for Python 3.12 or later asks for the stable ABI's component. Without it, nanobind ignores
# STABLE_ABI.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(solder_python STABLE_ABI NB_SUPPRESS_WARNINGS
  bindings/ArrayApi.cpp
  bindings/Docstrings.cpp
  bindings/DTypes.cpp
  bindings/Export.cpp
  bindings/Files.cpp
  bindings/Function.cpp
  bindings/Import.cpp
  bindings/Indexing.cpp
  bindings/Module.cpp
  bindings/Ops.cpp
  bindings/Profile.cpp
  bindings/Program.cpp
  bindings/Size.cpp
  bindings/Sources.cpp
  bindings/Tensor.cpp)
target_include_directories(solder_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(solder_python PRIVATE solder)

set(package ${PROJECT_BINARY_DIR}/python/solder)
set_target_properties(solder_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN)

set_property(TARGET solder_python PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/write_ops.py)
set(generated ${package}/_ops.py ${package}/_ops.pyi)
add_custom_command(TARGET solder_python POST_BUILD BYPRODUCTS ${generated}
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_ops.py ${package})

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/solder solder/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/solder/${source} ${package}/${source} SYMBOLIC)
endforeach()

# Lets torch.compile find the back end by name from the build folder too.
set(metadata ${PROJECT_BINARY_DIR}/python/solder_jit.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: solder-jit\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nsolder = solder.torch:backend\n")

# A wheel can't hold links, so it gets the library once, under the name that the module asks for.
if(SKBUILD)
  set_property(TARGET solder PROPERTY VERSION)
  set_property(TARGET solder PROPERTY SOVERSION)
  install(TARGETS solder_python solder LIBRARY DESTINATION solder COMPONENT python)
  install(FILES ${generated} DESTINATION solder COMPONENT python)
  # From tools/notices.sh, for a wheel that is handed on.
  install(FILES ${SOLDER_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endif()
