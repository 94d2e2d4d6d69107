// With few rows on the flat side a product only streams the tall one, so the aim is to have enough
// loads in flight on every multiprocessor. With many, it is to use each loaded value often.

#include "passes/gpu/product/Schedule.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

/// A lane's sums, and the words that it has loaded, which together must fit its registers.
constexpr int kMostSums = 64, kMostWords = 80;
constexpr int kMostRows = 8, kLeastColumns = 8, kMostColumns = 32, kMostWarps = 16;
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

/// Whether a lane's chunks fit its registers, and take no more code than the driver can bear.
bool fits(const ProductSchedule &schedule, const HalfProducts &products, const Traits &traits) {
  const int columns = schedule.columns * schedule.unroll;
  int words = 0, instructions = 0;
  for (auto [side, rows] :
       {std::pair(&products.tall, schedule.rows), std::pair(&products.flat, schedule.layers)}) {
    const int bytes = chunkBytesOf(*side, traits);
    words += int(side->distinctFactors().size()) * rows * (columns / kLeastColumns) *
             (bytes == 0 ? kMaxAccessBytes : bytes) / 4;
    instructions += rows * columns * instructionsOf(*side, traits);
  }
  return words <= kMostWords && instructions <= kMaxInstructions &&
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
  // The flat side comes from the caches, and should be no more bytes than the tall one. A side that
  // is contiguous across rows needs whole vectors of them.
  const int factors = int(products.tall.distinctFactors().size());
  if (bytes != 0)
    schedule.rows =
        std::min(schedule.rows, 2 * schedule.layers * (schedule.columns / kLeastColumns) / factors);
  schedule = legalize(problem, schedule);
  const int loads = bytes == 0 ? schedule.columns : schedule.rows;
  schedule.unroll = floorPow2(std::min<int64_t>(kLoadsInFlight / (factors * loads),
                                                problem.length() / kQuadLanes / schedule.columns));
  return legalize(problem, schedule);
}

/// Shares each tile's columns among warps, and then among blocks, until the GPU is full.
void spreadColumns(ProductSchedule &schedule, const Problem &problem,
                   const HalfProducts &products) {
  constexpr int kBlockWarps = 4, kLargestCluster = 8, kBatchesForGrid = 4;
  // Large tiles take more registers, and long to add up between warps.
  const bool isLarge =
      products.scores || schedule.sums() * std::ssize(problem.traits->folds) > kMostSums / 2;
  const int64_t capacity =
      int64_t(problem.target.multiprocessors) * (products.scores ? kMostWarps / 2 : kMostWarps);
  const int64_t tiles = problem.roughly(Formula::product(schedule.tilesOf(products)), capacity);
  const int64_t batches = problem.length() / kQuadLanes / schedule.columns / schedule.unroll;
  const int shares = floorPow2(std::min(capacity / tiles, batches));
  const int warps = std::min(shares, isLarge ? kMostWarps / 2 : kMostWarps);
  schedule.threads = warps * kWarpSize;
  schedule.groups = std::max(1, kBlockWarps / warps);
  schedule.parts = std::min({shares / warps, kLargestCluster, problem.target.maxClusterBlocks});
  // A cluster meets much sooner than a grid, which matters while the job is small.
  if (shares / warps > schedule.parts && problem.settings.crossBlock &&
      batches > int64_t(kBatchesForGrid) * warps * schedule.parts) {
    schedule.join = RowSchedule::Join::grid;
    schedule.parts = shares / warps;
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
