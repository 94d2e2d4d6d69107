#pragma once

// Kernels for a fusion with folds.

#include "passes/emit/KernelBuilder.h"
#include "passes/gpu/Problem.h"

namespace solder::gpu {

/// Each thread works on chunks of `rows` x `columns` points.
struct RowSchedule {
  /// The side that neighbouring lanes run along: the one that is contiguous in memory.
  enum class Lanes : uint8_t { columns, rows };
  /// Where a row waits between passes. With `none` it is read again.
  enum class Keep : uint8_t { registers, shared, none };
  /// How the blocks that share a row meet.
  enum class Join : uint8_t { cluster, grid };

  Lanes lanes = Lanes::columns;
  int rows = 1, columns = 1;
  /// The rows are so many runs, one after another along the axis that pairs two operands.
  int layers = 1;
  /// The threads that share a row, and how many such groups a block has.
  int threads = 1, groups = 256;
  /// The chunks whose loads a thread issues together.
  int unroll = 1;
  /// The blocks that share a row; 0 lets each launch choose.
  int parts = 1;
  Join join = Join::cluster;
  Keep keep = Keep::none;
  /// The most chunks of a kept row that one thread holds. Always derived.
  int chunks = 0;
  /// Each row's first few columns are split off, so that the rest is aligned.
  bool peel = false;
  /// A block's rows go through a tile in shared memory, being too short and odd for wide accesses.
  bool isTiled = false;
  /// The blocks that must fit one multiprocessor together.
  int resident = 1;
  /// A block that keeps its rows in shared memory prefetches those this many tiles further on.
  int ahead = 0;

  int blockThreads() const { return threads * groups; }

  void forEachWord(auto visit) {
    visit("lanes", lanes);
    visit("rows", rows);
    visit("columns", columns);
    visit("depth", layers);
    visit("threads", threads);
    visit("groups", groups);
    visit("unroll", unroll);
    visit("parts", parts);
    visit("join", join);
    visit("keep", keep);
    visit("chunks", chunks);
    visit("peel", peel);
    visit("stage", isTiled);
    visit("resident", resident);
    visit("ahead", ahead);
  }
};

RowSchedule proposeRows(const Problem &problem);
RowSchedule legalize(const Problem &problem, const RowSchedule &wanted);
llvm::SmallVector<RowSchedule> variationsOf(const RowSchedule &chosen);
void emit(KernelBuilder &kernel, const Traits &traits, const RowSchedule &schedule, Sizes &sizes);

} // namespace solder::gpu
