solder_layer(solder_host Features.cpp Image.cpp Imports.cpp)
target_link_libraries(solder_host PUBLIC solder_base)
