# Static, so that the libraries need no Boost at run time.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

solder_layer(solder_sim Accesses.cpp Cluster.cpp Fiber.cpp GlobalRaces.cpp SimDevice.cpp
             SimulatedKernel.cpp TensorCores.cpp Tiles.cpp)
target_link_libraries(solder_sim PUBLIC solder_device solder_host PRIVATE Boost::context)

# These sanitizers keep a shadow of each stack, which fibers that are copied and dropped would leave
# wrong.
set_source_files_properties(Accesses.cpp Cluster.cpp Fiber.cpp TensorCores.cpp Tiles.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=address,thread)
