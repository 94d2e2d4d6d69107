solder_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Host)

solder_layer(solder_host_passes
  HalfFloats.cpp
  HostCode.cpp
  ../cpu/ChooseCpuSchedules.cpp
  ../cpu/ConvertCpuToLlvm.cpp
  ../cpu/EmitCpuKernels.cpp
  ../cpu/EmitInOrder.cpp
  ../cpu/EmitProducts.cpp
  ../cpu/EvaluateAccesses.cpp
  ../cpu/EvaluateUpdates.cpp
  ../cpu/Evaluator.cpp
  ../cpu/ExpandVectorMath.cpp
  ../cpu/Folds.cpp
  ../cpu/Kernels.cpp
  ../cpu/Loops.cpp
  ../cpu/ProductTiles.cpp
  ../cpu/Schedule.cpp
  ../cpu/Shuffles.cpp
  ../cpu/SinkGroups.cpp
  ../cpu/SortedRow.cpp
  ../cpu/Sweeps.cpp
  ../cpu/Transposes.cpp
  ../cpu/Vectors.cpp
  ../cpu/Walk.cpp
  ../sim/CallTileHooks.cpp
  ../sim/ConvertToSim.cpp
)
target_link_libraries(solder_host_passes PUBLIC solder_passes solder_host)
solder_use_mlir(solder_host_passes)
