#include "dialects/kernel/TileOps.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

#include "dialects/kernel/KernelDialect.cpp.inc"
#include "dialects/kernel/KernelEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/KernelAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/kernel/KernelTypes.cpp.inc"

namespace solder::kernel {

void KernelDialect::initialize() {
  addAttributes<LaunchAttr, ArgumentAttr, PartitionAttr>();
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/KernelOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/TileOps.cpp.inc"
      >();
}

int64_t countOf(Type data) {
  auto vector = dyn_cast<VectorType>(data);
  return vector ? vector.getNumElements() : 1;
}

int64_t bytesOf(Type data) { return countOf(data) * expr::bytesOf(getElementTypeOrSelf(data)); }

mlir::LogicalResult KernelDialect::verifyOperationAttribute(mlir::Operation *op,
                                                            mlir::NamedAttribute attribute) {
  mlir::Attribute value = attribute.getValue();
  bool isDeclared = llvm::StringSwitch<bool>(attribute.getName())
                        .Case(kLaunchAttr, mlir::isa<LaunchAttr>(value))
                        .Case(kCooperativeAttr, mlir::isa<mlir::UnitAttr>(value))
                        .Case(kOverlapsAttr, mlir::isa<mlir::UnitAttr>(value))
                        .Case(kCodeAttr, mlir::isa<mlir::StringAttr>(value))
                        .Case(kBusyThreadsAttr, mlir::isa<mlir::IntegerAttr>(value))
                        .Case(kSharedBytesAttr, mlir::isa<mlir::IntegerAttr>(value))
                        .Case(kSharedBudgetAttr, mlir::isa<mlir::IntegerAttr>(value))
                        .Case(kFusionsAttr, mlir::isa<mlir::DenseI32ArrayAttr>(value))
                        .Case(kInstancesAttr, mlir::isa<mlir::ArrayAttr>(value))
                        .Case(kPtxVersionAttr, mlir::isa<mlir::IntegerAttr>(value))
                        .Case(kMechanismsAttr, mlir::isa<mlir::ArrayAttr>(value))
                        .Default(false);
  if (!isDeclared)
    return op->emitOpError("has ") << attribute.getName() << " of an unknown name or type";
  return mlir::success();
}

} // namespace solder::kernel
