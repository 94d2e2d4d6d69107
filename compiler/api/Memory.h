#pragma once

#include "compiler/api/Allocation.h"
#include "compiler/trace/Limits.h"

namespace solder::detail {

using Dimensions = std::array<int64_t, trace::kMaxRank>;

/// The addresses from a tensor's lowest byte to just past its highest.
struct Extent {
  uintptr_t begin = 0, end = 0;
  size_t bytes() const { return end - begin; }
  bool meets(const Extent &other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  auto operator<=>(const Extent &) const = default;
};

/// Where a tensor's elements are. It doesn't change once it is shared, though they may.
struct Stored {
  runtime::Device *device = nullptr;
  void *data = nullptr;
  DType dtype = DType::f32;
  int rank = 0;
  Dimensions sizes = {}, strides = {};
  std::shared_ptr<void> owner;
  /// The owner, if that is Solder.
  Allocation *allocation = nullptr;
  /// Solder allocated the memory for exactly this tensor.
  bool isWhole = false;
  /// The memory is not Solder's, so other code may well reuse it.
  bool isBorrowed = false;
  bool isReadOnly = false;

  runtime::TensorView view() const { return {data, dtype, rank, sizes.data(), strides.data()}; }
  std::span<const int64_t> shape() const { return {sizes.data(), size_t(rank)}; }
  int64_t elements() const;
  bool isDense() const;
  Extent extent() const;
  /// Whether the two name the same elements in the same order.
  bool isSameAs(const Stored &other) const;
  /// Announces work on the memory in the current stream, and gives that stream.
  runtime::Stream enterStream() const;
};
using StoredRef = std::shared_ptr<const Stored>;

/// A dense tensor without memory yet. Throws, naming `caller`, for a shape that passes the limits.
Stored denseLayout(std::string_view caller, runtime::Device &device, DType dtype,
                   std::span<const int64_t> shape);
Stored denseLayout(std::string_view caller, runtime::Device &device, DType dtype,
                   const Shape &shape);
/// Gives a dense layout memory in the current stream.
StoredRef allocate(Stored layout);
/// Gives a layout the caller's memory, and strides if there are any.
StoredRef borrow(std::string_view caller, Stored layout, void *data, const int64_t *strides);
/// Replaces each tensor with a copy of the same strides and alignment, made in the current stream.
/// Tensors whose extents meet share one.
void snapshot(std::span<StoredRef> tensors);
/// "cpu" and "cuda-sim" share the process's memory.
inline bool sharesMemory(const runtime::Device &a, const runtime::Device &b) {
  return &a == &b || (a.isHost() && b.isHost());
}

} // namespace solder::detail
