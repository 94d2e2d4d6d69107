#include "passes/gpu/row/Ladder.h"

#include "passes/emit/Accesses.h"

using namespace mlir;

namespace solder::gpu {

kernel::PartitionAttr partitionOf(Builder &b, bool alongRow, int threads, int groups) {
  return kernel::PartitionAttr::get(b.getContext(),
                                    {alongRow ? threads : groups, alongRow ? groups : threads},
                                    b.getDenseBoolArrayAttr({alongRow, !alongRow}));
}

void Ladder::addCombiner(Operation *reduction) const {
  Emitter &b = kernel.b;
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&reduction->getRegion(0));
  for (int side = 0; side < 2; ++side)
    for (Value member : reduction->getResults().take_front(width))
      block->addArgument(member.getType(), b.getLoc());
  ValueRange both = block->getArguments();
  kernel::YieldOp::create(b, merge(both.take_front(width), both.drop_front(width)));
}

Ladder::State Ladder::acrossGrid(const State &state, bool everywhere) const {
  Emitter &b = kernel.b;
  const auto rows = int64_t(state.size() / width), groups = int64_t(place.partition.groups());
  Formula pitch = place.tiles * (groups * rows);
  Formula output = (place.tile * groups + place.group) * rows;
  auto partials = llvm::map_to_vector(ArrayRef(state).take_front(width), [&](Value member) {
    return allocate(b, member.getType(), kernel::Space::global, place.parts * pitch);
  });
  Accesses stores(b, kernel.index);
  Value isLeader = kernel.index.less(place.rank, 1);
  for (auto [i, value] : llvm::enumerate(state))
    stores.store({partials[i % width]}, place.part * pitch + output + int(i / width), isLeader,
                 value);
  stores.emitStores();

  auto narrow = [&](const Formula &x) -> Value { return kernel.index.emit(x).to(b.getI32Type()); };
  State neutral = identity();
  neutral.truncate(width);
  auto reduction = kernel::CrossBlockReduceOp::create(
      b, ValueRange(state).getTypes(), partials, neutral, narrow(output), narrow(place.parts),
      narrow(pitch), place.partition, narrow(place.part), narrow(place.tile), place.tiles,
      everywhere);
  addCombiner(reduction);
  return reduction.getResults();
}

Ladder::State Ladder::climb(State state, bool everywhere) const {
  Emitter &b = kernel.b;
  auto step = [&](Operation *reduction) {
    addCombiner(reduction);
    state = reduction->getResults();
  };
  SmallVector<Type> all(ValueRange(state).getTypes());
  if (place.partition.sharingLanes() > 1)
    step(kernel::WarpReduceOp::create(b, all, state, place.partition));
  bool isGrid = join == RowSchedule::Join::grid;
  if (place.partition.sharingWarps() > 1)
    step(kernel::BlockReduceOp::create(b, all, state, place.partition, !everywhere || isGrid));
  if (isGrid)
    return acrossGrid(state, everywhere);
  if (place.parts != 1)
    step(kernel::ClusterReduceOp::create(b, all, state, place.partition, !everywhere));
  return state;
}

} // namespace solder::gpu
