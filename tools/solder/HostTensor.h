#pragma once

#include "compiler/files/TensorBytes.h"

namespace solder::cli {

/// A dense, row-major, little-endian array in host memory.
struct HostTensor {
  DType dtype = DType::f32;
  std::vector<int64_t> shape;
  std::string bytes;

  static HostTensor zeros(DType dtype, std::vector<int64_t> shape);

  int64_t size() const { return static_cast<int64_t>(bytes.size()) / bytesOf(dtype); }
  /// As `readElement` and `writeElement`.
  long double get(int64_t index) const;
  void set(int64_t index, long double value);
  HostTensor convertedTo(DType target) const;

  bool operator==(const HostTensor &) const = default;
};

using files::byteCount;
using files::describe;

} // namespace solder::cli
