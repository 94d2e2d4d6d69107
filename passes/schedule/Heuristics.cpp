// The default schedules. The aim throughout is enough 16-byte loads in flight on every
// multiprocessor, with each byte read once.

#include "dialects/kernel/KernelOps.h"
#include "passes/schedule/Scheduler.h"

using namespace mlir;
using namespace solder::expr;
using llvm::divideCeilSigned;
using solder::kernel::kMaxAccessBytes;
using solder::kernel::kWarpSize;

namespace solder::schedule {
namespace {

using Keep = Schedule::Keep;
using Lanes = Schedule::Lanes;

/// The bytes that one thread should have in flight in a reduction.
constexpr int kBytesInFlight = 64;
/// The threads that a multiprocessor holds when each has 64 registers.
constexpr int kResidentThreads = 1024;

int ceilPow2(int64_t x) { return int(llvm::PowerOf2Ceil(std::clamp<int64_t>(x, 1, 1 << 30))); }
int floorPow2(int64_t x) {
  return int(llvm::bit_floor(uint64_t(std::clamp<int64_t>(x, 1, 1 << 30))));
}

} // namespace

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
  for (const Access &access : traits->accesses)
    if (access.isHeavy && (traits->isElementwise() || traits->of(access.op).column))
      wanted.push_back(access.address - access.address.constantTerm());
  for (const Formula &size : wanted)
    sizes.exposeMultiple(fusion, size, traits->vector, orLess);
  traits = std::make_unique<Traits>(fusion, sizes);
}

bool Scheduler::isContiguousAlongRow() const {
  if (!traits->guide || settings.batchInvariant || traits->slots != 0)
    return true;
  int64_t alongRow = std::abs(traits->strideOf(*traits->guide, FusionOp::kColumn));
  int64_t acrossRows = std::abs(traits->strideOf(*traits->guide, FusionOp::kRow));
  return acrossRows == 0 || alongRow <= acrossRows;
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
  return isContiguousAlongRow() ? proposeAlongRow() : proposeAcrossRows();
}

Schedule Scheduler::proposeElementwise() {
  constexpr int64_t kShortAxis = 8;
  Schedule schedule{
      .lanes = Lanes::rows, .rows = traits->regularLanes(FusionOp::kRow), .groups = 128};
  // Narrow stores are only coalesced if neighbouring lanes make them.
  while (schedule.rows > 1 && traits->guide &&
         !traits->isVector(*traits->guide, FusionOp::kRow, schedule.rows))
    schedule.rows /= 2;

  if (std::optional<Digit> axis = traits->transposedAxis()) {
    int64_t inner = traits->digitsOf(FusionOp::kRow).front().extent.asConstant().value_or(INT_MAX);
    if (int64_t outer = axis->extent.asConstant().value_or(INT_MAX); outer <= kShortAxis) {
      schedule.depth = int(outer);
    } else if (inner <= kShortAxis) {
      schedule.rows = int(std::lcm<int64_t>(inner, traits->vector));
    } else {
      schedule.stage = 1;
      schedule.unroll = 2;
      return schedule;
    }
  }
  int64_t points = int64_t(schedule.rows) * schedule.depth;
  // Heavy reads of one buffer, as in a stencil, mostly hit the same lines.
  llvm::SmallDenseMap<Operation *, int> bytes;
  for (const Access &access : traits->accesses)
    if (access.isHeavy && !access.isWrite)
      bytes[access.buffer] = access.bytes;
  int64_t inFlight = points * std::max(2, llvm::sum_of(llvm::make_second_range(bytes)));
  schedule.unroll = std::min(8, ceilPow2(divideCeilSigned(32, inFlight)));
  if (schedule.unroll > 1 &&
      sizes.atMost(traits->rows, points * target.multiprocessors * kResidentThreads))
    schedule.unroll = 1;
  return schedule;
}

Schedule Scheduler::proposeAlongRow() {
  Schedule schedule{.columns = traits->regularLanes(FusionOp::kColumn)};
  const Access *guide = traits->guide;
  if (guide && !settings.batchInvariant &&
      !traits->isVector(*guide, FusionOp::kColumn, schedule.columns)) {
    bool isContiguous = traits->strideOf(*guide, FusionOp::kColumn) == 1 &&
                        BufferOp(guide->buffer).getAlignment() == kMaxAccessBytes;
    if (isContiguous && traits->slots == 0 && length() * guide->bytes >= 512) {
      schedule.peel = 1;
    } else {
      schedule.stage = traits->isDense(*guide) && traits->slots == 0;
      while (schedule.columns > 1 && !traits->isVector(*guide, FusionOp::kColumn, schedule.columns))
        schedule.columns /= 2;
    }
  }
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  placeRow(schedule, chunks);
  if (traits->slots == 0 && !schedule.stage && !settings.batchInvariant)
    spreadRow(schedule, chunks);
  return schedule;
}

/// For plenty of rows.
void Scheduler::placeRow(Schedule &schedule, int64_t chunks) {
  constexpr int kMaxRowThreads = 512;
  int chunkBytes = schedule.columns * std::max(traits->readBytes, 2);
  int batch = std::clamp(kBytesInFlight / chunkBytes, 2, schedule.stage ? 16 : 8);
  schedule.unroll = batch;
  int64_t wanted = divideCeilSigned(chunks, batch);
  if (wanted <= kMaxRowThreads || traits->slots != 0) {
    schedule.keep = Keep::registers;
    if (wanted > kWarpSize) {
      schedule.threads = int(std::min<int64_t>(llvm::alignTo(wanted, kWarpSize), kMaxRowThreads));
    } else {
      // A row's lanes should cover whole 32-byte sectors, and with `peel` its odd ends.
      int least = schedule.stage ? 1 : schedule.peel ? 8 : std::min(floorPow2(chunks), 2);
      schedule.threads = std::max(least, ceilPow2(divideCeilSigned(4 * wanted, 5)));
    }
    schedule.groups = std::max(1, 128 / schedule.threads);
    if (traits->slots != 0)
      schedule.resident = traits->slots / target.multiprocessors;
    return;
  }
  schedule.threads = 256;
  schedule.groups = 1;
  if (traits->phases > 1 && !keepInShared(schedule, chunks))
    schedule.threads = 1024;
  else if (traits->phases == 1 && settings.batchInvariant)
    schedule.parts = std::min(8, floorPow2(chunks / (4 * schedule.threads * batch)));
}

/// Keeps each tile's rows in the shared memory of one block or of a cluster, if they fit.
bool Scheduler::keepInShared(Schedule &schedule, int64_t chunks) {
  // Several blocks to a multiprocessor let one load while another computes or stores.
  constexpr int64_t kPreferredBytes = 32 << 10;
  int64_t bytes = chunks * schedule.columns * schedule.rows * schedule.groups * traits->keptBytes;
  int parts =
      std::min({ceilPow2(divideCeilSigned(bytes, kPreferredBytes)), target.maxClusterBlocks, 8});
  if (bytes / parts > target.sharedBytesPerMultiprocessor / 3)
    parts = target.maxClusterBlocks;
  if (bytes == 0 || bytes / parts > target.sharedBytesPerBlock - (8 << 10))
    return false;
  schedule.keep = Keep::shared;
  schedule.parts = parts;
  if (bytes / parts > target.sharedBytesPerMultiprocessor / 3)
    schedule.threads *= 2;
  return true;
}

/// For rows too few to fill the GPU: more threads to a row, and then more blocks.
void Scheduler::spreadRow(Schedule &schedule, int64_t chunks) {
  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  int64_t enough = capacity / (int64_t(schedule.threads) * schedule.parts);
  if (chunks <= schedule.threads || sizes.hint(traits->rows) > enough) {
    if (chunks > schedule.threads)
      sizes.atMost(traits->rows, enough);
    return;
  }
  if (chunks <= 1024) {
    if (sizes.atMost(traits->rows, std::min(enough, capacity / 4 / chunks))) {
      schedule.threads =
          chunks > kWarpSize ? int(llvm::alignTo(chunks, kWarpSize)) : ceilPow2(chunks);
      schedule.groups = std::max(1, 64 / schedule.threads);
    }
    return;
  }
  schedule.threads = 512;
  schedule.groups = 1;
  split(schedule, chunks, roughly(traits->rows, enough));
}

/// Binds part of the reduced axis to blocks, until `tiles` tiles fill the GPU.
void Scheduler::split(Schedule &schedule, int64_t chunks, int64_t tiles) {
  int resident = kResidentThreads / schedule.blockThreads();
  int64_t useful = std::max<int64_t>(1, chunks / (2 * schedule.threads));
  int64_t parts = std::min(useful, target.multiprocessors * resident / tiles);
  if (parts <= schedule.parts && schedule.keep == Keep::shared)
    return;
  schedule.keep = Keep::registers;
  schedule.parts = std::min(floorPow2(parts), target.maxClusterBlocks);
  // A cluster meets much sooner than a grid, which matters while the job is small.
  int64_t perThread = divideCeilSigned(chunks, int64_t(schedule.parts) * schedule.threads);
  if (parts > 1 && (perThread > 8 || schedule.parts == 1) && settings.crossBlock) {
    schedule.join = Schedule::Join::grid;
    schedule.resident = resident;
    schedule.parts = traits->phases > 1 ? int(parts) : 0;
    if (traits->phases == 1)
      schedule.keep = Keep::none;
  } else if (perThread > 8) {
    schedule.keep = Keep::shared;
  }
}

Schedule Scheduler::proposeAcrossRows() {
  Schedule schedule{.lanes = Lanes::rows, .rows = traits->regularLanes(FusionOp::kRow)};
  while (schedule.rows > 1 && !(traits->rows.exactDiv(schedule.rows) &&
                                traits->isVector(*traits->guide, FusionOp::kRow, schedule.rows)))
    schedule.rows /= 2;
  // A few interleaved rows, as in [n, 3]: a chunk takes them all, over enough columns for vectors.
  if (auto count = traits->rows.asConstant();
      count && *count < 16 && schedule.rows < traits->vector &&
      traits->strideOf(*traits->guide, FusionOp::kColumn) == *count) {
    schedule.rows = int(*count);
    schedule.columns = traits->vector / std::gcd(schedule.rows, traits->vector);
  }
  Formula count = traits->rows / schedule.rows;
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  int chunkBytes = schedule.rows * schedule.columns * std::max(traits->readBytes, 2);
  schedule.unroll = std::clamp(kBytesInFlight / chunkBytes, 2, 8);

  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  int64_t width = roughly(count, capacity);
  // The lanes of a group of columns should cover a 128-byte line, or two when nothing is kept.
  int lanes = (traits->phases > 1 ? 128 : 256) / (schedule.rows * traits->guide->bytes);
  schedule.groups = std::min({ceilPow2(width), ceilPow2(lanes), kWarpSize});
  int64_t wanted =
      width >= capacity && traits->phases == 1 ? 1 : divideCeilSigned(chunks, schedule.unroll);
  schedule.threads = std::min(ceilPow2(wanted), 256 / schedule.groups);
  if (schedule.blockThreads() < 256) {
    schedule.groups = std::min(ceilPow2(width), 256 / schedule.threads);
    schedule.keep = chunks <= 8 * schedule.threads ? Keep::registers : Keep::none;
    return schedule;
  }
  if (wanted <= schedule.threads) {
    schedule.keep = Keep::registers;
    return schedule;
  }
  if (traits->phases == 1 || !keepInShared(schedule, chunks)) {
    schedule.groups = std::min(
        {ceilPow2(width), ceilPow2(256 / (schedule.rows * traits->guide->bytes)), kWarpSize});
    schedule.threads = 512 / schedule.groups;
  }
  int64_t tiles = divideCeilSigned(width, schedule.groups);
  if (2 * tiles * schedule.parts * schedule.blockThreads() <= capacity)
    split(schedule, chunks, tiles);
  return schedule;
}

} // namespace solder::schedule
