#pragma once

#include "dialects/kernel/KernelOps.h"

namespace solder {

/// The table of a fusion that runs several times. Its first row holds what the fusion names: its
/// buffers, its scalars and its own symbols. Each further row holds what one instance has for them.
class Instances {
public:
  explicit Instances(mlir::ArrayAttr table);

  size_t size() const { return table.size() - 1; }
  /// Null for an argument that isn't in the table.
  kernel::ArgumentAttr find(kernel::ArgumentAttr named, size_t instance) const;
  Formula resolve(const Formula &formula, size_t instance) const;

private:
  mlir::ArrayAttr table;
  llvm::SmallDenseMap<mlir::Attribute, size_t> columns;
};

/// How a kernel is given the buffer.
kernel::ArgumentAttr argumentFor(expr::BufferOp buffer);
kernel::ArgumentAttr argumentFor(expr::ScalarOp scalar);

} // namespace solder
