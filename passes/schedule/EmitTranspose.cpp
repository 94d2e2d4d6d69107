// An elementwise fusion whose output is contiguous along an inner axis, and some of whose tensors
// are along an outer one. A block moves a tile of those through shared memory along the outer axis,
// and computes along the inner one.

#include "passes/schedule/BodyEmitter.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::schedule {
namespace {

class TransposeEmitter {
public:
  TransposeEmitter(KernelBuilder &kernel, const Traits &traits, const Schedule &schedule)
      : kernel(kernel), index(kernel.index), traits(traits), schedule(schedule),
        body(kernel, traits), inner(traits.digitsOf(FusionOp::kRow).front()),
        outer(*traits.transposedAxis()) {
    int bytes = 1;
    for (const Access &access : traits.accesses)
      if (traits.isTransposed(access, outer))
        bytes = std::max(bytes, access.bytes);
    int divisor = int(std::gcd(outer.extent.knownDivisor(), kernel::kMaxAccessBytes));
    copyWidth = std::gcd(divisor, kernel::kMaxAccessBytes / bytes);
    pieceWidth = std::gcd(divisor, std::max(1, 4 / bytes));
    innerLanes = std::clamp(128 / (schedule.rows * traits.guide->bytes), 8, kernel::kWarpSize);
    innerSize = innerLanes * schedule.rows * schedule.unroll;
    outerSize = std::max(128 / std::max(bytes, 2), schedule.groups / innerLanes * pieceWidth) *
                schedule.depth;
    // Further tensors are accessed in place, rather than crowd out other blocks.
    int room = 96 << 10;
    for (Access access : traits.accesses) {
      if (!traits.isTransposed(access, outer) || innerSize * outerSize * access.bytes > room)
        continue;
      room -= innerSize * outerSize * access.bytes;
      (access.isWrite ? stagedWrites : stagedReads).push_back(access.op);
      tiles[access.op] = allocate(kernel.b, access.buffer.getType().getElementType(),
                                  kernel::Space::shared, innerSize * outerSize);
    }
  }

  void emit() {
    Formula innerTiles = Formula::ceilDiv(inner.extent, innerSize);
    Formula outerTiles = Formula::ceilDiv(outer.extent, outerSize);
    Formula between = *outer.weight.exactDiv(inner.extent);
    Formula span = outer.weight * outer.extent, beyond = *traits.rows.exactDiv(span);
    Formula blocks = innerTiles * outerTiles * between * beyond;
    thread = index.bind(kernel::ThreadIdOp::create(kernel.b), schedule.groups);
    Formulas shape = {beyond, between, outerTiles, innerTiles};
    Formulas tile = delinearize(index.bind(kernel::BlockIdOp::create(kernel.b), blocks), shape);
    for (auto [digit, extent] : llvm::zip(tile, shape))
      digit = index.name(digit, extent);
    origin = tile[0] * span + tile[1] * inner.extent;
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
    if (!stagedReads.empty())
      kernel::BarrierOp::create(kernel.b);
    for (Frame &frame : frames) {
      body.evaluate(ops, frame);
      body.sink(traits.sinks, frame, {});
    }
    if (!stagedWrites.empty()) {
      kernel::BarrierOp::create(kernel.b);
      copyOut();
    }
    noteMechanism(kernel.function, "transpose through a shared tile");
    kernel.finish(blocks, schedule.groups);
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
  Formula slot(const Formula &i, const Formula &o) const {
    int unit = std::max(copyWidth, pieceWidth);
    return i * outerSize + (o / unit + i / schedule.rows) % (outerSize / unit) * unit + o % unit;
  }

  /// Visits this thread's runs along the outer axis, each with its place in the tile.
  void forEachRun(function_ref<void(Frame &, const Formula &, const Formula &)> visit) {
    int perLine = outerSize / copyWidth;
    for (int first = 0; first < innerSize * perLine; first += schedule.groups) {
      Formula i = (thread + first) / perLine, o = (thread + first) % perLine * copyWidth;
      Frame frame = frameAt(i, o, 1, copyWidth);
      frame.mask = both(kernel.b, frame.mask, index.less(i, innerSize));
      visit(frame, i, o);
    }
  }

  void copyIn() {
    forEachRun([&](Frame &frame, const Formula &i, const Formula &o) {
      body.preload(stagedReads, frame, [](const Access &) { return true; });
      Accesses stores(kernel.b, index);
      for (Operation *read : stagedReads)
        for (int y = 0; y < copyWidth; ++y)
          stores.store({tiles[read]}, slot(i, o + y), frame.mask,
                       body.valueAt(read->getResult(0), frame, y, 0));
      stores.emitStores();
    });
  }

  void copyOut() {
    forEachRun([&](Frame &frame, const Formula &i, const Formula &o) {
      for (Operation *write : stagedWrites) {
        auto &values = frame.values[write->getOperand(0).getAsOpaquePointer()];
        values.resize(copyWidth);
        Accesses loads(kernel.b, index);
        for (int y = 0; y < copyWidth; ++y)
          loads.load({tiles[write]}, slot(i, o + y), frame.mask, values[y]);
        loads.emitLoads();
        body.sink(write, frame, {});
      }
    });
  }

  std::vector<Frame> computeFrames() {
    std::vector<Frame> frames;
    for (int first = 0; first < outerSize; first += schedule.groups / innerLanes * pieceWidth) {
      for (int step = 0; step < schedule.unroll; ++step) {
        Formula i = (thread % innerLanes + step * innerLanes) * schedule.rows;
        Formula o = thread / innerLanes * pieceWidth + first;
        frames.push_back(frameAt(i, o, schedule.rows, pieceWidth));
        frames.back().redirect = [this, i, o](Operation *op, size_t point, size_t) {
          Formula at = slot(i + int(point) % schedule.rows, o + int(point) / schedule.rows);
          return tiles.contains(op) ? std::optional(std::pair(tiles[op], at)) : std::nullopt;
        };
      }
    }
    return frames;
  }

  KernelBuilder &kernel;
  FormulaEmitter &index;
  const Traits &traits;
  const Schedule &schedule;
  BodyEmitter body;
  Digit inner, outer;
  SmallVector<Operation *> stagedReads, stagedWrites;
  DenseMap<Operation *, Value> tiles;
  /// Elements along the outer axis that a thread copies, and computes, at a time.
  int copyWidth, pieceWidth;
  int innerLanes, innerSize, outerSize;
  Formula thread, origin, innerStart, outerStart;
};

} // namespace

void emitTranspose(KernelBuilder &kernel, const Traits &traits, const Schedule &schedule) {
  TransposeEmitter(kernel, traits, schedule).emit();
}

} // namespace solder::schedule
