#include "compiler/api/Memory.h"

#include <algorithm>
#include <numeric>

namespace solder::detail {
namespace {

constexpr size_t kAlignment = 256;

[[noreturn]] void refuse(std::string_view caller, const std::string &why) {
  throw Error(std::string(caller) + ": " + why);
}

void checkRank(std::string_view caller, size_t rank) {
  if (rank > trace::kMaxRank)
    refuse(caller, "rank " + std::to_string(rank) + " is above the limit of " +
                       std::to_string(trace::kMaxRank));
}

void adopt(Stored &stored, std::shared_ptr<Allocation> allocation) {
  stored.allocation = allocation.get();
  stored.owner = std::move(allocation);
}

} // namespace

int64_t Stored::elements() const {
  return std::accumulate(sizes.begin(), sizes.begin() + rank, int64_t(1), std::multiplies<>());
}

bool Stored::isDense() const {
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; stride *= sizes[axis--])
    if (sizes[axis] != 1 && strides[axis] != stride)
      return false;
  return true;
}

Extent Stored::extent() const {
  auto address = reinterpret_cast<uintptr_t>(data);
  Extent extent{address, address + bytesOf(dtype)};
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 0)
      return {};
    int64_t reach = (sizes[axis] - 1) * strides[axis] * bytesOf(dtype);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

bool Stored::isSameAs(const Stored &other) const {
  return std::tie(device, data, dtype, rank, sizes, strides) ==
         std::tie(other.device, other.data, other.dtype, other.rank, other.sizes, other.strides);
}

runtime::Stream Stored::enterStream() const {
  StreamState &stream = Access::state(currentStream(*device));
  if (allocation)
    allocation->useIn(stream, stream.enter());
  return stream.handle;
}

Stored denseLayout(std::string_view caller, runtime::Device &device, DType dtype,
                   std::span<const int64_t> shape) {
  checkRank(caller, shape.size());
  if (size_t(dtype) >= kDTypes.size())
    refuse(caller, "there is no dtype number " + std::to_string(int(dtype)));
  Stored stored{.device = &device, .dtype = dtype, .rank = int(shape.size())};
  int64_t stride = 1;
  for (int axis = stored.rank - 1; axis >= 0; --axis) {
    if (shape[axis] < 0)
      refuse(caller, "size " + std::to_string(shape[axis]) + " must not be negative");
    stored.sizes[axis] = shape[axis];
    stored.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride) ||
        stride > trace::kMaxElements)
      refuse(caller, "the shape is above the limit of 2^48 elements");
  }
  return stored;
}

Stored denseLayout(std::string_view caller, runtime::Device &device, DType dtype,
                   const Shape &shape) {
  checkRank(caller, shape.size());
  Dimensions sizes;
  std::copy(shape.begin(), shape.end(), sizes.begin());
  return denseLayout(caller, device, dtype, std::span(sizes.data(), shape.size()));
}

StoredRef allocate(Stored layout) {
  if (size_t bytes = layout.elements() * bytesOf(layout.dtype)) {
    adopt(layout, Allocation::create(bytes, currentStream(*layout.device)));
    layout.data = layout.allocation->data();
  }
  layout.isWhole = true;
  return std::make_shared<const Stored>(std::move(layout));
}

StoredRef borrow(std::string_view caller, Stored layout, void *data, const int64_t *strides) {
  if (layout.elements() != 0) {
    if (!data)
      refuse(caller, "the data is null, but the tensor is not empty");
    if (reinterpret_cast<uintptr_t>(data) % bytesOf(layout.dtype) != 0)
      refuse(caller, "the data is not aligned to its " + std::to_string(bytesOf(layout.dtype)) +
                         "-byte elements");
    for (int axis = 0; strides && axis < layout.rank; ++axis) {
      if (layout.sizes[axis] == 1)
        continue; // Its stride is never used, and producers put anything there.
      int64_t limit = trace::kMaxElements / layout.sizes[axis];
      if (strides[axis] > limit || strides[axis] < -limit)
        refuse(caller, "stride " + std::to_string(strides[axis]) + " reaches past 2^48 elements");
      layout.strides[axis] = strides[axis];
    }
  }
  layout.data = data;
  layout.isBorrowed = true;
  return std::make_shared<const Stored>(std::move(layout));
}

void snapshot(std::span<StoredRef> tensors) {
  std::vector<StoredRef *> sorted;
  for (StoredRef &tensor : tensors)
    sorted.push_back(&tensor);
  std::ranges::sort(sorted, {},
                    [](StoredRef *x) { return std::pair((*x)->device, (*x)->extent()); });
  for (auto first = sorted.begin(), last = first; first != sorted.end(); first = last) {
    runtime::Device *device = (**first)->device;
    Extent all = (**first)->extent();
    for (++last;
         last != sorted.end() && (**last)->device == device && (**last)->extent().meets(all);
         ++last)
      all.end = std::max(all.end, (**last)->extent().end);
    auto offsetOf = [&](const Stored &x) {
      return reinterpret_cast<uintptr_t>(x.data) - all.begin;
    };

    const Stream &stream = currentStream(*device);
    size_t skew = all.begin % kAlignment;
    std::shared_ptr<Allocation> memory = Allocation::create(skew + all.bytes(), stream);
    char *start = static_cast<char *>(memory->data()) + skew;
    for (const StoredRef *tensor : std::span(first, last))
      (*tensor)->enterStream();
    device->copy(start, static_cast<char *>((**first)->data) - offsetOf(***first), all.bytes(),
                 stream.handle());
    memory->markFilled();
    for (StoredRef *tensor : std::span(first, last)) {
      Stored copy = **tensor;
      copy.data = start + offsetOf(copy);
      adopt(copy, memory);
      copy.isWhole = copy.isBorrowed = false;
      *tensor = std::make_shared<const Stored>(std::move(copy));
    }
  }
}

} // namespace solder::detail
