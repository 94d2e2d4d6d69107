// Making tensors, and asking about them.

#include "compiler/api/Axis.h"
#include "compiler/api/Handle.h"
#include "compiler/api/Tracing.h"

#include <algorithm>
#include <sstream>

namespace solder {

using namespace detail;

Tensor Tensor::from_bytes(const void *data, size_t bytes, DType dtype, const Shape &shape,
                          Device device) {
  Stored layout = denseLayout("Tensor::from", Access::impl(device), dtype, shape);
  if (bytes != layout.elements() * size_of(dtype) || (bytes != 0 && !data)) {
    std::ostringstream why;
    why << "Tensor::from: " << dtype << shape << " has " << layout.elements()
        << " elements, but the data has " << (data ? double(bytes) / bytesOf(dtype) : 0);
    throw Error(why.str());
  }
  StoredRef stored = allocate(std::move(layout));
  runtime::Stream stream = stored->enterStream();
  stored->device->upload(stored->data, data, bytes, stream);
  stored->device->synchronize(stream);
  if (stored->allocation)
    stored->allocation->markReady();
  return tensorOf(std::move(stored));
}

Tensor Tensor::from(const std::vector<bool> &data, const Shape &shape, Device device) {
  std::vector<uint8_t> bytes(data.begin(), data.end());
  return from_bytes(bytes.data(), bytes.size(), DType::boolean, shape, device);
}

Tensor Tensor::empty(const Shape &shape, DType dtype, Device device) {
  return tensorOf(allocate(denseLayout("Tensor::empty", Access::impl(device), dtype, shape)));
}

Tensor Tensor::borrow(void *data, DType dtype, const Shape &shape, Device device) {
  constexpr std::string_view kName = "Tensor::borrow";
  return tensorOf(
      detail::borrow(kName, denseLayout(kName, Access::impl(device), dtype, shape), data, nullptr));
}

Tensor Tensor::borrow(void *data, DType dtype, const Shape &shape,
                      const std::vector<int64_t> &strides, Device device,
                      std::shared_ptr<void> owner) {
  constexpr std::string_view kName = "Tensor::borrow";
  if (strides.size() != shape.size())
    throw Error("Tensor::borrow: " + std::to_string(shape.size()) +
                " sizes need as many strides, not " + std::to_string(strides.size()));
  Stored layout = denseLayout(kName, Access::impl(device), dtype, shape);
  layout.owner = std::move(owner);
  return tensorOf(detail::borrow(kName, std::move(layout), data, strides.data()));
}

DType Tensor::dtype() const {
  if (scalar)
    return Access::view(*scalar).dtype;
  const Handle &self = handleOf(*this);
  const ValueRef pending = self.pendingValue();
  return pending ? pending->dtype : self.stored()->dtype;
}

Device Tensor::device() const {
  if (scalar)
    return {};
  runtime::Device *device = handleOf(*this).device();
  return device ? Access::wrap(*device) : Device();
}

int Tensor::rank() const {
  if (scalar)
    return 0;
  const Handle &self = handleOf(*this);
  const ValueRef pending = self.pendingValue();
  return pending ? int(pending->shape().size()) : self.stored()->rank;
}

Size Tensor::size(int64_t axis) const {
  axis = checkedAxis("size", axis, rank());
  const ValueRef pending = handle->pendingValue();
  return pending ? sizeOf(pending->shape()[axis]) : Size(handle->stored()->sizes[axis]);
}

Shape Tensor::shape() const {
  Shape sizes;
  for (int axis = 0; axis < rank(); ++axis)
    sizes.push_back(size(axis));
  return sizes;
}

Size Tensor::size() const {
  Size elements = 1;
  for (int axis = 0; axis < rank(); ++axis)
    elements = elements * size(axis);
  return elements;
}

bool Tensor::is_weak() const {
  if (scalar)
    return true;
  ValueRef pending = handleOf(*this).pendingValue();
  return pending && pending->isWeak;
}

bool Tensor::is_stored() const { return handle && handle->stored(); }
bool Tensor::is_read_only() const { return is_stored() && handle->stored()->isReadOnly; }

const Stored &detail::memoryOf(const Tensor &tensor) {
  const Handle &handle = handleOf(tensor);
  eval(tensor);
  if (!handle.stored())
    throw Error("a scalar has no memory; make it a tensor with astype");
  return *handle.stored();
}

void *Tensor::data() const { return memoryOf(*this).data; }

std::vector<int64_t> Tensor::strides() const {
  const Stored &stored = memoryOf(*this);
  return {stored.strides.begin(), stored.strides.begin() + stored.rank};
}

Tensor Tensor::read_only() const {
  Stored whole = memoryOf(*this);
  whole.isWhole = false;
  whole.isReadOnly = true;
  return tensorOf(std::make_shared<const Stored>(std::move(whole)));
}

} // namespace solder
