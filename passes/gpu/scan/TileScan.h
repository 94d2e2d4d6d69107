#pragma once

#include "passes/emit/Tuples.h"
#include "passes/gpu/row/FoldEmitter.h"
#include "passes/gpu/scan/Schedule.h"

namespace solder::gpu {

/// The combination of some columns, with a tuple for each of the thread's rows. A user's combiner
/// has no identity, so there may be none: always if `values` is empty, and where `exists` is false.
struct Partial {
  Tuple values;
  mlir::Value exists;
};

/// One scan within a block. It climbs from a thread to its warp and its block, and keeps the order.
/// Columns past the row's end need no mask, since they can only spoil those that follow them.
class TileScan {
public:
  using Combine = std::function<Tuple(mlir::ValueRange earlier, mlir::ValueRange later)>;
  TileScan(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place, size_t members,
           Combine combine)
      : kernel(kernel), b(kernel.b), schedule(schedule), place(place), members(members),
        combineOne(std::move(combine)) {}

  Tuple join(const Partial &earlier, const Tuple &later);
  Partial join(const Partial &earlier, const Partial &later);

  /// What the threads that share a row have before this one, and in all.
  struct Meeting {
    Partial before;
    Tuple total;
  };
  /// With `count`, only the threads of a lower rank have anything, and only the total is right.
  Meeting acrossThreads(const Tuple &own, const std::optional<Formula> &count = std::nullopt);

  /// What precedes the block's tile in its cluster, given that tile's total.
  Partial acrossCluster(const Tuple &total);

  /// Scans a tile in place: `all` has a tuple for each of the thread's columns. `before` gets the
  /// tile's total, and gives what precedes the tile. In a loop, `trip` picks one of two sets of
  /// shared memory.
  void scan(llvm::MutableArrayRef<Tuple> all, const Formula &trip,
            llvm::function_ref<Partial(const Tuple &total)> before);

private:
  Tuple combine(mlir::ValueRange earlier, mlir::ValueRange later);
  Meeting acrossLanes(Tuple own, const std::optional<Formula> &count);
  Meeting acrossWarps(const Tuple &own, const std::optional<Formula> &count, const Formula &trip);

  KernelBuilder &kernel;
  Emitter &b;
  const ScanSchedule &schedule;
  const Place &place;
  size_t members;
  Combine combineOne;
};

} // namespace solder::gpu
