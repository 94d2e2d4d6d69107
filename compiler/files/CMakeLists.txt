find_package(nlohmann_json 3.11 REQUIRED)

# Apart from the API, so that the fuzzers needn't link LLVM.
solder_layer(solder_tensor_files Folders.cpp Npy.cpp Safetensors.cpp TensorBytes.cpp)
target_link_libraries(solder_tensor_files PUBLIC solder_base
                                          PRIVATE solder_trace nlohmann_json::nlohmann_json)
