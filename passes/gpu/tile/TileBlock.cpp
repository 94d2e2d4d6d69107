#include "passes/gpu/tile/TileBlock.h"

#include "passes/gpu/Lanes.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

Values branch(FormulaEmitter &index, Emitter &b, Value condition, function_ref<Values()> then,
              function_ref<Values()> otherwise) {
  if (!condition)
    return then();
  // The types of the results are known only once an arm has been emitted.
  auto draft = scf::IfOp::create(b, TypeRange(), condition, true, true);
  SmallVector<Type> types;
  for (auto [region, arm] : llvm::zip(draft->getRegions(), std::array{then, otherwise})) {
    index.nested([&] {
      b.setInsertionPointToStart(&region.front());
      types = llvm::to_vector(scf::YieldOp::create(b, arm())->getOperandTypes());
    });
  }
  auto choice = scf::IfOp::create(b, types, condition, false, false);
  for (auto [region, drafted] : llvm::zip(choice->getRegions(), draft->getRegions()))
    region.takeBody(drafted);
  draft.erase();
  return choice.getResults();
}

Values addSums(Emitter &b, ValueRange xs, ValueRange ys) {
  Values sums;
  for (auto [x, y] : llvm::zip_equal(xs, ys))
    sums.push_back(Scalar(b, x) + Scalar(b, y));
  return sums;
}

TileBlock::TileBlock(KernelBuilder &kernel, const Traits &traits, const TiledProduct &product,
                     const TileSchedule &schedule)
    : kernel(kernel), b(kernel.b), index(kernel.index), traits(traits), product(product),
      schedule(schedule), layout(product, schedule), layers(schedule.layersOf(product)),
      mostBlocks(int64_t(schedule.resident) *
                 targetOf(kernel.function->getParentOfType<ModuleOp>()).multiprocessors),
      body(kernel, traits), memory{.kernel = kernel, .format = product.format} {
  // The tiles come first, where they are aligned.
  memory.tiles = allocate(b, b.getI8Type(), kernel::Space::shared, layout.tileBytes());
  if (layout.exchangeSums != 0)
    memory.exchange = allocate(b, product.format.sum, kernel::Space::shared, layout.exchangeSums);
  memory.barriers = allocate(b, b.getI64Type(), kernel::Space::shared, layout.barriers());
  thread = index.bind(kernel::ThreadIdOp::create(b), schedule.threads());
  block = index.bind(kernel::BlockIdOp::create(b), mostBlocks);
  lane = index.name(thread % kWarpSize, kWarpSize);
  quad = index.name(lane / kQuadLanes, kQuads);
  laneInQuad = index.name(lane % kQuadLanes, kQuadLanes);
  initializeBarriers();
  memory.thread = index.name(thread % kGroupThreads, kGroupThreads);
  chooseInstructions();
}

void TileBlock::chooseInstructions() {
  const bool hasEngine = schedule.feed == TileSchedule::Feed::engine;
  feed = hasEngine ? Feed::ofEngine(memory, layout) : Feed::ofLanes(memory);
  StringRef instruction = "FMA";
  if (hasEngine && product.format.suitsGroups()) {
    multiplier = Multiplier::ofGroups(memory);
    instruction = "wgmma";
  } else if (product.format.hasTensorCores()) {
    multiplier = Multiplier::ofWarps(memory, /*isForAnyCard=*/!hasEngine);
    instruction = "mma.sync";
  } else {
    multiplier = Multiplier::ofLanes(memory);
  }
  noteMechanism(
      kernel.function,
      (Twine(hasEngine ? "tiles by TMA and " : "tiles by cp.async and ") + instruction).str());
}

/// The teams' barriers come first, and then each ring's "full" and "empty" ones.
void TileBlock::initializeBarriers() {
  index.when(index.less(thread, 1), [&] {
    int next = 0;
    auto add = [&](int count, int arrivals) {
      for (int i = 0; i < count; ++i)
        kernel::MbarrierInitOp::create(b, memory.barriers, word(next++), arrivals);
    };
    add(schedule.teams, schedule.groups / schedule.teams * kGroupWarps);
    for (const RingLayout &ring : layout.rings) {
      add(ring.stages, schedule.loaders());
      add(ring.stages, schedule.groupsOfTile(product) * kGroupWarps * schedule.releasers());
    }
  });
  kernel::BarrierOp::create(b);
}

void TileBlock::run(const Formula &items, function_ref<void()> produce,
                    function_ref<void()> consume) {
  const auto [fewer, more] = schedule.registers();
  // From a shuffle the assembler knows that it is the same in all lanes.
  const Scalar anyWarp = shuffleFrom(word(thread / kWarpSize), word(0));
  const int warps = schedule.groups * kGroupWarps;
  auto asProducer = [&] {
    if (fewer != more)
      kernel::SetRegistersOp::create(b, fewer, /*grows=*/false);
    const int loadingWarps = divideCeilSigned(schedule.loaders(), kWarpSize);
    index.when(anyWarp < anyWarp.like(warps + loadingWarps), produce);
    return Values();
  };
  auto asGroup = [&] {
    if (fewer != more)
      kernel::SetRegistersOp::create(b, more, /*grows=*/true);
    warp = index.bind(anyWarp, warps);
    team = index.name(warp / (warps / schedule.teams), schedule.teams);
    groupInTile = warp / kGroupWarps % schedule.groupsOfTile(product);
    consume();
    return Values();
  };
  branch(index, b, anyWarp < anyWarp.like(warps), asGroup, asProducer);

  if (product.format.hasTensorCores())
    noteMechanism(kernel.function,
                  product.format.isTf32 ? "tensor cores, in TF32" : "tensor cores");
  kernel.function->setAttr(kernel::kSharedBudgetAttr, b.getI64IntegerAttr(layout.bytes()));
  kernel.finish(Formula::min(items, mostBlocks), schedule.threads(), 1, schedule.resident);
}

TileBlock::Place TileBlock::placeOf(const Formula &outer, const Formula &rowTile) {
  Place place{.row = index.name(rowTile, rowTiles()) * schedule.rows};
  Formula rest = index.name(outer, product.outer.extent());
  for (const Digit &digit : product.outer.digits) {
    place.outer.push_back(index.name(rest % digit.extent, digit.extent));
    place.origin = place.origin + place.outer.back() * digit.weight;
    rest = rest / digit.extent;
  }
  return place;
}

TileBlock::Stage TileBlock::stageOf(size_t ring, const Scalar &count) {
  int firstByte = 0, firstBarrier = schedule.teams;
  for (const RingLayout &earlier : ArrayRef(layout.rings).take_front(ring)) {
    firstByte += earlier.stages * earlier.stageBytes();
    firstBarrier += 2 * earlier.stages;
  }
  const RingLayout &own = layout.rings[ring];
  const Scalar round = count.asUnsigned() / count.like(own.stages);
  const Scalar stage = count - round * count.like(own.stages),
               full = stage + stage.like(firstBarrier);
  return {stage * stage.like(own.stageBytes()) + stage.like(firstByte), full,
          full + full.like(own.stages), round & round.like(1)};
}

SmallVector<Tile> TileBlock::tilesOf(size_t ring, const Stage &stage) const {
  SmallVector<Tile> tiles;
  for (auto [number, shape] : llvm::enumerate(layout.rings[ring].shapes))
    tiles.push_back({&shape, stage.byte + stage.byte.like(layout.rings[ring].offsetOf(number))});
  return tiles;
}

void TileBlock::asLoader(function_ref<void()> work) {
  index.when(index.less(lane, schedule.loaders()), work);
}

void TileBlock::fill(size_t ring, const Scalar &count, const Place &place,
                     ArrayRef<std::pair<Formula, Formula>> corners) {
  const Stage stage = stageOf(ring, count);
  const SmallVector<Tile> tiles = tilesOf(ring, stage);
  SmallVector<Feed::Corner> whole;
  for (auto [tile, corner] : llvm::zip_equal(tiles, corners)) {
    Formulas &outer = whole.emplace_back(Feed::Corner{corner.first, corner.second, {}}).outer;
    for (const Factor::Array::Outer &axis : tile.shape->array.outer) {
      Formula coordinate;
      for (const size_t digit : llvm::reverse(axis.digits))
        coordinate = coordinate * product.outer.digits[digit].extent + place.outer[digit];
      outer.push_back(coordinate);
    }
  }
  // In the first round there is no earlier phase to wait for.
  kernel::MbarrierWaitOp::create(b, memory.barriers, stage.empty,
                                 stage.parity ^ stage.parity.like(1));
  feed->load(tiles, whole, stage.full);
}

void TileBlock::fillSteps(const Scalar &count, const Place &place, const Formula &column,
                          const Formula &first, const Formula &steps) {
  index.loop(steps, {}, [&](const Formula &step, ValueRange) {
    const Formula depth = (first + step) * layout.depth;
    SmallVector<std::pair<Formula, Formula>> corners(product.lefts.size(), {place.row, depth});
    corners.append(product.rights.size(), {column, depth});
    fill(0, count + word(step), place, corners);
    return Values();
  });
}

SmallVector<Tile> TileBlock::awaitStage(size_t ring, const Scalar &count) {
  const Stage stage = stageOf(ring, count);
  kernel::MbarrierWaitOp::create(b, memory.barriers, stage.full, stage.parity);
  return tilesOf(ring, stage);
}

void TileBlock::release(size_t ring, const Scalar &count) {
  const Stage stage = stageOf(ring, count);
  kernel::MbarrierArriveOp::create(b, memory.barriers, stage.empty, 0,
                                   index.less(lane, schedule.releasers()));
}

Multiplier::Left TileBlock::rowsOf(const Tile &left) {
  Multiplier::Left rows;
  for (int layer = 0; layer < layers; ++layer)
    rows.layers.push_back({left.shape, left.byte + word((groupInTile * layers + layer) *
                                                        left.shape->offsetOf(kGroupRows))});
  return rows;
}

std::vector<Values> TileBlock::multiplySteps(const Scalar &count, const Formula &steps,
                                             function_ref<void()> whenStarted) {
  // Products of one left factor are one wide product, if their right ones lie like a single tile.
  const ArrayRef<TileShape> rights =
      ArrayRef(layout.rings[0].shapes).drop_front(product.lefts.size());
  auto liesOn = [&](const TileShape &shape) {
    return shape.array.isTransposed == rights[0].array.isTransposed &&
           (!shape.array.isTransposed || schedule.columns % shape.width == 0);
  };
  const bool areJoined = product.lefts.size() == 1 && rights.size() == product.pairs.size() &&
                         llvm::all_of(rights, liesOn);
  const auto pairs = ArrayRef(product.pairs).take_front(areJoined ? 1 : product.pairs.size());
  const int columns = schedule.columns * int(product.pairs.size() / pairs.size());

  const size_t ofPair = layers * columns / 2;

  auto start = [&](const Scalar &own, ValueRange before) {
    const SmallVector<Tile> tiles = awaitStage(0, own);
    Values sums;
    for (auto [left, right] : pairs)
      sums.append(multiplier->multiply(
          rowsOf(tiles[left]), tiles[product.lefts.size() + right], columns, layout.depth,
          before.empty() ? before : before.slice(sums.size(), ofPair), Value()));
    return sums;
  };
  // The previous step ends while this one keeps the tensor cores busy.
  auto addStep = [&](const Formula &step, ValueRange before) {
    const Scalar own = count + word(step);
    const Values sums = start(own, before);
    multiplier->await(layers * int(pairs.size()), {});
    index.when(index.holds(step - 1), [&] { release(0, own - own.like(1)); });
    return sums;
  };
  // The tensor cores add up 8-bit floats with only some 14 bits, so they get a step at a time.
  auto addStepApart = [&](const Formula &step, ValueRange before) {
    const Scalar own = count + word(step);
    const Values sums = multiplier->await(0, start(own, {}));
    release(0, own);
    return addSums(b, before, sums);
  };
  const size_t each = schedule.columns / 2;
  Values all(pairs.size() * ofPair, Scalar::zero(b, product.format.sum));
  all = product.format.isByteFloat() ? index.loop(steps, all, addStepApart)
                                     : index.loop(steps, all, addStep);
  whenStarted();
  if (!product.format.isByteFloat()) {
    all = multiplier->await(0, all);
    release(0, count + word(steps - 1));
  }

  std::vector<Values> sums(product.pairs.size());
  for (auto [number, pair] : llvm::enumerate(pairs)) {
    const Values own = multiplier->arrange(layout.rings[0].shapes[pair.first], rights[pair.second],
                                           warp, ArrayRef(all).slice(number * ofPair, ofPair));
    for (size_t first = 0; first < ofPair; first += each)
      llvm::append_range(sums[areJoined ? first / each % sums.size() : number],
                         ArrayRef(own).slice(first, each));
  }
  return sums;
}

void TileBlock::awaitTurn(const Scalar &count) {
  if (schedule.teams == 1)
    return;
  // The first team's first turn waits for no one.
  const Scalar phase = count + Scalar(b, index.less(team, 1)).to(count.type());
  kernel::MbarrierWaitOp::create(b, memory.barriers, word(team), phase & phase.like(1));
}

void TileBlock::passTurn() {
  if (schedule.teams > 1)
    kernel::MbarrierArriveOp::create(b, memory.barriers, word((team + 1) % schedule.teams), 0,
                                     index.less(lane, 1));
}

Formula TileBlock::warpRow(const Formula &layer) const {
  return (groupInTile * layers + layer) * kGroupRows + warp % kGroupWarps * kWarpRows;
}

Share TileBlock::rowsOfSums(const Place &place) {
  Share rows;
  for (int layer = 0; layer < layers; ++layer) {
    for (const int half : {0, kQuads}) {
      const Formula row = place.row + index.name(warpRow(layer) + quad + half, schedule.rows);
      Run run = shareOf(index, product.rows(), row, 1).runs.front();
      run.offsets.front() = place.origin + run.offsets.front();
      rows.runs.push_back(run);
    }
  }
  return rows;
}

void emit(KernelBuilder &kernel, const Traits &traits, const TileSchedule &schedule, Sizes &sizes) {
  const TiledProduct product = TiledProduct::find(traits, sizes).value_or(TiledProduct());
  TileBlock block(kernel, traits, product, schedule);
  constexpr std::array kEmitters = {emitPlain, emitFolded, emitChained};
  kEmitters[size_t(product.kind)](block);
}

} // namespace solder::gpu
