#include "passes/gpu/scan/TileScan.h"

#include "passes/gpu/Lanes.h"

using namespace mlir;

namespace solder::gpu {

Tuple TileScan::combine(ValueRange earlier, ValueRange later) {
  Tuple all;
  while (all.size() < earlier.size())
    all.append(combineOne(earlier.slice(all.size(), members), later.slice(all.size(), members)));
  return all;
}

Tuple TileScan::join(const Partial &earlier, const Tuple &later) {
  return earlier.values.empty()
             ? later
             : chooseTuple(b, earlier.exists, combine(earlier.values, later), later);
}

Partial TileScan::join(const Partial &earlier, const Partial &later) {
  if (earlier.values.empty() || later.values.empty())
    return earlier.values.empty() ? later : earlier;
  Partial joined{chooseTuple(b, later.exists, join(earlier, later.values), earlier.values)};
  if (earlier.exists && later.exists)
    joined.exists = Scalar(b, earlier.exists) | Scalar(b, later.exists);
  return joined;
}

/// Ever larger halves swap their totals, and the upper half puts the lower's before what it has.
TileScan::Meeting TileScan::acrossLanes(Tuple own, const std::optional<Formula> &count) {
  FormulaEmitter &index = kernel.index;
  Partial before;
  auto bits = unsigned(place.partition.laneMask());
  for (int span = 1; span < schedule.sharingLanes(); span *= 2, bits &= bits - 1) {
    const Tuple other = llvm::map_to_vector(
        own, [&](Value x) -> Value { return shuffle({b, x}, 1 << llvm::countr_zero(bits)); });
    Value isUpper = index.holds(place.rank % (2 * span) - span);
    if (!count)
      before = join({other, isUpper}, before);
    const Tuple lower = chooseTuple(b, isUpper, other, own);
    own = combine(lower, chooseTuple(b, isUpper, own, other));
    if (count)
      own = chooseTuple(b, index.less(place.rank / (2 * span) * (2 * span) + span, *count), own,
                        lower);
  }
  return {before, own};
}

TileScan::Meeting TileScan::acrossWarps(const Tuple &own, const std::optional<Formula> &count,
                                        const Formula &trip) {
  FormulaEmitter &index = kernel.index;
  const int warps = schedule.sharingWarps(), lanes = schedule.sharingLanes();
  if (warps == 1)
    return {{}, own};
  const auto rows = int(own.size() / members), slot = schedule.groups * rows;
  const Formula warp = place.rank / lanes, first = trip % 2 * (warps * slot) + place.group * rows;
  auto slots = llvm::map_to_vector(ArrayRef(own).take_front(members), [&](Value x) {
    return allocate(b, storable(x.getType()), kernel::Space::shared,
                    (trip == 0 ? 1 : 2) * warps * slot);
  });
  Accesses accesses(b, index);
  Value isLeader = index.less(place.rank % lanes, 1);
  for (auto [i, value] : llvm::enumerate(own))
    accesses.store({slots[i % members]}, first + warp * slot + int(i / members), isLeader,
                   Scalar(b, value).to(storable(value.getType())));
  accesses.emitStores();
  kernel::BarrierOp::create(b);

  SmallVector<Tuple> totals(warps, Tuple(own.size()));
  for (auto [other, total] : llvm::enumerate(totals))
    for (auto [i, value] : llvm::enumerate(total))
      accesses.load({slots[i % members]}, first + int(other * slot + i / members), {}, value);
  accesses.emitLoads();
  for (Tuple &total : totals)
    for (auto [value, like] : llvm::zip(total, own))
      value = Scalar(b, value).to(like.getType());

  Meeting meeting{{totals[0], index.less(0, warp)}, totals[0]};
  for (int other = 1; other < warps; ++other) {
    meeting.before.values =
        chooseTuple(b, index.less(warp, other), meeting.before.values, meeting.total);
    meeting.total = chooseTuple(b, count ? index.less(other * lanes, *count) : Value(),
                                combine(meeting.total, totals[other]), meeting.total);
  }
  return meeting;
}

TileScan::Meeting TileScan::acrossThreads(const Tuple &own, const std::optional<Formula> &count) {
  const Meeting inWarp = acrossLanes(own, count), inBlock = acrossWarps(inWarp.total, count, 0);
  return {count ? Partial() : join(inBlock.before, inWarp.before), inBlock.total};
}

/// Each block stores its total in the shared memory of all, so none is read from afar.
Partial TileScan::acrossCluster(const Tuple &total) {
  FormulaEmitter &index = kernel.index;
  const Tuple own = toWords(b, total);
  const auto each = int(own.size());
  Value slots =
      allocate(b, b.getI32Type(), kernel::Space::shared, place.parts * (schedule.groups * each));
  const Formula first = place.group * (schedule.parts * each);
  for (auto [i, word] : llvm::enumerate(own))
    kernel::ClusterStoreOp::create(b, word, slots, index.emit(first + place.part * each), i,
                                   index.emit(place.rank).to(b.getI32Type()),
                                   index.less(place.rank, schedule.parts));
  kernel::ClusterArriveOp::create(b);
  kernel::ClusterWaitOp::create(b);

  Accesses loads(b, index);
  Tuple words(size_t(schedule.parts) * each);
  for (auto [i, word] : llvm::enumerate(words))
    loads.load({slots}, first + int(i), {}, word);
  loads.emitLoads();
  const auto totalOf = [&](int part) {
    return fromWords(b, ValueRange(words).slice(size_t(part) * each, each),
                     ValueRange(total).getTypes());
  };
  Tuple before = totalOf(0);
  for (int part = 1; part + 1 < schedule.parts; ++part)
    before = chooseTuple(b, index.less(part, place.part), combine(before, totalOf(part)), before);
  noteMechanism(kernel.function, "scan across a cluster");
  return {before, index.less(0, place.part)};
}

void TileScan::scan(MutableArrayRef<Tuple> all, const Formula &trip,
                    function_ref<Partial(const Tuple &)> before) {
  Partial soFar;
  const size_t neighbours = schedule.interleavedLanes() == 1 ? all.size() : schedule.columns;
  for (size_t first = 0; first < all.size(); first += neighbours) {
    const MutableArrayRef<Tuple> columns = all.slice(first, neighbours);
    for (size_t column = 1; column < columns.size(); ++column)
      columns[column] = combine(columns[column - 1], columns[column]);
    const Meeting lanes = acrossLanes(columns.back(), std::nullopt);
    const Partial own = join(soFar, lanes.before);
    // Applied at once, it needs no registers while the block waits.
    for (Tuple &column : columns)
      column = join(own, column);
    soFar = {join(soFar, lanes.total)};
  }
  const Meeting warps = acrossWarps(soFar.values, std::nullopt, trip);
  const Partial outside = join(before(warps.total), warps.before);
  for (Tuple &column : all)
    column = join(outside, column);
}

} // namespace solder::gpu
