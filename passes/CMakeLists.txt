solder_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Solder)

solder_layer(solder_passes
  support/Accesses.cpp
  support/Combiner.cpp
  support/ConvertToLlvm.cpp
  support/FormulaEmitter.cpp
  support/FusionAnalysis.cpp
  support/KernelBuilder.cpp
  support/Scalar.cpp
  support/Sizes.cpp
  fusion/BodyBuilder.cpp
  fusion/CostModel.cpp
  fusion/DeriveOnePass.cpp
  fusion/FoldViews.cpp
  fusion/FormFusions.cpp
  fusion/Grouping.cpp
  fusion/Groups.cpp
  fusion/MergeColumnSums.cpp
  fusion/OrderAxes.cpp
  fusion/Placement.cpp
  fusion/SimplifyArithmetic.cpp
  fusion/SkipDiscardedReads.cpp
  fusion/StageOverlaps.cpp
  schedule/BodyEmitter.cpp
  schedule/ChooseSchedules.cpp
  schedule/EmitElementwise.cpp
  schedule/EmitKernels.cpp
  schedule/EmitReduction.cpp
  schedule/EmitTranspose.cpp
  schedule/FoldEmitter.cpp
  schedule/Heuristics.cpp
  schedule/Legalize.cpp
  schedule/ProposeAcrossRows.cpp
  schedule/ProposeAlongRow.cpp
  schedule/ProposeElementwise.cpp
  schedule/RowStage.cpp
  schedule/Schedule.cpp
  schedule/Traits.cpp
  schedule/Tuning.cpp
  gpu/AllocateSharedMemory.cpp
  gpu/ApproximateMath.cpp
  gpu/ConvertToNvvm.cpp
  gpu/Effects.cpp
  gpu/LowerClusterReductions.cpp
  gpu/LowerCopies.cpp
  gpu/LowerGridReductions.cpp
  gpu/LowerWarpReductions.cpp
  gpu/MergeCopies.cpp
  gpu/MergeLaunches.cpp
  gpu/PtxMemory.cpp
  gpu/Reductions.cpp
  gpu/ReplaceCrossBlockReduction.cpp
  gpu/ShareWarpPartials.cpp
)
target_link_libraries(solder_passes PUBLIC solder_dialects)
solder_use_mlir(solder_passes)

add_subdirectory(host)

solder_layer(solder_pipeline Pipeline.cpp)
target_link_libraries(solder_pipeline PUBLIC solder_passes solder_host_passes)
solder_use_mlir(solder_pipeline)
