#include "tools/solder/HostTensor.h"

#include "runtime/base/Elements.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::cli {

HostTensor HostTensor::zeros(DType dtype, std::vector<int64_t> shape) {
  const size_t count = byteCount(dtype, shape);
  return {dtype, std::move(shape), std::string(count, '\0')};
}

long double HostTensor::get(int64_t index) const {
  return readElement(bytes.data() + index * bytesOf(dtype), dtype);
}

void HostTensor::set(int64_t index, long double value) {
  writeElement(bytes.data() + index * bytesOf(dtype), dtype, value);
}

HostTensor HostTensor::convertedTo(DType target) const {
  HostTensor result = zeros(target, shape);
  for (int64_t index = 0; index < size(); ++index)
    result.set(index, get(index));
  return result;
}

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

} // namespace solder::cli
