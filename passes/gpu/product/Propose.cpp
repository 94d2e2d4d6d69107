// With few rows on the flat side a product only streams the tall one, so the aim is to have enough
// loads in flight on every multiprocessor. With many, it is to use each loaded value often.

#include "passes/gpu/product/Schedule.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

/// A lane's sums, and the words that it has loaded, which together must fit its registers.
constexpr int kMostSums = 64, kMostWords = 80;
constexpr int kMostRows = 8, kLeastColumns = 8, kMostColumns = 32;
/// On a multiprocessor, and at least in a block.
constexpr int kMostWarps = 16, kBlockWarps = 4;
/// The longest dot product of a chain, and its widest tall side.
constexpr int kMostDepth = 256;
/// The most rows on the flat side for which a warp takes them all.
constexpr int64_t kFewRows = 64;

/// The most rows that the axis may have under this plan, if that is few.
int64_t boundOf(const ProductAxis &axis, Sizes &sizes) {
  const Formula extent = axis.extent();
  return extent.isConstant() || sizes.reach() == Reach::exact
             ? sizes.bucket(extent, kQuads, kFewRows)
             : 2 * kFewRows;
}

/// The bytes that a side reads for 8 neighbouring columns, if they lie together; else 0.
int chunkBytesOf(const Products::Side &side, const Traits &traits) {
  const Access *guide = side.guideIn(traits);
  const int64_t stride = guide ? traits.strideOf(*guide, FusionOp::kColumn, kLeastColumns) : 0;
  return stride > 0 && stride <= kLeastColumns ? int(stride) * guide->bytes : 0;
}

int instructionsOf(const Products::Side &side, const Traits &traits) {
  return llvm::sum_of(llvm::map_range(side.coneIn(traits), [&](Operation *op) {
    return traits.of(op).column ? codeSizeOf(*op) : 0;
  }));
}

/// The words that a lane loads together.
int wordsOf(const ProductSchedule &schedule, const HalfProducts &products, const Traits &traits) {
  auto ofSide = [&](const Products::Side &side, int rows) {
    const int bytes = chunkBytesOf(side, traits);
    return int(side.distinctFactors().size()) * rows * (bytes == 0 ? kMaxAccessBytes : bytes) / 4;
  };
  return (ofSide(products.tall, schedule.rows) + ofSide(products.flat, schedule.layers)) *
         (schedule.columns / kLeastColumns) * schedule.unroll;
}

/// Whether a lane's chunks fit its registers, and take no more code than the driver can bear.
bool fits(const ProductSchedule &schedule, const HalfProducts &products, const Traits &traits) {
  const int instructions = schedule.columns * schedule.unroll *
                           (schedule.rows * instructionsOf(products.tall, traits) +
                            schedule.layers * instructionsOf(products.flat, traits));
  return wordsOf(schedule, products, traits) <= kMostWords && instructions <= kMaxInstructions &&
         schedule.sums() * int(traits.folds.size()) <= kMostSums;
}

/// Whether a chain's queries and sums fit a lane's registers, and its code what the driver can
/// bear.
bool fitsChain(const ProductSchedule &schedule, const HalfProducts &products,
               const Traits &traits) {
  const Products::Scores scores = products.scores.value_or(Products::Scores());
  const auto depth = int(cast<expr::StepOp>(scores.step).getExtent());
  auto ofOne = [&](Value factor) { return instructionsOf({.factors = {factor}}, traits); };
  const int query = ofOne(scores.query), key = ofOne(scores.key);
  const int score = std::max(0, instructionsOf(products.flat, traits) - query - key);
  const int instructions = depth * key +
                           schedule.layers * (depth / kQuadLanes * query + kLeastColumns * score) +
                           schedule.rows * kLeastColumns * instructionsOf(products.tall, traits);
  return depth <= kMostDepth && schedule.sums() <= kMostSums &&
         schedule.layers * depth <= kMostDepth && instructions <= 2 * kMaxInstructions;
}

bool gainsOnCores(const Problem &problem, const HalfProducts &products) {
  const Traits &traits = *problem.traits;
  const Formula tallRows = products.tall.axis.extent(), flatRows = products.flat.axis.extent();
  // Plain FMAs keep up with memory for a single row of 16-bit weights.
  const int bytes = chunkBytesOf(products.tall, traits);
  if (flatRows == 1 && (bytes == 0 || bytes >= kMaxAccessBytes))
    return false;
  return !problem.sizes.isSmall(tallRows, kShortProduct - 1) &&
         !problem.sizes.isSmall(traits.columns, kShortProduct - 1) &&
         !products.tall.isCostlyToGather(traits, products.tall.axis.digits.front(), flatRows,
                                         problem.sizes);
}

/// Small tiles are the quickest to add up between warps. But each reads all the flat side from the
/// caches, so where there are tiles to spare they grow until that is no more than they stream.
int chooseStreamedRows(const Problem &problem, const HalfProducts &products,
                       ProductSchedule schedule, int64_t flatRows) {
  constexpr int kTilesToSpare = 6;
  const int64_t plenty = int64_t(kTilesToSpare) * problem.target.multiprocessors;
  const int bytes = chunkBytesOf(products.tall, *problem.traits);
  auto tiles = [&] {
    return problem.roughly(Formula::product(schedule.tilesOf(products)), plenty);
  };
  // A side that is contiguous across rows needs vectors of them.
  if (bytes == 0) {
    schedule.rows = kMostRows;
    return tiles() < problem.target.multiprocessors ? kMostRows / 2 : kMostRows;
  }
  const int64_t rowBytes = std::ssize(products.tall.distinctFactors()) * kQuads * bytes;
  schedule.rows = 2;
  while (schedule.rows < kMostRows && schedule.rows * rowBytes < flatRows * kMaxAccessBytes &&
         tiles() >= plenty)
    schedule.rows *= 2;
  return schedule.rows;
}

/// What a warp's tile spans.
ProductSchedule proposeTile(const Problem &problem, const HalfProducts &products) {
  constexpr int kLoadsInFlight = 8;
  const int bytes = chunkBytesOf(products.tall, *problem.traits);
  const int64_t flatRows = boundOf(products.flat.axis, problem.sizes);
  const int64_t tallRows = products.tall.axis.extent().asConstant().value_or(INT_MAX);
  ProductSchedule schedule{
      .rows = ceilPow2(divideCeilSigned(tallRows, kQuads)),
      .layers = flatRows > kFewRows ? 4 : ceilPow2(divideCeilSigned(flatRows, kQuads))};
  // Each tile along a chain's tall side would compute the scores again.
  if (products.scores)
    return legalize(problem, schedule);

  if (bytes != 0 && bytes < kMaxAccessBytes)
    schedule.columns = kLeastColumns * kMaxAccessBytes / bytes;
  if (flatRows <= kFewRows) {
    // A quad then takes a whole cache line of each row.
    if (bytes == kMaxAccessBytes &&
        problem.length() >= int64_t(kMostWarps) * kQuadLanes * kLeastColumns)
      schedule.columns *= 2;
    schedule.rows =
        std::min(schedule.rows,
                 chooseStreamedRows(problem, products, schedule,
                                    products.flat.axis.extent().asConstant().value_or(flatRows)));
  }
  schedule = legalize(problem, schedule);
  const int loads =
      bytes == 0
          ? schedule.columns
          : std::max(1, schedule.columns / kLeastColumns * bytes / kMaxAccessBytes) * schedule.rows;
  const auto factors = int(products.tall.distinctFactors().size());
  schedule.unroll =
      floorPow2(std::min<int64_t>(kLoadsInFlight / (factors * loads),
                                  problem.length() / kQuadLanes / schedule.columns / kBlockWarps));
  return legalize(problem, schedule);
}

/// The warps that a multiprocessor has registers for.
int residentWarpsOf(const ProductSchedule &schedule, const HalfProducts &products,
                    const Traits &traits) {
  constexpr int kFreeRegisters = 100;
  const bool isLarge = products.scores || wordsOf(schedule, products, traits) +
                                                  schedule.sums() * std::ssize(traits.folds) >
                                              kFreeRegisters;
  return isLarge ? kMostWarps / 2 : kMostWarps;
}

/// Shares each tile's columns among warps, and then among blocks, until the GPU is full.
void spreadColumns(ProductSchedule &schedule, const Problem &problem,
                   const HalfProducts &products) {
  constexpr int kLargestCluster = 8, kBatchesForGrid = 4;
  const int residentWarps = residentWarpsOf(schedule, products, *problem.traits);
  const int64_t multiprocessors = problem.target.multiprocessors;
  const int64_t capacity = multiprocessors * residentWarps;
  const int64_t tiles = problem.roughly(Formula::product(schedule.tilesOf(products)), capacity);
  const int64_t batches = problem.length() / kQuadLanes / schedule.columns / schedule.unroll;
  // A block for each tile spreads a few waves of them more evenly.
  const int64_t least = tiles < capacity && !products.scores ? kBlockWarps : 1;
  const int shares = floorPow2(std::min(std::max(capacity / tiles, least), batches));
  const int warps = std::min(shares, kMostWarps / 2);
  schedule.threads = warps * kWarpSize;
  schedule.groups = std::max(1, kBlockWarps / warps);
  schedule.resident = residentWarps / (warps * schedule.groups);

  // Blocks that meet take longer than a second block on a multiprocessor gains.
  const int blocks = std::min(shares / warps, floorPow2(multiprocessors / tiles));
  schedule.parts = std::min({blocks, kLargestCluster, problem.target.maxClusterBlocks});
  // A cluster meets much sooner than a grid, which matters while the job is small.
  if (blocks > schedule.parts && problem.settings.crossBlock &&
      batches > int64_t(kBatchesForGrid) * warps * schedule.parts) {
    schedule.join = RowSchedule::Join::grid;
    schedule.parts = blocks;
  } else if (schedule.parts > 2 &&
             8 * tiles * schedule.parts > 7 * multiprocessors * schedule.resident) {
    // Larger clusters leave some multiprocessors out, so the last would have to wait for room.
    schedule.parts /= 2;
  }
}

} // namespace

expr::Formulas ProductSchedule::tilesOf(const HalfProducts &products) const {
  return {products.batch.extent(),
          Formula::ceilDiv(products.tall.axis.extent(), int64_t(kQuads) * rows),
          Formula::ceilDiv(products.flat.axis.extent(), int64_t(kQuads) * layers)};
}

int64_t ProductSchedule::sharedBytesOf(const HalfProducts &products) const {
  constexpr int64_t kPadding = 64;
  const int64_t values =
      products.scores ? (rows + 2) * 2 * layers : sums() * std::ssize(products.tall.factors);
  // A grid combines within the block twice. In a cluster, a block has a slot for each block.
  const int64_t ofWarps = warps() > 1 ? warps() + 1 : 0;
  const int64_t slots = join == RowSchedule::Join::grid ? 2 * ofWarps : ofWarps + parts;
  return slots * groups * kWarpSize * values * int64_t(sizeof(float)) + kPadding;
}

bool canChain(FusionOp fusion, Type format, const Sizes &sizes) {
  const Traits traits(fusion, sizes);
  const std::optional<HalfProducts> products = HalfProducts::find(traits);
  if (!products || !products->scores || products->format != format)
    return false;
  const int64_t width = products->tall.axis.extent().asConstant().value_or(INT_MAX);
  const int rows = powerOfTwoIn(ceilPow2(divideCeilSigned(width, kQuads)), 2 * kMostRows);
  return width >= kQuads && width <= kMostDepth && fitsChain({.rows = rows}, *products, traits);
}

std::optional<ProductSchedule> proposeProduct(const Problem &problem, bool isForced) {
  const Traits &traits = *problem.traits;
  const std::optional<HalfProducts> products = HalfProducts::find(traits);
  if (!products || problem.settings.batchInvariant || (!traits.dot && !fits({}, *products, traits)))
    return std::nullopt;
  if (!isForced && !traits.dot && !gainsOnCores(problem, *products))
    return std::nullopt;
  ProductSchedule schedule = proposeTile(problem, *products);
  spreadColumns(schedule, problem, *products);
  return schedule;
}

ProductSchedule legalize(const Problem &problem, const ProductSchedule &wanted) {
  constexpr int kMostUnroll = 8, kMostParts = 1024;
  const Traits &traits = *problem.traits;
  const HalfProducts products = HalfProducts::of(traits);
  // A chain's lanes need all the registers that they can have.
  const bool isChain = products.scores.has_value();
  const int mostWarps = isChain ? kMostWarps / 2 : kMostWarps;
  const int warps = powerOfTwoIn(wanted.warps(), mostWarps);
  const bool isGrid =
      wanted.join == RowSchedule::Join::grid && wanted.parts > 1 && problem.settings.crossBlock;
  ProductSchedule schedule{
      .rows = std::max(2, powerOfTwoIn(wanted.rows, isChain ? 2 * kMostRows : kMostRows)),
      .layers = powerOfTwoIn(wanted.layers, kMostRows),
      .columns = std::max(kLeastColumns, powerOfTwoIn(wanted.columns, isChain ? 1 : kMostColumns)),
      .unroll = std::clamp(wanted.unroll, 1, isChain ? 1 : kMostUnroll),
      .threads = warps * kWarpSize,
      .groups = powerOfTwoIn(wanted.groups, mostWarps / warps),
      .parts = powerOfTwoIn(wanted.parts, isGrid ? kMostParts : problem.target.maxClusterBlocks),
      .join = isGrid ? RowSchedule::Join::grid : RowSchedule::Join::cluster};
  auto halve = [](int &field, int least, auto isTooLarge) {
    while (field / 2 >= least && isTooLarge())
      field /= 2;
  };
  auto overflows = [&] { return !(isChain ? fitsChain : fits)(schedule, products, traits); };
  halve(isChain ? schedule.layers : schedule.unroll, 1, overflows);
  halve(schedule.rows, 2, overflows);
  halve(schedule.columns, kLeastColumns, overflows);
  halve(schedule.layers, 1, overflows);

  auto lacksMemory = [&] {
    return schedule.sharedBytesOf(products) > problem.target.sharedBytesPerBlock;
  };
  halve(schedule.groups, 1, lacksMemory);
  halve(schedule.parts, isGrid ? schedule.parts : 1, lacksMemory);
  halve(schedule.threads, kWarpSize, lacksMemory);
  const int residentWarps = residentWarpsOf(schedule, products, traits);
  schedule.resident =
      std::max(1, std::min(wanted.resident, residentWarps / schedule.warps() / schedule.groups));
  return schedule;
}

SmallVector<ProductSchedule> variationsOf(const ProductSchedule &chosen) {
  SmallVector<ProductSchedule> others;
  for (int ProductSchedule::*field :
       {&ProductSchedule::rows, &ProductSchedule::threads, &ProductSchedule::unroll,
        &ProductSchedule::groups, &ProductSchedule::parts, &ProductSchedule::columns}) {
    others.emplace_back(chosen).*field *= 2;
    if (chosen.*field > 1)
      others.emplace_back(chosen).*field /= 2;
  }
  return others;
}

} // namespace solder::gpu
