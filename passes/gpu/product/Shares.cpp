#include "passes/gpu/product/Shares.h"

namespace solder::gpu {

expr::Formulas Share::offsets() const {
  expr::Formulas all;
  for (const Run &run : runs)
    llvm::append_range(all, run.offsets);
  return all;
}

/// Named with their ranges, the coordinates let the addresses' quotients cancel.
Formula offsetOf(FormulaEmitter &index, llvm::ArrayRef<Digit> digits, Formula position) {
  Formula offset;
  for (const Digit &digit : digits) {
    const Formula coordinate = &digit == &digits.back() ? position : position % digit.extent;
    offset = offset + index.name(coordinate, digit.extent) * digit.weight;
    position = position / digit.extent;
  }
  return offset;
}

Share shareOf(FormulaEmitter &index, ProductAxis axis, const Formula &number, int count) {
  if (axis.digits.empty())
    axis.digits.push_back({0, 1});
  Digit &inner = axis.digits.front();
  const int length = int(std::gcd(inner.extent.knownDivisor(), count));
  const Formula step = inner.weight;
  inner = {step * length, inner.extent / length};
  const Formula total = axis.extent();
  std::vector<Run> runs(count / length);
  for (auto [ordinal, run] : llvm::enumerate(runs)) {
    const Formula own = number * std::ssize(runs) + int64_t(ordinal);
    run.exists = index.less(own, total);
    const Formula first = offsetOf(
        index, axis.digits, index.name(run.exists ? Formula::min(own, total - 1) : own, total));
    for (int i = 0; i < length; ++i)
      run.offsets.push_back(first + step * i);
  }
  return {runs};
}

} // namespace solder::gpu
