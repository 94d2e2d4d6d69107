#pragma once

#include "passes/gpu/BodyEmitter.h"
#include "passes/gpu/product/Shares.h"
#include "passes/gpu/tile/Feed.h"
#include "passes/gpu/tile/Multiplier.h"

namespace solder::gpu {

/// An `scf.if`. Gives what `then` gives if `condition` holds or is null, and else what `otherwise`
/// does.
Values branch(FormulaEmitter &index, Emitter &b, mlir::Value condition,
              llvm::function_ref<Values()> then, llvm::function_ref<Values()> otherwise);

Values addSums(Emitter &b, mlir::ValueRange xs, mlir::ValueRange ys);

/// What the emitters of this folder share: a block's roles, its rings of stages, and its turns at
/// the tiles.
///
/// The uses of a ring are counted from the kernel's start, by the producer and the groups alike. A
/// count tells the stage, and the phase of its two barriers, "full" and "empty".
class TileBlock {
public:
  /// One of the block's tiles, without its columns.
  struct Place {
    /// One for each outer digit, and the fusion's row that they come to.
    expr::Formulas outer;
    Formula origin;
    /// Its first place along the product's rows.
    Formula row;
  };

  TileBlock(KernelBuilder &kernel, const Traits &traits, const TiledProduct &product,
            const TileSchedule &schedule);

  /// Emits both roles and ends the kernel, which has a block for each of `items` or as many as fit.
  void run(const Formula &items, llvm::function_ref<void()> produce,
           llvm::function_ref<void()> consume);
  /// How many of `items` are this block's, and the one that it takes in a turn.
  Formula turnsAt(const Formula &items) const {
    return Formula::ceilDiv(items - block, mostBlocks);
  }
  Formula itemAt(const Formula &turn) const { return turn * mostBlocks + block; }
  Place placeOf(const Formula &outer, const Formula &rowTile);
  Formula rowTiles() const { return Formula::ceilDiv(product.rows().extent(), schedule.rows); }
  Formula columnTiles() const {
    return Formula::ceilDiv(product.columns().extent(), schedule.columns);
  }
  /// The stages that a product's whole depth fills.
  Formula depthSteps() const { return Formula::ceilDiv(product.depth(), layout.depth); }
  Scalar word(const Formula &x) const { return memory.word(x); }

  // For the producer.
  /// Runs `work` in the threads that load.
  void asLoader(llvm::function_ref<void()> work);
  /// Waits until the stage is empty, and loads it. There is a place and a depth for each shape.
  void fill(size_t ring, const Scalar &count, const Place &place,
            llvm::ArrayRef<std::pair<Formula, Formula>> corners);
  /// Fills the only ring with `steps` stages of both sides, from step `first` on.
  void fillSteps(const Scalar &count, const Place &place, const Formula &column,
                 const Formula &first, const Formula &steps);

  // For the groups.
  /// Waits until the stage is full, and gives its tiles.
  llvm::SmallVector<Tile> awaitStage(size_t ring, const Scalar &count);
  void release(size_t ring, const Scalar &count);
  /// The group's rows of a left tile.
  Multiplier::Left rowsOf(const Tile &left);
  /// Multiplies what `fillSteps` loads. Gives the sums for each pair of factors, layer by layer.
  /// `whenStarted` runs once the last step has been started.
  std::vector<Values> multiplySteps(const Scalar &count, const Formula &steps,
                                    llvm::function_ref<void()> whenStarted);
  /// Waits for the team's turn number `count`.
  void awaitTurn(const Scalar &count);
  void passTurn();
  /// The first of the warp's rows in a layer, among the tile's.
  Formula warpRow(const Formula &layer) const;
  /// The rows of the lane's sums: two for each layer.
  Share rowsOfSums(const Place &place);

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const TiledProduct &product;
  const TileSchedule &schedule;
  const TileLayout layout;
  const int layers;
  /// The blocks that fit the GPU at once.
  const int64_t mostBlocks;
  BodyEmitter body;
  TileMemory memory;
  std::unique_ptr<Multiplier> multiplier;
  Formula lane, quad, laneInQuad;
  /// Known only to the groups. `warp` counts through all of them.
  Formula warp, team, groupInTile;

private:
  struct Stage {
    Scalar byte, full, empty, parity;
  };
  Stage stageOf(size_t ring, const Scalar &count);
  llvm::SmallVector<Tile> tilesOf(size_t ring, const Stage &stage) const;
  void initializeBarriers();
  void chooseInstructions();

  std::unique_ptr<Feed> feed;
  Formula thread, block;
};

void emitPlain(TileBlock &block);
void emitFolded(TileBlock &block);
void emitChained(TileBlock &block);

} // namespace solder::gpu
