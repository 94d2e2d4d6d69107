find_package(nlohmann_json 3.11 REQUIRED)

solder_layer(solder_report Bandwidth.cpp Explanation.cpp ExplanationJson.cpp ExplanationText.cpp
             LaunchTimes.cpp Profile.cpp StandIns.cpp Traffic.cpp Wording.cpp)
target_link_libraries(solder_report PUBLIC solder_jit solder_trace
                                    PRIVATE solder_cpu nlohmann_json::nlohmann_json)
