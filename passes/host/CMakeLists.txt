solder_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Host)

solder_layer(solder_host_passes
  HostCode.cpp
  ../sim/ConvertToSim.cpp
)
target_link_libraries(solder_host_passes PUBLIC solder_passes solder_host)
solder_use_mlir(solder_host_passes)
