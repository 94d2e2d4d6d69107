find_package(nlohmann_json 3.11 REQUIRED)

solder_layer(solder_reference Array.cpp Case.cpp Generator.cpp Reference.cpp ReferenceBits.cpp
             ReferenceElementwise.cpp ReferenceOrdering.cpp ReferenceProducts.cpp
             ReferenceReductions.cpp)
target_link_libraries(solder_reference PUBLIC solder_host_tensors nlohmann_json::nlohmann_json)

solder_test(reference-test ReferenceTest.cpp LIBS solder_reference solder_trace)
solder_test(property-test Check.cpp Memory.cpp RandomGraphsTest.cpp StrategiesTest.cpp
            LIBS solder_jit solder_reference solder_trace)
