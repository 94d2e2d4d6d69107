#include "dialects/kernel/KernelOps.h"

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
}

int64_t countOf(Type data) {
  auto vector = dyn_cast<VectorType>(data);
  return vector ? vector.getNumElements() : 1;
}

int64_t bytesOf(Type data) { return countOf(data) * expr::bytesOf(getElementTypeOrSelf(data)); }

} // namespace solder::kernel
