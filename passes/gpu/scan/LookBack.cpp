#include "passes/gpu/scan/LookBack.h"

#include "passes/gpu/Lanes.h"

using namespace mlir;

namespace solder::gpu {

LookBack::LookBack(KernelBuilder &kernel, const Traits &traits, const ScanSchedule &schedule,
                   Sizes &sizes, const Formula &thread, const Formula &rowTiles,
                   const Formula &tiles)
    : kernel(kernel), b(kernel.b), schedule(schedule), counts{tiles}, rowTiles(rowTiles) {
  for (int level = 1; level < lookBackLevels(traits, schedule, sizes); ++level)
    counts.push_back(counts.back() / schedule.threads);
  Formula words = used;
  for (expr::PrefixOp prefix : traits.prefixes) {
    const int each =
        schedule.rows * llvm::sum_of(llvm::map_range(prefix.getResultTypes(), wordsIn));
    const Formula own = rowTiles * llvm::sum_of(counts, Formula()) * (schedule.groups * each);
    words = words + Formula::ceilDiv(own, 2) * 2;
  }
  workspace = insertArgument(kernel.function,
                             b.getAttr<kernel::ArgumentAttr>(kernel::ArgumentKind::zeroed_workspace,
                                                             words * sizeof(int64_t)),
                             b.getType<kernel::BufferType>(b.getI64Type(), kernel::Space::global));

  // The counter's lower half is the next ticket, and its upper half counts launches.
  const Formula blocks = rowTiles * tiles;
  Value drawn = allocate(b, b.getI64Type(), kernel::Space::shared, 1), zero = kernel.index.emit(0);
  kernel.index.when(kernel.index.less(thread, 1), [&] {
    const Scalar all(b, kernel.size(blocks)), one = all.like(1);
    const Scalar old(b,
                     kernel::DrawOp::create(b, b.getI64Type(), one, workspace, zero, 0, nullptr));
    kernel::StoreOp::create(b, old, drawn, zero, 0, nullptr);
    const Scalar isLast = (old & old.like(UINT32_MAX)) + one == all;
    kernel::AtomicOp::create(b, expr::Combine::add, all.like(0x1p32) - all, workspace, zero, 0,
                             isLast);
  });
  kernel::BarrierOp::create(b);
  auto halves = toWords({b, kernel::LoadOp::create(b, b.getI64Type(), drawn, zero, 0, nullptr)});
  ticket = kernel.index.bind(halves[0], blocks);
  // The first launch finds zeros.
  epoch = Scalar(b, halves[1]) + Scalar::integer(b, b.getI32Type(), 1);
  noteMechanism(kernel.function, "look-back in fixed groups");
}

Partial LookBack::before(TileScan &scan, const Place &place, Tuple total) {
  FormulaEmitter &index = kernel.index;
  const int each = llvm::sum_of(llvm::map_range(ValueRange(total).getTypes(), wordsIn));
  const Formula perRowTile = llvm::sum_of(counts, Formula()), start = used;
  used = used + Formula::ceilDiv(rowTiles * perRowTile * (schedule.groups * each), 2) * 2;
  Formula first = place.tile * perRowTile, number = place.part;
  auto addressOf = [&](const Formula &entry) {
    return start + ((first + entry) * schedule.groups + place.group) * each;
  };

  Partial earlier;
  Value publishes = index.less(place.rank, 1);
  for (const Formula &count : counts) {
    Accesses stores(b, index);
    for (auto [i, word] : llvm::enumerate(toWords(b, total)))
      stores.store({workspace}, addressOf(number) + int(i), publishes,
                   fromWords(b, {word, epoch}, b.getI64Type()));
    stores.emitAtomics(expr::Combine::set, /*areWide=*/true);

    const Formula older = index.name(number % schedule.threads, schedule.threads);
    auto collect = kernel::CollectOp::create(
        b, SmallVector<Type>(each, b.getI32Type()), epoch, workspace,
        index.emit(addressOf(number - older + place.rank)), 0, index.less(place.rank, older));
    // By the time that the first level is known, the others mostly are.
    if (schedule.pause != 0 && &count == &counts.front())
      collect->setAttr(kPauseAttr, b.getI32IntegerAttr(schedule.pause));
    const Tuple theirs = fromWords(b, collect.getResults(), ValueRange(total).getTypes());
    const Partial inGroup{scan.acrossThreads(theirs, older).total, index.less(0, older)};
    earlier = scan.join(inGroup, earlier);
    total = scan.join(inGroup, total);
    publishes = both(b, publishes, index.holds(older - (schedule.threads - 1)));
    first = first + count;
    number = number / schedule.threads;
  }
  return earlier;
}

} // namespace solder::gpu
