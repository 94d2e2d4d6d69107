// The default schedules whose lanes run across rows.

#include "passes/gpu/row/Proposer.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// Halves `rows` until that many divide the rows and are one vector of `access`.
int vectorRows(const Traits &traits, const Access &access, int rows) {
  while (rows > 1 && !(traits.rows.exactDiv(rows) && traits.isVector(access, FusionOp::kRow, rows)))
    rows /= 2;
  return rows;
}

} // namespace

RowSchedule RowProposer::proposeAcrossRows() {
  RowSchedule schedule{
      .lanes = Lanes::rows,
      .rows = vectorRows(*traits, *traits->guide, traits->regularLanes(FusionOp::kRow))};
  // Each row has its own state, and all must stay in registers.
  if (schedule.rows > 4 && schedule.rows * traits->stateBytes > 64)
    schedule.rows /= 2;
  // Stores from lanes that lie more than a few vectors apart are slow.
  if (int rows = traits->interleavedRows();
      rows > 1 && schedule.rows < traits->vector && rows * traits->stateBytes <= 128 &&
      (rows <= 4 ||
       llvm::none_of(traits->sinks, [&](Operation *op) { return traits->of(op).column; })))
    return proposeInterleaved(rows);
  Formula count = traits->rows / schedule.rows;
  int64_t chunks = std::max<int64_t>(1, length());
  int chunkBytes = schedule.rows * std::max(traits->readBytes, 2);
  bool isCrowded = traits->phases == 1 && schedule.rows * traits->stateBytes >= 64;
  schedule.unroll = std::clamp(kBytesInFlight / chunkBytes, 2, isCrowded ? 4 : 8);

  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  int64_t width = roughly(count, capacity);
  // The lanes at one column read a strip of this many bytes. Wider ones leave more partials.
  auto useStrips = [&](int bytes, int blockThreads) {
    schedule.groups = std::min(
        {ceilPow2(width), ceilPow2(bytes / (schedule.rows * traits->guide->bytes)), kWarpSize});
    schedule.threads = blockThreads / schedule.groups;
  };
  useStrips(256, 256);
  int64_t wanted =
      width >= capacity && traits->phases == 1 ? 1 : divideCeilSigned(chunks, schedule.unroll);
  if (wanted > schedule.threads && traits->phases == 1 && schedule.rows == 1 &&
      width >= capacity / 2) {
    // Strips that start anywhere share their end sectors with other blocks, so they should be few.
    schedule.groups = 128;
    schedule.threads = 8;
    schedule.unroll = std::clamp(kBytesInFlight / 4 / chunkBytes, 2, 8);
    return schedule;
  }
  if (wanted <= schedule.threads) {
    schedule.threads = ceilPow2(wanted);
    schedule.groups = std::min(ceilPow2(width), 256 / schedule.threads);
    schedule.keep = chunks <= 8 * schedule.threads ? Keep::registers : Keep::none;
    return schedule;
  }
  // Where a few strips are split over the whole GPU, its threads end by folding the partials in
  // turn. Half the width leaves half as many to each strip, and twice the threads to fold them.
  auto useNarrowStrips = [&](int widestBytes, int mostTiles) {
    // Beside a long pass that hardly counts, and wider strips stream a little better.
    constexpr int64_t kManyBytes = 128 << 20;
    bool isLong = chunks >= kManyBytes / (width * schedule.rows * traits->guide->bytes);
    for (int bytes = isLong ? 256 : 128; bytes <= widestBytes; bytes *= 2) {
      useStrips(bytes, 256);
      if (divideCeilSigned(width, schedule.groups) <= mostTiles)
        return true;
    }
    return false;
  };
  if (traits->phases == 1)
    useNarrowStrips(256, 8);
  if (traits->phases > 1 && !keepInShared(schedule, chunks, kPortableCluster)) {
    // Narrower strips are better than a block that has its multiprocessor to itself.
    int64_t room = target.sharedBytesPerMultiprocessor / 3 * target.maxClusterBlocks;
    int64_t widest = room * traits->guide->bytes / (length() * std::max(traits->keptBytes, 1));
    useStrips(widest >= 128 ? 128 : 64, 256);
    if (widest < 64 || !keepInShared(schedule, chunks, INT_MAX)) {
      if (useNarrowStrips(512, 16)) {
        // Each row's results and weights stay in registers, so there is room for half the threads.
        schedule.unroll = std::clamp(2 * kBytesInFlight / chunkBytes, 2, 8);
        split(schedule, chunks, divideCeilSigned(width, schedule.groups), kResidentThreads / 2);
        return schedule;
      }
      useStrips(512, 512);
    }
  }
  splitIfIdle(schedule, chunks, width);
  return schedule;
}

/// For a reduction that also transposes. A warp covers a patch that is some sectors long both ways,
/// so that neither side needs a shared tile.
RowSchedule RowProposer::proposeCrosswise(const Access &alongRow, const Access &acrossRows) {
  constexpr int kStripBytes = 64, kRunBytes = 8, kPoints = 32, kMostThreads = 512;
  RowSchedule schedule{
      .lanes = Lanes::rows,
      .rows = vectorRows(*traits, acrossRows, std::min(kRunBytes / acrossRows.bytes, 4)),
      .columns = std::min(kMaxAccessBytes / alongRow.bytes, 8)};
  while (schedule.columns > 1 && !traits->isVector(alongRow, FusionOp::kColumn, schedule.columns))
    schedule.columns /= 2;
  schedule.groups = std::min(kStripBytes / (schedule.rows * acrossRows.bytes), 16);
  schedule.unroll = std::min(kPoints / (schedule.rows * schedule.columns), 8);
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  schedule.threads = ceilPow2(divideCeilSigned(chunks, schedule.unroll));
  if (schedule.blockThreads() <= kMostThreads) {
    schedule.groups = std::max(schedule.groups, 128 / schedule.threads);
    schedule.keep = Keep::registers;
    return schedule;
  }
  schedule.threads = 256 / schedule.groups;
  if (traits->phases > 1 && keepInShared(schedule, chunks, INT_MAX))
    schedule.threads = std::max(schedule.threads, 256 / schedule.groups);
  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  splitIfIdle(schedule, chunks, roughly(traits->rows / schedule.rows, capacity));
  return schedule;
}

/// For lanes across rows, of which there are `width` groups.
void RowProposer::splitIfIdle(RowSchedule &schedule, int64_t chunks, int64_t width) {
  int64_t tiles = divideCeilSigned(width, schedule.groups);
  if (schedule.keep == Keep::shared ? tiles * schedule.parts < target.multiprocessors
                                    : 2 * tiles * schedule.blockThreads() <=
                                          int64_t(target.multiprocessors) * kResidentThreads)
    split(schedule, chunks, tiles);
}

} // namespace solder::gpu
