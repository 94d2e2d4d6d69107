// A thread holds neighbouring places of the sorted row. Two sorted runs merge by comparing each
// item with its mirror image in the other run, and then with items ever nearer to it. Those lie in
// another warp, then in another lane, and at last in the same thread.

#include "passes/gpu/Lanes.h"
#include "passes/gpu/select/Sorts.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace solder::gpu {
namespace {

using Items = SmallVector<Tuple>;

class Network {
public:
  Network(KernelBuilder &kernel, const ScanSchedule &schedule, const Items &like)
      : b(kernel.b), index(kernel.index), schedule(schedule), count(int(like.size())),
        thread(b, kernel::ThreadIdOp::create(b)),
        exchange(kernel, like.front(), schedule.blockThreads() * (count + 1)) {}

  void sort(Items &items) {
    for (int run = 2; run <= count; run *= 2) {
      withinThread(items, run - 1);
      for (int distance = run / 4; distance > 0; distance /= 2)
        withinThread(items, distance);
    }
    const int lanes = schedule.sharingLanes();
    // In round `level`, runs of 2^level threads, and then of as many warps, merge.
    repeat(llvm::Log2_32(lanes), items, [&](const Formula &level, Items &own) {
      const Scalar half = power(level);
      acrossThreads(own, half, /*isMirror=*/true, /*isInWarp=*/true);
      halve(own, half, level, /*isInWarp=*/true);
      finishInThread(own);
    });
    repeat(llvm::Log2_32(schedule.sharingWarps()), items, [&](const Formula &level, Items &own) {
      const Scalar half = power(level + llvm::Log2_32(lanes));
      acrossThreads(own, half, /*isMirror=*/true, /*isInWarp=*/false);
      halve(own, half, level, /*isInWarp=*/false);
      halve(own, thread.like(lanes), llvm::Log2_32(lanes), /*isInWarp=*/true);
      finishInThread(own);
    });
  }

  /// A gap after each thread's items keeps the lanes on different banks.
  void spread(Items &items, const Place &place, const expr::Formulas &columns) {
    const Formula start = place.group * (schedule.threads * (count + 1));
    exchange.put(items, consecutive(start + place.rank * (count + 1), count));
    expr::Formulas places;
    for (const Formula &column : columns)
      places.push_back(start + column + column / count);
    items = exchange.get(places);
  }

private:
  Scalar power(const Formula &exponent) {
    const Scalar one = thread.like(1);
    return apply<arith::ShLIOp>(one, index.emit(exponent).to(b.getI32Type()));
  }

  void repeat(const Formula &trips, Items &items,
              function_ref<void(const Formula &, Items &)> body) {
    auto flat = [&] {
      Tuple all;
      for (const Tuple &item : items)
        all.append(item);
      return all;
    };
    auto assign = [&](ValueRange all) {
      for (Tuple &item : items) {
        item = all.take_front(item.size());
        all = all.drop_front(item.size());
      }
    };
    assign(index.loop(trips, flat(), [&](const Formula &trip, ValueRange before) {
      assign(before);
      body(trip, items);
      return flat();
    }));
  }

  /// Orders each item with the one whose number is its own xor `mask`.
  void withinThread(Items &items, int mask) {
    for (int low = 0; low < count; ++low) {
      const int high = low ^ mask;
      if (high < low)
        continue;
      Value swaps = precedes(b, items[high], items[low]);
      const Tuple first = chooseTuple(b, swaps, items[high], items[low]);
      items[high] = chooseTuple(b, swaps, items[low], items[high]);
      items[low] = first;
    }
  }

  void finishInThread(Items &items) {
    for (int distance = count / 2; distance > 0; distance /= 2)
      withinThread(items, distance);
  }

  /// The threads whose number has the bit `half` keep the greater items.
  void acrossThreads(Items &items, const Scalar &half, bool isMirror, bool isInWarp) {
    const Scalar partner = thread ^ (isMirror ? half + half - half.like(1) : half);
    const Scalar isUpper = (thread & half) != thread.like(0);
    Items theirs = items;
    if (isInWarp) {
      const Scalar lane = partner & partner.like(kWarpSize - 1);
      for (Tuple &item : theirs)
        for (Value &member : item)
          member = shuffleFrom({b, member}, lane);
    } else {
      exchange.put(items, placesOf(thread));
      theirs = exchange.get(placesOf(partner));
      kernel::BarrierOp::create(b);
    }
    if (isMirror)
      std::ranges::reverse(theirs);
    for (auto [own, other] : llvm::zip(items, theirs))
      own = chooseTuple(b, precedes(b, other, own) ^ isUpper, other, own);
  }

  /// `steps` rounds at distances below `half`.
  void halve(Items &items, const Scalar &half, const Formula &steps, bool isInWarp) {
    repeat(steps, items, [&](const Formula &step, Items &own) {
      const Scalar shift = index.emit(step + 1).to(b.getI32Type());
      acrossThreads(own, apply<arith::ShRUIOp>(half, shift), /*isMirror=*/false, isInWarp);
    });
  }

  expr::Formulas placesOf(Value holder) {
    expr::Formulas places;
    for (int item = 0; item < count; ++item)
      places.push_back(index.bind(holder, schedule.blockThreads()) +
                       item * schedule.blockThreads());
    return places;
  }

  Emitter &b;
  FormulaEmitter &index;
  const ScanSchedule &schedule;
  const int count;
  const Scalar thread;
  Exchange exchange;
};

/// How many of an integer's lowest bits may be set.
unsigned bitsInUse(Value x) {
  const unsigned width = x.getType().getIntOrFloatBitWidth();
  if (auto widened = x.getDefiningOp<arith::ExtUIOp>())
    return bitsInUse(widened.getIn());
  if (auto joined = x.getDefiningOp<arith::OrIOp>())
    return std::max(bitsInUse(joined.getLhs()), bitsInUse(joined.getRhs()));
  auto shifted = x.getDefiningOp<arith::ShLIOp>();
  if (APInt shift; shifted && matchPattern(shifted.getRhs(), m_ConstantInt(&shift)))
    return std::min<unsigned>(bitsInUse(shifted.getLhs()) + shift.getLimitedValue(width), width);
  return width;
}

/// Up to this many bits, under a fixed top of the exponent, are a normal double in the same order.
constexpr unsigned kBitsOfDouble = 61;

/// The network is bound by the integer unit, where a 64-bit comparison takes two instructions. As
/// one of doubles it takes none, but only the cards for computing have enough of those units.
bool comparesAsDoubles(expr::ArrangeOp op) {
  const int capability = targetOf(op->getParentOfType<ModuleOp>()).computeCapability;
  Value first = op.getValues().front();
  return llvm::is_contained({80, 90, 100}, capability) && op.getValues().size() == 1 &&
         first.getType().isInteger(64) && bitsInUse(first) <= kBitsOfDouble;
}

} // namespace

void sortByNetwork(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place,
                   expr::ArrangeOp op, const expr::Formulas &columns, Items &items) {
  Emitter &b = kernel.b;
  const bool asDoubles = comparesAsDoubles(op);
  const auto inUse = [&](const Scalar &word) {
    return word & Scalar::integer(b, word.type(), llvm::maxUIntN(kBitsOfDouble));
  };
  if (asDoubles)
    for (Tuple &item : items) {
      const Scalar word = inUse({b, item[0]});
      item[0] = (word | word.like(0x1p62)).bitcast(b.getF64Type());
    }
  Network network(kernel, schedule, items);
  network.sort(items);
  network.spread(items, place, columns);
  if (asDoubles)
    for (Tuple &item : items)
      item[0] = inUse(Scalar(b, item[0]).bitcast(b.getI64Type()));
  noteMechanism(kernel.function, "sorting network");
}

} // namespace solder::gpu
