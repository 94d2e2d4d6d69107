find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# Apart from the compiler, so that the fuzzers needn't link LLVM.
solder_layer(solder_tensor_files HostTensor.cpp Npy.cpp Safetensors.cpp)
target_link_libraries(solder_tensor_files PUBLIC solder_base
                                          PRIVATE solder_trace nlohmann_json::nlohmann_json)

solder_layer(solder_commands Arguments.cpp Bench.cpp Compile.cpp DeviceTensors.cpp Explanation.cpp
             Files.cpp Inputs.cpp Inspect.cpp Run.cpp)
target_link_libraries(solder_commands PUBLIC solder_jit solder_trace solder_tensor_files)

add_executable(solder-cli Main.cpp)
set_target_properties(solder-cli PROPERTIES OUTPUT_NAME solder)
target_compile_definitions(solder-cli PRIVATE SOLDER_VERSION="${PROJECT_VERSION}")
target_link_libraries(solder-cli PRIVATE solder_commands CLI11::CLI11)
