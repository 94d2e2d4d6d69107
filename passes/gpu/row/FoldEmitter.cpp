#include "passes/gpu/row/FoldEmitter.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

kernel::PartitionAttr partitionOf(Builder &b, bool alongRow, int threads, int groups) {
  return kernel::PartitionAttr::get(b.getContext(),
                                    {alongRow ? threads : groups, alongRow ? groups : threads},
                                    b.getDenseBoolArrayAttr({alongRow, !alongRow}));
}

FoldEmitter::FoldEmitter(KernelBuilder &kernel, BodyEmitter &body, const RowSchedule &schedule,
                         ArrayRef<Operation *> roots)
    : kernel(kernel), b(kernel.b), body(body), schedule(schedule) {
  for (Operation *root : roots) {
    if (auto fold = dyn_cast<FoldOp>(root)) {
      const Combiner &combiner = Combiner::of(fold.getKind());
      auto members = combiner.stateTypes(fold.getValue().getType(), kernel.index.indexType);
      types.append(members);
      widths.push_back(members.size());
      folds.emplace_back(fold, &combiner);
    }
  }
}

FoldEmitter::State FoldEmitter::identity() {
  State state;
  for (int row = 0; row < schedule.rows; ++row)
    for (auto &[fold, combiner] : folds)
      state.append(combiner->identity(b, fold.getValue().getType(), kernel.index.indexType));
  return state;
}

FoldEmitter::State FoldEmitter::summarize(ArrayRef<Frame *> frames) {
  if (frames.empty())
    return identity();
  State state;
  for (int row = 0; row < schedule.rows; ++row) {
    for (auto &[fold, combiner] : folds) {
      SmallVector<Combiner::Chunk> chunks;
      for (Frame *frame : frames) {
        Combiner::Chunk &chunk = chunks.emplace_back(Combiner::Chunk{frame->mask});
        for (auto [column, position] : llvm::enumerate(frame->columns)) {
          chunk.values.push_back(body.valueAt(fold.getValue(), *frame, row, column));
          if (combiner->needsPositions())
            chunk.positions.push_back(kernel.index.emit(position));
          if (combiner->needsWeights())
            chunk.weights.push_back(body.valueAt(fold.getWeight(), *frame, row, column));
        }
      }
      state.append(combiner->summarize(b, chunks));
    }
  }
  return state;
}

FoldEmitter::State FoldEmitter::merge(ValueRange x, ValueRange y) {
  State state;
  while (state.size() < x.size())
    for (auto [fold, width] : llvm::zip(folds, widths))
      state.append(
          fold.second->merge(b, x.slice(state.size(), width), y.slice(state.size(), width)));
  return state;
}

void FoldEmitter::addCombiner(Operation *reduction) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&reduction->getRegion(0));
  for (int side = 0; side < 2; ++side)
    for (Type type : types)
      block->addArgument(type, b.getLoc());
  ValueRange both = block->getArguments();
  kernel::YieldOp::create(b, merge(both.take_front(types.size()), both.drop_front(types.size())));
}

FoldEmitter::State FoldEmitter::acrossBlocks(const State &state, const Place &place,
                                             bool everywhere) {
  Formula pitch = place.tiles * (schedule.groups * schedule.rows);
  Formula output = (place.tile * schedule.groups + place.group) * schedule.rows;
  auto partials = llvm::map_to_vector(types, [&](Type type) {
    return allocate(b, type, kernel::Space::global, place.parts * pitch);
  });
  Accesses stores(b, kernel.index);
  Value isLeader = kernel.index.less(place.rank, 1);
  for (auto [i, value] : llvm::enumerate(state))
    stores.store({partials[i % types.size()]}, place.part * pitch + output + int(i / types.size()),
                 isLeader, value);
  stores.emitStores();

  auto narrow = [&](const Formula &x) -> Value { return kernel.index.emit(x).to(b.getI32Type()); };
  State neutral = identity();
  neutral.truncate(types.size());
  auto reduction = kernel::CrossBlockReduceOp::create(
      b, ValueRange(state).getTypes(), partials, neutral, narrow(output), narrow(place.parts),
      narrow(pitch), place.partition, narrow(place.part), narrow(place.tile), place.tiles,
      everywhere);
  addCombiner(reduction);
  return reduction.getResults();
}

void FoldEmitter::reduce(State state, const Place &place, bool everywhere, Frame &row) {
  auto climb = [&](Operation *reduction) {
    addCombiner(reduction);
    state = reduction->getResults();
  };
  SmallVector<Type> all(ValueRange(state).getTypes());
  if (place.partition.sharingLanes() > 1)
    climb(kernel::WarpReduceOp::create(b, all, state, place.partition));
  bool isGrid = schedule.join == RowSchedule::Join::grid;
  if (place.partition.sharingWarps() > 1)
    climb(kernel::BlockReduceOp::create(b, all, state, place.partition, !everywhere || isGrid));
  if (isGrid)
    state = acrossBlocks(state, place, everywhere);
  else if (schedule.parts > 1)
    climb(kernel::ClusterReduceOp::create(b, all, state, place.partition, !everywhere));

  for (ArrayRef<Value> rest = state; !rest.empty();) {
    for (auto [fold, width] : llvm::zip(folds, widths)) {
      for (auto [result, value] :
           llvm::zip(fold.first.getResults(), fold.second->finish(b, rest.take_front(width))))
        row.values[result.getAsOpaquePointer()].push_back(value);
      rest = rest.drop_front(width);
    }
  }
}

} // namespace solder::gpu
