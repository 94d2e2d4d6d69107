solder_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Solder)

solder_layer(solder_passes
  support/Combiner.cpp support/ConvertToLlvm.cpp support/FormulaEmitter.cpp
  support/FusionAnalysis.cpp support/KernelBuilder.cpp support/Scalar.cpp support/Sizes.cpp
)
target_link_libraries(solder_passes PUBLIC solder_dialects)
solder_use_mlir(solder_passes)
add_subdirectory(host)
