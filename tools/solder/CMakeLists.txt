find_package(CLI11 2.1 REQUIRED)

# Apart from the commands, so that the fuzzers needn't link LLVM.
solder_layer(solder_host_tensors HostTensor.cpp TensorFormats.cpp)
target_link_libraries(solder_host_tensors PUBLIC solder_tensor_files)

solder_layer(solder_commands Arguments.cpp Bench.cpp Checkpoint.cpp Compile.cpp Devices.cpp
             DeviceTensors.cpp Drawing.cpp Files.cpp Inputs.cpp Inspect.cpp Intermediates.cpp
             PlanListing.cpp ProgramFile.cpp Run.cpp Runner.cpp Summary.cpp)
target_link_libraries(solder_commands PUBLIC solder_report solder_trace solder_host_tensors
                                      PRIVATE solder_cpu)

add_executable(solder-cli Main.cpp)
set_target_properties(solder-cli PROPERTIES OUTPUT_NAME solder)
target_compile_definitions(solder-cli PRIVATE SOLDER_VERSION="${PROJECT_VERSION}")
target_link_libraries(solder-cli PRIVATE solder_commands CLI11::CLI11)
