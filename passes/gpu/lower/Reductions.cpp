#include "passes/gpu/lower/Reductions.h"

#include "passes/gpu/Lanes.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace solder::gpu {
namespace {

constexpr int kFew = 4;

} // namespace

using State = ReductionLowering::State;

ReductionLowering::ReductionLowering(Operation *op, kernel::PartitionAttr partition)
    : op(op), partition(partition), b(op->getLoc(), op), index(b, b.getI32Type()),
      width(int(op->getRegion(0).getNumArguments()) / 2),
      outputs(int(op->getNumResults()) / width) {
  Formula thread = index.bind(kernel::ThreadIdOp::create(b), partition.threads());
  rank = index.name(partition.rankOf(thread), partition.ranks());
  group = index.name(partition.groupOf(thread), partition.groups());
}

State ReductionLowering::merge(ValueRange x, ValueRange y) {
  State merged;
  while (merged.size() < x.size())
    merged.append(combineTuples(b, op->getRegion(0).front(), x.slice(merged.size(), width),
                                y.slice(merged.size(), width)));
  return merged;
}

State ReductionLowering::exchange(State state, int lanes, int valid) {
  auto bits = unsigned(partition.laneMask());
  for (int span = 1; span < lanes; span *= 2, bits &= bits - 1) {
    int bit = 1 << llvm::countr_zero(bits);
    State other =
        llvm::map_to_vector(state, [&](Value x) -> Value { return shuffle({b, x}, bit); });
    State merged = merge(state, other);
    if (valid % (2 * span) != 0 || valid < lanes) {
      // Of the two halves that meet, the upper may lie past the last valid lane.
      Formula lane = rank % lanes;
      State lower = chooseTuple(b, index.less(lane % (2 * span), span), state, other);
      merged =
          chooseTuple(b, index.less(lane / (2 * span) * (2 * span) + span, valid), merged, lower);
    }
    state = merged;
  }
  return state;
}

SmallVector<Value> ReductionLowering::allocateTiles(int slots) {
  return llvm::map_to_vector(op->getResults().take_front(width), [&](Value member) {
    return allocate(b, member.getType(), kernel::Space::shared,
                    slots * partition.groups() * outputs);
  });
}

Formula ReductionLowering::placeIn(const Formula &slot, int output) const {
  constexpr int kVectorElements = 4;
  const int piece = outputs % kVectorElements == 0 ? kVectorElements : outputs;
  return ((slot * (outputs / piece) + output / piece) * partition.groups() + group) * piece +
         output % piece;
}

State ReductionLowering::load(ValueRange buffers, function_ref<Formula(int)> placeOf, Value mask) {
  Accesses loads(b, index);
  State state(size_t(outputs) * width);
  for (auto [i, value] : llvm::enumerate(state))
    loads.load({buffers[i % width]}, placeOf(int(i / width)), mask, value);
  loads.emitLoads();
  return state;
}

State ReductionLowering::loadSlot(ValueRange tiles, const Formula &slot, Value mask) {
  return load(tiles, [&](int output) { return placeIn(slot, output); }, mask);
}

void ReductionLowering::storeSlot(ValueRange tiles, const Formula &slot, ValueRange state,
                                  Value mask) {
  Accesses stores(b, index);
  for (auto [i, value] : llvm::enumerate(state))
    stores.store({tiles[i % width]}, placeIn(slot, int(i / width)), mask, value);
  stores.emitStores();
}

int ReductionLowering::lanesFor(int slots) const {
  // Each lane takes some of the slots, unless they are so few that shuffles would cost more.
  int lanes = slots * width <= kFew ? 1 : partition.sharingLanes();
  return slots <= lanes ? int(llvm::PowerOf2Ceil(slots)) : std::gcd(lanes, slots);
}

State ReductionLowering::foldSlots(ValueRange tiles, int slots, bool leadersOnly) {
  // Every warp may do the work for itself, while that is less than a barrier's worth.
  constexpr int kMostSteps = 32;
  int steps = (slots / lanesFor(slots) + llvm::Log2_32(lanesFor(slots))) * outputs * width;
  if (partition.sharingWarps() == 1 || (!leadersOnly && steps <= kMostSteps))
    return foldInWarp(tiles, slots);
  SmallVector<Value> total = leadersOnly ? SmallVector<Value>() : allocateTiles(1);
  auto branch = scf::IfOp::create(
      b, op->getResultTypes(), index.less(rank, partition.sharingLanes()), /*withElseRegion=*/true);
  index.nested([&] {
    b.setInsertionPointToStart(branch.thenBlock());
    State state = foldInWarp(tiles, slots);
    if (!leadersOnly)
      storeSlot(total, 0, state, index.less(rank, 1));
    scf::YieldOp::create(b, state);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, op->getOperands());
  });
  if (leadersOnly)
    return branch.getResults();
  kernel::BarrierOp::create(b);
  return loadSlot(total, 0);
}

State ReductionLowering::foldInWarp(ValueRange tiles, int slots) {
  int lanes = lanesFor(slots);
  Formula lane = rank % lanes;
  State state = loadSlot(tiles, lane, index.less(lane, slots));
  auto step = [&](const Formula &i, ValueRange before) {
    return merge(before, loadSlot(tiles, (i + 1) * lanes + lane));
  };
  int steps = slots / lanes - 1;
  if (steps >= kFew)
    state = index.loop(steps, state, step);
  for (int i = 0; steps < kFew && i < steps; ++i)
    state = step(i, state);
  return exchange(state, lanes, std::min(slots, lanes));
}

void ReductionLowering::replaceWith(ValueRange results) {
  op->replaceAllUsesWith(results);
  op->erase();
}

} // namespace solder::gpu
