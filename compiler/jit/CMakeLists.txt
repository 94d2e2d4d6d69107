find_package(nlohmann_json 3.11 REQUIRED)

solder_layer(solder_jit CompileLog.cpp DiskCache.cpp FiniteCheck.cpp Options.cpp Parallel.cpp
             PlanCache.cpp Program.cpp Request.cpp TestBench.cpp Tuner.cpp Winners.cpp)
target_link_libraries(solder_jit PUBLIC solder_codegen solder_runtime
                                 PRIVATE nlohmann_json::nlohmann_json)
# The disk cache tells builds apart by this.
target_link_options(solder_jit INTERFACE LINKER:--build-id)
