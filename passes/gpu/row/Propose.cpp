// Picks the way that lanes run, and decides what the ways have in common.

#include "passes/gpu/row/Proposer.h"

using solder::expr::FusionOp;

namespace solder::gpu {

RowSchedule proposeRows(const Problem &problem) { return RowProposer(problem).propose(); }

RowSchedule RowProposer::propose() {
  if (std::optional<RowSchedule> tiled = proposeReuse())
    return *tiled;
  const Access *alongRow = traits->contiguousAlong(FusionOp::kColumn);
  const Access *acrossRows = traits->contiguousAlong(FusionOp::kRow);
  if (alongRow && acrossRows && !settings.batchInvariant && traits->walkers == 0 &&
      !sizes.atMost(traits->rows, kWarpSize))
    return proposeCrosswise(*alongRow, *acrossRows);
  return isContiguousAlongRow() ? proposeAlongRow() : proposeAcrossRows();
}

/// Keeps each tile's rows in the shared memory of one block or of a cluster, if they fit in
/// `mostParts` blocks.
bool RowProposer::keepInShared(RowSchedule &schedule, int64_t chunks, int mostParts) {
  // Several blocks to a multiprocessor let one load while another computes or stores.
  constexpr int64_t kPreferredBytes = 52 << 10;
  // Less to a thread, and combining partials would take a large share of the time.
  const int64_t threadBytes = schedule.lanes == Lanes::columns ? 512 : 256;
  int64_t bytes = chunks * schedule.columns * schedule.rows * schedule.groups * traits->keptBytes;
  int parts = std::min({ceilPow2(divideCeilSigned(bytes, kPreferredBytes)), target.maxClusterBlocks,
                        kPortableCluster});
  if (bytes / parts > target.sharedBytesPerMultiprocessor / 3)
    parts = target.maxClusterBlocks;
  if (bytes == 0 || parts > mostParts || bytes / parts > target.sharedBytesPerBlock - (16 << 10))
    return false;
  schedule.keep = Keep::shared;
  schedule.parts = parts;
  // Blocks that compute have no loads in flight, so memory is kept busy for those to come.
  schedule.ahead = int(std::max<int64_t>(target.l2Bytes / 12 / bytes, 1));
  schedule.threads = std::max(
      1, std::clamp(floorPow2(bytes / parts / threadBytes * 3 / 2), 128, 512) / schedule.groups);
  // The last batch's idle chunks cost as much as real ones.
  int64_t each = divideCeilSigned(chunks, int64_t(parts) * schedule.threads);
  int batch = std::min(schedule.unroll, 4);
  schedule.unroll = std::ranges::min({batch, batch - 1, batch + 1}, {}, [&](int n) {
    return n < 2 ? INT64_MAX : int64_t(llvm::alignTo(each, n));
  });
  return true;
}

/// Binds part of the reduced axis to blocks, until `tiles` tiles fill the GPU.
void RowProposer::split(RowSchedule &schedule, int64_t chunks, int64_t tiles, int residentThreads) {
  int resident = residentThreads / schedule.blockThreads();
  int64_t useful = std::max<int64_t>(1, chunks / (2 * schedule.threads));
  int64_t parts = std::min(useful, target.multiprocessors * resident / tiles);
  // The largest clusters each need a whole processing cluster, and the GPU has only a few.
  int largest = std::min(target.maxClusterBlocks,
                         tiles * target.maxClusterBlocks * 3 <= target.multiprocessors * 2
                             ? INT_MAX
                             : kPortableCluster);
  schedule.keep = Keep::registers;
  schedule.parts = std::min(floorPow2(parts), largest);
  // A cluster meets much sooner than a grid, which matters while the job is small.
  int64_t perThread = divideCeilSigned(chunks, int64_t(schedule.parts) * schedule.threads);
  bool isSmall = perThread <= 16 && schedule.parts > 1;
  if (!isSmall && parts > 1 && (parts > schedule.parts || traits->phases == 1) &&
      settings.crossBlock) {
    schedule.join = RowSchedule::Join::grid;
    if (schedule.lanes == Lanes::columns && parts >= 4) {
      // Fewer blocks leave fewer partials, and so do fewer threads if they can still hold the row.
      bool fitsHalf =
          traits->phases > 1 &&
          chunks * schedule.columns * schedule.rows <= parts / 2 * schedule.threads * kMaxPoints &&
          kMaxPoints * traits->cost <= kMaxInstructions;
      schedule.threads *= fitsHalf ? 1 : 2;
      resident /= 2;
      parts /= 2;
    }
    schedule.resident = resident;
    schedule.parts = traits->phases > 1 ? int(parts) : 0;
  }
}

llvm::SmallVector<RowSchedule> variationsOf(const RowSchedule &chosen) {
  llvm::SmallVector<RowSchedule> others;
  auto another = [&]() -> RowSchedule & { return others.emplace_back(chosen); };
  for (bool isMore : {true, false}) {
    auto along = [&](int x) { return isMore ? x * 2 : x / 2; };
    auto against = [&](int x) { return isMore ? x / 2 : x * 2; };
    another().groups = along(chosen.groups);
    if (chosen.keep != Keep::registers)
      another().unroll = std::max(along(chosen.unroll), 1);
    another().threads = along(chosen.threads);
    // The same block, divided otherwise among rows.
    another().threads = along(chosen.threads);
    others.back().groups = against(chosen.groups);
    another().parts = std::max(along(chosen.parts), 1);
  }
  if (chosen.layers == 1 && chosen.threads == 1) {
    another().rows = 2 * chosen.rows;
    another().rows = std::max(chosen.rows / 2, 1);
  }
  for (Keep keep : {Keep::registers, Keep::shared, Keep::none})
    another().keep = keep;
  RowSchedule &acrossGrid = another();
  acrossGrid.parts = 0;
  acrossGrid.join = RowSchedule::Join::grid;
  acrossGrid.resident = 2;
  llvm::erase_if(others, [](const RowSchedule &other) {
    return other.blockThreads() < kWarpSize || other.blockThreads() > kMaxBlockThreads;
  });
  return others;
}

} // namespace solder::gpu
