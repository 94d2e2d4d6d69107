// Copies of tensors, on one device and between two.

#include "compiler/api/Handle.h"

#include <algorithm>

namespace solder {
namespace {

using namespace detail;

size_t denseBytes(const Stored &stored) { return stored.elements() * bytesOf(stored.dtype); }

/// Whether its address range is worth copying whole, as when it is transposed or broadcast.
bool isCompact(const Stored &stored) {
  return stored.extent().bytes() <= denseBytes(stored) &&
         std::ranges::all_of(stored.strides, [](int64_t stride) { return stride >= 0; });
}

} // namespace

Tensor Tensor::copy() const {
  const StoredRef source = storedOf(*this);
  runtime::Device &device = *source->device;
  if (!isCompact(*source))
    return device.isHost() ? to(Access::wrap(device))
                           : tensorOf(storedOf(astype(tensorOf(source), source->dtype)));
  const size_t bytes = source->extent().bytes();
  const std::array length = {int64_t(bytes) / bytesOf(source->dtype)};
  Stored copied = *allocate(denseLayout("copy", device, source->dtype, length));
  if (bytes != 0)
    device.copy(copied.data, source->data, bytes, source->enterStream());
  copied.rank = source->rank;
  copied.sizes = source->sizes;
  copied.strides = source->strides;
  copied.isWhole = source->isDense();
  copied.isReadOnly = bytes < denseBytes(*source);
  return tensorOf(std::make_shared<const Stored>(std::move(copied)));
}

Tensor Tensor::to(Device device) const {
  const StoredRef source = storedOf(*this);
  const size_t bytes = denseBytes(*source);
  if (device.is_host()) {
    Tensor copied = empty(shape(), dtype(), device);
    tensorOf(source).to_bytes(copied.data(), bytes, dtype());
    return copied;
  }
  const bool isReady = source->device->isHost() && source->isDense();
  const Tensor dense = isReady ? tensorOf(source) : tensorOf(source).to("cpu");
  return from_bytes(dense.data(), bytes, dtype(), shape(), device);
}

} // namespace solder
