#include "passes/gpu/product/HalfProducts.h"

#include "passes/emit/FloatTypes.h"
#include "passes/gpu/product/Halves.h"

using namespace mlir;

namespace solder::gpu {

std::optional<HalfProducts> HalfProducts::find(const FusionAnalysis &analysis) {
  std::optional<Products> products = Products::find(analysis);
  if (!products)
    return std::nullopt;
  // A size that varies is mostly a count of tokens: below a layer's width, above a group of heads.
  constexpr int64_t kTypicalSize = 48;
  auto &[flat, tall] = products->sides;
  SmallVector<Value> factors = tall.factors;
  if (const auto &scores = products->scores) {
    factors.append({scores->query, scores->key});
  } else {
    factors.append(flat.factors);
    if (tall.axis.extent().asConstant().value_or(kTypicalSize) <
        flat.axis.extent().asConstant().value_or(kTypicalSize))
      std::swap(tall, flat);
  }
  Builder b(analysis.fusion);
  for (Type format : floatTypesOfWidth(b, 16))
    if (Halves halves(format); llvm::all_of(factors, [&](Value x) { return halves.fits(x); }))
      return HalfProducts{tall, flat, products->batch, format, products->scores};
  return std::nullopt;
}

} // namespace solder::gpu
