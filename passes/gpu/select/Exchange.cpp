#include "passes/gpu/select/Sorts.h"

using namespace mlir;

namespace solder::gpu {

Exchange::Exchange(KernelBuilder &kernel, ValueRange like, int count) : kernel(kernel) {
  for (Type type : like.getTypes())
    buffers.push_back(allocate(kernel.b, type, kernel::Space::shared, count));
}

void Exchange::put(ArrayRef<Tuple> items, const expr::Formulas &places) {
  Accesses stores(kernel.b, kernel.index);
  for (auto [item, place] : llvm::zip_equal(items, places))
    for (auto [buffer, member] : llvm::zip_equal(buffers, item))
      stores.store({buffer}, place, {}, member);
  stores.emitStores();
}

SmallVector<Tuple> Exchange::get(const expr::Formulas &places) {
  kernel::BarrierOp::create(kernel.b);
  SmallVector<Tuple> items(places.size(), Tuple(buffers.size()));
  Accesses loads(kernel.b, kernel.index);
  for (auto [item, place] : llvm::zip_equal(items, places))
    for (auto [buffer, member] : llvm::zip_equal(buffers, item))
      loads.load({buffer}, place, {}, member);
  loads.emitLoads();
  return items;
}

} // namespace solder::gpu
