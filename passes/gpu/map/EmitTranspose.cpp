// An elementwise fusion whose output is contiguous along an inner axis, and some of whose tensors
// are along an outer one. A block moves a tile of those through shared memory along the outer axis,
// and computes along the inner one.

#include "passes/gpu/map/Schedule.h"
#include "passes/gpu/row/FoldEmitter.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

constexpr int kThreads = TransposeSchedule::kBlockThreads;

/// How a fusion's points are cut into tiles.
struct Tiling {
  Tiling(const Traits &traits, const TransposeSchedule &schedule)
      : inner(traits.digitsOf(FusionOp::kRow).front()), outer(*traits.transposedAxis()) {
    int bytes = 1;
    for (const Access &access : traits.accesses)
      if (traits.isTransposed(access, outer))
        bytes = std::max(bytes, access.bytes);
    int divisor = int(std::gcd(outer.extent.knownDivisor(), kernel::kMaxAccessBytes));
    copyWidth = std::gcd(divisor, kernel::kMaxAccessBytes / bytes);
    pieceWidth = std::gcd(divisor, std::max(1, 4 / bytes));
    innerLanes = std::clamp(128 / (schedule.width * traits.guide->bytes), 8, kernel::kWarpSize);
    innerSize = innerLanes * schedule.width * schedule.unroll;
    outerSize =
        std::max(128 / std::max(bytes, 2), kThreads / innerLanes * pieceWidth) * schedule.lines;
    grid = {1, 1, Formula::ceilDiv(outer.extent, outerSize),
            Formula::ceilDiv(inner.extent, innerSize)};
    bool isBetween = true;
    for (const SmallVector<Digit> digits = traits.digitsOf(FusionOp::kRow);
         const Digit &digit : ArrayRef(digits).drop_front()) {
      if (digit.weight == outer.weight)
        isBetween = false;
      else
        grid[isBetween ? 1 : 0] = grid[isBetween ? 1 : 0] * digit.extent;
    }
  }

  Digit inner, outer;
  /// Elements along the outer axis that a thread copies, and computes, at a time.
  int copyWidth, pieceWidth;
  int innerLanes, innerSize, outerSize;
  /// The tiles beyond the outer axis, between the two, along the outer, and along the inner.
  Formulas grid;
};

class TransposeEmitter : Tiling {
public:
  TransposeEmitter(KernelBuilder &kernel, const Traits &traits, const TransposeSchedule &schedule)
      : Tiling(traits, schedule), kernel(kernel), index(kernel.index), traits(traits),
        schedule(schedule), body(kernel, traits) {
    // Further tensors are accessed in place, rather than crowd out other blocks.
    int room = 96 << 10;
    for (Access access : traits.accesses) {
      if (!traits.isTransposed(access, outer) || innerSize * outerSize * access.bytes > room)
        continue;
      room -= innerSize * outerSize * access.bytes;
      (access.isWrite ? tiledWrites : tiledReads).push_back(access.op);
      tiles[access.op] = allocate(kernel.b, access.buffer.getType().getElementType(),
                                  kernel::Space::shared, innerSize * outerSize);
    }
  }

  void emit() {
    const Formula blocks = Formula::product(grid);
    thread = index.bind(kernel::ThreadIdOp::create(kernel.b), kThreads);
    const Formula block = index.bind(kernel::BlockIdOp::create(kernel.b), blocks);
    Formulas tile = delinearize(block, grid);
    for (auto [digit, extent] : llvm::zip(tile, grid))
      digit = index.name(digit, extent);
    origin = tile[0] * outer.weight * outer.extent + tile[1] * inner.extent;
    outerStart = tile[2] * outerSize;
    innerStart = tile[3] * innerSize;

    copyIn();
    SmallVector<Operation *> ops = traits.coneOf(traits.sinks);
    std::vector<Frame> frames = computeFrames();
    for (Frame &frame : frames)
      body.preload(ops, frame, [&](const Access &access) {
        return access.isHeavy && !tiles.contains(access.op) &&
               cast<ReadOp>(access.op).getPositions().empty();
      });
    if (!tiledReads.empty())
      kernel::BarrierOp::create(kernel.b);
    for (Frame &frame : frames) {
      body.evaluate(ops, frame);
      body.sink(traits.sinks, frame, {});
    }
    if (!tiledWrites.empty()) {
      kernel::BarrierOp::create(kernel.b);
      copyOut();
    }
    for (auto total : FusionOp(traits.fusion).getOps<AccumulateOp>())
      accumulate(total, frames, block);
    noteMechanism(kernel.function, "transpose through a shared tile");
    kernel.finish(blocks, kThreads);
  }

private:
  /// The points from (i, o) of the tile, `width` along the inner axis and `height` along the outer.
  Frame frameAt(const Formula &i, const Formula &o, int width, int height) {
    Frame frame{.rows = {}};
    frame.mask = both(kernel.b, index.less(innerStart + i, inner.extent),
                      index.less(outerStart + o, outer.extent));
    // Bound with their true ranges, the coordinates cancel the quotients in the addresses.
    Formula along = bounded(innerStart + i, inner.extent, width),
            across = bounded(outerStart + o, outer.extent, height);
    for (int y = 0; y < height; ++y)
      llvm::append_range(frame.rows,
                         consecutive(origin + (across + y) * outer.weight + along, width));
    return frame;
  }

  Formula bounded(const Formula &position, const Formula &extent, int multiple) {
    return index.name(position / multiple, extent / multiple) * multiple;
  }

  /// Each line of the tile is rotated, so that lanes along the inner axis meet different banks.
  Formula placeInTile(const Formula &i, const Formula &o) const {
    int unit = std::max(copyWidth, pieceWidth);
    return i * outerSize + (o / unit + i / schedule.width) % (outerSize / unit) * unit + o % unit;
  }

  /// Visits this thread's runs along the outer axis, each with its place in the tile.
  void forEachRun(function_ref<void(Frame &, const Formula &, const Formula &)> visit) {
    int perLine = outerSize / copyWidth;
    for (int first = 0; first < innerSize * perLine; first += kThreads) {
      Formula i = (thread + first) / perLine, o = (thread + first) % perLine * copyWidth;
      Frame frame = frameAt(i, o, 1, copyWidth);
      frame.mask = both(kernel.b, frame.mask, index.less(i, innerSize));
      visit(frame, i, o);
    }
  }

  void copyIn() {
    forEachRun([&](Frame &frame, const Formula &i, const Formula &o) {
      body.preload(tiledReads, frame, [](const Access &) { return true; });
      Accesses stores(kernel.b, index);
      for (Operation *read : tiledReads)
        for (int y = 0; y < copyWidth; ++y)
          stores.store({tiles[read]}, placeInTile(i, o + y), frame.mask,
                       body.valueAt(read->getResult(0), frame, y, 0));
      stores.emitStores();
    });
  }

  void copyOut() {
    forEachRun([&](Frame &frame, const Formula &i, const Formula &o) {
      for (Operation *write : tiledWrites) {
        auto &values = frame.values[write->getOperand(0).getAsOpaquePointer()];
        values.resize(copyWidth);
        Accesses loads(kernel.b, index);
        for (int y = 0; y < copyWidth; ++y)
          loads.load({tiles[write]}, placeInTile(i, o + y), frame.mask, values[y]);
        loads.emitLoads();
        body.sink(write, frame, {});
      }
    });
  }

  void accumulate(AccumulateOp total, ArrayRef<Frame> frames, const Formula &block) {
    Emitter &b = kernel.b;
    const Combiner &combiner = Combiner::of(total.getKind());
    SmallVector<Combiner::Chunk> chunks;
    for (const Frame &frame : frames) {
      Combiner::Chunk &chunk = chunks.emplace_back(Combiner::Chunk{frame.mask});
      for (size_t point = 0; point < frame.rows.size(); ++point)
        chunk.values.push_back(body.valueAt(total.getValue(), frame, point, 0));
    }
    const Type type = total.getValue().getType();
    auto combined = [&](Operation *reduction) {
      const OpBuilder::InsertionGuard guard(b);
      Block *pair =
          b.createBlock(&reduction->getRegion(0), {}, {type, type}, {b.getLoc(), b.getLoc()});
      kernel::YieldOp::create(b, combiner.merge(b, pair->getArgument(0), pair->getArgument(1)));
      return reduction->getResult(0);
    };
    const kernel::PartitionAttr all = partitionOf(b, /*alongRow=*/true, kThreads, 1);
    Value state =
        combined(kernel::WarpReduceOp::create(b, type, combiner.summarize(b, chunks), all));
    state = combined(kernel::BlockReduceOp::create(b, type, state, all, /*leaders_only=*/true));
    Accesses stores(b, index);
    stores.store({kernel.buffer(total.getBuffer())}, block, index.less(thread, 1), state);
    stores.emitStores();
  }

  std::vector<Frame> computeFrames() {
    std::vector<Frame> frames;
    for (int first = 0; first < outerSize; first += kThreads / innerLanes * pieceWidth) {
      for (int step = 0; step < schedule.unroll; ++step) {
        Formula i = (thread % innerLanes + step * innerLanes) * schedule.width;
        Formula o = thread / innerLanes * pieceWidth + first;
        frames.push_back(frameAt(i, o, schedule.width, pieceWidth));
        frames.back().redirect = [this, i, o](Operation *op, size_t point, size_t) {
          Formula at =
              placeInTile(i + int(point) % schedule.width, o + int(point) / schedule.width);
          return tiles.contains(op) ? std::optional(std::pair(tiles[op], at)) : std::nullopt;
        };
      }
    }
    return frames;
  }

  KernelBuilder &kernel;
  FormulaEmitter &index;
  const Traits &traits;
  const TransposeSchedule &schedule;
  BodyEmitter body;
  SmallVector<Operation *> tiledReads, tiledWrites;
  DenseMap<Operation *, Value> tiles;
  Formula thread, origin, innerStart, outerStart;
};

} // namespace

Formula tilesOf(const Traits &traits, const TransposeSchedule &schedule) {
  return Formula::product(Tiling(traits, schedule).grid);
}

void emit(KernelBuilder &kernel, const Traits &traits, const TransposeSchedule &schedule,
          Sizes & /*sizes*/) {
  TransposeEmitter(kernel, traits, schedule).emit();
}

} // namespace solder::gpu
