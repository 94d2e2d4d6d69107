# Without the precompiled header, which is built with a library's flags.
add_executable(solder-opt Main.cpp)
target_link_libraries(solder-opt PRIVATE solder_pipeline solder_mlir)
add_dependencies(solder-opt solder_generated)
