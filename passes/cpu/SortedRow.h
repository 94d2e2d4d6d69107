#pragma once

#include "passes/cpu/Evaluator.h"
#include "passes/emit/Tuples.h"

namespace solder::cpu {

/// The scratch memory in which a task does an `expr.arrange`, for one row at a time.
class SortedRow {
public:
  /// Starts a row.
  SortedRow(Context &context, expr::ArrangeOp op);

  /// Takes in the operands that `point` has computed.
  void put(const Evaluator &point);
  void sort();
  /// Gives `point` its results.
  void get(Evaluator &point) const;

  expr::ArrangeOp op;

private:
  /// An array for each member of a tuple.
  using Arrays = llvm::SmallVector<Span>;
  Arrays allocate(mlir::TypeRange members, int64_t count) const;
  Tuple load(const Arrays &arrays, mlir::Value first, int lanes, const Mask &mask = {}) const;
  void store(const Arrays &arrays, mlir::ValueRange tuple, mlir::Value first,
             const Mask &mask = {}) const;
  void repeat(const Formula &trips, llvm::function_ref<void(const Scalar &)> body) const;

  void sortByNetwork();
  /// Orders each lane with the one whose number is its own xor `mask`.
  Tuple withinVector(const Tuple &items, int mask) const;
  Tuple mergeWithinVector(Tuple items, int distance) const;
  /// Orders each vector with the one `half` vectors away, or with its mirror image in their run.
  void acrossVectors(const Scalar &half, bool isMirror) const;
  void rankByCounting(llvm::ArrayRef<int> digit);
  void rankByDigit(llvm::ArrayRef<int> digit);

  Context &context;
  Emitter &b;
  int64_t capacity;
  /// Of the network's vectors.
  int lanes;
  /// A network sorts `input` where it lies.
  Arrays input, ranks;
};

} // namespace solder::cpu
