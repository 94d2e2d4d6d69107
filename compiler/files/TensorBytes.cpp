#include "compiler/files/TensorBytes.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::files {

size_t byteCount(DType dtype, std::span<const int64_t> shape) {
  int64_t count = bytesOf(dtype);
  bool isEmpty = false;
  for (const int64_t size : shape) {
    if (size < 0)
      throw Error(describe(dtype, shape) + " has a negative size");
    isEmpty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count))
      throw Error(describe(dtype, shape) + " is too large to address");
  }
  return isEmpty ? 0 : count;
}

std::string describe(DType dtype, std::span<const int64_t> shape) {
  std::string text = std::string(nameOf(dtype)) + "[";
  for (size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis ? "," : "") + std::to_string(shape[axis]);
  return text + "]";
}

} // namespace solder::files
