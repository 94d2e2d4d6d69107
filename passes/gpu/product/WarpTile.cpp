#include "passes/gpu/product/WarpTile.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

WarpTile::WarpTile(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule)
    : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), schedule(schedule),
      products(HalfProducts::of(traits)), halves(products.format), body(kernel, traits) {
  const Formulas counts = schedule.tilesOf(products);
  const Formula tiles = Formula::product(counts);
  place.partition =
      partitionOf(b, /*alongRow=*/false, schedule.warps(), schedule.groups * kWarpSize);
  place.tiles = Formula::ceilDiv(tiles, schedule.groups);
  place.parts = schedule.parts;
  const Formula thread = index.bind(kernel::ThreadIdOp::create(b), place.partition.threads());
  const Formula block = index.bind(kernel::BlockIdOp::create(b), place.tiles * place.parts);
  place.rank = index.name(place.partition.rankOf(thread), schedule.warps());
  place.group = index.name(place.partition.groupOf(thread), place.partition.groups());
  place.part = index.name(block % place.parts, place.parts);
  place.tile = index.name(block / place.parts, place.tiles);
  quad = index.name(thread / kQuadLanes % kQuads, kQuads);
  laneInQuad = index.name(thread % kQuadLanes, kQuadLanes);

  // Warps past the last tile repeat it, since they must come to the barriers.
  const Formula own = place.tile * schedule.groups + place.group / kWarpSize;
  isRealTile = tiles.exactDiv(schedule.groups) ? Value() : index.less(own, tiles);
  const Formulas at =
      delinearize(index.name(isRealTile ? Formula::min(own, tiles - 1) : own, tiles), counts);
  origin = offsetOf(index, products.batch.digits, index.name(at[0], counts[0]));
  tallTile = index.name(at[1], counts[1]);
  flatTile = index.name(at[2], counts[2]);
}

/// Where the tall side is contiguous across its rows, the quads' loads then fill whole sectors.
Share WarpTile::tallShare() {
  constexpr int kVectorRows = 8;
  const int length = std::min(schedule.rows, kVectorRows), count = schedule.rows / length;
  Share all;
  for (int i = 0; i < count; ++i)
    llvm::append_range(
        all.runs,
        shareOf(index, products.tall.axis, (tallTile * count + i) * kQuads + quad, length).runs);
  return all;
}

Frame WarpTile::rowsOf(const Products::Side &side, ArrayRef<Operation *> ops) {
  const Share share = &side == &products.tall
                          ? tallShare()
                          : shareOf(index, side.axis, flatTile * kQuads + quad, schedule.layers);
  Frame frame{.rows = share.offsets()};
  for (Formula &row : frame.rows)
    row = origin + row;
  body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).column; }),
                frame);
  return frame;
}

/// Warps and blocks take `unroll` chunks at a time in turn, and then one of those that are left.
WarpTile::State
WarpTile::forEachBatch(ValueRange initial,
                       function_ref<State(const Formula &, int, bool, State)> step) {
  const int chunkColumns = kQuadLanes * schedule.columns;
  const int workers = schedule.warps() * schedule.parts;
  const Formula worker = place.part * schedule.warps() + place.rank;
  auto takeTurns = [&](const Formula &first, const Formula &turns, int count, bool isInside,
                       ValueRange before) {
    const Formula trips =
        turns.exactDiv(workers).value_or(Formula::ceilDiv(turns - worker, workers));
    return turns == 0 ? State(before)
                      : index.loop(trips, before, [&](const Formula &trip, ValueRange state) {
                          const Formula turn = index.name(trip * workers + worker, turns);
                          return step(first + turn * count, count, isInside, state);
                        });
  };
  const Formula batches = traits.columns / (int64_t(chunkColumns) * schedule.unroll);
  const State most = takeTurns(0, batches, schedule.unroll, /*isInside=*/true, initial);
  const Formula done = batches * schedule.unroll;
  return takeTurns(done, Formula::ceilDiv(traits.columns, chunkColumns) - done, 1,
                   /*isInside=*/false, most);
}

WarpTile::Places WarpTile::placesOf(size_t number, ArrayRef<Value> factors) {
  // Small integers that lie 4 apart have the same place in their bytes.
  const size_t apart = llvm::any_of(factors, [&](Value x) { return halves.unpacks(x); }) ? 4 : 1;
  const size_t low = number / apart * 2 * apart + number % apart;
  return {low, low + apart};
}

/// A factor need not be 0 past the last column, and the other one need not be finite there.
Value WarpTile::wordOf(Value factor, const Frame &frame, size_t row, const Share &share,
                       Places places, size_t first) {
  const auto [low, high] = places;
  const Scalar word(b,
                    halves.wordOf(factor, {kernel, body, frame, row, first + low, first + high}));
  auto bitsOf = [&](size_t column, int64_t bits) {
    const Scalar all = Scalar::integer(b, word.type(), bits);
    return share.exists(column) ? select({b, share.exists(column)}, all, all.like(0)) : all;
  };
  return share.exists(high) ? word & (bitsOf(low, UINT16_MAX) | bitsOf(high, ~UINT16_MAX)) : word;
}

void WarpTile::multiply(ArrayRef<Value> tall, ArrayRef<Value> flat, MutableArrayRef<Value> sums) {
  const size_t rows = tall.size() / 2, layers = flat.size() / 2;
  for (size_t row = 0; row < rows; row += 2) {
    for (size_t layer = 0; layer < layers; ++layer) {
      const ArrayRef<Value> x = tall.drop_front(2 * row), y = flat.drop_front(2 * layer);
      auto sum = [&](size_t number) -> Value & {
        return sums[(2 * row + number) * layers + layer];
      };
      auto mma = kernel::MmaOp::create(b, products.format, x[0], x[2], x[1], x[3], y[0], y[1],
                                       sum(0), sum(1), sum(2), sum(3));
      for (OpResult result : mma->getResults())
        sum(result.getResultNumber()) = result;
    }
  }
}

void WarpTile::finish(function_ref<Value(OpResult, size_t, size_t)> resultOf) {
  // After a grid reduction, only the last block is still running.
  const bool isCluster = schedule.join == RowSchedule::Join::cluster;
  const Value isLeader = index.less(place.rank + (isCluster ? place.part : 0), 1);
  index.when(both(b, isLeader, isRealTile), [&] {
    const Share tall = tallShare();
    const Share flat =
        shareOf(index, products.flat.axis, flatTile * kQuadLanes + laneInQuad, 2 * schedule.layers);
    const SmallVector<Operation *> cone = traits.coneOf(traits.sinks);
    // No load moves above a store, so the stores come last.
    std::vector<Frame> frames;
    auto addFrame = [&](size_t i, const Run &tallRun, size_t j, const Run &flatRun) {
      Frame &frame = frames.emplace_back(Frame{{}, {0}, both(b, tallRun.exists, flatRun.exists)});
      for (auto [down, tallOffset] : llvm::enumerate(tallRun.offsets)) {
        for (auto [across, flatOffset] : llvm::enumerate(flatRun.offsets)) {
          frame.rows.push_back(origin + tallOffset + flatOffset);
          for (FoldOp fold : traits.folds)
            for (OpResult result : fold->getResults())
              frame.values[result.getAsOpaquePointer()].push_back(
                  resultOf(result, i + down, j + across));
        }
      }
      body.evaluate(cone, frame);
    };
    for (auto [i, tallRun] : llvm::enumerate(tall.runs))
      for (auto [j, flatRun] : llvm::enumerate(flat.runs))
        addFrame(i * tallRun.offsets.size(), tallRun, j * flatRun.offsets.size(), flatRun);
    for (Frame &frame : frames)
      body.sink(traits.sinks, frame, {});
  });

  noteMechanism(kernel.function, "tensor cores");
  kernel.function->setAttr(kernel::kSharedBudgetAttr,
                           b.getI64IntegerAttr(schedule.sharedBytesOf(products)));
  kernel.finish(place.tiles * place.parts, place.partition.threads(),
                isCluster ? schedule.parts : 1, schedule.resident);
}

void emit(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule, Sizes &) {
  (traits.dot ? emitChain : emitProducts)(kernel, traits, schedule);
}

} // namespace solder::gpu
