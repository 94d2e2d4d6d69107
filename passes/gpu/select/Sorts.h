#pragma once

// Sorts of a row that is one tile. Each takes a tuple for each of the thread's points, and replaces
// them with the tuples that belong in those points' `columns`.

#include "passes/gpu/scan/TileScan.h"

namespace solder::gpu {

/// By whole tuples, in a bitonic network.
void sortByNetwork(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place,
                   expr::ArrangeOp op, const expr::Formulas &columns,
                   llvm::SmallVector<Tuple> &items);

/// By counting, as an `expr.arrange` with this `digit`. Each tuple gains a member.
void sortByDigit(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place,
                 const expr::Formulas &columns, llvm::ArrayRef<int> digit,
                 llvm::SmallVector<Tuple> &items);

/// Shared memory that tuples pass through: a buffer for each member.
class Exchange {
public:
  Exchange(KernelBuilder &kernel, mlir::ValueRange like, int count);
  void put(llvm::ArrayRef<Tuple> items, const expr::Formulas &places);
  /// First waits for all that the block has put.
  llvm::SmallVector<Tuple> get(const expr::Formulas &places);

private:
  KernelBuilder &kernel;
  llvm::SmallVector<mlir::Value> buffers;
};

} // namespace solder::gpu
