find_package(nlohmann_json 3.11 REQUIRED)

solder_layer(solder_trace Builder.cpp Load.cpp Names.cpp Promotion.cpp Rules.cpp Save.cpp Sizes.cpp
             ViewRules.cpp)
target_link_libraries(solder_trace PUBLIC solder_base PRIVATE nlohmann_json::nlohmann_json)
