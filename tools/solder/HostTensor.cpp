#include "tools/solder/HostTensor.h"

#include "runtime/base/Elements.h"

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

} // namespace solder::cli
