// The default schedules whose lanes run along a row.

#include "passes/gpu/row/ColumnSums.h"
#include "passes/gpu/row/Proposer.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

RowSchedule RowProposer::proposeAlongRow() {
  RowSchedule schedule{.columns = traits->regularLanes(FusionOp::kColumn)};
  const Access *guide = traits->anchor;
  if (guide && !settings.batchInvariant &&
      !traits->isVector(*guide, FusionOp::kColumn, schedule.columns)) {
    bool isContiguous = traits->strideOf(*guide, FusionOp::kColumn) == 1 &&
                        BufferOp(guide->buffer).getAlignment() == kMaxAccessBytes;
    if (isContiguous && traits->walkers == 0 && length() * guide->bytes >= 512) {
      schedule.peel = true;
    } else {
      schedule.isTiled = traits->isDense(*guide) && traits->walkers == 0;
      while (schedule.columns > 1 && !traits->isVector(*guide, FusionOp::kColumn, schedule.columns))
        schedule.columns /= 2;
    }
  }
  if (traits->phases == 1 && !schedule.peel && !settings.batchInvariant)
    schedule.rows = traits->rowsSharingGuide(std::min(8, 32 / schedule.columns));
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  placeRow(schedule, chunks);
  if (traits->walkers == 0 && !schedule.isTiled && !settings.batchInvariant)
    spreadRow(schedule, chunks);
  pairRows(schedule);
  return schedule;
}

/// A chunk takes all of a few interleaved rows, over enough columns for whole vectors.
RowSchedule RowProposer::proposeInterleaved(int rows) {
  RowSchedule schedule{.rows = rows, .columns = traits->vector / std::gcd(rows, traits->vector)};
  constexpr int kMostPoints = 40;
  while (rows * schedule.columns > kMostPoints)
    schedule.columns /= 2;
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  placeRow(schedule, chunks);
  spreadRow(schedule, chunks);
  return schedule;
}

/// Where long rows take turns in short runs, neighbours share most of their sectors, so a block
/// takes several.
void RowProposer::pairRows(RowSchedule &schedule) {
  const Access *guide = traits->anchor;
  if (!guide || settings.batchInvariant || schedule.keep == Keep::registers ||
      schedule.groups != 1 || schedule.rows != 1 || schedule.join == RowSchedule::Join::grid ||
      traits->digitsOf(FusionOp::kColumn).size() == 1)
    return;
  int64_t runBytes = traits->strideOf(*guide, FusionOp::kRow) * guide->bytes;
  if (runBytes <= 0 || runBytes >= 256 ||
      sizes.isSmall(traits->rows, int64_t(4) * target.multiprocessors))
    return;
  schedule.groups = runBytes <= 32 ? 4 : 2;
  schedule.threads = 256 / schedule.groups;
  if (schedule.keep == Keep::shared && schedule.parts < kPortableCluster)
    schedule.parts *= schedule.groups / 2;
}

/// For plenty of rows.
void RowProposer::placeRow(RowSchedule &schedule, int64_t chunks) {
  constexpr int kMaxRowThreads = 512;
  int chunkBytes = schedule.rows * schedule.columns * std::max(traits->readBytes, 2);
  int batch = std::clamp(kBytesInFlight / chunkBytes,
                         schedule.rows > 4 && chunkBytes > kBytesInFlight ? 1 : 2,
                         schedule.isTiled ? 16 : 8);
  schedule.unroll = batch;
  int64_t wanted = divideCeilSigned(chunks, batch);
  if (traits->walkers != 0) {
    schedule.threads = ColumnSums(length()).blockThreads();
    schedule.resident = std::min(traits->walkers / target.multiprocessors,
                                 ColumnSums(length()).residentThreads() / schedule.threads);
    return;
  }
  if (schedule.rows > 1 && traits->phases == 1) {
    // Threads meet once for each of their rows, so each should have plenty of chunks first.
    schedule.threads = std::clamp(floorPow2(chunks / 16), std::min(floorPow2(chunks), 8), 256);
    schedule.groups = std::max(1, 128 / schedule.threads);
    return;
  }
  if (wanted <= kMaxRowThreads) {
    schedule.keep = Keep::registers;
    // Weights need registers too, so a row of middling length gets more threads.
    bool hasWeights = llvm::any_of(traits->accesses, [&](const Access &access) {
      return !access.isHeavy && traits->of(access.op).column;
    });
    if (hasWeights && traits->phases > 1 && batch == 4 && wanted >= 96 && wanted <= 128)
      wanted *= 2;
    if (wanted > kWarpSize) {
      schedule.threads = int(std::min<int64_t>(llvm::alignTo(wanted, kWarpSize), kMaxRowThreads));
      // A few registers too many would leave one block with nothing to overlap its waits.
      schedule.resident = schedule.threads > 384 ? 2 : 1;
    } else {
      // A row's lanes should cover whole 32-byte sectors, and with `peel` its odd ends.
      int least = schedule.isTiled ? 1 : schedule.peel ? 8 : std::min(floorPow2(chunks), 2);
      schedule.threads = std::max(least, ceilPow2(divideCeilSigned(4 * wanted, 5)));
    }
    // A tile's span starts on a vector only after a multiple of 16 rows.
    schedule.groups = std::max(schedule.isTiled ? kMaxAccessBytes : 1, 128 / schedule.threads);
    return;
  }
  if (!traits->columns.isConstant() && sizes.reach() == Reach::widest) {
    // The rows may have any length.
    schedule.threads = 64;
    schedule.groups = 2;
    return;
  }
  schedule.threads = 256;
  schedule.groups = 1;
  if (traits->phases > 1 && !keepInShared(schedule, chunks, INT_MAX))
    schedule.threads = 1024;
  else if (traits->phases == 1 && settings.batchInvariant)
    schedule.parts = std::min(8, floorPow2(chunks / (4 * schedule.threads * batch)));
}

/// For rows too few to fill the GPU: more threads to a row, and then more blocks.
void RowProposer::spreadRow(RowSchedule &schedule, int64_t chunks) {
  constexpr int kSplitThreads = 256;
  Formula count = traits->rows / schedule.rows;
  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  if (chunks <= 1024) {
    int64_t most = std::min<int64_t>(chunks, kSplitThreads);
    if (most > schedule.threads && sizes.isSmall(count, capacity / 4 / most)) {
      schedule.threads = most > kWarpSize ? int(llvm::alignTo(most, kWarpSize)) : ceilPow2(most);
      schedule.groups = std::max(1, 64 / schedule.threads);
    }
    return;
  }
  int64_t enough = schedule.keep == Keep::shared ? target.multiprocessors / schedule.parts
                                                 : capacity / schedule.threads / 2;
  if (!sizes.atMost(count, enough))
    return;
  schedule.threads = kSplitThreads;
  schedule.groups = 1;
  split(schedule, chunks, roughly(count, enough));
}

} // namespace solder::gpu
