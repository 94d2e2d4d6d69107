#pragma once

// The ops of ops.def in `expr` ops: a function for each family.

#include "compiler/codegen/TensorBuilder.h"

namespace solder::codegen {

/// The operands hold the node's dtype.
mlir::Value lowerView(TensorBuilder &tensors, const trace::Node &node, mlir::ValueRange operands);
/// `x` holds the node's operand type.
mlir::Value lowerReduction(TensorBuilder &tensors, const trace::Node &node, mlir::Value x);

/// A sum of a map that multiplies two views. The operands are rounded, and hold the node's dtype.
mlir::Value lowerProduct(TensorBuilder &tensors, const trace::Node &node,
                         std::array<mlir::Value, 2> operands);
/// Which elements of a product depend on a flagged element of the operand on one side.
mlir::Value lowerProductFlags(TensorBuilder &tensors, const trace::Node &node, int side,
                              mlir::Value flags);

/// The operands hold u64.
mlir::Value lowerRandomBits(TensorBuilder &tensors, const trace::Node &node,
                            mlir::ValueRange operands);

/// `x` holds the node's dtype.
mlir::Value lowerScan(TensorBuilder &tensors, const trace::Node &node, mlir::Value x);
/// An `associative_scan`, whose combiner has been built as maps of rank 0. These make `combined` of
/// `captured` and of `arguments`, each of which comes with its position.
mlir::Value lowerUserScan(TensorBuilder &tensors, const trace::Node &node, mlir::ValueRange inputs,
                          llvm::ArrayRef<std::pair<mlir::Value, size_t>> arguments,
                          mlir::ValueRange captured, mlir::ValueRange combined);

/// An index tensor, as i64.
struct Indices {
  mlir::Value tensor;
  /// Otherwise a negative one is out of range.
  bool countsFromEnd;
  /// How a message shows one.
  bool isUnsigned;

  /// The size of their axis as a `runtime::FaultRecord` holds it.
  Formula reportedBound(const Formula &size) const {
    return isUnsigned ? Formula(-1) - size : size;
  }
};
/// Broadcasts indices into axes of these `extents` to `shape`, and maps them to their row-major
/// position, or to `outside` where they are out of range. With `reports`, that is an error.
mlir::Value locate(TensorBuilder &tensors, const expr::Formulas &shape,
                   llvm::ArrayRef<Indices> indices, const expr::Formulas &extents, int64_t outside,
                   bool reports = true);

/// `x` and `updates` hold the node's dtype.
mlir::Value lowerScatter(TensorBuilder &tensors, const trace::Node &node, mlir::Value x,
                         llvm::ArrayRef<Indices> indices, mlir::Value updates);

/// The values and the indices of a `sort`, an `argsort` or a `top_k`. `x` is rounded.
std::array<mlir::Value, 2> lowerSelection(TensorBuilder &tensors, const trace::Node &node,
                                          mlir::Value x);
/// The first two hold the node's operand type.
mlir::Value lowerSearch(TensorBuilder &tensors, const trace::Node &node, mlir::Value sorted,
                        mlir::Value sought, std::optional<Indices> sorter);

/// The parts of a gather, which the importer puts together, since it tracks indices out of range.
class Gather {
public:
  /// `sourceShape` is that of the tensor that the node reads.
  Gather(TensorBuilder &tensors, const trace::Node &node, const expr::Formulas &sourceShape);

  /// One position in the indexed axes for each element of the indices, which is 0 where they are
  /// out of range. With `reports`, that is an error at once.
  mlir::Value positions(llvm::ArrayRef<Indices> indices, bool reports) const;
  /// Which elements of the result have an index out of range on the indexed axis of this number.
  mlir::Value misses(const Indices &indices, size_t axis) const;
  const Formula &extent(size_t axis) const { return extents[axis]; }
  /// Spreads a tensor that is shaped like the indices over the result.
  mlir::Value spread(mlir::Value tensor) const;
  mlir::Value read(mlir::Value source, mlir::Value positions) const;

private:
  TensorBuilder &tensors;
  const trace::Node &node;
  /// The sizes of the indexed axes, and the shape that the indices broadcast to.
  expr::Formulas extents, indexShape;
};

/// For a row of ops.def that its family's function has no case for.
[[noreturn]] void refuseOp(trace::Op op);

} // namespace solder::codegen
