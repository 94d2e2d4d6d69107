// Picks the kind of schedule, and decides what the kinds have in common.

#include "passes/schedule/Heuristics.h"

using namespace mlir;
using namespace solder::expr;
using llvm::divideCeilSigned;
using solder::kernel::kWarpSize;

namespace solder::schedule {

Scheduler::Scheduler(FusionOp fusion, Sizes &sizes, Settings settings)
    : sizes(sizes), settings(settings), target(targetOf(fusion->getParentOfType<ModuleOp>())),
      traits(std::make_unique<Traits>(fusion, sizes)) {
  exposeAlignment(fusion);
}

void Scheduler::exposeAlignment(FusionOp fusion) {
  int variable =
      traits->isElementwise() || !isContiguousAlongRow() ? FusionOp::kRow : FusionOp::kColumn;
  // Odd rows are peeled at full width, so they need no plans for the widths between.
  bool orLess = variable == FusionOp::kRow;
  Formulas wanted;
  if (auto digits = traits->digitsOf(variable); digits.size() > 1 || !traits->isElementwise())
    wanted.push_back(digits.front().extent);
  if (auto axis = traits->isElementwise() ? traits->transposedAxis() : std::nullopt)
    wanted.push_back(axis->extent);
  // The terms of all the addresses in one formula, so that the fusion is rewritten only once. Each
  // address gets a variable of its own, so that no terms cancel.
  Formula addresses;
  for (auto [number, access] : llvm::enumerate(traits->accesses))
    if (access.isHeavy && (traits->isElementwise() || traits->of(access.op).column))
      addresses = addresses + (access.address - access.address.constantTerm()) *
                                  Formula::variable(int(number), 2);
  wanted.push_back(addresses);
  for (const Formula &size : wanted)
    sizes.exposeMultiple(fusion, size, traits->vector, orLess);
  traits = std::make_unique<Traits>(fusion, sizes);
}

bool Scheduler::isContiguousAlongRow() const {
  if (!traits->guide || settings.batchInvariant || traits->slots != 0)
    return true;
  int64_t alongRow = std::abs(traits->strideOf(*traits->guide, FusionOp::kColumn));
  int64_t acrossRows = std::abs(traits->strideOf(*traits->guide, FusionOp::kRow));
  // A stride of 0 is a broadcast or a gather, and says nothing of contiguity.
  return acrossRows == 0 || (alongRow == 0 ? acrossRows > 1 : alongRow <= acrossRows);
}

int64_t Scheduler::length() { return sizes.bucket(traits->columns, 32, 1 << 20); }

int64_t Scheduler::roughly(const Formula &count, int64_t ceiling) {
  if (count.isConstant())
    return std::max<int64_t>(count.constantTerm(), 1);
  int64_t bound = 8;
  if (!sizes.atMost(count, ceiling))
    return 4 * ceiling;
  while (bound < ceiling && !sizes.atMost(count, bound))
    bound *= 4;
  return std::min(bound, ceiling);
}

Schedule Scheduler::propose() {
  if (traits->isElementwise())
    return proposeElementwise();
  // Rows that are cheap to load but costly to reduce need no cooperation.
  bool isComputeBound = !traits->guide || !traits->of(traits->guide->op).row;
  if (isComputeBound && !settings.batchInvariant && traits->slots == 0 &&
      !sizes.atMost(traits->rows, int64_t(target.multiprocessors) * kResidentThreads))
    return {.lanes = Lanes::rows, .rows = 2, .groups = 128, .unroll = 4};
  const Access *alongRow = traits->contiguousAlong(FusionOp::kColumn);
  const Access *acrossRows = traits->contiguousAlong(FusionOp::kRow);
  if (alongRow && acrossRows && !settings.batchInvariant && traits->slots == 0 &&
      !sizes.atMost(traits->rows, kWarpSize))
    return proposeCrosswise(*alongRow, *acrossRows);
  return isContiguousAlongRow() ? proposeAlongRow() : proposeAcrossRows();
}

/// Keeps each tile's rows in the shared memory of one block or of a cluster, if they fit in
/// `mostParts` blocks.
bool Scheduler::keepInShared(Schedule &schedule, int64_t chunks, int mostParts) {
  // Several blocks to a multiprocessor let one load while another computes or stores.
  constexpr int64_t kPreferredBytes = 40 << 10;
  // Less to a thread, and combining partials would take a large share of the time.
  constexpr int64_t kThreadBytes = 256;
  int64_t bytes = chunks * schedule.columns * schedule.rows * schedule.groups * traits->keptBytes;
  int parts = std::min({ceilPow2(divideCeilSigned(bytes, kPreferredBytes)), target.maxClusterBlocks,
                        kPortableCluster});
  if (bytes / parts > target.sharedBytesPerMultiprocessor / 3)
    parts = target.maxClusterBlocks;
  if (bytes == 0 || parts > mostParts || bytes / parts > target.sharedBytesPerBlock - (16 << 10))
    return false;
  schedule.keep = Keep::shared;
  schedule.parts = parts;
  schedule.threads = std::max(
      1, std::clamp(floorPow2(bytes / parts / kThreadBytes * 3 / 2), 128, 512) / schedule.groups);
  // The last batch's idle chunks cost as much as real ones.
  int64_t each = divideCeilSigned(chunks, int64_t(parts) * schedule.threads);
  int batch = std::min(schedule.unroll, 4);
  schedule.unroll = std::ranges::min({batch, batch - 1, batch + 1}, {}, [&](int n) {
    return n < 2 ? INT64_MAX : int64_t(llvm::alignTo(each, n));
  });
  return true;
}

/// Binds part of the reduced axis to blocks, until `tiles` tiles fill the GPU.
void Scheduler::split(Schedule &schedule, int64_t chunks, int64_t tiles) {
  int resident = kResidentThreads / schedule.blockThreads();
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
    schedule.join = Schedule::Join::grid;
    if (schedule.lanes == Lanes::columns && parts >= 4) {
      // Fewer blocks leave fewer partials.
      schedule.threads *= 2;
      resident /= 2;
      parts /= 2;
    }
    schedule.resident = resident;
    schedule.parts = traits->phases > 1 ? int(parts) : 0;
  }
}

} // namespace solder::schedule
