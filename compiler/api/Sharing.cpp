#include "compiler/api/Sharing.h"

#include "runtime/PerThread.h"

#include <algorithm>
#include <cmath>

namespace solder::detail {
namespace {

uint64_t mix(uint64_t hash, const Formula &size) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (hash + size.constantTerm()) * kGoldenRatio;
}

template <typename Sizes> uint64_t mixAll(uint64_t hash, const Sizes &sizes) {
  for (const auto &size : sizes)
    hash = mix(hash, size);
  return hash;
}

/// The latest object that this thread has shared under a like hash.
template <typename Ref> Ref &latestFor(uint64_t hash) {
  constexpr int kIndexBits = 6;
  return runtime::perThread<std::array<Ref, 1 << kIndexBits>>()[hash >> (64 - kIndexBits)];
}

template <typename Sizes> bool areSame(const trace::Shape &shape, const Sizes &sizes) {
  return std::ranges::equal(shape, sizes, [](const Formula &a, const Formula &b) {
    return b.isConstant() ? a.asConstant() == b.constantTerm() : a == b;
  });
}

template <typename Sizes> ShapeRef shareShape(const Sizes &sizes) {
  if (sizes.empty())
    return nullptr;
  auto &latest = latestFor<ShapeRef>(mixAll(0, sizes));
  if (!latest || !areSame(*latest, sizes))
    latest = std::make_shared<const trace::Shape>(sizes.begin(), sizes.end());
  return latest;
}

/// 0.0 and -0.0 compare equal, but fill a tensor with different bits.
bool hasMinusSign(const trace::Scalar &value) {
  const double *real = std::get_if<double>(&value);
  return real != nullptr && std::signbit(*real);
}

} // namespace

ShapeRef share(const trace::Shape &shape) { return shareShape(shape); }
ShapeRef share(std::span<const int64_t> sizes) { return shareShape(sizes); }

AttributesRef share(trace::Attributes &&attributes) {
  uint64_t hash = mix(2 * attributes.result + attributes.keepdims,
                      int64_t(attributes.dtype.value_or(DType::f32)));
  hash = mixAll(mix(hash, attributes.start.value_or(0)), attributes.shape);
  auto &latest = latestFor<AttributesRef>(attributes.axes ? mixAll(hash, *attributes.axes) : hash);
  if (!latest || *latest != attributes ||
      hasMinusSign(latest->value) != hasMinusSign(attributes.value))
    latest = std::make_shared<const trace::Attributes>(std::move(attributes));
  return latest;
}

bool hasSizes(const trace::Shape &shape, std::span<const int64_t> sizes) {
  return areSame(shape, sizes);
}

} // namespace solder::detail
