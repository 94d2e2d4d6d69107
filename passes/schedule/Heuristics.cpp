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

/// The largest cluster that every GPU with clusters can run.
constexpr int kPortableCluster = 8;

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

Schedule Scheduler::proposeElementwise() {
  constexpr int64_t kShortAxis = 8;
  Schedule schedule{.lanes = Lanes::rows, .rows = traits->regularLanes(FusionOp::kRow)};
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
      // Reads gain more from long lines than writes do.
      schedule.depth = sizes.hint(axis->extent) % 128 == 0 ? 2 : 1;
      schedule.unroll = std::clamp(2 / schedule.depth * traits->vector / schedule.rows, 1, 4);
      return schedule;
    }
  } else if (std::optional<Digit> pieces = traits->shortAxis();
             pieces && pieces->weight.exactDiv(schedule.rows * 4)) {
    schedule.depth = int(pieces->extent.constantTerm());
  } else if (std::optional<Digit> axis = pieces ? std::nullopt : traits->stencilAxis()) {
    schedule.depth = int(std::gcd(axis->extent.knownDivisor(), 2));
  }
  int64_t points = int64_t(schedule.rows) * schedule.depth;
  // Heavy reads of one buffer, as in a stencil, mostly hit the same lines.
  llvm::SmallDenseMap<Operation *, int> bytes;
  int reads = 0;
  for (const Access &access : traits->accesses)
    if (access.isHeavy && !access.isWrite) {
      bytes[access.buffer] = access.bytes;
      ++reads;
    }
  int64_t inFlight = points * std::max(2, llvm::sum_of(llvm::make_second_range(bytes)));
  schedule.unroll =
      std::min(bytes.size() < size_t(reads) ? 4 : 8, ceilPow2(divideCeilSigned(32, inFlight)));
  if (schedule.unroll > 1 &&
      sizes.atMost(traits->rows, points * target.multiprocessors * kResidentThreads))
    schedule.unroll = 1;
  return schedule;
}

Schedule Scheduler::proposeAlongRow() {
  Schedule schedule{.columns = traits->regularLanes(FusionOp::kColumn)};
  const Access *guide = traits->anchor;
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
  if (traits->phases == 1 && !schedule.peel && !settings.batchInvariant)
    schedule.rows = traits->rowsSharingGuide(std::min(8, 32 / schedule.columns));
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  placeRow(schedule, chunks);
  if (traits->slots == 0 && !schedule.stage && !settings.batchInvariant)
    spreadRow(schedule, chunks);
  // Where rows take turns in short runs, neighbours share most of their sectors.
  if (schedule.keep != Keep::registers && schedule.groups == 1 && schedule.rows == 1 &&
      schedule.join == Schedule::Join::cluster && !settings.batchInvariant && guide &&
      traits->digitsOf(FusionOp::kColumn).size() > 1 &&
      !sizes.atMost(traits->rows, 4 * target.multiprocessors)) {
    int64_t runBytes = traits->strideOf(*guide, FusionOp::kRow) * guide->bytes;
    if (runBytes > 0 && runBytes < 256) {
      schedule.groups = runBytes <= 32 ? 4 : 2;
      schedule.threads = 256 / schedule.groups;
      if (schedule.keep == Keep::shared && schedule.parts < kPortableCluster)
        schedule.parts *= schedule.groups / 2;
    }
  }
  return schedule;
}

/// For plenty of rows.
void Scheduler::placeRow(Schedule &schedule, int64_t chunks) {
  constexpr int kMaxRowThreads = 512;
  int chunkBytes = schedule.rows * schedule.columns * std::max(traits->readBytes, 2);
  int batch =
      std::clamp(kBytesInFlight / chunkBytes,
                 schedule.rows > 4 && chunkBytes > kBytesInFlight ? 1 : 2, schedule.stage ? 16 : 8);
  schedule.unroll = batch;
  int64_t wanted = divideCeilSigned(chunks, batch);
  if (traits->slots != 0) {
    // Each column that a thread has costs it about ten registers.
    int64_t points = length() <= 3072 ? 8 : 16;
    schedule.threads = int(llvm::alignTo(divideCeilSigned(length(), points), kWarpSize));
    schedule.resident = std::min<int>(traits->slots / target.multiprocessors,
                                      (points == 8 ? 768 : 512) / schedule.threads);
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
    if (wanted > kWarpSize) {
      schedule.threads = int(std::min<int64_t>(llvm::alignTo(wanted, kWarpSize), kMaxRowThreads));
      // A few registers too many would leave one block with nothing to overlap its waits.
      schedule.resident = schedule.threads > 384 ? 2 : 1;
    } else {
      // A row's lanes should cover whole 32-byte sectors, and with `peel` its odd ends.
      int least = schedule.stage ? 1 : schedule.peel ? 8 : std::min(floorPow2(chunks), 2);
      schedule.threads = std::max(least, ceilPow2(divideCeilSigned(4 * wanted, 5)));
    }
    // A staged span starts on a vector only after a multiple of 16 rows.
    schedule.groups = std::max(schedule.stage ? kMaxAccessBytes : 1, 128 / schedule.threads);
    return;
  }
  schedule.threads = 256;
  schedule.groups = 1;
  if (traits->phases > 1 && !keepInShared(schedule, chunks, INT_MAX))
    schedule.threads = 1024;
  else if (traits->phases == 1 && settings.batchInvariant)
    schedule.parts = std::min(8, floorPow2(chunks / (4 * schedule.threads * batch)));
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

/// For rows too few to fill the GPU: more threads to a row, and then more blocks.
void Scheduler::spreadRow(Schedule &schedule, int64_t chunks) {
  constexpr int kSplitThreads = 256;
  Formula count = traits->rows / schedule.rows;
  int64_t capacity = int64_t(target.multiprocessors) * kResidentThreads;
  if (chunks <= 1024) {
    int64_t most = std::min<int64_t>(chunks, kSplitThreads);
    if (most > schedule.threads && sizes.atMost(count, capacity / 4 / most)) {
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

Schedule Scheduler::proposeAcrossRows() {
  Schedule schedule{.lanes = Lanes::rows, .rows = traits->regularLanes(FusionOp::kRow)};
  while (schedule.rows > 1 && !(traits->rows.exactDiv(schedule.rows) &&
                                traits->isVector(*traits->guide, FusionOp::kRow, schedule.rows)))
    schedule.rows /= 2;
  // Each row has its own state, and all must stay in registers.
  if (schedule.rows > 4 && schedule.rows * traits->stateBytes > 64)
    schedule.rows /= 2;
  // Stores from lanes that lie more than a few vectors apart are slow.
  if (int rows = traits->interleavedRows();
      rows > 1 && schedule.rows < traits->vector &&
      (rows <= 4 ||
       llvm::none_of(traits->sinks, [&](Operation *op) { return traits->of(op).column; })))
    return proposeInterleaved(rows);
  Formula count = traits->rows / schedule.rows;
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  int chunkBytes = schedule.rows * schedule.columns * std::max(traits->readBytes, 2);
  schedule.unroll = std::clamp(kBytesInFlight / chunkBytes, 2, 8);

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
  if (wanted <= schedule.threads) {
    schedule.threads = ceilPow2(wanted);
    schedule.groups = std::min(ceilPow2(width), 256 / schedule.threads);
    schedule.keep = chunks <= 8 * schedule.threads ? Keep::registers : Keep::none;
    return schedule;
  }
  if (traits->phases > 1 && !keepInShared(schedule, chunks, kPortableCluster)) {
    // Narrower strips are better than a block that has its multiprocessor to itself.
    int64_t room = target.sharedBytesPerMultiprocessor / 3 * target.maxClusterBlocks;
    int64_t widest = room * traits->guide->bytes / (length() * std::max(traits->keptBytes, 1));
    useStrips(widest >= 128 ? 128 : 64, 256);
    if (widest < 64 || !keepInShared(schedule, chunks, INT_MAX))
      useStrips(512, 512);
  }
  splitIfIdle(schedule, chunks, width);
  return schedule;
}

/// A chunk takes all of a few interleaved rows, over enough columns for whole vectors.
Schedule Scheduler::proposeInterleaved(int rows) {
  Schedule schedule{.rows = rows, .columns = traits->vector / std::gcd(rows, traits->vector)};
  int64_t chunks = std::max<int64_t>(1, length() / schedule.columns);
  placeRow(schedule, chunks);
  spreadRow(schedule, chunks);
  return schedule;
}

/// For a reduction that also transposes. A warp covers a patch that is some sectors long both ways,
/// so that neither side needs a shared tile.
Schedule Scheduler::proposeCrosswise(const Access &alongRow, const Access &acrossRows) {
  constexpr int kStripBytes = 64, kRunBytes = 8, kPoints = 32, kMostThreads = 512;
  Schedule schedule{.lanes = Lanes::rows,
                    .rows = std::min(kRunBytes / acrossRows.bytes, 4),
                    .columns = std::min(kMaxAccessBytes / alongRow.bytes, 8)};
  while (schedule.rows > 1 && !(traits->rows.exactDiv(schedule.rows) &&
                                traits->isVector(acrossRows, FusionOp::kRow, schedule.rows)))
    schedule.rows /= 2;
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
void Scheduler::splitIfIdle(Schedule &schedule, int64_t chunks, int64_t width) {
  int64_t tiles = divideCeilSigned(width, schedule.groups);
  if (schedule.keep == Keep::shared ? tiles * schedule.parts < target.multiprocessors
                                    : 2 * tiles * schedule.blockThreads() <=
                                          int64_t(target.multiprocessors) * kResidentThreads)
    split(schedule, chunks, tiles);
}

} // namespace solder::schedule
