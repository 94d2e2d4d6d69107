#pragma once

// Kernels that take a row's columns in order: those with scans, sorts or binned updates.

#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

/// A row is cut into tiles. In a tile each warp has a stretch of its own, which its lanes go over
/// `unroll` times, with a chunk of `rows` x `columns` points each. Where lanes run across rows, a
/// thread's chunks are neighbours instead, so that it scans them all before it meets another.
struct ScanSchedule {
  using Lanes = RowSchedule::Lanes;
  using Keep = RowSchedule::Keep;

  Lanes lanes = Lanes::columns;
  int rows = 1, columns = 1;
  /// The threads that share a row, and how many such groups a block has.
  int threads = 32, groups = 8;
  int unroll = 1;
  /// With 1, one block walks all of a row's tiles. With 0, each tile has a block, which looks back
  /// at the totals of those before it. With more, the tiles are so many blocks of a cluster.
  int parts = 1;
  /// `registers` if a row is one tile, or one for each block of a cluster. Always derived.
  Keep keep = Keep::none;
  /// The blocks that must fit one multiprocessor together.
  int resident = 1;
  /// A block that walks prefetches the tile that lies this many further on.
  int ahead = 0;
  /// The nanoseconds that a block lets pass before it looks back.
  int pause = 0;

  int blockThreads() const { return threads * groups; }
  int tileColumns() const { return threads * unroll * columns; }
  /// The threads of one row that are in one warp, and the warps that share a row.
  int sharingLanes() const {
    return std::clamp(lanes == Lanes::columns ? kWarpSize : kWarpSize / groups, 1, threads);
  }
  int sharingWarps() const { return threads / sharingLanes(); }
  /// The lanes whose chunks take turns along a row.
  int interleavedLanes() const { return lanes == Lanes::columns ? sharingLanes() : 1; }

  void forEachWord(auto visit) {
    visit("lanes", lanes);
    visit("rows", rows);
    visit("columns", columns);
    visit("threads", threads);
    visit("groups", groups);
    visit("unroll", unroll);
    visit("parts", parts);
    visit("keep", keep);
    visit("resident", resident);
    visit("ahead", ahead);
    visit("pause", pause);
  }
};

ScanSchedule proposeScan(const Problem &problem);
ScanSchedule legalize(const Problem &problem, const ScanSchedule &wanted);
llvm::SmallVector<ScanSchedule> variationsOf(const ScanSchedule &chosen);
void emit(KernelBuilder &kernel, const Traits &traits, const ScanSchedule &schedule, Sizes &sizes);

/// The shared memory that a block takes.
int64_t sharedBytesOf(const Traits &traits, const ScanSchedule &schedule, Sizes &sizes);
/// In how many steps a tile finds all that lies before it. Each covers `threads` times as much.
int lookBackLevels(const Traits &traits, const ScanSchedule &schedule, Sizes &sizes);

} // namespace solder::gpu
