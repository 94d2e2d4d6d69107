find_package(nlohmann_json 3.11 REQUIRED)

solder_layer(solder_trace Builder.cpp Clamps.cpp JsonDocument.cpp Load.cpp Names.cpp Origins.cpp
             Outsiders.cpp ProductRules.cpp Promotion.cpp ReductionRules.cpp Rules.cpp Save.cpp ScanRules.cpp
             ScatterRules.cpp SelectionRules.cpp SizeRules.cpp ViewRules.cpp
             Wording.cpp)
target_link_libraries(solder_trace PUBLIC solder_base PRIVATE nlohmann_json::nlohmann_json)
# For the tables of ops, which the public headers are declared from too.
target_include_directories(solder_trace PUBLIC ${PROJECT_SOURCE_DIR}/compiler/api/include)
