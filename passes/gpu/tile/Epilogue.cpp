// A lane's sums lie in pairs, scattered over its rows. Each warp passes them through shared memory,
// after which a lane has whole vectors and a warp whole cache lines. That also lets the epilogue be
// a loop over slabs of the tile, so that its code is compiled once and not for every sum.

#include "passes/gpu/tile/Epilogue.h"

#include "passes/gpu/Lanes.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

constexpr int kLongestRun = 8, kRows = TileLayout::kExchangeRows;

class SlabEmitter {
public:
  SlabEmitter(TileBlock &block, const TileBlock::Place &place, const Epilogue &epilogue)
      : block(block), b(block.b), index(block.index), traits(block.traits), place(place),
        epilogue(epilogue), width(block.layout.width % 64 == 0 ? 64 : 32), run(runLength()),
        lanesInRow(std::min(kWarpSize, width / run)), rowsInPass(kWarpSize / lanesInRow),
        cone(traits.coneOf(traits.sinks)) {}

  void emit() {
    const int slabs = block.layout.width / width;
    index.loop(int64_t(block.layers) * slabs, {}, [&](const Formula &number, ValueRange) {
      emitSlab(number, number / slabs, number % slabs);
      return Values();
    });
  }

private:
  /// Neighbouring points of one row, at a place in one half of the slab.
  struct Piece {
    Formula row, column;
    Value exists;
  };

  int runLength() const {
    int64_t longest = kLongestRun;
    for (const Access &access : traits.accesses)
      if (access.isWrite && access.isHeavy)
        longest = std::min<int64_t>(longest, kMaxAccessBytes / access.bytes);
    return int(std::gcd(epilogue.axis.digits.front().extent.knownDivisor(), longest));
  }

  /// Lanes that read 8 floats each find their two vectors in two planes, and so meet in no bank.
  Formula addressOf(const Formula &row, const Formula &column) const {
    const Formula inRow =
        run < kLongestRun ? column : column / 4 % 2 * (width / 2 + 4) + column / 8 * 4 + column % 4;
    return (block.warp * kRows + row) * TileLayout::kExchangePitch + inRow;
  }

  void emitSlab(const Formula &number, const Formula &layer, const Formula &slab) {
    const Formula laneInRow = index.name(block.lane % lanesInRow, lanesInRow);
    const Formula rowInPass = index.name(block.lane / lanesInRow, rowsInPass);
    std::vector<std::pair<Formula, Run>> columns;
    for (int first = 0; first < width / run; first += lanesInRow) {
      const Formula column = (laneInRow + first) * run;
      const Formula own = (epilogue.firstColumn + slab * width + column) / run;
      columns.emplace_back(column, shareOf(index, epilogue.axis, own, run).runs.front());
    }
    // Points that don't exist repeat ones that do, so only the sinks need masks.
    Frame frame{.rows = {}};
    std::vector<Piece> pieces;
    for (int first = 0; first < kWarpRows; first += rowsInPass) {
      const Formula inTile =
          index.name(block.warpRow(layer) + rowInPass + first, block.schedule.rows);
      const Run row = shareOf(index, block.product.rows(), place.row + inTile, 1).runs.front();
      for (const auto &[column, points] : columns) {
        pieces.push_back({rowInPass + first % kRows, column, both(b, row.exists, points.exists)});
        for (const Formula &offset : points.offsets)
          frame.rows.push_back(place.origin + row.offsets.front() + offset);
      }
    }
    block.body.preload(cone, frame, [&](const Access &x) { return traits.of(x.op).phase == 0; });

    const size_t half = pieces.size() / 2;
    std::vector<Values> points;
    for (const size_t side : {0, 1})
      llvm::append_range(points, exchange(number, side, ArrayRef(pieces).slice(side * half, half)));
    for (FoldOp fold : traits.folds)
      for (OpResult result : fold->getResults())
        for (const Values &point : points)
          frame.values[result.getAsOpaquePointer()].push_back(epilogue.resultOf(result, point));
    block.body.evaluate(cone, frame);
    for (auto [ordinal, piece] : llvm::enumerate(pieces))
      sink(frame, ordinal * run, piece.exists);
  }

  /// For each point of the pieces, which lie in the upper or the lower 8 rows, what `resultOf`
  /// takes.
  std::vector<Values> exchange(const Formula &number, size_t side, ArrayRef<Piece> pieces) {
    std::vector<Values> points(pieces.size() * run, Values(epilogue.sums.size()));
    for (auto [product, sums] : llvm::enumerate(epilogue.sums)) {
      const size_t each = width / 2;
      for (size_t slab = 0; slab < sums.size() / each; ++slab) {
        const Scalar present = index.emit(number);
        index.when(sums.size() == each ? Value() : present == present.like(double(slab)),
                   [&] { storeSums(ArrayRef(sums).slice(slab * each, each), side); });
      }
      kernel::SyncWarpOp::create(b);
      Accesses loads(b, index);
      for (auto [number, point] : llvm::enumerate(points)) {
        const Piece &piece = pieces[number / run];
        loads.load({block.memory.exchange},
                   addressOf(piece.row, piece.column + int64_t(number % run)), {}, point[product]);
      }
      loads.emitLoads();
      kernel::SyncWarpOp::create(b);
    }
    for (const std::array<Value, 2> &values : epilogue.ofRows) {
      for (auto [number, piece] : llvm::enumerate(pieces)) {
        const Value moved = shuffleFrom({b, values[side]}, block.word(piece.row * kQuadLanes));
        for (Values &point : MutableArrayRef(points).slice(number * run, run))
          point.push_back(moved);
      }
    }
    return points;
  }

  void storeSums(ArrayRef<Value> sums, size_t side) {
    Accesses stores(b, index);
    for (size_t first = 0; first < sums.size(); first += 4)
      for (const size_t next : {0, 1})
        stores.store({block.memory.exchange},
                     addressOf(block.quad, block.laneInQuad * 2 + int64_t(2 * first + next)), {},
                     sums[first + 2 * side + next]);
    stores.emitStores();
  }

  void sink(const Frame &frame, size_t first, Value exists) {
    Frame piece{.rows = ArrayRef(frame.rows).slice(first, run).vec(), .mask = exists};
    for (Operation *op : traits.sinks) {
      for (Value input : inputsOf(op)) {
        auto [known, isNew] = piece.values.try_emplace(input.getAsOpaquePointer());
        for (int i = 0; isNew && i < run; ++i)
          known->second.push_back(block.body.valueAt(input, frame, first + i, 0));
      }
    }
    block.body.sink(traits.sinks, piece, {});
  }

  TileBlock &block;
  Emitter &b;
  FormulaEmitter &index;
  const Traits &traits;
  const TileBlock::Place &place;
  const Epilogue &epilogue;
  /// The columns of a slab, and the neighbouring ones that a lane has.
  const int width, run;
  const int lanesInRow, rowsInPass;
  const SmallVector<Operation *> cone;
};

Value addWorkspace(TileBlock &block, kernel::ArgumentKind kind, const Formula &words) {
  Emitter &b = block.b;
  return insertArgument(block.kernel.function, b.getAttr<kernel::ArgumentAttr>(kind, words * 4),
                        b.getType<kernel::BufferType>(b.getI32Type(), kernel::Space::global));
}

} // namespace

void emitEpilogue(TileBlock &block, const TileBlock::Place &place, const Epilogue &epilogue) {
  SlabEmitter(block, place, epilogue).emit();
}

void joinParts(TileBlock &block, const Formula &tile, const Formula &tiles, const Formula &part,
               const Values &state, function_ref<Values(ValueRange, ValueRange)> merge,
               function_ref<void(const Values &)> finish) {
  Emitter &b = block.b;
  FormulaEmitter &index = block.index;
  const int parts = block.schedule.parts;
  if (parts == 1)
    return finish(state);
  const Values words = toWords(b, state);
  const int warps = block.schedule.groupsOfTile(block.product) * kGroupWarps;
  const Formula slot = index.name(tile * warps + block.warp % warps, tiles * warps);
  const auto each = int64_t(llvm::alignTo(words.size(), 4)) * kWarpSize;
  const Value partials =
      addWorkspace(block, kernel::ArgumentKind::workspace, tiles * warps * parts * each);
  const Value counters = addWorkspace(block, kernel::ArgumentKind::zeroed_workspace, tiles * warps);
  auto addressOf = [&](const Formula &from, size_t number) {
    return (slot * parts + from) * each + (block.lane + int64_t(number / 4) * kWarpSize) * 4 +
           int64_t(number % 4);
  };
  auto load = [&](const Formula &from) {
    Accesses loads(b, index);
    Values loaded(words.size());
    for (auto [number, word] : llvm::enumerate(loaded))
      loads.load({partials}, addressOf(from, number), {}, word);
    loads.emitLoads();
    return fromWords(b, loaded, ValueRange(state).getTypes());
  };

  Accesses stores(b, index);
  for (auto [number, word] : llvm::enumerate(words))
    stores.store({partials}, addressOf(part, number), {}, word);
  stores.emitStores();
  kernel::SyncWarpOp::create(b);
  const Value isLeader = index.less(block.lane, 1);
  const Scalar zero = block.word(0), counter = block.word(slot);
  const Values earlier = branch(
      index, b, isLeader,
      [&] { return Values{kernel::AtomicAddOp::create(b, zero.like(1), counters, counter)}; },
      [&] { return Values{zero}; });
  kernel::SyncWarpOp::create(b);
  index.when(shuffleFrom({b, earlier[0]}, zero) == zero.like(parts - 1), [&] {
    kernel::AtomicOp::create(b, Combine::set, zero, counters, counter, 0, isLeader);
    // The order is the same whichever part comes last.
    finish(index.loop(parts - 1, load(0), [&](const Formula &before, ValueRange merged) {
      return merge(merged, load(before + 1));
    }));
  });
  noteMechanism(block.kernel.function, "parts joined by the last block");
}

} // namespace solder::gpu
