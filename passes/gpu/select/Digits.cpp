// Each warp counts its own digits. A scan of the counts, by digit and then by warp, says where each
// warp's run of each digit starts. The warp then draws its items' places from there, 32
// neighbouring columns at a time, and sends them off at once, so that no place waits in a register.

#include "passes/gpu/Lanes.h"
#include "passes/gpu/select/Sorts.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace solder::gpu {
namespace {

class DigitSort {
public:
  DigitSort(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place,
            ArrayRef<int> digit)
      : kernel(kernel), b(kernel.b), index(kernel.index), schedule(schedule), place(place),
        digit(digit), bins(1 << digit[1]), warps(schedule.sharingWarps()),
        counters(allocate(b, b.getI32Type(), kernel::Space::shared, warps * bins)),
        firsts(allocate(b, b.getI32Type(), kernel::Space::shared, bins)) {}

  void run(const expr::Formulas &columns, SmallVector<Tuple> &items) {
    storeCounters(Tuple(warps, Scalar::integer(b, b.getI32Type(), 0)));
    const Formula own = place.rank / kWarpSize * bins;
    const Scalar one = Scalar::integer(b, b.getI32Type(), 1);
    for (const Tuple &item : items)
      kernel::AtomicOp::create(b, expr::Combine::add, one, counters, addressOf(item, own), 0,
                               nullptr);
    kernel::BarrierOp::create(b);
    turnCountsIntoStarts();

    // A few draws are under way together.
    constexpr size_t kBatch = 4;
    Exchange exchange(kernel, items.front(), schedule.tileColumns());
    for (ArrayRef<Tuple> rest = items; !rest.empty();) {
      const ArrayRef<Tuple> batch = rest.take_front(kBatch);
      rest = rest.drop_front(batch.size());
      expr::Formulas places;
      for (const Tuple &item : batch)
        places.push_back(index.bind(drawPlace(item, own), schedule.tileColumns()));
      exchange.put(batch, places);
    }
    items = exchange.get(columns);
    for (auto [item, column] : llvm::zip(items, columns)) {
      const Scalar first(
          b, kernel::LoadOp::create(b, b.getI32Type(), firsts, addressOf(item, 0), 0, nullptr));
      item.push_back(index.emit(column).to(b.getI32Type()) - first);
    }
  }

private:
  Value addressOf(const Tuple &item, const Formula &first) {
    return index.emit(first + index.bind(digitOf({b, item[0]}, digit), bins));
  }

  /// The lowest lane with each digit draws for all that have it.
  Scalar drawPlace(const Tuple &item, const Formula &first) {
    const Scalar peers(b, kernel::MatchOp::create(b, digitOf({b, item[0]}, digit), digit[1]));
    const Scalar one = peers.like(1), lane = index.emit(place.rank % kWarpSize).to(b.getI32Type());
    const Scalar below = apply<LLVM::CtPopOp>(peers & (apply<arith::ShLIOp>(one, lane) - one));
    const Scalar all = apply<LLVM::CtPopOp>(peers), isLowest = below == one.like(0);
    const Scalar before(b, kernel::DrawOp::create(b, b.getI32Type(), all, counters,
                                                  addressOf(item, first), 0, isLowest));
    Value lowest =
        LLVM::CountTrailingZerosOp::create(b, b.getI32Type(), peers, /*is_zero_poison=*/true);
    return shuffleFrom(before, lowest) + below;
  }

  /// A thread has the digit of its own number.
  void storeCounters(const Tuple &ofEachWarp) {
    for (auto [warp, value] : llvm::enumerate(ofEachWarp))
      kernel::StoreOp::create(b, value, counters, index.emit(place.rank), warp * bins,
                              index.less(place.rank, bins));
    kernel::BarrierOp::create(b);
  }

  void turnCountsIntoStarts() {
    Tuple starts;
    Scalar total = Scalar::integer(b, b.getI32Type(), 0);
    for (int warp = 0; warp < warps; ++warp) {
      starts.push_back(total);
      total =
          total +
          total.with(kernel::LoadOp::create(b, b.getI32Type(), counters, index.emit(place.rank),
                                            int64_t(warp) * bins, index.less(place.rank, bins)));
    }
    TileScan sums(kernel, schedule, place, 1, [&](ValueRange x, ValueRange y) {
      return Tuple{Scalar(b, x[0]) + Scalar(b, y[0])};
    });
    const Scalar lower(b, sums.join(sums.acrossThreads({total}).before, Tuple{total.like(0)})[0]);
    for (Value &start : starts)
      start = lower + lower.with(start);
    kernel::StoreOp::create(b, lower, firsts, index.emit(place.rank), 0,
                            index.less(place.rank, bins));
    storeCounters(starts);
  }

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const ScanSchedule &schedule;
  const Place &place;
  ArrayRef<int> digit;
  const int bins, warps;
  /// For each warp and digit; and where each digit starts in the tile.
  Value counters, firsts;
};

} // namespace

void sortByDigit(KernelBuilder &kernel, const ScanSchedule &schedule, const Place &place,
                 const expr::Formulas &columns, ArrayRef<int> digit, SmallVector<Tuple> &items) {
  DigitSort(kernel, schedule, place, digit).run(columns, items);
  noteMechanism(kernel.function, "tiles sorted by a digit");
}

} // namespace solder::gpu
