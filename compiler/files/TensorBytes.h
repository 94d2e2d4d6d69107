#pragma once

#include "runtime/base/DType.h"

#include <span>
#include <string>
#include <vector>

namespace solder::files {

/// Far above the rank of any real tensor, and of any trace.
inline constexpr size_t kMaxFileRank = 64;

struct TensorType {
  DType dtype = DType::f32;
  std::vector<int64_t> shape;
};

/// A tensor's elements where they lie in a file, which needn't align them.
struct TensorBytes : TensorType {
  std::string_view bytes;
};

/// The size of such a tensor. Throws `Error` if a dimension is negative or the product overflows.
size_t byteCount(DType dtype, std::span<const int64_t> shape);
/// As "f32[2,3]".
std::string describe(DType dtype, std::span<const int64_t> shape);

} // namespace solder::files
