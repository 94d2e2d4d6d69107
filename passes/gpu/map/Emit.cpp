#include "passes/gpu/BodyEmitter.h"
#include "passes/gpu/map/Schedule.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

void emit(KernelBuilder &kernel, const Traits &traits, const MapSchedule &schedule,
          Sizes & /*sizes*/) {
  FormulaEmitter &index = kernel.index;
  int width = schedule.width, threads = schedule.blockThreads;
  Formula weight = schedule.layers > 1 ? traits.layerAxis()->weight
                                       : traits.digitsOf(FusionOp::kRow).front().extent;
  Formula chunks = traits.rows / (width * schedule.layers);
  Formula leftover = schedule.layers > 1 ? 0 : traits.rows % width, lastLayers;
  if (schedule.layers > 1 && !traits.layerAxis()->extent.exactDiv(schedule.layers)) {
    const Formula extent = traits.layerAxis()->extent;
    chunks = extent / schedule.layers * (weight / width);
    lastLayers = extent % schedule.layers * weight;
  }
  Formula blocks =
      Formula::ceilDiv(Formula::max(chunks, Formula::min(leftover, 1)), threads * schedule.unroll);
  if (lastLayers != 0)
    blocks = Formula::max(blocks, Formula::ceilDiv(lastLayers, threads));
  Formula thread = index.bind(kernel::ThreadIdOp::create(kernel.b), threads);
  Formula block = index.bind(kernel::BlockIdOp::create(kernel.b), blocks);

  BodyEmitter body(kernel, traits);
  SmallVector<Operation *> ops = traits.coneOf(traits.sinks);
  Frame uniform;
  body.evaluate(llvm::filter_to_vector(ops, [&](Operation *op) { return !traits.of(op).row; }),
                uniform);
  auto finish = [&](Frame &frame) {
    body.evaluate(ops, frame);
    body.sink(traits.sinks, frame, {});
  };

  // Named with their ranges, a chunk's line and its place there settle most guards.
  bool hasGuards = llvm::any_of(ops, [](Operation *op) { return formulasOf(op).size() > 1; });
  bool isNamed = schedule.layers > 1 || (hasGuards && width > 2 && weight.exactDiv(width));
  const bool hasAtomics = llvm::any_of(
      traits.updates, [](UpdateOp update) { return update.getCollisions() == Collisions::atomic; });
  auto start = [&](const Formula &chunk, Value mask) {
    Frame frame{.rows = {}, .mask = mask, .parent = &uniform};
    Formula first = chunk * width;
    if (isNamed)
      first = index.name(first / weight, traits.rows / schedule.layers / weight) * weight *
                  schedule.layers +
              index.name(chunk % (weight / width), weight / width) * width;
    for (int layer = 0; layer < schedule.layers; ++layer)
      llvm::append_range(frame.rows, consecutive(first + weight * layer, width));
    body.preload(ops, frame, [](const Access &access) { return access.isHeavy; });
    return frame;
  };
  if (schedule.unroll == 1 && !(hasAtomics && schedule.layers == 1)) {
    // A masked load would first have to clear its registers.
    Formula chunk = block * threads + thread;
    index.when(index.less(chunk, chunks), [&] {
      Frame frame = start(chunk, {});
      finish(frame);
    });
  } else {
    std::vector<Frame> frames;
    for (int i = 0; i < schedule.unroll; ++i) {
      Formula chunk = (block * schedule.unroll + i) * threads + thread;
      frames.push_back(start(chunk, index.less(chunk, chunks)));
      frames.back().hasWholeWarp = true;
    }
    llvm::for_each(frames, finish);
  }

  // The last few elements, which fill no chunk, go one to a thread.
  for (int first = 0; leftover != 0 && first < width - 1; first += threads) {
    index.when(both(kernel.b, index.less(block, 1), index.less(thread + first, leftover)), [&] {
      Frame last{.rows = {chunks * width + thread + first}, .parent = &uniform};
      finish(last);
    });
  }
  // So do those of the last few layers.
  if (lastLayers != 0)
    index.when(index.less(block * threads + thread, lastLayers), [&] {
      const Formula row = traits.rows - lastLayers + block * threads + thread;
      Frame last{.rows = {index.name(row, traits.rows)}, .parent = &uniform};
      finish(last);
    });
  kernel.finish(blocks, threads);
}

} // namespace solder::gpu
