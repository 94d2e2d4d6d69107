#include "passes/emit/Scalar.h"
#include "passes/gpu/tile/Layout.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace solder::gpu {
namespace {

using Kind = TiledProduct::Kind;
using Feeder = TileSchedule::Feed;

/// What a multiprocessor computes in a clock cycle.
constexpr double kLanes = 128;
constexpr int kNarrowest = 32, kWidest = 256, kHighest = 256, kMostStages = 8, kMostParts = 64;

int instructionsOf(ArrayRef<Operation *> ops) {
  return llvm::sum_of(
      llvm::map_range(ops, [](Operation *op) { return expr::instructionsOf(*op); }));
}

/// The ops that run for each point of the first product.
SmallVector<Operation *> pointOpsOf(const TiledProduct &product, const Traits &traits) {
  if (product.kind == Kind::plain)
    return traits.coneOf(traits.sinks);
  SmallVector<Value> inputs = {product.weight};
  if (product.kind == Kind::folded)
    inputs =
        llvm::map_to_vector(traits.folds, [](expr::FoldOp x) -> Value { return x.getValue(); });
  return llvm::filter_to_vector(opsAfterProducts(inputs),
                                [&](Operation *op) { return traits.of(op).column; });
}

/// The most columns, times layers, with which a kernel is assembled in about 0.3 s. Exact divisions
/// and functions are long, and outside a plain product's epilogue each of a lane's points has its
/// own.
int mostColumnsOf(const TiledProduct &product, const Traits &traits) {
  constexpr int kMostInstructions = 1024;
  auto isExact = [](Operation *op) {
    return (isa<arith::DivFOp>(op) || isa<math::MathDialect>(op->getDialect())) &&
           !isApproximate(op);
  };
  const int each = instructionsOf(llvm::filter_to_vector(pointOpsOf(product, traits), isExact));
  if (product.kind == Kind::plain || each == 0)
    return INT_MAX;
  return std::max(2 * kMostInstructions / each / kNarrowest, 1) * kNarrowest;
}

/// Roughly what a thread of a group needs.
int registersFor(const TileSchedule &schedule, const TiledProduct &product, const Traits &traits) {
  constexpr int kBookkeeping = 36, kEpilogue = 64;
  const int sums = schedule.layersOf(product) * schedule.columns / 2 * int(product.pairs.size()) *
                   expr::bytesOf(product.format.sum) / 4;
  if (product.kind != Kind::chain)
    return sums + kBookkeeping + (product.format.isByteFloat() ? sums : std::min(sums, kEpilogue));
  const auto reads = int(llvm::count_if(pointOpsOf(product, traits), llvm::IsaPred<expr::ReadOp>));
  // The scores, the previous tile's weights, and what is read for the scores.
  return sums + sums / 2 + std::min(reads, 2) * sums + TileLayout(product, schedule).width / 2 +
         kBookkeeping;
}

int64_t sharedBytesFor(const TileSchedule &schedule, const runtime::Target &target) {
  constexpr int64_t kReserved = 1024;
  return std::min(target.sharedBytesPerBlock,
                  target.sharedBytesPerMultiprocessor / schedule.resident - kReserved);
}

/// Only few results need parts to fill the GPU, and their partials then have 32-bit addresses.
bool maySplit(const Problem &problem, const TiledProduct &product) {
  constexpr int64_t kMostResults = 1 << 23;
  const Formula width =
      product.kind == Kind::plain ? product.columns().extent() + kWidest : kWidest;
  return problem.settings.crossBlock &&
         problem.sizes.atMost(product.outer.extent() * (product.rows().extent() + kHighest) * width,
                              kMostResults);
}

TileSchedule legalize(const Problem &problem, const TiledProduct &product, TileSchedule schedule) {
  const bool isChain = product.kind == Kind::chain;
  if (!hasEngine(problem.target) || product.format.isByteFloat())
    schedule.feed = product.format.isByteFloat() ? Feeder::engine : Feeder::lanes;
  schedule.groups = std::clamp(schedule.groups, 1, 3);
  schedule.teams = schedule.teams > 1 && product.kind != Kind::folded ? schedule.groups : 1;
  schedule.resident =
      std::clamp(schedule.resident, 1, schedule.groups == 1 ? 3 : 4 - schedule.groups);
  schedule.parts =
      schedule.parts > 1 && maySplit(problem, product) ? std::min(schedule.parts, kMostParts) : 1;
  schedule.columns = std::clamp(schedule.columns / kNarrowest * kNarrowest, kNarrowest, kWidest);
  int layers = std::clamp(schedule.layersOf(product), 1, isChain ? 1 : 2);
  const int fewestStages = TileSchedule::smallestFor(product).stages;
  schedule.stages = std::clamp(schedule.stages, fewestStages, kMostStages);

  // Only a plain product's epilogue is a loop.
  const int code =
      product.kind == Kind::plain
          ? 0
          : llvm::sum_of(llvm::map_range(pointOpsOf(product, *problem.traits),
                                         [](Operation *op) { return codeSizeOf(*op); }));
  const int wantedStages = schedule.stages;
  for (;;) {
    schedule.rows = layers * schedule.groupsOfTile(product) * kGroupRows;
    schedule.stages = wantedStages;
    auto lacksMemory = [&] {
      return TileLayout(product, schedule).bytes() > sharedBytesFor(schedule, problem.target);
    };
    while (schedule.stages > fewestStages && lacksMemory())
      --schedule.stages;
    const bool isShort =
        schedule.columns == kNarrowest || layers * schedule.columns / 2 * code <= kMaxInstructions;
    if (!lacksMemory() && isShort && schedule.rows <= kHighest &&
        schedule.columns * std::ssize(product.pairs) <= kWidest &&
        registersFor(schedule, product, *problem.traits) <= schedule.registers().second)
      return schedule;
    if (layers > 1) {
      layers = 1;
    } else if (schedule.columns > 2 * kNarrowest ||
               (schedule.columns > kNarrowest && schedule.resident == 1)) {
      schedule.columns -= kNarrowest;
    } else if (schedule.resident > 1) {
      --schedule.resident;
    } else if (schedule.groups > 1) {
      schedule.teams = std::min(schedule.teams, --schedule.groups);
    } else {
      return schedule;
    }
  }
}

/// A product's sizes, or for symbolic ones what they are at most under this plan.
struct Extents {
  Extents(const Problem &problem, const TiledProduct &product)
      : outer(problem.roughly(product.outer.extent(), 128)),
        rows(problem.roughly(product.rows().extent(), 8192)),
        columns(problem.roughly(product.columns().extent(), 8192)),
        depth(problem.roughly(product.depth(), 2048)) {}

  int64_t outer, rows, columns, depth;
};

/// What one stage adds to a sum takes a multiprocessor so many clock cycles.
double cyclesOfSum(const TileSchedule &schedule, const TiledProduct &product) {
  const Format &format = product.format;
  if (format.suitsGroups() && schedule.feed == Feeder::engine)
    return 1.0 / 32;
  const double least = format.suitsGroups()      ? 1.0 / 20
                       : format.hasTensorCores() ? 1.0 / 8
                                                 : 1.0 / 4;
  // Each warp loads its own share of both factors, and needs another warp to hide that behind.
  const double loads = 1.0 / (schedule.layersOf(product) * kWarpRows) +
                       1.0 / (schedule.columns * double(product.pairs.size()));
  const double alone = schedule.groups / schedule.teams == 1 ? 1.15 : 1;
  return least * (1 + (format.suitsGroups() ? 16 : 4) * loads) * alone;
}

/// The clock cycles that a plain or a folded product takes, as measured on an H100.
double cyclesOf(const TileSchedule &schedule, const Problem &problem, const TiledProduct &product,
                const Extents &extents) {
  constexpr double kLoadedBytesInCycle = 35;
  constexpr double kExchange = 6, kEpilogueLatency = 600, kJoinLatency = 3500, kAloneSlowdown = 1.3;
  const TileLayout layout(product, schedule);
  const bool isPlain = product.kind == Kind::plain;
  const double points = double(schedule.rows) * schedule.columns;
  const double sums = points * double(product.pairs.size());
  // Neighbouring blocks have the same columns, and their loads of those are partly merged.
  const int ofRows = layout.rings[0].offsetOf(product.lefts.size());
  const double loaded = ofRows + (layout.rings[0].stageBytes() - ofRows) / 3.0;
  const double step = std::max(sums * cyclesOfSum(schedule, product), loaded / kLoadedBytesInCycle);
  const int64_t steps =
      divideCeilSigned(divideCeilSigned(extents.depth, layout.depth), isPlain ? schedule.parts : 1);
  const double products = double(steps) * step * (schedule.stages < 4 ? 1.15 : 1);
  const double epilogue =
      points * (instructionsOf(pointOpsOf(product, *problem.traits)) + kExchange) / kLanes +
      kEpilogueLatency;
  const double join =
      schedule.parts == 1 ? 0 : kJoinLatency + (isPlain ? sums * (schedule.parts + 1) / 8 : 0);

  const int64_t columnTiles = divideCeilSigned(extents.columns, schedule.columns);
  const double items = double(extents.outer) *
                       double(divideCeilSigned(extents.rows, schedule.rows)) *
                       double(isPlain ? columnTiles : 1) * schedule.parts;
  const double turns = std::ceil(items / problem.target.multiprocessors);
  if (!isPlain)
    return turns *
           (double(divideCeilSigned(columnTiles, schedule.parts)) * (products + epilogue) + join);
  if (schedule.teams == 1)
    return turns * (products + epilogue + join);
  const double alone = products + epilogue * kAloneSlowdown;
  return (turns - 1) * std::max(products, alone / schedule.teams) + alone + turns * join;
}

TileSchedule proposeSteps(const Problem &problem, const TiledProduct &product, Feeder feed) {
  const Extents extents(problem, product);
  SmallVector<TileSchedule> candidates;
  for (const auto [rows, groups, teams] :
       {std::array{128, 2, 1}, {128, 2, 2}, {256, 2, 1}, {64, 2, 2}, {64, 1, 1}})
    for (int columns = kWidest; columns >= kNarrowest; columns -= kNarrowest)
      for (const int parts : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64})
        if (parts == 1 || extents.outer * extents.rows / rows < 4 * problem.target.multiprocessors)
          candidates.push_back({.feed = feed,
                                .rows = rows,
                                .columns = columns,
                                .stages = kMostStages,
                                .groups = groups,
                                .teams = teams,
                                .parts = parts});
  TileSchedule best;
  double least = kInfinity;
  const int mostColumns = mostColumnsOf(product, *problem.traits);
  for (const TileSchedule &wanted : candidates) {
    const TileSchedule schedule = legalize(problem, product, wanted);
    if (schedule.layersOf(product) * schedule.columns > mostColumns)
      continue;
    if (const double cycles = cyclesOf(schedule, problem, product, extents); cycles < least) {
      least = cycles;
      best = schedule;
    }
  }
  return best;
}

TileSchedule proposeChain(const Problem &problem, const TiledProduct &product, Feeder feed) {
  const Extents extents(problem, product);
  TileSchedule schedule{.feed = feed, .stages = kMostStages, .teams = 2};
  schedule.columns = std::min(schedule.columns, mostColumnsOf(product, *problem.traits));
  // Tiles that are as even as can be.
  const int64_t tiles = divideCeilSigned(extents.columns, schedule.columns);
  schedule.columns = int(llvm::alignTo(divideCeilSigned(extents.columns, tiles), kNarrowest));
  const int64_t items = extents.outer * divideCeilSigned(extents.rows, schedule.rows);
  if (extents.rows <= kGroupRows || 2 * items <= problem.target.multiprocessors) {
    schedule.groups = 1;
    schedule.resident = items > problem.target.multiprocessors ? 3 : 1;
  }
  // Few queries against many keys.
  constexpr int64_t kLeastTiles = 8;
  const int64_t blocks = items * (extents.rows > kGroupRows ? 2 / schedule.groups : 1);
  schedule.parts = int(
      std::max<int64_t>(1, std::min(problem.target.multiprocessors / blocks, tiles / kLeastTiles)));
  return schedule;
}

} // namespace

TileSchedule TileSchedule::smallestFor(const TiledProduct &product) {
  return {.rows = kGroupRows,
          .columns = kNarrowest,
          .stages = product.kind == Kind::chain ? 3 : 2,
          .groups = 1};
}

/// The producer gives the groups those of its registers that it doesn't need.
std::pair<int, int> TileSchedule::registers() const {
  constexpr int kOfLane = 512, kMost = 240, kUnit = 8;
  const int equal = kOfLane / ((groups + 1) * resident) / kUnit * kUnit;
  if (feed == Feed::lanes || equal >= kMost)
    return {equal, equal};
  const int ofProducer = groups > 2 || resident > 1 ? 32 : 40;
  return {ofProducer, (equal * (groups + 1) - ofProducer) / groups / kUnit * kUnit};
}

std::optional<TileSchedule> proposeTiles(const Problem &problem, const Words &forced) {
  const Traits &traits = *problem.traits;
  if (problem.settings.batchInvariant)
    return std::nullopt;
  const std::optional<TiledProduct> product = TiledProduct::findAssigned(
      traits, problem.sizes, /*orBrief=*/forced.get("cores").has_value());
  if (!product || !product->isLoadable())
    return std::nullopt;
  const Feeder feed =
      hasEngine(problem.target) ? Feeder(forced.get("feed").value_or(0)) : Feeder::lanes;
  return (product->kind == Kind::chain ? proposeChain : proposeSteps)(problem, *product, feed);
}

TileSchedule legalize(const Problem &problem, const TileSchedule &wanted) {
  return legalize(
      problem, TiledProduct::find(*problem.traits, problem.sizes).value_or(TiledProduct()), wanted);
}

double workOf(const TileSchedule &schedule, const Traits &traits, const Sizes &sizes) {
  const TiledProduct product = TiledProduct::find(traits, sizes).value_or(TiledProduct());
  const Formula points =
      product.outer.extent() * product.rows().extent() * product.columns().extent();
  const Formula terms = product.depth() * std::ssize(product.pairs) +
                        (product.kind == Kind::chain ? product.values.places.extent() : 0);
  const double stages = double(sizes.hint(terms)) * product.format.bytes() / kLineBytes;
  return double(sizes.hint(points)) * (stages * cyclesOfSum(schedule, product) * kLanes +
                                       instructionsOf(pointOpsOf(product, traits)));
}

SmallVector<TileSchedule> variationsOf(const TileSchedule &chosen) {
  SmallVector<TileSchedule> others;
  TileSchedule base = chosen;
  base.stages = kMostStages;
  for (const auto [rows, columns, groups, teams] : {std::array{128, 256, 2, 1},
                                                    {128, 192, 2, 1},
                                                    {128, 128, 2, 1},
                                                    {128, 128, 2, 2},
                                                    {64, 256, 2, 2},
                                                    {128, 64, 2, 2},
                                                    {192, 128, 3, 1},
                                                    {64, 128, 1, 1},
                                                    {64, 64, 1, 1}}) {
    TileSchedule &other = others.emplace_back(base);
    std::tie(other.rows, other.columns, other.groups, other.teams) =
        std::tuple(rows, columns, groups, teams);
  }
  others.emplace_back(base).parts *= 2;
  if (chosen.parts > 1)
    others.emplace_back(base).parts /= 2;
  return others;
}

} // namespace solder::gpu
