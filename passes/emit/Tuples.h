#pragma once

// What scans, sorts and scatters compute on single elements, or lane by lane on vectors.

#include "dialects/expr/ExprOps.h"
#include "passes/emit/Scalar.h"

namespace solder {

using Tuple = llvm::SmallVector<mlir::Value>;

/// Applies a combiner's body to an earlier and a later tuple.
Tuple combineTuples(Emitter &b, mlir::Block &body, mlir::ValueRange earlier,
                    mlir::ValueRange later);
/// A null `condition` is true.
Tuple chooseTuple(Emitter &b, mlir::Value condition, mlir::ValueRange then,
                  mlir::ValueRange otherwise);
/// Whether `x` comes before `y` in a sort: members are unsigned, and the first counts most.
Scalar precedes(Emitter &b, mlir::ValueRange x, mlir::ValueRange y);
/// The bits of `key` that an `expr.sort`'s `digit` names, as an i32.
Scalar digitOf(const Scalar &key, llvm::ArrayRef<int> digit);
/// What a scatter leaves in place of `old`, in the type of `old`.
Scalar updated(expr::Combine combine, const Scalar &old, const Scalar &update);

/// Memory holds no single bits.
inline mlir::Type storable(mlir::Type element) {
  return element.isInteger(1) ? mlir::IntegerType::get(element.getContext(), 8) : element;
}

} // namespace solder
