// With few rows on the flat side a product only streams the tall one, so the aim is to have enough
// loads in flight on every multiprocessor. With many, it is to use each loaded value often.

#include "passes/gpu/product/Halves.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/row/SharedMemory.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

/// A lane's sums, and the words that it has loaded, which together must fit its registers.
constexpr int kMostSums = 64, kMostWords = 80;
constexpr int kMostRows = 8, kLeastColumns = 8, kMostColumns = 32, kMostWarps = 16;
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

} // namespace

std::optional<HalfProducts> HalfProducts::find(const Traits &traits) {
  std::optional<Products> products = Products::find(traits);
  if (!products)
    return std::nullopt;
  // A size that varies is mostly a count of tokens: below a layer's width, above a group of heads.
  constexpr int64_t kTypicalSize = 48;
  auto &[tall, flat] = products->sides;
  if (tall.axis.extent().asConstant().value_or(kTypicalSize) <
      flat.axis.extent().asConstant().value_or(kTypicalSize))
    std::swap(tall, flat);
  Builder b(traits.fusion);
  for (Type format : {Type(b.getBF16Type()), Type(b.getF16Type())})
    if (Halves halves(format); llvm::all_of(llvm::concat<Value>(tall.factors, flat.factors),
                                            [&](Value x) { return halves.fits(x); }))
      return HalfProducts{tall, flat, products->batch, format};
  return std::nullopt;
}

std::optional<ProductSchedule> proposeProduct(const Problem &problem, bool isForced) {
  constexpr int kLoadsInFlight = 8, kBlockWarps = 4, kLargestCluster = 8;
  const Traits &traits = *problem.traits;
  const std::optional<HalfProducts> products = HalfProducts::find(traits);
  if (!products || problem.settings.batchInvariant || !fits({}, *products, traits))
    return std::nullopt;
  const int bytes = chunkBytesOf(products->tall, traits);
  const bool isPacked = bytes != 0 && bytes < kMaxAccessBytes;
  auto isBelow = [](const Formula &size, int64_t bound) {
    return size.asConstant().value_or(bound) < bound;
  };
  // Plain FMAs keep up with memory for a single row of 16-bit weights.
  if (!isForced &&
      ((products->flat.axis.extent() == 1 && !isPacked) ||
       isBelow(products->tall.axis.extent(), 2 * kQuads) || isBelow(traits.columns, kShortProduct)))
    return std::nullopt;

  ProductSchedule schedule;
  const int64_t flatRows = boundOf(products->flat.axis, problem.sizes);
  schedule.layers = flatRows > kFewRows ? 4 : ceilPow2(divideCeilSigned(flatRows, kQuads));
  schedule.columns = isPacked ? kLeastColumns * kMaxAccessBytes / bytes : kLeastColumns;
  // The flat side comes from the caches, and should be no more bytes than the tall one. A side that
  // is contiguous across rows needs whole vectors of them.
  const int factors = int(products->tall.distinctFactors().size());
  const int worthwhile = 2 * schedule.layers * (schedule.columns / kLeastColumns) / factors;
  schedule.rows =
      std::min(bytes == 0 ? kMostRows : worthwhile,
               ceilPow2(divideCeilSigned(
                   products->tall.axis.extent().asConstant().value_or(INT_MAX), kQuads)));
  schedule = legalize(problem, schedule);

  const int64_t chunks = problem.length() / (int64_t(kQuadLanes) * schedule.columns);
  const int loads = bytes == 0 ? schedule.columns : schedule.rows;
  schedule.unroll = std::min(floorPow2(kLoadsInFlight / (factors * loads)), floorPow2(chunks));
  schedule = legalize(problem, schedule);

  const int64_t capacity = int64_t(problem.target.multiprocessors) * kMostWarps;
  const int64_t tiles = problem.roughly(
      products->batch.extent() *
          Formula::ceilDiv(products->tall.axis.extent(), int64_t(kQuads) * schedule.rows) *
          Formula::ceilDiv(products->flat.axis.extent(), int64_t(kQuads) * schedule.layers),
      capacity);
  const int shares = std::min(floorPow2(capacity / tiles), floorPow2(chunks / schedule.unroll));
  // Large tiles take long to add up between warps.
  const int warps =
      std::min(shares, schedule.sums() * std::ssize(traits.folds) > kMostSums / 2 ? kMostWarps / 2
                                                                                  : kMostWarps);
  schedule.threads = warps * kWarpSize;
  schedule.groups = std::max(1, kBlockWarps / warps);
  schedule.parts =
      std::min({shares / warps, floorPow2(chunks / schedule.unroll / warps / 2), kLargestCluster});
  return schedule;
}

ProductSchedule legalize(const Problem &problem, const ProductSchedule &wanted) {
  constexpr int kMostUnroll = 8;
  const Traits &traits = *problem.traits;
  const HalfProducts products = HalfProducts::find(traits).value_or(HalfProducts());
  ProductSchedule schedule{
      .rows = std::max(2, powerOfTwoIn(wanted.rows, kMostRows)),
      .layers = powerOfTwoIn(wanted.layers, kMostRows),
      .columns = std::max(kLeastColumns, powerOfTwoIn(wanted.columns, kMostColumns)),
      .unroll = std::clamp(wanted.unroll, 1, kMostUnroll),
      .threads = kWarpSize * powerOfTwoIn(wanted.warps(), kMostWarps),
      .groups = powerOfTwoIn(wanted.groups, kMostWarps / powerOfTwoIn(wanted.warps(), kMostWarps)),
      .parts = powerOfTwoIn(wanted.parts, problem.target.maxClusterBlocks)};
  auto halve = [](int &field, int least, auto isTooLarge) {
    while (field / 2 >= least && isTooLarge())
      field /= 2;
  };
  auto overflows = [&] { return !fits(schedule, products, traits); };
  halve(schedule.unroll, 1, overflows);
  halve(schedule.rows, 2, overflows);
  halve(schedule.columns, kLeastColumns, overflows);
  halve(schedule.layers, 1, overflows);

  auto lacksMemory = [&] {
    const RowSchedule meeting = schedule.meeting();
    return SharedMemory(traits, meeting, problem.sizes).totalBytes() >
           problem.target.sharedBytesPerBlock;
  };
  halve(schedule.groups, 1, lacksMemory);
  halve(schedule.parts, 1, lacksMemory);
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
