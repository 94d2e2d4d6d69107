#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/tile/TiledProduct.h"

#include <llvm/ADT/StringExtras.h>

#include <set>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// The least `low * base^k` at or above `x`, but at most `high`.
int64_t roundUp(int64_t x, int64_t base, int64_t low, int64_t high) {
  while (low < x && low < high)
    low *= base;
  return low;
}

std::string namesOf(auto types) {
  std::set<std::string> names;
  for (Type type : types) {
    std::string name;
    llvm::raw_string_ostream(name) << type;
    names.insert(name);
  }
  return llvm::join(names, "+");
}

} // namespace

std::string Problem::tuningKey() const {
  SmallVector<Type> read, written;
  for (const Access &access : traits->accesses)
    (access.isWrite ? written : read).push_back(BufferOp(access.buffer).getType().getElementType());
  auto folded =
      llvm::map_range(traits->folds, [](FoldOp fold) { return fold.getValue().getType(); });
  bool isElementwise = traits->isElementwise();
  int64_t axis = sizes.hint(isElementwise ? traits->rows : traits->columns);
  bool isContiguous = isElementwise ? !traits->transposedAxis() : isContiguousAlongRow();
  int64_t vectorized = isContiguous ? axis : sizes.hint(traits->rows);

  std::string key;
  llvm::raw_string_ostream(key)
      << "in:" << namesOf(read) << " out:" << namesOf(written) << " acc:" << namesOf(folded)
      << " vector:" << std::gcd<int64_t>(vectorized, traits->vector)
      << " contiguous:" << isContiguous << " length:" << roundUp(axis, 2, 16, 4096)
      << " outputs:" << roundUp(sizes.hint(traits->rows), 4, 1, 16384) << " reads:" << read.size()
      << " writes:" << written.size() << " ops:"
      << FusionOp(traits->fusion).getBody()->getOperations().size()
      // Where a long row can wait depends on its length, and on whether it has to.
      << " long:" << roundUp(llvm::divideCeilSigned(axis, 4096), 2, 1, 1024)
      << " passes:" << traits->phases;
  if (traits->isOrdered() || !traits->updates.empty())
    llvm::raw_string_ostream(key) << " scans:" << traits->prefixes.size()
                                  << " sorts:" << traits->arrangements.size()
                                  << " scatters:" << traits->updates.size();
  if (std::optional<HalfProducts> products = HalfProducts::find(*traits))
    llvm::raw_string_ostream(key) << " flat:"
                                  << roundUp(sizes.hint(products->flat.axis.extent()), 2, 1, 128);
  if (const auto tiled = TiledProduct::findAssigned(*traits, sizes)) {
    auto bucketOf = [&](const Formula &x) { return roundUp(sizes.hint(x), 2, 1, 16384); };
    llvm::raw_string_ostream(key) << " tiles:" << bucketOf(tiled->rows().extent()) << "x"
                                  << bucketOf(tiled->columns().extent()) << "x"
                                  << bucketOf(tiled->depth())
                                  << (tiled->format.isTf32 ? " tf32:1" : "");
  }
  return key;
}

} // namespace solder::gpu
