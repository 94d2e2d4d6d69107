// How the body emitter scatters. Atomics in global memory are bound by the number of sectors that
// reach the L2 cache, so a thread does some work to send fewer.

#include "passes/emit/Tuples.h"
#include "passes/gpu/BodyEmitter.h"
#include "passes/gpu/Lanes.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// The update of one point.
struct Element {
  /// The address at position 0, and the real one.
  Formula origin, address;
  Value position, mask, value;
};
using Elements = SmallVector<Element>;

void updateAlone(KernelBuilder &kernel, const Accesses::Memory &memory, Combine combine,
                 const Elements &elements) {
  Emitter &b = kernel.b;
  Accesses accesses(b, kernel.index);
  SmallVector<Value> olds(elements.size());
  if (combine != Combine::set)
    for (auto [each, old] : llvm::zip(elements, olds))
      accesses.load(memory, each.address, each.mask, old);
  accesses.emitLoads();
  for (auto [each, old] : llvm::zip(elements, olds))
    accesses.store(memory, each.address, each.mask,
                   old ? updated(combine, {b, old}, {b, each.value}) : each.value);
  accesses.emitStores();
}

void updateAtomically(KernelBuilder &kernel, const Accesses::Memory &memory, UpdateOp op,
                      const Elements &elements) {
  Accesses accesses(kernel.b, kernel.index);
  for (const Element &each : elements)
    accesses.store(memory, each.address, each.mask, each.value);
  const bool addsVectors = !op.isBinned() && op.getValue().getType().isF32() &&
                           targetOf(op->getParentOfType<ModuleOp>()).computeCapability >= 90;
  accesses.emitAtomics(op.getCombine(), /*areWide=*/op.getCombine() == Combine::set || addsVectors);
  noteMechanism(kernel.function, op.isBinned() ? "bins in shared memory" : "atomic updates");
}

/// Where neighbouring updates turn out to have one position, only the last is sent, with the total.
void mergeRuns(KernelBuilder &kernel, Combine combine, Elements &elements) {
  Emitter &b = kernel.b;
  std::unordered_map<Formula, Element *> latest;
  // The elements of a slice must go on sharing their masks, to stay a vector.
  DenseMap<std::pair<Value, Value>, std::pair<Value, Value>> verdicts;
  for (Element &each : elements) {
    Element *earlier = std::exchange(latest[each.origin], &each);
    if (!earlier)
      continue;
    auto &[isRepeat, isSent] = verdicts[{earlier->position, each.position}];
    if (!isRepeat) {
      isRepeat = Scalar(b, earlier->position) == Scalar(b, each.position);
      isSent = both(b, earlier->mask, ~Scalar(b, isRepeat));
    }
    const Scalar own(b, each.value), total = updated(combine, own.with(earlier->value), own);
    each.value = select({b, isRepeat}, total, own);
    earlier->mask = isSent;
    noteMechanism(kernel.function, "runs of one position merged");
  }
}

/// As many neighbouring lanes as there are `tuples`: lane i's tuple j becomes lane j's tuple i.
void transpose(Emitter &b, MutableArrayRef<Tuple> tuples) {
  const Scalar thread(b, kernel::ThreadIdOp::create(b));
  for (int bit = 1; bit < std::ssize(tuples); bit *= 2) {
    const Scalar own = thread & thread.like(bit), isUpper = own != own.like(0);
    for (int low = 0; low < std::ssize(tuples); ++low) {
      if ((low & bit) != 0)
        continue;
      Tuple swapped = chooseTuple(b, isUpper, tuples[low], tuples[low + bit]);
      for (Value &member : swapped)
        member = shuffle({b, member}, bit);
      tuples[low] = chooseTuple(b, isUpper, swapped, tuples[low]);
      tuples[low + bit] = chooseTuple(b, isUpper, tuples[low + bit], swapped);
    }
  }
}

Formula addressAt(UpdateOp op, const Formula &row, const Formula &column, const Formula &position) {
  return substitute(op.getAddress(), {row, column, position});
}

/// A thread's own updates often lie side by side, as the corners of a particle's cell do. They
/// share a sector's trip only if one instruction sends them, so neighbouring lanes take one each.
void spreadOverLanes(KernelBuilder &kernel, UpdateOp op, MutableArrayRef<Element> elements) {
  constexpr size_t kMostLanes = 8;
  Emitter &b = kernel.b;
  while (elements.size() > 1) {
    const MutableArrayRef<Element> group =
        elements.take_front(std::min(llvm::bit_floor(elements.size()), kMostLanes));
    elements = elements.drop_front(group.size());
    auto tuples = llvm::map_to_vector(group, [&](const Element &each) {
      const Scalar position = Scalar(b, each.position).to(kernel.index.indexType);
      return Tuple{select({b, each.mask}, position, position.like(-1)), each.value};
    });
    transpose(b, tuples);
    for (auto [each, tuple] : llvm::zip(group, tuples)) {
      const Scalar position(b, tuple[0]);
      each.address = addressAt(op, 0, 0, kernel.index.bind(position, op.getExtent()));
      each.mask = position.like(0) <= position;
      each.value = tuple[1];
    }
    noteMechanism(kernel.function, "a thread's updates spread over lanes");
  }
}

/// Whether any lane could send the update, knowing only its position and value.
bool isOfLoneElements(UpdateOp op) {
  return op.getCollisions() == Collisions::atomic && !op.getAddress().uses(FusionOp::kRow) &&
         !op.getAddress().uses(FusionOp::kColumn);
}

} // namespace

void BodyEmitter::update(ArrayRef<Operation *> sinks, const Frame &frame, Value mask) {
  Emitter &b = kernel.b;
  const auto memoryOfUpdate = [&](UpdateOp op) {
    return Accesses::Memory{op.isBinned() ? bins.at(op) : kernel.buffer(op.getBuffer()),
                            int(op.getBuffer().getDefiningOp<BufferOp>().getAlignment())};
  };
  const auto elementsOf = [&](UpdateOp op) {
    Elements elements;
    DenseMap<Value, Value> masks;
    forEachPoint(op, frame, [&](size_t row, size_t column) {
      const Scalar position(b, valueAt(op.getPosition(), frame, row, column));
      Value &own = masks[position];
      own = own ? own : both(b, mask, position.like(0) <= position);
      const Formula place = kernel.index.bind(position, op.getExtent());
      elements.push_back(
          {addressAt(op, frame.rows[row], frame.columns[column], 0),
           op.isBinned() ? place : addressAt(op, frame.rows[row], frame.columns[column], place),
           position, own, valueAt(op.getValue(), frame, row, column)});
    });
    if (op.getCollisions() == Collisions::atomic && op.getCombine() != Combine::set)
      mergeRuns(kernel, op.getCombine(), elements);
    return elements;
  };

  // Those that do the same to the same memory, with each point's elements next to each other.
  SmallVector<std::pair<UpdateOp, SmallVector<Elements>>> families;
  for (Operation *sink : sinks) {
    auto op = dyn_cast<UpdateOp>(sink);
    if (!op)
      continue;
    if (op.getCollisions() == Collisions::never) {
      updateAlone(kernel, memoryOfUpdate(op), op.getCombine(), elementsOf(op));
    } else if (!frame.hasWholeWarp || !isOfLoneElements(op)) {
      updateAtomically(kernel, memoryOfUpdate(op), op, elementsOf(op));
    } else {
      auto *family = llvm::find_if(families, [&](auto &other) {
        return other.first.getBuffer() == op.getBuffer() &&
               other.first.getCombine() == op.getCombine() &&
               other.first.getAddress() == op.getAddress();
      });
      if (family == families.end())
        family = &families.emplace_back(op, SmallVector<Elements>());
      for (auto [point, each] : llvm::enumerate(elementsOf(op))) {
        family->second.resize(std::max(family->second.size(), point + 1));
        family->second[point].push_back(each);
      }
    }
  }
  for (auto &[op, points] : families) {
    Elements elements;
    for (const Elements &point : points)
      elements.append(point);
    spreadOverLanes(kernel, op, elements);
    updateAtomically(kernel, memoryOfUpdate(op), op, elements);
  }
}

} // namespace solder::gpu
