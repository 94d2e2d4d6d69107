// Products whose results go through an elementwise epilogue.

#include "passes/gpu/tile/Epilogue.h"

using namespace mlir;

namespace solder::gpu {
namespace {

class PlainEmitter {
public:
  explicit PlainEmitter(TileBlock &block)
      : block(block), b(block.b), index(block.index), schedule(block.schedule),
        tiles(block.product.outer.extent() * block.rowTiles() * block.columnTiles()),
        items(tiles * schedule.parts), steps(Formula::ceilDiv(block.depthSteps(), schedule.parts)) {
  }

  void emit() {
    block.run(items, [&] { block.asLoader([&] { produce(); }); }, [&] { consume(); });
  }

private:
  struct Item {
    TileBlock::Place place;
    Formula column, tile, part;
  };

  /// Blocks that run together have a patch of tiles that is roughly square, and so share what they
  /// load: tiles are counted down the columns of a band of rows.
  Item itemAt(const Formula &turn) {
    constexpr int kBandRows = 2048;
    const Formula number = index.name(block.itemAt(turn), items);
    const Formula tile = index.name(number % tiles, tiles);
    const Formula rowTiles = block.rowTiles(), columnTiles = block.columnTiles();
    const Formula ofMatrix = rowTiles * columnTiles,
                  inMatrix = index.name(tile % ofMatrix, ofMatrix);
    const int band = kBandRows / schedule.rows;
    const Formula firstRow = inMatrix / (columnTiles * band) * band;
    // The last band may be lower.
    const Scalar height = block.word(Formula::min(rowTiles - firstRow, band)).asUnsigned();
    const Scalar inBand = block.word(inMatrix % (columnTiles * band)).asUnsigned();
    const Scalar column = inBand / height;
    const Formula row = firstRow + index.bind(inBand - column * height, band);
    return {block.placeOf(tile / ofMatrix, row), index.bind(column, columnTiles) * schedule.columns,
            tile, index.name(number / tiles, schedule.parts)};
  }

  void produce() {
    index.loop(block.turnsAt(items), {}, [&](const Formula &turn, ValueRange) {
      const Item item = itemAt(turn);
      block.fillSteps(block.word(turn * steps), item.place, item.column, item.part * steps, steps);
      return Values();
    });
  }

  /// While one team runs its epilogue, the next has the tensor cores.
  void consume() {
    const Formula rounds = Formula::ceilDiv(block.turnsAt(items) - block.team, schedule.teams);
    index.loop(rounds, {}, [&](const Formula &round, ValueRange) {
      const Formula turn = round * schedule.teams + block.team;
      block.awaitTurn(block.word(round));
      const std::vector<Values> sums =
          block.multiplySteps(block.word(turn * steps), steps, [&] { block.passTurn(); });
      const Item item = itemAt(turn);
      Values all;
      for (const Values &own : sums)
        all.append(own);
      joinParts(block, item.tile, tiles, item.part, all, std::bind_front(addSums, std::ref(b)),
                [&](const Values &totals) { finish(item, totals); });
      return Values();
    });
  }

  void finish(const Item &item, ArrayRef<Value> totals) {
    const auto &folds = block.traits.folds;
    auto resultOf = [&](OpResult result, ArrayRef<Value> sums) {
      return sums[llvm::find(folds, result.getOwner()) - folds.begin()];
    };
    Epilogue epilogue{block.product.columns(), item.column, {}, {}, resultOf};
    const size_t each = totals.size() / folds.size();
    for (size_t first = 0; first < totals.size(); first += each)
      epilogue.sums.emplace_back(totals.slice(first, each));
    emitEpilogue(block, item.place, epilogue);
  }

  TileBlock &block;
  Emitter &b;
  FormulaEmitter &index;
  const TileSchedule &schedule;
  const Formula tiles, items;
  /// Of each part. Those past the depth load zeros.
  const Formula steps;
};

} // namespace

void emitPlain(TileBlock &block) { PlainEmitter(block).emit(); }

} // namespace solder::gpu
