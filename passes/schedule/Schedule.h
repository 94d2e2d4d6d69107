#pragma once

#include "dialects/expr/ExprOps.h"

namespace solder {

/// How a fusion is spread over a GPU. As text it is words such as "threads:128 keep:shared", named
/// as the fields are. A forced schedule may give any of them; the rest come from the heuristics,
/// and what the fusion can't honour is adjusted.
///
/// A thread works on chunks of `rows` x `columns` points. An elementwise fusion uses only `rows`,
/// `depth`, `groups`, `unroll` and `stage`.
struct Schedule {
  /// The side that neighbouring lanes run along: the one that is contiguous in memory.
  enum class Lanes : uint8_t { columns, rows };
  /// Where a row waits between passes. With `none` it is read again.
  enum class Keep : uint8_t { registers, shared, none };
  /// How the blocks that share a row meet.
  enum class Join : uint8_t { cluster, grid };

  Lanes lanes = Lanes::columns;
  int rows = 1, columns = 1;
  /// Elementwise: a chunk also spans this much of an outer axis, along which a tensor is contiguous
  /// or a stencil reaches. With `stage`, a tile spans this many 128-byte lines of that axis.
  int depth = 1;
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
  /// 1: each row's first few columns are split off, so that the rest is aligned.
  int peel = 0;
  /// 1: a block's data goes through a tile in shared memory. That serves a transpose, and rows too
  /// short and odd for wide accesses.
  int stage = 0;
  /// The blocks that must fit one multiprocessor together.
  int resident = 1;

  int blockThreads() const { return threads * groups; }
  std::string str() const;
  /// Sets the fields that `text` names. Gives the first word that it can't read, if any.
  std::optional<std::string> update(llvm::StringRef text);
};

/// The schedule that `--choose-schedules` left on a fusion.
std::optional<Schedule> scheduleOf(expr::FusionOp fusion);

} // namespace solder
