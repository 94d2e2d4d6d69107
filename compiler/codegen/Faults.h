#pragma once

// An index out of range is an error only if what it read isn't discarded. So while a `where` may
// still follow, a tensor has shadows of bools, its faults, that mark the elements affected.

#include "compiler/codegen/Lowerings.h"

namespace solder::codegen {

/// The elements that one cause has reached.
struct Fault {
  /// Shaped like the tensor.
  mlir::Value flags;
  /// The gather's location; unknown for several gathers'.
  mlir::Location cause;
  /// The indices, which broadcast to the tensor, and their `reportedBound`. They are null once
  /// elements have been combined, as by a reduction.
  mlir::Value indices;
  Formula bound;
};
using Faults = llvm::SmallVector<Fault, 1>;

/// Adds to a list of faults of this shape, which stays short.
void addFault(TensorBuilder &tensors, const expr::Formulas &shape, Faults &faults, Fault fault);
/// A node's faults, from those of each of its arguments. `condition` is a `where`'s, as bools.
Faults passFaults(TensorBuilder &tensors, const trace::Node &node,
                  const std::vector<trace::Node> &nodes, llvm::ArrayRef<Faults> all,
                  mlir::Value condition);
/// The same tensor, whose faults are reported wherever it is computed.
mlir::Value reportFaults(TensorBuilder &tensors, mlir::Value tensor, const Faults &faults);

mlir::Value anyOf(TensorBuilder &tensors, const expr::Formulas &shape, mlir::ValueRange flags);

} // namespace solder::codegen
