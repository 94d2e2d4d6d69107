foreach(Dialect Expr Kernel)
  string(TOLOWER ${Dialect} dialect)
  set(stem ${dialect}/${Dialect})
  foreach(kind "Dialect;dialect" "Enums;enum" "Attrs;attrdef" "Types;typedef" "Ops;op")
    list(GET kind 0 suffix)
    list(GET kind 1 generator)
    set(only -dialect=${dialect} -attrdefs-dialect=${dialect} -typedefs-dialect=${dialect})
    solder_tablegen(${stem}Ops.td ${stem}${suffix}.h.inc -gen-${generator}-decls ${only})
    solder_tablegen(${stem}Ops.td ${stem}${suffix}.cpp.inc -gen-${generator}-defs ${only})
  endforeach()
endforeach()
solder_tablegen(expr/ExprInterfaces.td expr/ExprInterfaces.h.inc -gen-op-interface-decls)
solder_tablegen(expr/ExprInterfaces.td expr/ExprInterfaces.cpp.inc -gen-op-interface-defs)

solder_layer(solder_dialects
  expr/ExprDialect.cpp expr/ExprOps.cpp expr/Locations.cpp expr/TensorOps.cpp
  kernel/KernelDialect.cpp kernel/KernelOps.cpp kernel/Partition.cpp)
target_link_libraries(solder_dialects PUBLIC solder_base)
solder_use_mlir(solder_dialects)
